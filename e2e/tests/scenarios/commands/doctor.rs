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

#[test]
fn doctor_and_events_name_the_mistake_for_which_a_workload_is_left_alone() {
    let t = Scenario::new();
    let _lull = t.lull().set("reloader.resourceLabelSelector=scope=a\\,scope=b").start();
    let mistakes = [
        ("labels", "reloader.stakater.com/auto", "is a label"),
        ("annotations", "lull.io/auto", "did you mean reloader.stakater.com/auto"),
        ("annotations", "secret.reloader.stakater.com/reload", "takes names"),
    ];
    for (index, (place, key, words)) in mistakes.into_iter().enumerate() {
        let wrong = json!({"metadata": {place: {key: "true"}}});
        let web = t.create(deployment(&format!("web-{index}")).replicas(0).merge(wrong));
        t.wait_event(&web, "BadAnnotation");
        assert!(t.events_with_reason(&web, "BadAnnotation")[0].message.contains(words));
        run(&t, "doctor").expect(0, &[words, "--resource-label-selector can never match"]);
    }
    let printed = run(&t, "explain web-2").expect(0, &[]);
    let (name, instance) = (printed.row("Workload:")[1], printed.row("Instance:")[1]);
    let again = Ran::of(t.cluster.command(lull::binary()).args(["explain", name, "--instance", instance]));
    assert_eq!(again.expect(0, &[]).out, printed.out);
    run(&t, "status elsewhere/deployment/web").expect(2, &["leave -n out"]);
    run(&t, "status -l a=b,!a").expect(0, &["warning: -l can never match"]);
}

#[test]
fn doctor_checks_each_of_fluxs_resources_that_the_cluster_has_in_any_version() {
    let t = Scenario::private();
    let schema = json!({"openAPIV3Schema": {"type": "object"}});
    let group = "source.toolkit.fluxcd.io";
    for (kind, plural, version) in [("Bucket", "buckets", "v1beta2"), ("HelmChart", "helmcharts", "v1")] {
        let crd = Kind::new("apiextensions.k8s.io/v1", "CustomResourceDefinition");
        t.in_namespace("").create(manifest(crd, &format!("{plural}.{group}")).merge(json!({"spec": {
            "group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural},
            "versions": [{"name": version, "served": true, "storage": true, "schema": schema}],
        }})));
    }
    let _lull = t.lull().start();
    run(&t, "doctor").expect(0, &["has all that lull needs"]);
    revoke(&t, "gitrepositories");
    let lacking = format!("may not get buckets in {0}, get helmcharts in {0};", t.namespace);
    let refused =
        eventually("doctor fails", || Some(run(&t, "doctor")).filter(|ran| ran.out.contains(&lacking)));
    refused.expect(1, &["Flux is installed"]);
}
