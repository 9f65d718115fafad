//! A HelmRelease whose chart comes from a registry. Its source is suspended, and the test publishes the artifact.

use lull_e2e::{helm::APP_CHART, process::scratch_dir};
use sha2::{Digest, Sha256};

use super::releases::{install, release};
use super::*;

/// Serves the packaged test chart, whose version is 1.0.0.
struct Storage {
    server: Proxy,
    digest: String,
}

impl Storage {
    fn start(t: &Scenario) -> Self {
        let folder = scratch_dir("package");
        t.helm(HelmVersion::V3).run(&["package", APP_CHART, "--destination", folder.to_str().unwrap()]);
        let package = std::fs::read(folder.join("app-1.0.0.tgz")).unwrap();
        let digest = format!("sha256:{}", hex::encode(Sha256::digest(&package)));
        Self { server: Proxy::serve(axum::Router::new().fallback(async move || package)), digest }
    }

    /// source-controller's write.
    fn publish(&self, f: &Flux, source: &Object, revision: &str) {
        let (now, url) = (format!("{:.0}", Timestamp::now()), format!("{}/app.tgz", self.server.url));
        let status = json!({"status": {
            "observedGeneration": 1,
            "conditions": [{"type": "Ready", "status": "True", "reason": "Succeeded", "message": "", "lastTransitionTime": now, "observedGeneration": 1}],
            "artifact": {"revision": revision, "lastUpdateTime": now, "digest": self.digest, "path": "app.tgz", "url": url},
        }});
        f.home.request(Verb::MergePatch, &format!("{}/status", source.path()), &status);
    }
}

fn only_a_new_chart_holds_a_restart(kind: Kind, spec: Value, [first, second]: [String; 2]) {
    let f = Flux::new();
    let (storage, outside) = (Storage::start(&f.t), f.t.create(secret("outside", &[("password", "one")])));
    let source = manifest(kind, "chart").merge(json!({"spec": {"interval": "1h", "suspend": true}}));
    let source = f.home.create(source.merge(json!({"spec": spec})));
    storage.publish(&f, &source, &first);
    let spec =
        json!({"chartRef": {"kind": kind.name, "name": "chart"}, "values": {"externalSecrets": ["outside"]}});
    let mut manifest = release(&f, spec);
    manifest.0["spec"].as_object_mut().unwrap().remove("chart");
    let release = install(&f, &[manifest]);
    let lull = f.start_lull();

    f.t.set(&outside, "password", "two");
    f.assert_one_rollout(1);

    next_second();
    let valve = Valve::before_status(&release);
    storage.publish(&f, &source, &second);
    valve.wait_reached();
    f.t.set(&outside, "password", "three");
    lull.wait_hold(&f.web, "flux");
    drop(valve);
    f.t.wait_fresh(&f.web);
    f.t.assert_restarts(&f.web, 2);
}

#[test]
fn an_oci_repository_tagged_latest_holds_only_for_a_new_chart() {
    let revisions = ["a", "b"].map(|digit| format!("latest@sha256:{}", digit.repeat(64)));
    only_a_new_chart_holds_a_restart(
        OCI_REPOSITORY,
        json!({"url": "oci://127.0.0.1/never-fetched"}),
        revisions,
    );
}

#[test]
fn a_helm_chart_whose_tag_is_not_its_version_holds_only_for_a_new_chart() {
    let spec = json!({"chart": "app", "sourceRef": {"kind": "HelmRepository", "name": "registry"}});
    only_a_new_chart_holds_a_restart(HELM_CHART, spec, ["2.0.0", "2.0.1"].map(String::from));
}
