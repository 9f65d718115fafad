//! `--outage-grace`: after the API server was away, a kubelet may start a pod on config from its cache.

use crate::kit::*;

/// The API server is away until 12:00:25, and the password changes as soon as it is back.
fn changed_after_an_outage(settings: Settings) -> (Kit, Ref) {
    let (mut kit, db, [web]) = started(settings, [deployment("web")]);
    kit.pass(10);
    kit.outage(15);
    kit.set(db, "password", "two");
    (kit, web)
}

#[test]
fn a_restart_waits_for_the_grace_and_says_until_when() {
    let (mut kit, web) = changed_after_an_outage(Settings::default());
    kit.pass(90);
    kit.expect_hold(web, "outage");
    kit.expect_event(web, "RestartHeld").says(&["(outage)", "until 2027-03-22T12:01:56Z"]);
    kit.pass(1);
    kit.expect_restart(web);
    kit.roll_out(web);
    kit.pass(HOUR);
    kit.expect_fresh(web);
}

#[test]
fn a_pod_that_was_replaced_within_the_grace_is_restarted_after_it_even_by_a_new_lull() {
    for restarts in [false, true] {
        let (mut kit, web) = changed_after_an_outage(no_hold_events());
        kit.pass(2);
        kit.delete_pod(web);
        kit.roll_out(web);
        if restarts {
            kit.restart();
        }
        kit.pass(89);
        kit.expect_restart(web);
    }
}

#[test]
fn a_second_outage_within_the_grace_prolongs_it() {
    let (mut kit, web) = changed_after_an_outage(no_hold_events());
    kit.pass(60);
    kit.outage(15);
    kit.pass(91);
    kit.expect_restart(web);
}

#[test]
fn a_grace_of_zero_holds_nothing() {
    let (mut kit, web) =
        changed_after_an_outage(Settings { outage_grace: seconds(0), ..Settings::default() });
    kit.pass(5);
    kit.expect_restart(web);
}

#[test]
fn an_outage_costs_nothing_for_a_source_that_changes_only_after_the_grace() {
    let (mut kit, db, [web]) = started(Settings::default(), [deployment("web")]);
    kit.pass(10);
    kit.outage(15);
    kit.delete_pod(web);
    kit.roll_out(web);
    kit.pass(91);
    kit.expect_fresh(web);
    assert_eq!(kit.pod_reads, 0);
    kit.set(db, "password", "two");
    kit.pass(5);
    kit.expect_restart(web);
}
