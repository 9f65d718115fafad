//! OpenShift's DeploymentConfigs, against a stand-in.

use super::openshift::{CANCELLED, CONTROLLER, PHASE};
use super::*;
use crate::drop_in::stand_ins::{DEPLOYMENT_CONFIG, define, deployment_config};

#[test]
fn a_deployment_config_is_restarted_by_each_change_also_after_a_failed_or_cancelled_rollout() {
    let t = Scenario::new();
    define(&t, &[DEPLOYMENT_CONFIG]);
    let _controller = StandIn::start(&t, DEPLOYMENT_CONFIG, openshift::reconcile);
    let db = t.create(secret("db", &[("password", "one")]));
    let web = t.create(deployment_config("web").auto().env_from(&db));
    settle(&t, [&web]);
    let _lull = t.lull().set("reloader.isOpenshift=true").start();
    let end = |version: usize, key: &str, value: &str| {
        eventually("the rollout has its pod", || t.all_pods(&web).len() == version);
        t.annotate(&t.object(CONTROLLER, &format!("web-{version}")), key, value);
        eventually("that pod has gone", || t.pods(&web).len() == 1);
    };
    let change = |password: &str, writes: usize| {
        t.set(&db, "password", password);
        settle(&t, [&web]);
        assert_eq!(t.writes_to(&web).len(), writes);
    };

    t.set(&db, "password", "bad");
    end(2, PHASE, "Failed");
    assert!(t.wait_event(&web, "RolloutStuck").message.contains("aborted"));
    change("two", 2);

    let slow = t.gate(&web, Stage::Ready);
    t.set_image(&web, "app:2");
    end(4, CANCELLED, "true");
    drop(slow);
    next_second();
    change("three", 3);

    // No pod is stale once the value is put back, yet only a new rollout ends the failure.
    t.set(&db, "password", "bad");
    end(6, PHASE, "Failed");
    change("three", 5);
    t.barrier();
    assert_eq!((t.writes_to(&web).len(), t.rollouts(&web)), (5, 6));
}
