//! The kinds whose controllers do not run here: a schemaless CRD for each, and what those controllers would do.

use std::hash::{DefaultHasher, Hash, Hasher};

use lull_e2e::{api::Verb, *};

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
    eventually(&format!("{workload} is fresh and ready"), || {
        let at_rest = reconcile(t, workload);
        let pods = t.pods(workload);
        at_rest && pods.len() == 1 && pods[0].ready && t.stale_pods(workload).is_empty()
    });
}

/// One pass: a set of pods for each template, of which the old ones go when the new one is ready. Says whether
/// nothing is left to do.
fn reconcile(t: &Scenario, workload: &Object) -> bool {
    let (object, name) = (t.get(workload), &workload.name);
    let lender =
        object["spec"]["workloadRef"]["name"].as_str().map(|name| t.get(&t.object(DEPLOYMENT, name)));
    let lender = lender.as_ref().unwrap_or(&object);
    let mut template = lender["spec"]["template"].clone();
    let mut hasher = DefaultHasher::new();
    template.to_string().hash(&mut hasher);
    let hash = format!("{:08x}", hasher.finish() as u32);
    let latest = object["status"]["latestVersion"].as_u64().unwrap_or(0)
        + u64::from(object["status"]["currentPodHash"] != hash);

    let generation = &object["metadata"]["generation"];
    let (kind, set, observed) = if workload.kind == ROLLOUT {
        template["metadata"]["labels"]["rollouts-pod-template-hash"] = json!(hash);
        (REPLICA_SET, format!("{name}-{hash}"), json!(generation.to_string()))
    } else {
        template["metadata"]["labels"]["deployment"] = json!(format!("{name}-{latest}"));
        (Kind::new("v1", "ReplicationController"), format!("{name}-{latest}"), generation.clone())
    };
    let sets = t.list(kind, &format!("stand-in-for={name}"));
    let (current, old): (Vec<_>, Vec<_>) = sets.iter().partition(|it| it["metadata"]["name"] == set);
    let ready = current.iter().any(|it| it["status"]["readyReplicas"] == 1);
    if current.is_empty() {
        let labels = &template["metadata"]["labels"];
        let selector = if kind == REPLICA_SET { json!({"matchLabels": labels}) } else { labels.clone() };
        let spec = json!({"replicas": 1, "selector": selector, "template": template});
        t.create(manifest(kind, &set).label("stand-in-for", name).merge(json!({"spec": spec})));
    }
    old.iter().filter(|_| ready).for_each(|it| t.delete(&Object::of(it)));

    let restart_at = text(&object["spec"]["restartAt"]).parse::<Timestamp>().ok();
    for pod in t.list(POD, &format!("app={name}")) {
        if text(&pod["metadata"]["creationTimestamp"]).parse().ok() < restart_at {
            t.delete(&Object::of(&pod));
        }
    }
    let pods = t.pods(workload);
    let status = json!({"status": {
        "observedGeneration": observed,
        "workloadObservedGeneration": lender["metadata"]["generation"].to_string(),
        "currentPodHash": hash,
        "latestVersion": latest,
        "replicas": pods.len(),
        "updatedReplicas": current.len(),
        "availableReplicas": pods.iter().filter(|pod| pod.ready).count(),
    }});
    t.request(Verb::MergePatch, &format!("{}/status", workload.path()), &status);
    ready && old.is_empty() && pods.len() == 1
}

/// Mounts a class through the Secrets Store CSI driver.
pub fn mounting(workload: Manifest, class: &Object) -> Manifest {
    let attributes = json!({"secretProviderClass": class.name});
    workload.mount(json!({"csi": {"driver": "secrets-store.csi.k8s.io", "volumeAttributes": attributes}}))
}
