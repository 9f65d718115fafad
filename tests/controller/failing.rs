//! A restart whose new pods fail: how soon lull says so, what it says, and when it takes that back.

use lull::protocol::Failure;

use crate::kit::*;

const CRASH: &str = "CrashLoopBackOff";
const FATAL: [&str; 4] = [CRASH, "CreateContainerConfigError", "CreateContainerError", "RunContainerError"];

#[test]
fn each_fatal_symptom_is_told_within_5_seconds_and_once_without_the_container_s_output() {
    for reason in FATAL {
        for app in each_way() {
            let (mut kit, _, app) = restarting(Settings::default(), app, "bad");
            kit.pass(2);
            let pod = kit.fail_pod(app, reason);
            kit.pass(5);
            let event =
                kit.expect_event(app, "RolloutStuck").says(&["Secret db", &pod, "container app", reason]);
            assert!(event.warning && event.alert && !event.message.contains(OUTPUT));
            kit.restart();
            kit.pass(15 * MINUTE);
            assert_eq!((kit.stuck(app).as_deref(), kit.status().rolling), (Some(reason), 0));
            assert_eq!(kit.tallies[1..], ["ended stuck"]);
        }
    }
}

#[test]
fn a_pod_that_fails_while_lull_is_down_is_told_when_lull_is_back() {
    for app in each_way() {
        let (mut kit, _, app) = restarting(Settings::default(), app, "bad");
        kit.stop();
        let pod = kit.fail_pod(app, CRASH);
        kit.pass(MINUTE);
        kit.start();
        kit.expect_event(app, "RolloutStuck").says(&[&pod, CRASH]);
    }
}

#[test]
fn a_patch_that_lull_died_before_storing_fails_fast_too() {
    let (mut kit, _, web) = restarting(Settings::default(), deployment("web"), "bad");
    kit.kill();
    kit.start();
    crash(&mut kit, web);
}

#[test]
fn a_hold_on_the_next_change_does_not_delay_the_news() {
    for app in each_way() {
        let (mut kit, db, app) = restarting(no_hold_events(), app, "bad");
        kit.annotate(SHOP, "lull.dev/freeze", "true");
        kit.set(db, "other", "two");
        kit.pass(20);
        kit.expect_event(app, "RestartHeld").says(&["(freeze)"]);
        crash(&mut kit, app);
    }
}

#[test]
fn a_failed_read_only_delays_the_news() {
    let (mut kit, _, web) = restarting(Settings::default(), deployment("web"), "bad");
    kit.pod_read_failure = Some(Failure::Unavailable { detail: "timed out".into(), retry_after: None });
    kit.fail_pod(web, CRASH);
    let reads = kit.pod_reads;
    kit.pass(MINUTE);
    assert_eq!((kit.pod_reads - reads, kit.stuck(web)), (12, None));
    kit.pod_read_failure = None;
    kit.pass(5);
    kit.expect_event(web, "RolloutStuck");
}

#[test]
fn an_old_pod_that_crashes_is_not_held_against_the_restart() {
    let (mut kit, db, [app]) = started(Settings::default(), [workload("StatefulSet", "app").replicas(2)]);
    kit.fail_pod(app, CRASH);
    kit.set(db, "password", "two");
    kit.pass(5);
    kit.expect_restart(app);
    kit.pass_until_write();
    kit.expect_write(app, "delete");
    kit.expect_event(app, "StalePodRemoved");
    kit.pass(MINUTE);
    assert_eq!(kit.stuck(app), None);
}

#[test]
fn a_symptom_that_may_pass_is_named_at_the_deadline() {
    for (reason, words) in [(None, "is not ready"), (Some("ImagePullBackOff"), "is in ImagePullBackOff")] {
        for app in each_way() {
            let (mut kit, _, app) = restarting(Settings::default(), app, "bad");
            let pod = match reason {
                Some(reason) => kit.fail_pod(app, reason),
                None => kit.set_ready(app, false),
            };
            kit.pass(10 * MINUTE - 1);
            kit.expect_nothing();
            kit.pass(1);
            kit.expect_event(app, "RolloutStuck").says(&["no progress for 10m", &pod, words]);
            assert_eq!(kit.stuck(app).as_deref(), reason.or(Some("NotReady")));
        }
    }
}

