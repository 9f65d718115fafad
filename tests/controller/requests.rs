//! `lull restart`: the annotation that it writes, and what the controller makes of that.

use lull::model::{Activity, Stage, WorkloadKind};

use crate::kit::*;

const RESTART: &str = "lull.dev/restart";

/// A request begins its restart in the next second, and its annotation is taken off.
#[track_caller]
fn expect_served(kit: &mut Kit, app: Ref) {
    kit.pass(1);
    kit.expect_begin(app).says(&["as `lull restart` has asked"]);
    kit.expect_write(app, "clear-request");
}

#[test]
fn a_request_replaces_every_pod_of_a_fresh_workload_once() {
    for app in each_way() {
        let (mut kit, _, [app]) = started(Settings::default(), [app]);
        for _ in 0..2 {
            let before = kit.pod_uids(app);
            kit.request_restart(app);
            expect_served(&mut kit, app);
            kit.restart();
            kit.finish(app);
            kit.pass(MINUTE);
            kit.expect_fresh(app);
            assert!(kit.pod_uids(app).len() == 2 && kit.pod_uids(app).is_disjoint(&before));
        }
        assert_eq!(kit.tallies.iter().filter(|it| *it == "ended succeeded").count(), 2);
    }
}

#[test]
fn a_request_uses_the_marker_or_the_field_that_the_workload_asks_for() {
    let apps = [
        (deployment("app").annotate("lull.dev/strategy", "env-vars"), "restart env-vars"),
        (deployment("app").annotate("lull.dev/strategy", "annotations"), "restart annotations"),
        (
            workload("Rollout", "app").annotate("reloader.stakater.com/rollout-strategy", "restart"),
            "restart restart-at",
        ),
    ];
    for (app, tally) in apps {
        let mut settings = Settings::default();
        settings.scope.workloads = WorkloadKind::all().collect();
        let (mut kit, _, [app]) = started(settings, [app]);
        kit.request_restart(app);
        expect_served(&mut kit, app);
        kit.pass(MINUTE);
        // The kit's controllers do not know `restartAt`.
        if tally.ends_with("-at") {
            kit.delete_pod(app);
        }
        kit.roll_out(app);
        kit.pass(HOUR);
        kit.expect_fresh(app);
        assert_eq!(kit.tallies, [tally, "ended succeeded"]);
    }
}

#[test]
fn a_request_runs_a_job_or_a_cron_job_once() {
    for (kind, write) in [("Job", "copy-job"), ("CronJob", "run-cron-job")] {
        let (mut kit, _, [job]) = started(Settings::default(), [workload(kind, "job")]);
        for _ in 0..2 {
            let token = kit.request_restart(job);
            kit.pass(1);
            kit.expect_write(job, write);
            kit.expect_event(job, "Reloaded").says(&["`lull restart`"]);
            if kind == "Job" {
                kit.expect_write(job, "clear-request");
                kit.pass(1);
                kit.expect_write(job, "replace-job");
            }
            kit.pass(MINUTE);
            kit.restart();
            kit.annotate(job, RESTART, &*token);
            if kind == "Job" {
                kit.expect_write(job, "clear-request");
            }
            kit.pass(MINUTE);
            kit.expect_fresh(job);
        }
    }
}

#[test]
fn a_request_passes_each_hold_that_people_have_set_and_the_next_change_does_not() {
    let holds = [
        ("debounce", "lull.dev/debounce", "1h", None),
        ("window", "lull.dev/window", "22:00-23:00", None),
        ("pause-period", "deployment.reloader.stakater.com/pause-period", "1h", None),
        ("approval", "lull.dev/mode", "approve", Some("ApprovalNeeded")),
        ("notify", "lull.dev/mode", "notify", Some("StaleConfig")),
    ];
    for (hold, key, value, event) in holds {
        for strategy in ["template", "evict"] {
            let web = deployment("web").annotate(key, value).annotate("lull.dev/strategy", strategy);
            let (mut kit, db, [web]) = started(no_hold_events(), [web]);
            // The second change comes while the first request's restart is still under way.
            for value in ["two", "three"] {
                kit.set(db, "password", value);
                kit.pass(6);
                kit.expect_hold(web, hold);
                event.into_iter().for_each(|event| drop(kit.expect_event(web, event)));
                kit.request_restart(web);
                expect_served(&mut kit, web);
            }
            kit.finish(web);
            assert!(kit.runs_on(web, db, "password", "three"));
            kit.set(db, "password", "four");
            kit.pass(MINUTE);
            kit.expect_hold(web, hold);
            event.into_iter().for_each(|event| drop(kit.expect_event(web, event)));
        }
    }
}

#[test]
fn a_request_does_not_wait_for_other_workloads() {
    let cases = [
        (Settings { staged: true, ..no_hold_events() }, deployment("b"), "staged"),
        (Settings { max_concurrent: 1, ..no_hold_events() }, deployment("b"), "max-concurrent"),
        (no_hold_events(), deployment("b").annotate("lull.dev/after", "deployment/a"), "after"),
    ];
    for (settings, b, hold) in cases {
        let (mut kit, db, [a, b]) = started(settings, [deployment("a"), b]);
        kit.set(db, "password", "two");
        kit.pass(5);
        kit.expect_restart(a);
        kit.expect_hold(b, hold);
        kit.request_restart(b);
        expect_served(&mut kit, b);
    }
}

