//! A freeze of a namespace or of the instance.

use lull::model::{Time, WorkloadId, WorkloadKind};
use lull::policy::freeze::Freeze;
use lull::protocol::Resource;

use crate::kit::*;

const FREEZE: &str = "lull.dev/freeze";
const EXCEPT: &str = "lull.dev/freeze-except";

#[derive(Clone, Copy, Debug, PartialEq)]
enum Place {
    Namespace,
    /// lull has Roles only, so it reads the Namespace with the pods.
    NamespaceUnderRoles,
    Instance,
}

const PLACES: [Place; 3] = [Place::Namespace, Place::NamespaceUnderRoles, Place::Instance];

impl Place {
    fn start<const N: usize>(self, readers: [Manifest; N]) -> (Kit, Ref, [Ref; N]) {
        println!("{self:?}");
        let mut settings = no_hold_events();
        settings.scope.namespaces.extend((self == Self::NamespaceUnderRoles).then(|| "shop".into()));
        started(settings, readers)
    }

    #[track_caller]
    fn write(self, kit: &mut Kit, freeze: &str, except: &str) {
        match self {
            Self::Instance => kit.annotate_instance(&[(FREEZE, freeze), (EXCEPT, except)]),
            _ => kit.patch(SHOP, json!({"metadata": {"annotations": {FREEZE: freeze, EXCEPT: except}}})),
        }
    }

    /// Waits until lull must have seen such a write.
    #[track_caller]
    fn notice(self, kit: &mut Kit) {
        if self == Self::NamespaceUnderRoles {
            assert!(kit.pass_until_write() <= seconds(10));
        }
    }
}

fn pass(name: &str, token: Time) -> String {
    Freeze::pass(&WorkloadId::new("shop", WorkloadKind::DEPLOYMENT, name), token)
}

#[test]
fn a_freeze_holds_from_the_last_moment_across_a_restart_of_lull_until_it_is_lifted() {
    for place in PLACES {
        for app in each_way() {
            let (mut kit, db, [app]) = place.start([app]);
            kit.set(db, "password", "two");
            kit.pass(4);
            place.write(&mut kit, "true", "");
            kit.pass(1);
            let what =
                if place == Place::Instance { "instance is frozen" } else { "namespace shop is frozen" };
            kit.expect_event(app, "RestartHeld").says(&["(freeze)", what]);
            kit.restart();
            kit.pass(15 * MINUTE);
            kit.allow_event(app, "RestartHeld");
            kit.expect_hold(app, "freeze");
            place.write(&mut kit, "false", "");
            place.notice(&mut kit);
            kit.expect_begin(app);
        }
    }
}

#[test]
fn a_freeze_with_an_end_lifts_itself() {
    for place in PLACES {
        let (mut kit, db, [web]) = place.start([deployment("web")]);
        place.write(&mut kit, "2027-03-22T14:30:07+02:00", "");
        kit.set(db, "password", "two");
        kit.pass_until("2027-03-22T12:30:07Z");
        kit.expect_event(web, "RestartHeld").says(&["until 2027-03-22T12:30:07Z"]);
        kit.expect_restart(web);
    }
}

#[test]
fn a_freeze_that_cannot_be_read_holds_and_is_told_once() {
    for place in PLACES {
        let (mut kit, db, [web]) = place.start([deployment("web")]);
        kit.set(db, "password", "two");
        place.write(&mut kit, "until Monday", "");
        kit.pass(HOUR);
        kit.expect_hold(web, "freeze");
        kit.expect_event(web, "RestartHeld");
        kit.expect_event(web, "BadAnnotation").says(&[FREEZE, "until Monday", "no end"]);
    }
}

