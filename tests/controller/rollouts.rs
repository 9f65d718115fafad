//! Argo Rollouts and DeploymentConfigs, whose rollouts can wait, and can be given up.

use lull::model::WorkloadKind;
use lull::protocol::Failure;
use serde_json::Value;

use crate::kit::*;

fn settings() -> Settings {
    let mut settings = Settings::default();
    settings.scope.workloads = WorkloadKind::all().collect();
    settings
}

fn rollout() -> Manifest {
    let steps = json!([{"pause": {}}, {"pause": {"duration": "24h"}}, {"experiment": {}}]);
    workload("Rollout", "app").replicas(2).spec(json!({"strategy": {"canary": {"steps": steps}}}))
}

fn in_place() -> Manifest {
    rollout().annotate("reloader.stakater.com/rollout-strategy", "restart")
}

fn paused(reason: &str, step: u32) -> Value {
    json!({"status": {"pauseConditions": [{"reason": reason}], "currentStepIndex": step}})
}

/// Someone deploys a new image, and a second later its canary is ready.
fn canary(kit: &mut Kit, app: Ref) {
    kit.set_image(app, "app:2");
    kit.pass(1);
    kit.set_ready(app, true);
}

/// `app`, whose controller has given up lull's restart for the password `bad`.
fn aborted(app: Manifest) -> (Kit, Ref, Ref) {
    let (mut kit, db, app) = restarting(settings(), app, "bad");
    kit.pass(2);
    kit.abort(app);
    kit.expect_event(app, "RolloutStuck").says(&["was aborted"]);
    kit.pass(HOUR);
    assert_eq!(kit.stuck(app).as_deref(), Some("Aborted"));
    (kit, db, app)
}

#[test]
fn a_rollout_waits_at_any_step_for_as_long_as_it_takes_whoever_began_it() {
    let running = json!({"status": "Running"});
    let steps = [
        paused("CanaryPauseStep", 0),
        paused("CanaryPauseStep", 1),
        paused("BlueGreenPause", 0),
        paused("InconclusiveAnalysisRun", 0),
        json!({"status": {"currentStepIndex": 2}}),
        json!({"status": {"canary": {"currentStepAnalysisRunStatus": running}}}),
        json!({"status": {"blueGreen": {"prePromotionAnalysisRunStatus": running}}}),
        json!({"status": {"blueGreen": {"postPromotionAnalysisRunStatus": running}}}),
    ];
    for (step, by_lull) in steps.iter().flat_map(|step| [(step, true), (step, false)]) {
        let (mut kit, db, [app]) = started(settings(), [rollout()]);
        kit.set(db, "password", "two");
        if by_lull {
            kit.pass(5);
            kit.expect_restart(app);
            kit.set_ready(app, true);
        } else {
            kit.pass(1);
            canary(&mut kit, app);
        }
        kit.patch(app, step.clone());
        kit.pass(HOUR);
        kit.expect_hold(app, "promotion");

        // The time that it has waited does not count against it afterwards.
        let on = json!({"pauseConditions": null, "currentStepIndex": 3, "canary": null, "blueGreen": null});
        kit.patch(app, json!({"status": on}));
        kit.pass(9 * MINUTE);
        kit.roll_out(app);
        kit.pass(1);
        kit.expect_fresh(app);
    }
}

#[test]
fn old_pods_that_are_kept_after_a_promotion_are_not_stuck() {
    let blue_green = workload("Rollout", "app").spec(json!({"strategy": {"blueGreen": {}}}));
    let (mut kit, _, app) = restarting(settings(), blue_green, "two");
    kit.set_ready(app, true);
    kit.promote(app);
    kit.pass(HOUR);
    kit.expect_hold(app, "promotion");
    kit.roll_out(app);
    kit.pass(1);
    assert_eq!(kit.tallies, ["restart template", "ended succeeded"]);
}

#[test]
fn a_canary_that_crashes_at_its_pause_is_reported() {
    let (mut kit, _, app) = restarting(settings(), rollout(), "bad");
    kit.set_ready(app, true);
    kit.patch(app, paused("CanaryPauseStep", 0));
    kit.pass(MINUTE);
    crash(&mut kit, app);
}

