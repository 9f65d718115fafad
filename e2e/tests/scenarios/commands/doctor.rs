//! `doctor`, and how the commands find the instances of lull.

use lull_e2e::*;

use super::cli::{Ran, assert_shown, run};

/// Takes the rule that begins with this resource out of lull's Role.
fn revoke(t: &Scenario, resource: &str) {
    for mut role in t.list(Kind::new("rbac.authorization.k8s.io/v1", "Role"), "") {
        role["rules"].as_array_mut().unwrap().retain(|rule| rule["resources"][0] != resource);
        t.replace(role);
    }
}

#[test]
fn doctor_finds_a_missing_right_a_stopped_lull_and_a_damaged_ledger() {
    let t = Scenario::new();
    let web = t.as_manager("Terraform").create(deployment("web").auto());
    let mut lull = t.lull().start();
    t.wait_ready(&web);
    assert_shown(&t, &web, "fresh", None);
    let healthy = [
        "is running, and watches",
        "has all that lull needs",
        "1 watched, 1 fresh",
        "Terraform deploys 1 workload",
    ];
    run(&t, "doctor").expect(0, &healthy);

    revoke(&t, "deployments/status");
    let warned =
        eventually("doctor warns", || Some(run(&t, "doctor")).filter(|ran| ran.out.contains("may not")));
    warned.expect(0, &[&format!("may not patch deployments/status in {}, so Helm 4", t.namespace)]);
    revoke(&t, "pods/eviction");
    let refused = eventually("doctor fails", || Some(run(&t, "doctor")).filter(|ran| ran.code != 0));
    refused.expect(1, &[&format!("may not create pods/eviction in {};", t.namespace)]);

    lull.stop();
    let state = t.in_namespace(&t.state_namespace);
    // A Lease that is merely silent would take twenty seconds to count.
    state.delete(&state.object(LEASE, &lull.install.name));
    run(&t, "doctor").expect(1, &["is not running"]);
    run(&t, "status").expect(0, &["warning: lull", "is not running", "deployment/web"]);

    state.set(&state.object(CONFIG_MAP, &format!("{}-ledger-0", lull.install.name)), "ledger.json", "{");
    run(&t, "doctor").expect(1, &["is damaged"]);
    run(&t, "status").expect(1, &["is damaged"]);
}

#[test]
fn the_commands_follow_a_cluster_wide_lull_and_find_a_running_reloader_and_a_second_instance() {
    let t = Scenario::private();
    let outside = t.add_namespace("outside");
    let namespace = Object::new(NAMESPACE, "", &t.namespace);
    t.label(&namespace, "lull", "on");
    t.annotate(&namespace, "lull.dev/mode", "approve");
    let db = t.create(secret("db", &[("password", "one")]));
    let web = t.deploy(deployment("web").auto().env_from(&db));
    outside.create(deployment("unseen").auto().replicas(0));
    let _lull = t.lull().cluster_wide().set("reloader.namespaceSelector=lull=on").start();
    let anywhere = |line: &str| Ran::of(t.cluster.command(lull::binary()).args(line.split(' ')));

    t.set(&db, "password", "two");
    assert_shown(&t, &web, "stale", Some("approval"));
    assert_eq!(anywhere("status -A --no-headers").expect(0, &["deployment/web"]).out.lines().count(), 1);
    anywhere(&format!("explain unseen -n {}", outside.namespace)).expect(0, &["no lull has namespace"]);
    anywhere("approve --all -A").expect(0, &["deployment/web approved"]);
    anywhere("wait --all -A").expect(0, &["deployment/web is fresh and ready"]);
    assert!(t.stale_pods(&web).is_empty());

    let reloader = outside.create(deployment("old").image("registry.example/stakater/reloader:v1.4.0"));
    let running = format!("Reloader is running ({}/old)", outside.namespace);
    anywhere("doctor").expect(0, &["watches namespaces with lull=on", "has all that lull needs", &running]);
    t.scale(&reloader, 0);
    anywhere("doctor").expect(0, &["no Reloader is running"]);

    let _second = t.lull().release("second-lull").start();
    eventually("doctor sees both", || anywhere("doctor").out.contains("watched by several instances"));
    let rows = |line| run(&t, line).expect(0, &[]).out.matches("deployment/web").count();
    assert_eq!((rows("status"), rows("status --instance second-lull")), (2, 1));
}