#[test]
fn requests_pass_the_loop_breaker_and_do_not_count_towards_it() {
    let (mut kit, db, [web]) =
        started(Settings { loop_limit: 1, ..Settings::default() }, [deployment("web")]);
    for changes in [false, false, true, false, false, false, false] {
        if changes {
            kit.set(db, "password", "two");
            kit.pass(5);
            kit.expect_restart(web);
        } else {
            kit.request_restart(web);
            expect_served(&mut kit, web);
        }
        kit.roll_out(web);
    }
}

#[test]
fn a_request_repeats_a_restart_that_is_stuck_or_was_undone() {
    for undone in [false, true] {
        let (mut kit, _, web) = restarting(Settings::default(), deployment("web"), "two");
        crash(&mut kit, web);
        if undone {
            kit.revert(web);
            kit.expect_event(web, "RestartUndone");
        }
        kit.request_restart(web);
        expect_served(&mut kit, web);
        kit.roll_out(web);
        kit.expect_event(web, "Recovered");
    }
}

#[test]
fn a_requested_restart_that_fails_is_told_as_that() {
    let (mut kit, _, [web]) = started(Settings::default(), [deployment("web")]);
    kit.request_restart(web);
    expect_served(&mut kit, web);
    kit.fail_pod(web, "CrashLoopBackOff");
    kit.pass(HOUR);
    kit.expect_event(web, "RolloutStuck").says(&["for `lull restart` is failing"]);
}

#[test]
fn a_request_waits_for_a_deploy_and_writes_nothing_during_it() {
    for replaces_pods in [false, true] {
        let (mut kit, _, [web]) = started(no_hold_events(), [deployment("web").released()]);
        kit.upgrade(Stage::Writing);
        kit.request_restart(web);
        kit.pass(MINUTE);
        kit.restart();
        kit.expect_hold(web, "helm");
        kit.set_owner(RELEASE, Ok(Activity::Idle));
        if replaces_pods {
            kit.set_image(web, "app:2");
            kit.roll_out(web);
            kit.pass_until_write();
            kit.expect_write(web, "clear-request");
        } else {
            expect_served(&mut kit, web);
            kit.roll_out(web);
        }
        kit.pass(HOUR);
        kit.expect_fresh(web);
    }
}

#[test]
fn a_request_waits_for_a_paused_workload_across_a_restart_of_lull() {
    let (mut kit, _, [web]) = started(no_hold_events(), [deployment("web")]);
    kit.patch(web, json!({"spec": {"paused": true}}));
    kit.request_restart(web);
    kit.restart();
    kit.pass(2 * HOUR);
    kit.expect_hold(web, "paused");
    kit.patch(web, json!({"spec": {"paused": null}}));
    kit.expect_restart(web);
    kit.expect_write(web, "clear-request");
}

#[test]
fn a_request_waits_for_a_missing_source() {
    let (mut kit, db, [web]) = started(no_hold_events(), [deployment("web")]);
    kit.delete(db);
    kit.request_restart(web);
    kit.expect_event(web, "SourceMissing");
    kit.pass(MINUTE);
    kit.create(secret("db", &[("password", "one")]));
    kit.expect_restart(web);
    kit.expect_write(web, "clear-request");
}

#[test]
fn a_request_waits_for_the_kubelets_after_an_outage() {
    let (mut kit, _, [web]) = started(no_hold_events(), [deployment("web")]);
    kit.outage(MINUTE);
    kit.request_restart(web);
    kit.expect_hold(web, "outage");
    kit.pass(91);
    kit.expect_restart(web);
    kit.expect_write(web, "clear-request");
}

#[test]
fn a_request_that_is_replayed_old_or_from_the_future_restarts_nothing_and_blocks_no_true_one() {
    let (mut kit, _, [web]) = started(Settings::default(), [deployment("web")]);
    kit.annotate(web, RESTART, "2027-03-22T10:59:00Z");
    kit.pass(MINUTE);
    kit.annotate(web, RESTART, "2031-01-01T00:00:00Z");
    kit.pass(MINUTE);
    kit.annotate(web, RESTART, "now");
    kit.expect_event(web, "BadAnnotation").says(&[RESTART, "not a time"]);

    let token = kit.request_restart(web);
    expect_served(&mut kit, web);
    kit.roll_out(web);
    kit.restart();
    for replayed in [&*token, "2027-03-22T12:00:30Z"] {
        kit.annotate(web, RESTART, replayed);
        kit.expect_write(web, "clear-request");
        kit.pass(MINUTE);
        kit.expect_fresh(web);
    }
}

#[test]
fn only_a_workload_that_has_opted_in_is_restarted_and_opting_out_drops_its_request() {
    let (mut kit, _, [web]) = started(no_hold_events(), [deployment("web")]);
    kit.patch(web, json!({"spec": {"paused": true}}));
    kit.request_restart(web);
    kit.annotate(web, "reloader.stakater.com/auto", None);
    kit.expect_write(web, "clear-request");
    kit.patch(web, json!({"spec": {"paused": null}}));
    kit.pass(MINUTE);
    kit.request_restart(web);
    kit.pass(MINUTE);
    kit.expect_fresh(web);
}

#[test]
fn a_request_in_the_instant_of_a_restart_gets_one_of_its_own() {
    let (mut kit, _, web) = restarting(Settings::default(), deployment("web"), "two");
    kit.request_restart(web);
    expect_served(&mut kit, web);
}

#[test]
fn a_dry_run_writes_nothing_for_a_request() {
    let (mut kit, _, [web]) = started(Settings { dry_run: true, ..Settings::default() }, [deployment("web")]);
    kit.request_restart(web);
    kit.pass(HOUR);
    kit.expect_event(web, "RestartHeld").says(&["`lull restart`", "(dry-run)"]);
}
