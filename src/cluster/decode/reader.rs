//! Any pod as the reader of a source, whatever owns it. What it reads comes from its own spec, not from a template.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use strum::Display;

use super::decoder::Error;
use super::template::{self, items, text};
use crate::model::{Name, Pod, Route, SourceId, SourceKind, Use, WorkloadKind};

/// How a value reaches a container.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Display)]
#[serde(rename_all = "camelCase")]
#[strum(serialize_all = "camelCase")]
pub enum Way {
    Env,
    /// Its files follow the source, but the app may have read them only at its start.
    Volume,
    /// A part of a volume, which keeps its content until the container starts again.
    SubPath,
}

/// The keys that a pod reads in one way.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Access {
    pub way: Way,
    /// `None` is every key.
    pub keys: Option<BTreeSet<Name>>,
}

/// An entry of `ownerReferences`.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct OwnerRef {
    pub api_version: String,
    pub kind: String,
    pub name: String,
    pub uid: String,
}

impl OwnerRef {
    /// An object's controller or, without one, its first owner.
    pub fn of(object: &Value) -> Option<Self> {
        let owners = items(&object["metadata"]["ownerReferences"]);
        Self::deserialize(owners.iter().find(|owner| owner["controller"] == true).or(owners.first())?).ok()
    }
}

/// One pod, and what it reads of one source.
#[derive(Clone, Debug)]
pub struct Reader {
    pub source: SourceId,
    pub pod: Pod,
    pub owner: Option<OwnerRef>,
    /// It has a node, so its kubelet may have read the source.
    pub placed: bool,
    pub uses: Vec<Use>,
    pub accesses: Vec<Access>,
    pub routes: Vec<Route>,
}

impl Reader {
    /// A pod as the reader of each source that is `wanted`. One that has finished holds nothing.
    pub fn all(json: &str, wanted: impl Fn(SourceKind, &str) -> bool) -> Result<Vec<Self>, Error> {
        let mut object: Value = serde_json::from_str(json)?;
        if matches!(text(&object["status"]["phase"]), "Succeeded" | "Failed") {
            return Ok(Vec::new());
        }
        let Some(mut spec) = object.get_mut("spec").map(Value::take).filter(Value::is_object) else {
            return Ok(Vec::new());
        };
        // What `kubectl debug` has added can hold a value like any other container.
        let debuggers = items(&spec["ephemeralContainers"]).to_vec();
        spec["initContainers"] = items(&spec["initContainers"]).iter().chain(&debuggers).cloned().collect();
        let mut references = template::references(&spec);
        references.retain(|reference| wanted(reference.kind, &reference.name));
        let decoded = (!references.is_empty()).then(|| super::pod(WorkloadKind::DEPLOYMENT, json));
        let Some(mut pod) = decoded.transpose()?.flatten().map(|owned| owned.pod) else {
            return Ok(Vec::new());
        };
        if !debuggers.is_empty() {
            // Their starts are not among those that the pod's times cover.
            pod.last_start = None;
        }
        let routes = template::routes(&spec);
        let readers = references.into_iter().map(|reference| Self {
            accesses: accesses(&spec, reference.kind, &reference.name),
            routes: routes
                .iter()
                .filter(|it| (it.kind, &it.source) == (reference.kind, &reference.name))
                .cloned()
                .collect(),
            source: SourceId::new(text(&object["metadata"]["namespace"]), reference.kind, reference.name),
            placed: !text(&spec["nodeName"]).is_empty() || pod.first_start.is_some(),
            pod: pod.clone(),
            owner: OwnerRef::of(&object),
            uses: reference.uses,
        });
        Ok(readers.collect())
    }

    /// The same pod as the reader of one key, if it is that.
    pub fn narrowed(mut self, key: &Name) -> Option<Self> {
        self.accesses.retain(|access| access.keys.as_ref().is_none_or(|keys| keys.contains(key)));
        self.routes.retain(|route| route.takes(key));
        self.uses.retain(|usage| usage.all || usage.keys.contains(key));
        self.uses.iter_mut().for_each(|usage| (usage.all, usage.keys) = (false, vec![key.clone()]));
        (!self.uses.is_empty()).then_some(self)
    }

    /// The keys that it reads. `None` is every key.
    pub fn keys(&self) -> Option<BTreeSet<Name>> {
        Use::keys_of(&self.uses)
    }
}

fn accesses(spec: &Value, kind: SourceKind, name: &str) -> Vec<Access> {
    let containers = items(&spec["containers"]).iter().chain(items(&spec["initContainers"]));
    let reads = containers.flat_map(|container| template::reads(spec, container));
    let mut by_way = BTreeMap::new();
    for read in reads.filter(|read| (read.kind, read.name) == (kind, name)) {
        let way = match read.mount {
            None => Way::Env,
            Some(_) if read.is_sub_path() => Way::SubPath,
            Some(_) => Way::Volume,
        };
        let named = if read.keys.is_empty() { Vec::from_iter(read.file) } else { read.keys };
        let keys = by_way.entry(way).or_insert(Some(BTreeSet::new()));
        keys.take_if(|_| named.is_empty());
        keys.iter_mut().for_each(|keys| keys.extend(named.iter().copied().map(Name::from)));
    }
    by_way.into_iter().map(|(way, keys)| Access { way, keys }).collect()
}
