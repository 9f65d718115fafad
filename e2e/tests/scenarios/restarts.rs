//! The main job: one rollout for a change in what pods read, and none for anything else.

use lull_e2e::*;

fn starting_lull_and_creating_a_workload_write_nothing(scope: Scope) {
    let t = Scenario::in_scope(scope);
    let db = t.create(secret("db", &[("password", "one")]));
    for kind in [DEPLOYMENT, STATEFUL_SET, DAEMON_SET] {
        t.deploy(workload(kind, &kind.plural()).auto().env_from(&db));
    }
    // Even a pod that is stale already: with no ledger, today's config is the baseline.
    t.set(&db, "password", "two");
    let _lull = t.lull().start();

    let settings = t.create(config_map("settings", &[("color", "red")]));
    t.deploy(deployment("new").auto().env_from(&db).env_from(&settings));
    t.barrier();
    t.assert_no_writes();
}

fn each_edit_costs_one_rollout(scope: Scope, app: Manifest) {
    let t = Scenario::in_scope(scope);
    let db = t.create(secret("db", &[("password", "one")]));
    let settings =
        t.create(config_map("settings", &[("color", "red")]).merge(json!({"binaryData": {"logo": "/wE="}})));
    let app = t.deploy(app.auto().env_from(&db).volume(&settings, &[]));
    let _lull = t.lull().start();

    t.set(&db, "password", "two");
    t.wait_fresh(&app);
    t.assert_restarts(&app, 1);
    t.set(&settings, "color", "blue");
    t.wait_fresh(&app);
    t.assert_restarts(&app, 2);
    t.patch(&settings, json!({"binaryData": {"logo": "/wI="}}));
    assert_eq!(t.wait_fresh(&app).len(), 2);
    t.barrier();
    t.assert_restarts(&app, 3);
}

fn each_edit_costs_a_deployment_one_rollout(scope: Scope) {
    each_edit_costs_one_rollout(scope, deployment("app").replicas(2));
}

fn each_edit_costs_a_stateful_set_one_rollout(scope: Scope) {
    each_edit_costs_one_rollout(scope, stateful_set("app").replicas(2));
}

fn each_edit_costs_a_daemon_set_one_rollout(scope: Scope) {
    each_edit_costs_one_rollout(scope, daemon_set("app"));
}

fn a_restart_applies_one_annotation_at_a_known_version_and_touches_nothing_else(scope: Scope) {
    let t = Scenario::in_scope(scope);
    let db = t.create(secret("db", &[("password", "one")]));
    let web = t.deploy(deployment("web").auto().env_from(&db).annotate_pods("team", "shop"));
    let _lull = t.lull().start();
    let before = t.get(&web);

    t.set(&db, "password", "two");
    t.wait_fresh(&web);
    assert!(t.wait_write(&web, 1).body["metadata"]["resourceVersion"].is_string());
    let mut after = t.get(&web);
    let managers = items(&after["metadata"]["managedFields"]);
    let ours = managers.iter().find(|entry| entry["manager"] == "lull").expect("an entry for lull");
    assert_eq!(ours["operation"], "Apply");
    let annotation = json!({"f:metadata": {"f:annotations": {"f:lull.dev/config-hash": {}}}});
    assert_eq!(ours["fieldsV1"], json!({"f:spec": {"f:template": annotation}}));

    after["spec"]["template"]["metadata"]["annotations"]
        .as_object_mut()
        .unwrap()
        .remove("lull.dev/config-hash");
    assert_eq!(after["spec"], before["spec"]);
    assert!(
        !t.requests()
            .iter()
            .any(|request| request.is_by_lull() && request.is_write() && request.is_about(&db))
    );
}

