//! Which entry goes into which of the ledger's ConfigMaps, and in what order they are written. No I/O.
//!
//! An entry stays in the shard that it was put in, so a small cluster has one and a write touches few.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};

use super::format::{Contents, Document, Entries, StoredShard, size};
use crate::model::{
    Digest, Id, Key, Ledger, PackedMap, Refused, Settings, SourceRecord, Time, Updates, Watermark, limits,
};

/// A shard takes no new entries above this size while another can be opened, which leaves room for them to grow.
const COMFORTABLE_BYTES: usize = 192 * 1024;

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

#[derive(Clone, Copy)]
struct Move {
    from: usize,
    to: usize,
}

/// The ledger as it is to be stored.
pub struct ShardSet {
    shards: Vec<Shard>,
    /// The shard of each entry.
    places: PackedMap<String, usize>,
    most_shards: usize,
    shard_bytes: usize,
    key: Digest,
    settings: Settings,
    /// The watermark of what is stored.
    watched: Option<Watermark>,
    /// It rises with every write, whatever the clock does.
    saved_at: Time,
    /// Entries that have outgrown their shard. Each is written to its new one before the old one lets go of it.
    moves: BTreeMap<String, Move>,
    /// The entries that there is no room for. Unless its summary has been stored, each has the text that waits for room.
    refused: BTreeMap<String, Option<Box<str>>>,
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
        let (ledger, entries, places, saved_at) = contents
            .map(|contents| (contents.ledger, contents.entries, contents.places, contents.saved_at))
            .unwrap_or_default();
        for (index, (mut entries, bytes)) in entries {
            entries.rest();
            if let Some(shard) = shards.get_mut(index) {
                (shard.entries, shard.bytes) = (entries, bytes);
            }
        }
        (
            Self {
                shards,
                places,
                most_shards: limits::SHARDS,
                shard_bytes: limits::SHARD_BYTES,
                key: key.fingerprint(),
                settings: settings.clone(),
                watched: ledger.watched,
                saved_at,
                moves: BTreeMap::new(),
                refused: BTreeMap::new(),
            },
            ledger,
        )
    }

    /// The same, but it opens no more than so many shards, of this size.
    #[must_use]
    pub fn within(self, most_shards: usize, shard_bytes: usize) -> Self {
        Self { most_shards, shard_bytes, ..self }
    }

    pub fn bytes(&self) -> usize {
        self.shards.iter().map(|shard| shard.bytes).sum()
    }

    pub fn is_complete(&self) -> bool {
        self.refused.is_empty()
    }

    /// Whether the copy of every Job that is to be deleted has found room.
    pub fn has_every_job(&self) -> bool {
        !self.refused.keys().any(|name| name.starts_with("job/"))
    }

    /// The part of `mark` that is true of what is stored. It stays behind while a source's latest state has no room.
    pub fn covered(&self, mark: Watermark) -> Watermark {
        let lacks_source =
            self.refused.iter().any(|(name, unstored)| unstored.is_some() && name.starts_with("source/"));
        Watermark { outage: mark.outage, ..self.watched.filter(|_| lacks_source).unwrap_or(mark) }
    }

    /// Returns the entries for which there is newly no room.
    pub fn apply(&mut self, Updates { sources, workloads, jobs }: Updates) -> Refused {
        fn text(record: Option<impl Serialize>) -> Option<Box<str>> {
            serde_json::to_string(&record?).ok().map(Into::into)
        }
        let (mut refused, before) = (Refused::default(), self.bytes());
        for (id, record) in jobs {
            refused.workloads.extend(self.store(entry_name("job", &id), text(record), || None).then_some(id));
        }
        for (id, record) in sources {
            let summary = || {
                text(record.as_ref().map(|it| SourceRecord { history: it.history.summary(), ..it.clone() }))
            };
            refused
                .sources
                .extend(self.store(entry_name("source", &id), text(record.as_ref()), summary).then_some(id));
        }
        for (id, record) in workloads {
            refused
                .workloads
                .extend(self.store(entry_name("workload", &id), text(record), || None).then_some(id));
        }
        if self.bytes() < before {
            let unstored = self.refused.iter().filter_map(|(name, json)| Some((name.clone(), json.clone()?)));
            for (name, json) in unstored.collect::<Vec<_>>() {
                if !name.starts_with("source/") {
                    self.store(name, Some(json), || None);
                } else if self.set(&name, Some(&json)) {
                    // What waited is only its summary, so the ledger is still not complete.
                    self.refused.insert(name, None);
                }
            }
        }
        self.shards.iter_mut().for_each(|shard| shard.entries.rest());
        refused
    }

    /// Stores an entry, or else its summary. Returns whether it is news that there is no room for the whole of it.
    fn store(
        &mut self,
        name: String,
        json: Option<Box<str>>,
        summary: impl FnOnce() -> Option<Box<str>>,
    ) -> bool {
        if self.set(&name, json.as_deref()) {
            self.refused.remove(&name);
            return false;
        }
        let unstored = match summary() {
            Some(summary) => (!self.set(&name, Some(&summary))).then_some(summary),
            None => json,
        };
        self.refused.insert(name, unstored).is_none()
    }

    /// Without room it returns false, and leaves the entry's former state in place.
    fn set(&mut self, name: &str, json: Option<&str>) -> bool {
        let name = &name.to_owned();
        self.places.relieve();
        let location = self.places.get(name).copied();
        location
            .and_then(|index| self.shards.get_mut(index))
            .into_iter()
            .for_each(|shard| shard.entries.relieve());
        let old = location.and_then(|index| self.shards[index].entries.get(name));
        if old.map(AsRef::as_ref) == json {
            return true;
        }
        let freed = old.map_or(0, |old| size(name, old));
        let stored_in = self.moves.get(name).map(|moved| moved.from);
        let stored_in = stored_in.or(location.filter(|index| self.shards[*index].version.is_some()));
        let place = match json.map(|json| {
            self.place(size(name, json), location.map(|index| (index, freed)), stored_in.is_some())
        }) {
            Some(None) => return false,
            place => place.flatten(),
        };
        self.moves.remove(name);
        if let Some(shard) = location.and_then(|index| self.shards.get_mut(index)) {
            shard.entries.remove(name);
            self.places.remove(name);
            (shard.bytes, shard.dirty) = (shard.bytes - freed, true);
        }
        let Some((index, json)) = place.zip(json) else { return true };
        if index == self.shards.len() {
            self.shards.push(Shard::default());
            // The first shard's count is how a missing last one is noticed.
            self.shards[0].dirty = true;
        }
        let shard = &mut self.shards[index];
        shard.entries.insert(name.clone(), json.into());
        self.places.insert(name.clone(), index);
        (shard.bytes, shard.dirty) = (shard.bytes + size(name, json), true);
        if let Some(from) = stored_in.filter(|from| *from != index) {
            self.moves.insert(name.into(), Move { from, to: index });
        }
        true
    }

    /// The shard for an entry of this size. `old` is the shard that it is in, with the bytes that it takes there.
    fn place(&self, size: usize, old: Option<(usize, usize)>, is_stored: bool) -> Option<usize> {
        let bytes = |index: &usize| self.shards[*index].bytes;
        let stays = old.filter(|(index, freed)| bytes(index) - freed + size <= self.shard_bytes);
        // Two shards that each waited for the other could never be written.
        let candidates = || (0..self.shards.len()).filter(|index| !is_stored || !self.waits(*index));
        let further = |most| Some(self.shards.len()).filter(|count| *count < self.most_shards.min(most));
        let comfortable = COMFORTABLE_BYTES.min(self.shard_bytes);
        stays
            .map(|(index, _)| index)
            .or_else(|| candidates().find(|index| bytes(index) + size <= comfortable || bytes(index) == 0))
            .or(further(limits::FIRST_SHARDS))
            .or_else(|| {
                candidates().min_by_key(bytes).filter(|index| bytes(index) + size <= self.shard_bytes)
            })
            .or(further(limits::SHARDS))
            .filter(|_| size <= self.shard_bytes)
    }

    /// Whether a shard's stored form has the only copy of an entry that has left it.
    fn waits(&self, index: usize) -> bool {
        self.moves.values().any(|moved| moved.from == index)
    }

    /// The next shard to write: its index, the resourceVersion to replace, and its document.
    pub fn next_write(&mut self, mark: Watermark, now: Time) -> Option<(usize, Option<String>, String)> {
        let mark = self.covered(mark);
        let dirty = || self.shards.iter().enumerate().filter(|(_, shard)| shard.dirty);
        let Some((index, shard)) =
            dirty().min_by_key(|(index, shard)| shard.version.is_some().then(|| self.waits(*index)))
        else {
            self.watched = Some(mark);
            return None;
        };
        self.saved_at = now.max(Time(self.saved_at.0.saturating_add(1)));
        let entries = shard
            .entries
            .iter()
            .map(|(name, json)| Some((name, serde_json::from_str::<&RawValue>(json).ok()?)));
        let document = Document {
            key: self.key,
            saved_at: self.saved_at,
            shards: self.shards.iter().take_while(|shard| shard.version.is_some()).count().max(index + 1),
            // The new mark holds only once the last write of the batch has landed.
            watched: if dirty().count() == 1 { Some(mark) } else { self.watched },
            settings: (index == 0).then(|| to_raw_value(&self.settings).ok()).flatten(),
            entries: entries.collect::<Option<BTreeMap<_, _>>>()?,
        };
        Some((index, shard.version.clone(), serde_json::to_string(&document).ok()?))
    }

    pub fn written(&mut self, index: usize, version: Option<String>) {
        if let Some(shard) = self.shards.get_mut(index) {
            (shard.version, shard.dirty) = (version, false);
            shard.entries.rest();
        }
        self.moves.retain(|_, moved| moved.to != index);
    }

    /// Someone else has written or deleted a shard, and maybe the others.
    pub fn displaced(&mut self, index: usize, version: Option<String>) {
        self.shards.iter_mut().for_each(|shard| shard.dirty = true);
        self.shards.get_mut(index).into_iter().for_each(|shard| shard.version.clone_from(&version));
    }
}
