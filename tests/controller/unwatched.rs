//! Changes that lull did not see as they happened, and pods from the very second of a change.

use lull::protocol::Resource;

use crate::kit::*;

#[test]
fn a_failed_first_list_of_selected_namespaces_does_not_advance_the_watermark() {
    let mut settings = Settings::default();
    settings.scope.namespace_selector = Some("team=shop".into());
    let (mut kit, db, [web]) = started(settings, [deployment("web")]);
    kit.pass(10);
    kit.stop();
    let watermark = kit.ledger.watermark;
    assert_eq!(watermark.map(|mark| mark.at), Some(kit.now()));

    kit.start_without(&[Resource::Namespaces]);
    kit.fail_watch(Resource::Namespaces);
    // The digests will show no trace of this, so only the watermark tells that it may have happened.
    kit.set(db, "password", "two");
    kit.pass(MINUTE);
    kit.restart_container(web);
    kit.pass(MINUTE);
    kit.set(db, "password", "one");
    kit.pass(HOUR);
    assert_eq!(kit.ledger.watermark, watermark);

    kit.restart();
    assert!(kit.runs_on(web, db, "password", "two"));
    kit.pass(5);
    kit.expect_restart(web);
}

#[test]
fn a_namespace_s_watch_that_stays_down_is_remembered_after_the_watermark_has_passed_it() {
    let mut settings = Settings::default();
    settings.scope.namespaces = vec!["shop".into()];
    let (mut kit, db, [web]) = started(settings, [deployment("web")]);
    kit.fail_watch(db.resource);
    kit.set(db, "password", "two");
    kit.pass(MINUTE);
    kit.restart_container(web);
    kit.pass(MINUTE);
    kit.set(db, "password", "one");
    kit.pass(MINUTE);
    // Unlike the service, the kit runs an idle controller only on an event.
    kit.annotate(web, "team", "shop");
    kit.pass(HOUR);

    kit.restart();
    assert!(kit.ledger.watermark.is_some_and(|mark| kit.now().since(mark.at) < seconds(MINUTE)));
    kit.pass(5);
    kit.expect_restart(web);
}

#[test]
fn a_pod_from_the_second_of_a_change_is_restarted_only_if_it_came_first() {
    for pod_first in [true, false] {
        let (mut kit, db, [web]) = started(Settings::default(), [deployment("web")]);
        if pod_first {
            kit.delete_pod(web);
        }
        kit.set(db, "password", "two");
        if !pod_first {
            kit.delete_pod(web);
        }
        kit.roll_out(web);
        kit.pass(5);
        kit.expect_restarts(pod_first.into());
        kit.roll_out(web);
        kit.pass(HOUR);
        kit.expect_fresh(web);
        assert!(kit.runs_on(web, db, "password", "two"));
    }
}

#[test]
fn a_tie_in_a_gap_is_stale_once_the_api_server_has_forgotten_which_came_first() {
    for (away, restarts) in [(MINUTE, 0), (HOUR, 1)] {
        let (mut kit, db, [web]) = started(Settings::default(), [deployment("web")]);
        kit.stop();
        kit.pass(10);
        kit.set(db, "password", "two");
        kit.delete_pod(web);
        kit.roll_out(web);
        kit.pass(away);
        kit.start();
        kit.pass(5);
        kit.expect_restarts(restarts);
        kit.roll_out(web);
        kit.expect_fresh(web);
    }
}
