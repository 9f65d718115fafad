//! Who goes first in a staged spread, and that nobody waits in a circle.

use lull::model::{Activity, Stage};

use crate::kit::*;

fn staged() -> Settings {
    Settings { staged: true, ..no_hold_events() }
}

fn canary(name: &str) -> Manifest {
    deployment(name).annotate("lull.dev/canary", "true")
}

/// A bad value would take down the first, cost the second a pod, and cost the third nothing.
fn by_risk() -> [Manifest; 3] {
    [deployment("a").recreate().replicas(3), workload("StatefulSet", "b").replicas(3), deployment("c")]
}

#[test]
fn all_canaries_are_the_first_wave_and_the_rest_wait_for_the_last_of_them() {
    for number in 1..=3 {
        let (mut kit, db, [a]) = started(staged(), [deployment("a")]);
        let canaries: Vec<_> =
            (0..number).map(|n| kit.deploy(canary(&format!("z{n}")).recreate().env_from(db))).collect();
        kit.pass(MINUTE);
        kit.set(db, "password", "two");
        kit.pass(5);
        assert_eq!(kit.expect_restarts(number), canaries);
        for canary in canaries {
            kit.pass(1);
            kit.expect_hold(a, "staged");
            kit.roll_out(canary);
        }
        kit.expect_restart(a);
    }
}

#[test]
fn a_canary_that_waits_for_its_window_or_an_approval_is_waited_for() {
    for (key, value) in [("lull.dev/window", "13:00-14:00"), ("lull.dev/mode", "approve")] {
        let (mut kit, db, [a, z]) = started(staged(), [deployment("a"), canary("z").annotate(key, value)]);
        kit.set(db, "password", "two");
        kit.pass(30 * MINUTE);
        assert_eq!(kit.allow_event(z, "ApprovalNeeded"), value == "approve");
        kit.expect_hold(a, "staged");
        kit.annotate(z, key, None);
        kit.expect_restart(z);
        kit.roll_out(z);
        kit.expect_restart(a);
    }
}

#[test]
fn a_canary_that_lull_never_restarts_is_not_waited_for() {
    let readers = [deployment("a"), canary("z").annotate("lull.dev/mode", "notify")];
    let (mut kit, db, [a, z]) = started(staged(), readers);
    kit.set(db, "password", "two");
    kit.pass(5);
    kit.expect_event(z, "StaleConfig");
    kit.expect_restart(a);
}

#[test]
fn one_broken_canary_halts_the_spread_and_gets_the_correction_first() {
    let (mut kit, db, [a, y, z]) = started(staged(), [deployment("a"), canary("y"), canary("z")]);
    kit.set(db, "password", "bad");
    kit.pass(5);
    assert_eq!(kit.expect_restarts(2), [y, z]);
    kit.roll_out(y);
    crash(&mut kit, z);
    kit.expect_event(z, "SpreadHalted");
    kit.pass(HOUR);

    kit.set(db, "password", "two");
    kit.pass(5);
    assert_eq!(kit.expect_restarts(2).into_iter().max(), Some(z));
    kit.roll_out(y);
    kit.expect_hold(a, "staged");
    kit.roll_out(z);
    kit.expect_event(z, "Recovered");
    kit.expect_restart(a);
}

#[test]
fn without_a_canary_the_first_is_the_one_that_loses_least() {
    let (mut kit, db, [_, _, c]) = started(staged(), by_risk());
    kit.set(db, "password", "two");
    kit.pass(5);
    assert_eq!(kit.expect_restarts(1), [c]);

    let [a, b, _] = by_risk();
    let (mut kit, db, [_, _, b]) = started(staged(), [a, workload("StatefulSet", "a"), b]);
    kit.set(db, "password", "two");
    kit.pass(5);
    assert_eq!(kit.expect_restarts(1), [b]);
}

#[test]
fn the_first_is_the_same_when_one_release_has_held_them_all() {
    let (mut kit, db, [_, _, c]) = started(staged(), by_risk().map(Manifest::released));
    kit.upgrade(Stage::Opaque);
    kit.set_as("helm", db, &[("password", "two")]);
    kit.pass(MINUTE);
    kit.set_owner(RELEASE, Ok(Activity::Idle));
    kit.pass(1);
    assert_eq!(kit.expect_restarts(1), [c]);
}

#[test]
fn the_first_is_the_same_when_their_namespace_has_held_them_all() {
    let holds = [("lull.dev/window", "13:00-14:00"), ("lull.dev/freeze", "2027-03-22T13:00:00Z")];
    for ((key, value), last) in
        holds.into_iter().flat_map(|hold| [(hold, canary("c")), (hold, deployment("c"))])
    {
        let (mut kit, db, [a, c]) = started(staged(), [deployment("a").recreate(), last]);
        kit.annotate(SHOP, key, value);
        kit.set(db, "password", "two");
        kit.pass_until("2027-03-22T13:00:00Z");
        assert!([a, c].iter().all(|it| kit.allow_event(*it, "RestartHeld") == key.ends_with("freeze")));
        assert_eq!(kit.expect_restarts(1), [c], "{key}");
    }
}

#[test]
fn a_canary_that_comes_after_another_reader_lets_that_one_go_first() {
    let readers = [deployment("a"), canary("z").annotate("lull.dev/after", "deployment/a")];
    let (mut kit, db, [a, z]) = started(staged(), readers);
    kit.set(db, "password", "two");
    kit.pass(5);
    kit.expect_restart(a);
    kit.roll_out(a);
    kit.expect_restart(z);
}

/// Helm waits for `unwell`, and the readers that are well wait for Helm, directly or behind each other.
#[test]
fn a_reader_that_a_deploy_waits_for_is_not_kept_behind_those_that_wait_for_the_deploy() {
    for (settings, after) in
        [(staged(), None), (no_hold_events(), Some("deployment/a")), (staged(), Some("deployment/a"))]
    {
        let readers = [deployment("a").recreate(), deployment("c"), deployment("unwell").replicas(2)];
        let (mut kit, db, [a, c, unwell]) = started(settings, readers.map(Manifest::released));
        kit.annotate(unwell, "lull.dev/after", after);
        kit.set_ready(unwell, false);
        kit.upgrade(Stage::Opaque);
        kit.set_as("helm", db, &[("password", "two")]);
        assert!(kit.pass_until_write() <= seconds(20), "{after:?}");
        kit.expect_restart(unwell);
        kit.roll_out(unwell);
        kit.set_owner(RELEASE, Ok(Activity::Idle));
        kit.pass_until_write();
        assert!(kit.expect_restarts(2).iter().all(|it| [a, c].contains(it)));
    }
}

#[test]
fn with_no_deploy_under_way_a_reader_that_lacks_a_pod_keeps_its_place_in_the_order() {
    let last = deployment("a").replicas(2).annotate("lull.dev/after", "deployment/b");
    let (mut kit, db, [a, b]) = started(no_hold_events(), [last, deployment("b")].map(Manifest::released));
    kit.set_ready(a, false);
    kit.set(db, "password", "two");
    kit.pass(5);
    kit.expect_restart(b);
    kit.pass(MINUTE);
    kit.expect_hold(a, "after");
}
