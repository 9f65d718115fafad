//! Workloads that a HelmRelease installs. Its records are always in another namespace than they are.

use super::*;

pub fn release(f: &Flux, spec: Value) -> Manifest {
    let source = json!({"kind": "GitRepository", "name": f.source.name});
    let base = json!({"spec": {
        "interval": "1h",
        "releaseName": "web",
        "targetNamespace": f.t.namespace,
        "chart": {"spec": {"chart": "./chart", "sourceRef": source}},
        "upgrade": {"remediation": {"retries": 1}},
    }});
    manifest(HELM_RELEASE, "web").in_namespace(&f.home.namespace).merge(base).merge(json!({"spec": spec}))
}

/// Commits a folder that holds the HelmRelease, and returns that once it is installed.
pub fn install(f: &Flux, manifests: &[Manifest]) -> Object {
    f.push(&[("app", manifests)]);
    f.kustomize("app", json!({}));
    let release = f.home.object(HELM_RELEASE, "web");
    f.wait_done(&release, |_| true);
    release
}

#[track_caller]
fn wait_upgraded(f: &Flux, release: &Object) {
    f.wait_done(release, |status| status["observedGeneration"] == 2);
    assert_eq!(f.home.list(SECRET, "owner=helm").len(), 2, "an install and an upgrade, with no remediation");
}

#[test]
fn three_runs_with_drift_detection_leave_a_restart_alone() {
    let f = Flux::new();
    let outside = f.t.create(secret("outside", &[("password", "one")]));
    let spec = json!({"driftDetection": {"mode": "enabled"}, "values": {"externalSecrets": ["outside"]}});
    let release = install(&f, &[release(&f, spec)]);
    let _lull = f.start_lull();
    f.assert_three_runs_leave_a_restart_alone(&release, &outside);
}

#[test]
fn a_slow_hook_between_config_and_image_is_fluxs_rollout_alone() {
    let f = Flux::new();
    let installed = install(&f, &[release(&f, json!({"values": {"earlySecret": true}}))]);
    let _lull = f.start_lull();
    let hook = f.t.object(JOB, "web-migrate");
    let gate = f.t.gate(&hook, Stage::Ready);

    let values =
        json!({"earlySecret": true, "password": "two", "image": "app:2", "job": {"hooks": "pre-upgrade"}});
    f.push(&[("app", &[release(&f, json!({"values": values}))])]);
    eventually("the hook runs", || f.t.pods(&hook).iter().any(|pod| pod.started.is_some()));
    f.t.barrier();
    drop(gate);
    wait_upgraded(&f, &installed);
    f.assert_one_rollout(0);
}

#[test]
fn a_kustomization_that_changes_a_config_map_and_a_release_is_one_rollout() {
    let f = Flux::new();
    let folder = |color, image| {
        let values = json!({"values": {"externalConfigMaps": ["settings"], "image": image}});
        [config_map("settings", &[("color", color)]).in_namespace(&f.t.namespace), release(&f, values)]
    };
    let release = install(&f, &folder("red", "app:1"));
    let _lull = f.start_lull();

    // Flux is stopped in each gap: before the HelmRelease is written, before it is noticed, and in the upgrade.
    let valves = [Valve::before_write(&release), Valve::before_status(&release), Valve::before_write(&f.web)];
    f.push(&[("app", &folder("blue", "app:2"))]);
    valves.into_iter().for_each(|valve| f.outlast_debounce(valve));
    wait_upgraded(&f, &release);
    f.assert_one_rollout(0);
}

#[test]
fn an_upgrade_that_waits_for_pods_that_need_its_config_succeeds_with_no_remediation() {
    let f = Flux::new();
    let with =
        |password| [release(&f, json!({"install": {"disableWait": true}, "values": {"password": password}}))];
    let release = install(&f, &with("bad"));
    eventually("a pod has read it", || f.t.pods(&f.web).iter().any(|pod| pod.started.is_some()));
    let _lull = f.start_lull();

    f.push(&[("app", &with("two"))]);
    wait_upgraded(&f, &release);
    f.assert_one_rollout(1);
}
