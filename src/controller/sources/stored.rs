//! What the index of sources takes from the ledger, hands to it, and drops.

use std::collections::BTreeSet;
use std::time::Duration;

use super::entry::{ANY, Entry, FOLLOWED, HAS_PAST, IN_DOUBT, Seen, TOMBSTONE};
use super::{News, SourceIndex};
use crate::controller::watch_health::WatchHealth;
use crate::model::{
    ChangeSeq, History, Name, Outage, PackedMap, Source, SourceId, SourceKind, SourceRecord, Time, Watermark,
    limits,
};
use crate::policy::recording::{self, Recording, Sighting};
use crate::protocol::Resource;

/// A term that begins with no ledger keeps the changes of this long, since they may have come during the election.
const ELECTION: Duration = Duration::from_secs(30);
/// Records are many times larger outside the index, so a large cluster's are handed to the ledger in parts.
const UPDATES_AT_ONCE: usize = 4096;

impl SourceIndex {
    /// Puts the ledger's histories in place of this replica's own, and brings each up to what the watch shows.
    /// `seq` is the highest in the ledger. Returns the sources that have changed since it was written.
    pub fn inherit(
        &mut self,
        mut stored: PackedMap<SourceId, SourceRecord>,
        mark: Option<Watermark>,
        seq: ChangeSeq,
        watches: &WatchHealth,
        now: Time,
    ) -> Vec<SourceId> {
        self.seq = self.seq.max(seq);
        self.search.clear();
        // The ledger's histories have its outage in them already, so this is for the others and for changes to come.
        let (own_outage, stored_outage) = (self.outage.take(), mark.and_then(|mark| mark.outage));
        if let Some(outage) = stored_outage {
            self.note_outage(outage, now);
        }
        let recording @ Recording { sighting, seq, .. } = self.recording(Sighting::Listed(mark), now);
        let recent = ChangeSeq::at(now - ELECTION);
        self.entries.retain_marked(if self.keep_all { ANY } else { HAS_PAST | FOLLOWED }, |id, entry| {
            stored.relieve();
            if stored.contains_key(id) {
                return true;
            }
            match mark {
                Some(mark) => recording::doubt_first_listing(&mut entry.record.history, mark),
                // What was done about older changes is lost, so they must not count again.
                None => entry.record.history.forget_before(recent),
            }
            // No finding in the ledger has taken these changes into account.
            let History { past, first, .. } = &mut entry.record.history;
            past.iter_mut().for_each(|version| version.end.seq = seq);
            *first = past.first().map(|_| seq);
            if entry.readers > 0 || self.keep_all {
                self.dirty.insert(id.clone());
            }
            true
        });
        let mut changed = Vec::new();
        for (id, record) in stored.into_entries() {
            self.relieve();
            if !self.entries.contains_key(&id) {
                self.entries.insert(id.clone(), Entry::default());
            }
            let Some(entry) = self.entries.get_mut(&id) else { continue };
            let own = std::mem::replace(&mut entry.record, record);
            entry.inherited = true;
            let has_lagged = entry.floor.take().is_some() && !own.history.deleted;
            let ledger = &entry.record.history;
            let ledger_version = ledger.past.last().and_then(|version| version.end.bounds.by);
            let epoch = entry.epoch;
            let lags = (has_lagged
                || own.history.version.zip(ledger_version).is_some_and(|(own, ledger)| own < ledger))
                && !ledger.summarised
                && mark.is_some_and(|mark| now.since(mark.at) < TOMBSTONE)
                && ledger.written >= own.history.written;
            let is_gone_for_both = !lags && ledger.deleted && own.history.deleted && entry.seen.is_some();
            let has_returned = mark.filter(|_| is_gone_for_both && !entry.is_class).is_some_and(|mark| {
                recording::add_passing_return(&mut entry.record.history, &own.history, mark, seq)
            });
            let news = match entry.seen.clone() {
                // Mounts are not one object with one version; they are compared as a whole afterwards.
                _ if id.kind == SourceKind::SecretProviderClass => News::Nothing,
                _ if has_returned => self.record_change(id.clone(), &recording),
                _ if lags => {
                    entry.floor = ledger_version;
                    News::Nothing
                }
                // All that it has is the ledger's copy from its last term, and its next list is still to come.
                _ if own.history.version.is_none()
                    && own.history.stored_version.is_some()
                    && !watches.is_current(Resource::Source(id.kind), &id.namespace) =>
                {
                    News::Nothing
                }
                Some(seen) if !own.history.deleted => {
                    let History { data, uid, written, version, immutable, past, .. } = own.history;
                    let Seen { created, writer, provenance } = seen;
                    let annotations = own.annotations;
                    let source = Source {
                        id: id.clone(),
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
                    let news = self.observe(source, sighting, epoch, now);
                    if news == News::Change {
                        self.edit(&id, |record| recording::add_undated(&mut record.history, past));
                        self.record_change(id.clone(), &recording);
                    }
                    news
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
        // This replica may have seen an outage that its predecessor has not. One that both saw ended a little
        // differently for each, which is no news once the predecessor has worked on past it.
        let is_dealt_with = |own: &Outage| {
            let is_same =
                stored_outage.is_some_and(|stored| own.from <= stored.until && stored.from <= own.until);
            mark.is_some_and(|mark| mark.at > own.until + if is_same { Duration::ZERO } else { TOMBSTONE })
        };
        if let Some(outage) = own_outage.filter(|own| !is_dealt_with(own)) {
            self.note_outage(outage, now);
        }
        changed
    }

    /// Drops what nothing needs any more. `in_sight` tells the namespaces whose workloads have all been decided.
    /// In those that are `rolling`, an entry of the ledger that nothing follows may be what old pods read.
    pub fn sweep(
        &mut self,
        in_use: impl Fn(&SourceId) -> bool,
        in_sight: impl Fn(&str) -> bool,
        rolling: &BTreeSet<Name>,
        now: Time,
    ) {
        self.search.clear();
        self.entries.retain_marked(IN_DOUBT, |id, entry| {
            let may_be_read = entry.readers == 0 && rolling.contains(&id.namespace);
            if entry.inherited && (may_be_read || !in_sight(&id.namespace)) {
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
        let mut found = Vec::new();
        let is_it = |entry: &Entry| entry.readers > 0 && entry.is_long_gone(now);
        self.entries.scan(
            None,
            Some(IN_DOUBT),
            |_| true,
            |id, entry| found.extend(is_it(entry).then(|| id.clone())),
        );
        found
    }

    /// Has these sources stored again, since other keys of them are read now.
    pub fn store_again(&mut self, ids: &[SourceId]) {
        self.dirty.extend(ids.iter().cloned());
    }

    /// Has those of these sources stored again that have a past to drop.
    pub fn prune(&mut self, ids: &[SourceId]) {
        let is_long = |id: &&SourceId| {
            self.entries
                .get(*id)
                .is_some_and(|entry| entry.record.history.past.len() > limits::CHANGES_SHOWN + 1)
        };
        self.dirty.extend(ids.iter().filter(is_long).cloned());
    }

    pub fn discard_updates(&mut self) {
        (self.dirty, self.changed, self.is_handing_over) = Default::default();
    }

    /// Whether [`Self::take_updates`] has left some for its next call.
    pub fn has_updates_left(&self) -> bool {
        self.is_handing_over
    }

    /// `needed` gets the number of workloads that claim a source, and gives the part of its history that they can depend
    /// on. A change that adds nothing to that part, such as one to an ignored key, causes no write.
    pub fn take_updates(
        &mut self,
        needed: impl Fn(&SourceId, &SourceRecord, u32) -> History,
    ) -> Vec<(SourceId, Option<SourceRecord>)> {
        let ids = BTreeSet::from_iter(self.dirty.union(&self.changed).take(UPDATES_AT_ONCE).cloned());
        let dirty: BTreeSet<_> = ids.iter().filter_map(|id| self.dirty.take(id)).collect();
        ids.iter().for_each(|id| _ = self.changed.remove(id));
        self.is_handing_over = !(self.dirty.is_empty() && self.changed.is_empty());
        let update = |id: &SourceId| {
            self.entries.relieve();
            let Some(entry) = self.entries.get_mut(id).filter(|entry| entry.is_stored(self.keep_all)) else {
                return dirty.contains(id).then(|| (id.clone(), None));
            };
            let SourceRecord { history, annotations } = &entry.record;
            let mut history = match () {
                // Not every workload that may follow it has been seen yet.
                () if entry.inherited => {
                    history.stored(|key| !annotations.ignore_keys.contains(key), ChangeSeq::default())
                }
                () if self.keep_all => history.stored(|_| true, self.seq),
                () => needed(id, &entry.record, entry.readers),
            };
            history.stored_version = history.version.take().or(history.stored_version);
            let is_news = dirty.contains(id) || history.seq() > entry.stored;
            entry.stored = self.seq;
            is_news.then(|| (id.clone(), Some(SourceRecord { history, annotations: annotations.clone() })))
        };
        ids.iter().filter_map(update).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::policy::subscription::Sources;

    fn id(namespace: &str) -> SourceId {
        SourceId::new(namespace, SourceKind::Secret, "db")
    }

    #[test]
    fn a_term_without_a_ledger_keeps_only_the_changes_of_its_election() {
        let (mut index, now) = (SourceIndex::default(), Time::from_seconds(1000));
        for (namespace, at) in [("old", now - ELECTION * 2), ("new", now)] {
            index.entries.insert(id(namespace), Entry::default());
            index.delete(&id(namespace), None, Sighting::Live, at);
        }
        index.inherit(PackedMap::default(), None, ChangeSeq(0), &WatchHealth::default(), now);
        let changes = |namespace| index.find(&id(namespace)).unwrap().history.past.len();
        assert_eq!((changes("old"), changes("new")), (0, 1));
    }

    #[test]
    fn a_standby_s_own_end_of_an_outage_counts_only_until_the_leader_has_worked_past_it() {
        let outage = |until| Outage { from: Time::from_seconds(100), until: Time::from_seconds(until) };
        for (watched, until) in [(150, 205), (300, 200)] {
            let mut index = SourceIndex::default();
            index.note_outage(outage(205), Time::from_seconds(115));
            let mark =
                Watermark { at: Time::from_seconds(watched), version: None, outage: Some(outage(200)) };
            index.inherit(PackedMap::default(), Some(mark), ChangeSeq(0), &WatchHealth::default(), mark.at);
            assert_eq!(index.outage(), Some(outage(until)));
        }
    }

    #[test]
    fn a_sweep_spares_the_ledgers_entries_of_a_namespace_that_is_out_of_sight() {
        let mut index = SourceIndex::default();
        let stored = ["seen", "hidden"].map(|namespace| (id(namespace), SourceRecord::default()));
        index.inherit(stored.into_iter().collect(), None, ChangeSeq(0), &WatchHealth::default(), Time(1));
        index.sweep(|_| false, |namespace| namespace == "seen", &BTreeSet::new(), Time(2));
        assert_eq!(index.entries.iter().map(|(id, _)| id).collect::<Vec<_>>(), [&id("hidden")]);
    }
}
