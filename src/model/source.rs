//! A ConfigMap or Secret as lull keeps it: digests, and what its metadata asks for.

use std::time::Duration;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::common::{Name, is_default};
use super::digest::Digest;
use super::id::SourceId;
use super::owner::Provenance;
use super::time::{ManagerTime, Time};

/// A digest for each key, sorted by key.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Data(Box<[(Name, Digest)]>);

impl Data {
    pub fn get(&self, key: &str) -> Option<Digest> {
        let index = self.0.binary_search_by(|(name, _)| (**name).cmp(key)).ok()?;
        self.0.get(index).map(|(_, digest)| *digest)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Name, Digest)> {
        self.0.iter().map(|(key, digest)| (key, *digest))
    }

    /// The keys that `newer` changes, adds or removes, sorted, each with its digest here.
    pub fn replaced_by(&self, newer: &Self) -> Vec<(Name, Option<Digest>)> {
        let changed = self.iter().filter(|(key, old)| newer.get(key) != Some(*old));
        let added = newer.iter().filter(|(key, _)| self.get(key).is_none());
        let changed = changed.map(|(key, old)| (key.clone(), Some(old)));
        let mut keys: Vec<_> = changed.chain(added.map(|(key, _)| (key.clone(), None))).collect();
        keys.sort();
        keys
    }
}

impl FromIterator<(Name, Digest)> for Data {
    fn from_iter<I: IntoIterator<Item = (Name, Digest)>>(entries: I) -> Self {
        let mut entries: Vec<_> = entries.into_iter().collect();
        entries.sort();
        entries.dedup_by(|a, b| a.0 == b.0);
        Self(entries.into())
    }
}

impl Serialize for Data {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() {
            serializer.collect_map(self.iter())
        } else {
            self.0.serialize(serializer)
        }
    }
}

impl<'de> Deserialize<'de> for Data {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if !deserializer.is_human_readable() {
            return Deserialize::deserialize(deserializer).map(Self);
        }
        Ok(std::collections::BTreeMap::deserialize(deserializer)?.into_iter().collect())
    }
}

/// What a source's annotations say.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct SourceAnnotations {
    /// Reloader's `ignore`.
    #[serde(skip_serializing_if = "is_default")]
    pub ignored: bool,
    /// Reloader's `match`.
    #[serde(skip_serializing_if = "is_default")]
    pub matched: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub staged: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub soak: Option<Duration>,
    #[serde(skip_serializing_if = "is_default")]
    pub ignore_keys: Box<[Name]>,
    /// It is a Secret with the label of the Secrets Store CSI driver, which makes it from what a pod mounts.
    #[serde(skip_serializing_if = "is_default")]
    pub synced: bool,
    /// Near misses, told to the workloads that read the source.
    #[serde(skip)]
    pub problems: Box<[String]>,
}

/// One sighting of a source.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Source {
    pub id: SourceId,
    /// A digest of its UID.
    pub uid: Digest,
    pub version: Option<u64>,
    pub created: Time,
    /// The latest write by a field manager that owns data, and no earlier than `created`.
    pub written: ManagerTime,
    /// That manager; several, joined by "or", if they share the second.
    pub writer: Option<Name>,
    pub immutable: bool,
    pub data: Data,
    pub annotations: SourceAnnotations,
    pub provenance: Provenance,
}

/// What the Secrets Store CSI driver reports that one pod has mounted.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mount {
    /// A sighting of the class, whose data is the version of each mounted object.
    pub source: Source,
    /// The pod's UID.
    pub pod: Option<Name>,
    /// The pod is known to have had these versions from its start.
    pub is_first: bool,
}
