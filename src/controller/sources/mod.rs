//! Every source in scope, with its history and who follows it.

mod stored;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::name_search::NameSearch;
use super::watch_health::Epoch;
use crate::model::{
    ChangeSeq, History, Name, Outage, Provenance, Settings, Source, SourceAnnotations, SourceId, SourceKind,
    SourceRecord, Time,
};
use crate::policy::recording;
use crate::policy::recording::{Recording, Sighting, WATCH_LAG};
use crate::policy::subscription::Sources;
use crate::protocol::WatchId;

/// How long a deleted source that nothing follows is remembered, in case it comes back or gets a reader.
const TOMBSTONE: Duration = Duration::from_secs(3600);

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
    /// It has to be told of each new entry.
    pub search: NameSearch,
}

impl Sources for SourceIndex {
    fn starting_at(&self, first: SourceId) -> impl Iterator<Item = (&SourceId, &SourceRecord)> {
        self.entries.range(first..).map(|(id, entry)| (id, &entry.record))
    }

    fn outlined(&self, start: &SourceId, end: &str) -> Vec<(&SourceId, &SourceRecord)> {
        self.search.find(self, start, end)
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
        if is_new {
            self.search.add(&source.id);
        }
        let entry = self.entries.entry(source.id.clone()).or_default();
        entry.epoch = epoch;
        if entry.is_old_news(sighting, source.version) {
            return News::Nothing;
        }
        let history = &mut entry.record.history;
        let ends_gap = history.unwatched_since.is_some() && sighting != Sighting::Live;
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
        if (is_listing || ends_gap) && entry.is_stored(self.keep_all) {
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

    /// Notes which pods had a class's latest change from their start.
    pub fn set_pods_ahead(&mut self, id: &SourceId, pods: Box<[Name]>) {
        self.edit(id, |record| {
            if let Some(last) = record.history.past.last_mut() {
                last.end.pods_ahead = pods;
            }
        });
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

    /// Has the ledger remember since when the sources of a watch that is down have not been seen.
    pub fn note_gap(&mut self, watch: &WatchId, kind: SourceKind, since: Time) {
        for id in self.unseen(watch, kind, Epoch::MAX) {
            if self.find(&id).is_some_and(|record| record.history.unwatched_since.is_none()) {
                self.edit(&id, |record| record.history.unwatched_since = Some(since));
            }
        }
    }

    pub fn end_gap(&mut self, id: &SourceId) {
        if self.find(id).is_some_and(|record| record.history.unwatched_since.is_some()) {
            self.edit(id, |record| record.history.unwatched_since = None);
        }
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
}
