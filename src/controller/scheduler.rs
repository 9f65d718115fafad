//! The workloads, with when each is decided on next. Every transition goes through here, so that timers, queues and the
//! list of what to store always follow from it.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use super::agenda::Agenda;
use super::apply::{Effects, Transition, apply};
use super::deploy_cache::DeployCache;
use super::episode::Phase;
use super::jobs::Jobs;
use super::namespace_polls::NamespacePolls;
use super::outbox::Outbox;
use super::publisher::Publisher;
use super::rollout_queue::RolloutQueue;
use super::state::WorkloadState;
use super::workloads::Workloads;
use crate::model::{
    Activity, Annotations, DeployOwner, Name, Reading, Restart, Settings, Time, WaitsFor, WorkloadId,
    WorkloadRecord,
};
use crate::protocol::{Failure, Output, Ticket};

#[derive(Default)]
pub(super) struct Scheduler {
    pub settings: Arc<Settings>,
    pub workloads: Workloads,
    pub deploys: DeployCache,
    pub queue: RolloutQueue,
    pub jobs: Jobs,
    pub out: Outbox,
    pub publisher: Publisher,
    pub polls: NamespacePolls,
    /// Workloads that have become due since the last turn, those that wait for theirs, and those that are due later.
    pub due: BTreeSet<WorkloadId>,
    pub agenda: Agenda,
    pub timers: BTreeSet<(Time, WorkloadId)>,
    /// Workloads that wait for others, and stop doing so if a deploy turns out to be waiting for their own rollout.
    pub awaitable: BTreeSet<WorkloadId>,
    /// Workloads whose record has changed.
    pub dirty: BTreeSet<WorkloadId>,
    /// When records were last handed to the ledger, and up to when it is known to have them.
    pub handed_over: Time,
    pub saved: Time,
}

impl Scheduler {
    pub fn apply(&mut self, id: &WorkloadId, transition: Transition<'_>, now: Time) {
        let Self { settings, workloads, deploys, queue, jobs, out, timers, saved, .. } = self;
        let Some(state) = workloads.get_mut(id) else { return };
        let before = state.record.clone();
        state.wake.map(|at| timers.remove(&(at, id.clone())));
        apply(state, transition, &mut Effects { settings, out, queue, deploys, jobs, saved: *saved, now });
        state.wake = state.wake.map(|at| at.max(now + Duration::from_millis(1)));
        timers.extend(state.wake.map(|at| (at, id.clone())));
        // A rollout can wait for its promotion for days, and disturbs nothing meanwhile.
        let is_moving =
            |it: &Restart| it.is_running() && (it.patch.is_none() || state.workload.status.waiting.is_none());
        queue.set_running(id, state.record.restart.as_ref().is_some_and(is_moving));
        if state.record != before {
            self.dirty.insert(id.clone());
        }
        let standing = |record: &WorkloadRecord| {
            let hold =
                record.pending.as_ref().map(|pending| pending.held.as_ref().map(|held| held.hold.clone()));
            let restart = record.restart.as_ref().map(|restart| (restart.at, restart.outcome));
            (hold, (restart, record.trouble.is_some()))
        };
        let (workload, waits_for) = (&state.workload, queue.waits_for(id));
        if waits_for == Some(WaitsFor::Annotation) && !settings.scope.is_global() {
            self.polls.plan(&id.namespace, now);
        }
        if waits_for == Some(WaitsFor::Workload) && !workload.has_rolled_out(workload.generation) {
            self.awaitable.insert(id.clone());
        } else {
            self.awaitable.remove(id);
        }
        if standing(&before) != standing(&state.record) {
            self.wake_those_after(id);
        }
    }

    /// Wakes the workloads that may be waiting for this one by `lull.dev/after`.
    fn wake_those_after(&mut self, id: &WorkloadId) {
        let waits =
            |other: &&WorkloadId| *other != id && self.queue.waits_for(other) == Some(WaitsFor::Workload);
        self.due.extend(self.workloads.those_after(id).iter().filter(waits).cloned());
    }

