//! The quiet period, and its upper bound.

use crate::kit::*;

#[test]
fn an_edit_costs_one_restart_after_the_quiet_period() {
    let (mut kit, db, [web]) = started(Settings::default(), [deployment("web")]);
    kit.set(db, "password", "two");
    kit.expect_hold(web, "debounce");
    kit.pass(4);
    assert_eq!(kit.pod_reads, 0);
    kit.pass(1);
    kit.expect_restart(web).says(&["1 pod stale", "Secret db (key password; written by kubectl)"]);
    kit.expect_hold(web, "rollout");
    assert!(kit.pod_reads <= 1);

    kit.roll_out(web);
    kit.expect_fresh(web);
    assert!(kit.runs_on(web, db, "password", "two"));
    assert_eq!(kit.tallies, ["restart template", "ended succeeded"]);
    kit.pass(HOUR);
}

#[test]
fn four_sources_edited_within_the_quiet_period_cost_one_rollout() {
    let mut kit = Kit::new();
    let one = [("key", "one")];
    let sources = [secret("a", &one), secret("b", &one), config_map("c", &one), config_map("d", &one)];
    let sources = sources.map(|source| kit.create(source));
    let web = kit.deploy(sources.into_iter().fold(deployment("web"), Manifest::env_from));
    kit.start();

    // Together the edits take longer than the quiet period, so each must start it anew.
    for source in sources {
        kit.pass(4);
        kit.set(source, "key", "two");
    }
    kit.pass(5);
    kit.expect_restart(web).says(&["Secret a", "Secret b", "ConfigMap c", "ConfigMap d"]);
    kit.roll_out(web);
    assert!(sources.iter().all(|source| kit.runs_on(web, *source, "key", "two")));
    kit.pass(HOUR);
}

#[test]
fn a_source_edited_without_pause_rolls_out_at_the_upper_bound_and_the_last_value_follows() {
    let (mut kit, db, [web]) = started(Settings::default(), [deployment("web")]);
    for second in 0..60 {
        kit.set(db, "password", &second.to_string());
        kit.pass(1);
    }
    kit.expect_restart(web);
    kit.roll_out(web);

    kit.pass(1);
    kit.set(db, "password", "last");
    kit.pass(5);
    kit.expect_restart(web);
    kit.roll_out(web);
    assert!(kit.runs_on(web, db, "password", "last"));
}

#[test]
fn a_source_edited_without_pause_does_not_put_off_an_eviction_either() {
    let (mut kit, db, [web]) =
        started(Settings::default(), [deployment("web").annotate("lull.dev/strategy", "evict")]);
    // At each whole second an edit comes before lull wakes, so it never finds a second without one.
    for second in 0..60 {
        kit.set(db, "password", &second.to_string());
        kit.pass_and_set(1, db, "password", &format!("{second} again"));
    }
    kit.expect_write(web, "detach");
    kit.expect_event(web, "Reloaded").says(&["evict"]);
}

#[test]
fn a_workload_can_have_a_quiet_period_of_its_own_even_above_the_upper_bound() {
    let own = |name, period| deployment(name).annotate("lull.dev/debounce", period);
    let (mut kit, db, [eager, usual, patient]) =
        started(Settings::default(), [own("eager", "0s"), deployment("usual"), own("patient", "90s")]);
    kit.set(db, "password", "two");
    for (workload, wait) in [(eager, 0), (usual, 5), (patient, 85)] {
        kit.pass(wait);
        kit.expect_restart(workload);
        kit.roll_out(workload);
    }
    kit.pass(HOUR);
}

#[test]
fn a_quiet_period_that_cannot_be_read_is_reported_and_the_flag_s_applies() {
    let (mut kit, db, [web]) = started(Settings::default(), [deployment("web")]);
    kit.annotate(web, "lull.dev/debounce", "soon");
    kit.expect_event(web, "BadAnnotation").says(&["lull.dev/debounce", "soon"]);
    kit.set(db, "password", "two");
    kit.pass(5);
    kit.expect_restart(web);
}

#[test]
fn with_no_quiet_period_an_edit_costs_one_rollout_and_none_where_no_pod_would_be_replaced() {
    let (mut kit, db, [web, set, agent, idle, manual]) = started(
        Settings { debounce: seconds(0), ..Settings::default() },
        [
            deployment("web"),
            workload("StatefulSet", "set"),
            workload("DaemonSet", "agent"),
            deployment("idle").spec(json!({"replicas": 0})),
            workload("StatefulSet", "manual").spec(json!({"updateStrategy": {"type": "OnDelete"}})),
        ],
    );
    for value in ["two", "one"] {
        kit.set(db, "password", value);
        if value == "two" {
            kit.expect_event(manual, "ManualRestartNeeded");
        }
        kit.expect_restarts(3);
        for app in [web, set, agent] {
            kit.roll_out(app);
            assert!(kit.runs_on(app, db, "password", value));
        }
        kit.pass(1);
    }
    kit.pass(HOUR);
    [web, set, agent, idle, manual].into_iter().for_each(|app| kit.expect_fresh(app));
}

#[test]
fn a_value_that_is_put_back_within_the_quiet_period_costs_nothing() {
    let (mut kit, db, [web]) = started(Settings::default(), [deployment("web")]);
    kit.set(db, "password", "two");
    kit.pass(2);
    kit.set(db, "password", "one");
    kit.pass(HOUR);
    kit.expect_fresh(web);
}

#[test]
fn a_container_that_started_on_the_value_in_between_is_restarted() {
    let (mut kit, db, [web]) = started(Settings::default(), [deployment("web")]);
    kit.set(db, "password", "two");
    kit.pass(2);
    kit.restart_container(web);
    kit.pass(2);
    kit.set(db, "password", "one");
    assert!(kit.runs_on(web, db, "password", "two"));
    kit.pass(5);
    kit.expect_restart(web);
}

#[test]
fn a_deploy_within_the_quiet_period_takes_the_restart_s_place() {
    let (mut kit, db, [web]) = started(Settings::default(), [deployment("web")]);
    kit.set(db, "password", "two");
    kit.set_image(web, "app:2");
    kit.pass(20);
    kit.expect_hold(web, "rollout");
    kit.roll_out(web);
    kit.pass(HOUR);
    kit.expect_fresh(web);
}

#[test]
fn an_edit_that_lull_died_on_or_was_down_for_costs_one_restart() {
    for saw_it in [true, false] {
        let (mut kit, db, [web]) = started(Settings::default(), [deployment("web")]);
        kit.pass(10);
        if saw_it {
            kit.set(db, "password", "two");
        }
        kit.kill();
        kit.set(db, "password", "two");
        kit.pass(HOUR);
        kit.start();
        kit.pass(5);
        kit.expect_restart(web).says(&["Secret db", "password"]);
        kit.roll_out(web);
        kit.restart();
        kit.pass(HOUR);
        kit.expect_fresh(web);
    }
}