fn labels_and_keys_that_no_pod_reads_restart_nothing(scope: Scope) {
    let t = Scenario::in_scope(scope);
    let db = t.create(secret("db", &[("password", "one"), ("unread", "one"), ("spare", "one")]));
    let settings = t.create(config_map("settings", &[("color", "red"), ("unread", "one")]));
    t.deploy(deployment("web").auto().env(&db, "password").volume(&settings, &["color"]));
    let _lull = t.lull().start();

    for source in [&db, &settings] {
        t.label(source, "team", "shop");
        t.annotate(source, "note", "checked");
        t.set(source, "unread", "two");
        t.set(source, "added", "one");
    }
    t.remove_key(&db, "spare");
    t.barrier();
    t.assert_no_writes();
}

fn a_source_created_again_restarts_only_if_its_data_differs(scope: Scope) {
    let t = Scenario::in_scope(scope);
    let db = t.create(secret("db", &[("password", "one")]));
    let web = t.deploy(deployment("web").auto().env_from(&db));
    let _lull = t.lull().start();

    t.delete(&db);
    t.barrier();
    t.create(secret("db", &[("password", "one")]));
    t.barrier();
    t.assert_no_writes();

    t.delete(&db);
    t.create(secret("db", &[("password", "two")]));
    t.wait_fresh(&web);
    t.barrier();
    t.assert_restarts(&web, 1);
}

fn a_change_while_lull_is_down_is_caught_up_and_a_label_is_not_taken_for_one(scope: Scope) {
    let t = Scenario::in_scope(scope);
    let [edited, labelled] =
        ["edited", "labelled"].map(|name| t.create(secret(name, &[("password", "one")])));
    let [stale, fresh] = [&edited, &labelled].map(|db| t.deploy(deployment(&db.name).auto().env_from(db)));
    let mut lull = t.lull().start();
    lull.stop();

    next_second();
    t.set(&edited, "password", "two");
    t.label(&labelled, "team", "shop");
    lull.start();
    t.wait_fresh(&stale);
    t.barrier();
    t.assert_restarts(&stale, 1);
    t.assert_restarts(&fresh, 0);
}

fn a_dry_run_reports_the_stale_workload_and_writes_nothing(scope: Scope) {
    let t = Scenario::in_scope(scope);
    let db = t.create(secret("db", &[("password", "one")]));
    let web = t.deploy(deployment("web").auto().env_from(&db));
    let mut lull = t.lull().set("dryRun=true").start();

    t.set(&db, "password", "two");
    lull.wait_metric("lull_held_workloads", &[("hold", "dry-run")], 1.0);
    lull.stop();
    t.assert_no_writes();
    assert_eq!(t.stale_pods(&web).len(), 1);
}

#[test]
fn the_default_install_restarts_workloads_in_every_namespace() {
    let t = Scenario::in_scope(Scope::ClusterWide);
    // Nothing but the chart's own defaults, so also its five seconds of debounce.
    let _lull = t.lull().set("debounce=null").start();
    let apps = [t.clone(), t.add_namespace("later")].map(|namespace| {
        let db = namespace.create(secret("db", &[("password", "one")]));
        let web = namespace.create(deployment("web").auto().env_from(&db));
        t.wait_ready(&web);
        (db, web)
    });

    for (db, _) in &apps {
        t.set(db, "password", "two");
    }
    for (_, web) in &apps {
        t.wait_fresh(web);
        t.wait_event(web, "Reloaded");
        t.assert_restarts(web, 1);
    }
}

in_both_scopes! {
    starting_lull_and_creating_a_workload_write_nothing,
    each_edit_costs_a_deployment_one_rollout,
    each_edit_costs_a_stateful_set_one_rollout,
    each_edit_costs_a_daemon_set_one_rollout,
    a_restart_applies_one_annotation_at_a_known_version_and_touches_nothing_else,
    labels_and_keys_that_no_pod_reads_restart_nothing,
    a_source_created_again_restarts_only_if_its_data_differs,
    a_change_while_lull_is_down_is_caught_up_and_a_label_is_not_taken_for_one,
    a_dry_run_reports_the_stale_workload_and_writes_nothing,
}
