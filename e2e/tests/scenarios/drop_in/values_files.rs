//! The Reloader values files in `deploy/examples`, and what else needs a lull that sees a whole cluster.

use lull_e2e::*;

use super::csi_driver::report_mount;
use super::{
    alerts::restart_text,
    app, deploy_all,
    markers::LAST_RELOADED_FROM,
    scope::{assert_never_reads, assert_stays_in},
    sink::Sink,
    stand_ins::*,
    wait_restart,
};

fn example(t: &Scenario, name: &str) -> LullBuilder {
    let values = std::fs::read_to_string(repository().join(format!("deploy/examples/{name}.yaml"))).unwrap();
    t.lull().cluster_wide().values(values)
}

/// Starts lull, with its release in the cluster, but for what needs the Prometheus Operator.
fn install(t: &Scenario, lull: LullBuilder) -> Lull {
    let mut lull = lull.install();
    let api = t.in_namespace(&t.state_namespace);
    let objects = lull.install.objects.iter().filter(|object| object["kind"] != "PodMonitor");
    objects.for_each(|object| drop(api.apply(object.clone())));
    lull.start();
    lull
}

#[test]
fn the_namespaces_file_gives_a_lull_with_roles_in_its_list_and_no_jobs() {
    let t = Scenario::new();
    let teams = ["checkout", "billing"].map(|name| Scenario::named(t.cluster.clone(), name));
    let (apps, (db_outside, _)) = (teams.each_ref().map(|team| app(team, team)), app(&t, &t));
    let lull = install(&t, example(&t, "namespaces"));

    t.set(&db_outside, "password", "two");
    apps.iter().for_each(|(db, _)| t.set(db, "password", "two"));
    apps.iter().for_each(|(_, web)| drop(t.wait_fresh(web)));
    assert!(lull.install.user.ends_with(":config-reloader"));
    assert!(lull.install.objects.iter().all(|object| !text(&object["kind"]).starts_with("Cluster")));
    assert_stays_in(&t, &lull, &["checkout", "billing"]);
    assert_never_reads(&lull, &["jobs", "cronjobs"]);
}

#[test]
fn the_selectors_file_gives_a_lull_that_reads_labelled_config_and_the_companys_annotations() {
    let t = Scenario::new();
    let labels = json!({"example.com/reload": "enabled", "stage": "staging"});
    t.patch(&Object::new(NAMESPACE, "", &t.namespace), json!({"metadata": {"labels": labels}}));
    let labelled = |source: Manifest| source.label("example.com/watched", "true");
    let data = [("value", "one")];
    let watched = t.create(labelled(secret("watched", &data)));
    let unlabelled = t.create(secret("unlabelled", &data));
    let never = t.create(labelled(secret("never", &data)).annotate("example.com/never-reload", "true"));
    let app = |name| deployment(name).env_from(&watched).env_from(&unlabelled).env_from(&never);
    let opted_in = |app: Manifest| app.annotate("example.com/reload", "true");
    let named = app("named").annotate("example.com/reload-secrets", "watched");
    let [auto, named, stock] = deploy_all(&t, [opted_in(app("auto")), named, app("stock").auto()]);
    let lull = install(&t, example(&t, "selectors"));

    t.set(&unlabelled, "value", "two");
    t.set(&never, "value", "two");
    t.barrier_with(|sentinel| opted_in(labelled(sentinel)));
    t.assert_no_writes();

    t.set(&watched, "value", "two");
    for app in [&auto, &named] {
        t.wait_fresh(app);
        t.assert_restarts(app, 1);
    }
    t.assert_restarts(&stock, 0);
    assert!(t.wait_event(&stock, "BadAnnotation").message.contains("write example.com/reload"));
    assert_stays_in(&t, &lull, &[&t.namespace]);
    let mut reads = lull.requests();
    reads.retain(|it| it.namespace == t.namespace && ["secrets", "configmaps"].contains(&&*it.resource));
    assert!(reads.iter().all(|it| it.uri.contains("labelSelector=example.com%2Fwatched")), "{reads:#?}");
}

/// A cluster costs more than all of these cases, so they take turns on one.
#[test]
fn cluster_wide_installs_behave_as_configured() {
    let cluster = Cluster::private(ClusterOptions::default());
    let case = |name| Scenario::named(cluster.clone(), name);
    the_default_file_restarts_by_lulls_own_marker(&case("default-file"));
    the_ha_file_gives_a_standby_that_takes_over(&case("ha-file"));
    the_alerts_file_tells_slack_and_counts_by_namespace(&case("alerts-file"));
    ignored_namespaces_are_not_read_and_kinds_that_arrive_late_are_found(&case("late-kinds"));
}

