//! The rule: a workload needs a restart if a live pod of its current revision may have read other config.

use lull_e2e::*;

/// A running Deployment that reads one Secret, and a lull that has known both since an earlier second.
fn running(t: &Scenario, debounce: &str, adapt: impl FnOnce(Manifest) -> Manifest) -> (Object, Object, Lull) {
    let db = t.create(secret("db", &[("password", "one")]));
    let web = t.deploy(adapt(deployment("web").auto().env_from(&db)));
    let lull = t.lull().flag(&format!("--debounce={debounce}")).start();
    next_second();
    (db, web, lull)
}

fn wait_for_a_pod_to_start(t: &Scenario, workload: &Object, image: &str) {
    eventually("a new pod has started", || {
        t.pods(workload).iter().any(|pod| pod.image == image && pod.started.is_some())
    });
}

fn a_deploy_of_config_and_then_image_needs_no_write(scope: Scope) {
    let t = Scenario::in_scope(scope);
    let (db, web, _lull) = running(&t, "2s", |web| web);

    t.set(&db, "password", "two");
    t.set_image(&web, "app:2");
    // A later write to the source's labels does not make its data any newer.
    t.label(&db, "team", "shop");
    t.wait_fresh(&web);
    t.barrier();
    t.assert_no_writes();
    assert_eq!(t.rollouts(&web), 1);
}

fn a_secret_that_lands_just_after_the_template_costs_a_second_rollout(scope: Scope) {
    let t = Scenario::in_scope(scope);
    let (db, web, _lull) = running(&t, "500ms", |web| web);

    t.set_image(&web, "app:2");
    wait_for_a_pod_to_start(&t, &web, "app:2");
    t.set(&db, "password", "two");
    // A later write to the workload's labels is no evidence that its template came last.
    t.label(&web, "team", "shop");
    t.wait_fresh(&web);
    t.barrier();
    assert_eq!((t.writes_to(&web).len(), t.rollouts(&web)), (1, 2));
}

fn pods_that_waited_for_a_required_source_are_fresh(scope: Scope) {
    let t = Scenario::in_scope(scope);
    let settings = t.create(config_map("settings", &[]));
    let _lull = t.lull().start();
    let web = t.create(deployment("web").auto().env_from(&t.object(SECRET, "db")).env(&settings, "color"));
    eventually("there is a pod", || t.pods(&web).pop());

    next_second();
    t.create(secret("db", &[("password", "one")]));
    next_second();
    t.set(&settings, "color", "red");
    t.wait_fresh(&web);
    t.barrier();
    t.assert_no_writes();
}

fn a_value_that_changes_and_changes_back_restarts_nothing(scope: Scope) {
    let t = Scenario::in_scope(scope);
    let (db, _web, _lull) = running(&t, "2s", |web| web);

    t.set(&db, "password", "two");
    t.set(&db, "password", "one");
    t.barrier();
    t.assert_no_writes();
}

fn a_start_between_a_change_and_its_reversal_is_stale(scope: Scope, start: fn(&Scenario, &Object)) {
    let t = Scenario::in_scope(scope);
    let (db, web, _lull) = running(&t, "500ms", |web| web.annotate("lull.dev/debounce", "6s"));

    t.set(&db, "password", "two");
    start(&t, &web);
    t.set(&db, "password", "one");
    assert_eq!(t.stale_pods(&web).len(), 1);
    t.wait_fresh(&web);
    t.barrier();
    t.assert_restarts(&web, 1);
}

fn a_container_that_restarted_between_a_change_and_its_reversal_is_stale(scope: Scope) {
    a_start_between_a_change_and_its_reversal_is_stale(scope, |t, web| {
        t.cluster.kubelet.restart_containers(&t.pods(web)[0])
    });
}

fn a_pod_added_between_a_change_and_its_reversal_is_stale(scope: Scope) {
    a_start_between_a_change_and_its_reversal_is_stale(scope, |t, web| {
        t.scale(web, 2);
        t.wait_ready(web);
    });
}

fn a_container_restart_does_not_make_a_pod_fresh(scope: Scope) {
    let t = Scenario::in_scope(scope);
    let (db, web, _lull) = running(&t, "3s", Manifest::in_init_container);

    t.set(&db, "password", "two");
    next_second();
    t.cluster.kubelet.restart_containers(&t.all_pods(&web)[0]);
    t.wait_fresh(&web);
    t.assert_restarts(&web, 1);
}

fn lull_killed_just_after_its_patch_does_not_patch_again(scope: Scope) {
    let t = Scenario::in_scope(scope);
    let (db, web, mut lull) = running(&t, "500ms", |web| web);
    let gate = t.gate(&web, Stage::Ready);

    t.set(&db, "password", "two");
    t.wait_write(&web, 1);
    lull.kill();
    lull.start();
    t.barrier();
    drop(gate);
    t.wait_fresh(&web);
    t.barrier();
    t.assert_restarts(&web, 1);
}

