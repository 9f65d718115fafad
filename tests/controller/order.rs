//! `lull.dev/after`.

use lull::model::WorkloadKind;
use lull::protocol::Resource;

use crate::kit::*;

fn after(name: &str, firsts: &str) -> Manifest {
    deployment(name).annotate("lull.dev/after", firsts)
}

fn store() -> Manifest {
    workload("StatefulSet", "store").spec(json!({"replicas": 2}))
}

#[test]
fn web_starts_only_when_the_slow_store_is_done_even_across_a_restart_of_lull() {
    let (mut kit, db, [store, web]) =
        started(Settings::default(), [store(), after("web", "statefulset/store")]);
    kit.set(db, "password", "two");
    kit.pass(5);
    kit.expect_restart(store);
    kit.pass(30);
    kit.expect_event(web, "RestartHeld").says(&["(after)", "statefulset/store goes first"]);
    kit.kill();
    kit.start();
    kit.pass(10);
    kit.expect_hold(store, "rollout");
    kit.expect_hold(web, "after");

    kit.roll_out(store);
    kit.expect_restart(web);
    kit.roll_out(web);
    kit.pass(HOUR);
}

#[test]
fn a_chain_goes_link_by_link_and_one_with_two_links_waits_for_both() {
    let readers =
        [after("a", "deploy/b, deploy/c"), after("b", "deploy/d"), deployment("c"), deployment("d")];
    let (mut kit, db, [a, b, c, d]) = started(Settings::default(), readers);
    kit.set(db, "password", "two");
    kit.pass(5);
    kit.expect_restart(c);
    kit.expect_restart(d);
    kit.roll_out(d);
    kit.expect_restart(b);
    kit.roll_out(b);
    kit.expect_hold(a, "after");
    kit.roll_out(c);
    kit.expect_restart(a);
}

#[test]
fn a_cycle_is_reported_and_does_not_hang_and_one_outside_it_keeps_its_order() {
    let readers = [after("a", "deployment/b"), after("b", "deployment/a"), after("behind", "deployment/a")];
    let (mut kit, db, [a, b, behind]) = started(Settings::default(), readers);
    kit.set(db, "password", "two");
    kit.pass(5);
    kit.expect_event(a, "OrderCycle").says(&["deployment/a -> deployment/b -> deployment/a"]);
    kit.expect_event(b, "OrderCycle").says(&["deployment/b -> deployment/a -> deployment/b"]);
    kit.expect_restart(a);
    kit.expect_restart(b);
    kit.roll_out(b);
    kit.roll_out(a);
    kit.expect_restart(behind);
    kit.roll_out(behind);
    kit.pass(HOUR);
}

#[test]
fn a_link_that_leads_out_of_a_cycle_still_holds() {
    let (mut kit, db, [store, web]) =
        started(Settings::default(), [store(), after("web", "deploy/web,sts/store")]);
    kit.set(db, "password", "two");
    kit.pass(5);
    kit.expect_event(web, "OrderCycle").says(&["deployment/web -> deployment/web"]);
    kit.expect_restart(store);
    kit.roll_out(store);
    kit.expect_restart(web);
}

#[test]
fn a_first_that_never_comes_up_holds_past_its_deadline_until_it_is_deleted() {
    let (mut kit, db, [store, web]) = started(no_hold_events(), [store(), after("web", "sts/store")]);
    kit.set(db, "password", "bad");
    kit.pass(5);
    kit.expect_restart(store);
    kit.pass(HOUR);
    kit.expect_event(store, "RolloutStuck");
    kit.expect_hold(web, "after");
    kit.delete(store);
    kit.expect_restart(web);
}

#[test]
fn a_first_that_waits_for_an_approval_holds_too() {
    let readers = [store().annotate("lull.dev/mode", "approve"), after("web", "sts/store")];
    let (mut kit, db, [store, web]) = started(no_hold_events(), readers);
    kit.set(db, "password", "two");
    kit.pass(HOUR);
    kit.expect_event(store, "ApprovalNeeded");
    kit.expect_hold(web, "after");
    kit.set_image(store, "app:2");
    kit.roll_out(store);
    assert!(kit.pass_until_write() <= seconds(1));
    kit.expect_restart(web);
}

#[test]
fn a_first_that_is_absent_not_opted_in_or_misspelt_holds_nothing() {
    let readers = [store().annotate("reloader.stakater.com/auto", "false"), deployment("web")];
    let (mut kit, db, [_, web]) = started(Settings::default(), readers);
    kit.annotate(web, "lull.dev/after", "sts/store,deploy/absent,store");
    kit.expect_event(web, "BadAnnotation").says(&["\"store\" is left out"]);
    kit.set(db, "password", "two");
    kit.pass(5);
    kit.expect_restart(web);
}

#[test]
fn a_first_whose_kind_has_not_been_listed_is_not_taken_for_absent() {
    let (mut kit, db, [store, web]) = started(no_hold_events(), [store(), after("web", "sts/store")]);
    let stateful_sets = Resource::Workload(WorkloadKind::parse("StatefulSet").unwrap());
    kit.stop();
    kit.set(db, "password", "two");
    kit.start_without(&[stateful_sets]);
    kit.pass(MINUTE);
    kit.expect_hold(web, "after");
    kit.list(stateful_sets);
    kit.pass(5);
    kit.expect_restart(store);
    kit.roll_out(store);
    kit.expect_restart(web);
}
