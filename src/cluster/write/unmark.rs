//! Taking back an aborted restart. With the markers of its stable revision, an Argo Rollout's template is that
//! revision's again, and its controller returns to it without a step or a new pod.

use http::Method;
use serde_json::{Value, json};

use super::template::child;
use crate::cluster::api::{Api, Error, JSON_PATCH};
use crate::cluster::resources::Path;
use crate::model::{CONFIG_HASH, LAST_RELOADED_FROM, MARKER_VARIABLE_PREFIX, WorkloadId};

/// The template of one of the workload's ReplicaSets, or null if that has gone.
pub(super) async fn revision(
    api: &Api,
    id: &WorkloadId,
    uid: &str,
    hash: Option<&str>,
) -> Result<Value, Error> {
    let Some((row, hash)) = id.kind.pods.zip(hash) else { return Ok(Value::Null) };
    let path = Path::collection("apps/v1", "replicasets", Some(&id.namespace));
    let sets = api
        .list_values(&path.with("labelSelector", &format!("{}={hash}", row.revision_label)), false)
        .await?;
    let own = sets.into_iter().find(|set| set["metadata"]["ownerReferences"][0]["uid"] == uid);
    Ok(own.map(|set| set["spec"]["template"].clone()).unwrap_or_default())
}

pub(super) async fn write(
    api: &Api,
    target: &WorkloadId,
    version: &str,
    stable: &Value,
) -> Result<(), Error> {
    let (path, pointer) = (Path::workload(target), format!("/spec{}", target.kind.template));
    let mut template = api.get_value(&path).await?.pointer_mut(&pointer).map(Value::take).unwrap_or_default();
    copy_markers(stable, &mut template);
    let patch = json!([
        { "op": "replace", "path": "/metadata/resourceVersion", "value": version },
        { "op": "replace", "path": pointer, "value": template },
    ]);
    api.write(Method::PATCH, &path, JSON_PATCH, &patch).await.map(drop)
}

/// Gives a template exactly the markers that another has.
fn copy_markers(from: &Value, to: &mut Value) {
    for part in ["annotations", "labels"] {
        let Some(metadata) = child(to, "metadata").and_then(Value::as_object_mut) else { return };
        let mut map = metadata.get(part).and_then(Value::as_object).cloned().unwrap_or_default();
        for key in [CONFIG_HASH, LAST_RELOADED_FROM] {
            match from["metadata"][part].get(key) {
                Some(value) => map.insert(key.into(), value.clone()),
                None => map.remove(key),
            };
        }
        if map.is_empty() {
            metadata.remove(part)
        } else {
            metadata.insert(part.into(), map.into())
        };
    }
    let is_marker =
        |variable: &Value| variable["name"].as_str().is_some_and(|it| it.starts_with(MARKER_VARIABLE_PREFIX));
    let containers = to.pointer_mut("/spec/containers").and_then(Value::as_array_mut).into_iter().flatten();
    for container in containers {
        let mut others = from["spec"]["containers"].as_array().into_iter().flatten();
        let theirs = others.find(|it| it["name"] == container["name"]).and_then(|it| it["env"].as_array());
        let Some(env) = container.get_mut("env").and_then(Value::as_array_mut) else { continue };
        env.retain(|variable| !is_marker(variable));
        // The order of the variables is part of the revision's hash.
        for (place, variable) in theirs.into_iter().flatten().enumerate().filter(|(_, it)| is_marker(it)) {
            env.insert(place.min(env.len()), variable.clone());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_template_gets_the_stable_markers_in_their_places_and_keeps_all_else() {
        let template = |image: &str, metadata: Value, env: Value| json!({"metadata": metadata, "spec": {"containers": [{"name": "app", "image": image, "env": env}]}});
        let marker = |value: &str| json!({"name": "STAKATER_DB_SECRET", "value": value});
        let (own, env) = (json!({"name": "A"}), json!([marker("old"), {"name": "A"}]));
        let stable = template("app:1", json!({"labels": {"hash": "h", CONFIG_HASH: "old"}}), env.clone());
        let metadata = json!({"labels": {"app": "web"}, "annotations": {CONFIG_HASH: "new"}});
        let mut marked = template("app:2", metadata, json!([own, marker("new")]));

        copy_markers(&stable, &mut marked);
        assert_eq!(marked, template("app:2", json!({"labels": {"app": "web", CONFIG_HASH: "old"}}), env));
        copy_markers(&Value::Null, &mut marked);
        assert_eq!(marked, template("app:2", json!({"labels": {"app": "web"}}), json!([own])));
    }
}
