//! Holds that concern one workload alone: a pause-period, a dry run, a paused workload and a missing source.

use crate::kit::*;

fn with_pause_period() -> Manifest {
    deployment("web").annotate("deployment.reloader.stakater.com/pause-period", "5m")
}

#[test]
fn a_pause_period_runs_from_the_first_change_and_gathers_the_rest_across_a_restart_of_lull() {
    let (mut kit, db, [web]) = started(no_hold_events(), [with_pause_period()]);
    for round in ["first", "second"] {
        kit.set(db, "password", &format!("{round} two"));
        kit.pass(2 * MINUTE);
        kit.expect_hold(web, "pause-period");
        kit.restart();
        kit.set(db, "password", &format!("{round} three"));
        kit.pass(3 * MINUTE);
        kit.expect_restart(web);
        kit.roll_out(web);
        kit.pass(MINUTE);
    }
}

#[test]
fn a_pause_period_is_told_with_its_end() {
    let (mut kit, db, [web]) = started(Settings::default(), [with_pause_period()]);
    kit.set(db, "password", "two");
    kit.pass(35);
    kit.expect_event(web, "RestartHeld").says(&["(pause-period)", "ends at 2027-03-22T12:05:00Z"]);
}

#[test]
fn a_dry_run_says_what_it_would_do_to_each_workload_and_the_real_run_catches_up() {
    let readers = [deployment("api"), deployment("web").annotate("lull.dev/after", "deployment/api")];
    let settings = Settings { dry_run: true, staged: true, max_concurrent: 1, ..Settings::default() };
    let (mut kit, db, [api, web]) = started(settings, readers);
    kit.set(db, "password", "two");
    kit.pass(5);
    for workload in [api, web] {
        kit.expect_event(workload, "RestartHeld").says(&["(dry-run)", "would restart it by template"]);
        kit.expect_hold(workload, "dry-run");
    }
    kit.pass(HOUR);

    kit.settings.dry_run = false;
    kit.restart();
    kit.pass(5);
    kit.expect_restart(api);
    kit.roll_out(api);
    kit.expect_restart(web);
}

#[test]
fn a_dry_run_removes_no_pod() {
    let web = deployment("web").annotate("lull.dev/strategy", "evict");
    let (mut kit, db, [web]) = started(Settings { dry_run: true, ..Settings::default() }, [web]);
    kit.set(db, "password", "two");
    kit.pass(HOUR);
    kit.expect_event(web, "RestartHeld").says(&["would restart it by evict"]);
}

#[test]
fn a_paused_deployment_restarts_when_it_is_resumed() {
    let (mut kit, db, [web]) = started(Settings::default(), [deployment("web")]);
    kit.patch(web, json!({"spec": {"paused": true}}));
    kit.set(db, "password", "two");
    kit.pass(HOUR);
    kit.expect_hold(web, "paused");
    kit.expect_event(web, "RestartHeld").says(&["(paused)", "the Deployment is paused"]);
    kit.patch(web, json!({"spec": {"paused": null}}));
    kit.expect_restart(web);
}

#[test]
fn nothing_restarts_while_a_source_that_new_pods_need_is_missing() {
    let mut kit = Kit::new();
    let [db, tls] = ["db", "tls"].map(|name| kit.create(secret(name, &[("key", "one")])));
    let web = kit.deploy(deployment("web").env_from(db).env_from(tls));
    kit.start();
    kit.delete(tls);
    kit.set(db, "key", "two");
    kit.pass(HOUR);
    kit.expect_hold(web, "missing-source");
    assert!(kit.expect_event(web, "SourceMissing").says(&["could not start without", "tls"]).warning);

    kit.create(secret("tls", &[("key", "one")]));
    kit.pass(5);
    kit.expect_restart(web).says(&["Secret db"]);
}

#[test]
fn a_source_that_comes_back_costs_a_restart_only_if_its_data_differs() {
    for (value, differs) in [("one", false), ("two", true)] {
        let (mut kit, db, [web]) = started(Settings::default(), [deployment("web")]);
        kit.delete(db);
        kit.pass(MINUTE);
        kit.expect_event(web, "SourceMissing");
        kit.create(secret("db", &[("password", value)]));
        kit.pass(5);
        kit.expect_restarts(differs.into());
        kit.roll_out(web);
        kit.expect_fresh(web);
    }
}
