//! Takes in the answers to inspections and writes.

use super::{
    Controller,
    outbox::Outbox,
    state::{Call, Intent, View, WorkloadState},
};
use crate::{
    model::{
        hold::{Hold, Wait},
        id::WorkloadId,
        ledger::{JobRecord, Outcome, Restart, VerifiedFresh},
        notice::{Reason, list},
        pod::Step,
        settings::{Method, Settings},
        time::Time,
        workload::Workload,
    },
    policy::{overrides::RestartPolicy, pacing},
    protocol::{Done, Failure, Inspection, Tally, Ticket, WriteFailure},
};

impl Controller {
    /// The call that an answer belongs to, unless the workload has gone or lull has started over since.
    fn take_call(&mut self, id: &WorkloadId, ticket: Ticket) -> Option<Call> {
        let work = self.slots.get_mut(id)?.work.as_mut()?;
        let (_, call) = work.call.take_if(|(own, _)| *own == ticket)?;
        self.due.insert(id.clone());
        Some(call)
    }

    /// Whether a read has a template that the watch has yet to bring. Only the watch tells at which resourceVersion it
    /// was written, and ties depend on that.
    fn has_unseen_template(&self, read: &Workload) -> bool {
        self.slots.get(&read.id).is_some_and(|slot| {
            let WorkloadState { workload, lender, .. } = &**slot;
            let is_older = read.sequence().is_some_and(|own| Some(own) <= workload.sequence());
            let differs = lender.is_none() && read.template.digest != workload.template.digest;
            read.uid != workload.uid || (differs && !is_older)
        })
    }

    pub(super) fn on_inspected(
        &mut self,
        id: &WorkloadId,
        ticket: Ticket,
        result: Result<Inspection, Failure>,
        now: Time,
    ) {
        let Some(Call::Inspect(basis)) = self.take_call(id, ticket) else { return };
        let result = result.and_then(|inspection| {
            let unseen = inspection.workload.as_deref().is_some_and(|read| self.has_unseen_template(read));
            if unseen { Err(Failure::Conflict) } else { Ok(inspection) }
        });
        let Some(slot) = self.slots.get_mut(id) else { return };
        let Inspection { pods, workload, namespace } = match result {
            Ok(inspection) => inspection,
            Err(failure) => {
                return back_off(slot, &failure, "Its pods could not be read", ticket, &mut self.out, now);
            }
        };
        pods.iter().for_each(|pod| self.watches.check_order(pod.created, pod.version));
        let policy = namespace
            .map(|annotations| RestartPolicy::parse(&annotations, &format!("namespace {}", id.namespace)));
        let confirmed = (Vec::new(), self.out.ticket());
        let work = slot.work();
        (work.view, work.reread) =
            (Some(View { basis, pods: Some(pods), policy, at: now, spent: false, confirmed }), false);
        if let Some(workload) = workload {
            self.on_workload(*workload, None, now);
        }
    }

    pub(super) fn on_acted(
        &mut self,
        id: &WorkloadId,
        ticket: Ticket,
        result: Result<Done, Failure>,
        now: Time,
    ) {
        if self.jobs.answer(id, ticket, result.as_ref().err(), &mut self.out, now) {
            self.due.insert(id.clone());
            return;
        }
        let Some(Call::Act(intent)) = self.take_call(id, ticket) else { return };
        let Some(slot) = self.slots.get_mut(id) else { return };
        let Intent { restart, step } = *intent;
        slot.work().view = None;
        let done = match result {
            Ok(done) => done,
            Err(failure) => {
                let kind = match failure {
                    Failure::Conflict => Some(WriteFailure::Conflict),
                    Failure::Refused(_) => Some(WriteFailure::Refused),
                    Failure::Unavailable { .. } => Some(WriteFailure::Unavailable),
                    Failure::Gone | Failure::Blocked(_) | Failure::Expired => None,
                };
                kind.into_iter().for_each(|kind| self.out.tally(Tally::WriteFailed(id.clone(), kind)));
                slot.work().reread = failure == Failure::Conflict && step.is_none();
                let causes = restart.as_ref().map(|(restart, _)| list(&restart.causes));
                let what = causes.map_or("A stale pod could not be removed".into(), |causes| {
                    format!("The restart for {causes} failed")
                });
                if kind == Some(WriteFailure::Unavailable) {
                    slot.work().unanswered = restart.filter(|(restart, _)| restart.patch.is_some());
                }
                return back_off(slot, &failure, &what, ticket, &mut self.out, now);
            }
        };
        let work = slot.work();
        (work.attempts, work.unanswered) = (Default::default(), None);
        if let Some((mut restart, message)) = restart {
            match (done, &mut restart.patch) {
                (Done::Marked { generation, kept }, Some(patch)) => {
                    // A marker that admission took out is found to be reverted at once.
                    patch.generation = if kept { generation } else { slot.workload.generation };
                }
                (Done::Copied(manifest), _) => {
                    self.jobs.add(id.clone(), JobRecord { uid: slot.workload.uid.clone(), manifest })
                }
                _ => {}
            }
            begin(slot, restart, message, &self.settings, &mut self.out);
        }
        if let Some(step) = step {
            note_step(slot, &step, &mut self.out, now);
        }
        self.dirty.insert(id.clone());
        self.wake_queued(&id.namespace);
    }
}

