//! Gives up lull's claim on a workload's containers. Only `managedFields` changes, so no pod is replaced.

use http::Method;
use serde_json::{Value, json};

use crate::cluster::FIELD_MANAGER;
use crate::cluster::api::{Api, Error, JSON_PATCH};
use crate::cluster::decode::Identity;
use crate::cluster::resources::Path;
use crate::model::WorkloadId;
use crate::protocol::Failure;

pub(super) async fn disown(api: &Api, id: &WorkloadId) -> Result<(), Failure> {
    let path = Path::workload(id);
    let object = api.get_value(&path).await?;
    let pod_spec = format!("/fieldsV1/f:spec{}/f:spec", id.kind.template.replace('/', "/f:"));
    let entries = object["metadata"]["managedFields"].as_array().into_iter().flatten().enumerate();
    let mut patch = Vec::new();
    for (index, entry) in entries.filter(|(_, entry)| entry["manager"] == FIELD_MANAGER) {
        let mut narrowed = entry.clone();
        narrowed.pointer_mut(&pod_spec).into_iter().for_each(keep_variables);
        if narrowed != *entry {
            // A resourceVersion would conflict with each status write of a rollout.
            let at = format!("/metadata/managedFields/{index}");
            patch.push(json!({ "op": "test", "path": at, "value": entry }));
            patch.push(json!({ "op": "replace", "path": at, "value": narrowed }));
        }
    }
    if patch.is_empty() {
        return Ok(());
    }
    // A mutating webhook that is newer than the workload changes its template at any write, and that is a rollout.
    let patch = Value::from(patch);
    let trial = api.write(Method::PATCH, &path.with("dryRun", "All"), JSON_PATCH, &patch).await?;
    if object["metadata"]["generation"] != Identity::of(&trial).map_err(Error::from)?.generation {
        return Err(Failure::Refused("admission would change the workload's spec at this write".into()));
    }
    api.write(Method::PATCH, &path, JSON_PATCH, &patch).await?;
    Ok(())
}

/// Narrows a set of a pod spec's fields. The entry itself stays, since its time says when lull marked the template.
fn keep_variables(pod_spec: &mut Value) {
    let Some(fields) = pod_spec.as_object_mut() else { return };
    let Some(Value::Object(containers)) = fields.get_mut("f:containers") else { return };
    for container in containers.values_mut().filter_map(Value::as_object_mut) {
        container.retain(|field, _| field == "f:env");
    }
    // In this notation an empty set owns the whole container, or the whole list.
    containers.retain(|_, container| container.get("f:env").is_some());
    if containers.is_empty() {
        fields.remove("f:containers");
    }
}
