//! Kinds whose pods an operator makes.

use lull::model::{CustomKind, Way};

use crate::kit::*;

const KEY: &str = "example.com/restart";
const WAYS: [(&str, Way, &str); 4] = [
    ("Evicted", Way::Evict, "evict"),
    ("Annotated", Way::AnnotateOwner, "merge"),
    ("Noted", Way::AnnotatePod, "mark"),
    ("Labelled", Way::LabelPod, "mark"),
];

/// `app` of one of these kinds, with three pods that are a minute old.
fn running(kind: &str) -> (Kit, Ref, Ref) {
    let custom = |(kind, restart, _): (&str, Way, &str)| CustomKind {
        api_version: "example.com/v1".into(),
        kind: kind.into(),
        resource: format!("{}s", kind.to_lowercase()),
        restart,
        key: KEY.into(),
        value: "now".into(),
    };
    let mut settings = no_hold_events();
    settings.scope.custom_kinds = WAYS.map(custom).into();
    settings.scope.workloads = CustomKind::register(&settings.scope.custom_kinds).unwrap();
    let (mut kit, db, [app]) = started(settings, [workload(kind, "app").replicas(3)]);
    kit.pass(MINUTE);
    println!("{kind}");
    (kit, db, app)
}

fn begin(kit: &mut Kit, app: Ref, write: &str) {
    kit.pass_until_write();
    kit.expect_write(app, write);
    kit.expect_event(app, "Reloaded");
}

/// The operator replaces each pod in turn, as it does for an annotation on its object.
fn obey(kit: &mut Kit, app: Ref) {
    for _ in 0..3 {
        kit.pass(MINUTE);
        kit.delete_pod(app);
        kit.set_ready(app, true);
    }
    kit.pass(MINUTE);
}

#[test]
fn every_way_waits_for_a_freeze_a_mode_a_deploy_and_a_pause() {
    for (kind, _, write) in WAYS {
        let (mut kit, db, app) = running(kind);
        kit.annotate(app, "meta.helm.sh/release-namespace", "shop");
        kit.annotate(app, "meta.helm.sh/release-name", "web");
        kit.patch(app, json!({"spec": {"paused": true}}));
        kit.annotate(SHOP, "lull.dev/freeze", "true");
        kit.annotate(app, "lull.dev/mode", "notify");
        kit.set(db, "password", "two");
        kit.pass(MINUTE);
        kit.expect_hold(app, "paused");
        kit.patch(app, json!({"spec": {"paused": false}}));
        kit.expect_hold(app, "freeze");
        kit.allow_event(app, "RestartHeld");
        kit.annotate(SHOP, "lull.dev/freeze", None);
        kit.expect_hold(app, "notify");
        kit.expect_event(app, "StaleConfig");
        kit.upgrade(lull::model::Stage::Writing);
        kit.annotate(app, "lull.dev/mode", None);
        kit.expect_hold(app, "helm");
        kit.set_owner(RELEASE, Ok(lull::model::Activity::Idle));
        begin(&mut kit, app, write);
    }
}

#[test]
fn an_owner_is_annotated_once_although_the_answer_is_lost_or_lull_dies() {
    for dies in [false, true] {
        let (mut kit, db, app) = running("Annotated");
        kit.set(db, "password", "two");
        (!dies).then(|| kit.lose_next_answer());
        kit.pass_until_write();
        kit.expect_write(app, "merge");
        kit.expect_event(app, if dies { "Reloaded" } else { "ReloadFail" });
        if dies {
            kit.kill();
            kit.start();
        }
        obey(&mut kit, app);
        kit.expect_fresh(app);
        assert!(kit.runs_on(app, db, "password", "two"));
    }
}

#[test]
fn a_person_s_restart_counts_if_it_came_after_the_change() {
    let (mut kit, db, app) = running("Annotated");
    kit.set(db, "password", "two");
    kit.pass(2);
    kit.annotate(app, KEY, &*kit.now().to_string());
    obey(&mut kit, app);
    kit.expect_fresh(app);
    kit.set(db, "password", "three");
    begin(&mut kit, app, "merge");
}

