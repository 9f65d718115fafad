//! Limits on how many restarts there are: for one workload over time, and for all workloads at once.

use std::time::Duration;

use super::correction;
use crate::controller::case::{Case, Context, Ruling};
use crate::model::{Hold, Reason, Reported, Wait, WaitsFor, span};
use crate::policy::pacing;

pub(super) const LOOP_BREAKER: Hold = Hold::new(
    "loop-breaker",
    WaitsFor::Event,
    Reported::Never,
    "lull restarts it at that time, on the latest config",
);
pub(super) const MAX_CONCURRENT: Hold =
    Hold::new("max-concurrent", WaitsFor::Place, Reported::IfLong, "lull restarts it when its turn comes");

pub(super) fn loop_breaker(case: &Case<'_>) -> Ruling {
    let (Context { settings, now, .. }, pace) = (case.context, &case.state.record.pace);
    let until = pacing::spaced_until(pace, settings, now).filter(|until| *until > now && !settings.dry_run);
    let skips = correction::is_one(case) && pacing::may_skip(pace, settings, now);
    let Some(until) = until.filter(|_| !skips) else { return Ruling::PASS };
    let (limit, window, changes) = (settings.loop_limit, span(settings.loop_window), case.changes());
    let detail = format!("it has restarted {limit} times within {window}; the next restart is at {until}");
    let message = format!(
        "{changes} keeps changing: {detail}. Stop the writer, or list the key in lull.dev/ignore-keys"
    );
    // The warning comes when the loop begins, and then ever more rarely.
    Ruling::wait(LOOP_BREAKER.because(detail).until(until)).warn(
        Reason::RestartLoop,
        pace.spaced.checked_ilog2(),
        message,
    )
}

pub(super) fn cap(&Case { context, state, .. }: &Case<'_>) -> Ruling {
    let cap = context.settings.max_concurrent;
    // Running a Job replaces no pod, so it needs no place.
    let waits = cap > 0 && state.id().kind.pods.is_some() && !context.queue.has_place(state.id());
    Ruling::wait(waits.then(|| MAX_CONCURRENT.because(format!("at most {cap} rollouts may be under way"))))
}

/// The wait for other workloads to be known at all, since one that has not been listed cannot be waited for.
pub(super) fn until_listed(context: Context<'_>, hold: &'static Hold) -> Option<Wait> {
    let wait =
        || hold.because("other workloads are still being listed").until(context.now + Duration::from_secs(1));
    (!context.watches.is_warm()).then(wait)
}
