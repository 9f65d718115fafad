//! Every source in scope, with its history and who follows it.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::watch_health::{Epoch, WatchHealth};
use crate::model::{
    ChangeSeq, History, Name, Provenance, Sighting, Source, SourceAnnotations, SourceId, SourceKind,
    SourceRecord, Time, Watermark,
};
use crate::policy::subscription::Sources;
use crate::protocol::{Resource, WatchId};

/// How long a deleted source that nothing follows is remembered, in case it comes back or gets a reader.
const TOMBSTONE: Duration = Duration::from_secs(3600);
/// A term that begins with no ledger keeps the changes of this long, since they may have come during the election.
const ELECTION: Duration = Duration::from_secs(30);

/// What the last sighting showed beside the data.
#[derive(Clone, Debug)]
struct Seen {
    version: Option<u64>,
    created: Time,
    writer: Option<Name>,
    provenance: Provenance,
}

#[derive(Clone, Debug, Default)]
struct Entry {
    record: SourceRecord,
    /// `None` while it is known only from the ledger.
    seen: Option<Seen>,
    epoch: Epoch,
    readers: u32,
    /// It came from the ledger, and stays there until every workload has had the chance to claim it.
    inherited: bool,
    /// The ledger is ahead of this replica's watch, whose events up to here are old news.
    floor: Option<u64>,
}

/// What a sighting changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum News {
    Nothing,
    /// It is new to lull, or its annotations changed.
    Listing,
    /// Its history has a new change.
    Change,
}

#[derive(Default)]
pub(super) struct SourceIndex {
    entries: BTreeMap<SourceId, Box<Entry>>,
    dirty: BTreeSet<SourceId>,
    seq: ChangeSeq,
    /// Every source is stored, followed or not.
    keep_all: bool,
}

impl Sources for SourceIndex {
    fn starting_at(&self, first: &SourceId) -> impl Iterator<Item = (&SourceId, &SourceRecord)> {
        self.entries.range(first..).map(|(id, entry)| (id, &entry.record))
    }
}

impl SourceIndex {
    pub fn new(keep_all: bool) -> Self {
        Self { keep_all, ..Self::default() }
    }

    /// No change that lull knows of comes after this one.
    pub fn seq(&self) -> ChangeSeq {
        self.seq
    }

    fn next_seq(&mut self, now: Time) -> ChangeSeq {
        self.seq = self.seq.next(now);
        self.seq
    }

    pub fn provenance(&self, id: &SourceId) -> Option<&Provenance> {
        self.entries.get(id)?.seen.as_ref().map(|seen| &seen.provenance)
    }

    pub fn observe(&mut self, source: Source, sighting: Sighting, epoch: Epoch, now: Time) -> News {
        let seq = self.next_seq(now);
        let mut news = News::Nothing;
        let entry = self.entries.entry(source.id.clone()).or_insert_with(|| {
            let history = History::first(&source, sighting, seq);
            news = if history.changes.is_empty() { News::Listing } else { News::Change };
            Box::new(Entry {
                record: SourceRecord { history, annotations: source.annotations.clone() },
                ..Entry::default()
            })
        });
        entry.epoch = epoch;
        if sighting == Sighting::Live
            && entry.floor.zip(source.version).is_some_and(|(floor, own)| own <= floor)
        {
            return News::Nothing;
        }
        let (record, written) = (&mut entry.record, source.written);
        let moved = record.history.written < written;
        if news == News::Nothing && record.history.observe(&source, sighting, now, seq) {
            news = News::Change;
        } else if record.annotations != source.annotations {
            news = News::Listing;
        }
        let Source { id, version, created, writer, provenance, annotations, .. } = source;
        record.annotations = annotations;
        (entry.seen, entry.floor) = (Some(Seen { version, created, writer, provenance }), None);
        if (news != News::Nothing || moved) && (entry.readers > 0 || entry.inherited || self.keep_all) {
            self.dirty.insert(id);
        }
        news
    }

    /// Takes a source's data as it is, with no change recorded.
    pub fn rebase(&mut self, source: &Source) {
        self.edit(&source.id, |record| record.history.data = source.data.clone());
    }