#[test]
fn an_annotation_that_a_deploy_removes_is_written_again() {
    let (mut kit, db, app) = running("Annotated");
    kit.set(db, "password", "two");
    begin(&mut kit, app, "merge");
    kit.pass(MINUTE);
    kit.annotate(app, KEY, None);
    kit.expect_write(app, "merge");
    kit.expect_event(app, "Reloaded");
}

#[test]
fn an_operator_that_does_nothing_is_reported_and_its_pods_are_never_evicted() {
    for (kind, _, write) in &WAYS[1..] {
        let (mut kit, db, app) = running(kind);
        kit.annotate(app, "lull.dev/strategy", "evict");
        kit.set(db, "password", "two");
        begin(&mut kit, app, write);
        kit.pass(11 * MINUTE);
        kit.expect_event(app, "RolloutStuck").says(&["its operator is running", KEY]);
        kit.pass(HOUR);
        assert_eq!(kit.stuck(app).as_deref(), Some("NoProgress"));
    }
}

#[test]
fn a_pod_that_crashes_stops_the_marks_and_a_correction_takes_that_pod_first() {
    let (mut kit, db, app) = running("Labelled");
    kit.set(db, "password", "bad");
    begin(&mut kit, app, "mark");
    kit.pass(1);
    kit.replace_marked(app);
    crash(&mut kit, app);
    kit.pass(HOUR);
    kit.set(db, "password", "one");
    begin(&mut kit, app, "mark");
    kit.pass(1);
    kit.replace_marked(app);
    kit.set_ready(app, true);
    kit.pass(MINUTE);
    kit.expect_event(app, "Recovered");
    assert!(kit.runs_on(app, db, "password", "one"));
}

#[test]
fn an_operator_s_own_rollout_brings_the_change_in_and_one_that_stalls_is_not_waited_for_for_ever() {
    for finishes in [true, false] {
        let (mut kit, db, app) = running("Annotated");
        kit.set(db, "password", "two");
        for _ in 0..if finishes { 3 } else { 1 } {
            kit.pass(2);
            kit.delete_pod(app);
            kit.pass(2 * MINUTE);
            (!finishes).then(|| kit.expect_hold(app, "operator"));
            finishes.then(|| kit.set_ready(app, true));
        }
        if finishes {
            kit.pass(HOUR);
            kit.expect_fresh(app);
        } else {
            kit.pass(7 * MINUTE);
            begin(&mut kit, app, "merge");
        }
    }
}

#[test]
fn at_rest_the_pods_are_read_once_an_hour_and_not_for_an_edit_that_nothing_reads() {
    let (mut kit, _, _) = running("Evicted");
    kit.pass(HOUR / 2);
    let (reads, other) = (kit.pod_reads, kit.create(secret("other", &[("a", "1")])));
    kit.set(other, "a", "2");
    kit.pass(MINUTE);
    assert_eq!(kit.pod_reads, reads);
    kit.pass(3 * HOUR);
    assert_eq!(kit.pod_reads, reads + 3);
}

#[test]
fn an_opt_in_is_noticed_on_a_pod_that_comes_long_after_the_spec() {
    let (mut kit, db, app) = running("Annotated");
    let auto = "reloader.stakater.com/auto";
    kit.annotate(app, auto, None);
    kit.patch(app, json!({"spec": {"template": {"metadata": {"annotations": {auto: "true"}}}}}));
    kit.pass(HOUR / 2);
    kit.delete_pod(app);
    kit.set_ready(app, true);
    kit.pass(HOUR);
    kit.set(db, "password", "two");
    begin(&mut kit, app, "merge");
}

#[test]
fn an_operator_that_ignores_a_person_s_restart_is_reported_too() {
    let (mut kit, db, app) = running("Annotated");
    kit.set(db, "password", "two");
    kit.pass(2);
    kit.annotate(app, KEY, &*kit.now().to_string());
    kit.pass(11 * MINUTE);
    kit.expect_event(app, "RolloutStuck").says(&["still stale", "Secret db"]);
}
