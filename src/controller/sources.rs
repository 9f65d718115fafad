//! Every source in scope, with its history and who follows it.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::watch_health::{Epoch, WatchHealth};
use crate::model::{
    ChangeSeq, History, Name, Outage, Provenance, Settings, Source, SourceAnnotations, SourceId, SourceKind,
    SourceRecord, Time, Watermark,
};
use crate::policy::recording;
use crate::policy::recording::{Recording, Sighting};
use crate::policy::subscription::Sources;
use crate::protocol::{Resource, WatchId};

/// How long a deleted source that nothing follows is remembered, in case it comes back or gets a reader.
const TOMBSTONE: Duration = Duration::from_secs(3600);
/// How late a live watch can deliver an event: a dead connection takes about a minute to notice.
const WATCH_LAG: Duration = Duration::from_secs(70);
/// A term that begins with no ledger keeps the changes of this long, since they may have come during the election.
const ELECTION: Duration = Duration::from_secs(30);

/// What the last sighting showed beside the data.
#[derive(Clone, Debug)]
struct Seen {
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
    /// Every change up to here that the ledger needs has been handed to it.
    stored: ChangeSeq,
}

impl Entry {
    fn is_old_news(&self, sighting: Sighting, version: Option<u64>) -> bool {
        sighting == Sighting::Live && version.is_some() && version <= self.floor
    }

    fn is_stored(&self, keep_all: bool) -> bool {
        self.readers > 0 || self.inherited || keep_all
    }

    fn is_long_gone(&self, now: Time) -> bool {
        let History { deleted, past, .. } = &self.record.history;
        *deleted && past.last().is_none_or(|last| last.end.bounds.latest + TOMBSTONE < now)
    }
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
    /// The entries to write or drop, and those to write if their new changes matter to a follower.
    dirty: BTreeSet<SourceId>,
    changed: BTreeSet<SourceId>,
    outage: Option<Outage>,
    selective: bool,
    seq: ChangeSeq,
    /// Every source is stored, followed or not.
    keep_all: bool,
}

impl Sources for SourceIndex {
    fn starting_at(&self, first: SourceId) -> impl Iterator<Item = (&SourceId, &SourceRecord)> {
        self.entries.range(first..).map(|(id, entry)| (id, &entry.record))
    }
}

impl SourceIndex {
    pub fn new(settings: &Settings) -> Self {
        Self {
            keep_all: settings.webhook_only,
            selective: settings.scope.source_selector.is_some(),
            ..Self::default()
        }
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

    pub fn outage(&self) -> Option<Outage> {
        self.outage
    }

    /// Takes in an outage. One that begins before the kubelets have caught up with the last prolongs that.
    pub fn note_outage(&mut self, outage: Outage, now: Time) {
        let joined = self.outage.filter(|last| outage.from <= last.until && last.from <= outage.until);
        let outage = joined.map_or(outage, |last| Outage {
            from: last.from.min(outage.from),
            until: last.until.max(outage.until),
        });
        self.outage = self.outage.into_iter().chain([outage]).max_by_key(|it| it.until);
        let seq = self.next_seq(now);
        for (id, entry) in &mut self.entries {
            if recording::note_outage(&mut entry.record.history, outage, seq) {
                self.changed.insert(id.clone());
            }
        }
    }

    fn recording(&mut self, sighting: Sighting, now: Time) -> Recording {
        Recording { sighting, now, seq: self.next_seq(now), selective: self.selective }
    }

    /// Notes that a source's history has a new change.
    fn record_change(&mut self, id: SourceId, &Recording { sighting, now, seq, .. }: &Recording) -> News {
        let outage = self
            .outage
            .filter(|outage| sighting != Sighting::Live || now.floor() <= outage.until + WATCH_LAG);
        if let Some((entry, outage)) = self.entries.get_mut(&id).zip(outage) {
            recording::note_outage(&mut entry.record.history, outage, seq);
        }
        self.changed.insert(id);
        News::Change
    }

    pub fn observe(&mut self, source: Source, sighting: Sighting, epoch: Epoch, now: Time) -> News {
        let recording = self.recording(sighting, now);
        let is_new = !self.entries.contains_key(&source.id);
        let entry = self.entries.entry(source.id.clone()).or_default();
        entry.epoch = epoch;
        if entry.is_old_news(sighting, source.version) {
            return News::Nothing;
        }
        let history = &mut entry.record.history;
        let has_changed = if is_new {
            *history = recording.first(&source);
            !history.past.is_empty()
        } else {
            recording.observe(history, &source)
        };
        let Source { id, created, writer, provenance, annotations, .. } = source;
        let is_listing = is_new || entry.record.annotations != annotations;
        (entry.record.annotations, entry.seen, entry.floor) =
            (annotations, Some(Seen { created, writer, provenance }), None);
        if is_listing && entry.is_stored(self.keep_all) {
            self.dirty.insert(id.clone());
        }
        match (has_changed, is_listing) {
            (true, _) => self.record_change(id, &recording),
            (false, true) => News::Listing,
            (false, false) => News::Nothing,
        }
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
        let recording = self.recording(sighting, now);
        let entry = self.entries.get_mut(id).filter(|entry| !entry.is_old_news(sighting, version));
        if entry.is_some_and(|entry| recording.delete(&mut entry.record.history, version)) {
            self.record_change(id.clone(), &recording)
        } else {
            News::Nothing
        }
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
                entry.record.history.past.retain(|version| version.end.seq >= recent);
            }
            // No finding in the ledger has taken these changes into account.
            let History { past, first, .. } = &mut entry.record.history;
            past.iter_mut().for_each(|version| version.end.seq = seq);
            *first = past.first().map(|_| seq);
            if entry.readers > 0 || self.keep_all {
                self.dirty.insert(id.clone());
            }
        }
        let mut changed = Vec::new();
        for (id, record) in stored {
            let entry = self.entries.entry(id.clone()).or_default();
            let own = std::mem::replace(&mut entry.record, record);
            entry.inherited = true;
            let has_lagged = entry.floor.take().is_some() && !own.history.deleted;
            let ledger = &entry.record.history;
            let ledger_version = ledger.past.last().and_then(|version| version.end.bounds.by);
            let (epoch, sighting) = (entry.epoch, Sighting::Listed(mark));
            let lags = (has_lagged
                || own.history.version.zip(ledger_version).is_some_and(|(own, ledger)| own < ledger))
                && !ledger.summarised
                && mark.is_some_and(|mark| now.since(mark.at) < TOMBSTONE)
                && ledger.written >= own.history.written;
            let news = match entry.seen.clone() {
                // Mounts are not one object with one version; they are compared as a whole afterwards.
                _ if id.kind == SourceKind::SecretProviderClass => News::Nothing,
                _ if lags => {
                    entry.floor = ledger_version;
                    News::Nothing
                }
                Some(seen) if !own.history.deleted => {
                    let History { data, uid, written, version, immutable, .. } = own.history;
                    let Seen { created, writer, provenance } = seen;
                    let (id, annotations) = (id.clone(), own.annotations);
                    let source = Source {
                        id,
                        uid: uid.unwrap_or_default(),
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
                    // Its watch may only be late, and then brings what the ledger has already.
                    entry.floor = ledger_version.map(|version| version.saturating_sub(1));
                    self.delete(&id, None, sighting, now)
                }
                _ => News::Nothing,
            };
            if news == News::Change {
                changed.push(id);
            }
        }
        // This replica and its predecessor may each have seen an outage that the other has not.
        mark.and_then(|mark| mark.outage)
            .into_iter()
            .chain(self.outage)
            .for_each(|it| self.note_outage(it, now));
        changed
    }

