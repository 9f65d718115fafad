//! The ledger's stored form, and how it is read. No I/O.
//!
//! Each ConfigMap holds a format version and one JSON document of entries named `<sort>/<namespace>/<Kind>/<name>`.
//! Format 2 differs from format 1 in a source's history. An entry keeps its old form until it is next written.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::format_1;
use super::unknown::Skipped;
use crate::model::{CustomKind, Digest, Id, Key, Ledger, PackedMap, Settings, Time, Watermark, limits};

pub const VERSION: u32 = 2;
pub const FORMAT_KEY: &str = "format";
pub const DATA_KEY: &str = "ledger.json";

/// One ConfigMap as read.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct StoredShard {
    pub index: usize,
    /// Its resourceVersion.
    pub version: String,
    pub format: String,
    pub json: String,
}

impl StoredShard {
    pub fn is_newer(&self) -> bool {
        self.format.trim().parse::<u64>().is_ok_and(|format| format > VERSION.into())
    }
}

/// Why a ledger cannot be used. Each completes "the ledger ...".
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Flaw {
    #[error("is missing")]
    Absent,
    #[error("has format {0}, which is newer than this lull's {VERSION}")]
    Newer(String),
    #[error("is damaged (part {0} is missing or cannot be read)")]
    Damaged(usize),
    #[error("was made with another key (the key's Secret has been deleted or changed)")]
    OtherKey,
}

/// One shard's entries as text, by name.
pub(super) type Entries = PackedMap<String, Box<str>>;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Document<E> {
    /// The key's fingerprint.
    pub key: Digest,
    pub saved_at: Time,
    /// How many shards there were.
    pub shards: usize,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub watched: Option<Watermark>,
    /// In the first shard only.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub settings: Option<Box<RawValue>>,
    pub entries: E,
}

/// The bytes that an entry takes in its document.
pub(super) fn size(name: &str, json: &str) -> usize {
    name.len() + json.len() + 4
}

/// A ledger that has been read whole.
pub struct Contents {
    pub ledger: Ledger,
    /// The settings of the lull that wrote it.
    pub settings: Settings,
    pub skipped: Skipped,
    key: Digest,
    pub(super) saved_at: Time,
    /// The entries of each shard with their bytes, and the shard of each entry.
    pub(super) entries: BTreeMap<usize, (Entries, usize)>,
    pub(super) places: PackedMap<String, usize>,
    /// Shards that hold a second, older copy of an entry.
    pub(super) outdated: Vec<usize>,
}

impl Contents {
    pub fn read(shards: &[StoredShard]) -> Result<Self, Flaw> {
        if let Some(newer) = shards.iter().find(|shard| shard.is_newer()) {
            return Err(Flaw::Newer(newer.format.trim().into()));
        }
        let mut documents = Vec::new();
        for shard in shards {
            let known = matches!(shard.format.parse(), Ok(1..=VERSION)) && shard.index < limits::SHARDS;
            let document = serde_json::from_str::<Document<BTreeMap<String, &RawValue>>>(&shard.json)
                .ok()
                .filter(|_| known);
            documents.push((shard.index, document.ok_or(Flaw::Damaged(shard.index))?));
        }
        let expected = documents
            .iter()
            .map(|(index, document)| document.shards.max(index + 1))
            .max()
            .ok_or(Flaw::Absent)?;
        if let Some(missing) = (0..expected).find(|index| shards.iter().all(|shard| shard.index != *index)) {
            return Err(Flaw::Damaged(missing));
        }
        // Entries and settings name kinds that only the settings describe.
        let stored = documents.iter().filter_map(|(_, document)| document.settings.as_ref());
        for settings in stored.filter_map(|json| Skipped::default().read::<Settings>(json.get())) {
            CustomKind::register(&settings.scope.custom_kinds);
        }
        // An entry that was moving between shards at a crash is in both, and the later write is right.
        documents.sort_by_key(|(_, document)| document.saved_at);
        let key = documents.first().map(|(_, document)| document.key).unwrap_or_default();
        let mut contents = Self {
            ledger: Ledger::default(),
            settings: Settings::default(),
            skipped: Skipped::default(),
            key,
            saved_at: Time::default(),
            entries: BTreeMap::new(),
            places: PackedMap::default(),
            outdated: Vec::new(),
        };
        let mut latest = BTreeMap::new();
        for (index, document) in documents {
            if document.key != key {
                return Err(Flaw::OtherKey);
            }
            contents.saved_at = document.saved_at;
            contents.ledger.watched = document.watched.or(contents.ledger.watched);
            if let Some(json) = document.settings {
                contents.settings = contents.skipped.read(json.get()).ok_or(Flaw::Damaged(index))?;
            }
            for (name, json) in document.entries {
                contents
                    .outdated
                    .extend(latest.insert(name, (index, json.get())).map(|(earlier, _)| earlier));
            }
        }
        // In order, since a packed map is quick only at one place at a time.
        for (name, (index, json)) in latest {
            contents.insert(&name, json).ok_or(Flaw::Damaged(index))?;
            let (entries, bytes) = contents.entries.entry(index).or_default();
            *bytes += size(&name, json);
            entries.insert(name.clone(), json.into());
            contents.places.insert(name, index);
        }
        Ok(contents)
    }

    /// `None` is damage. An entry of an unknown sort or kind stays in its shard, unread.
    fn insert(&mut self, entry: &str, json: &str) -> Option<()> {
        let Self { ledger, skipped, .. } = self;
        let [sort, namespace, kind, name] = entry.splitn(4, '/').collect::<Vec<_>>().try_into().ok()?;
        match sort {
            "source" if let Some(kind) = skipped.named("kind", kind) => {
                ledger.sources.insert(Id::new(namespace, kind, name), format_1::source(json)?);
            }
            "workload" if let Some(kind) = skipped.named("kind", kind) => {
                ledger.workloads.insert(Id::new(namespace, kind, name), skipped.read(json)?);
            }
            "job" if let Some(kind) = skipped.named("kind", kind) => {
                ledger.jobs.insert(Id::new(namespace, kind, name), serde_json::from_str(json).ok()?);
            }
            "source" | "workload" | "job" => {}
            other => skipped.add("entry", other),
        }
        Some(())
    }

    /// Digests made with another key would all look like changes.
    pub fn check_key(self, key: &Key) -> Result<Self, Flaw> {
        if self.key == key.fingerprint() { Ok(self) } else { Err(Flaw::OtherKey) }
    }
}