#[test]
fn a_canary_that_waits_gives_up_its_place_under_the_cap() {
    let settings = Settings { max_concurrent: 1, ..settings() };
    let (mut kit, db, [app, web]) =
        started(settings, [rollout(), deployment("web").annotate("lull.dev/debounce", "10s")]);
    kit.set(db, "password", "two");
    kit.pass(5);
    kit.expect_restart(app);
    kit.pass(10);
    kit.expect_hold(web, "max-concurrent");
    kit.patch(app, paused("CanaryPauseStep", 0));
    kit.expect_restart(web);
}

#[test]
fn an_aborted_restart_is_taken_back_when_its_value_is() {
    for app in [rollout(), workload("DeploymentConfig", "app")] {
        let (mut kit, db, app) = aborted(app);
        let stable = kit.pod_uids(app);
        kit.restart();
        kit.set(db, "password", "one");
        kit.pass(5);
        kit.expect_write(app, "unmark");
        kit.expect_event(app, "RestartWithdrawn").says(&["Secret db"]);
        kit.pass(1);
        kit.expect_hold(app, "kubelet");
        kit.pass(10);
        kit.expect_event(app, "Recovered");
        kit.pass(HOUR);
        kit.expect_fresh(app);
        assert_eq!((kit.pod_uids(app), kit.stuck(app)), (stable, None));
    }
}

#[test]
fn taking_a_restart_back_waits_for_a_freeze_and_outlasts_a_refusal() {
    let (mut kit, db, app) = aborted(rollout());
    kit.annotate(SHOP, "lull.dev/freeze", "true");
    kit.set(db, "password", "one");
    kit.pass(5);
    kit.expect_hold(app, "freeze");
    kit.allow_event(app, "RestartHeld");
    kit.fail_next_write(Failure::Refused("denied".into()));
    kit.annotate(SHOP, "lull.dev/freeze", None);
    kit.expect_write(app, "failed unmark");
    kit.expect_event(app, "ReloadFail").says(&["taken back"]);
    kit.pass_until_write();
    kit.expect_write(app, "unmark");
    kit.expect_event(app, "RestartWithdrawn");
    kit.pass(10);
    kit.expect_event(app, "Recovered");
}

#[test]
fn a_further_value_starts_an_aborted_restart_again_once() {
    for app in [rollout(), workload("DeploymentConfig", "app")] {
        let (mut kit, db, app) = aborted(app);
        kit.set(db, "password", "worse");
        kit.pass(5);
        kit.expect_restart(app);
        kit.abort(app);
        kit.expect_event(app, "RolloutStuck");
        kit.pass(HOUR);
        kit.set(db, "password", "two");
        kit.pass(5);
        kit.expect_restart(app);
        kit.roll_out(app);
        kit.pass(1);
        kit.expect_event(app, "Recovered");
        assert!(kit.runs_on(app, db, "password", "two"));
    }
}

#[test]
fn a_stable_pod_that_got_the_bad_value_costs_a_canary_and_does_not_block_it() {
    let (mut kit, db, app) = aborted(rollout());
    kit.renew_pod(app, false);
    kit.pass(MINUTE);
    kit.set(db, "password", "one");
    kit.pass(5);
    kit.expect_restart(app);
    // Argo takes no step while a stable pod is unready.
    kit.set_ready(app, true);
    kit.pass_until_write();
    kit.expect_write(app, "delete");
    kit.expect_event(app, "StalePodRemoved");
    kit.roll_out(app);
    kit.pass(1);
    kit.expect_event(app, "Recovered");
    assert!(kit.runs_on(app, db, "password", "one"));
}

#[test]
fn someone_s_aborted_deploy_is_tried_again_only_for_a_later_change() {
    for app in [rollout(), workload("DeploymentConfig", "app")] {
        let (mut kit, db, [app]) = started(settings(), [app]);
        kit.set(db, "password", "two");
        kit.pass(1);
        canary(&mut kit, app);
        kit.abort(app);
        kit.pass(15 * MINUTE);
        kit.expect_event(app, "RolloutStuck").says(&["was aborted"]);
        kit.set(db, "password", "three");
        kit.pass(5);
        kit.expect_restart(app);
    }
}

#[test]
fn a_template_in_argo_s_own_spelling_is_still_lull_s_restart() {
    let argo_s = json!({"resources": {}, "env": null, "stdin": false});
    for is_down in [false, true] {
        let (mut kit, _, app) = restarting(settings(), rollout(), "two");
        is_down.then(|| kit.stop());
        kit.pass(2);
        kit.respell(app, argo_s.clone());
        is_down.then(|| kit.start());
        kit.roll_out(app);
        kit.pass(1);
        assert_eq!(kit.tallies, ["restart template", "ended succeeded"]);
    }
    let (mut kit, _, app) = restarting(settings(), rollout(), "bad");
    kit.respell(app, argo_s);
    kit.abort(app);
    kit.expect_event(app, "RolloutStuck");
    kit.pass(HOUR);
    assert_eq!(kit.tallies, ["restart template", "ended stuck"]);
}