#[test]
fn a_deadline_that_passes_while_lull_is_down_gets_its_cause_from_the_next_read() {
    for app in each_way() {
        let (mut kit, _, app) = restarting(Settings::default(), app, "bad");
        kit.fail_pod(app, "ImagePullBackOff");
        kit.stop();
        kit.pass(HOUR);
        kit.start();
        kit.pass(5);
        kit.expect_event(app, "RolloutStuck").says(&["no progress for 10m"]);
        assert_eq!(kit.stuck(app).as_deref(), Some("ImagePullBackOff"));
    }
}

#[test]
fn an_app_with_no_readiness_probe_is_stuck_once_however_often_it_looks_ready() {
    for runs_for in [2, 20, 45, 100] {
        for app in each_way() {
            let (mut kit, _, app) = restarting(Settings::default(), app, "bad");
            kit.finish(app);
            kit.pass(runs_for);
            assert_eq!(kit.tallies[1..], ["ended succeeded"]);
            crash(&mut kit, app);
            for backoff in [10, 20, 40, 80] {
                kit.pass(backoff);
                kit.set_ready(app, true);
                kit.pass(runs_for);
                kit.fail_pod(app, CRASH);
            }
            assert_eq!(kit.stuck(app).as_deref(), Some(CRASH));
        }
    }
}

#[test]
fn a_crash_long_after_a_restart_or_after_a_deploy_is_not_held_against_it() {
    for deploys in [false, true] {
        let (mut kit, _, web) = restarting(Settings::default(), deployment("web").recreate(), "two");
        kit.roll_out(web);
        if deploys {
            kit.set_image(web, "app:2")
        } else {
            kit.pass(10 * MINUTE)
        }
        let reads = kit.pod_reads;
        kit.fail_pod(web, CRASH);
        kit.pass(HOUR);
        assert_eq!((kit.stuck(web), kit.pod_reads), (None, reads));
    }
}

#[test]
fn a_correction_is_announced_as_a_recovery() {
    for value in ["one", "two"] {
        for app in each_way() {
            let (mut kit, db, app) = restarting(Settings::default(), app, "bad");
            crash(&mut kit, app);
            kit.set(db, "password", value);
            kit.pass(5);
            kit.expect_begin(app);
            kit.pass(2);
            kit.allow_removal(app);
            assert!(kit.stuck(app).is_some(), "the pods have yet to come up");
            kit.finish(app);
            let event = kit.expect_event(app, "Recovered");
            assert!(event.alert && !event.warning);
            assert!(kit.runs_on(app, db, "password", value) && kit.stuck(app).is_none());
            kit.pass(15 * MINUTE);
            kit.expect_fresh(app);
        }
    }
}

#[test]
fn pods_that_come_up_by_themselves_have_recovered_and_after_a_crash_loop_once_that_has_lasted() {
    for reason in [CRASH, "CreateContainerConfigError"] {
        for app in each_way() {
            let (mut kit, db, app) = restarting(Settings::default(), app, "two");
            kit.fail_pod(app, reason);
            kit.pass(HOUR);
            kit.expect_event(app, "RolloutStuck");
            kit.finish(app);
            if reason == CRASH {
                kit.pass(15);
                kit.expect_nothing();
                kit.pass(15);
            }
            kit.expect_event(app, "Recovered").says(&["fresh and ready"]);
            assert!(kit.runs_on(app, db, "password", "two") && kit.stuck(app).is_none());
        }
    }
}

#[test]
fn a_deploy_that_comes_up_is_a_recovery_and_one_that_only_looks_ready_is_not() {
    for app in each_way() {
        let (mut kit, db, app) = restarting(Settings::default(), app, "two");
        crash(&mut kit, app);
        kit.set_image(app, "app:2");
        kit.pass(2);
        kit.allow_removal(app);
        kit.roll_out(app);
        kit.pass(10);
        kit.allow_removal(app);
        kit.fail_pod(app, CRASH);
        kit.pass(MINUTE);
        kit.set_ready(app, true);
        kit.pass(30);
        kit.expect_event(app, "Recovered");
        assert!(kit.runs_on(app, db, "password", "two") && kit.stuck(app).is_none());
    }
}