    pub fn set_annotations(&mut self, id: &SourceId, annotations: SourceAnnotations) {
        self.edit(id, |record| record.annotations = annotations);
    }

    fn edit(&mut self, id: &SourceId, change: impl FnOnce(&mut SourceRecord)) {
        if let Some(entry) = self.entries.get_mut(id) {
            change(&mut entry.record);
            self.dirty.insert(id.clone());
        }
    }

    pub fn delete(&mut self, id: &SourceId, version: Option<u64>, sighting: Sighting, now: Time) -> News {
        let seq = self.next_seq(now);
        let Some(entry) = self.entries.get_mut(id) else { return News::Nothing };
        let old_news =
            sighting == Sighting::Live && entry.floor.zip(version).is_some_and(|(floor, own)| own <= floor);
        if old_news || !entry.record.history.delete(version, sighting, now, seq) {
            return News::Nothing;
        }
        self.dirty.insert(id.clone());
        News::Change
    }

    /// The sources of one watch that have not been seen since `epoch` began.
    pub fn unseen(&self, watch: &WatchId, kind: SourceKind, epoch: Epoch) -> Vec<SourceId> {
        let first = SourceId::new(watch.namespace.clone().unwrap_or_default(), kind, "");
        let in_feed = self.entries.range(first..).take_while(|(id, _)| watch.covers(&id.namespace));
        in_feed
            .filter(|(id, entry)| id.kind == kind && entry.epoch < epoch)
            .map(|(id, _)| id.clone())
            .collect()
    }

    pub fn forget(&mut self, id: &SourceId) {
        self.entries.remove(id);
        self.dirty.insert(id.clone());
    }

