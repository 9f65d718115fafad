//! The part of `apply` that follows a restart once it has begun: its record, its Events, and the reads that it needs.

use super::outbox::Outbox;
use super::state::WorkloadState;
use crate::model::{Settings, Time, Trouble};
use crate::policy::assess::Assessment;

/// Records how the restart is going, and tells what is news.
pub(super) fn record(
    state: &mut WorkloadState,
    assessment: &Assessment<'_>,
    settings: &Settings,
    out: &mut Outbox,
    now: Time,
) {
    let Assessment { verified, reverts, request, progress, trouble, .. } = assessment;
    // A detached pod serves, though the status does not count it.
    let is_down = state.workload.is_down() && !assessment.has_detached;
    state.down_since = is_down.then(|| state.down_since.unwrap_or(now));
    let record = &mut state.record;
    (record.verified, record.reverts, record.request) = (*verified, *reverts, *request);
    record.restart = progress.as_ref().map(|progress| progress.restart.clone());
    note_trouble(state, trouble.clone(), out, now);
    if progress.as_ref().is_some_and(|progress| progress.ended.is_some()) {
        out.tell_outcome(state, assessment, settings);
    }
}

pub(super) fn note_trouble(state: &mut WorkloadState, trouble: Option<Trouble>, out: &mut Outbox, now: Time) {
    if let (Some(was), None) = (std::mem::replace(&mut state.record.trouble, trouble), &state.record.trouble)
    {
        // One that was scaled to zero has not recovered, and is no longer in trouble either.
        if state.workload.spec.replicas > 0 {
            out.tell_recovery(state, &was, now);
        }
    }
}

/// Has the pods read if the restart calls for that. Returns when it has to be looked at again.
pub(super) fn schedule(
    state: &mut WorkloadState,
    assessment: &Assessment<'_>,
    out: &mut Outbox,
    now: Time,
) -> Option<Time> {
    let progress = assessment.progress.as_ref()?;
    let WorkloadState { workload, stamp, checkups, .. } = state;
    let Some(due) = progress.read_at else {
        checkups.take_if(|_| !progress.restart.is_open());
        return progress.check_at;
    };
    let read_at = checkups.get_or_insert_default().ask(due, workload, *stamp, out, now);
    progress.check_at.into_iter().chain(read_at).min()
}
