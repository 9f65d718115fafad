//! Each kind and update strategy keeps as many ready pods as its own rollout would.

use lull_e2e::kubelet::{READY_AFTER, STOP_AFTER};

use super::*;

/// Pods take long enough to come and go that a step taken too early would show.
fn slow(workload: Manifest) -> Manifest {
    workload.annotate_pods(READY_AFTER, "400ms").annotate_pods(STOP_AFTER, "300ms")
}

fn replace(workload: Manifest) -> Evicted {
    let e = Evicted::new(slow(workload));
    e.set_password("two");
    e.assert_replaced_once();
    e
}

#[test]
fn a_deployment_with_one_replica_has_a_ready_pod_at_every_moment() {
    let e = replace(deployment("web"));
    assert_eq!(e.min_ready(), 1);
    assert_eq!(e.t.get(&e.app)["metadata"]["generation"], 1);
}

#[test]
fn a_deployment_surges_no_further_than_max_surge() {
    let e = replace(deployment("web").replicas(5).merge(rolling(2, 0)));
    assert_eq!(e.min_ready(), 5);
    assert!(most_live(&e.t.all_pods(&e.app)) <= 7);
}

#[test]
fn a_deployment_that_may_not_surge_is_evicted_within_max_unavailable() {
    let e = replace(deployment("web").replicas(3).merge(rolling(0, 1)));
    assert_eq!((e.min_ready(), most_live(&e.t.all_pods(&e.app))), (2, 3));
}

#[test]
fn a_recreate_deployment_loses_a_pod_before_it_gets_one() {
    let e = replace(deployment("web").replicas(2).merge(json!({"spec": {"strategy": {"type": "Recreate"}}})));
    assert_eq!((e.min_ready(), most_live(&e.t.all_pods(&e.app))), (1, 2));
}

#[test]
fn a_stateful_set_is_replaced_one_pod_at_a_time_from_the_top() {
    let e = replace(stateful_set("store").replicas(3));
    let evicted: Vec<_> = e.t.writes().iter().filter(|it| it.succeeded()).map(|it| it.name.clone()).collect();
    assert_eq!(evicted, ["store-2", "store-1", "store-0"]);
    assert!(e.t.writes().iter().all(|write| write.subresource == "eviction"));
    assert_eq!(e.min_ready(), 2);
}

#[test]
fn a_daemon_set_is_replaced_one_node_at_a_time() {
    assert_eq!(replace(daemon_set("agent")).min_ready(), 1);
}

#[test]
fn on_delete_pods_are_replaced_when_evict_is_asked_for_by_name() {
    let on_delete = json!({"spec": {"updateStrategy": {"type": "OnDelete"}}});
    for workload in [stateful_set("store").replicas(2), daemon_set("agent")] {
        assert_eq!(replace(workload.merge(on_delete.clone())).min_ready(), 1);
    }
}

#[test]
fn pods_below_a_partition_are_replaced_when_evict_is_asked_for_by_name() {
    let partition = json!({"spec": {"updateStrategy": {"rollingUpdate": {"partition": 1}}}});
    assert_eq!(replace(stateful_set("store").replicas(2).merge(partition)).min_ready(), 1);
}
