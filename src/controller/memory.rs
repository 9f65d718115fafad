//! What the controller hands to the ledger, takes back from it, and forgets.

use std::collections::BTreeSet;
use std::time::Duration;

use super::Controller;
use super::apply::Transition;
use super::case::Next;
use super::plan::Plan;
use super::rollout_queue::RolloutQueue;
use super::scheduler::Scheduler;
use super::state::WorkloadState;
use super::workloads::Workloads;
use crate::model::{
    ChangeSeq, History, Ledger, Name, Refused, SourceId, SourceKind, SourceRecord, Time, Updates, Watermark,
    WorkloadId,
};
use crate::policy::assess::assess;
use crate::policy::subscription::Subscription;
use crate::protocol::{Resource, WatchId};

const SWEEP_INTERVAL: Duration = Duration::from_secs(60);
/// A gap that has lasted this long is stored with the sources that it hides, well before the watermark passes it.
const LONG_GAP: Duration = Duration::from_secs(120);

impl Controller {
    /// What has to be written to the ledger, and the watermark that holds once it is. Call it after [`Self::run`].
    pub fn take_updates(&mut self, now: Time) -> (Updates, Option<Watermark>) {
        self.scheduler.handed_over = now;
        let Scheduler { workloads, dirty, jobs, .. } = &mut self.scheduler;
        let stored = |id: WorkloadId| {
            let record =
                workloads.get(&id).map_or_else(|| self.unclaimed.get(&id).cloned(), WorkloadState::stored);
            (id, record)
        };
        let records = std::mem::take(dirty).into_iter().map(stored).collect();
        let sources = self.sources.take_updates(|id, record, claims| needed(workloads, id, record, claims));
        let updates = Updates { sources, workloads: records, jobs: jobs.take_updates() };
        let mut mark = self.watches.watermark(now);
        if self.scheduler.agenda.is_marked() {
            self.marked_through = mark;
        } else {
            // A source is stored once a workload has claimed it, which one that is not marked may have yet to do.
            mark = mark.zip(self.marked_through).map(|(own, last)| if own.at < last.at { own } else { last });
        }
        mark.take_if(|_| self.sources.has_updates_left());
        (updates, mark.map(|mark| Watermark { outage: self.sources.outage(), ..mark }))
    }

    pub(super) fn on_no_room(&mut self, Refused { sources, workloads }: Refused, now: Time) {
        for source in sources {
            let followers: Vec<_> =
                self.scheduler.workloads.followers(&source).map(|it| it.id().clone()).collect();
            followers
                .iter()
                .for_each(|id| self.scheduler.apply(id, Transition::Unstored(Some(&source)), now));
        }
        workloads.iter().for_each(|id| self.scheduler.apply(id, Transition::Unstored(None), now));
    }

    /// Takes over from the ledger: at start, and again whenever this replica becomes the leader.
    pub(super) fn lead(
        &mut self,
        Ledger { sources, mut workloads, jobs, watched, instance }: Ledger,
        now: Time,
    ) {
        let of_workloads = workloads.values().filter_map(|record| {
            record
                .verified
                .map(|verified| verified.seq)
                .max(record.restart.as_ref().map(|restart| restart.seq))
        });
        let mut seq = of_workloads.max();
        sources.scan(None, None, |_| true, |_, record| seq = seq.max(Some(record.history.seq())));
        (self.leading, self.next_sweep, self.marked_through) = (true, now, None);
        self.scheduler.saved = now - Duration::from_millis(1);
        self.on_instance(&instance);
        self.watches.inherit(watched);
        let mut changed = self.sources.inherit(sources, watched, seq.unwrap_or_default(), &self.watches, now);
        let everywhere = WatchId { resource: Resource::Mounts, namespace: None };
        changed.extend(self.mounts.reconcile(&everywhere, watched, &mut self.sources, now));
        changed.iter().for_each(|id| self.announce(id));
        self.scheduler.jobs.inherit(jobs, now);
        self.scheduler.queue = RolloutQueue::default();
        self.scheduler.wake_all(None);
        self.review_statuses(None);
        for id in self.scheduler.due.clone() {
            self.scheduler.inherit(&id, workloads.remove(&id));
        }
        self.unclaimed = workloads;
    }

