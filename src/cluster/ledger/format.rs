//! The ledger's stored form, and which entry goes into which ConfigMap. No I/O.
//!
//! Each ConfigMap holds a format version and one JSON document of entries named `<sort>/<namespace>/<Kind>/<name>`.
//! An entry stays in the shard that it was put in, so a small cluster has one and a write touches few.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::unknown::Skipped;
use crate::model::{Digest, Id, Key, Ledger, Settings, Time, Updates, Watermark, limits};

pub const VERSION: u32 = 1;
pub const FORMAT_KEY: &str = "format";
pub const DATA_KEY: &str = "ledger.json";
/// A shard takes no new entries above this size while another can be opened, which leaves room for them to grow.
const COMFORTABLE_BYTES: usize = 192 * 1024;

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

type Entries = BTreeMap<String, Box<RawValue>>;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Document<E> {
    /// The key's fingerprint.
    key: Digest,
    saved_at: Time,
    /// How many shards there were.
    shards: usize,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    watched: Option<Watermark>,
    /// In the first shard only.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    settings: Option<Box<RawValue>>,
    entries: E,
}

/// A ledger that has been read whole.
pub struct Contents {
    pub ledger: Ledger,
    /// The settings of the lull that wrote it.
    pub settings: Settings,
    pub skipped: Skipped,
    key: Digest,
    saved_at: Time,
    /// Each entry as text, with its shard.
    entries: BTreeMap<String, (usize, Box<RawValue>)>,
    /// Shards that hold a second, older copy of an entry.
    outdated: Vec<usize>,
}

