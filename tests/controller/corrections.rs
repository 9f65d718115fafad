//! A restart that repairs a workload passes the holds that pace restarts, and no deploy waits for it in vain.

use lull::model::{Activity, Stage, WorkloadId, WorkloadKind};

use crate::kit::*;

/// Each hold that paces restarts, with the annotation that brings it about, if it takes one.
const PACING: [(&str, &str, &str); 6] = [
    ("window", "lull.dev/window", "22:00-23:00"),
    ("bad-annotation", "lull.dev/window", "at night"),
    ("pause-period", "deployment.reloader.stakater.com/pause-period", "1h"),
    ("debounce", "lull.dev/debounce", "1h"),
    ("after", "lull.dev/after", "deployment/slow"),
    ("max-concurrent", "team", "shop"),
];

#[derive(Clone, Copy, Debug, PartialEq)]
enum State {
    Well,
    /// One pod of two is unready, and no rollout is under way.
    Limping,
    Down,
    Stuck,
    /// A deploy's new pod has been unready for a minute.
    DeployStalled,
}

/// `web` in that state, and `slow`, whose restart takes the only place and never ends.
fn web_that_is(state: State) -> (Kit, Ref, Ref) {
    let replicas = if state == State::Down { 1 } else { 2 };
    let settings = Settings { max_concurrent: 1, ..no_hold_events() };
    let (mut kit, db, web) = restarting(settings, deployment("web").replicas(replicas), "two");
    if state == State::Stuck {
        crash(&mut kit, web);
    } else {
        kit.roll_out(web);
    }
    let tls = kit.create(secret("tls", &[("key", "one")]));
    let slow = kit.deploy(deployment("slow").env_from(tls));
    kit.pass(2);
    kit.set(tls, "key", "two");
    kit.pass(5);
    kit.expect_restart(slow);
    match state {
        State::Limping | State::Down => drop(kit.set_ready(web, false)),
        State::DeployStalled => kit.set_image(web, "app:2"),
        State::Well | State::Stuck => {}
    }
    kit.pass(MINUTE);
    if state == State::Down {
        kit.expect_event(web, "RolloutStuck").says(&["is not ready"]);
    }
    (kit, db, web)
}

#[test]
fn a_correction_passes_every_pacing_hold_and_a_workload_that_serves_obeys_them_all() {
    for state in [State::Well, State::Limping, State::Down, State::Stuck, State::DeployStalled] {
        for (hold, key, value) in PACING {
            println!("{state:?} {hold}");
            let (mut kit, db, web) = web_that_is(state);
            kit.annotate(web, key, value);
            assert_eq!(kit.allow_event(web, "BadAnnotation"), hold == "bad-annotation");
            kit.set(db, "password", "three");
            kit.pass(5);
            if matches!(state, State::Well | State::Limping) {
                kit.pass(MINUTE);
                kit.expect_hold(web, hold);
            } else {
                kit.expect_restart(web);
            }
        }
    }
}

#[test]
fn a_correction_does_not_pass_a_freeze_an_approval_or_notify() {
    let holds = [
        ("lull.dev/freeze", "true", "freeze", "RestartHeld"),
        ("lull.dev/mode", "approve", "approval", "ApprovalNeeded"),
        ("lull.dev/mode", "notify", "notify", "StaleConfig"),
        ("lull.dev/mode", "aprove", "bad-annotation", "BadAnnotation"),
    ];
    for (key, value, hold, event) in holds {
        for app in each_way() {
            let (mut kit, db, app) = restarting(no_hold_events(), app, "bad");
            crash(&mut kit, app);
            kit.annotate(SHOP, key, value);
            let told = kit.allow_event(app, event);
            kit.set(db, "password", "two");
            kit.pass(15 * MINUTE);
            kit.expect_hold(app, hold);
            assert!(told || kit.allow_event(app, event));
        }
    }
}

#[test]
fn the_correction_of_a_workload_that_a_staged_value_broke_does_not_wait_for_a_canary() {
    let settings = Settings { staged: true, ..no_hold_events() };
    let (mut kit, db, [web, z]) = started(settings, [deployment("web"), deployment("z")]);
    kit.set(db, "password", "bad");
    kit.pass(5);
    kit.expect_restart(web);
    crash(&mut kit, web);
    kit.expect_event(web, "SpreadHalted");
    kit.annotate(z, "lull.dev/canary", "true");
    kit.annotate(z, "lull.dev/window", "22:00-23:00");
    kit.set(db, "password", "two");
    kit.pass(5);
    kit.expect_restart(web);
}

