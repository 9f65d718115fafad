//! Every source in scope, with its history and who follows it.

mod entry;
mod stored;

use std::collections::BTreeSet;

use self::entry::{Entry, HAS_PAST, Seen};
use super::name_search::NameSearch;
use super::watch_health::Epoch;
use crate::model::{
    ChangeSeq, Name, Outage, PackedMap, Provenance, Settings, Source, SourceAnnotations, SourceId,
    SourceKind, SourceRecord, Time,
};
use crate::policy::outline::Outline;
use crate::policy::recording;
use crate::policy::recording::{Recording, Sighting, WATCH_LAG};
use crate::policy::subscription::Sources;
use crate::protocol::WatchId;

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
    entries: PackedMap<SourceId, Entry>,
    /// The entries to write or drop, and those to write if their new changes matter to a follower.
    dirty: BTreeSet<SourceId>,
    changed: BTreeSet<SourceId>,
    is_handing_over: bool,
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
        self.entries.starting_at(first).map(|(id, entry)| (id, &entry.record))
    }

    fn outlined(&self, start: &SourceId, outline: &Outline) -> Vec<(&SourceId, &SourceRecord)> {
        self.search.find(self, start, outline)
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

    /// Call it now and then in any long run of lookups, which would otherwise unpack every source.
    pub fn relieve(&mut self) {
        self.entries.relieve();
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
        self.entries.retain_marked(HAS_PAST, |id, entry| {
            if recording::note_outage(&mut entry.record.history, outage, seq) {
                self.changed.insert(id.clone());
            }
            true
        });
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
            self.entries.insert(source.id.clone(), Entry::default());
        }
        let Some(entry) = self.entries.get_mut(&source.id) else { return News::Nothing };
        (entry.epoch, entry.is_class) = (epoch, source.id.kind == SourceKind::SecretProviderClass);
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
        let mut found = Vec::new();
        let note = |id: &SourceId, entry: &Entry| {
            found.extend((id.kind == kind && entry.epoch < epoch).then(|| id.clone()))
        };
        self.entries.scan(Some(&first), None, |id| watch.covers(&id.namespace), note);
        found
    }

    /// Has the ledger remember since when the sources of a watch that is down have not been seen.
    pub fn note_gap(&mut self, watch: &WatchId, kind: SourceKind, since: Time) {
        for id in self.unseen(watch, kind, Epoch::MAX) {
            if self.find(&id).is_some_and(|record| record.history.unwatched_since.is_none()) {
                self.edit(&id, |record| record.history.unwatched_since = Some(since));
            }
            self.relieve();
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
