//! Waiting for a deploy tool, and the end that every such wait has.

use lull::model::{Activity, Stage};
use lull::protocol::Failure;

use crate::kit::*;

fn released() -> Manifest {
    deployment("web").released()
}

/// An upgrade of `web`'s release begins, and changes the Secret.
fn begin_upgrade(kit: &mut Kit, db: Ref) {
    kit.upgrade(Stage::Opaque);
    kit.set_as("helm", db, &[("password", "two")]);
}

fn upgrading(settings: Settings, web: Manifest) -> (Kit, Ref) {
    let (mut kit, db, [web]) = started(settings, [web]);
    begin_upgrade(&mut kit, db);
    (kit, web)
}

#[test]
fn a_restart_waits_for_the_upgrade_and_follows_it_within_a_second() {
    let (mut kit, web) = upgrading(Settings::default(), released());
    kit.pass(MINUTE);
    kit.expect_hold(web, "helm");
    kit.expect_event(web, "RestartHeld").says(&["(helm)", RELEASE, "pending-upgrade"]);
    assert!(kit.pod_reads <= 1, "the release is polled, and the pods are not");
    kit.set_owner(RELEASE, Ok(Activity::Idle));
    kit.pass(1);
    kit.expect_restart(web);
}

#[test]
fn an_upgrade_that_replaces_the_pods_costs_no_restart() {
    let (mut kit, web) = upgrading(Settings::default(), released());
    kit.pass(20);
    kit.set_image(web, "app:2");
    kit.pass(20);
    kit.roll_out(web);
    kit.set_owner(RELEASE, Ok(Activity::Idle));
    kit.pass(HOUR);
    kit.expect_fresh(web);
}

#[test]
fn an_upgrade_that_never_ends_holds_for_max_hold_from_its_start_across_a_restart_of_lull() {
    for (web, minutes) in [(released(), 15), (released().annotate("lull.dev/max-hold", "3m"), 3)] {
        let (mut kit, web) = upgrading(no_hold_events(), web);
        kit.pass(MINUTE);
        kit.restart();
        kit.pass((minutes - 1) * MINUTE);
        kit.expect_event(web, "HoldExpired").says(&[
            RELEASE,
            &format!("more than {minutes}m ago"),
            "Secret db",
        ]);
        kit.expect_restart(web);
        assert_eq!(kit.tallies, ["hold-expired helm", "restart template"]);
    }
}

#[test]
fn an_upgrade_that_may_be_waiting_for_an_unavailable_workload_holds_it_only_until_it_is_quiet() {
    let (mut kit, db, []) = started(Settings::default(), []);
    let web = kit.create(released().env_from(db));
    kit.pass(MINUTE);
    begin_upgrade(&mut kit, db);
    kit.pass(5 + 10);
    kit.expect_restart(web);
}

#[test]
fn a_release_that_cannot_be_read_holds_for_a_minute() {
    let (mut kit, web) = upgrading(no_hold_events(), released());
    kit.set_owner(RELEASE, Err(Failure::Unavailable { detail: "timed out".into(), retry_after: None }));
    kit.pass(5);
    kit.expect_hold(web, "helm");
    kit.pass(MINUTE);
    kit.expect_restart(web);
}

#[test]
fn a_write_by_a_tool_whose_state_is_out_of_sight_is_given_time_to_settle() {
    let (mut kit, web) = upgrading(Settings::default(), released());
    kit.set_owner(RELEASE, Ok(Activity::Hidden));
    kit.pass(5);
    kit.expect_hold(web, "settle");
    // The write's time is known to the second, so the 15 seconds run from the end of that second.
    kit.pass(11);
    kit.expect_restart(web);
}

#[test]
fn each_tool_that_keeps_no_state_in_sight_is_given_time_to_settle() {
    for manager in [
        "pulumi-kubernetes",
        "pulumi-kubernetes-4f2a9c01",
        "pulumi-resource-kubernetes",
        "fleetagent",
        "flux-operator",
    ] {
        let (mut kit, db, [web]) = started(Settings::default(), [deployment("web")]);
        kit.set_as(manager, db, &[("password", "two")]);
        kit.pass(5);
        kit.expect_hold(web, "settle");
        kit.pass(11);
        kit.expect_restart(web);
    }
}

#[test]
fn a_release_in_sight_answers_for_fleet_and_not_for_the_rest_of_a_pulumi_program() {
    for (manager, seconds) in [("fleetagent", 5), ("pulumi-kubernetes-4f2a9c01", 16)] {
        let (mut kit, db, [web]) = started(Settings::default(), [released()]);
        kit.set_owner(RELEASE, Ok(Activity::Idle));
        kit.set_as(manager, db, &[("password", "two")]);
        kit.pass(seconds);
        kit.expect_restart(web);
    }
}
