//! A kubelet reports a container's restart only after lull has read the pods.

use lull_e2e::*;

#[test]
fn a_restart_on_a_value_that_is_undone_costs_one_rollout() {
    let t = Scenario::new();
    let lull = t.lull().start();
    let db = t.create(secret("db", &[("password", "a")]));
    let web = t.deploy(deployment("web").auto().env_from(&db).annotate("lull.dev/mode", "notify"));
    next_second();
    t.set(&db, "password", "b");
    lull.wait_hold(&web, "notify");

    t.cluster.kubelet.restart_unreported(&t.pods(&web)[0], || {
        t.set(&db, "password", "a");
        lull.wait_hold(&web, "kubelet");
    });
    assert_eq!(t.stale_pods(&web).len(), 1);
    t.annotate(&web, "lull.dev/mode", "auto");
    t.wait_fresh(&web);
    t.barrier();
    t.assert_restarts(&web, 1);
}
