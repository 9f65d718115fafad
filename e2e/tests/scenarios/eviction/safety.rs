//! What stops an eviction: disruption budgets, and new pods that do not come up.

use super::*;

const BUDGET: Kind = Kind::new("policy/v1", "PodDisruptionBudget");

fn budget(e: &Evicted, bound: Value) -> Object {
    let selector = json!({"spec": {"selector": {"matchLabels": {"app": e.app.name}}}});
    let budget = e.t.create(manifest(BUDGET, "budget").merge(selector).merge(json!({"spec": bound})));
    eventually("the budget is in force", || e.t.get(&budget)["status"]["observedGeneration"] == 1);
    budget
}

fn a_budget_that_allows_nothing_is_waited_for_and_named(scope: Scope) {
    for workload in [deployment("web"), stateful_set("store")] {
        let e = Evicted::new(scope, workload.replicas(2));
        let (budget, first) = (budget(&e, json!({"minAvailable": 9})), e.t.pods(&e.app));

        e.set_password("two");
        let warning = e.t.wait_event(&e.app, "EvictionBlocked");
        assert!(warning.severity == "Warning" && warning.message.contains("budget"), "{warning:?}");
        e.t.barrier();
        assert!(e.t.all_pods(&e.app)[..first.len()].iter().all(Pod::is_live));

        e.t.patch(&budget, json!({"spec": {"minAvailable": 1}}));
        e.assert_replaced_once();
    }
}

fn a_surge_satisfies_a_budget_that_lets_no_pod_be_missing(scope: Scope) {
    let e = Evicted::new(scope, deployment("web").replicas(2));
    budget(&e, json!({"maxUnavailable": 0}));
    e.set_password("two");
    e.assert_replaced_once();
    assert_eq!(e.min_ready(), 2);
}

fn a_bad_first_pod_stops_it_until_the_config_is_corrected(
    scope: Scope,
    workload: Manifest,
    min_ready: usize,
) {
    let t = Scenario::in_scope(scope);
    let lull = t.lull().flag("--progress-deadline=3s");
    let e = Evicted::under(t, lull, workload.replicas(3));

    e.set_password("bad");
    e.wait_pod_with("bad");
    assert_eq!(e.t.wait_event(&e.app, "RolloutStuck").severity, "Warning");
    e.t.barrier();
    assert_eq!(e.t.all_pods(&e.app).len(), 4, "only one pod may be risked");

    e.set_password("two");
    e.t.wait_fresh(&e.app);
    assert_eq!((e.t.all_pods(&e.app).len(), e.min_ready()), (7, min_ready));
}

fn a_deployment_whose_first_new_pod_never_turns_ready_stops_there(scope: Scope) {
    let spec =
        json!({"spec": {"progressDeadlineSeconds": 3, "strategy": {"rollingUpdate": {"maxSurge": 3}}}});
    a_bad_first_pod_stops_it_until_the_config_is_corrected(scope, deployment("web").merge(spec), 3);
}

fn a_stateful_set_whose_first_new_pod_never_turns_ready_stops_there(scope: Scope) {
    a_bad_first_pod_stops_it_until_the_config_is_corrected(scope, stateful_set("store"), 2);
}

fn taking_a_bad_value_back_leaves_no_released_pod(scope: Scope) {
    let e = Evicted::new(scope, deployment("web").replicas(2));
    e.set_password("bad");
    e.wait_pod_with("bad");
    e.set_password("one");
    e.t.wait_fresh(&e.app);
    e.t.barrier();
    // The bad pod and its successor. The pod that was never released has no reason to go.
    assert_eq!((e.t.all_pods(&e.app).len(), e.min_ready()), (4, 2));
}

/// As under pod anti-affinity with as many nodes as replicas.
fn a_new_pod_that_needs_the_old_ones_place_gets_it_if_max_unavailable_allows(scope: Scope) {
    let e = Evicted::new(scope, deployment("web").replicas(2).merge(rolling(1, 1)));
    let gate = e.t.gate(&e.app, Stage::Start);
    e.set_password("two");
    eventually("an old pod has made room", || e.t.all_pods(&e.app).iter().any(|pod| !pod.is_live()));
    drop(gate);
    e.assert_replaced_once();
    assert_eq!(e.min_ready(), 1);
}

fn a_pod_that_blocks_someone_elses_rollout_is_removed_only_if_the_mode_allows(scope: Scope) {
    let t = Scenario::in_scope(scope);
    let db = t.create(secret("db", &[("password", "bad")]));
    let store = t.create(stateful_set("store").auto().annotate("lull.dev/mode", "notify").env_from(&db));
    eventually("a pod has read it", || t.pods(&store).iter().any(|pod| pod.started.is_some()));
    let _lull = t.lull().flag("--debounce=2s").start();

    t.set_image(&store, "app:2");
    t.set(&db, "password", "two");
    t.wait_event(&store, "StaleConfig");
    t.barrier();
    t.assert_no_writes();

    t.annotate(&store, "lull.dev/mode", "auto");
    t.wait_fresh(&store);
    t.wait_event(&store, "StalePodRemoved");
}

in_both_scopes! {
    a_budget_that_allows_nothing_is_waited_for_and_named,
    a_surge_satisfies_a_budget_that_lets_no_pod_be_missing,
    a_deployment_whose_first_new_pod_never_turns_ready_stops_there,
    a_stateful_set_whose_first_new_pod_never_turns_ready_stops_there,
    taking_a_bad_value_back_leaves_no_released_pod,
    a_new_pod_that_needs_the_old_ones_place_gets_it_if_max_unavailable_allows,
    a_pod_that_blocks_someone_elses_rollout_is_removed_only_if_the_mode_allows,
}
