//! The part of `apply` that takes in the answers to a workload's reads and writes.

use super::apply::{Applier, Effects};
use super::case::Warning;
use super::episode::{Basis, Confirmed, Inspected, Intent, Phase, PodSnapshot};
use super::notices;
use crate::model::{
    BUDGET, EARLIER_RUN, JobRecord, Outcome, RETRY, Reason, Restart, Step, VerifiedFresh, WaitsFor, list,
    purpose,
};
use crate::policy::remedy::{in_place, template};
use crate::policy::{pacing, reverts};
use crate::protocol::{Action, Done, Failure, Tally, Ticket, WriteFailure};

impl Applier<'_, '_> {
    pub fn pods_read(
        &mut self,
        Inspected { pods, namespace, namespace_refused, earlier_pods }: Inspected,
        basis: Basis,
    ) -> Phase {
        self.episode().needs_reread = false;
        let Self { state, effects: Effects { out, now, .. } } = self;
        state.record.earlier_pods.extend(earlier_pods);
        if state.record.restart.as_ref().is_some_and(Restart::is_open)
            && basis.status.observed >= basis.stamp.generation
        {
            state.checkups.get_or_insert_default().take_in(pods.clone(), basis.stamp, *now);
        }
        let refusal = namespace_refused
            .map(|why| notices::namespace_unreadable(&why, "its freeze, mode and window do not apply"));
        let problems = namespace.iter().flat_map(|it| &it.problems).take(notices::MOST_PROBLEMS);
        for warning in
            problems.map(|text| Warning::new(Reason::BadAnnotation, text, text.clone())).chain(refusal)
        {
            out.warn(state, warning);
        }
        let snapshot = PodSnapshot {
            basis,
            pods,
            namespace: namespace.map(Box::new),
            at: *now,
            waits_for: WaitsFor::Event,
        };
        Phase::Checking(snapshot, Confirmed { owners: Vec::new(), after: out.ticket() })
    }

    pub fn written(&mut self, Intent { action, begins }: Intent, done: Done) -> Phase {
        let episode = self.episode();
        (episode.attempts, episode.unanswered) = (Default::default(), None);
        match begins {
            Some((restart, _)) if done == Done::AlreadyRun => self.already_run(restart),
            Some((mut restart, announcement)) => {
                template::accepted(&mut restart, &done, &self.state.workload);
                self.begin((restart, announcement));
            }
            None => {}
        }
        if matches!(done, Done::Marked { kept: false, .. }) {
            self.state.record.reverts = reverts::STRIPPED;
        }
        let Self { state, effects: Effects { out, jobs, now, .. } } = self;
        if let Done::Copied(manifest) = done {
            jobs.add(state.id().clone(), JobRecord { uid: state.workload.uid.clone(), manifest });
        }
        if let (Action::Unmark { .. }, Some(restart)) = (&action, &mut state.record.restart) {
            (restart.outcome, restart.patch) = (Some(Outcome::Superseded), None);
            out.tally(Tally::Ended(Outcome::Superseded));
            let text = format!(
                "Took back the aborted restart for {}: the config is again what the running pods have",
                state.restart_purpose()
            );
            out.tell(state, Reason::RestartWithdrawn, text, None);
        }
        if let Action::Pod(step) = &action {
            out.tell_step(state, step);
        }
        if matches!(action, Action::Pod(_) | Action::Reload(_)) {
            // Each pod is progress, so the deadline starts afresh.
            let open = state.record.restart.iter_mut().filter(|restart| restart.is_open());
            open.for_each(|restart| {
                restart.progress = Some((restart.progress.map_or(0, |(best, _)| best), *now))
            });
        }
        Phase::Waiting(None)
    }

    /// A CronJob's own run has made lull's needless. Only `lull restart` waits to be told of one.
    fn already_run(&mut self, restart: Restart) {
        if self.state.record.has_unserved_request() {
            self.begin((restart, "The CronJob has begun a run since `lull restart` asked for one".into()));
        } else {
            let Restart { seq, read_set_digest, .. } = restart;
            self.state.record.verified = Some(VerifiedFresh { seq, read_set_digest });
        }
    }

    /// Records a restart whose first write has been accepted.
    pub fn begin(&mut self, (restart, announcement): (Restart, String)) {
        self.episode().burst = None;
        let Self { state, effects: Effects { settings, out, .. } } = self;
        if state.record.restart.as_ref().is_some_and(Restart::is_running) {
            out.tally(Tally::Ended(Outcome::Superseded));
        }
        out.tally(Tally::Restart(state.id().clone(), restart.method.clone()));
        let (reason, doing) = match *restart.method == *in_place::REMEDY.name {
            true => (Reason::ReloadedInPlace, "reloading"),
            false => (Reason::Reloaded, "restarting"),
        };
        tracing::info!(workload = %state.id(), strategy = %restart.method, changes = %list(&restart.causes), "{doing}");
        out.tell(state, reason, announcement, restart.causes.last());
        // What a person has asked for is no loop.
        if !state.record.has_unserved_request() {
            pacing::note_restart(&mut state.record.pace, settings, restart.at);
        }
        state.record.pending.iter_mut().for_each(|pending| pending.paused_since = None);
        state.record.restart = Some(restart);
    }

    pub fn not_written(
        &mut self,
        Intent { action, begins }: Intent,
        failure: &Failure,
        ticket: Ticket,
    ) -> Phase {
        if let Some(kind) = WriteFailure::of(failure) {
            self.effects.out.tally(Tally::WriteFailed(self.state.id().clone(), kind));
        }
        let requested = self.state.record.request.is_some_and(|request| !request.done);
        if let (Action::Reload(_), Failure::Refused(_), Some(pending)) =
            (&action, failure, &mut self.state.record.pending)
        {
            pending.untouchable = true;
            return Phase::Waiting(None);
        }
        let what = match &begins {
            _ if matches!(action, Action::Reload(_)) => "A pod could not be reloaded in place".into(),
            Some((restart, _)) => format!("The restart for {} failed", purpose(&restart.causes, requested)),
            None if matches!(action, Action::Unmark { .. }) => {
                "Its aborted restart could not be taken back".into()
            }
            None if matches!(action, Action::Pod(Step::Mark(_))) => "A stale pod could not be marked".into(),
            None => "A stale pod could not be removed".into(),
        };
        let episode = self.episode();
        episode.needs_reread =
            *failure == Failure::Conflict && !matches!(action, Action::Pod(_) | Action::Reload(_));
        if matches!(failure, Failure::Unavailable { .. }) {
            // The write may have landed all the same. Only a marker could show that.
            episode.unanswered = begins.filter(|_| matches!(action, Action::Mark { .. }));
        }
        self.back_off(&what, failure, ticket)
    }

    pub fn back_off(&mut self, what: &str, failure: &Failure, ticket: Ticket) -> Phase {
        let until = self.effects.now + self.episode().attempts.next_delay(failure, ticket);
        if let Some(warning) = notices::failure(what, failure) {
            self.effects.out.warn(self.state, warning);
        }
        let hold = match failure {
            Failure::Blocked(_) => &BUDGET,
            Failure::Running(_) => &EARLIER_RUN,
            _ => &RETRY,
        };
        Phase::BackingOff(hold.because(failure.to_string()).until(until))
    }
}
