//! Follows a restart to its end. It has worked when the pods are fresh and ready, not when the write is accepted.

use std::time::Duration;

use super::{Case, Decision};
use crate::{
    controller::{answers, state::WorkloadState},
    model::{
        digest::Digest,
        history::ChangeSeq,
        hold::{Hold, Wait},
        kind::Replacement,
        ledger::{Outcome, Patch, Restart, VerifiedFresh},
        notice::{Reason, list},
        settings::Method,
        time::{Time, span},
    },
    policy::{
        method,
        staleness::Verdict,
        subscription::{self, Subscription},
    },
    protocol::Tally,
};

/// How long the watch may take to show lull's own write. Past it, the store has lost that write.
const ECHO: Duration = Duration::from_secs(90);

impl Decision<'_> {
    pub(super) fn progress_deadline(&self) -> Duration {
        self.slot.workload.spec.progress_deadline.unwrap_or(self.settings.progress_deadline)
    }

    /// Brings the latest restart up to date with the workload. Returns when it has to be looked at again.
    pub(super) fn follow(&mut self, subscriptions: &[Subscription<'_>]) -> Option<Time> {
        self.recover_patch();
        let (now, deadline) = (self.now, self.progress_deadline());
        let no_doubt_left = self.intervals(subscriptions).is_empty() && !self.has_detached;
        let WorkloadState { workload, record, stamp, .. } = &mut *self.slot;
        let restart = record.restart.as_mut()?;
        if let Some(patch) = &restart.patch {
            let landed = workload.generation >= patch.generation;
            if !landed && now < restart.at + ECHO {
                return Some(restart.at + ECHO);
            }
            let same_template = landed && workload.template.base == patch.base;
            if !same_template || !workload.template.markers.contains(&patch.marker) {
                let replaced_by_lull =
                    workload.template.marked.is_some_and(|marked| marked > restart.at.floor())
                        && !workload.template.markers.is_empty();
                self.end(
                    if same_template && !replaced_by_lull { Outcome::Reverted } else { Outcome::Superseded },
                    subscriptions,
                );
                return None;
            }
        }
        if !restart.is_open() {
            return None;
        }
        let generation = restart.patch.as_ref().map_or(stamp.generation, |patch| patch.generation);
        if workload.has_rolled_out(generation) && (restart.patch.is_some() || no_doubt_left) {
            self.end(Outcome::Succeeded, subscriptions);
            return None;
        }
        let score = workload.status.updated.saturating_add(workload.status.available);
        let (best, since) = restart.progress.get_or_insert((0, restart.at));
        if restart.patch.is_some() && workload.status.observed >= generation && score > *best {
            (*best, *since) = (score, now);
        }
        let due = *since + deadline;
        if restart.is_running() && due <= now {
            self.end(Outcome::Stuck, subscriptions);
            return None;
        }
        restart.is_running().then_some(due)
    }

    /// Finds a restart that is under way and not on record: its answer was lost, or lull died just after the write.
    fn recover_patch(&mut self) {
        let markers = &self.slot.workload.template.markers;
        let shows = |(restart, _): &mut (Restart, String)| {
            restart.patch.as_ref().is_some_and(|patch| markers.contains(&patch.marker))
        };
        if let Some((restart, message)) =
            self.slot.work.as_mut().and_then(|work| work.unanswered.take_if(shows))
        {
            self.slot.work().backoff = None;
            answers::begin(self.slot, restart, message, self.settings, self.out);
        }
        let WorkloadState { workload, record, stamp, .. } = &*self.slot;
        let template = &workload.template;
        let last_write = template
            .marked
            .filter(|marked| *marked >= template.written && self.now < *marked + self.progress_deadline());
        let recorded = |at: &Time| {
            record
                .restart
                .as_ref()
                .is_some_and(|restart| restart.at.next_second() + Duration::from_secs(2) > *at)
        };
        let Some((at, marker)) = last_write.filter(|at| !recorded(at)).zip(template.markers.first()) else {
            return;
        };
        if workload.id.kind.pods.is_some() && !workload.has_rolled_out(stamp.generation) {
            let patch = Patch { marker: marker.clone(), generation: stamp.generation, base: template.base };
            // Serial zero claims nothing about the config, so the pods will be read.
            self.slot.record.restart = Some(Restart {
                at,
                seq: ChangeSeq(0),
                read_set_digest: Digest::default(),
                method: Method::Template,
                causes: Vec::new(),
                patch: Some(patch),
                progress: None,
                outcome: None,
            });
        }
    }

    fn end(&mut self, outcome: Outcome, subscriptions: &[Subscription<'_>]) {
        let deadline = span(self.progress_deadline());
        let doubtful = self.intervals(subscriptions).iter().any(|period| period.cached);
        let WorkloadState { workload, record, .. } = &mut *self.slot;
        let Some(restart) = &mut record.restart else { return };
        let was_open = restart.is_open();
        if was_open || outcome == Outcome::Reverted {
            restart.outcome = Some(outcome);
            self.out.tally(Tally::Ended(outcome));
            tracing::info!(workload = %workload.id, %outcome, "a restart has ended");
        }
        let changes = list(&restart.causes);
        let source = restart.causes.last().map(|cause| cause.source.clone());
        match outcome {
            Outcome::Succeeded => {
                if restart.patch.is_some() && method::reverts_only_by_deploying(workload) {
                    record.reverts = 0;
                }
                // The pods may have been found fresh on a later change already.
                let is_news = restart.seq > ChangeSeq(0)
                    && record.verified.is_none_or(|verified| verified.seq <= restart.seq);
                // Every pod has been made from a template that lull wrote, so none need be read.
                let all_replaced = restart.patch.is_some() && workload.rollouts_replace_every_pod();
                if all_replaced && is_news && !doubtful && !self.has_detached {
                    record.verified =
                        Some(VerifiedFresh { seq: restart.seq, read_set_digest: restart.read_set_digest });
                }
            }
            Outcome::Superseded => restart.patch = None,
            Outcome::Reverted => {
                restart.patch = None;
                record.reverts = record.reverts.saturating_add(1);
                if record.reverts == 1 && method::reverts_only_by_deploying(workload) {
                    return;
                }
                let text = "lull's change to the pod template was undone. Pods that are still stale are replaced another way; \
                            set lull.dev/strategy to choose which";
                self.slot.tell(self.out, Reason::PatchReverted, text.into(), None);
            }
            Outcome::Stuck => {
                let staged = restart.causes.iter().find(|cause| {
                    self.settings.staged
                        || subscriptions.iter().any(|s| s.id == cause.source && s.annotations.staged)
                });
                let halted = staged.map(|cause| {
                    format!("The spread of {cause} is halted: {} did not come up on it. A corrected value resumes it", workload.id.short())
                });
                let text = format!(
                    "The restart for {changes} has made no progress for {deadline}; look at the new pods"
                );
                self.slot.tell(self.out, Reason::RolloutStuck, text, None);
                halted
                    .into_iter()
                    .for_each(|text| self.slot.tell(self.out, Reason::SpreadHalted, text, source.clone()));
            }
        }
    }

    /// Ends a restart that has replaced every pod, where a doubt remains that no further restart could remove.
    pub(super) fn finish_replacing(&mut self, subscriptions: &[Subscription<'_>]) {
        if self
            .slot
            .record
            .restart
            .as_ref()
            .is_some_and(|restart| restart.is_open() && restart.patch.is_none())
        {
            self.end(Outcome::Succeeded, subscriptions);
        }
    }

    /// The restart that already brings in every change: one that is open, or whose marker still stands.
    pub(super) fn covering_restart(&self, case: &Case<'_>) -> Option<&Restart> {
        self.slot.record.restart.as_ref().filter(|restart| {
            (restart.is_open() || restart.patch.is_some())
                && restart.seq >= case.latest
                && restart.read_set_digest == subscription::read_set_digest(case.subscriptions, restart.seq)
        })
    }

    /// Waits, without reading pods, while a controller rolls out a template that lull has written.
    pub(super) fn await_rollout(&self, case: &Case<'_>) -> Result<(), Wait> {
        let workload = &self.slot.workload;
        let patch = self.slot.record.restart.as_ref().and_then(|restart| restart.patch.as_ref());
        let unseen = patch.is_some_and(|patch| workload.generation < patch.generation);
        // A StatefulSet may be blocked by a stale pod, which only its pods show.
        let may_block = workload.id.kind.replaces(Replacement::Ordered) && !workload.is_available();
        let rolling = self
            .covering_restart(case)
            .is_some_and(|restart| restart.patch.is_some() && restart.is_running());
        if unseen || (rolling && !may_block) { Err(Wait::new(Hold::Rollout, ROLLING_OUT)) } else { Ok(()) }
    }

    /// After the last stale pod has gone, waits for the new ones. The workload's status lags behind them.
    pub(super) fn await_replacements(&self, verdict: &Verdict) -> Result<(), Wait> {
        let spec = &self.slot.workload.spec;
        let replacing = self
            .slot
            .record
            .restart
            .as_ref()
            .is_some_and(|restart| restart.is_open() && restart.patch.is_none());
        let ready = verdict.fresh().filter(|pod| pod.is_available(spec.min_ready, self.now)).count();
        if replacing && ready < spec.replicas as usize {
            Err(Wait::new(Hold::Rollout, "a new pod is not ready yet"))
        } else {
            Ok(())
        }
    }
}

pub(super) const ROLLING_OUT: &str = "its controller is replacing the pods";
