//! What a source's metadata alone says of when its keys were written.

use std::collections::BTreeSet;

use serde_json::Value;

use super::template::{items, text};
use crate::model::{ManagerTime, Name, Time};

/// One entry of `managedFields`.
#[derive(Clone, Debug)]
struct Entry {
    at: Time,
    manager: Name,
    keys: BTreeSet<Name>,
}

#[derive(Clone, Debug)]
pub struct Writes {
    pub namespace: Name,
    pub version: Option<u64>,
    pub created: Time,
    entries: Vec<Entry>,
}

impl Writes {
    /// Keeps nothing of the annotations, into which `kubectl apply` copies a Secret's data.
    pub fn of(object: &Value) -> Self {
        let metadata = &object["metadata"];
        let created = Time::parse(text(&metadata["creationTimestamp"])).unwrap_or_default();
        let entry = |entry: &Value| {
            let maps = ["f:data", "f:binaryData", "f:stringData"].map(|it| entry["fieldsV1"][it].as_object());
            let fields = maps.into_iter().flatten().flat_map(|map| map.keys());
            Some(Entry {
                at: Time::parse(text(&entry["time"]))?.max(created),
                manager: text(&entry["manager"]).into(),
                keys: fields.filter_map(|field| field.strip_prefix("f:")).map(Name::from).collect(),
            })
        };
        Self {
            namespace: text(&metadata["namespace"]).into(),
            version: text(&metadata["resourceVersion"]).parse().ok(),
            created,
            entries: items(&metadata["managedFields"]).iter().filter_map(entry).collect(),
        }
    }

    pub fn keys(&self) -> BTreeSet<&Name> {
        self.entries.iter().flat_map(|entry| &entry.keys).collect()
    }

    /// The latest that one of these keys, or with `None` any key, was written, and by whom. A source that is very
    /// large, or whose `managedFields` have been cleared, does not say.
    pub fn last(&self, keys: Option<&BTreeSet<Name>>) -> Option<(ManagerTime, &Name)> {
        // A key that is not there may have been removed by anyone.
        let owned = self.keys();
        let keys = keys.filter(|keys| keys.iter().all(|key| owned.contains(key)));
        let counts = |entry: &&Entry| match keys {
            Some(keys) => !entry.keys.is_disjoint(keys),
            None => !entry.keys.is_empty() || owned.is_empty(),
        };
        let latest = self.entries.iter().filter(counts).max_by_key(|entry| entry.at)?;
        Some((ManagerTime(latest.at), &latest.manager))
    }
}
