//! The part of `apply` that makes the small writes around a restart. None changes a pod, so no phase waits for its answer.

use std::time::Duration;

use super::outbox::Outbox;
use super::state::WorkloadState;
use crate::model::{CHANGE_CAUSE, DeployOwner, OWN_CAUSE, Time};
use crate::policy::annotation::RESTART;
use crate::protocol::Action;

const SAVE_POLL: Duration = Duration::from_millis(500);
/// The pause before a write that has had no effect is made again. It doubles each time, since the cause may be a
/// missing right.
const FIRST_PAUSE: Duration = Duration::from_secs(5);
const LONGEST_PAUSE: Duration = Duration::from_secs(600);

/// Makes the writes that a workload needs. Its annotations are left alone unless `is_quiet`, which says that no deploy
/// and no write of the restart's own is known to be on its way.
pub(super) fn run(state: &mut WorkloadState, is_quiet: bool, out: &mut Outbox, saved: Time, now: Time) {
    label_revision(state, out, now);
    if is_quiet {
        finish_request(state, saved, now);
    }
    let mut needed = if is_quiet { leftovers(state) } else { Vec::new() };
    needed.extend(keep_helm_waiting(state));
    needed.extend(give_up_claim(state));
    if needed.is_empty() {
        state.errand_retry = None;
        return;
    }
    let (next, pause) = state.errand_retry.get_or_insert((now, FIRST_PAUSE));
    if *next <= now {
        (*next, *pause) = (now + *pause, LONGEST_PAUSE.min(*pause * 2));
        for action in needed {
            out.act(&state.workload.id, &state.workload.uid, action, now);
        }
    }
    state.wake = state.wake.into_iter().chain([*next]).min();
}

/// Gives the revision that a restart has made its cause, once the workload's controller has made a pod of it.
fn label_revision(state: &mut WorkloadState, out: &mut Outbox, now: Time) {
    let workload = &state.workload;
    let Some(restart) = state.record.restart.as_mut().filter(|restart| restart.unlabelled) else { return };
    let is_made = |generation| workload.status.observed >= generation && workload.status.updated > 0;
    let Some(patch) = restart.patch.as_ref().filter(|patch| is_made(patch.generation)) else { return };
    let (selector, hash) = (workload.spec.selector.clone(), patch.marker.clone());
    let known = workload.status.marked_set.clone().filter(|_| workload.generation == patch.generation);
    restart.unlabelled = false;
    if workload.id.kind.revisions().is_some() {
        let cause = format!("{OWN_CAUSE}{}", state.restart_purpose());
        out.act(state.id(), &state.workload.uid, Action::LabelRevision { known, selector, hash, cause }, now);
    }
}

/// Notes that a request's annotation has served. Until its restart has begun it stays, since a deploy could be under way
/// behind some other hold.
fn finish_request(
    WorkloadState { record, is_unstored, wake, .. }: &mut WorkloadState,
    saved: Time,
    now: Time,
) {
    let waits = record.has_unserved_request();
    let Some(request) = record.request.as_mut().filter(|request| !request.cleared && !waits) else { return };
    // Until the ledger has it, the annotation is all that a crash would leave.
    request.cleared = if *is_unstored { request.done } else { request.at <= saved };
    if !request.cleared && !*is_unstored {
        *wake = wake.iter().copied().chain([now + SAVE_POLL]).min();
    }
}

/// A request that has served would be drift to Terraform. An undo copies a revision's annotations to its Deployment, so
/// it can bring one back, along with lull's cause, which every later revision would inherit.
fn leftovers(WorkloadState { workload, record, .. }: &WorkloadState) -> Vec<Action> {
    // Where lull may not write, as to a CronJob, the command removes the annotation.
    let is_writable = workload.id.kind.is_writable();
    let has_served = |value: &&str| {
        is_writable && record.request.is_some_and(|it| it.cleared && Time::parse(value) <= Some(it.token))
    };
    let cause = workload.annotations.get(CHANGE_CAUSE).filter(|_| workload.id.kind.revisions().is_some());
    let found = [(CHANGE_CAUSE, cause), (RESTART, workload.annotations.get(RESTART).filter(has_served))];
    let clear = |(key, value): (_, Option<&str>)| Some(Action::ClearAnnotation { key, value: value?.into() });
    found.into_iter().filter_map(clear).collect()
}

/// Helm 4 fails at its first look at a Deployment that is marked as past its progress deadline, before lull can restart it,
/// and then rolls the good value back. Other tools leave the value in place, so there the mark stays.
fn keep_helm_waiting(WorkloadState { workload, record, .. }: &WorkloadState) -> Option<Action> {
    let is_helms = |owner: &_| matches!(owner, DeployOwner::Helm(_) | DeployOwner::HelmRelease { .. });
    let is_needed = workload.status.timed_out
        && workload.status.observed >= workload.generation
        && record.trouble.is_some()
        && workload.provenance.owners.iter().any(is_helms);
    is_needed.then(|| Action::RewordTimeout { version: workload.version.clone() })
}

/// lull's claim on a container can fail a deploy, so it does not wait for one, and the workload need not be opted in any
/// more. The claim on a borrowed template is the lender's errand.
fn give_up_claim(WorkloadState { workload, lender, .. }: &WorkloadState) -> Option<Action> {
    (workload.template.claimed && lender.is_none()).then_some(Action::DisownContainers)
}
