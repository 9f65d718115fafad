//! What `freeze` and `restart` do to the Lease and to Jobs, and what they leave behind when they refuse.

use lull_e2e::*;

use super::cli::{Ran, command, run};
use super::status::viewer;
use crate::drop_in::batch::wait_runs;

fn annotation(t: &Scenario, object: &Object, key: &str) -> Value {
    t.get(object)["metadata"]["annotations"][key].take()
}

fn the_freeze_outlasts_patches_and_deletion_of_the_lease(elected: bool) {
    let t = Scenario::new();
    let db = t.create(secret("db", &[("password", "one")]));
    let web = t.deploy(deployment("web").auto().env_from(&db));
    let lull = t.lull().set(&format!("reloader.enableHA={elected}")).start();
    let lease = Object::new(LEASE, &t.state_namespace, &lull.install.name);
    eventually("the Lease exists", || run(&t, "doctor").code == 0);
    let acquired = t.get(&lease)["spec"]["acquireTime"].take();
    for _ in 0..3 {
        run(&t, "unfreeze -A").expect(0, &[]);
        run(&t, "freeze -A").expect(0, &["frozen with no end"]);
    }
    assert_eq!(t.get(&lease)["spec"]["acquireTime"], acquired);
    assert!(!lull.log().contains("no longer leads"), "{}", lull.log());
    run(&t, "unfreeze").expect(0, &["still holds", "lull unfreeze -A"]);

    t.delete(&lease);
    eventually("the Lease is back, frozen", || {
        t.in_namespace(&t.state_namespace)
            .list(LEASE, "")
            .iter()
            .any(|it| it["metadata"]["annotations"]["lull.dev/freeze"] == "true")
    });
    t.set(&db, "password", "two");
    lull.wait_hold(&web, "freeze");
    run(&t, "restart deployment/web --force").expect(0, &["is restarting"]);
    assert!(annotation(&t, &lease, "lull.dev/freeze-except").is_null());
    t.wait_fresh(&web);
    run(&t, "freeze").expect(0, &[]);
    run(&t, "unfreeze -A").expect(0, &["still holds", "lull unfreeze -n"]);
}

#[test]
fn the_freeze_outlasts_patches_and_deletion_of_the_lease_with_an_election() {
    the_freeze_outlasts_patches_and_deletion_of_the_lease(true);
}

#[test]
fn the_freeze_outlasts_patches_and_deletion_of_the_lease_without_an_election() {
    the_freeze_outlasts_patches_and_deletion_of_the_lease(false);
}

#[test]
fn a_job_and_a_cron_job_run_once_for_a_request_and_keep_no_annotation() {
    let t = Scenario::new();
    let db = t.create(secret("db", &[("password", "one")]));
    let once = t.create(job("once").auto().env_from(&db));
    let nightly = t.create(cron_job("nightly").auto().env_from(&db));
    wait_runs(&t, &once, &["one"]);
    let _lull = t.lull().start();
    run(&t, "restart job/once").expect(0, &["is restarting"]);
    run(&t, "restart cronjob/nightly").expect(0, &["is restarting"]);
    t.barrier();
    wait_runs(&t, &once, &["one", "one"]);
    wait_runs(&t, &nightly, &["one"]);
    assert!([&once, &nightly].iter().all(|it| annotation(&t, it, "lull.dev/restart").is_null()));
}

#[test]
fn a_refusal_names_its_fix_and_leaves_nothing_behind() {
    let t = Scenario::new();
    let kubeconfig = viewer(&t);
    let as_viewer = |line| Ran::of(command(&t, line).env("KUBECONFIG", &kubeconfig));
    let web = t.deploy(deployment("web").auto());
    let namespace = Object::new(NAMESPACE, "", &t.namespace);
    let mut lull = t.lull().start();
    eventually("lull is current", || run(&t, "doctor").code == 0);
    run(&t, "freeze --until 2020-01-01T00:00:00Z").expect(2, &["give a later end"]);
    run(&t, "freeze --until tomorrow").expect(2, &["such as"]);
    as_viewer("freeze").expect(1, &["ask for the right", "patch namespace"]);
    as_viewer("restart deployment/web").expect(1, &["ask for the right to patch"]);
    run(&t, "freeze -A").expect(0, &[]);
    run(&t, "restart deployment/web").expect(1, &["--force"]);
    as_viewer("restart deployment/web --force").expect(1, &["cannot pass the freeze", "patch lease"]);

    // For twenty seconds the Lease does not show that lull has stopped.
    run(&t, "unfreeze -A").expect(0, &[]);
    lull.stop();
    run(&t, "restart deployment/web --timeout=2s").expect(3, &["withdrawn"]);
    t.delete(&Object::new(LEASE, &t.state_namespace, &lull.install.name));
    run(&t, "restart deployment/web").expect(1, &["is not running"]);
    run(&t, "freeze").expect(1, &["is not running", "kubectl annotate"]);
    assert!(annotation(&t, &web, "lull.dev/restart").is_null());
    assert!(annotation(&t, &namespace, "lull.dev/freeze").is_null());
    assert_eq!(t.rollouts(&web), 0);
}
