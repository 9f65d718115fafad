//! States that look like a failure or a repair and are none, and the other way round.

use lull::model::{Stage, WorkloadKind};

use crate::kit::*;

const CLOSED: (&str, &str) = ("lull.dev/window", "22:00-23:00");

#[test]
fn one_failed_probe_does_not_open_the_window_of_a_single_pod_and_staying_down_does() {
    let (mut kit, db, [web]) = started(no_hold_events(), [deployment("web").annotate(CLOSED.0, CLOSED.1)]);
    kit.set(db, "password", "two");
    kit.pass(MINUTE);
    kit.set_ready(web, false);
    kit.pass(5);
    kit.set_ready(web, true);
    kit.pass(MINUTE);
    kit.expect_hold(web, "window");
    kit.set_ready(web, false);
    kit.pass(10);
    kit.expect_restart(web);
}

#[test]
fn an_operator_that_keeps_writing_carries_slow_pods_past_the_window_only_once() {
    let (mut kit, db, web) = restarting(no_hold_events(), deployment("web").replicas(2), "two");
    kit.annotate(web, CLOSED.0, CLOSED.1);
    kit.pass(30);
    kit.set_as("external-secrets", db, &[("password", "three")]);
    kit.pass(5);
    kit.expect_restart(web);
    kit.pass(25);
    kit.set_as("external-secrets", db, &[("password", "four")]);
    kit.pass(30);
    kit.expect_hold(web, "window");
}

#[test]
fn a_request_does_not_go_into_a_deploy_that_is_rolling_out() {
    let (mut kit, _, [web]) = started(no_hold_events(), [deployment("web").replicas(2).released()]);
    kit.upgrade(Stage::Opaque);
    kit.set_image(web, "app:2");
    kit.pass(2);
    kit.request_restart(web);
    kit.pass(2 * MINUTE);
    kit.expect_hold(web, "helm");
    kit.expect_nothing();
}

#[test]
fn a_good_correction_that_loses_its_marker_is_made_again() {
    let (mut kit, db, web) = restarting(Settings::default(), deployment("web").replicas(2), "bad");
    crash(&mut kit, web);
    kit.set(db, "password", "good");
    kit.pass(5);
    kit.expect_restart(web);
    kit.pass(2);
    kit.revert(web);
    kit.expect_event(web, "PatchReverted");
    kit.expect_restart(web);
}

#[test]
fn scaling_the_failed_first_wave_to_zero_keeps_the_spread_halted_until_the_value_is_corrected() {
    let settings = Settings { staged: true, ..no_hold_events() };
    let (mut kit, db, [a, b]) = started(settings, [deployment("a"), deployment("b")]);
    kit.set(db, "password", "bad");
    kit.pass(5);
    kit.expect_restart(a);
    crash(&mut kit, a);
    kit.expect_event(a, "SpreadHalted");
    kit.patch(a, json!({"spec": {"replicas": 0}}));
    kit.roll_out(a);
    kit.pass(HOUR);
    kit.expect_hold(b, "staged");
    assert_eq!(kit.stuck(a), None);
    kit.set(db, "password", "good");
    kit.pass(5);
    kit.expect_restart(b);
}

#[test]
fn a_rollout_that_waits_on_purpose_is_not_stuck_and_gets_its_whole_deadline_afterwards() {
    let by_person = |on: bool| json!({"spec": {"paused": on}});
    let by_step =
        |on: bool| json!({"status": {"pauseConditions": on.then(|| json!([{"reason": "CanaryPauseStep"}]))}});
    let ways: [(&str, &dyn Fn(bool) -> _); 2] = [("Deployment", &by_person), ("Rollout", &by_step)];
    for (kind, pause) in ways {
        let mut settings = no_hold_events();
        settings.scope.workloads = WorkloadKind::all().collect();
        let (mut kit, _, app) = restarting(settings, workload(kind, "app").replicas(2), "two");
        kit.patch(app, pause(true));
        kit.pass(HOUR);
        kit.patch(app, pause(false));
        kit.pass(9 * MINUTE);
        kit.expect_nothing();
        kit.pass(2 * MINUTE);
        kit.expect_event(app, "RolloutStuck");
    }
}
