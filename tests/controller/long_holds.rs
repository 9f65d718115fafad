//! Changes that come during a long hold get a quiet period of their own.

use lull::model::{Activity, Operation, Stage};
use lull::protocol::Failure;

use crate::kit::*;

const MODE: &str = "lull.dev/mode";

/// Eight edits a second apart. The last is at this instant.
#[track_caller]
fn burst(kit: &mut Kit, db: Ref) {
    for edit in 0..8 {
        kit.pass(1);
        kit.set(db, "password", &format!("edit {edit}"));
    }
}

#[test]
fn an_edit_and_a_minute_later_eight_more_give_two_notices() {
    for (mode, reason) in [("notify", "StaleConfig"), ("approve", "ApprovalNeeded")] {
        let (mut kit, db, [web]) = started(Settings::default(), [deployment("web").annotate(MODE, mode)]);
        kit.set(db, "password", "two");
        kit.pass(MINUTE);
        kit.expect_event(web, reason);
        burst(&mut kit, db);
        let quiet_until = kit.now() + seconds(5);
        kit.pass(HOUR);
        assert_eq!(kit.expect_event(web, reason).at, quiet_until);
    }
}

/// `web` waits for `hold` for longer than `--debounce-max`. Then come eight edits, and `release` ends the hold at
/// once. The restart still waits for the quiet period.
#[track_caller]
fn expect_quiet_period(kit: &mut Kit, db: Ref, web: Ref, hold: &str, release: impl FnOnce(&mut Kit)) {
    kit.pass(2 * MINUTE);
    kit.expect_hold(web, hold);
    for reason in ["StaleConfig", "ApprovalNeeded", "SourceMissing", "RestartLoop", "ManualRestartNeeded"] {
        kit.allow_event(web, reason);
    }
    burst(kit, db);
    release(kit);
    kit.pass(4);
    kit.expect_hold(web, "debounce");
    kit.pass(1);
    kit.expect_restart(web);
}

#[test]
fn after_a_hold_that_an_annotation_causes() {
    for (hold, key, value) in [
        ("notify", MODE, "notify"),
        ("approval", MODE, "approve"),
        ("bad-annotation", MODE, "aprove"),
        ("window", "lull.dev/window", "22:00-23:00"),
        ("pause-period", "deployment.reloader.stakater.com/pause-period", "1h"),
    ] {
        let (mut kit, db, [web]) = started(no_hold_events(), [deployment("web").annotate(key, value)]);
        kit.allow_event(web, "BadAnnotation");
        kit.set(db, "password", "two");
        expect_quiet_period(&mut kit, db, web, hold, |kit| kit.annotate(web, key, None));
    }
}

#[test]
fn after_a_hold_that_the_workload_s_spec_causes() {
    for (hold, kind, held, released) in [
        ("paused", "Deployment", json!({"paused": true}), json!({"paused": null})),
        (
            "manual",
            "StatefulSet",
            json!({"updateStrategy": {"type": "OnDelete"}}),
            json!({"updateStrategy": null}),
        ),
    ] {
        let (mut kit, db, [web]) = started(no_hold_events(), [workload(kind, "web").spec(held)]);
        kit.set(db, "password", "two");
        expect_quiet_period(&mut kit, db, web, hold, |kit| kit.patch(web, json!({"spec": released})));
    }
}

#[test]
fn after_a_missing_source() {
    let (mut kit, db, []) = started(no_hold_events(), []);
    let tls = kit.create(secret("tls", &[("key", "one")]));
    kit.pass(1);
    let web = kit.deploy(deployment("web").env_from(db).env_from(tls));
    kit.pass(MINUTE);
    kit.delete(tls);
    kit.set(db, "password", "two");
    expect_quiet_period(&mut kit, db, web, "missing-source", |kit| {
        kit.create(secret("tls", &[("key", "one")]));
    });
}

#[test]
fn after_a_rollout() {
    let (mut kit, db, [web]) = started(no_hold_events(), [deployment("web")]);
    kit.set(db, "password", "two");
    kit.pass(5);
    kit.expect_restart(web);
    expect_quiet_period(&mut kit, db, web, "rollout", |kit| kit.roll_out(web));
}

#[test]
fn after_waiting_for_another_workload() {
    for (hold, settings, web) in [
        ("after", no_hold_events(), deployment("web").annotate("lull.dev/after", "deployment/api")),
        ("max-concurrent", Settings { max_concurrent: 1, ..no_hold_events() }, deployment("web")),
        ("staged", Settings { staged: true, ..no_hold_events() }, deployment("web")),
    ] {
        let (mut kit, db, [api, web]) = started(settings, [deployment("api"), web]);
        kit.set(db, "password", "two");
        kit.pass(5);
        kit.expect_restart(api);
        expect_quiet_period(&mut kit, db, web, hold, |kit| kit.delete(api));
    }
}

#[test]
fn after_a_deploy() {
    const RELEASE: &str = "Helm release shop/web";
    let web = deployment("web").annotate("meta.helm.sh/release-name", "web");
    let (mut kit, db, [web]) =
        started(no_hold_events(), [web.annotate("meta.helm.sh/release-namespace", "shop")]);
    let operation =
        Operation { key: "2".into(), started: kit.now(), stage: Stage::Opaque, detail: "is busy".into() };
    kit.set_owner(RELEASE, Ok(Activity::Busy(operation)));
    kit.set(db, "password", "two");
    expect_quiet_period(&mut kit, db, web, "helm", |kit| kit.set_owner(RELEASE, Ok(Activity::Idle)));
}

#[test]
fn after_the_loop_breaker() {
    let settings = Settings { loop_limit: 1, loop_delay: seconds(2 * MINUTE + 8), ..no_hold_events() };
    let (mut kit, db, [web]) = started(settings, [deployment("web")]);
    kit.set(db, "password", "two");
    kit.pass(5);
    kit.expect_restart(web);
    kit.roll_out(web);
    kit.pass(1);
    kit.set(db, "password", "three");
    expect_quiet_period(&mut kit, db, web, "loop-breaker", |_| {});
}

#[test]
fn after_an_outage() {
    let settings = Settings { outage_grace: seconds(2 * MINUTE + 8), ..no_hold_events() };
    let (mut kit, db, [web]) = started(settings, [deployment("web")]);
    kit.outage(15);
    kit.set(db, "password", "two");
    expect_quiet_period(&mut kit, db, web, "outage", |_| {});
}

#[test]
fn after_a_failed_write() {
    let (mut kit, db, [web]) = started(no_hold_events(), [deployment("web")]);
    let retry_after = Some(seconds(2 * MINUTE + 4));
    kit.fail_next_write(Failure::Unavailable { detail: "too many requests".into(), retry_after });
    kit.set(db, "password", "two");
    kit.pass(5);
    kit.expect_write(web, "failed patch");
    kit.expect_event(web, "ReloadFail");
    expect_quiet_period(&mut kit, db, web, "retry", |_| {});
}