    /// Drops what nothing needs any more. `in_sight` tells the namespaces whose workloads have all been decided.
    pub fn sweep(&mut self, in_use: impl Fn(&SourceId) -> bool, in_sight: impl Fn(&str) -> bool, now: Time) {
        self.entries.retain(|id, entry| {
            if entry.inherited && !in_sight(&id.namespace) {
                return true;
            }
            let exists = if id.kind == SourceKind::SecretProviderClass {
                in_use(id)
            } else {
                entry.seen.is_some() && !entry.is_long_gone(now)
            };
            let keep = entry.readers > 0 || exists;
            if (std::mem::take(&mut entry.inherited) && entry.readers == 0) || !keep {
                self.dirty.insert(id.clone());
            }
            keep
        });
    }

    /// The sources that have been deleted for so long that only a follower keeps them in memory.
    pub fn long_gone(&self, now: Time) -> Vec<SourceId> {
        let followed = self.entries.iter().filter(|(_, entry)| entry.readers > 0 && entry.is_long_gone(now));
        followed.map(|(id, _)| id.clone()).collect()
    }

    /// Has these sources stored again, since other keys of them are read now.
    pub fn store_again(&mut self, ids: &[SourceId]) {
        self.dirty.extend(ids.iter().cloned());
    }

    pub fn discard_updates(&mut self) {
        (self.dirty, self.changed) = Default::default();
    }

    /// `needed` gives the part of a source's history that its followers can depend on. A change that adds nothing to
    /// that part, such as one to an ignored key, causes no write.
    pub fn take_updates(
        &mut self,
        needed: impl Fn(&SourceId, &SourceRecord) -> History,
    ) -> Vec<(SourceId, Option<SourceRecord>)> {
        let (dirty, changed) = (std::mem::take(&mut self.dirty), std::mem::take(&mut self.changed));
        let update = |id: &SourceId| {
            let Some(entry) = self.entries.get_mut(id).filter(|entry| entry.is_stored(self.keep_all)) else {
                return dirty.contains(id).then(|| (id.clone(), None));
            };
            let SourceRecord { history, annotations } = &entry.record;
            let mut history = match () {
                // Not every workload that may follow it has been seen yet.
                () if entry.inherited => history.clone(),
                () if self.keep_all => history.stored(|_| true, self.seq),
                () => needed(id, &entry.record),
            };
            history.stored_version = history.version.take().or(history.stored_version);
            let is_news = dirty.contains(id) || history.seq() > entry.stored;
            entry.stored = self.seq;
            is_news.then(|| (id.clone(), Some(SourceRecord { history, annotations: annotations.clone() })))
        };
        dirty.union(&changed).filter_map(update).collect()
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
        let changes = |namespace| index.find(&id(namespace)).unwrap().history.past.len();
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