    /// Moves one workload's claims from one sorted list of sources to another.
    pub fn refollow(&mut self, old: &[SourceId], new: &[SourceId]) {
        let only = |these: &'_ [SourceId], those: &[SourceId]| -> Vec<SourceId> {
            these.iter().filter(|id| those.binary_search(id).is_err()).cloned().collect()
        };
        for (ids, step) in [(only(old, new), -1), (only(new, old), 1)] {
            for id in ids {
                let Some(entry) = self.entries.get_mut(&id) else { continue };
                let followed = entry.readers > 0;
                entry.readers = entry.readers.saturating_add_signed(step);
                if followed != (entry.readers > 0) {
                    self.dirty.insert(id);
                }
            }
        }
    }

    /// Puts the ledger's histories in place of this replica's own, and brings each up to what the watch shows.
    /// `seq` is the highest in the ledger. Returns the sources that have changed since it was written.
    pub fn inherit(
        &mut self,
        stored: BTreeMap<SourceId, SourceRecord>,
        mark: Option<Watermark>,
        seq: ChangeSeq,
        watches: &WatchHealth,
        now: Time,
    ) -> Vec<SourceId> {
        self.seq = self.seq.max(seq);
        let seq = self.next_seq(now);
        let recent = ChangeSeq::at(now - ELECTION);
        for (id, entry) in self.entries.iter_mut().filter(|(id, _)| !stored.contains_key(id)) {
            if mark.is_none() {
                // What was done about older changes is lost, so they must not count again.
                entry.record.history.changes.retain(|change| change.seq >= recent);
            }
            // No finding in the ledger has taken these changes into account.
            entry.record.history.changes.iter_mut().for_each(|change| change.seq = seq);
            if entry.readers > 0 || self.keep_all {
                self.dirty.insert(id.clone());
            }
        }
        let mut changed = Vec::new();
        for (id, record) in stored {
            let entry = self.entries.entry(id.clone()).or_default();
            let own = std::mem::replace(&mut entry.record, record);
            (entry.inherited, entry.floor) = (true, None);
            let ledger_version = entry.record.history.changes.last().and_then(|change| change.at.by);
            let (epoch, sighting) = (entry.epoch, Sighting::Listed(mark));
            let own_version = match own.history.deleted {
                true => own.history.changes.last().and_then(|deletion| deletion.at.by),
                false => entry.seen.as_ref().and_then(|seen| seen.version),
            };
            let lags = own_version.zip(ledger_version).is_some_and(|(own, ledger)| own < ledger)
                && entry.record.history.written >= own.history.written
                && mark.is_some_and(|mark| now.since(mark.at) < TOMBSTONE);
            let news = match entry.seen.clone() {
                // Mounts are not one object with one version; they are compared as a whole afterwards.
                _ if id.kind == SourceKind::SecretProviderClass => News::Nothing,
                _ if lags => {
                    entry.floor = ledger_version;
                    News::Nothing
                }
                Some(seen) if !own.history.deleted => {
                    let History { data, written, immutable, .. } = own.history;
                    let Seen { version, created, writer, provenance } = seen;
                    let (id, annotations) = (id.clone(), own.annotations);
                    let source = Source {
                        id,
                        version,
                        created,
                        written,
                        writer,
                        immutable,
                        data,
                        annotations,
                        provenance,
                    };
                    self.observe(source, sighting, epoch, now)
                }
                _ if watches.is_current(Resource::Source(id.kind), &id.namespace) => {
                    self.delete(&id, None, sighting, now)
                }
                _ => News::Nothing,
            };
            if news == News::Change {
                changed.push(id);
            }
        }
        changed
    }

    /// Drops what nothing needs any more. `in_sight` tells the namespaces whose workloads have all been decided.
    pub fn sweep(&mut self, in_use: impl Fn(&SourceId) -> bool, in_sight: impl Fn(&str) -> bool, now: Time) {
        self.entries.retain(|id, entry| {
            if entry.inherited && !in_sight(&id.namespace) {
                return true;
            }
            let history = &entry.record.history;
            let long_gone =
                history.deleted && history.changes.last().is_none_or(|last| last.at.latest + TOMBSTONE < now);
            let exists = if id.kind == SourceKind::SecretProviderClass {
                in_use(id)
            } else {
                entry.seen.is_some() && !long_gone
            };
            let keep = entry.readers > 0 || exists;
            if (std::mem::take(&mut entry.inherited) && entry.readers == 0) || !keep {
                self.dirty.insert(id.clone());
            }
            keep
        });
    }

    pub fn discard_updates(&mut self) {
        self.dirty.clear();
    }

    pub fn take_updates(&mut self) -> Vec<(SourceId, Option<SourceRecord>)> {
        let stored = |id: SourceId| {
            let entry =
                self.entries.get(&id).filter(|entry| entry.readers > 0 || entry.inherited || self.keep_all);
            (id, entry.map(|entry| entry.record.clone()))
        };
        std::mem::take(&mut self.dirty).into_iter().map(stored).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn id(namespace: &str) -> SourceId {
        SourceId::new(namespace, SourceKind::Secret, "db")
    }

    #[test]
    fn a_term_without_a_ledger_keeps_only_the_changes_of_its_election() {
        let (mut index, now) = (SourceIndex::default(), Time::from_seconds(1000));
        for (namespace, at) in [("old", now - ELECTION * 2), ("new", now)] {
            index.entries.insert(id(namespace), Box::default());
            index.delete(&id(namespace), None, Sighting::Live, at);
        }
        index.inherit(BTreeMap::new(), None, ChangeSeq(0), &WatchHealth::default(), now);
        let changes = |namespace| index.find(&id(namespace)).unwrap().history.changes.len();
        assert_eq!((changes("old"), changes("new")), (0, 1));
    }

    #[test]
    fn a_sweep_spares_the_ledgers_entries_of_a_namespace_that_is_out_of_sight() {
        let mut index = SourceIndex::default();
        let stored = ["seen", "hidden"].map(|namespace| (id(namespace), SourceRecord::default()));
        index.inherit(stored.into(), None, ChangeSeq(0), &WatchHealth::default(), Time(1));
        index.sweep(|_| false, |namespace| namespace == "seen", Time(2));
        assert_eq!(index.entries.keys().collect::<Vec<_>>(), [&id("hidden")]);
    }
}
