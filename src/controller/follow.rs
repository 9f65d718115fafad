//! The part of `apply` that follows a restart once it has begun: its record, its Events, and the requests that it needs.

use std::time::Duration;

use super::outbox::Outbox;
use super::state::WorkloadState;
use crate::model::{CHANGE_CAUSE, OWN_CAUSE, Settings, Time, Trouble};
use crate::policy::annotation::RESTART;
use crate::policy::assess::Assessment;
use crate::protocol::Action;

const SAVE_POLL: Duration = Duration::from_millis(500);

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
    label_revision(state, out, now);
    if !settings.dry_run {
        clear_leftovers(state, out, now);
    }
}

/// An undo copies a revision's annotations to its Deployment. Every later revision would get lull's cause from there,
/// and an old request would be drift.
fn clear_leftovers(
    WorkloadState { workload, record, leftovers_cleared, .. }: &mut WorkloadState,
    out: &mut Outbox,
    now: Time,
) {
    let is_old =
        |value: &&str| record.request.is_some_and(|it| it.cleared && Time::parse(value) <= Some(it.token));
    let found = [
        (CHANGE_CAUSE, workload.annotations.get(CHANGE_CAUSE)),
        (RESTART, workload.annotations.get(RESTART).filter(is_old)),
    ];
    let found: Vec<_> = found.into_iter().filter_map(|(key, value)| Some((key, value?.into()))).collect();
    if !std::mem::replace(leftovers_cleared, !found.is_empty()) && workload.id.kind.revisions().is_some() {
        for (key, value) in found {
            out.act(&workload.id, &workload.uid, Action::ClearAnnotation { key, value }, now);
        }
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

/// Gives the revision that a restart has made its cause, once the workload's controller has made a pod of it.
fn label_revision(state: &mut WorkloadState, out: &mut Outbox, now: Time) {
    let workload = &state.workload;
    let Some(restart) = state.record.restart.as_mut().filter(|restart| restart.unlabelled) else { return };
    let is_made = |generation| workload.status.observed >= generation && workload.status.updated > 0;
    let Some(patch) = restart.patch.as_ref().filter(|patch| is_made(patch.generation)) else { return };
    let (selector, hash) = (workload.spec.selector.clone(), patch.marker.clone());
    restart.unlabelled = false;
    if workload.id.kind.revisions().is_some() {
        let cause = format!("{OWN_CAUSE}{}", state.restart_purpose());
        out.act(state.id(), &state.workload.uid, Action::LabelRevision { selector, hash, cause }, now);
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

/// Takes a request's annotation off the workload, where Terraform would see it as drift. Until its restart has begun it
/// stays, since a deploy could be under way behind some other hold.
pub(super) fn clear_request(state: &mut WorkloadState, out: &mut Outbox, saved: Time, now: Time) {
    let WorkloadState { workload, record, wake, leftovers_cleared, .. } = state;
    let waits = record.has_unserved_request();
    let Some(request) = record.request.as_mut().filter(|request| !request.cleared && !waits) else { return };
    if request.at > saved {
        // Until the ledger has it, the annotation is all that a crash would leave.
        *wake = wake.iter().copied().chain([now + SAVE_POLL]).min();
        return;
    }
    (request.cleared, *leftovers_cleared) = (true, true);
    // lull may not write a CronJob, so there the command removes the annotation.
    let value = workload.annotations.get(RESTART).filter(|_| workload.id.kind.own_remedy != Some("trigger"));
    if let Some(value) = value.filter(|value| Time::parse(value) == Some(request.token)) {
        out.act(
            &workload.id,
            &workload.uid,
            Action::ClearAnnotation { key: RESTART, value: value.into() },
            now,
        );
    }
}