impl Contents {
    pub fn read(shards: &[StoredShard]) -> Result<Self, Flaw> {
        if let Some(newer) = shards.iter().find(|shard| shard.is_newer()) {
            return Err(Flaw::Newer(newer.format.trim().into()));
        }
        let mut documents = Vec::new();
        for shard in shards {
            let known = shard.format == VERSION.to_string() && shard.index < limits::SHARDS;
            let document = serde_json::from_str::<Document<Entries>>(&shard.json).ok().filter(|_| known);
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
            outdated: Vec::new(),
        };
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
                contents.insert(&name, json.get()).ok_or(Flaw::Damaged(index))?;
                contents
                    .outdated
                    .extend(contents.entries.insert(name, (index, json)).map(|(earlier, _)| earlier));
            }
        }
        Ok(contents)
    }

    /// `None` is damage. An entry of an unknown sort or kind stays in its shard, unread.
    fn insert(&mut self, entry: &str, json: &str) -> Option<()> {
        let Self { ledger, skipped, .. } = self;
        let [sort, namespace, kind, name] = entry.splitn(4, '/').collect::<Vec<_>>().try_into().ok()?;
        match sort {
            "source" if let Some(kind) = skipped.named("kind", kind) => {
                ledger.sources.insert(Id::new(namespace, kind, name), serde_json::from_str(json).ok()?);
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

fn entry_name<K: std::fmt::Display>(sort: &str, id: &Id<K>) -> String {
    format!("{sort}/{}/{}/{}", id.namespace, id.kind, id.name)
}

#[derive(Default)]
struct Shard {
    entries: Entries,
    bytes: usize,
    /// Its resourceVersion, once it exists.
    version: Option<String>,
    dirty: bool,
}

fn size(name: &str, json: &RawValue) -> usize {
    name.len() + json.get().len() + 4
}

impl Shard {
    fn put(&mut self, name: String, json: Box<RawValue>) {
        self.bytes += size(&name, &json);
        self.entries.insert(name, json);
    }
}

#[derive(Clone, Copy)]
struct Move {
    from: usize,
    to: usize,
}

/// The ledger as it is to be stored.
pub struct ShardSet {
    shards: Vec<Shard>,
    key: Digest,
    settings: Settings,
    /// The watermark of what is stored.
    watched: Option<Watermark>,
    /// It rises with every write, whatever the clock does.
    saved_at: Time,
    /// Entries that have outgrown their shard. Each is written to its new one before the old one lets go of it.
    moves: BTreeMap<String, Move>,
    /// The entries that there is no room for.
    left_out: BTreeSet<String>,
}

impl ShardSet {
    /// Takes over the stored shards. Without `contents` they are all written afresh.
    pub fn open(
        stored: &[StoredShard],
        contents: Option<Contents>,
        key: &Key,
        settings: &Settings,
    ) -> (Self, Ledger) {
        let count = stored
            .iter()
            .map(|shard| shard.index + 1)
            .filter(|count| *count <= limits::SHARDS)
            .max()
            .unwrap_or(1);
        let shard = |index| {
            let version = stored.iter().find(|shard| shard.index == index).map(|shard| shard.version.clone());
            let stale = |contents: &Contents| {
                contents.outdated.contains(&index) || (index == 0 && contents.settings != *settings)
            };
            Shard { version, dirty: contents.as_ref().is_none_or(stale), ..Shard::default() }
        };
        let mut shards: Vec<_> = (0..count).map(shard).collect();
        let (ledger, entries, saved_at) = contents
            .map(|contents| (contents.ledger, contents.entries, contents.saved_at))
            .unwrap_or_default();
        for (name, (index, json)) in entries {
            shards.get_mut(index).into_iter().for_each(|shard| shard.put(name.clone(), json.clone()));
        }
        (
            Self {
                shards,
                key: key.fingerprint(),
                settings: settings.clone(),
                watched: ledger.watched,
                saved_at,
                moves: BTreeMap::new(),
                left_out: BTreeSet::new(),
            },
            ledger,
        )
    }

    pub fn bytes(&self) -> usize {
        self.shards.iter().map(|shard| shard.bytes).sum()
    }

    pub fn is_complete(&self) -> bool {
        self.left_out.is_empty()
    }

    /// Whether the copy of every Job that is to be deleted has found room.
    pub fn has_every_job(&self) -> bool {
        !self.left_out.iter().any(|name| name.starts_with("job/"))
    }

    /// Returns the names of the entries for which there is newly no room.
    pub fn apply(&mut self, updates: Updates) -> Vec<String> {
        fn texts<K: std::fmt::Display, V: Serialize>(
            sort: &str,
            entries: Vec<(Id<K>, Option<V>)>,
        ) -> impl Iterator<Item = (String, Option<Box<RawValue>>)> {
            entries.into_iter().map(move |(id, value)| {
                (entry_name(sort, &id), value.and_then(|value| serde_json::value::to_raw_value(&value).ok()))
            })
        }
        let all = texts("job", updates.jobs)
            .chain(texts("source", updates.sources))
            .chain(texts("workload", updates.workloads));
        let mut refused = Vec::new();
        for (name, json) in all {
            if self.set(&name, json) {
                self.left_out.remove(&name);
            } else if self.left_out.insert(name.clone()) {
                refused.push(name);
            }
        }
        refused
    }

    fn set(&mut self, name: &str, json: Option<Box<RawValue>>) -> bool {
        let location = self.shards.iter().position(|shard| shard.entries.contains_key(name));
        if let Some(shard) = location.and_then(|index| self.shards.get_mut(index)) {
            if shard.entries.get(name).map(|old| old.get()) == json.as_deref().map(RawValue::get) {
                return true;
            }
            shard.bytes -= shard.entries.remove(name).map_or(0, |old| size(name, &old));
            shard.dirty = true;
        }
        let stored_in = self.moves.remove(name).map(|moved| moved.from);
        let stored_in = stored_in.or(location.filter(|index| self.shards[*index].version.is_some()));
        let Some(json) = json else { return true };
        let size = size(name, &json);
        let fits = |limit: usize| move |shard: &Shard| shard.bytes + size <= limit;
        // Two shards that each waited for the other could never be written.
        let candidates = || (0..self.shards.len()).filter(|index| stored_in.is_none() || !self.waits(*index));
        let comfortable = || {
            candidates()
                .find(|index| fits(COMFORTABLE_BYTES)(&self.shards[*index]) || self.shards[*index].bytes == 0)
        };
        let unopened = || Some(self.shards.len()).filter(|count| *count < limits::SHARDS);
        let emptiest = || {
            candidates()
                .min_by_key(|index| self.shards[*index].bytes)
                .filter(|index| fits(limits::SHARD_BYTES)(&self.shards[*index]))
        };
        let stays = location.filter(|index| fits(limits::SHARD_BYTES)(&self.shards[*index]));
        let Some(index) = stays
            .or_else(comfortable)
            .or_else(unopened)
            .or_else(emptiest)
            .filter(|_| size <= limits::SHARD_BYTES)
        else {
            return false;
        };
        if index == self.shards.len() {
            self.shards.push(Shard::default());
            // The first shard's count is how a missing last one is noticed.
            self.shards[0].dirty = true;
        }
        let shard = &mut self.shards[index];
        shard.put(name.into(), json);
        shard.dirty = true;
        if let Some(from) = stored_in.filter(|from| *from != index) {
            self.moves.insert(name.into(), Move { from, to: index });
        }
        true
    }

    /// Whether a shard's stored form has the only copy of an entry that has left it.
    fn waits(&self, index: usize) -> bool {
        self.moves.values().any(|moved| moved.from == index)
    }

    /// The next shard to write: its index, the resourceVersion to replace, and its document.
    pub fn next_write(&mut self, mark: Watermark, now: Time) -> Option<(usize, Option<String>, String)> {
        let dirty = || self.shards.iter().enumerate().filter(|(_, shard)| shard.dirty);
        let Some((index, shard)) =
            dirty().min_by_key(|(index, shard)| shard.version.is_some().then(|| self.waits(*index)))
        else {
            self.watched = Some(mark);
            return None;
        };
        self.saved_at = now.max(Time(self.saved_at.0.saturating_add(1)));
        let document = Document {
            key: self.key,
            saved_at: self.saved_at,
            shards: self.shards.iter().take_while(|shard| shard.version.is_some()).count().max(index + 1),
            // The new mark holds only once the last write of the batch has landed.
            watched: if dirty().count() == 1 { Some(mark) } else { self.watched },
            settings: (index == 0).then(|| serde_json::value::to_raw_value(&self.settings).ok()).flatten(),
            entries: &shard.entries,
        };
        Some((index, shard.version.clone(), serde_json::to_string(&document).ok()?))
    }

    pub fn written(&mut self, index: usize, version: Option<String>) {
        if let Some(shard) = self.shards.get_mut(index) {
            (shard.version, shard.dirty) = (version, false);
        }
        self.moves.retain(|_, moved| moved.to != index);
    }

    /// Someone else has written or deleted a shard, and maybe the others.
    pub fn displaced(&mut self, index: usize, version: Option<String>) {
        self.shards.iter_mut().for_each(|shard| shard.dirty = true);
        self.shards.get_mut(index).into_iter().for_each(|shard| shard.version.clone_from(&version));
    }
}
