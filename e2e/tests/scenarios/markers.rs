//! A marker neither makes a later deploy roll the pods, nor fails it.

use lull_e2e::{HelmVersion::*, helm::APP_CHART, process::scratch_path, *};

const MARKER: &str = "lull.dev/config-hash";

/// The Secret `outside`, which no deploy writes.
fn outside(t: &Scenario) -> Object {
    t.create(secret("outside", &[("password", "one")]))
}

/// Installs or upgrades a release of this name, whose pods read `outside`.
fn release(t: &Scenario, version: HelmVersion, name: &str, values: &str) -> Object {
    let values = format!("--set=externalSecrets={{outside}},{values}");
    t.helm(version).run(&["upgrade", "--install", name, APP_CHART, &values]);
    t.object(DEPLOYMENT, name)
}

fn template(t: &Scenario, workload: &Object) -> Value {
    t.get(workload)["spec"]["template"].take()
}

/// Applies part of a Deployment's template as version 0.1 of lull did.
fn mark_as_before(t: &Scenario, workload: &Object, template: Value) {
    t.as_manager("lull")
        .apply(manifest(DEPLOYMENT, &workload.name).merge(json!({"spec": {"template": template}})));
    t.wait_ready(workload);
}

#[test]
fn bare_annotations_cost_no_spare_rollout_under_helm() {
    let t = Scenario::new();
    let outside = outside(&t);
    let releases = [("three", V3, V3), ("adopted", V3, V4), ("four", V4, V4), ("marked", V3, V3)];
    let deploy = |version, name| release(&t, version, name, "bareAnnotations=true");
    let workloads = releases.map(|(name, installer, _)| deploy(installer, name));
    workloads.iter().for_each(|workload| drop(t.wait_ready(workload)));
    let leftovers = json!({MARKER: "0".repeat(64), "reloader.stakater.com/last-reloaded-from": "{}"});
    mark_as_before(&t, &workloads[3], json!({"metadata": {"annotations": leftovers}}));
    let _lull = t.lull().start();

    for (round, password) in [(1, "two"), (2, "three")] {
        t.set(&outside, "password", password);
        workloads.iter().for_each(|workload| drop(t.wait_fresh(workload)));
        for (name, _, upgrader) in releases {
            let before = template(&t, &t.object(DEPLOYMENT, name));
            let web = deploy(upgrader, name);
            assert_eq!(template(&t, &web), before, "{name}");
            let place = if name == "four" { "annotations" } else { "labels" };
            assert!(before["metadata"][place][MARKER].is_string(), "{name}: {before}");
            assert_eq!(
                (t.writes_to(&web).len(), t.rollouts(&web)),
                (round, round + usize::from(name == "marked"))
            );
        }
    }
    t.barrier();
    for workload in &workloads {
        assert_eq!(t.writes_to(workload).len(), 2);
        assert!(
            t.events(workload).iter().all(|event| event.severity == "Normal"),
            "{:?}",
            t.events(workload)
        );
    }
}

#[test]
fn null_or_empty_annotations_cost_no_spare_rollout_under_kubectl_apply() {
    let t = Scenario::new();
    let outside = outside(&t);
    let apply = |manifest: &Manifest| {
        let file = scratch_path("manifest.json");
        std::fs::write(&file, manifest.0.to_string()).unwrap();
        t.kubectl(&["apply", "--validate=false", "-f", file.to_str().unwrap()]);
        t.object(Kind::of(&manifest.0), text(&manifest.0["metadata"]["name"]))
    };
    let mut manifests = [
        (deployment("nil"), Value::Null),
        (stateful_set("store"), Value::Null),
        (daemon_set("agent"), Value::Null),
        (deployment("empty"), json!({})),
    ]
    .map(|(mut manifest, annotations)| {
        manifest.template()["metadata"]["annotations"] = annotations;
        manifest.auto().env_from(&outside)
    });
    let workloads = manifests.each_ref().map(apply);
    workloads.iter().for_each(|workload| drop(t.wait_ready(workload)));
    let _lull = t.lull().start();

    t.set(&outside, "password", "two");
    workloads.iter().for_each(|workload| drop(t.wait_fresh(workload)));
    // An empty map takes its entries along when the manifest loses it.
    manifests[3] = deployment("empty").auto().env_from(&outside);
    for (manifest, workload) in manifests.iter().zip(&workloads) {
        let before = template(&t, workload);
        assert_eq!(template(&t, &apply(manifest)), before, "{workload}");
    }
    t.barrier();
    workloads.iter().for_each(|workload| t.assert_restarts(workload, 1));
}