#[test]
fn a_deploy_that_keeps_the_marker_still_takes_the_restart_over() {
    let (mut kit, _, app) = restarting(settings(), rollout(), "two");
    kit.set_image(app, "app:2");
    kit.respell(app, json!({"resources": {}}));
    kit.abort(app);
    kit.pass(MINUTE);
    assert_eq!(kit.tallies, ["restart template", "ended superseded"]);
}

#[test]
fn restart_at_reaches_the_stable_pods_beside_a_canary_that_waits_for_a_person() {
    for pause in [paused("CanaryPauseStep", 0), json!({"spec": {"paused": true}})] {
        let (mut kit, db, [app]) = started(settings(), [in_place()]);
        kit.set(db, "password", "two");
        kit.pass(1);
        canary(&mut kit, app);
        kit.patch(app, pause);
        kit.pass(3);
        kit.expect_begin(app).says(&["2 pods stale"]);
        assert_eq!(kit.obey_restart_at(app, 9), 2, "the canary's own pod is fresh");
        kit.pass(HOUR);
        kit.expect_fresh(app);
        assert!(kit.runs_on(app, db, "password", "two"));
        assert_eq!(kit.tallies, ["restart restart-at", "ended succeeded"]);
    }
}

#[test]
fn a_canary_that_goes_on_by_itself_brings_in_its_own_config_and_not_a_later_change() {
    let (mut kit, db, [app]) = started(settings(), [in_place()]);
    kit.set(db, "password", "two");
    kit.pass(1);
    canary(&mut kit, app);
    kit.patch(app, paused("CanaryPauseStep", 1));
    kit.pass(HOUR);
    kit.expect_hold(app, "promotion");
    kit.set(db, "password", "three");
    kit.pass(5);
    kit.expect_begin(app).says(&["3 pods stale"]);
    assert_eq!(kit.obey_restart_at(app, 9), 3);
}

#[test]
fn a_restart_at_that_a_deploy_cuts_short_is_asked_for_again() {
    let (mut kit, db, app) = restarting(settings(), in_place(), "two");
    kit.obey_restart_at(app, 1);
    kit.pass(2);
    canary(&mut kit, app);
    kit.patch(app, paused("CanaryPauseStep", 0));
    kit.pass_until_write();
    kit.expect_begin(app).says(&["1 pod stale"]);
    assert_eq!(kit.obey_restart_at(app, 9), 1);
    kit.pass(HOUR);
    assert!(kit.runs_on(app, db, "password", "two"));
}

#[test]
fn restart_at_is_stuck_only_when_no_pod_has_been_replaced_for_the_whole_deadline() {
    let (mut kit, _, app) = restarting(settings(), in_place().replicas(4), "two");
    for _ in 0..3 {
        kit.pass(8 * MINUTE);
        kit.obey_restart_at(app, 1);
    }
    kit.pass(11 * MINUTE);
    kit.expect_event(app, "RolloutStuck");
}

#[test]
fn the_pods_show_what_a_rollout_reads_whose_template_is_in_no_deployment() {
    for kind in ["PodTemplate", "ReplicaSet"] {
        let borrows = rollout().spec(json!({"workloadRef": {"kind": kind, "name": "app"}}));
        let (mut kit, db, [app]) = started(settings(), [borrows]);
        let reads = kit.pod_reads;
        kit.pass(HOUR);
        assert_eq!(kit.pod_reads, reads, "at rest it costs nothing");

        // The ledger has to keep the source while the pods cannot be read, or the change would be lost.
        kit.stop();
        kit.pod_read_failure = Some(Failure::Unavailable { detail: "timed out".into(), retry_after: None });
        kit.start();
        kit.pass(10 * MINUTE);
        kit.stop();
        kit.set(db, "password", "two");
        kit.pass(MINUTE);
        kit.pod_read_failure = None;
        kit.start();
        kit.pass_until_write();
        kit.expect_begin(app).says(&["restart-at", "workloadRef"]);
        kit.obey_restart_at(app, 9);
        kit.pass(MINUTE);
        kit.expect_fresh(app);
        assert!(kit.runs_on(app, db, "password", "two"));
    }
}
