//! The kind under Helm, a cluster without it, and several instances.

use lull_e2e::lull::released;

use super::*;
use crate::commands::cli::run;

#[test]
fn an_upgrade_installs_the_kind_and_releases_share_it() {
    let t = Scenario::private();
    let crd = Object::new(CRD, "", "configstatuses.lull.dev");
    let chart = repository().join("deploy/chart").display().to_string();

    // First without it: under Roles the chart makes nothing outside its namespaces, and all works from the ledger.
    let db = t.create(secret("db", &[("password", "one")]));
    let web = t.deploy(deployment("web").auto().env_from(&db));
    let mut lull = t.lull().start();
    t.set(&db, "password", "two");
    run(&t, "wait deployment/web").expect(0, &[]);
    run(&t, "doctor").expect(0, &["has all that lull needs"]);
    Tenant::new(&t).lull("status").expect(1, &["lacks the kind ConfigStatus", "RBAC forbids you"]);
    assert!(t.find(&crd).is_none() && heartbeat(&t, &lull).is_none());
    assert!(lull.requests().iter().all(|it| it.resource != "configstatuses") && !lull.log().contains("WARN"));

    for version in [HelmVersion::V3, HelmVersion::V4] {
        let [first, second] = ["first", "second"].map(|name| {
            let namespace = t.add_namespace(&format!("{name}-{version:?}").to_lowercase()).namespace;
            Helm::new(&t.cluster, version, &namespace)
        });
        first.run(&["install", "lull", &released().chart.display().to_string()]);
        assert!(t.find(&crd).is_none());
        first.run(&["upgrade", "lull", &chart, "--reuse-values"]);
        let uid = t.get(&crd)["metadata"]["uid"].take();
        for _ in 0..2 {
            second.run(&["upgrade", "--install", "lull", &chart]);
            first.run(&["upgrade", "lull", &chart]);
        }
        first.run(&["uninstall", "lull"]);
        second.run(&["upgrade", "lull", &chart]);
        second.run(&["uninstall", "lull"]);
        assert_eq!(t.get(&crd)["metadata"]["uid"], uid);

        // The lull that has run all along notices the kind whenever it comes.
        wait_status(&t, &web, "fresh");
        t.delete(&crd);
        eventually("the kind has gone", || t.find(&crd).is_none());
    }
    t.set(&db, "password", "three");
    t.wait_fresh(&web);
    assert!(lull.is_running());
}

#[test]
fn two_instances_on_one_workload_both_count_and_one_takes_over_from_the_other() {
    let t = Scenario::new();
    let db = t.create(secret("db", &[("password", "one")]));
    let flags = t.create(config_map("flags", &[("color", "red")]));
    let web = t.deploy(deployment("web").auto().env_from(&db).env_from(&flags));
    let author = || t.get(&status_of(&web))["metadata"]["labels"]["lull.dev/instance"].take();
    let mut first = t.lull().publishing().set("reloader.ignoreSecrets=true").start();
    wait_status(&t, &web, "fresh");
    wait_published(&t, &first);
    // Once the first is gone, the second is refused its heartbeat.
    let second = t.lull().publishing().release("second").set("reloader.ignoreConfigMaps=true");
    let mut second = second.expect_forbidden().start();
    eventually("each has a status", || t.list(CONFIG_STATUS, "").len() == 2);
    let tenant = Tenant::new(&t);
    tenant.wait_for_right("configstatuses");

    t.set(&db, "password", "two");
    tenant.lull("wait deployment/web").expect(0, &[]);
    assert!(t.stale_pods(&web).is_empty() && author() == first.install.name);

    first.stop();
    let binding = Kind::new("rbac.authorization.k8s.io/v1", "RoleBinding");
    t.delete(&Object::new(binding, &t.state_namespace, &format!("{}-heartbeat", first.install.name)));
    let lease = format!("get lease {}.heartbeat -n {}", first.install.name, t.state_namespace);
    eventually("the first's heartbeat is hidden", || tenant.kubectl(&lease).code != 0);
    t.set(&db, "password", "three");
    tenant.lull("wait deployment/web").expect(0, &[]);
    assert!(t.stale_pods(&web).is_empty());
    eventually("only the usual name is left", || t.list(CONFIG_STATUS, "").len() == 1);
    assert_eq!(author(), second.install.name);

    // The namespace leaves its scope while it is down, so its status stays behind a live heartbeat.
    second.stop();
    let other = t.add_namespace("other").namespace;
    let narrowed = t.lull().publishing().release("second").namespaces(&[&other]).expect_forbidden().start();
    wait_published(&t, &narrowed);
    t.set(&db, "password", "four");
    tenant.lull("status").expect(1, &["lull does not watch it"]);
    wait_status(&t, &web, "fresh");
}
