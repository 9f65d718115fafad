//! The holds that keep a fleet safe: modes, windows, the loop breaker, order, staged spread and the cap.

use std::time::Duration;

use super::{Case, Decision, Stop};
use crate::{
    controller::{slots_in, state::WorkloadState},
    model::{
        history::ChangeSeq,
        hold::{Hold, Wait},
        id::{SourceId, WorkloadId},
        ledger::{Outcome, Restart},
        notice::{Cause, Reason, list},
        settings::Mode,
        time::span,
    },
    policy::{
        overrides::{self, RestartPolicy},
        pacing::{self, Reader, Turn},
        subscription,
    },
    protocol::Resource,
};

/// How often a spread looks at a rollout that is no longer lull's, and so wakes nobody when it ends.
const FOREIGN_ROLLOUT_POLL: Duration = Duration::from_secs(5);

impl Decision<'_> {
    /// What people have said about when this workload may restart.
    pub(super) fn pass_guards(&mut self, case: &Case<'_>, causes: &[Cause]) -> Result<(), Stop> {
        let inspected = self.slot.view().and_then(|view| view.policy.as_ref());
        let watches_namespaces =
            || self.watches.lags(self.now).any(|(watch, _)| watch.resource == Resource::Namespaces);
        if self.namespace.is_none() && inspected.is_none() && watches_namespaces() {
            let detail = "its namespace, which may set a mode or a window, has not been read yet";
            return Err(Wait::new(Hold::Retry, detail).into());
        }
        let policy = self
            .slot
            .interest
            .overrides
            .policy
            .or(inspected.or(self.namespace).unwrap_or(&RestartPolicy::default()));
        if let Some(error) = policy.errors().next() {
            if inspected.is_some_and(|namespace| namespace.errors().any(|own| own == error)) {
                self.slot.tell_once(self.out, Reason::BadAnnotation, error, || error.clone());
            }
            return Err(Wait::new(Hold::BadAnnotation, error).into());
        }
        self.pass_mode(policy.mode.and_then(Result::ok).unwrap_or_default(), case, causes)?;
        if let Some(period) = self.slot.interest.overrides.pause_period {
            let first = self.slot.work().burst.map_or(self.now, |burst| burst.first);
            let since = self
                .slot
                .record
                .pending
                .as_mut()
                .map_or(first, |pending| *pending.paused_since.get_or_insert(first));
            if since + period > self.now {
                return Err(Wait::new(
                    Hold::PausePeriod,
                    format!("its pause-period ends at {}", since + period),
                )
                .until(since + period)
                .into());
            }
        }
        let closed = policy.window.and_then(Result::ok).map(|window| (window.next_open(self.now), window));
        match closed.filter(|(opens, _)| *opens > self.now) {
            Some((opens, window)) => {
                Err(Wait::new(Hold::Window, format!("its window ({window}) opens at {opens}"))
                    .until(opens)
                    .into())
            }
            None => Ok(()),
        }
    }

    fn pass_mode(&mut self, mode: Mode, case: &Case<'_>, causes: &[Cause]) -> Result<(), Wait> {
        let WorkloadState { workload, record, .. } = &mut *self.slot;
        let Some(pending) = record.pending.as_mut().filter(|_| mode != Mode::Auto) else { return Ok(()) };
        // With the time in it, an old approval cannot cover the same config when it comes round again.
        let config = subscription::config_digest(self.key, case.subscriptions);
        let token = self
            .key
            .hasher("approval")
            .part(config.0.to_be_bytes())
            .part(pending.since.0.to_be_bytes())
            .finish();
        if mode == Mode::Approve && workload.annotations.get(overrides::APPROVED) == Some(&token.to_string())
        {
            return Ok(());
        }
        let (name, namespace) = (workload.id.short(), &workload.id.namespace);
        let (hold, reason, detail) = match mode {
            Mode::Approve => (
                Hold::Approval,
                Reason::ApprovalNeeded,
                format!("to restart it, run: lull approve {name} -n {namespace} --change {token}"),
            ),
            _ => (
                Hold::Notify,
                Reason::StaleConfig,
                "lull.dev/mode is notify, so lull does not restart it".into(),
            ),
        };
        let changed_mode = pending
            .held
            .as_ref()
            .is_some_and(|held| held.hold != hold && matches!(held.hold, Hold::Approval | Hold::Notify));
        if pending.announced.replace(token) != Some(token) || changed_mode {
            let message = format!("Pods are stale after a change to {}; {detail}", list(causes));
            self.slot.tell(self.out, reason, message, causes.last().map(|cause| cause.source.clone()));
        }
        Err(Wait::new(hold, detail))
    }

    /// What other restarts, its own earlier ones included, say about when it may.
    pub(super) fn pass_pacing(&mut self, causes: &[Cause]) -> Result<(), Stop> {
        if self.settings.dry_run {
            // Nothing restarts, so nobody's turn would ever come.
            return Ok(());
        }
        self.pass_loop_breaker(causes)?;
        self.pass_order()?;
        let WorkloadState { workload, interest, .. } = &*self.slot;
        let followed = subscription::subscriptions(&workload.id, interest, &workload.template, self.sources);
        for source in followed.unwrap_or_default() {
            let staged = self.settings.staged || source.annotations.staged;
            if staged && causes.iter().any(|cause| cause.source == source.id) {
                // A later write to some other key is no correction, and must not resume a halted spread.
                let latest = source.history.changes.iter().rev().find(|change| source.is_touched_by(change));
                self.pass_stage(&source.id, latest.map_or(ChangeSeq(0), |change| change.seq))?;
            }
        }
        Ok(())
    }

    fn pass_loop_breaker(&mut self, causes: &[Cause]) -> Result<(), Wait> {
        let pace = &self.slot.record.pace;
        let Some(until) =
            pacing::spaced_until(pace, self.settings, self.now).filter(|until| *until > self.now)
        else {
            return Ok(());
        };
        let (limit, window, spaced) =
            (self.settings.loop_limit, span(self.settings.loop_window), pace.spaced);
        let detail =
            format!("it has restarted {limit} times within {window}; the next restart is at {until}");
        // Told when the loop begins, and then ever more rarely.
        self.slot.tell_once(self.out, Reason::RestartLoop, spaced.checked_ilog2(), || {
            format!(
                "{} keeps changing: {detail}. Stop the writer, or list the key in lull.dev/ignore-keys",
                list(causes)
            )
        });
        Err(Wait::new(Hold::LoopBreaker, detail).until(until))
    }

    /// Others can be waited for only once they have been listed.
    fn require_all_listed(&self, hold: Hold) -> Result<(), Wait> {
        let soon = self.now + Duration::from_secs(1);
        if self.watches.is_warm() {
            Ok(())
        } else {
            Err(Wait::new(hold, "other workloads are still being listed").until(soon))
        }
    }

    fn pass_order(&mut self) -> Result<(), Wait> {
        let own = &self.slot.interest.overrides.after;
        if own.is_empty() {
            return Ok(());
        }
        self.require_all_listed(Hold::After)?;
        let id = self.slot.id();
        let edges = |other: &WorkloadId| match self.others.get(other) {
            Some(slot) => &slot.interest.overrides.after[..],
            None if other == id => own,
            None => &[],
        };
        if let Some(cycle) = pacing::path(id, id, edges) {
            let path: Vec<_> = cycle.into_iter().chain([id]).map(WorkloadId::short).collect();
            let outside: Vec<_> =
                own.iter().filter(|first| pacing::path(first, id, edges).is_none()).cloned().collect();
            self.slot.tell_once(self.out, Reason::OrderCycle, &path, || {
                format!(
                    "lull.dev/after forms a cycle ({}), so these restart in no order; remove one link",
                    path.join(" -> ")
                )
            });
            return self.await_all(&outside);
        }
        self.await_all(own)
    }

    fn await_all(&self, firsts: &[WorkloadId]) -> Result<(), Wait> {
        let busy = |slot: &WorkloadState| {
            let stale = slot.record.pending.is_some() && slot.hold() != Some(Hold::ImmutableSource);
            stale || slot.record.restart.as_ref().is_some_and(Restart::is_open)
        };
        match firsts.iter().find(|first| self.others.get(first).is_some_and(|slot| busy(slot))) {
            Some(first) => Err(Wait::new(Hold::After, format!("{} goes first", first.short()))),
            None => Ok(()),
        }
    }

    /// `seq` is the source's latest change to what this workload reads.
    fn pass_stage(&self, source: &SourceId, seq: ChangeSeq) -> Result<(), Wait> {
        if self.slot.record.restart.as_ref().is_some_and(|own| own.seq >= seq && was_taken_over(own)) {
            // It has had its turn, and the others wait for it.
            return Ok(());
        }
        self.require_all_listed(Hold::Staged)?;
        let readers = || {
            slots_in(self.others, Some(&source.namespace))
                .filter(|slot| slot.follows.binary_search(source).is_ok())
        };
        let (ids, states): (Vec<_>, Vec<_>) =
            readers().filter_map(|slot| Some((slot.id(), reader(slot, source, seq)?))).unzip();
        let SourceId { kind, name, .. } = source;
        let detail = match pacing::turn(waiting_reader(self.slot, source), &states) {
            Turn::Go => return Ok(()),
            Turn::Wait => format!("{kind} {name} is staged, and an earlier wave has yet to come up"),
            Turn::Halted(index) => {
                format!("{kind} {name} is staged, and {} did not come up on it", ids[index].short())
            }
        };
        let foreign = readers().any(|slot| {
            slot.record.restart.as_ref().is_some_and(was_taken_over)
                && reader(slot, source, seq) == Some(Reader::Restarting)
        });
        Err(Wait {
            until: foreign.then(|| self.now + FOREIGN_ROLLOUT_POLL),
            ..Wait::new(Hold::Staged, detail)
        })
    }

    pub(super) fn take_place(&mut self) -> Result<(), Wait> {
        let cap = self.settings.max_concurrent;
        let since = self.slot.record.pending.as_ref().map_or(self.now, |pending| pending.since);
        if cap == 0 || self.slot.id().kind.pods.is_none() || self.line.has_place(self.slot.id(), since) {
            return Ok(());
        }
        Err(Wait::new(Hold::MaxConcurrent, format!("at most {cap} rollouts may be under way")))
    }
}