/// Records a restart whose first write has been accepted.
pub(super) fn begin(
    slot: &mut WorkloadState,
    mut restart: Restart,
    message: String,
    settings: &Settings,
    out: &mut Outbox,
) {
    if slot.record.restart.as_ref().is_some_and(Restart::is_running) {
        out.tally(Tally::Ended(Outcome::Superseded));
    }
    if matches!(restart.method, Method::Recreate | Method::Trigger) {
        // How the run goes is the Job's own affair.
        restart.outcome = Some(Outcome::Succeeded);
        out.tally(Tally::Ended(Outcome::Succeeded));
    }
    if restart.method == Method::Trigger {
        slot.record.verified =
            Some(VerifiedFresh { seq: restart.seq, read_set_digest: restart.read_set_digest });
    }
    pacing::note_restart(&mut slot.record.pace, settings, restart.at);
    out.tally(Tally::Restart(slot.id().clone(), restart.method));
    tracing::info!(workload = %slot.id(), strategy = %restart.method, changes = %list(&restart.causes), "restarting");
    slot.tell(out, Reason::Reloaded, message, restart.causes.last().map(|cause| cause.source.clone()));
    slot.work().burst = None;
    if let Some(pending) = &mut slot.record.pending {
        pending.paused_since = None;
    }
    slot.record.restart = Some(restart);
}

fn note_step(slot: &mut WorkloadState, step: &Step, out: &mut Outbox, now: Time) {
    let verb = match step {
        Step::Detach(..) => "released",
        Step::Evict(_) => "evicted",
        Step::Delete(_) => "deleted",
    };
    let pod = step.pod();
    tracing::info!(workload = %slot.id(), pod = %pod.name, "{verb} a stale pod");
    if matches!(step, Step::Delete(_)) && pod.detached.is_none() {
        let message = format!(
            "Removed pod {}: it was unready on stale config, and kept the rollout from going on",
            pod.name
        );
        slot.tell(out, Reason::StalePodRemoved, message, None);
    }
    if let Some(restart) = slot.record.restart.as_mut().filter(|restart| restart.is_open()) {
        restart.progress = Some((restart.progress.map_or(0, |(best, _)| best), now));
    }
}

fn back_off(slot: &mut WorkloadState, failure: &Failure, what: &str, seed: u64, out: &mut Outbox, now: Time) {
    let until = now + slot.work().attempts.next_delay(failure, seed);
    let hold = if matches!(failure, Failure::Blocked(_)) { Hold::DisruptionBudget } else { Hold::Retry };
    match failure {
        Failure::Blocked(why) => slot.tell_once(out, Reason::EvictionBlocked, (), || {
            format!("A disruption budget allows no eviction ({hold}): {why}. lull goes on when it does")
        }),
        Failure::Refused(why) => {
            slot.tell_once(out, Reason::ReloadFail, why, || format!("{what}: {why}. lull will try again"))
        }
        Failure::Unavailable { .. } => {
            slot.tell_once(out, Reason::ReloadFail, (), || format!("{what}: {failure}. lull will try again"))
        }
        Failure::Conflict | Failure::Gone | Failure::Expired => {}
    }
    slot.work().backoff = Some(Wait::new(hold, failure.to_string()).until(until));
}
