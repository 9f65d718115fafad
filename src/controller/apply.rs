//! The third step of every decision, and with `answers`, `follow` and `errands` the only code that changes a workload's
//! phase or record after a takeover. Requests, Events and counts all follow from a [`Transition`].

use super::case::{Finding, Next, Read};
use super::deploy_cache::DeployCache;
use super::episode::{Basis, Episode, Inspected, Phase, PodSnapshot};
use super::holds::debounce::DEBOUNCE;
use super::holds::deploys::HOLDS as DEPLOY_HOLDS;
use super::jobs::Jobs;
use super::outbox::Outbox;
use super::plan::Plan;
use super::rollout_queue::RolloutQueue;
use super::state::WorkloadState;
use super::{errands, follow, notices};
use crate::model::{
    ChangeSeq, Held, Outcome, Pending, Pod, Reason, Restart, Settings, SourceId, Time, VerifiedFresh, Wait,
    Workload, list,
};
use crate::policy::annotation::APPROVED;
use crate::policy::assess::Assessment;
use crate::policy::intervals;
use crate::policy::pacing::Burst;
use crate::policy::progress::Progress;
use crate::protocol::{Action, Done, Failure, Output, Tally};

/// Something that has happened to a workload.
pub(super) enum Transition<'a> {
    /// A watch that it depends on is not current, so nothing can be decided.
    OutOfSight,
    /// Its Namespace is no longer as it was read with the pods.
    NamespaceChanged,
    /// The marker of a write that got no answer has shown up in the template.
    Landed,
    /// With the problems in its annotations.
    Assessed(&'a Assessment<'a>, Vec<(Reason, String)>),
    /// With the latest change that lull knows of.
    Planned(&'a Assessment<'a>, Plan, ChangeSeq),
    /// The answer to the request of the present phase.
    PodsRead(Result<Box<Inspected>, Failure>),
    Written(Result<Done, Failure>),
    /// The answer to a read by which its restart is followed. `None` is a failure.
    CheckedUp(Option<Vec<Pod>>),
    /// The ledger has no room for the entry of this source, or with `None` for the workload's own.
    Unstored(Option<&'a SourceId>),
}

/// What a transition can touch beside the workload's own state.
pub(super) struct Effects<'a> {
    pub settings: &'a Settings,
    pub out: &'a mut Outbox,
    pub queue: &'a mut RolloutQueue,
    pub deploys: &'a mut DeployCache,
    pub jobs: &'a mut Jobs,
    /// Every record as of this time is in the ledger.
    pub saved: Time,
    pub now: Time,
}

pub(super) fn apply(state: &mut WorkloadState, transition: Transition<'_>, effects: &mut Effects<'_>) {
    let phase = state.episode.as_mut().map(|episode| std::mem::take(&mut episode.phase)).unwrap_or_default();
    let mut change = Applier { state, effects };
    let next = match (transition, phase) {
        (Transition::OutOfSight | Transition::NamespaceChanged, phase) => {
            change.effects.queue.leave(change.state.id());
            change.state.wake = None;
            // However long this lasts, no write may rest on pods that were read before it.
            if phase.snapshot().is_some() { Phase::Waiting(None) } else { phase }
        }
        (Transition::Landed, _) => {
            if let Some((restart, announcement)) = change.episode().unanswered.take() {
                change.begin((Restart { unlabelled: true, ..restart }, announcement));
            }
            Phase::Waiting(None)
        }
        (Transition::Assessed(assessment, problems), phase) => {
            change.effects.out.tell_problems(change.state, problems);
            change.assessed(assessment, phase)
        }
        (Transition::Planned(assessment, plan, seq), phase) => change.planned(assessment, plan, seq, phase),
        (Transition::PodsRead(Ok(inspected)), Phase::ReadingPods(_, basis)) => {
            change.pods_read(*inspected, basis)
        }
        (Transition::PodsRead(Err(failure)), Phase::ReadingPods(ticket, _)) => {
            change.back_off("Its pods could not be read", &failure, ticket)
        }
        (Transition::Written(Ok(done)), Phase::Writing(_, intent)) => change.written(*intent, done),
        (Transition::Written(Err(failure)), Phase::Writing(ticket, intent)) => {
            change.not_written(*intent, &failure, ticket)
        }
        (Transition::CheckedUp(pods), phase) => {
            change.state.checkups.get_or_insert_default().answer(pods);
            phase
        }
        (Transition::Unstored(source), phase) => {
            change.state.is_unstored |= source.is_none();
            change.effects.out.tell(change.state, Reason::LimitExceeded, notices::no_room(source), None);
            phase
        }
        // An answer to a request that this phase did not make.
        (Transition::PodsRead(_) | Transition::Written(_), phase) => phase,
    };
    if let Some(episode) = &mut state.episode {
        episode.phase = next;
    }
}

/// Each method makes one kind of transition, and returns the next phase.
pub(super) struct Applier<'a, 'e> {
    pub state: &'a mut WorkloadState,
    pub effects: &'a mut Effects<'e>,
}

impl Applier<'_, '_> {
    pub fn episode(&mut self) -> &mut Episode {
        self.state.episode.get_or_insert_default()
    }

