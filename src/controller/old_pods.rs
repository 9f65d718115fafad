//! Which stale pods are still lull's to replace. Those of an older revision are usually on their way out, and those that
//! the workload's controller has been asked to replace need no second request.

use super::state::WorkloadState;
use crate::model::{Pause, Time, Workload};
use crate::policy::assess::Assessment;
use crate::policy::remedy::{Replacer, operator};
use crate::policy::staleness::Verdict;

/// Whether no rollout is about to replace the pods of older revisions, and a restart would.
pub(super) fn are_left_behind(state: &WorkloadState, assessment: &Assessment<'_>) -> bool {
    let Workload { spec, status, .. } = &state.workload;
    // A change that came with a deploy is that deploy's to bring in, and may be why it was aborted.
    let is_later = assessment.requested().is_some()
        || assessment.has_changed_since_abort()
        || assessment.intervals.iter().any(|it| it.change.at() > state.stamp.written);
    if status.aborted {
        return is_later;
    }
    // A new template would only begin the canary again, and leave the stable pods as they are.
    let reaches_them = status.is_unpromoted() && assessment.choice.remedy.replacer != Replacer::NewTemplate;
    let is_open_ended = spec.paused || status.waiting == Some(Pause::Person);
    reaches_them && (is_open_ended || (is_later && status.waiting.is_some()))
}

/// Whether the workload's controller has been asked already, by lull or through `restartAt`, and is still at it.
pub(super) fn is_asked(
    state: &WorkloadState,
    assessment: &Assessment<'_>,
    verdict: &Verdict,
    now: Time,
) -> bool {
    if state.id().kind.operated.is_some() {
        let requested = assessment.unserved_request().map(|request| request.at);
        return operator::is_asked(&state.workload, verdict, requested, now);
    }
    let restart_at = state.workload.spec.restart_at.filter(|at| {
        *at <= now
            && assessment.requested() < Some(*at)
            && verdict.intervals.iter().all(|it| it.until.latest < *at)
    });
    // Argo calls a restart done when a new template arrives, however many pods it has yet to replace.
    let is_dropped =
        restart_at.is_some() && state.snapshot().is_some_and(|it| it.basis.status.restarted_at == restart_at);
    match assessment.covering().map(|progress| progress.remedy.replacer) {
        Some(Replacer::NewTemplate) => true,
        Some(Replacer::Controller) => !is_dropped,
        Some(Replacer::Lull | Replacer::Nobody) | None => restart_at.is_some() && !is_dropped,
    }
}

/// Whether lull's aborted restart has lost its purpose: the pods that its controller has gone back to are fresh again.
pub(super) fn are_fresh_again(assessment: &Assessment<'_>, verdict: &Verdict) -> bool {
    assessment.has_changed_since_abort()
        && assessment.requested().is_none()
        && verdict.stale().all(|pod| pod.current)
}
