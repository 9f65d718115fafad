//! An Argo Rollout that was aborted: its pods are of an old revision, and nothing is on its way to replace them.

use super::*;

const ROLLOUT: Kind = Kind::new("argoproj.io/v1alpha1", "Rollout");

#[test]
fn each_later_change_starts_an_aborted_rollout_again_once() {
    let t = Scenario::new();
    server::define(&t, ROLLOUT, &json!({"status": {}}));
    let db = t.create(db("one"));
    let stable =
        json!({"spec": {"template": {"metadata": {"labels": {"rollouts-pod-template-hash": "stable"}}}}});
    t.create(
        workload(REPLICA_SET, "web")
            .env_from(&db)
            .merge(stable)
            .merge(json!({"metadata": {"name": "web-stable"}})),
    );
    let web = t.create(workload(ROLLOUT, "web").auto().env_from(&db));
    let abort = || {
        let generation = t.get(&web)["metadata"]["generation"].to_string();
        let status = json!({"abort": true, "currentPodHash": format!("try{generation}"), "observedGeneration": generation, "replicas": 1, "availableReplicas": 1});
        t.request(Verb::MergePatch, &format!("{}/status", web.path()), &json!({"status": status}));
    };
    abort();
    eventually("the stable pod is ready", || t.pods(&web).iter().any(|pod| pod.ready));
    let _lull = t.lull().set("reloader.isArgoRollouts=true").start();
    next_second();

    for (restarts, password) in [(1, "bad"), (2, "two")] {
        t.set(&db, "password", password);
        t.wait_write(&web, restarts);
        abort();
        t.barrier();
        assert_eq!(t.writes_to(&web).len(), restarts);
    }
}
