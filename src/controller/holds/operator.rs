//! Waits for an operator that is replacing pods already. No template shows which of them its rollout will reach, and a
//! restart now would replace the new ones again, or take a second pod down.

use std::time::Duration;

use crate::controller::case::{Case, Ruling};
use crate::model::{Hold, Reported, Restart, WaitsFor};

pub(super) const OPERATOR: Hold = Hold::new(
    "operator",
    WaitsFor::Pods,
    Reported::IfLong,
    "lull restarts the pods that are still stale when the operator has finished",
);

/// How long an operator may take to go on to the next pod.
const BETWEEN_PODS: Duration = Duration::from_secs(10);

pub(super) fn at_work(&Case { context, state, verdict, .. }: &Case<'_>) -> Ruling {
    let (workload, now) = (&state.workload, context.now);
    let is_own = state.record.restart.as_ref().is_some_and(Restart::is_open);
    if workload.id.kind.operated.is_none() || is_own {
        return Ruling::PASS;
    }
    let is_short = verdict.live().count() < workload.spec.replicas as usize;
    let is_settling = verdict.fresh().any(|pod| !pod.is_available(BETWEEN_PODS, now));
    // An operator that has made no pod for a whole deadline may be waiting for the restart.
    let since = state.record.pending.iter().map(|pending| pending.since);
    let last = since.chain(verdict.fresh().map(|pod| pod.created)).max().unwrap_or(now);
    let end = last + workload.progress_deadline(context.settings);
    let waits = (workload.status.busy || is_short || is_settling) && now < end;
    let until = if is_settling { end.min(now + BETWEEN_PODS) } else { end };
    Ruling::wait(waits.then(|| OPERATOR.because("its operator is changing the pods").until(until)))
}
