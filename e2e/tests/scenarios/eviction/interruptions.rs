//! Whatever happens in the middle of an eviction, no old pod is left.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::SeqCst},
};

use lull_e2e::kubelet::Gate;

use super::*;

/// A Deployment with one pod released, whose replacement stays unready until the gate is dropped.
fn half_way(scope: Scope) -> (Evicted, Gate) {
    let e = Evicted::new(scope, deployment("web").replicas(2));
    let gate = e.t.gate(&e.app, Stage::Ready);
    e.set_password("two");
    e.wait_pod_with("two");
    assert_eq!(e.t.list(POD, "lull.dev/released").len(), 1);
    (e, gate)
}

#[track_caller]
fn wait_no_pods(e: &Evicted) {
    eventually("no pod is left", || e.t.pods(&e.app).is_empty());
}

fn a_deploy_takes_over_and_the_released_pod_goes_too(scope: Scope) {
    let (e, gate) = half_way(scope);
    e.t.set_image(&e.app, "app:2");
    eventually("the deploy has begun", || e.t.pods(&e.app).iter().any(|pod| pod.image == "app:2"));
    drop(gate);
    assert!(e.t.wait_fresh(&e.app).iter().all(|pod| pod.image == "app:2"));
    e.t.barrier();
    assert_eq!(e.t.all_pods(&e.app).iter().filter(|pod| pod.image == "app:2").count(), 2);
    assert_eq!(e.min_ready(), 2);
}

fn a_scale_to_zero_takes_the_released_pod_too(scope: Scope) {
    let (e, _gate) = half_way(scope);
    e.t.scale(&e.app, 0);
    wait_no_pods(&e);
}

fn opting_out_does_not_strand_the_released_pod(scope: Scope) {
    let (e, gate) = half_way(scope);
    e.t.annotate(&e.app, "reloader.stakater.com/auto", "false");
    drop(gate);
    e.t.wait_ready(&e.app);
    assert_eq!(e.t.list(POD, "lull.dev/released").len(), 0);
}

fn deleting_the_deployment_takes_the_released_pod_even_without_lull(scope: Scope) {
    let (mut e, _gate) = half_way(scope);
    e.lull.kill();
    e.t.delete(&e.app);
    wait_no_pods(&e);
}

/// Kills lull twice at each write to a pod: before the write lands, and after it but before the answer.
fn killed_at_each_step(scope: Scope, workload: Manifest, steps: usize) -> Evicted {
    let t = Scenario::in_scope(scope);
    let (arrived, stalled) = (Arc::new(AtomicUsize::new(0)), Arc::new(AtomicUsize::new(0)));
    let counter = stalled.clone();
    let pods = format!("/pods/{}-", text(&workload.0["metadata"]["name"]));
    let proxy = Proxy::start(&t.cluster, move |request, upstream| {
        let is_step = request.method() != "GET" && request.uri().path().contains(&pods);
        let lands = is_step && arrived.fetch_add(1, SeqCst) % 2 == 1;
        let stalled = counter.clone();
        async move {
            if !is_step {
                return upstream.forward(request).await;
            }
            if lands {
                upstream.forward(request).await;
            }
            stalled.fetch_add(1, SeqCst);
            std::future::pending().await
        }
    });
    let lull = t.lull().server(&proxy.url);
    let mut e = Evicted::under(t, lull, workload.replicas(2));

    // A lull that dies before it has stored anything takes today's config for the baseline.
    let state = e.t.in_namespace(&e.t.state_namespace);
    eventually("the ledger has the Secret", || {
        state.list(CONFIG_MAP, "").iter().any(|shard| text(&shard["data"]["ledger.json"]).contains("/db\""))
    });
    e.set_password("two");
    let mut kills = 0;
    while e.t.writes().iter().filter(|write| write.succeeded()).count() < steps {
        eventually("lull takes its next step", || stalled.load(SeqCst) > kills);
        e.lull.kill();
        kills += 1;
        e.lull.start();
    }
    e.assert_replaced_once();
    assert!(kills >= 2 * steps - 1, "lull was killed {kills} times");
    e.lull.stop();
    e
}

fn a_surge_is_finished_by_a_lull_that_is_killed_at_each_step(scope: Scope) {
    assert_eq!(killed_at_each_step(scope, deployment("web"), 4).min_ready(), 2);
}

fn a_stateful_set_is_finished_by_a_lull_that_is_killed_at_each_step(scope: Scope) {
    assert_eq!(killed_at_each_step(scope, stateful_set("store"), 2).min_ready(), 1);
}

in_both_scopes! {
    a_deploy_takes_over_and_the_released_pod_goes_too,
    a_scale_to_zero_takes_the_released_pod_too,
    opting_out_does_not_strand_the_released_pod,
    deleting_the_deployment_takes_the_released_pod_even_without_lull,
    a_surge_is_finished_by_a_lull_that_is_killed_at_each_step,
    a_stateful_set_is_finished_by_a_lull_that_is_killed_at_each_step,
}