fn the_default_file_restarts_by_lulls_own_marker(t: &Scenario) {
    let (db, web) = app(t, t);
    let lull = install(t, example(t, "default"));
    t.set(&db, "password", "two");
    assert!(t.wait_fresh(&web)[0].metadata["annotations"]["lull.dev/config-hash"].is_string());
    t.assert_restarts(&web, 1);
    assert_eq!(lull.metrics().get("reloader_reload_executed_total_by_namespace", &[]), None);
}

fn the_ha_file_gives_a_standby_that_takes_over(t: &Scenario) {
    let (db, web) = app(t, t);
    let mut leader = install(t, example(t, "ha"));
    leader.wait_metric("lull_leader", &[], 1.0);
    let mut standby = leader.replica();
    standby.start();
    let lease = t.get(&Object::new(LEASE, &t.state_namespace, "reloader"));
    assert_eq!(lease["spec"]["holderIdentity"], leader.pod_name);

    t.set(&db, "password", "two");
    assert!(t.wait_fresh(&web)[0].metadata["annotations"][LAST_RELOADED_FROM].is_string());
    assert!(!standby.requests().iter().any(|request| request.is_workload_write()));
    leader.stop();
    t.set(&db, "password", "three");
    t.wait_fresh(&web);
    t.assert_restarts(&web, 2);
}

fn the_alerts_file_tells_slack_and_counts_by_namespace(t: &Scenario) {
    let ((db, _), sink) = (app(t, t), Sink::start());
    let url = format!("reloader.deployment.env.secret.ALERT_WEBHOOK_URL={}", sink.url);
    let lull = install(t, example(t, "alerts").set(&url));
    t.set(&db, "password", "two");
    let body: Value = serde_json::from_str(&sink.wait_posts(1)[0].1).unwrap();
    assert_eq!(body["attachments"][0]["text"], format!("cluster: production-eu : {}", restart_text(t)));
    lull.wait_metric("reloader_reload_executed_total_by_namespace", &[("namespace", &t.namespace)], 1.0);
}

fn ignored_namespaces_are_not_read_and_kinds_that_arrive_late_are_found(t: &Scenario) {
    let ignored = t.add_namespace("ignored");
    let (ignored_db, ignored_web) = app(t, &ignored);
    let values = json!({"reloader": {
        "ignoreNamespaces": format!("kube-system,{}", ignored.namespace),
        "isArgoRollouts": true,
        "isOpenshift": true,
        "enableCSIIntegration": true,
    }});
    let mut lull = t.lull().cluster_wide().values(values).start();

    let kinds = [ROLLOUT, DEPLOYMENT_CONFIG, CLASS, MOUNT];
    define(t, &kinds);
    let (db, vault) = (t.create(secret("db", &[("password", "one")])), t.create(manifest(CLASS, "vault")));
    let late = [workload(ROLLOUT, "rollout"), deployment_config("config")]
        .map(|it| t.create(it.auto().env_from(&db)));
    late.iter().for_each(|workload| run_until_fresh(t, workload));
    let web = t.deploy(mounting(deployment("web").auto(), &vault));
    report_mount(t, &t.pods(&web)[0], &vault, "v1");
    // This edit comes before lull can know of the workloads that read it.
    t.set(&db, "password", "two");
    t.set(&ignored_db, "password", "two");
    late.iter().for_each(|workload| run_until_fresh(t, workload));

    eventually("lull watches mounts", || {
        lull.requests().iter().any(|it| it.verb == "watch" && it.resource == MOUNT.plural())
    });
    lull.wait_ready();
    report_mount(t, &t.pods(&web)[0], &vault, "v2");
    wait_restart(t, &web, 1);
    late.iter().for_each(|workload| t.assert_restarts(workload, 1));
    t.assert_restarts(&ignored_web, 0);
    let mut unfiltered = lull.requests();
    unfiltered.retain(|it| !it.resource.is_empty() && [&ignored.namespace, ""].contains(&&*it.namespace));
    unfiltered.retain(|it| !it.uri.contains(&format!("%21%3D{}", ignored.namespace)));
    assert!(unfiltered.is_empty(), "{unfiltered:#?}");
}