    pub fn owner_read(&mut self, owner: &DeployOwner, result: Result<Reading, Failure>, now: Time) {
        if result.as_ref().is_ok_and(|reading| matches!(reading.activity, Activity::Busy(_))) {
            let deploys_it = |id: &&WorkloadId| {
                self.workloads.get(id).is_some_and(|state| state.workload.provenance.owners.contains(owner))
            };
            self.due.extend(self.awaitable.iter().filter(deploys_it).cloned());
        }
        self.due.extend(self.deploys.answer(owner, result, self.out.ticket(), now));
    }

    /// Asks for the Namespaces whose poll is due, if anything there still waits for an annotation.
    pub fn poll_namespaces(&mut self, now: Time) {
        while let Some(namespace) = self.polls.take_due(now) {
            if self.queue.awaits_annotation(&namespace) {
                self.out.push(Output::ReadNamespace(namespace));
            } else {
                self.polls.end(&namespace);
            }
        }
    }

    /// Takes in a read of a Namespace. If it has changed, those that go by an earlier one read it again with their pods.
    pub fn saw_namespace(&mut self, namespace: &Name, annotations: Option<&Annotations>, now: Time) {
        if !self.polls.has_changed(namespace, annotations) {
            return;
        }
        let goes_by_it = |state: &&WorkloadState| match state.phase() {
            Phase::Waiting(Some(snapshot)) => snapshot.waits_for == WaitsFor::Annotation,
            phase => matches!(phase, Phase::Checking(..)),
        };
        let outdated = self.workloads.within(Some(namespace)).filter(goes_by_it);
        for id in Vec::from_iter(outdated.map(|state| state.id().clone())) {
            self.apply(&id, Transition::NamespaceChanged, now);
            self.due.insert(id);
        }
    }

    /// Takes in the answer to a request, unless the workload has gone or lull has started over since.
    pub fn answer(&mut self, id: &WorkloadId, ticket: Ticket, answer: Transition<'_>, now: Time) {
        if self.awaits(id, ticket) {
            self.apply(id, answer, now);
            self.due.insert(id.clone());
        }
    }

    pub fn awaits(&self, id: &WorkloadId, ticket: Ticket) -> bool {
        self.workloads.get(id).is_some_and(|state| state.phase().ticket() == Some(ticket))
    }

    /// Starts a workload over from its record in the ledger, if it has one.
    pub fn inherit(&mut self, id: &WorkloadId, record: Option<WorkloadRecord>) {
        self.dirty.extend(record.is_some().then(|| id.clone()));
        if let Some(state) = self.workloads.get_mut(id) {
            state.inherit(record.unwrap_or_default());
        }
    }

    pub fn remove(&mut self, id: &WorkloadId) -> Option<Box<WorkloadState>> {
        let state = self.workloads.remove(id)?;
        self.publisher.touch([id]);
        self.queue.leave(id);
        self.queue.set_running(id, false);
        self.awaitable.remove(id);
        self.wake_those_after(id);
        state.wake.map(|at| self.timers.remove(&(at, id.clone())));
        self.dirty.extend(state.stored().map(|_| id.clone()));
        Some(state)
    }

    /// Makes the workloads of one namespace due, or with `None` all of them.
    pub fn wake_all(&mut self, namespace: Option<&Name>) {
        self.due.extend(self.workloads.within(namespace).map(|state| state.id().clone()));
    }

    pub fn fire_timers(&mut self, now: Time) {
        while self.next_timer().is_some_and(|at| at <= now) {
            let Some((_, id)) = self.timers.pop_first() else { return };
            // Only a plan sets a timer anew. If marking did, a lane that takes several runs to mark would never get to
            // its plans.
            self.workloads.get_mut(&id).into_iter().for_each(|state| state.wake = None);
            self.due.insert(id);
        }
    }

    pub fn next_timer(&self) -> Option<Time> {
        self.timers.first().map(|(at, _)| *at)
    }
}
