//! A field manager's time is taken before admission, so a write can commit seconds after the time that it shows.

use lull_e2e::webhook::Webhook;
use lull_e2e::*;

/// `make_pod` runs while an edit waits for a slow webhook. Afterwards that pod is the workload's only one.
fn a_pod_made_before_the_commit_is_replaced(t: &Scenario, db: &Object, make_pod: impl FnOnce()) {
    let web = t.object(DEPLOYMENT, "web");
    let webhook = Webhook::start(t, db);
    let _lull = t.lull().start();
    next_second();

    webhook.delay(
        || t.set(db, "password", "two"),
        || {
            next_second();
            next_second();
            make_pod();
            t.wait_ready(&web);
        },
    );
    let late = t.all_pods(&web).into_iter().rfind(|pod| pod.value("password") == Some("one")).unwrap();
    let second = |time: &Value| text(time).parse::<Timestamp>().unwrap().as_second();
    let written = second(&t.get(db)["metadata"]["managedFields"][0]["time"]);
    assert!(
        second(&late.metadata["creationTimestamp"]) >= written + 2,
        "the pod must look newer than the edit"
    );

    t.wait_fresh(&web);
    t.barrier();
    assert_eq!(t.writes_to(&web).len(), 1);
}

#[test]
fn the_pod_of_a_workload_that_was_created_before_the_commit_is_replaced() {
    let t = Scenario::new();
    let db = t.create(secret("db", &[("password", "one")]));
    a_pod_made_before_the_commit_is_replaced(&t, &db, || {
        drop(t.create(deployment("web").auto().env_from(&db)))
    });
    assert_eq!(t.rollouts(&t.object(DEPLOYMENT, "web")), 1);
}

#[test]
fn the_pod_of_a_deploy_that_came_before_the_commit_is_replaced() {
    let t = Scenario::new();
    let db = t.create(secret("db", &[("password", "one")]));
    let web = t.deploy(deployment("web").auto().env_from(&db));
    a_pod_made_before_the_commit_is_replaced(&t, &db, || t.set_image(&web, "app:2"));
    assert_eq!(t.rollouts(&web), 2);
}
