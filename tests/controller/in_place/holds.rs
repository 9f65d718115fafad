//! What holds a restart holds a reload.

use lull::model::{Activity, Stage};

use super::*;

#[track_caller]
fn waits(kit: &mut Kit, rules: Ref, app: Ref, hold: &str) {
    kit.set(rules, "file", "two");
    kit.pass(MINUTE);
    kit.expect_hold(app, hold);
    assert_eq!(kit.visits().touches, 0);
}

#[track_caller]
fn goes_on(kit: &mut Kit, rules: Ref, app: Ref) {
    kit.pass(MINUTE);
    kit.expect_event(app, "ReloadedInPlace");
    ends_on(kit, rules, app, "two");
}

#[test]
fn a_deploy() {
    let (mut kit, rules, app) = mounted(all_rights(), POST, |app, _| app.released());
    kit.upgrade(Stage::Writing);
    waits(&mut kit, rules, app, "helm");
    kit.set_owner(RELEASE, Ok(Activity::Idle));
    goes_on(&mut kit, rules, app);
}

#[test]
fn a_freeze() {
    let (mut kit, rules, app) = plain(POST);
    kit.annotate(SHOP, "lull.dev/freeze", "true");
    waits(&mut kit, rules, app, "freeze");
    kit.allow_event(app, "RestartHeld");
    kit.annotate(SHOP, "lull.dev/freeze", None);
    goes_on(&mut kit, rules, app);
}

#[test]
fn an_approval_which_is_taken_off_afterwards() {
    let (mut kit, rules, app) =
        mounted(all_rights(), POST, |app, _| app.annotate("lull.dev/mode", "approve"));
    waits(&mut kit, rules, app, "approval");
    let message = kit.expect_event(app, "ApprovalNeeded").message;
    let digest = message.rsplit(' ').next().unwrap();
    kit.annotate(app, "lull.dev/approved", digest);
    kit.expect_event(app, "ReloadedInPlace");
    kit.pass_until_write();
    kit.expect_write(app, "clear-approval");
    ends_on(&mut kit, rules, app, "two");
}

#[test]
fn a_dry_run() {
    let (mut kit, rules, app) = mounted(Settings { dry_run: true, ..all_rights() }, POST, |app, _| app);
    waits(&mut kit, rules, app, "dry-run");
    kit.expect_event(app, "RestartHeld").says(&["would reload it in place"]);
}

#[test]
fn a_staged_change_reaches_the_second_reader_after_the_first_one_s_soak_and_never_after_a_refusal() {
    for value in ["two", REFUSED] {
        let mut kit = Kit::new();
        kit.settings = all_rights();
        let rules = config_map("rules", &[("file", "one")]).annotate("lull.dev/staged", "true");
        let rules = kit.create(rules.annotate("lull.dev/soak", "1m"));
        let reader = |name| declaring_port(deployment(name).annotate(IN_PLACE, POST).volume(rules));
        let first = kit.deploy(reader("first").annotate("lull.dev/canary", "true"));
        let second = kit.deploy(reader("second"));
        kit.start();
        begin(&mut kit, rules, first, value);
        kit.pass(55);
        assert_eq!(calls(&mut kit), 1);
        kit.expect_hold(second, "staged");
        kit.pass(MINUTE);
        if value == REFUSED {
            kit.expect_event(first, "RolloutStuck");
            kit.expect_event(first, "SpreadHalted");
            assert_eq!(calls(&mut kit), 1);
        } else {
            goes_on(&mut kit, rules, second);
        }
    }
}
