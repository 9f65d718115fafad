//! Who took lull's marker off: a person's undo changes nothing about the next restart, and a tool's revert does.

use crate::kit::*;

const TOOL: &str = "kustomize-controller";

/// A person undoes a restart that has come up. The pods that this makes have today's config too.
#[track_caller]
fn undo_a_good_restart(kit: &mut Kit, web: Ref) {
    kit.roll_out(web);
    kit.pass(MINUTE);
    kit.revert(web);
    kit.expect_event(web, "PatchReverted");
    kit.roll_out(web);
    kit.pass(MINUTE);
    kit.expect_fresh(web);
}

#[track_caller]
fn expect_strategy(kit: &mut Kit, db: Ref, web: Ref, strategy: &str) {
    kit.set(db, "password", &kit.now().to_string());
    kit.pass(5);
    kit.expect_begin(web).says(&[&format!("Strategy {strategy}")]);
}

#[test]
fn a_person_s_undo_in_one_incident_after_another_never_changes_the_strategy() {
    for web in [deployment("web"), deployment("web").recreate()] {
        let (mut kit, db, web) = restarting(Settings::default(), web, "two");
        for _ in 0..3 {
            undo_a_good_restart(&mut kit, web);
            kit.restart();
            expect_strategy(&mut kit, db, web, "template");
        }
    }
}

#[test]
fn a_restart_that_is_undone_on_its_way_is_made_once_more_and_then_left_to_the_person() {
    let (mut kit, db, web) = restarting(Settings::default(), deployment("web"), "two");
    kit.pass(MINUTE);
    kit.revert(web);
    kit.expect_event(web, "PatchReverted");
    kit.expect_restart(web).says(&["Strategy template"]);
    kit.pass(MINUTE);
    kit.revert(web);
    kit.expect_event(web, "PatchReverted");
    kit.pass(HOUR);
    kit.expect_event(web, "ManualRestartNeeded").says(&["lull restart"]);
    expect_strategy(&mut kit, db, web, "template");
}

#[test]
fn after_the_undo_of_a_failing_restart_lull_says_what_an_undo_cannot_do_and_waits_for_new_config() {
    for value in ["one", "two"] {
        let (mut kit, db, web) = restarting(Settings::default(), deployment("web").replicas(2), "bad");
        crash(&mut kit, web);
        kit.revert(web);
        let event = kit.expect_event(web, "RestartUndone").says(&["Secret db", "cannot take config back"]);
        assert!(event.warning && event.alert);
        kit.pass(MINUTE);
        kit.restart();
        kit.pass(HOUR);
        kit.expect_hold(web, "undone");
        assert!(kit.stuck(web).is_some());

        kit.set(db, "password", value);
        kit.pass(5);
        if value == "two" {
            kit.expect_restart(web).says(&["Strategy template"]);
            kit.roll_out(web);
        }
        kit.pass(30);
        kit.expect_event(web, "Recovered");
        assert!(kit.runs_on(web, db, "password", value));
    }
}

#[test]
fn an_undone_recreate_app_stays_stuck_on_the_bad_value_until_that_is_corrected() {
    let (mut kit, db, web) = restarting(Settings::default(), deployment("web").recreate(), "bad");
    crash(&mut kit, web);
    kit.revert(web);
    kit.expect_event(web, "RestartUndone");
    // With no readiness probe it looks ready between its crashes.
    for _ in 0..3 {
        kit.set_ready(web, true);
        kit.pass(3);
        kit.fail_pod(web, "CrashLoopBackOff");
        kit.pass(MINUTE);
    }
    assert!(kit.stuck(web).is_some());
    expect_strategy(&mut kit, db, web, "template");
    kit.roll_out(web);
    kit.expect_event(web, "Recovered");
}

#[test]
fn a_marker_that_goes_twice_within_seconds_is_a_program_s_doing() {
    let (mut kit, _, web) = restarting(Settings::default(), deployment("web"), "two");
    kit.pass(1);
    kit.revert_as("some-operator", web);
    kit.expect_event(web, "PatchReverted");
    kit.expect_restart(web);
    kit.pass(1);
    kit.revert_as("some-operator", web);
    kit.expect_event(web, "PatchReverted");
    kit.expect_begin(web).says(&["Strategy evict"]);
}

#[test]
fn a_marker_that_admission_strips_is_not_written_again() {
    for web in [deployment("web"), deployment("web").released(), deployment("web").recreate()] {
        let (mut kit, db, [web]) = started(Settings::default(), [web]);
        kit.strip_markers();
        kit.set(db, "password", "two");
        kit.pass(5);
        kit.expect_restart(web);
        kit.expect_event(web, "PatchReverted");
        kit.expect_begin(web).says(&["Strategy evict"]);
        kit.finish(web);
        assert!(kit.runs_on(web, db, "password", "two") && kit.revision_causes.is_empty());
        expect_strategy(&mut kit, db, web, "evict");
    }
}

#[test]
fn a_deploy_forgets_a_tool_s_reverts_even_if_lull_is_down_for_it() {
    for is_down in [false, true] {
        let (mut kit, db, web) = restarting(Settings::default(), deployment("web"), "two");
        kit.pass(2);
        kit.revert_as(TOOL, web);
        kit.expect_event(web, "PatchReverted");
        kit.pass_until_write();
        kit.expect_begin(web).says(&["Strategy evict"]);
        kit.finish(web);
        if is_down {
            kit.stop();
        }
        kit.set_image(web, "app:2");
        kit.roll_out(web);
        kit.pass(MINUTE);
        if is_down {
            kit.start();
        }
        expect_strategy(&mut kit, db, web, "template");
    }
}
