//! The write that puts a marker into a pod template. It must leave lull owning nothing but that marker.

use http::Method;
use serde_json::{Value, json};

use super::template::put_marker;
use crate::cluster::api::{Api, JSON, MERGE_PATCH};
use crate::cluster::resources::{self, Path};
use crate::model::{CONFIG_HASH, LAST_RELOADED_FROM, WorkloadId};
use crate::protocol::{Failure, Marker, Resource};

/// Returns the object as written.
pub(super) async fn mark(
    api: &Api,
    id: &WorkloadId,
    uid: Option<&str>,
    version: &str,
    marker: &Marker,
) -> Result<String, Failure> {
    let (path, resource) = (Path::workload(id), Resource::Workload(id.kind));
    let mut template = json!({});
    put_marker(&mut template, marker);
    match marker {
        Marker::Annotation { .. } => {
            let mut body = body(id, uid, version, template);
            (body["apiVersion"], body["kind"]) = (json!(resources::api_version(resource)), json!(id.kind));
            // Forced, since `rollout undo` and Terraform come to own the marker by writing it back.
            let path = path.with("force", "true");
            return Ok(api.write(Method::PATCH, &path, "application/apply-patch+yaml", &body).await?);
        }
        // The next deploy would take an earlier marker off the annotations, and roll the pods for that. An apply
        // could remove only one that is lull's alone, and not Reloader's or one that an undo has put back.
        Marker::Label(_) => {
            template["metadata"]["annotations"] = json!({ CONFIG_HASH: null, LAST_RELOADED_FROM: null });
        }
        // An apply would own the container too, and keep its name in the list after a deploy has dropped it.
        Marker::Variable { .. } => {
            let mut object = api.get_value(&path).await?;
            let is_current = object["metadata"]["resourceVersion"] == version;
            let whole = object.pointer_mut(&format!("/spec{}", id.kind.template));
            let whole = whole.filter(|_| is_current).ok_or(Failure::Conflict)?;
            put_marker(whole, marker);
            template = json!({ "spec": { "containers": whole["spec"]["containers"] } });
            if resources::is_optional(resource) {
                return Ok(api.write(Method::PUT, &path, JSON, &object).await?);
            }
        }
    }
    Ok(api.write(Method::PATCH, &path, MERGE_PATCH, &body(id, uid, version, template)).await?)
}

/// A patch of the pod template, with its preconditions.
fn body(id: &WorkloadId, uid: Option<&str>, version: &str, template: Value) -> Value {
    let mut metadata = json!({ "name": id.name, "namespace": id.namespace, "resourceVersion": version });
    if let Some(uid) = uid {
        // With a UID, an apply cannot create a workload that has just been deleted.
        metadata["uid"] = uid.into();
    }
    let fields = id.kind.template.rsplit('/').filter(|field| !field.is_empty());
    json!({ "metadata": metadata, "spec": fields.fold(template, |inner, field| json!({ field: inner })) })
}