    /// Records how the restart is going, and marks the workload as pending if a pod may be stale.
    fn assessed(&mut self, assessment: &Assessment<'_>, phase: Phase) -> Phase {
        let now = self.effects.now;
        follow::record(self.state, assessment, self.effects.settings, self.effects.out, now);
        if !assessment.has_doubt() || self.effects.jobs.contains(self.state.id()) {
            return phase;
        }
        self.store_evidence(assessment, true);
        let verdict = assessment.verdict.as_ref().filter(|_| self.state.can_go_by(&phase, assessment, now));
        let lingers = assessment.lingering(&self.state.workload).is_some();
        let changed = assessment.intervals.iter().map(|interval| interval.change.at()).max();
        let since = changed.unwrap_or(now).min(now);
        let pending = self
            .state
            .record
            .pending
            .get_or_insert_with(|| Box::new(Pending { since, ..Pending::default() }));
        let stale = verdict.map(|verdict| verdict.stale().count());
        match verdict {
            Some(verdict) if !verdict.intervals.is_empty() => {
                pending.causes = intervals::causes(&verdict.intervals)
            }
            _ if pending.stale_pods.is_none() => pending.causes = intervals::causes(&assessment.intervals),
            _ => {}
        }
        let in_doubt = verdict.filter(|_| lingers && stale == Some(0)).map(|verdict| verdict.live().count());
        pending.stale_pods = in_doubt.or(stale).or(pending.stale_pods);

        // These pods are fresh, but were read before the latest change, and others may have started since.
        let overtaken =
            stale == Some(0) && phase.snapshot().is_some_and(|it| it.basis.is_overtaken(assessment));
        let newest = assessment.subscriptions.iter().filter_map(|it| Some(it.latest_change()?.seq)).max();
        // Under any other hold the last burst is over, and what changes now deserves a quiet period of its own.
        let goes_on = !overtaken && (self.state.held().is_none() || self.state.is_held_by(&[&DEBOUNCE]));
        let episode = self.episode();
        if overtaken || newest > Some(episode.noticed) {
            let first = episode.burst.filter(|_| goes_on).map_or(now, |burst| burst.first);
            (episode.burst, episode.noticed) = (Some(Burst { first, last: now }), newest.unwrap_or_default());
        }
        if overtaken { Phase::Waiting(None) } else { phase }
    }

    /// What decides a tie has to outlive this process for as long as it is `needed`.
    fn store_evidence(&mut self, assessment: &Assessment<'_>, needed: bool) {
        let WorkloadState { record, stamp, .. } = &mut *self.state;
        record.earlier_pods.retain(|listed| {
            needed && assessment.intervals.iter().any(|it| it.until.by == Some(listed.version))
        });
        (record.template, record.versions_agree) =
            (needed.then_some(*stamp), needed && assessment.versions_agree);
    }

    fn planned(&mut self, assessment: &Assessment<'_>, plan: Plan, seq: ChangeSeq, phase: Phase) -> Phase {
        plan.findings.into_iter().for_each(|finding| self.note(finding, assessment));
        let Self { state, effects: Effects { settings, out, deploys, saved, now, .. } } = self;
        state.wake = follow::schedule(state, assessment, out, *now);
        // A write to the workload waits for a deploy like any other, and must not overtake the restart's own.
        let is_quiet = match &plan.next {
            Next::Wait(wait) => *wait.hold != DEBOUNCE && !DEPLOY_HOLDS.contains(&wait.hold),
            next => matches!(next, Next::Fresh(_)),
        };
        if !settings.dry_run {
            errands::run(state, is_quiet, out, *saved, *now);
        }
        let Workload { id, uid, status, generation, .. } = &state.workload;
        match plan.next {
            Next::Fresh(verified) => self.fresh(assessment, verified),
            Next::Wait(wait) => self.wait(assessment, wait, phase),
            Next::Read(Read::Pods { reread, as_of }) => {
                let (ticket, may_lag) = (out.ticket(), state.has_far_to_go(assessment));
                out.push(Output::Inspect {
                    ticket,
                    workload: Box::new(state.workload.clone()),
                    reread,
                    as_of,
                    may_lag,
                });
                Phase::ReadingPods(
                    ticket,
                    Basis {
                        at: *now,
                        seq,
                        requested: assessment.requested(),
                        stamp: state.stamp,
                        status: status.clone(),
                        generation: *generation,
                        may_lag,
                    },
                )
            }
            Next::Read(Read::Deploy { owner, confirmed }) => {
                deploys.ask(&owner, id, out);
                match (phase, confirmed) {
                    (Phase::Checking(snapshot, _), Some(confirmed)) => Phase::Checking(snapshot, confirmed),
                    (phase, _) => phase,
                }
            }
            Next::Act(intent) => Phase::Writing(out.act(id, uid, intent.action.clone(), *now), intent),
        }
    }

