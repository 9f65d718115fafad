//! `lull.dev/window`. Each test begins on Monday 2027-03-22 at 12:00 UTC.

use crate::kit::*;

const WINDOW: &str = "lull.dev/window";

#[test]
fn a_closed_window_is_told_once_and_the_restart_comes_when_it_opens() {
    let web = deployment("web").annotate(WINDOW, "03:30-04:30 Asia/Kolkata");
    let (mut kit, db, [web]) = started(Settings::default(), [web]);
    kit.set(db, "password", "two");
    kit.pass(5 + 29);
    kit.expect_hold(web, "window");
    kit.expect_nothing();
    kit.pass(1);
    kit.expect_event(web, "RestartHeld").says(&["(window)", "Asia/Kolkata", "opens at 2027-03-22T22:00:00Z"]);

    let stored = (kit.ledger.writes, kit.ledger.bytes_written, kit.ledger.bytes());
    kit.pass_until("2027-03-22T21:59:59Z");
    assert_eq!(
        (kit.ledger.writes, kit.ledger.bytes_written, kit.ledger.bytes()),
        stored,
        "waiting stores nothing"
    );
    kit.pass(1);
    kit.expect_restart(web);
}

#[test]
fn two_edits_outside_a_window_cost_one_rollout_inside_it_and_none_after_a_deploy() {
    let own = deployment("own").annotate(WINDOW, "00:00-24:00");
    let (mut kit, db, [web, deployed, own]) =
        started(no_hold_events(), [deployment("web"), deployment("deployed"), own]);
    kit.annotate(SHOP, WINDOW, "22:00-23:00");
    for value in ["two", "three"] {
        kit.set(db, "password", value);
        kit.pass(5);
        // A workload's own window overrules the namespace's.
        kit.expect_restart(own);
        kit.roll_out(own);
        kit.pass(MINUTE);
        kit.restart();
        kit.pass(MINUTE);
        assert_eq!(kit.held("window"), 2);
    }

    kit.set_image(deployed, "app:2");
    kit.roll_out(deployed);
    kit.pass(1);
    kit.expect_fresh(deployed);
    kit.pass_until("2027-03-22T22:00:00Z");
    kit.expect_restart(web);
    kit.roll_out(web);
    assert!(kit.runs_on(web, db, "password", "three"));
    kit.pass(HOUR);
}

#[test]
fn a_window_that_lull_was_down_for_is_not_made_up_for() {
    let (mut kit, db, [web]) = started(no_hold_events(), [deployment("web").annotate(WINDOW, "13:00-14:00")]);
    kit.set(db, "password", "two");
    kit.pass(MINUTE);
    kit.stop();
    kit.pass_until("2027-03-22T14:00:00Z");
    kit.start();
    kit.pass_until("2027-03-23T13:00:00Z");
    kit.expect_restart(web);
}

#[test]
fn a_window_that_closes_within_the_quiet_period_is_missed() {
    let (mut kit, db, [web]) =
        started(no_hold_events(), [deployment("web").annotate(WINDOW, "Mon,Wed 11:00-12:01")]);
    kit.pass(55);
    kit.set(db, "password", "two");
    kit.pass_until("2027-03-24T11:00:00Z");
    kit.expect_restart(web);
}

#[test]
fn an_eviction_that_has_begun_runs_on_after_its_window_has_closed() {
    let set = workload("StatefulSet", "set").spec(json!({"replicas": 2}));
    let set = set.annotate(WINDOW, "11:00-12:01").annotate("lull.dev/strategy", "evict");
    let (mut kit, db, [set]) = started(Settings::default(), [set]);
    kit.set(db, "password", "two");
    kit.pass(5);
    kit.expect_write(set, "evict");
    kit.expect_event(set, "Reloaded");
    kit.pass(2 * MINUTE);
    kit.roll_out(set);
    kit.pass_until_write();
    kit.expect_write(set, "evict");
    kit.roll_out(set);
    kit.pass(MINUTE);
    kit.expect_fresh(set);
    assert!(kit.runs_on(set, db, "password", "two"));
}

#[test]
fn a_window_that_cannot_be_read_holds_the_restart_until_it_is_corrected() {
    for on_namespace in [false, true] {
        let (mut kit, db, [web]) = started(Settings::default(), [deployment("web")]);
        let place = if on_namespace { SHOP } else { web };
        kit.annotate(place, WINDOW, "at night");
        assert!(kit.expect_event(web, "BadAnnotation").says(&[WINDOW]).warning);
        kit.set(db, "password", "two");
        kit.pass(HOUR);
        kit.expect_hold(web, "bad-annotation");
        kit.expect_event(web, "RestartHeld").says(&["(bad-annotation)", WINDOW]);
        kit.annotate(place, WINDOW, "00:00-24:00");
        kit.expect_restart(web);
    }
}

#[test]
fn under_roles_a_change_to_the_namespace_s_window_applies_within_ten_seconds() {
    let mut settings = no_hold_events();
    settings.scope.namespaces = vec![SHOP.name.into()];
    let (mut kit, db, [web]) = started(settings, [deployment("web")]);
    kit.annotate(SHOP, WINDOW, "22:00-23:00");
    kit.set(db, "password", "two");
    kit.pass(MINUTE);
    kit.expect_hold(web, "window");
    kit.annotate(SHOP, WINDOW, None);
    assert!(kit.pass_until_write() <= seconds(10));
    kit.expect_restart(web);
}
