//! When `auto` chooses `evict`, and what it leaves alone.

use lull_e2e::process::scratch_path;

use super::*;
use crate::commands::cli::{assert_shown, run};

/// A Secret, and the manifest of a Deployment that reads it.
fn app(t: &Scenario) -> (Object, Manifest) {
    let db = t.create(secret("db", &[("password", "one")]));
    (db.clone(), deployment("web").replicas(2).auto().env_from(&db))
}

/// The garbage collector leaves an object alone if it does not know its owner's kind.
fn owned_by(workload: Manifest, api_version: &str, kind: &str) -> Manifest {
    let owner =
        json!({"apiVersion": api_version, "kind": kind, "name": "web", "uid": "1", "controller": true});
    workload.merge(json!({"metadata": {"ownerReferences": [owner]}}))
}

#[track_caller]
fn assert_a_change_evicts(t: &Scenario, db: &Object, web: &Object) {
    let _lull = t.lull().flag("--settle=1s").start();
    t.set(db, "password", "two");
    assert_replaced_once(t, web);
    t.assert_restarts(web, 0);
}

fn a_workload_that_an_operator_owns_is_evicted(scope: Scope) {
    let t = Scenario::in_scope(scope);
    let (db, web) = app(&t);
    let web = t.deploy(owned_by(web, "example.com/v1", "Shop"));
    assert_a_change_evicts(&t, &db, &web);
}

fn a_workload_that_kapp_manages_is_evicted(scope: Scope) {
    let t = Scenario::in_scope(scope);
    let (db, web) = app(&t);
    let web = t.as_manager("kapp").create(web.label("kapp.k14s.io/app", "1700000000000000000"));
    t.wait_ready(&web);
    assert_a_change_evicts(&t, &db, &web);
}

fn null_annotations_are_evicted_if_the_selector_rules_out_a_label(scope: Scope) {
    let t = Scenario::in_scope(scope);
    let (db, mut web) = app(&t);
    web.template()["metadata"]["annotations"] = Value::Null;
    web.0["spec"]["selector"]["matchExpressions"] =
        json!([{"key": "lull.dev/config-hash", "operator": "DoesNotExist"}]);
    let file = scratch_path("web.json");
    std::fs::write(&file, web.0.to_string()).unwrap();
    let apply = || t.kubectl(&["apply", "--validate=false", "-f", file.to_str().unwrap()]);
    apply();
    let web = t.object(DEPLOYMENT, "web");
    t.wait_ready(&web);

    assert_a_change_evicts(&t, &db, &web);
    apply();
    t.wait_ready(&web);
    assert_eq!(t.all_pods(&web).len(), 4);
}

/// As Flagger leaves the two after a promotion: the target has no pods, and the primary has no annotations.
fn a_flagger_primary_on_untracked_config_is_reported_and_restarted_only_on_request(scope: Scope) {
    let t = Scenario::in_scope(scope);
    let (db, target) = app(&t);
    t.create(target.replicas(0));
    let primary = deployment("web-primary").replicas(2).env_from(&db);
    let primary = t.deploy(owned_by(primary, "flagger.app/v1beta1", "Canary"));
    let _lull = t.lull().start();

    t.set(&db, "password", "two");
    assert!(t.wait_event(&primary, "ManualRestartNeeded").message.contains("Flagger does not track"));
    assert_shown(&t, &primary, "stale", Some("manual"));
    t.barrier();
    t.assert_no_writes();
    assert_eq!(t.stale_pods(&primary).len(), 2);

    run(&t, "restart deployment/web-primary").expect(0, &[]);
    assert_replaced_once(&t, &primary);
}

fn an_operators_pods_that_wait_to_be_deleted_are_reported_and_left(scope: Scope) {
    let t = Scenario::in_scope(scope);
    let db = t.create(secret("db", &[("password", "one")]));
    let store = stateful_set("store").auto().env_from(&db);
    let store = store.merge(json!({"spec": {"updateStrategy": {"type": "OnDelete"}}}));
    let store = t.deploy(owned_by(store, "example.com/v1", "Database"));
    let _lull = t.lull().start();

    t.set(&db, "password", "two");
    t.wait_event(&store, "ManualRestartNeeded");
    t.barrier();
    t.assert_no_writes();
}

/// Plays an operator that is quicker than a pod's start: it takes back each template change, until `done`.
pub fn revert_until(t: &Scenario, web: &Object, done: impl Fn() -> bool) {
    let (first, _gate) = (t.pods(web)[0].revision.clone(), t.gate(web, Stage::Start));
    t.set(&t.object(SECRET, "db"), "password", "two");
    eventually("lull has stopped patching", || {
        let is_marked = t.get(web)["spec"]["template"]["metadata"]["annotations"].is_object();
        if is_marked {
            t.as_manager("operator")
                .patch(web, json!({"spec": {"template": {"metadata": {"annotations": null}}}}));
        }
        !is_marked && done() && t.pods(web).iter().all(|pod| pod.revision == first)
    });
}

fn an_operator_that_reverts_every_template_change_is_not_fought(scope: Scope) {
    let t = Scenario::in_scope(scope);
    let (db, web) = app(&t);
    let web = t.deploy(web);
    let _lull = t.lull().start();
    revert_until(&t, &web, || t.writes().iter().any(|write| write.resource == "pods"));
    assert_eq!(t.wait_event(&web, "PatchReverted").severity, "Warning");

    for (password, pods) in [("two", 4), ("three", 6)] {
        t.set(&db, "password", password);
        t.wait_fresh(&web);
        t.barrier();
        assert_eq!(t.all_pods(&web).iter().filter(|pod| pod.started.is_some()).count(), pods);
        // The first revert could have been a person's undo.
        assert_eq!(t.writes_to(&web).len(), 2, "lull must remember the reverts");
    }
}

fn a_template_strategy_that_is_reverted_twice_is_given_up_and_reported(scope: Scope) {
    let t = Scenario::in_scope(scope);
    let web = t.deploy(app(&t).1.annotate("lull.dev/strategy", "template"));
    let _lull = t.lull().start();
    revert_until(&t, &web, || !t.events_with_reason(&web, "ManualRestartNeeded").is_empty());
    t.barrier();
    assert_eq!((t.writes_to(&web).len(), t.stale_pods(&web).len()), (2, 2));
}

in_both_scopes! {
    a_workload_that_an_operator_owns_is_evicted,
    a_workload_that_kapp_manages_is_evicted,
    null_annotations_are_evicted_if_the_selector_rules_out_a_label,
    a_flagger_primary_on_untracked_config_is_reported_and_restarted_only_on_request,
    an_operators_pods_that_wait_to_be_deleted_are_reported_and_left,
    an_operator_that_reverts_every_template_change_is_not_fought,
    a_template_strategy_that_is_reverted_twice_is_given_up_and_reported,
}
