//! The one owner of lull's state. It takes [`Input`]s and gives [`Output`]s, and does no I/O and reads no clock, so
//! the same code runs against a cluster, in the test kit and in the simulation.
//!
//! ```text
//! watch events --> sources, workloads --> assess --> plan (holds) --> apply --> Inspect, ReadOwner, Act, Notice
//!                                           ^                                             |
//!                                           +------------------- answers -----------------+
//! ```

mod agenda;
mod answers;
mod apply;
mod board;
mod case;
mod checkups;
mod deploy_cache;
mod detached;
mod episode;
mod errands;
mod follow;
pub mod holds;
mod intake;
mod jobs;
mod memory;
mod mounts;
mod name_search;
mod namespace_polls;
mod notices;
mod old_pods;
mod outbox;
mod plan;
mod publisher;
mod publishing;
mod retry;
mod rollout_queue;
mod scheduler;
mod sources;
mod spreads;
mod state;
mod summary;
mod survey;
mod turns;
mod watch_health;
mod workloads;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use self::apply::Transition;
use self::case::{Context, Next};
use self::detached::DetachedPods;
use self::holds::staged;
use self::mounts::Mounts;
use self::scheduler::Scheduler;
use self::sources::SourceIndex;
use self::spreads::Spreads;
use self::state::WorkloadState;
use self::watch_health::{Epoch, WatchHealth};
use crate::model::{
    ChangeSeq, Key, Name, Outage, Settings, SourceId, SourceKind, Time, Watermark, WorkloadId, WorkloadRecord,
};
use crate::policy::assess::{Facts, assess};
use crate::policy::freeze::Freeze;
use crate::policy::overrides::NamespacePolicy;
use crate::policy::remedy::template;
use crate::protocol::{Input, Output, Resource, StatusSnapshot, WatchId};

pub struct Controller {
    settings: Arc<Settings>,
    key: Key,
    leading: bool,
    watches: WatchHealth,
    sources: SourceIndex,
    mounts: Mounts,
    namespaces: BTreeMap<Name, (NamespacePolicy, Epoch)>,
    /// The freeze of the whole instance.
    freeze: Freeze,
    detached: DetachedPods,
    spreads: Spreads,
    /// Records of workloads that no watch has shown yet.
    unclaimed: BTreeMap<WorkloadId, WorkloadRecord>,
    scheduler: Scheduler,
    next_sweep: Time,
    /// The last watermark by which every workload had been marked.
    marked_through: Option<Watermark>,
}

impl Controller {
    /// It starts as a standby, which keeps its caches warm and decides nothing.
    pub fn new(settings: Arc<Settings>, key: Key) -> Self {
        Self {
            key,
            leading: false,
            watches: WatchHealth::new(&settings.scope),
            sources: SourceIndex::new(&settings),
            mounts: Mounts::default(),
            namespaces: BTreeMap::new(),
            freeze: Freeze::default(),
            detached: DetachedPods::default(),
            spreads: Spreads::default(),
            unclaimed: BTreeMap::new(),
            scheduler: Scheduler { settings: settings.clone(), ..Scheduler::default() },
            next_sweep: Time::default(),
            marked_through: None,
            settings,
        }
    }

    /// Takes in one input. Call [`Self::run`] after a batch of them.
    pub fn handle(&mut self, input: Input, now: Time) {
        self.relieve();
        let Scheduler { out, jobs, due, .. } = &mut self.scheduler;
        match input {
            Input::Watch(watch, event) if watch.resource == Resource::Statuses => {
                self.on_status_watch(&watch, event)
            }
            Input::Watch(watch, event) => self.on_watch(&watch, event, now),
            Input::Lead(ledger) => self.lead(*ledger, now),
            Input::StandBy => self.leading = false,
            Input::Inspected(id, ticket, result) => self.on_inspected(&id, ticket, result, now),
            Input::OwnerRead(owner, result) => self.scheduler.owner_read(&owner, result, now),
            Input::NamespaceRead(name, result) => self.on_namespace_read(&name, result, now),
            Input::Acted(id, ticket, result) => {
                if jobs.answer(&id, ticket, result.as_ref().err(), out, now) {
                    due.insert(id);
                } else {
                    self.scheduler.answer(&id, ticket, Transition::Written(result), now);
                }
            }
            Input::Published(id, result) => self.on_published(id, result, now),
            Input::Saved => {
                jobs.saved(now);
                self.scheduler.saved = self.scheduler.handed_over;
            }
            Input::NoRoom(refused) => self.on_no_room(refused, now),
            Input::Instance(annotations) => self.on_instance(&annotations),
            Input::Reconnected(_) if self.settings.outage_grace.is_zero() => {}
            Input::Reconnected(from) => {
                self.sources.note_outage(Outage { from, until: now + self.settings.outage_grace }, now);
                self.scheduler.wake_all(None);
            }
        }
    }

