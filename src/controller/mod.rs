//! The one owner of lull's state. It takes [`Input`]s and gives [`Output`]s, and does no I/O and reads no clock, so
//! the same code runs against a cluster and in the simulation.
//!
//! ```text
//! watch events --> sources (histories) --+--> decision, one workload at a time --> Inspect, ReadOwner, Act, Notice
//!              \-> slots (workloads) ----+        ^                                     |
//!                                                 +------------- answers ---------------+
//! ```

mod answers;
mod decision;
mod deploy_cache;
mod intake;
mod jobs;
mod mounts;
mod outbox;
mod retry;
mod rollout_queue;
mod sources;
mod state;
mod watch_health;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use self::{
    decision::Decision,
    deploy_cache::DeployCache,
    jobs::Jobs,
    mounts::Mounts,
    outbox::Outbox,
    rollout_queue::RolloutQueue,
    sources::SourceIndex,
    state::WorkloadState,
    watch_health::{Epoch, WatchHealth},
};
use crate::{
    model::{
        Name,
        digest::Key,
        history::Watermark,
        hold::Hold,
        id::WorkloadId,
        ledger::{Ledger, Updates, WorkloadRecord},
        settings::Settings,
        time::Time,
    },
    policy::overrides::RestartPolicy,
    protocol::{Input, Output, Resource, StatusSnapshot, WatchId},
};

const SWEEP_INTERVAL: Duration = Duration::from_secs(60);

type Slots = BTreeMap<WorkloadId, Box<WorkloadState>>;

/// The slots of one namespace, or with `None` all of them.
fn slots_in<'a>(slots: &'a Slots, namespace: Option<&'a Name>) -> impl Iterator<Item = &'a WorkloadState> {
    let first = WorkloadId::new(
        namespace.cloned().unwrap_or_default(),
        crate::model::kind::WorkloadKind::DEPLOYMENT,
        "",
    );
    let from = slots.range(first..).map(|(_, slot)| &**slot);
    from.take_while(move |slot| namespace.is_none_or(|namespace| slot.id().namespace == *namespace))
}

pub struct Controller {
    settings: Arc<Settings>,
    key: Key,
    leading: bool,
    watches: WatchHealth,
    sources: SourceIndex,
    mounts: Mounts,
    slots: Slots,
    namespaces: BTreeMap<Name, (RestartPolicy, Epoch)>,
    /// Released pods by namespace and name, with their Deployment.
    detached: BTreeMap<(Name, Name), (WorkloadId, Epoch)>,
    /// Records of workloads that no watch has shown yet.
    unclaimed: BTreeMap<WorkloadId, WorkloadRecord>,
    owners: DeployCache,
    line: RolloutQueue,
    jobs: Jobs,
    /// Workloads to decide on now, and later.
    due: BTreeSet<WorkloadId>,
    timers: BTreeSet<(Time, WorkloadId)>,
    /// Workloads that wait for another to move on.
    queued: BTreeSet<WorkloadId>,
    /// Workloads whose record has changed.
    dirty: BTreeSet<WorkloadId>,
    next_sweep: Time,
    out: Outbox,
}

impl Controller {
    /// It starts as a standby, which keeps its caches warm and decides nothing.
    pub fn new(settings: Arc<Settings>, key: Key) -> Self {
        let mut sources = SourceIndex::default();
        sources.keep_all = settings.webhook_only;
        Self {
            settings,
            key,
            leading: false,
            watches: WatchHealth::default(),
            sources,
            mounts: Mounts::default(),
            slots: Slots::new(),
            namespaces: BTreeMap::new(),
            detached: BTreeMap::new(),
            unclaimed: BTreeMap::new(),
            owners: DeployCache::default(),
            line: RolloutQueue::default(),
            jobs: Jobs::default(),
            due: BTreeSet::new(),
            timers: BTreeSet::new(),
            queued: BTreeSet::new(),
            dirty: BTreeSet::new(),
            next_sweep: Time::default(),
            out: Outbox::default(),
        }
    }