fn the_stale_pods_of_a_revision_that_rollout_undo_revives_are_replaced(scope: Scope) {
    let t = Scenario::in_scope(scope);
    let (db, web, _lull) = running(&t, "500ms", |web| web);
    let gate = t.gate(&web, Stage::Ready);
    t.set(&db, "password", "two");
    eventually("the rollout is under way", || t.pods(&web).len() == 2);

    t.kubectl(&["rollout", "undo", "deployment/web"]);
    eventually("the rollout is undone", || !t.all_pods(&web)[1].is_live());
    drop(gate);
    assert_eq!(t.wait_fresh(&web)[0].value("password"), Some("two"));
    t.barrier();
    // A person's undo does not change the strategy, so the marker is written again and no pod is evicted.
    assert_eq!((t.writes_to(&web).len(), t.all_pods(&web).len()), (2, 3));
    assert!(t.writes().iter().all(|write| write.is_about(&web)));
}

fn stale_pods_of_an_older_revision_are_reported_and_cause_no_restart(scope: Scope) {
    let t = Scenario::in_scope(scope);
    let (db, web, _lull) =
        running(&t, "2s", |web| web.merge(json!({"spec": {"progressDeadlineSeconds": 3}})));

    t.set(&db, "password", "two");
    t.set_image(&web, "app:bad");
    assert_eq!(t.wait_event(&web, "RolloutStuck").severity, "Warning");
    t.barrier();
    t.assert_no_writes();
    assert_eq!(t.stale_pods(&web).len(), 1);
}

fn a_workload_without_pods_is_not_written(scope: Scope) {
    let t = Scenario::in_scope(scope);
    let (db, web, _lull) = running(&t, "500ms", |web| web.replicas(0));

    t.set(&db, "password", "two");
    t.barrier();
    next_second();
    t.scale(&web, 1);
    t.wait_fresh(&web);
    t.barrier();
    t.assert_no_writes();
}

fn a_return_to_config_that_lull_has_rolled_out_before_restarts_again(scope: Scope) {
    let t = Scenario::in_scope(scope);
    let (db, web, _lull) = running(&t, "2s", |web| web);
    t.set(&db, "password", "a");
    t.wait_fresh(&web);
    t.set(&db, "password", "b");
    t.set_image(&web, "app:2");
    t.wait_fresh(&web);

    t.set(&db, "password", "a");
    t.wait_fresh(&web);
    assert_eq!((t.writes_to(&web).len(), t.rollouts(&web)), (2, 3));
}

fn a_key_removed_while_lull_is_down_is_a_change(scope: Scope) {
    let t = Scenario::in_scope(scope);
    let (db, web, mut lull) = running(&t, "500ms", |web| web);
    t.set(&db, "extra", "one");
    t.wait_fresh(&web);
    lull.stop();

    next_second();
    // Such a write moves no time in managedFields.
    t.remove_key(&db, "extra");
    lull.start();
    t.wait_fresh(&web);
    t.barrier();
    t.assert_restarts(&web, 2);
}

fn a_source_first_seen_after_downtime_is_judged_by_when_its_data_was_written(scope: Scope) {
    let t = Scenario::in_scope(scope);
    let (_db, _web, mut lull) = running(&t, "500ms", |web| web);
    lull.stop();

    let [edited, labelled] =
        ["edited", "labelled"].map(|name| t.create(secret(name, &[("password", "one")])));
    next_second();
    let [stale, fresh] = [&edited, &labelled].map(|db| t.deploy(deployment(&db.name).auto().env_from(db)));
    next_second();
    t.set(&edited, "password", "two");
    t.as_manager("labeller").label(&labelled, "team", "shop");
    lull.start();
    t.wait_fresh(&stale);
    t.barrier();
    t.assert_restarts(&stale, 1);
    t.assert_restarts(&fresh, 0);
}

fn a_helm_install_while_lull_is_down_costs_no_rollout(scope: Scope) {
    let t = Scenario::in_scope(scope);
    let (_db, _web, mut lull) = running(&t, "500ms", |web| web);
    lull.stop();

    t.helm(HelmVersion::V3).run(&["install", "shop", helm::APP_CHART]);
    t.wait_ready(&t.object(DEPLOYMENT, "shop"));
    lull.start();
    t.barrier();
    lull.wait_metric("lull_stale_workloads", &[], 0.0);
    t.assert_no_writes();
}

in_both_scopes! {
    a_deploy_of_config_and_then_image_needs_no_write,
    a_secret_that_lands_just_after_the_template_costs_a_second_rollout,
    pods_that_waited_for_a_required_source_are_fresh,
    a_value_that_changes_and_changes_back_restarts_nothing,
    a_container_that_restarted_between_a_change_and_its_reversal_is_stale,
    a_pod_added_between_a_change_and_its_reversal_is_stale,
    a_container_restart_does_not_make_a_pod_fresh,
    lull_killed_just_after_its_patch_does_not_patch_again,
    the_stale_pods_of_a_revision_that_rollout_undo_revives_are_replaced,
    stale_pods_of_an_older_revision_are_reported_and_cause_no_restart,
    a_workload_without_pods_is_not_written,
    a_return_to_config_that_lull_has_rolled_out_before_restarts_again,
    a_key_removed_while_lull_is_down_is_a_change,
    a_source_first_seen_after_downtime_is_judged_by_when_its_data_was_written,
    a_helm_install_while_lull_is_down_costs_no_rollout,
}
