//! The kinds whose controllers do not run here: a schemaless CRD for each, and what those controllers would do.

use lull_e2e::{api::Verb, *};

use crate::kinds::{argo, is_settled, openshift};

pub const ROLLOUT: Kind = Kind::new("argoproj.io/v1alpha1", "Rollout");
pub const DEPLOYMENT_CONFIG: Kind = Kind::new("apps.openshift.io/v1", "DeploymentConfig");
pub const CLASS: Kind = Kind::new("secrets-store.csi.x-k8s.io/v1", "SecretProviderClass");
pub const MOUNT: Kind = Kind::new("secrets-store.csi.x-k8s.io/v1", "SecretProviderClassPodStatus");

/// Makes the cluster serve these kinds.
pub fn define(api: &Api, kinds: &[Kind]) {
    for kind in kinds {
        let (group, version) = kind.api_version.split_once('/').unwrap();
        let schema =
            json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
        // The CSI driver writes its status with the object.
        let subresources = if *kind == MOUNT { json!({}) } else { json!({"status": {}}) };
        api.apply(manifest(CRD, &format!("{}.{group}", kind.plural())).merge(json!({"spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind.name, "plural": kind.plural()},
            "versions": [{"name": version, "served": true, "storage": true, "schema": schema, "subresources": subresources}],
        }})));
    }
    for kind in kinds {
        eventually(&format!("the cluster serves {}", kind.name), || {
            let found = api.try_request(Verb::Get, &format!("/apis/{}", kind.api_version), &Value::Null);
            items(&found.unwrap_or_default()["resources"]).iter().any(|it| it["name"] == kind.plural())
                && api.try_request(Verb::Get, &kind.path(""), &Value::Null).is_ok()
        });
    }
}

pub fn deployment_config(name: &str) -> Manifest {
    let mut config = workload(DEPLOYMENT_CONFIG, name);
    config.0["spec"]["selector"] = json!({"app": name});
    config.merge(json!({"spec": {"triggers": [{"type": "ConfigChange"}], "strategy": {"type": "Rolling"}}}))
}

/// Acts as the controller of a Rollout or DeploymentConfig until all its pods are ready and fresh.
#[track_caller]
pub fn run_until_fresh(t: &Scenario, workload: &Object) {
    let reconcile = if workload.kind == ROLLOUT { argo::reconcile } else { openshift::reconcile };
    eventually(&format!("{workload} is fresh and ready"), || {
        let _ = reconcile(t, &t.get(workload));
        is_settled(t, workload)
    });
}

/// Mounts a class through the Secrets Store CSI driver.
pub fn mounting(workload: Manifest, class: &Object) -> Manifest {
    let attributes = json!({"secretProviderClass": class.name});
    workload.mount(json!({"csi": {"driver": "secrets-store.csi.k8s.io", "volumeAttributes": attributes}}))
}