#[test]
fn a_recreate_app_that_went_down_inside_its_window_gets_the_old_value_back_after_it_has_closed() {
    let web = deployment("web").recreate().annotate("lull.dev/window", "12:00-12:01");
    let (mut kit, db, web) = restarting(Settings::default(), web, "bad");
    kit.pass(5 * MINUTE);
    kit.set(db, "password", "one");
    kit.pass(5);
    kit.expect_restart(web);
    kit.roll_out(web);
    assert!(kit.runs_on(web, db, "password", "one"));
}

#[test]
fn a_change_that_a_window_holds_goes_once_lull_s_restart_has_stalled_for_10_seconds() {
    let (mut kit, db, web) = restarting(no_hold_events(), deployment("web"), "bad");
    kit.annotate(web, "lull.dev/window", "22:00-23:00");
    kit.set(db, "password", "two");
    kit.pass(9);
    kit.expect_hold(web, "window");
    kit.pass(1);
    kit.expect_restart(web);
}

#[test]
fn a_workload_that_is_down_skips_the_loop_breaker_three_times_in_a_window() {
    let settings = Settings { loop_limit: 1, loop_delay: seconds(5 * MINUTE), ..Settings::default() };
    let (mut kit, db, web) = restarting(settings, deployment("web").recreate(), "bad");
    for attempt in 0..3 {
        kit.set(db, "password", &format!("bad {attempt}"));
        kit.pass(5);
        kit.expect_restart(web);
        kit.restart();
    }
    kit.set(db, "password", "two");
    kit.pass(5);
    kit.expect_hold(web, "loop-breaker");
    kit.expect_event(web, "RestartLoop");
    kit.pass_until("2027-03-22T12:05:05Z");
    kit.expect_restart(web);
}

#[test]
fn an_upgrade_that_waits_for_a_rollout_on_a_bad_value_holds_its_repair_for_10_quiet_seconds() {
    for crashes in [false, true] {
        for app in each_way() {
            let (mut kit, db, app) = restarting(Settings::default(), app.released(), "bad");
            if crashes {
                crash(&mut kit, app);
            }
            kit.pass(MINUTE);
            kit.upgrade(Stage::Opaque);
            kit.set_as("helm", db, &[("password", "two")]);
            kit.pass(5 + 9);
            kit.expect_hold(app, "helm");
            kit.pass(1);
            kit.expect_begin(app);
            kit.allow_removal(app);
        }
    }
}

#[test]
fn a_tool_that_is_still_writing_holds_a_repair_and_one_that_has_applied_the_workload_does_not() {
    let (mut kit, db, web) = restarting(no_hold_events(), deployment("web").released(), "bad");
    crash(&mut kit, web);
    kit.upgrade(Stage::Writing);
    kit.set_as("helm", db, &[("password", "two")]);
    kit.pass(MINUTE);
    kit.expect_hold(web, "helm");
    kit.upgrade(Stage::Waiting { applied: vec![WorkloadId::new("shop", WorkloadKind::DEPLOYMENT, "web")] });
    kit.pass(1);
    kit.expect_restart(web);
}

#[test]
fn a_hook_that_runs_after_the_writes_gets_its_restart_and_the_rollback_of_a_bad_value_gets_another() {
    let (mut kit, db, [web]) = started(no_hold_events(), [deployment("web").replicas(2).released()]);
    kit.upgrade(Stage::Opaque);
    kit.set_as("helm", db, &[("password", "bad")]);
    kit.pass(MINUTE);
    kit.upgrade(Stage::Written);
    kit.pass(1);
    kit.expect_restart(web);
    crash(&mut kit, web);

    kit.upgrade(Stage::Opaque);
    kit.set_as("helm", db, &[("password", "one")]);
    kit.pass(5 + 10);
    kit.expect_restart(web);
    kit.roll_out(web);
    kit.expect_event(web, "Recovered");
    kit.set_owner(RELEASE, Ok(Activity::Idle));
    kit.pass(HOUR);
    assert!(kit.runs_on(web, db, "password", "one"));
}
