//! Each kind and update strategy keeps as many ready pods as its own rollout would.

use lull_e2e::kubelet::{READY_AFTER, STOP_AFTER};

use super::*;

/// Pods take long enough to come and go that a step taken too early would show.
fn slow(workload: Manifest) -> Manifest {
    workload.annotate_pods(READY_AFTER, "400ms").annotate_pods(STOP_AFTER, "300ms")
}

fn replace(scope: Scope, workload: Manifest) -> Evicted {
    let e = Evicted::new(scope, slow(workload));
    e.set_password("two");
    e.assert_replaced_once();
    e
}

fn a_deployment_with_one_replica_has_a_ready_pod_at_every_moment(scope: Scope) {
    let e = replace(scope, deployment("web"));
    assert_eq!(e.min_ready(), 1);
    assert_eq!(e.t.get(&e.app)["metadata"]["generation"], 1);
}

fn a_deployment_surges_no_further_than_max_surge(scope: Scope) {
    let e = Evicted::new(scope, slow(deployment("web").replicas(5).merge(rolling(2, 0))));
    // The first new pod goes alone. Those after it cannot start, so the surge reaches its full size and stays there.
    let first = e.t.gate(&e.app, Stage::Ready);
    e.set_password("two");
    e.wait_pod_with("two");
    let others = e.t.gate(&e.app, Stage::Start);
    drop(first);
    eventually("two more are on their way", || e.t.all_pods(&e.app).len() >= 8);
    e.t.barrier();
    drop(others);
    e.assert_replaced_once();
    assert_eq!((e.min_ready(), most_live(&e.t.all_pods(&e.app))), (5, 7));
}

fn a_deployment_that_may_not_surge_is_evicted_within_max_unavailable(scope: Scope) {
    let e = replace(scope, deployment("web").replicas(3).merge(rolling(0, 1)));
    assert_eq!((e.min_ready(), most_live(&e.t.all_pods(&e.app))), (2, 3));
}

fn a_recreate_deployment_loses_a_pod_before_it_gets_one(scope: Scope) {
    let e = replace(
        scope,
        deployment("web").replicas(2).merge(json!({"spec": {"strategy": {"type": "Recreate"}}})),
    );
    assert_eq!((e.min_ready(), most_live(&e.t.all_pods(&e.app))), (1, 2));
}

fn a_stateful_set_is_replaced_one_pod_at_a_time_from_the_top(scope: Scope) {
    let e = replace(scope, stateful_set("store").replicas(3));
    let evicted: Vec<_> = e.t.writes().iter().filter(|it| it.succeeded()).map(|it| it.name.clone()).collect();
    assert_eq!(evicted, ["store-2", "store-1", "store-0"]);
    assert!(e.t.writes().iter().all(|write| write.subresource == "eviction"));
    assert_eq!(e.min_ready(), 2);
}

fn a_daemon_set_is_replaced_one_node_at_a_time(scope: Scope) {
    assert_eq!(replace(scope, daemon_set("agent")).min_ready(), 1);
}

fn on_delete_pods_are_replaced_when_evict_is_asked_for_by_name(scope: Scope) {
    let on_delete = json!({"spec": {"updateStrategy": {"type": "OnDelete"}}});
    for workload in [stateful_set("store").replicas(2), daemon_set("agent")] {
        assert_eq!(replace(scope, workload.merge(on_delete.clone())).min_ready(), 1);
    }
}

fn pods_below_a_partition_are_replaced_when_evict_is_asked_for_by_name(scope: Scope) {
    let partition = json!({"spec": {"updateStrategy": {"rollingUpdate": {"partition": 1}}}});
    assert_eq!(replace(scope, stateful_set("store").replicas(2).merge(partition)).min_ready(), 1);
}

#[test]
fn a_daemon_set_is_replaced_around_a_dead_node_at_each_change() {
    let bounds = json!({"spec": {"updateStrategy": {"rollingUpdate": {"maxUnavailable": 3}}}});
    let e = Evicted::new(Scope::Namespaced, daemon_set("agent").merge(bounds));
    // As on a dead node, the pod turns unready, and never goes once it is deleted.
    let dead = e.t.pods(&e.app).remove(0).object;
    e.t.patch(&dead, json!({"metadata": {"finalizers": ["stand-in.test/dead-node"]}}));
    let unready = json!({"status": {"conditions": [{"type": "Ready", "status": "False"}]}});
    e.t.request(api::Verb::MergePatch, &format!("{}/status", dead.path()), &unready);

    for password in ["two", "three"] {
        next_second();
        e.set_password(password);
        e.wait_pod_with(password);
        eventually("no stale pod is live", || e.t.stale_pods(&e.app).is_empty());
    }
    e.t.patch(&dead, json!({"metadata": {"finalizers": null}}));
    e.t.wait_fresh(&e.app);
    assert_eq!(e.t.all_pods(&e.app).len(), 5);
}

#[test]
fn a_released_pod_that_never_stops_does_not_keep_the_restart_open() {
    let e = Evicted::new(Scope::Namespaced, deployment("web").annotate_pods(STOP_AFTER, "1h"));
    e.set_password("two");
    e.wait_pod_with("two");
    eventually("the restart has ended", || e.lull.log().contains("all pods are fresh"));
    e.t.barrier();
    assert_eq!(
        e.lull.log().lines().filter(|it| it.contains("all pods are fresh") && it.contains("web")).count(),
        1
    );
    assert_eq!(e.t.list(POD, "lull.dev/released").len(), 1);
}

in_both_scopes! {
    a_deployment_with_one_replica_has_a_ready_pod_at_every_moment,
    a_deployment_surges_no_further_than_max_surge,
    a_deployment_that_may_not_surge_is_evicted_within_max_unavailable,
    a_recreate_deployment_loses_a_pod_before_it_gets_one,
    a_stateful_set_is_replaced_one_pod_at_a_time_from_the_top,
    a_daemon_set_is_replaced_one_node_at_a_time,
    on_delete_pods_are_replaced_when_evict_is_asked_for_by_name,
    pods_below_a_partition_are_replaced_when_evict_is_asked_for_by_name,
}