    pub(super) fn sweep(&mut self, now: Time) {
        self.next_sweep = now + SWEEP_INTERVAL;
        let behind: Vec<_> = self.behind(now).cloned().collect();
        // A workload claims its sources only once its pods have shown them.
        let unread =
            self.scheduler.workloads.within(None).filter(|state| self.leading && state.awaits_survey());
        let unread: BTreeSet<_> = unread.map(|state| state.id().namespace.clone()).collect();
        let hidden: BTreeSet<_> = behind.iter().map(|watch| watch.namespace.as_deref()).collect();
        let in_sight = |namespace: &str| {
            !unread.contains(namespace) && !hidden.contains(&None) && !hidden.contains(&Some(namespace))
        };
        let mut followers = BTreeSet::new();
        for source in self.sources.long_gone(now).iter().filter(|it| in_sight(&it.namespace)) {
            if self.leading && self.is_only_matched(source) {
                followers.extend(self.scheduler.workloads.followers(source).map(|it| it.id().clone()));
                self.sources.forget(source);
            }
            self.relieve();
        }
        followers.into_iter().for_each(|id| self.confirm_again(id, now));
        for watch in behind.iter().filter(|watch| watch.namespace.is_some()) {
            let kind = match watch.resource {
                Resource::Source(kind) if kind != SourceKind::SecretProviderClass => kind,
                Resource::Mounts => SourceKind::SecretProviderClass,
                _ => continue,
            };
            if let Some(gap) = self.watches.gap(watch).filter(|gap| gap.at + LONG_GAP < now) {
                self.sources.note_gap(watch, kind, gap.at);
            }
        }
        let rolling = self.scheduler.workloads.within(None).filter(|state| state.has_old_pods());
        let rolling = rolling.map(|state| state.id().namespace.clone()).collect();
        let Scheduler { deploys, jobs, dirty, .. } = &mut self.scheduler;
        deploys.sweep(now);
        self.sources.sweep(|class| self.mounts.of(class).next().is_some(), in_sight, &rolling, now);
        let gone = self.unclaimed.extract_if(.., |id, _| in_sight(&id.namespace) && !jobs.contains(id));
        dirty.extend(gone.map(|(id, _)| id));
    }

    /// A pattern can match any number of sources that come and go. One that a follower names or refers to is kept, so
    /// that its return with other data is a change however late it comes.
    fn is_only_matched(&self, source: &SourceId) -> bool {
        let needs_it = |WorkloadState { workload, interest, record, .. }: &WorkloadState| {
            let names_it = interest.of(source.kind).is_some_and(|it| it.named.names(&source.name));
            names_it || record.pending.is_some() || workload.template.reference(source).is_some()
        };
        let followers = || self.scheduler.workloads.followers(source);
        followers().next().is_some() && !followers().any(needs_it)
    }

    /// A fresh workload has lost sources, so its finding has to be made again for what it follows now.
    fn confirm_again(&mut self, id: WorkloadId, now: Time) {
        let Some(state) = self.scheduler.workloads.get(&id) else { return };
        let (assessment, seq) = (assess(&self.facts(state, now), &self.sources), self.sources.seq());
        let plan = Plan { next: Next::Fresh(Some(assessment.fresh_as_of(seq))), findings: Vec::new() };
        self.scheduler.apply(&id, Transition::Planned(&assessment, plan, seq), now);
        self.scheduler.due.insert(id);
        self.relieve();
    }
}

/// The part of a source's history that a pod of one of its followers can still depend on.
fn needed(workloads: &Workloads, id: &SourceId, record: &SourceRecord, claims: u32) -> History {
    let followers: Vec<_> = workloads.followers(id).collect();
    // A claim that is no follower's is for the pods of an earlier template, of which nothing more is known.
    let mut any_key = followers.len() < claims as usize;
    let (mut subscriptions, mut settled) =
        (Vec::new(), if any_key { ChangeSeq::default() } else { record.history.seq() });
    for WorkloadState { workload, interest, settled_through, reads_other_keys, .. } in followers {
        let subscription = Subscription::new(id, record, interest, workload.template.reference(id));
        let own = match &subscription {
            // After an undo, the old pods are judged on other keys than those of the finding.
            _ if *reads_other_keys => ChangeSeq::default(),
            Some(it) if it.is_untouched() => record.history.seq(),
            // A finding that was made while the source was deleted says nothing about it.
            _ => Some(*settled_through).filter(|seq| record.history.held_since(*seq) > 0).unwrap_or_default(),
        };
        subscriptions.extend(subscription);
        (settled, any_key) = (settled.min(own), any_key || *reads_other_keys);
    }
    let reads = |key: &Name| {
        (any_key && !record.annotations.ignore_keys.contains(key))
            || subscriptions.iter().any(|it| it.reads_key(key))
    };
    record.history.stored(reads, settled)
}