    /// Takes in one input. Call [`Self::run`] after a batch of them.
    pub fn handle(&mut self, input: Input, now: Time) {
        match input {
            Input::Watch(watch, event) => self.on_watch(&watch, event, now),
            Input::Lead(ledger) => self.lead(*ledger, now),
            Input::StandBy => self.leading = false,
            Input::Inspected(id, ticket, result) => self.on_inspected(&id, ticket, result, now),
            Input::OwnerRead(owner, result) => {
                let answered = self.out.ticket();
                self.due.extend(self.owners.answer(&owner, result, answered, now));
            }
            Input::Acted(id, ticket, result) => self.on_acted(&id, ticket, result, now),
            Input::Saved => self.jobs.saved(now),
        }
    }

    /// Makes every decision that is due, and returns what is to be done.
    pub fn run(&mut self, now: Time) -> Vec<Output> {
        while self.timers.first().is_some_and(|(at, _)| *at <= now) {
            self.due.extend(self.timers.pop_first().map(|(_, id)| id));
        }
        if !self.leading {
            self.due.clear();
            // Its next term starts from the ledger.
            self.dirty.clear();
            self.sources.discard_updates();
        }
        loop {
            while let Some(id) = self.due.pop_first() {
                self.decide(&id, now);
            }
            // Before every kind is listed, nobody knows how many rollouts are under way.
            let may_grant = self.leading && self.settings.max_concurrent > 0 && self.watches.is_warm();
            match may_grant.then(|| self.line.grant(self.settings.max_concurrent)).flatten() {
                Some(id) => self.due.insert(id),
                None => break,
            };
        }
        if self.leading {
            self.jobs.send_due(&mut self.out, now);
        }
        if now >= self.next_sweep && self.watches.is_warm() {
            self.sweep(now);
        }
        self.out.take()
    }

    /// When [`Self::run`] has something to do, if no input comes first.
    pub fn next_wake(&self) -> Option<Time> {
        let job = self.jobs.next_due().filter(|_| self.leading);
        self.timers.first().map(|(at, _)| *at).into_iter().chain(job).min()
    }

    /// Whether a write waits for the ledger.
    pub fn wants_saving(&self) -> bool {
        self.jobs.is_urgent()
    }

    /// What has to be written to the ledger, and the watermark that holds once it is. Call it after [`Self::run`].
    pub fn take_updates(&mut self, now: Time) -> (Updates, Option<Watermark>) {
        let stored = |id: WorkloadId| {
            let record =
                self.slots.get(&id).map_or_else(|| self.unclaimed.get(&id).cloned(), |slot| slot.stored());
            (id, record)
        };
        let workloads = std::mem::take(&mut self.dirty).into_iter().map(stored).collect();
        let updates =
            Updates { sources: self.sources.take_updates(), workloads, jobs: self.jobs.take_updates() };
        (updates, self.watches.watermark(now))
    }

    /// The watches that are not current.
    pub fn behind(&self, now: Time) -> impl Iterator<Item = &WatchId> {
        self.watches.lags(now).filter_map(|(watch, lag)| lag.map(|_| watch))
    }

    pub fn status(&self, now: Time) -> StatusSnapshot {
        let pending = |slot: &WorkloadState| {
            Some((slot.id().clone(), now.since(slot.record.pending.as_ref()?.since), slot.hold()))
        };
        StatusSnapshot {
            leading: self.leading,
            opted_in: self.slots.values().filter(|slot| slot.interest.is_opted_in()).count(),
            rolling: if self.leading { self.line.running() } else { 0 },
            stale: self.slots.values().filter(|_| self.leading).filter_map(|slot| pending(slot)).collect(),
            watches: self.watches.lags(now).map(|(watch, lag)| (watch.clone(), lag)).collect(),
        }
    }

