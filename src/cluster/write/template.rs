//! Edits to a pod template that is written back whole.

use serde_json::{Value, json};

use crate::model::CONFIG_HASH;
use crate::protocol::Marker;

/// The map under `key`, made if it is not there. `None` if `parent` is not a map.
pub(super) fn child<'a>(parent: &'a mut Value, key: &str) -> Option<&'a mut Value> {
    let child = parent.as_object_mut()?.entry(key).or_insert(Value::Null);
    if !child.is_object() {
        *child = json!({});
    }
    Some(child)
}

/// Adds a marker to a whole pod template.
pub(super) fn put_marker(template: &mut Value, marker: &Marker) {
    match marker {
        Marker::Annotation { key, value } => put_metadata(template, "annotations", key, value),
        Marker::Label(value) => put_metadata(template, "labels", CONFIG_HASH, value),
        Marker::Variable { container, name, value } => {
            let mut containers =
                template.pointer_mut("/spec/containers").and_then(Value::as_array_mut).into_iter().flatten();
            if let Some(container) = containers.find(|candidate| candidate["name"] == **container) {
                let mut env = container["env"].as_array().cloned().unwrap_or_default();
                env.retain(|variable| variable["name"] != *name);
                env.push(json!({ "name": name, "value": value }));
                container["env"] = env.into();
            }
        }
    }
}

fn put_metadata(template: &mut Value, map: &str, key: &str, value: &str) {
    if let Some(map) = child(template, "metadata").and_then(|metadata| child(metadata, map)) {
        map[key] = value.into();
    }
}
