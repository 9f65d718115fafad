//! `lull.dev/mode`: notify, and approve.

use lull::protocol::Resource;

use crate::kit::*;

const MODE: &str = "lull.dev/mode";
/// What `lull approve` writes.
const APPROVED: &str = "lull.dev/approved";

/// Waits out the quiet period, and returns the change that lull asks to have approved.
#[track_caller]
fn asked(kit: &mut Kit, web: Ref) -> String {
    kit.pass(5);
    kit.expect_hold(web, "approval");
    let words = ["Secret db", "password", "run: lull approve deployment/web -n shop --change "];
    let event = kit.expect_event(web, "ApprovalNeeded").says(&words);
    assert!(event.alert);
    event.message.rsplit(' ').next().unwrap().into()
}

/// The restart comes at once, and the approval is taken off when the pods are fresh.
#[track_caller]
fn approve(kit: &mut Kit, web: Ref, change: &str) {
    kit.annotate(web, APPROVED, change);
    kit.expect_restart(web);
    kit.roll_out(web);
    kit.expect_write(web, "clear-approval");
    kit.expect_fresh(web);
}

fn needing_approval() -> (Kit, Ref, [Ref; 1]) {
    started(Settings::default(), [deployment("web").annotate(MODE, "approve")])
}

#[test]
fn approve_mode_asks_once_across_a_restart_of_lull_and_the_approval_still_counts() {
    let (mut kit, db, [web]) = needing_approval();
    kit.set(db, "password", "two");
    let change = asked(&mut kit, web);
    kit.pass(HOUR);
    kit.kill();
    kit.start();
    kit.pass(HOUR);
    kit.expect_hold(web, "approval");
    approve(&mut kit, web, &change);
    assert!(kit.runs_on(web, db, "password", "two"));
    kit.pass(HOUR);
}

#[test]
fn an_approval_covers_only_the_config_that_it_was_given_for() {
    let (mut kit, db, [web]) = needing_approval();
    kit.set(db, "password", "two");
    let first = asked(&mut kit, web);

    // The config moves on between the approval and lull's seeing it.
    kit.stop();
    kit.annotate(web, APPROVED, &*first);
    kit.pass(1);
    kit.set(db, "password", "three");
    kit.start();
    let second = asked(&mut kit, web);
    assert_ne!(first, second);
    kit.annotate(web, APPROVED, "true");
    kit.pass(HOUR);
    approve(&mut kit, web, &second);
    assert!(kit.runs_on(web, db, "password", "three"));
}

#[test]
fn an_old_approval_does_not_cover_the_same_config_when_it_comes_round_again() {
    let (mut kit, db, [web]) = needing_approval();
    let mut changes = Vec::new();
    for value in ["two", "one"] {
        kit.set(db, "password", value);
        changes.push(asked(&mut kit, web));
        approve(&mut kit, web, changes.last().unwrap());
        kit.pass(MINUTE);
    }
    kit.annotate(web, APPROVED, &*changes[0]);
    kit.set(db, "password", "two");
    assert_ne!(asked(&mut kit, web), changes[0]);
    kit.pass(HOUR);
}

#[test]
fn an_approved_restart_still_waits_for_its_window() {
    let web = deployment("web").annotate(MODE, "approve").annotate("lull.dev/window", "13:00-14:00");
    let (mut kit, db, [web]) = started(no_hold_events(), [web]);
    kit.set(db, "password", "two");
    let change = asked(&mut kit, web);
    kit.annotate(web, APPROVED, &*change);
    kit.expect_hold(web, "window");
    kit.pass_until("2027-03-22T13:00:00Z");
    kit.expect_restart(web);
}

#[test]
fn a_namespace_in_notify_mode_gets_one_alert_and_no_restart_and_a_deploy_ends_the_matter() {
    let readers = [deployment("web").spec(json!({"replicas": 2})), deployment("own").annotate(MODE, "auto")];
    let (mut kit, db, [web, own]) = started(Settings::default(), readers);
    kit.annotate(SHOP, MODE, "notify");
    kit.set(db, "password", "two");
    kit.pass(5);
    assert!(kit.expect_event(web, "StaleConfig").says(&["Secret db", "password"]).alert);
    // A workload's own mode overrules the namespace's.
    kit.expect_restart(own);
    kit.roll_out(own);
    kit.restart();
    kit.pass(HOUR);
    kit.expect_hold(web, "notify");

    kit.delete_pod(web);
    kit.roll_out(web);
    kit.pass(HOUR);
    kit.expect_hold(web, "notify");

    kit.set_image(web, "app:2");
    kit.roll_out(web);
    kit.pass(1);
    assert!(kit.status().stale.is_empty());
}

#[test]
fn each_new_config_and_each_new_mode_is_told_and_without_a_mode_the_restart_comes() {
    let (mut kit, db, [web]) = started(Settings::default(), [deployment("web").annotate(MODE, "notify")]);
    for value in ["two", "three"] {
        kit.set(db, "password", value);
        kit.pass(HOUR);
        kit.expect_event(web, "StaleConfig");
    }
    kit.annotate(web, MODE, "approve");
    asked(&mut kit, web);
    kit.annotate(web, MODE, None);
    kit.expect_restart(web);
}

#[test]
fn a_mode_that_cannot_be_read_holds_the_restart() {
    let (mut kit, db, [web]) = started(no_hold_events(), [deployment("web")]);
    kit.annotate(web, MODE, "aprove");
    kit.expect_event(web, "BadAnnotation").says(&[MODE, "aprove", "auto, notify, approve"]);
    kit.set(db, "password", "two");
    kit.pass(HOUR);
    kit.expect_hold(web, "bad-annotation");
    kit.annotate(web, MODE, "approve");
    asked(&mut kit, web);
}

#[test]
fn a_namespace_s_mode_is_not_bypassed_while_namespaces_cannot_be_listed() {
    for fails in [false, true] {
        let mut kit = Kit::new();
        let db = kit.create(secret("db", &[("password", "one")]));
        let web = kit.deploy(deployment("web").env_from(db));
        kit.annotate(SHOP, MODE, "notify");
        kit.start_without(&[Resource::Namespaces]);
        if fails {
            kit.fail_watch(Resource::Namespaces);
        }
        kit.expect_fresh(web);

        kit.set(db, "password", "two");
        kit.pass(HOUR);
        kit.expect_hold(web, "retry");
        if fails {
            assert!(kit.expect_event(web, "NamespaceUnreadable").says(&["no restart begins here"]).warning);
        }
        kit.expect_nothing();
        kit.list(Resource::Namespaces);
        kit.expect_event(web, "StaleConfig");
    }
}