    /// Makes the decisions that are due, and returns what is to be done. If they are many, it leaves some for the next
    /// run, which [`Self::next_wake`] then asks for at once.
    pub fn run(&mut self, now: Time) -> Vec<Output> {
        self.scheduler.fire_timers(now);
        if self.leading {
            self.decide_due(now);
            self.scheduler.poll_namespaces(now);
            self.scheduler.jobs.send_due(&mut self.scheduler.out, now);
        } else {
            // A standby's next term starts from the ledger.
            self.scheduler.due.clear();
            self.scheduler.workloads.take_changed();
            (self.scheduler.agenda, self.spreads) = Default::default();
            self.scheduler.dirty.clear();
            self.sources.discard_updates();
        }
        if now >= self.next_sweep && self.scheduler.agenda.is_marked() && self.watches.is_warm() {
            self.sweep(now);
        }
        self.scheduler.out.take()
    }

    /// Packs the indexes again, if much of them is unpacked.
    fn relieve(&mut self) {
        self.sources.relieve();
        self.scheduler.workloads.relieve();
        self.scheduler.publisher.board.relieve();
    }

    /// Records a workload's assessment. Returns whether it can be planned for.
    fn mark(&mut self, id: &WorkloadId, now: Time) -> bool {
        // The answer to a request that is out makes the workload due again.
        let Some(state) = self.scheduler.workloads.get(id).filter(|state| state.phase().ticket().is_none())
        else {
            return false;
        };
        if !self.sees_everything(state) || state.awaits_survey() {
            // The sources that are in sight still have to be stored, or a crash would lose their changes.
            let found =
                assess(&self.facts(state, now), &self.sources).subscriptions.into_iter().map(|it| it.id);
            let follows: BTreeSet<_> = found.chain(state.follows.iter().cloned()).collect();
            self.follow(id, follows.into_iter().collect());
            self.scheduler.apply(id, Transition::OutOfSight, now);
            return false;
        }
        let unanswered = state.episode.as_ref().and_then(|episode| episode.unanswered.as_ref());
        if unanswered.is_some_and(|(restart, _)| template::shows(restart, &state.workload)) {
            self.scheduler.apply(id, Transition::Landed, now);
        }
        let Some(state) = self.scheduler.workloads.get(id) else { return false };
        let assessment = assess(&self.facts(state, now), &self.sources);
        let problems = notices::problems(self.context(id, now), state, &assessment);
        self.scheduler.apply(id, Transition::Assessed(&assessment, problems), now);
        let read_set = assessment.fresh_as_of(ChangeSeq(u64::MAX)).read_set_digest;
        let verified_through = assessment.verified_through;
        let Some(state @ WorkloadState { workload, interest, follows, .. }) =
            self.scheduler.workloads.get(id)
        else {
            return false;
        };
        let has_old_pods = state.has_old_pods();
        // A rollback can make old pods current again, so the sources that only they read stay in the ledger.
        let is_left = |source: &&SourceId| {
            let is_named = interest.of(source.kind).is_some_and(|it| it.named.matches(&source.name));
            has_old_pods && !is_named && workload.template.reference(source).is_none()
        };
        let left = follows.iter().filter(is_left).cloned();
        let follows: BTreeSet<_> = assessment.subscriptions.into_iter().map(|it| it.id).chain(left).collect();
        self.follow(id, follows.into_iter().collect());
        if let Some(state) = self.scheduler.workloads.get_mut(id) {
            let is_new = std::mem::replace(&mut state.read_set, read_set) != read_set;
            if is_new {
                self.sources.store_again(&state.follows);
            }
            state.reads_other_keys = has_old_pods && (state.reads_other_keys || is_new);
            if std::mem::replace(&mut state.settled_through, verified_through) < verified_through {
                self.sources.prune(&state.follows);
            }
        }
        true
    }

    fn follow(&mut self, id: &WorkloadId, sources: Vec<SourceId>) {
        if let Some(state) = self.scheduler.workloads.get_mut(id).filter(|state| state.follows != sources) {
            // The same names, but sharing the workload's copies of them.
            let shared = |source: &SourceId| {
                let name = state.workload.template.reference(source).map_or(&source.name, |it| &it.name);
                state.id().sibling(source.kind, name.clone())
            };
            let sources = sources.iter().map(shared).collect();
            self.sources.refollow(&std::mem::replace(&mut state.follows, sources), &state.follows);
        }
    }

