//! Cases in which a plain restart would do harm, or would not be enough.

use lull_e2e::*;

fn nothing_restarts_while_a_required_key_is_missing(scope: Scope) {
    let t = Scenario::in_scope(scope);
    let db = t.create(secret("db", &[("user", "one"), ("password", "one")]));
    let web = t.deploy(deployment("web").auto().env(&db, "user").env(&db, "password"));
    let _lull = t.lull().start();

    t.remove_key(&db, "password");
    let warning = t.wait_event(&web, "SourceMissing");
    assert_eq!(warning.severity, "Warning");
    assert!(warning.message.contains("db") && warning.message.contains("password"), "{}", warning.message);
    t.set(&db, "user", "two");
    t.barrier();
    t.assert_no_writes();

    t.set(&db, "password", "one");
    t.wait_fresh(&web);
    t.assert_restarts(&web, 1);
}

fn a_missing_source_holds_a_restart_back_only_if_it_is_required(scope: Scope) {
    let t = Scenario::in_scope(scope);
    let db = t.create(secret("db", &[("password", "one")]));
    let settings = t.create(config_map("settings", &[("color", "red")]));
    let required = t.deploy(deployment("required").auto().env_from(&db).env_from(&settings));
    let optional = t.deploy(deployment("optional").auto().env_from(&db).optional_env_from(&settings));
    let _lull = t.lull().start();

    t.delete(&settings);
    t.barrier();
    t.set(&db, "password", "two");
    t.wait_fresh(&optional);
    assert!(t.wait_event(&required, "SourceMissing").message.contains("settings"));
    t.barrier();
    t.assert_restarts(&required, 0);
    t.assert_restarts(&optional, 1);
}

fn a_source_outside_the_scope_counts_as_present_and_unchanged(scope: Scope) {
    let t = Scenario::in_scope(scope);
    let db = t.create(secret("db", &[("password", "one")]));
    let settings = t.create(config_map("settings", &[("color", "red")]));
    let web = t.deploy(deployment("web").auto().env_from(&db).env_from(&settings));
    let _lull = t.lull().set("reloader.ignoreSecrets=true").start();

    t.set(&db, "password", "two");
    t.barrier();
    t.assert_no_writes();
    t.set(&settings, "color", "blue");
    t.wait_fresh(&web);
    t.assert_restarts(&web, 1);
}

fn a_good_value_frees_a_stateful_set_that_a_bad_one_has_blocked(scope: Scope) {
    let t = Scenario::in_scope(scope);
    let db = t.create(secret("db", &[("password", "one")]));
    let store = t.deploy(stateful_set("store").replicas(3).auto().env_from(&db));
    let _lull = t.lull().start();
    let start = Timestamp::now();

    t.set(&db, "password", "bad");
    let blocking = eventually("a pod has read it", || {
        t.pods(&store).into_iter().find(|pod| pod.value("password") == Some("bad"))
    });
    t.barrier();
    assert_eq!(t.writes().len(), 1, "the unready pod is not stale, so lull must leave it");

    t.set(&db, "password", "two");
    t.wait_fresh(&store);
    t.assert_restarts(&store, 2);
    assert_eq!(t.min_ready(&store, start), 2);
    assert!(t.wait_event(&store, "StalePodRemoved").message.contains(&blocking.object.name));
}

fn an_immutable_source_created_again_is_reported_and_starts_no_loop(scope: Scope) {
    let t = Scenario::in_scope(scope);
    let db = t.create(secret("db", &[("password", "one")]).immutable());
    let web = t.deploy(deployment("web").auto().env_from(&db));
    let lull = t.lull().start();

    next_second();
    t.delete(&db);
    t.create(secret("db", &[("password", "two")]).immutable());
    t.wait_write(&web, 1);
    let warning = t.wait_event(&web, "ImmutableSourceRecreated");
    assert!(warning.severity == "Warning" && warning.message.contains("db"), "{warning:?}");
    t.barrier();
    t.wait_ready(&web);
    t.barrier();
    t.assert_restarts(&web, 1);
    assert_eq!(t.all_pods(&web).len(), 2);
    // The node still has its copy, so whatever pod runs now has the old value. lull must not claim otherwise.
    assert_eq!(t.stale_pods(&web).len(), 1);
    lull.wait_metric("lull_stale_workloads", &[], 1.0);
}

