//! What Kubernetes adds to a manifest: metadata, field managers, a Deployment's status and its pods.

use serde_json::{Map, Value, json};

use super::store::{UID_MARK, VERSION_MARK};
use crate::{Manifest, Timestamp, items, text};

fn second(time: Timestamp) -> String {
    format!("{time:.0}")
}

/// A value's fields as `managedFields` spells them.
fn fields(value: &Value) -> Value {
    let mut set = Map::new();
    for (key, member) in value.as_object().into_iter().flatten() {
        set.insert(format!("f:{key}"), fields(member));
    }
    for item in items(value) {
        if let Some(key) = ["name", "type"].into_iter().find(|key| item[key].is_string()) {
            set.insert(format!("k:{}", json!({key: item[key]})), fields(item));
        }
    }
    if !set.is_empty() {
        set.insert(".".into(), json!({}));
    }
    set.into()
}

/// Notes that a manager has written these fields.
pub(super) fn manage(object: &mut Value, manager: &str, operation: &str, written: &Value, at: Timestamp) {
    let mut written = written.clone();
    let parts = written.as_object_mut().expect("an object");
    parts.retain(|key, _| key != "apiVersion" && key != "kind");
    if let Some(Value::Object(metadata)) = parts.get_mut("metadata") {
        metadata.retain(|key, _| ["labels", "annotations", "ownerReferences"].contains(&key.as_str()));
    }
    let mut entry = json!({
        "manager": manager, "operation": operation, "apiVersion": object["apiVersion"], "time": second(at),
        "fieldsType": "FieldsV1", "fieldsV1": fields(&written),
    });
    if written.as_object().is_some_and(|parts| parts.keys().eq(["status"])) {
        entry["subresource"] = "status".into();
    }
    let others = items(&object["metadata"]["managedFields"]).iter().filter(|it| it["manager"] != manager);
    object["metadata"]["managedFields"] = others.cloned().chain([entry]).collect();
}

pub(super) fn created(manifest: &Value, manager: &str, at: Timestamp) -> Value {
    let metadata = json!({"uid": UID_MARK, "resourceVersion": VERSION_MARK, "creationTimestamp": second(at)});
    let mut object = Manifest(manifest.clone()).merge(json!({"metadata": metadata})).0;
    manage(&mut object, manager, "Update", manifest, at);
    if object["spec"].is_object() {
        object["metadata"]["generation"] = 1.into();
    }
    object
}

/// RFC 7386.
pub(super) fn merge_patch(target: &mut Value, patch: &Value) {
    let Some(patch) = patch.as_object() else { return target.clone_from(patch) };
    if !target.is_object() {
        *target = json!({});
    }
    for (key, value) in patch {
        match (target.as_object_mut(), value) {
            (Some(target), Value::Null) => drop(target.remove(key)),
            _ => merge_patch(&mut target[key], value),
        }
    }
}

fn revision(deployment: &Value) -> String {
    format!("7c9d8f{:04}", deployment["metadata"]["generation"].as_u64().unwrap_or_default())
}

/// Gives a Deployment the status of a finished rollout, and returns the pods of that.
pub(super) fn roll_out(deployment: &mut Value, at: Timestamp) -> Vec<Value> {
    let (replicas, generation) = (&deployment["spec"]["replicas"], &deployment["metadata"]["generation"]);
    let set = format!("{}-{}", text(&deployment["metadata"]["name"]), revision(deployment));
    let condition = |name, reason, message: &str| {
        json!({"type": name, "status": "True", "lastUpdateTime": second(at), "lastTransitionTime": second(at),
            "reason": reason, "message": message})
    };
    let status = json!({"status": {
        "observedGeneration": generation, "replicas": replicas, "updatedReplicas": replicas,
        "readyReplicas": replicas, "availableReplicas": replicas,
        "conditions": [
            condition("Available", "MinimumReplicasAvailable", "Deployment has minimum availability."),
            condition("Progressing", "NewReplicaSetAvailable", &format!("ReplicaSet {set:?} has successfully progressed.")),
        ],
    }});
    let pods = (0..replicas.as_u64().unwrap_or(1)).map(|number| pod(deployment, &set, number, at)).collect();
    deployment["metadata"]["annotations"]["deployment.kubernetes.io/revision"] =
        generation.to_string().into();
    deployment["status"] = status["status"].clone();
    manage(deployment, "kube-controller-manager", "Update", &status, at);
    pods
}

fn pod(deployment: &Value, set: &str, number: u64, at: Timestamp) -> Value {
    let owner =
        json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": set, "uid": set, "controller": true});
    let pod = Manifest(deployment["spec"]["template"].clone()).merge(
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": {
            "name": format!("{set}-{number}"), "namespace": deployment["metadata"]["namespace"],
            "labels": {"pod-template-hash": revision(deployment)}, "ownerReferences": [owner],
        }}),
    );
    let mut pod = created(&pod.0, "kube-controller-manager", at);
    let running = |container: &Value| {
        json!({"name": container["name"], "ready": true, "started": true, "restartCount": 0,
            "state": {"running": {"startedAt": second(at)}}})
    };
    let status = json!({"status": {
        "phase": "Running", "startTime": second(at),
        "conditions": [{"type": "Ready", "status": "True", "lastTransitionTime": second(at)}],
        "containerStatuses": Value::from_iter(items(&pod["spec"]["containers"]).iter().map(running)),
    }});
    pod["status"] = status["status"].clone();
    manage(&mut pod, "kubelet", "Update", &status, at);
    pod
}