    fn plan(&mut self, id: &WorkloadId, now: Time) {
        let Some(state) = self.scheduler.workloads.get(id) else { return };
        let assessment = assess(&self.facts(state, now), &self.sources);
        if let Some(verdict) = &assessment.verdict {
            let spreads = staged::spreads(&self.settings, &assessment, verdict);
            self.spreads.join(id, &spreads, &self.scheduler.workloads, staged::part);
        }
        let plan = plan::plan(self.context(id, now), state, &assessment);
        let is_staged = matches!(&plan.next, Next::Wait(wait) if *wait.hold == staged::STAGED);
        let is_awaited = is_staged && holds::deploys::may_await(self.context(id, now), state);
        self.spreads.hold(id, |(source, _)| is_staged.then(|| staged::asker(state, source, is_awaited)));
        self.scheduler.apply(id, Transition::Planned(&assessment, plan, self.sources.seq()), now);
    }

    fn facts<'a>(&'a self, state: &'a WorkloadState, now: Time) -> Facts<'a> {
        let WorkloadState { workload, interest, stamp, record, .. } = state;
        Facts {
            settings: &self.settings,
            keyed: true,
            workload,
            interest,
            stamp: *stamp,
            record,
            pods: state.snapshot().map(|snapshot| (&snapshot.pods[..], snapshot.basis.status.observed)),
            checkup: state.checkups.as_ref().and_then(|checkups| checkups.latest(*stamp)),
            down_since: state.down_since,
            has_detached: self.detached.any_of(&workload.id),
            versions_agree: self.watches.versions_agree(),
            now,
        }
    }

    fn context(&self, id: &WorkloadId, now: Time) -> Context<'_> {
        let Self {
            settings,
            key,
            watches,
            sources,
            scheduler: Scheduler { workloads, deploys, queue, jobs, .. },
            ..
        } = self;
        let namespace = self.namespaces.get(&id.namespace).map(|(policy, _)| policy);
        Context {
            settings,
            key,
            watches,
            sources,
            mounts: &self.mounts,
            workloads,
            deploys,
            queue,
            spreads: &self.spreads,
            namespace,
            freeze: &self.freeze,
            jobs,
            now,
        }
    }

    /// Whether every watch that a workload depends on is current.
    fn sees_everything(&self, WorkloadState { workload, interest, lender, .. }: &WorkloadState) -> bool {
        let is_current = |resource| self.watches.is_current(resource, &workload.id.namespace);
        let needs = |kind: &&SourceKind| {
            workload.template.references.iter().any(|reference| reference.kind == **kind)
                || interest.of(**kind).is_some_and(|interest| !interest.named.is_empty())
        };
        is_current(Resource::Workload(workload.id.kind))
            && (workload.spec.template_from.is_none() || lender.is_some())
            && self.settings.scope.sources.iter().filter(needs).all(|&kind| {
                is_current(Resource::Source(kind))
                    && (kind != SourceKind::SecretProviderClass || is_current(Resource::Mounts))
            })
    }

    /// When [`Self::run`] or [`Self::publish`] has something to do, if no input comes first.
    pub fn next_wake(&self) -> Option<Time> {
        let Scheduler { agenda, jobs, polls, publisher, .. } = &self.scheduler;
        let as_leader = [(!agenda.is_empty()).then(Time::default), jobs.next_due(), polls.next_due()];
        let as_leader = as_leader.into_iter().filter(|_| self.leading);
        as_leader.chain([self.scheduler.next_timer(), publisher.next_wake()]).flatten().min()
    }

    /// Whether a write waits for the ledger, or the ledger for the rest of its updates.
    pub fn wants_saving(&self) -> bool {
        self.scheduler.jobs.is_urgent() || self.sources.has_updates_left()
    }

    /// The watches that are not current.
    pub(crate) fn behind(&self, now: Time) -> impl Iterator<Item = &WatchId> {
        self.watches.lags(now).filter_map(|(watch, lag)| lag.map(|_| watch))
    }

    pub fn status(&self, now: Time) -> StatusSnapshot {
        let pending = |state: &WorkloadState| {
            let since = state.record.pending.as_ref().filter(|_| self.leading)?.since;
            Some((state.id().clone(), now.since(since), state.held().map(|held| held.hold.clone())))
        };
        let stuck = |state: &WorkloadState| {
            Some((state.id().clone(), state.record.trouble.as_ref().filter(|_| self.leading)?.reason.clone()))
        };
        let states = || self.scheduler.workloads.within(None);
        StatusSnapshot {
            leading: self.leading,
            opted_in: states().filter(|state| state.interest.is_opted_in()).count(),
            rolling: if self.leading { self.scheduler.queue.running() } else { 0 },
            stale: states().filter_map(pending).collect(),
            stuck: states().filter_map(stuck).collect(),
            watches: self.watches.lags(now).map(|(watch, lag)| (watch.clone(), lag)).collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Updates;

    #[test]
    fn a_standby_keeps_no_list_of_what_to_store() {
        let mut standby = Controller::new(Arc::default(), Key::new(&[0; Key::LENGTH]));
        standby.sources.forget(&SourceId::new("shop", SourceKind::Secret, "db"));
        standby.run(Time(1));
        assert_eq!(standby.take_updates(Time(1)).0, Updates::default());
    }
}