fn a_paused_deployment_stays_paused_and_restarts_when_it_is_resumed(scope: Scope) {
    let t = Scenario::in_scope(scope);
    let db = t.create(secret("db", &[("password", "one")]));
    let web = t.deploy(deployment("web").auto().env_from(&db));
    t.patch(&web, json!({"spec": {"paused": true}}));
    let lull = t.lull().start();

    t.set(&db, "password", "two");
    lull.wait_metric("lull_held_workloads", &[("hold", "paused")], 1.0);
    assert_eq!(t.get(&web)["spec"]["paused"], true);
    t.patch(&web, json!({"spec": {"paused": false}}));
    t.wait_fresh(&web);
    t.assert_restarts(&web, 1);
}

fn pods_that_wait_to_be_deleted_by_hand_are_reported_and_left(scope: Scope) {
    let t = Scenario::in_scope(scope);
    let db = t.create(secret("db", &[("password", "one")]));
    let on_delete = json!({"spec": {"updateStrategy": {"type": "OnDelete"}}});
    let apps = [stateful_set("store"), daemon_set("agent")];
    let apps = apps.map(|app| t.deploy(app.auto().env_from(&db).merge(on_delete.clone())));
    let lull = t.lull().start();

    t.set(&db, "password", "two");
    for app in &apps {
        assert_eq!(t.wait_event(app, "ManualRestartNeeded").severity, "Warning");
    }
    t.barrier();
    lull.wait_metric("lull_stale_workloads", &[], 2.0);

    next_second();
    for app in &apps {
        assert!(t.all_pods(app).iter().all(Pod::is_live));
        t.pods(app).iter().for_each(|pod| t.delete(&pod.object));
        t.wait_fresh(app);
    }
    lull.wait_metric("lull_stale_workloads", &[], 0.0);
    t.assert_no_writes();
}

fn pods_below_a_partition_are_reported_and_left(scope: Scope) {
    let t = Scenario::in_scope(scope);
    let db = t.create(secret("db", &[("password", "one")]));
    let store = t.deploy(stateful_set("store").replicas(2).auto().env_from(&db));
    t.patch(&store, json!({"spec": {"updateStrategy": {"rollingUpdate": {"partition": 1}}}}));
    let lull = t.lull().start();

    t.set(&db, "password", "two");
    let values =
        || t.pods(&store).iter().map(|pod| pod.value("password").map(str::to_owned)).collect::<Vec<_>>();
    eventually("the upper pod is replaced", || values() == [Some("one".to_owned()), Some("two".to_owned())]);
    t.wait_event(&store, "ManualRestartNeeded");
    t.barrier();
    t.assert_restarts(&store, 1);
    assert_eq!(t.stale_pods(&store)[0].object.name, "store-0");
    lull.wait_metric("lull_stale_workloads", &[], 1.0);
}

in_both_scopes! {
    nothing_restarts_while_a_required_key_is_missing,
    a_missing_source_holds_a_restart_back_only_if_it_is_required,
    a_source_outside_the_scope_counts_as_present_and_unchanged,
    a_good_value_frees_a_stateful_set_that_a_bad_one_has_blocked,
    an_immutable_source_created_again_is_reported_and_starts_no_loop,
    a_paused_deployment_stays_paused_and_restarts_when_it_is_resumed,
    pods_that_wait_to_be_deleted_by_hand_are_reported_and_left,
    pods_below_a_partition_are_reported_and_left,
}