#[test]
fn a_deploy_can_rename_a_container_that_has_a_variable_of_any_version_of_lull() {
    let t = Scenario::new();
    let outside = outside(&t);
    let workloads = ["new", "old"].map(|name| release(&t, V4, name, "container=app"));
    workloads.iter().for_each(|workload| drop(t.wait_ready(workload)));
    let [new, old] = &workloads;
    let variable = json!({"name": "STAKATER_OUTSIDE_SECRET", "value": "0".repeat(64)});
    mark_as_before(&t, old, json!({"spec": {"containers": [{"name": "app", "env": [variable]}]}}));
    t.annotate(old, "secrets.exclude.reloader.stakater.com/reload", "outside");
    let before = t.get(old);
    let _lull = t.lull().set("reloader.reloadStrategy=env-vars").start();

    t.set(&outside, "password", "two");
    t.wait_fresh(new);
    assert_eq!(template(&t, new)["spec"]["containers"][0]["env"][0]["name"], variable["name"]);
    eventually("the claim is given up", || {
        t.get(old)["metadata"]["managedFields"] != before["metadata"]["managedFields"]
    });
    assert_eq!(t.get(old)["metadata"]["generation"], before["metadata"]["generation"]);

    for workload in &workloads {
        let marked = template(&t, workload);
        release(&t, V4, &workload.name, "container=app");
        assert_eq!(template(&t, workload), marked, "an upgrade that changes nothing keeps the variable");
        release(&t, V4, &workload.name, "container=server");
        let containers = &template(&t, workload)["spec"]["containers"];
        assert_eq!((items(containers).len(), text(&containers[0]["name"])), (1, "server"));
        t.wait_fresh(workload);
    }
    t.barrier();
    assert_eq!(workloads.each_ref().map(|workload| t.rollouts(workload)), [2, 2]);
    assert_eq!(t.writes_to(new).len(), 1);
}

#[test]
fn an_upgrade_of_lull_restarts_nothing_that_the_released_one_has_marked_and_frees_its_deploys() {
    let t = Scenario::new();
    let outside = outside(&t);
    let deploy_bare = || release(&t, V3, "bare", "bareAnnotations=true");
    let workloads = [deploy_bare(), release(&t, V4, "renamed", "container=app")];
    let [bare, renamed] = &workloads;
    t.annotate(renamed, "lull.dev/strategy", "env-vars");
    workloads.iter().for_each(|workload| drop(t.wait_ready(workload)));
    let mut old = t.lull().released().start();
    t.set(&outside, "password", "two");
    workloads.iter().for_each(|workload| drop(t.wait_fresh(workload)));
    t.barrier();
    assert!(old.stop().success());
    let (marked, managers) =
        (workloads.each_ref().map(|it| template(&t, it)), t.get(renamed)["metadata"]["managedFields"].take());

    let _lull = t.lull().start();
    eventually("the claim is given up", || t.get(renamed)["metadata"]["managedFields"] != managers);
    t.barrier();
    assert_eq!(workloads.each_ref().map(|it| template(&t, it)), marked);
    release(&t, V4, "renamed", "container=server");
    t.wait_fresh(renamed);

    t.set(&outside, "password", "three");
    t.wait_fresh(bare);
    deploy_bare();
    t.barrier();
    t.assert_restarts(bare, 2);
}
