//! What a pod reads from ConfigMaps and Secrets. This shares no code with lull, so that it can judge lull.

use std::collections::{BTreeMap, BTreeSet};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use crate::{Api, ApiError, CONFIG_MAP, Kind, Object, SECRET, api::Verb, items, text};

/// One value that a pod has read.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Reading {
    /// `secret/db` or `configmap/settings`.
    pub source: String,
    pub key: String,
    /// Bytes that are not UTF-8 are escaped.
    pub value: String,
    /// An init container does not read again when the pod's other containers restart.
    pub by_init_container: bool,
}

/// Sources as the API server returned them, by their `secret/db` names.
pub(super) type Sources = BTreeMap<String, Value>;

/// One place in a pod's spec that names a source.
#[derive(Clone, Debug)]
pub(super) struct Reference {
    source: Object,
    /// Empty for all keys.
    keys: Vec<String>,
    optional: bool,
    by_init_container: bool,
}

pub(super) fn references(pod: &Value) -> Vec<Reference> {
    let mut found = Vec::new();
    let mut add = |kind: Kind, reference: &Value, by_init_container: bool| {
        let Some(name) = reference["name"].as_str().or(reference["secretName"].as_str()) else { return };
        let keyed = items(&reference["items"]).iter().chain([reference]);
        found.push(Reference {
            source: Object::new(kind, text(&pod["metadata"]["namespace"]), name),
            keys: keyed.filter_map(|item| Some(item["key"].as_str()?.to_owned())).collect(),
            optional: reference["optional"] == true,
            by_init_container,
        });
    };
    for (list, init) in [("initContainers", true), ("containers", false)] {
        for container in items(&pod["spec"][list]) {
            for variable in items(&container["env"]) {
                add(SECRET, &variable["valueFrom"]["secretKeyRef"], init);
                add(CONFIG_MAP, &variable["valueFrom"]["configMapKeyRef"], init);
            }
            for all in items(&container["envFrom"]) {
                add(SECRET, &all["secretRef"], init);
                add(CONFIG_MAP, &all["configMapRef"], init);
            }
        }
    }
    for volume in items(&pod["spec"]["volumes"]) {
        for part in items(&volume["projected"]["sources"]).iter().chain([volume]) {
            add(SECRET, &part["secret"], false);
            add(CONFIG_MAP, &part["configMap"], false);
        }
    }
    found
}

/// Adds each referenced source that `sources` lacks, by a live read. One that does not exist becomes `null`.
pub(super) async fn fetch(
    api: &Api,
    references: &[Reference],
    sources: &mut Sources,
) -> Result<(), ApiError> {
    for Reference { source, .. } in references {
        if let std::collections::btree_map::Entry::Vacant(entry) = sources.entry(source.to_string()) {
            entry.insert(match api.send(Verb::Get, &source.path(), &Value::Null).await {
                Err(ApiError { code: 404, .. }) => Value::Null,
                other => other?,
            });
        }
    }
    Ok(())
}

/// Keeps only the sources that `references` name.
pub(super) fn keep_referenced(references: &[Reference], sources: &mut Sources) {
    sources.retain(|name, _| references.iter().any(|reference| reference.source.to_string() == *name));
}

/// What a pod would read, or the required source or key that is missing.
pub(super) fn read(references: &[Reference], sources: &Sources) -> Result<BTreeSet<Reading>, String> {
    let mut readings = BTreeSet::new();
    for Reference { source, keys, optional, by_init_container } in references {
        let object = &sources[&source.to_string()];
        let mut data = data(source.kind, object);
        if !optional {
            if object.is_null() {
                return Err(format!("{source} not found"));
            }
            if let Some(key) = keys.iter().find(|key| !data.contains_key(*key)) {
                return Err(format!("couldn't find key {key} in {source}"));
            }
        }
        data.retain(|key, _| keys.is_empty() || keys.contains(key));
        readings.extend(data.into_iter().map(|(key, value)| Reading {
            source: source.to_string(),
            key,
            value,
            by_init_container: *by_init_container,
        }));
    }
    Ok(readings)
}

/// The decoded keys and values of a ConfigMap or Secret.
pub fn data(kind: Kind, source: &Value) -> BTreeMap<String, String> {
    let mut data = BTreeMap::new();
    for (field, is_encoded) in [("data", kind == SECRET), ("binaryData", true)] {
        for (key, value) in source[field].as_object().into_iter().flatten() {
            let bytes = if is_encoded {
                BASE64_STANDARD.decode(text(value)).expect("base64")
            } else {
                text(value).into()
            };
            let value =
                String::from_utf8(bytes).unwrap_or_else(|raw| raw.as_bytes().escape_ascii().to_string());
            data.insert(key.clone(), value);
        }
    }
    data
}