#[test]
fn bad_good_and_bad_again_is_stuck_again() {
    for app in each_way() {
        let (mut kit, db, app) = restarting(Settings::default(), app, "bad");
        crash(&mut kit, app);
        kit.set(db, "password", "one");
        kit.pass(5);
        kit.expect_begin(app);
        kit.pass(2);
        kit.allow_removal(app);
        kit.finish(app);
        kit.expect_event(app, "Recovered");
        kit.set(db, "password", "bad");
        kit.pass(5);
        kit.expect_begin(app);
        crash(&mut kit, app);
        assert_eq!(kit.stuck(app).as_deref(), Some(CRASH));
    }
}

#[test]
fn a_correction_that_is_taken_back_before_lull_acts_leaves_it_stuck() {
    for app in each_way() {
        let (mut kit, db, app) = restarting(Settings::default(), app, "bad");
        crash(&mut kit, app);
        kit.set(db, "password", "one");
        kit.pass(2);
        kit.set(db, "password", "bad");
        kit.pass(15 * MINUTE);
        assert_eq!(kit.stuck(app).as_deref(), Some(CRASH));
    }
}

#[test]
fn a_restart_that_comes_up_within_5_seconds_costs_no_further_read() {
    let (mut kit, _, web) = restarting(Settings::default(), deployment("web"), "two");
    kit.pass(4);
    kit.roll_out(web);
    kit.pass(HOUR);
    assert_eq!(kit.pod_reads, 1);
}

#[test]
fn a_job_s_run_is_not_followed() {
    for (kind, write) in [("Job", "copy-job"), ("CronJob", "run-cron-job")] {
        let settings = Settings { soak: seconds(MINUTE), ..Settings::default() };
        let (mut kit, db, [job]) = started(settings, [workload(kind, "job")]);
        kit.set(db, "password", "two");
        kit.pass(5);
        kit.expect_write(job, write);
        kit.expect_event(job, "Reloaded");
        kit.pass(1);
        if kind == "Job" {
            kit.expect_write(job, "replace-job");
        }
        kit.pass(10);
        let reads = kit.pod_reads;
        kit.pass(HOUR);
        assert_eq!((kit.pod_reads, kit.status().rolling), (reads, 0));
    }
}

#[test]
fn a_restart_that_stays_stuck_is_read_no_more_than_any_long_hold() {
    for app in each_way() {
        let (mut kit, _, app) = restarting(Settings::default(), app, "bad");
        crash(&mut kit, app);
        kit.pass(10 * MINUTE);
        let before = (kit.pod_reads, kit.ledger.writes);
        kit.pass(HOUR);
        assert!(kit.pod_reads - before.0 <= 12, "{} reads", kit.pod_reads - before.0);
        assert_eq!(kit.ledger.writes, before.1);
    }
}

#[test]
fn a_revision_gets_its_cause_once_and_an_eviction_makes_none() {
    for app in each_way() {
        let (mut kit, _, app) = restarting(Settings::default(), app, "two");
        kit.pass(2);
        kit.restart();
        kit.finish(app);
        kit.restart();
        let cause = "lull: restart for Secret db (key password; written by kubectl)";
        assert_eq!(
            kit.revision_causes,
            Vec::from_iter((kit.tallies[0] == "restart template").then_some(cause))
        );
    }
}

#[test]
fn a_patch_whose_answer_is_lost_gives_its_revision_a_cause_too() {
    let (mut kit, db, [web]) = started(Settings::default(), [deployment("web")]);
    kit.lose_next_answer();
    kit.set(db, "password", "two");
    kit.pass(5);
    kit.expect_event(web, "ReloadFail");
    kit.expect_restart(web);
    assert_eq!(kit.revision_causes.len(), 1);
}