    /// Takes over from the ledger: at start, and again whenever this replica becomes the leader.
    fn lead(&mut self, ledger: Ledger, now: Time) {
        let Ledger { sources, mut workloads, jobs, watched } = ledger;
        let of_workload = |record: &WorkloadRecord| {
            record
                .verified
                .map(|verified| verified.seq)
                .max(record.restart.as_ref().map(|restart| restart.seq))
        };
        let seqs = sources
            .values()
            .map(|record| record.history.seq())
            .chain(workloads.values().filter_map(of_workload));
        let seq = seqs.max().unwrap_or_default();
        self.leading = true;
        self.watches.inherit(watched);
        let mut changed = self.sources.inherit(sources, watched, seq, &self.watches, now);
        let everywhere = WatchId { resource: Resource::Mounts, namespace: None };
        changed.extend(self.mounts.reconcile(&everywhere, watched, &mut self.sources, now));
        changed.iter().for_each(|id| self.announce(id));
        self.jobs.inherit(jobs, now);
        (self.line, self.next_sweep) = (RolloutQueue::default(), now);
        for (id, slot) in &mut self.slots {
            slot.work = None;
            slot.record = WorkloadRecord { uid: slot.workload.uid.clone(), ..WorkloadRecord::default() };
            if let Some(record) = workloads.remove(id) {
                slot.inherit(record);
                self.dirty.insert(id.clone());
            }
            self.due.insert(id.clone());
        }
        self.unclaimed = workloads;
    }

    fn decide(&mut self, id: &WorkloadId, now: Time) {
        // The slot leaves the map, so that the decision can change it while it reads the others.
        let Some(mut slot) = self.slots.remove(id) else { return };
        let before = slot.record.clone();
        let from = self.detached.range((id.namespace.clone(), Name::from(""))..);
        let mut in_namespace = from.take_while(|((namespace, _), _)| *namespace == id.namespace);
        let decision = Decision {
            settings: &self.settings,
            key: &self.key,
            watches: &self.watches,
            sources: &self.sources,
            others: &self.slots,
            namespace: self.namespaces.get(&id.namespace).map(|(policy, _)| policy),
            has_detached: in_namespace.any(|(_, (owner, _))| owner == id),
            replacing_job: self.jobs.contains(id),
            owners: &mut self.owners,
            line: &mut self.line,
            out: &mut self.out,
            slot: &mut slot,
            now,
        };
        let conclusion = decision.make();
        if let Some(follows) = conclusion.follows.filter(|follows| *follows != slot.follows) {
            self.sources.refollow(&slot.follows, &follows);
            slot.follows = follows;
        }
        if let Some(at) = std::mem::replace(&mut slot.wake, conclusion.wake) {
            self.timers.remove(&(at, id.clone()));
        }
        self.timers.extend(conclusion.wake.map(|at| (at, id.clone())));
        self.line.set_running(id, slot.record.restart.as_ref().is_some_and(|restart| restart.is_running()));
        if slot.hold().is_some_and(Hold::is_queue) {
            self.queued.insert(id.clone());
        } else {
            self.queued.remove(id);
        }
        if slot.record != before {
            self.dirty.insert(id.clone());
            let standing = |record: &WorkloadRecord| {
                let hold = record.pending.as_ref().map(|pending| pending.held.as_ref().map(|held| held.hold));
                (hold, record.restart.as_ref().map(|restart| (restart.at, restart.outcome)))
            };
            if standing(&slot.record) != standing(&before) && slot.hold() != Some(Hold::Staged) {
                self.wake_queued(&id.namespace);
            }
        }
        self.slots.insert(id.clone(), slot);
    }

    fn wake_queued(&mut self, namespace: &Name) {
        self.due.extend(self.queued.iter().filter(|id| id.namespace == *namespace).cloned());
    }

    fn sweep(&mut self, now: Time) {
        self.next_sweep = now + SWEEP_INTERVAL;
        self.owners.sweep(now);
        let behind: Vec<_> =
            self.watches.lags(now).filter(|(_, lag)| lag.is_some()).map(|(watch, _)| watch).collect();
        let in_sight = |namespace: &str| !behind.iter().any(|watch| watch.covers(namespace));
        self.sources.sweep(|class| self.mounts.of(class).next().is_some(), in_sight, now);
        let gone = self.unclaimed.extract_if(.., |id, _| in_sight(&id.namespace) && !self.jobs.contains(id));
        self.dirty.extend(gone.map(|(id, _)| id));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::id::{SourceId, SourceKind};

    #[test]
    fn a_standby_keeps_no_list_of_what_to_store() {
        let mut standby = Controller::new(Arc::default(), Key::new(&[0; Key::LENGTH]));
        standby.sources.forget(&SourceId::new("shop", SourceKind::Secret, "db"));
        standby.run(Time(1));
        assert_eq!(standby.take_updates(Time(1)).0, Updates::default());
    }
}
