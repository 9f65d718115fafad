//! The quiet period, and its upper bound.

use std::time::Duration;

use lull_e2e::*;

#[test]
fn four_sources_edited_within_the_quiet_period_cost_one_rollout() {
    let t = Scenario::new();
    let sources = [(SECRET, "a"), (SECRET, "b"), (CONFIG_MAP, "c"), (CONFIG_MAP, "d")];
    let sources = sources.map(|(kind, name)| t.create(source(kind, name, &[(name, "one")])));
    let web = t.deploy(sources.iter().fold(deployment("web").auto(), Manifest::env_from));
    let _lull = t.lull().flag("--debounce=3s").start();

    // Together the edits take longer than the quiet period, so each must start it anew.
    for source in &sources {
        std::thread::sleep(Duration::from_millis(1100));
        t.set(source, &source.name, "two");
    }
    t.wait_fresh(&web);
    t.barrier();
    t.assert_restarts(&web, 1);
}

#[test]
fn a_source_edited_without_pause_rolls_out_at_the_upper_bound() {
    let t = Scenario::new();
    let db = t.create(secret("db", &[("password", "one")]));
    let web = t.deploy(deployment("web").auto().env_from(&db));
    // The quiet period never passes, so only the upper bound can cause a restart.
    let _lull = t.lull().flag("--debounce=3s").flag("--debounce-max=5s").start();

    let start = Timestamp::now();
    let write = eventually("lull restarts in the midst of the edits", || {
        t.set(&db, "password", &Timestamp::now().to_string());
        t.writes_to(&web).pop()
    });
    let waited = write.received.duration_since(start).as_secs();
    assert!((4..10).contains(&waited), "lull waited {waited} s");
    t.wait_fresh(&web);
}

#[test]
fn a_source_edited_without_pause_does_not_put_off_an_eviction_either() {
    let t = Scenario::new();
    let db = t.create(secret("db", &[("password", "one")]));
    let web = t.deploy(deployment("web").auto().env_from(&db).annotate("lull.dev/strategy", "evict"));
    let _lull = t.lull().flag("--debounce=3s").flag("--debounce-max=5s").start();

    // With no pause between the edits, one always lands between lull's waking and its write.
    let limit = std::time::Instant::now() + Duration::from_secs(60);
    while !t.writes().iter().any(|write| write.resource == "pods") {
        assert!(std::time::Instant::now() < limit, "lull never began");
        t.set(&db, "password", &Timestamp::now().to_string());
    }
    t.wait_fresh(&web);
}

#[test]
fn a_workload_can_have_a_quiet_period_of_its_own() {
    let t = Scenario::new();
    let db = t.create(secret("db", &[("password", "one")]));
    let [eager, patient] = [("eager", "0s"), ("patient", "50s")].map(|(name, period)| {
        t.deploy(deployment(name).auto().env_from(&db).annotate("lull.dev/debounce", period))
    });
    let _lull = t.lull().flag("--debounce=2s").start();

    let edited = Timestamp::now();
    t.set(&db, "password", "two");
    t.wait_fresh(&eager);
    t.barrier();
    t.assert_restarts(&eager, 1);
    assert!(t.writes_to(&patient).iter().all(|write| write.received.duration_since(edited).as_secs() >= 49));
}

/// Only a cluster-wide lull can decide without reading pods, which it does in the second of the change.
#[test]
fn with_no_quiet_period_an_edit_costs_one_rollout_and_none_where_no_pod_would_be_replaced() {
    let t = Scenario::private();
    let db = t.create(secret("db", &[("password", "one")]));
    let reader = |manifest: Manifest| t.deploy(manifest.auto().env_from(&db));
    let apps = [DEPLOYMENT, STATEFUL_SET, DAEMON_SET].map(|kind| reader(workload(kind, &kind.plural())));
    let on_delete = json!({"spec": {"updateStrategy": {"type": "OnDelete"}}});
    let untouched = [reader(deployment("idle").replicas(0)), reader(stateful_set("manual").merge(on_delete))];
    let _lull = t.lull().cluster_wide().flag("--debounce=0s").start();

    for value in ["two", "one"] {
        next_second();
        t.set(&db, "password", value);
        apps.iter().for_each(|app| drop(t.wait_fresh(app)));
    }
    t.barrier();
    apps.iter().for_each(|app| t.assert_restarts(app, 2));
    untouched.iter().for_each(|app| t.assert_restarts(app, 0));
}
