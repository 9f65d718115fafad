//! Workloads that a Kustomization applies.

use super::*;

/// The Kustomization `app` has applied a Deployment, whose Secret is not in Git.
fn with_outside_secret() -> (Flux, Object, Object) {
    let f = Flux::new();
    let db = f.t.create(f.db("one"));
    let revision = f.push(&[("app", &[f.deployment("app:1")])]);
    let app = f.kustomize("app", json!({}));
    f.wait_applied(&app, &revision);
    f.t.wait_ready(&f.web);
    (f, app, db)
}

/// The Kustomization `app` has applied a Deployment and its Secret.
pub(super) fn with_secret_in_git() -> (Flux, Object) {
    let f = Flux::new();
    let revision = f.push(&[("app", &[f.db("one"), f.deployment("app:1")])]);
    let app = f.kustomize("app", json!({"wait": true}));
    f.wait_applied(&app, &revision);
    (f, app)
}

#[test]
fn three_runs_leave_a_restart_alone() {
    let (f, app, db) = with_outside_secret();
    let _lull = f.start_lull();
    f.assert_three_runs_leave_a_restart_alone(&app, &db);
}

/// Shows that the test above could fail.
#[test]
fn one_run_undoes_a_restart_by_kubectl() {
    let (f, app, _) = with_outside_secret();
    f.t.kubectl(&["rollout", "restart", "deployment/web"]);
    f.t.wait_ready(&f.web);
    f.request_run(&app);
    eventually("the pods roll again", || f.t.rollouts(&f.web) == 2);
}

#[test]
fn a_commit_of_config_and_image_is_fluxs_rollout_alone() {
    let (f, app) = with_secret_in_git();
    let _lull = f.start_lull();
    let valve = Valve::before_write(&f.web);
    let revision = f.push(&[("app", &[f.db("two"), f.deployment("app:2")])]);
    f.outlast_debounce(valve);
    f.wait_applied(&app, &revision);
    f.assert_one_rollout(0);
}

#[test]
fn a_commit_of_config_alone_is_lulls_rollout() {
    let (f, app) = with_secret_in_git();
    let _lull = f.start_lull();
    f.wait_applied(&app, &f.push(&[("app", &[f.db("two"), f.deployment("app:1")])]));
    f.assert_one_rollout(1);
}

#[test]
fn the_gap_between_two_kustomizations_joined_by_depends_on_is_waited_out() {
    let f = Flux::new();
    let push = |password, image| f.push(&[("config", &[f.db(password)]), ("app", &[f.deployment(image)])]);
    let revision = push("one", "app:1");
    f.wait_applied(&f.kustomize("config", json!({})), &revision);
    let app = f.kustomize("app", json!({"dependsOn": [{"name": "config"}]}));
    f.wait_applied(&app, &revision);
    f.t.wait_ready(&f.web);
    let _lull = f.start_lull();

    // `app` must find its dependency unready, or there would be no gap.
    let valve = Valve::before_write(&f.t.object(SECRET, "db"));
    let revision = push("two", "app:2");
    f.wait_failure(&app, "DependencyNotReady");
    drop(valve);
    f.wait_applied(&app, &revision);
    f.assert_one_rollout(0);
}

#[test]
fn health_checks_that_wait_for_the_new_config_pass() {
    let f = Flux::new();
    let db = f.t.create(f.db("bad"));
    let _lull = f.start_lull();
    let revision = f.push(&[("app", &[f.deployment("app:1")])]);
    let app = f.kustomize("app", json!({"wait": true}));
    eventually("a pod has read it", || f.t.pods(&f.web).iter().any(|pod| pod.started.is_some()));

    f.t.set(&db, "password", "two");
    f.wait_applied(&app, &revision);
    f.assert_one_rollout(1);
}

#[test]
fn a_routine_run_holds_nothing() {
    let (f, app, db) = with_outside_secret();
    let _lull = f.start_lull();
    let valve = Valve::before_dry_run(&f.web);
    f.request_run(&app);
    valve.wait_reached();

    f.t.set(&db, "password", "two");
    f.assert_one_rollout(1);
    assert_eq!(condition(&f.t.get(&app), "Reconciling")["reason"], "Progressing");
}

#[test]
fn a_kustomization_that_fails_for_ever_holds_nothing() {
    let (f, app, db) = with_outside_secret();
    let _lull = f.start_lull();
    f.push(&[("app", &[f.deployment("app:2").merge(json!({"spec": {"replicas": -1}}))])]);
    f.wait_failure(&app, "ReconciliationFailed");

    f.t.set(&db, "password", "two");
    f.assert_one_rollout(1);
}

#[test]
fn a_suspended_kustomization_with_a_commit_to_apply_holds_nothing() {
    let (f, app, db) = with_outside_secret();
    let _lull = f.start_lull();
    f.t.patch(&app, json!({"spec": {"suspend": true}}));
    f.t.barrier();
    f.push(&[("app", &[f.deployment("app:2")])]);

    f.t.set(&db, "password", "two");
    f.assert_one_rollout(1);
}