/// Where a workload stands with a staged source's change, if it has a part in the spread.
fn reader(slot: &WorkloadState, source: &SourceId, seq: ChangeSeq) -> Option<Reader> {
    let has_it = |restart: &&Restart| restart.seq >= seq || restart.seq == ChangeSeq(0) && restart.is_open();
    if slot.beginning().is_some() {
        return Some(Reader::Restarting);
    }
    match slot.record.restart.as_ref().filter(has_it).map(|restart| restart.outcome) {
        // A Job's run proves nothing about the value.
        _ if slot.id().kind.pods.is_none() => None,
        Some(None) => Some(Reader::Restarting),
        Some(Some(Outcome::Stuck)) => Some(Reader::Failed),
        Some(Some(Outcome::Succeeded)) => Some(Reader::Done),
        // A deploy or an undo on top of a failed restart does not show that the value is good.
        Some(_)
            if slot.record.pending.is_some() || !slot.workload.has_rolled_out(slot.workload.generation) =>
        {
            Some(Reader::Restarting)
        }
        _ => {
            // One that waits for something else may wait for long, and is not waited for.
            let soon = slot
                .hold()
                .is_none_or(|hold| matches!(hold, Hold::Debounce | Hold::Staged | Hold::MaxConcurrent));
            let next = soon
                || (slot.hold() == Some(Hold::Rollout) && waiting_reader(slot, source) == Reader::Broken);
            (slot.record.pending.is_some() && next).then(|| waiting_reader(slot, source))
        }
    }
}

fn was_taken_over(restart: &Restart) -> bool {
    matches!(restart.outcome, Some(Outcome::Superseded | Outcome::Reverted))
}

fn waiting_reader(slot: &WorkloadState, source: &SourceId) -> Reader {
    let broke_it = |restart: &Restart| {
        (restart.is_open() || (was_taken_over(restart) && !slot.workload.is_available()))
            && restart.causes.iter().any(|cause| cause.source == *source)
    };
    if slot.record.restart.as_ref().is_some_and(broke_it) {
        Reader::Broken
    } else if slot.workload.is_available() && slot.id().kind.pods.is_some() {
        Reader::Healthy
    } else {
        Reader::Unhealthy
    }
}