#[test]
fn a_namespace_s_freeze_holds_no_other_namespace_and_no_restart_that_has_begun() {
    let web = deployment("web").replicas(2).annotate("lull.dev/strategy", "evict");
    let (mut kit, db, web) = restarting(Settings::default(), web, "two");
    kit.annotate(SHOP, FREEZE, "true");
    kit.finish(web);
    assert!(kit.runs_on(web, db, "password", "two"));

    let key = kit.create(secret("key", &[("key", "one")]).namespace("blog"));
    let blog = kit.deploy(deployment("blog").namespace("blog").env_from(key));
    kit.pass(2);
    kit.set(key, "key", "two");
    kit.pass(5);
    kit.expect_restart(blog);
}

#[test]
fn nothing_on_a_workload_lifts_a_freeze() {
    for place in PLACES {
        let (mut kit, db, [web]) = place.start([deployment("web").annotate("lull.dev/mode", "auto")]);
        place.write(&mut kit, "true", "");
        kit.annotate(web, FREEZE, "false");
        kit.expect_event(web, "BadAnnotation").says(&["move it to the Namespace"]);
        kit.annotate(web, EXCEPT, &*pass("web", kit.now()));
        kit.expect_event(web, "BadAnnotation");
        kit.set(db, "password", "two");
        kit.request_restart(web);
        kit.pass(HOUR);
        kit.expect_event(web, "RestartHeld");
        kit.expect_hold(web, "freeze");
    }
}

#[test]
fn a_pass_lets_through_one_restart_for_its_own_workload_and_request() {
    for place in PLACES {
        let (mut kit, db, [api, web]) = place.start([deployment("api"), deployment("web")]);
        let passes = format!("{},{}", pass("api", kit.now() - seconds(1)), pass("web", kit.now()));
        place.write(&mut kit, "true", &passes);
        kit.request_restart(api);
        kit.expect_event(api, "RestartHeld");
        kit.request_restart(web);
        kit.pass(1);
        kit.expect_restart(web);
        kit.expect_write(web, "clear-request");

        // The pass is still there, and that restart has not even ended.
        kit.set(db, "password", "two");
        kit.pass(MINUTE);
        for workload in [api, web] {
            kit.expect_event(workload, "RestartHeld").says(&["Secret db"]);
            kit.expect_hold(workload, "freeze");
        }
        kit.request_restart(web);
        kit.pass(MINUTE);
        kit.expect_hold(web, "freeze");
    }
}

#[test]
fn two_freezes_need_two_passes() {
    let (mut kit, _, [web]) = Place::Namespace.start([deployment("web")]);
    let pass = pass("web", kit.now());
    Place::Namespace.write(&mut kit, "true", "");
    Place::Instance.write(&mut kit, "true", &pass);
    kit.request_restart(web);
    kit.pass(MINUTE);
    kit.expect_event(web, "RestartHeld").says(&["namespace shop"]);
    Place::Namespace.write(&mut kit, "true", &pass);
    kit.expect_restart(web);
    kit.expect_write(web, "clear-request");
}

#[test]
fn under_roles_a_namespace_that_lull_may_not_read_is_told_once_for_a_change_and_holds_nothing() {
    let (mut kit, db, [web]) = Place::NamespaceUnderRoles.start([deployment("web")]);
    kit.namespace_refusal = Some("namespaces \"shop\" is forbidden".into());
    kit.set(db, "password", "two");
    kit.pass(5);
    kit.expect_restart(web);
    assert!(kit.expect_event(web, "NamespaceUnreadable").says(&["is forbidden", "do not apply"]).warning);
    kit.pass(MINUTE);
    kit.roll_out(web);
    kit.pass(HOUR);
}

#[test]
fn a_freeze_is_not_missed_while_the_watch_on_namespaces_fails() {
    let (mut kit, db, [web]) = Place::Namespace.start([deployment("web")]);
    kit.fail_watch(Resource::Namespaces);
    kit.annotate(SHOP, FREEZE, "true");
    kit.set(db, "password", "two");
    kit.pass(MINUTE);
    kit.expect_nothing();
    kit.pass(5);
    kit.expect_event(web, "NamespaceUnreadable");
    kit.pass(HOUR);
    kit.list(Resource::Namespaces);
    kit.expect_event(web, "RestartHeld").says(&["(freeze)"]);
}
