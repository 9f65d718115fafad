//! A write that fails, whose answer is lost, that is undone, or whose pods never come up.

use lull::protocol::Failure;

use crate::kit::*;

/// `web`, one second before lull patches it.
fn about_to_restart() -> (Kit, Ref, Ref) {
    let (mut kit, db, [web]) = started(Settings::default(), [deployment("web")]);
    kit.set(db, "password", "two");
    kit.pass(4);
    (kit, db, web)
}

#[test]
fn a_conflict_is_tried_again_soon_on_pods_read_afresh_and_is_no_event() {
    let (mut kit, _, web) = about_to_restart();
    kit.fail_next_write(Failure::Conflict);
    kit.pass(1);
    kit.expect_write(web, "failed patch");
    kit.expect_hold(web, "retry");
    let reads = kit.pod_reads;
    assert!(kit.pass_until_write() < seconds(1));
    kit.expect_restart(web);
    assert_eq!(kit.pod_reads, reads + 1);
    assert_eq!(kit.tallies, ["write-failed conflict", "restart template"]);
}

#[test]
fn a_conflict_with_a_deploy_leaves_the_restart_to_that_deploy() {
    let (mut kit, _, web) = about_to_restart();
    kit.fail_next_write(Failure::Conflict);
    kit.pass(1);
    kit.expect_write(web, "failed patch");
    kit.set_image(web, "app:2");
    kit.pass(MINUTE);
    kit.roll_out(web);
    kit.pass(HOUR);
    kit.expect_fresh(web);
}

#[test]
fn a_refusal_is_told_once_and_tried_again_ever_more_slowly() {
    let (mut kit, _, web) = about_to_restart();
    (0..4).for_each(|_| kit.fail_next_write(Failure::Refused("a policy forbids it".into())));
    kit.pass(1);
    kit.expect_event(web, "ReloadFail").says(&["Secret db", "a policy forbids it"]);
    for least in [5, 10, 20, 40] {
        kit.expect_write(web, "failed patch");
        assert!((seconds(least)..=seconds(2 * least)).contains(&kit.pass_until_write()));
    }
    kit.expect_restart(web);
}

#[test]
fn a_server_that_asks_for_a_pause_gets_it() {
    let (mut kit, _, web) = about_to_restart();
    kit.fail_next_write(Failure::Unavailable {
        detail: "too many requests".into(),
        retry_after: Some(seconds(45)),
    });
    kit.pass(1);
    kit.expect_write(web, "failed patch");
    kit.expect_event(web, "ReloadFail").says(&["too many requests"]);
    kit.pass(45);
    kit.expect_restart(web);
}

#[test]
fn a_patch_whose_answer_is_lost_is_found_on_the_watch_and_not_made_again() {
    let (mut kit, _, web) = about_to_restart();
    kit.lose_next_answer();
    kit.pass(1);
    kit.expect_event(web, "ReloadFail");
    kit.expect_restart(web);
    kit.pass(MINUTE);
    kit.roll_out(web);
    kit.pass(HOUR);
    kit.expect_fresh(web);
    assert_eq!(kit.tallies, ["write-failed unavailable", "restart template", "ended succeeded"]);
}

#[test]
fn a_patch_that_lull_died_before_storing_is_not_made_again() {
    let (mut kit, _, web) = about_to_restart();
    kit.pass(1);
    kit.expect_restart(web);
    kit.kill();
    kit.start();
    kit.pass(MINUTE);
    assert_eq!(kit.status().rolling, 1);
    kit.roll_out(web);
    kit.pass(HOUR);
    kit.expect_fresh(web);
}

#[test]
fn after_a_tool_reverts_a_patch_the_pods_are_replaced_one_by_one_and_lull_remembers_that() {
    let (mut kit, db, web) = about_to_restart();
    kit.pass(1);
    kit.expect_restart(web);
    kit.pass(2);
    kit.revert_as("kustomize-controller", web);
    assert!(kit.expect_event(web, "PatchReverted").warning);

    for value in ["two", "three"] {
        if value == "three" {
            kit.set(db, "password", value);
        }
        kit.pass_until_write();
        kit.expect_write(web, "detach");
        kit.expect_event(web, "Reloaded").says(&["Strategy evict", "was reverted"]);
        // The old pod serves until its replacement is ready.
        kit.pass(20);
        kit.roll_out(web);
        kit.pass_until_write();
        kit.expect_write(web, "evict");
        kit.pass(MINUTE);
        kit.expect_fresh(web);
        assert!(kit.runs_on(web, db, "password", value));
        kit.restart();
    }
}

#[test]
fn a_template_that_is_reverted_twice_is_left_to_a_person_where_only_patches_are_allowed() {
    let (mut kit, db, [web]) =
        started(Settings::default(), [deployment("web").annotate("lull.dev/strategy", "template")]);
    kit.set(db, "password", "two");
    for _ in 0..2 {
        kit.pass_until_write();
        kit.expect_restart(web);
        kit.pass(2);
        kit.revert(web);
        kit.expect_event(web, "PatchReverted");
    }
    kit.pass(HOUR);
    kit.expect_event(web, "ManualRestartNeeded").says(&["keeps being reverted"]);
    kit.expect_hold(web, "manual");
}

#[test]
fn a_pod_that_never_comes_up_is_told_once_and_a_correction_does_not_wait_for_it() {
    let (mut kit, db, web) = about_to_restart();
    kit.pass(1);
    kit.expect_restart(web);
    kit.pass(HOUR);
    let stuck = kit.expect_event(web, "RolloutStuck").says(&["Secret db", "no progress for 10m"]);
    assert_eq!(stuck.at.to_string(), "2027-03-22T12:10:05Z");
    kit.restart();
    kit.pass(HOUR);

    kit.set(db, "password", "three");
    assert!(kit.pass_until_write() <= seconds(5));
    kit.expect_restart(web);
    kit.roll_out(web);
    kit.expect_event(web, "Recovered");
    kit.expect_fresh(web);
    assert_eq!(kit.tallies, ["restart template", "ended stuck", "restart template", "ended succeeded"]);
}