    fn note(&mut self, finding: Finding, assessment: &Assessment<'_>) {
        let Self { state, effects: Effects { out, .. } } = self;
        match (finding, &mut state.record.pending) {
            (Finding::Warning(warning), _) => drop(out.warn(state, warning)),
            (Finding::Expired(hold, warning), _) => {
                if out.warn(state, warning) {
                    out.tally(Tally::HoldExpired(hold.name));
                }
            }
            (Finding::Unannounced { token, reason, message }, Some(pending)) => {
                pending.announced = Some(token);
                let cause = pending.causes.last().cloned();
                out.tell(state, reason, message, cause.as_ref());
            }
            (Finding::PausedSince(since), Some(pending)) => pending.paused_since = Some(since),
            (Finding::Replaced, _) => self.succeed(assessment),
            (Finding::Provisional(finding, due), _) => self.episode().provisional = Some((finding, due)),
            (Finding::Verified(finding), _) => state.record.verified = Some(finding),
            (Finding::Unannounced { .. } | Finding::PausedSince(_), None) => {}
        }
    }

    /// Ends a restart that was waiting only for its pods to be found fresh.
    fn succeed(&mut self, assessment: &Assessment<'_>) {
        let awaited = assessment.progress.as_ref().is_some_and(Progress::awaits_pods);
        if let Some(restart) = self.state.record.restart.as_mut().filter(|_| awaited) {
            restart.outcome = Some(Outcome::Succeeded);
            self.effects.out.tell_outcome(self.state, assessment, self.effects.settings);
            follow::note_trouble(self.state, None, self.effects.out, self.effects.now);
        }
    }

    fn fresh(&mut self, assessment: &Assessment<'_>, verified: Option<VerifiedFresh>) -> Phase {
        // When a deleted source returns, pods are judged on its past again.
        self.store_evidence(assessment, assessment.subscriptions.iter().any(|it| it.history.deleted));
        let Self { state, effects: Effects { settings, out, queue, now, .. } } = self;
        let WorkloadState { workload, record, episode, wake, .. } = &mut **state;
        if let Some(verdict) = assessment.verdict.as_ref().filter(|_| verified.is_some()) {
            let is_unverified =
                verdict.live().any(|pod| pod.note.as_ref().is_some_and(|it| it.is_unverified()));
            record.unverified = is_unverified.then_some(workload.template.digest);
        }
        if verified.is_some() {
            record.request.iter_mut().for_each(|request| request.done = true);
            // With no doubt left, the next decision may end its restart or its trouble, or clear its request.
            let is_uncleared = record.request.is_some_and(|request| !request.cleared);
            if is_uncleared
                || record.trouble.is_some()
                || record.restart.as_ref().is_some_and(Restart::is_open)
            {
                *wake = Some(*now);
            }
        }
        queue.leave(&workload.id);
        (record.verified, *episode) = (verified.or(record.verified), None);
        record
            .restart
            .iter_mut()
            .filter(|restart| !restart.is_open())
            .for_each(|restart| restart.progress = None);
        if record.pending.take().is_some() {
            match record.is_unverified(workload.template.digest) {
                true => tracing::info!(workload = %workload.id, "all pods are reloaded, without proof"),
                false => tracing::info!(workload = %workload.id, "all pods are fresh"),
            }
            let used = workload.annotations.get(APPROVED).filter(|_| {
                workload.id.kind.pods.is_some() && workload.id.kind.is_writable() && !settings.dry_run
            });
            if let Some(approval) = used {
                out.act(
                    &workload.id,
                    &workload.uid,
                    Action::ClearAnnotation { key: APPROVED, value: approval.into() },
                    *now,
                );
            }
        }
        Phase::default()
    }

    fn wait(
        &mut self,
        assessment: &Assessment<'_>,
        Wait { hold, detail, until }: Wait,
        phase: Phase,
    ) -> Phase {
        // Pods can expire while a deploy's state is read, and no event need follow.
        let was_checking = matches!(phase, Phase::Checking(..));
        let phase = match phase {
            Phase::Waiting(Some(snapshot)) | Phase::Checking(snapshot, _) => {
                Phase::Waiting(Some(PodSnapshot { waits_for: hold.waits_for, ..snapshot }))
            }
            other => other,
        };
        let Self { state, effects: Effects { settings, out, queue, now, .. } } = self;
        let (id, was) = (state.id().clone(), state.held().cloned());
        let Some(pending) = &mut state.record.pending else { return phase };
        // A workload keeps its turn through a further quiet period, or a busy source would never get a place.
        if *hold != DEBOUNCE {
            queue.wait(&id, hold.waits_for, pending.since);
        }
        let since = was.as_ref().filter(|held| *held.hold == *hold.name).map_or(*now, |held| held.since);
        pending.held = Some(Held { hold: hold.name.into(), detail: detail.clone(), since });
        if pending.held != was {
            tracing::info!(workload = %id, hold = hold.name, %detail, changes = %list(&pending.causes), "waiting");
        }
        let notice = out.tell_hold(state, hold, settings, *now);
        let expiry = phase
            .snapshot()
            .map(|it| it.expiry(&state.workload, assessment))
            .filter(|at| was_checking || at > now);
        state.wake = [state.wake, until, notice, expiry].into_iter().flatten().min();
        phase
    }
}
