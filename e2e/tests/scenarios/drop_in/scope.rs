//! Each way of narrowing lull, under the chart's rights for it. Any 403 fails a test that does not expect one.

use lull_e2e::{api::Verb, *};

use super::{app, batch::wait_runs};

/// lull has asked for nothing outside these namespaces, but for its own state and a list of namespaces.
#[track_caller]
pub fn assert_stays_in(t: &Scenario, lull: &Lull, namespaces: &[&str]) {
    let mut outside = lull.requests();
    outside.retain(|it| it.namespace != t.state_namespace && !namespaces.contains(&&*it.namespace));
    outside.retain(|it| {
        !it.resource.is_empty() && (it.resource != "namespaces" || !it.uri.contains("labelSelector="))
    });
    assert!(outside.is_empty(), "{outside:#?}");
}

/// lull has read these resources nowhere, but for its own key and ledger.
#[track_caller]
pub fn assert_never_reads(lull: &Lull, resources: &[&str]) {
    let is_state = |it: &audit::Request| {
        it.name.starts_with(&lull.install.name) || it.uri.contains("labelSelector=lull.dev%2Finstance")
    };
    let mut reads = lull.requests();
    reads.retain(|it| resources.contains(&&*it.resource) && !it.is_write() && !is_state(it));
    assert!(reads.is_empty(), "{reads:#?}");
}

#[test]
fn without_watch_globally_lull_keeps_to_its_own_namespace() {
    let t = Scenario::new();
    let own = Scenario::named(t.cluster.clone(), &format!("{}-own", t.namespace));
    let [(db, web), (db_outside, _)] = [&own, &t].map(|t| app(t, t));
    let lull = LullBuilder::new(&t.cluster, &own.namespace).set("reloader.watchGlobally=false").start();

    t.set(&db_outside, "password", "two");
    t.set(&db, "password", "two");
    own.wait_fresh(&web);
    t.assert_no_writes();
    assert_stays_in(&own, &lull, &[&own.namespace]);
}

#[test]
fn ignored_secrets_and_jobs_are_never_read_and_cron_jobs_still_fire() {
    let t = Scenario::new();
    let settings = t.create(config_map("settings", &[("password", "one")]));
    let report = t.create(cron_job("report").auto().env_from(&settings));
    let lull = t.lull().set("reloader.ignoreSecrets=true").set("reloader.ignoreJobs=true").start();

    t.set(&settings, "password", "two");
    wait_runs(&t, &report, &["two"]);
    assert_never_reads(&lull, &["secrets", "jobs"]);
}

#[test]
fn ignored_config_maps_and_cron_jobs_are_never_read_and_jobs_still_run() {
    let t = Scenario::new();
    let db = t.create(secret("db", &[("password", "one")]));
    let migrate = t.create(job("migrate").auto().env_from(&db));
    wait_runs(&t, &migrate, &["one"]);
    let lull = t.lull().set("reloader.ignoreConfigMaps=true").set("reloader.ignoreCronJobs=true").start();

    t.set(&db, "password", "two");
    wait_runs(&t, &migrate, &["one", "two"]);
    assert_never_reads(&lull, &["configmaps", "cronjobs"]);
}

#[test]
fn a_namespace_selector_follows_label_changes() {
    let t = Scenario::new();
    let other = t.add_namespace("other");
    let select =
        |namespace: &str, value: &str| t.label(&Object::new(NAMESPACE, "", namespace), "lull", value);
    select(&t.namespace, &t.namespace);
    let (db, web) = app(&t, &other);
    let selector = format!("reloader.namespaceSelector=lull:{}", t.namespace);
    let mut lull = t.lull().cluster_wide().set(&selector).start();

    t.set(&db, "password", "two");
    t.barrier();
    assert_stays_in(&t, &lull, &[&t.namespace]);

    lull.wait_metric("lull_workloads", &[], 0.0);
    select(&other.namespace, &t.namespace);
    lull.wait_metric("lull_workloads", &[], 1.0);
    lull.wait_ready();
    t.barrier();
    t.assert_restarts(&web, 0);
    t.set(&db, "password", "three");
    t.wait_fresh(&web);

    select(&other.namespace, "no");
    lull.wait_metric("lull_workloads", &[], 0.0);
    t.set(&db, "password", "four");
    t.barrier();
    t.assert_restarts(&web, 1);
    assert_stays_in(&t, &lull, &[&t.namespace, &other.namespace]);
}

#[test]
fn losing_one_namespace_is_reported_disturbs_no_other_and_is_caught_up() {
    let t = Scenario::new();
    let lost = t.add_namespace("lost");
    let [(db, web), (lost_db, lost_web)] = [&*t, &lost].map(|namespace| app(&t, namespace));
    let mut lull = t.lull().expect_forbidden().start();
    let is_binding =
        |it: &&Value| it["kind"] == "RoleBinding" && it["metadata"]["namespace"] == lost.namespace;
    let binding = lull.install.objects.iter().find(is_binding).unwrap().clone();
    t.delete(&Object::of(&binding));
    let attributes = json!({"namespace": lost.namespace, "resource": "secrets", "verb": "list"});
    let review = json!({"spec": {"user": lull.install.user, "resourceAttributes": attributes}});
    let reviews = Kind::new("authorization.k8s.io/v1", "SubjectAccessReview").path("");
    eventually("the rights are gone", || {
        t.request(Verb::Post, &reviews, &review)["status"]["allowed"] == false
    });

    t.set(&lost_db, "password", "two");
    t.set(&db, "password", "two");
    t.wait_fresh(&web);

    // Watches that are open outlive the rights to them, so only a new process finds them refused at once.
    lull.stop();
    lull.spawn();
    eventually("lull says where it is forbidden", || {
        let names_it = |line: &Value| {
            text(&line["watch"]).contains(&lost.namespace) && text(&line["msg"]).contains("forbidden")
        };
        lull.log_lines().iter().any(names_it)
    });
    t.set(&db, "password", "three");
    t.wait_fresh(&web);
    t.assert_restarts(&web, 2);
    t.assert_restarts(&lost_web, 0);
    eventually("only that namespace is behind", || {
        let behind = |namespace| lull.metrics().sum("lull_watch_behind_seconds", &[("namespace", namespace)]);
        behind(&lost.namespace) > 0.0 && behind(&t.namespace) == 0.0
    });
    eventually("the Lease tells the commands so", || {
        let lease = &t.cluster.api.list(LEASE, &format!("lull.dev/instance={}", lull.install.name))[0];
        let behind = text(&lease["metadata"]["annotations"]["lull.dev/behind"]).to_owned();
        !behind.is_empty()
            && behind.split(' ').all(|entry| entry.starts_with(&format!("{}/", lost.namespace)))
    });

    t.apply(binding);
    t.wait_fresh(&lost_web);
    t.assert_restarts(&lost_web, 1);
}
