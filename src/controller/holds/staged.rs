//! A staged source's change reaches its readers in waves, each after the last has come up.

use std::time::Duration;

use super::debounce::DEBOUNCE;
use super::pacing::{MAX_CONCURRENT, until_listed};
use crate::controller::case::{Case, Ruling};
use crate::controller::state::WorkloadState;
use crate::model::{ChangeSeq, Hold, Outcome, ROLLOUT, Reported, Restart, SourceId, Wait, WaitsFor};
use crate::policy::pacing::{Reader, Turn, turn};

pub(in crate::controller) const STAGED: Hold = Hold::new(
    "staged",
    WaitsFor::Workload,
    Reported::IfLong,
    "lull restarts it when the earlier waves have come up",
);
/// How often a spread looks at a rollout that is no longer lull's, and so wakes nobody when it ends.
const FOREIGN_ROLLOUT_POLL: Duration = Duration::from_secs(5);

pub(super) fn waves(case: &Case<'_>) -> Ruling {
    let settings = case.context.settings;
    // In a dry run nothing restarts, so no wave would ever end.
    let mut staged = case.assessment.subscriptions.iter().filter(|source| {
        !settings.dry_run
            && source.is_staged(settings)
            && case.causes.iter().any(|cause| cause.source == source.id)
    });
    // A later write to some other key is no correction, and must not resume a halted spread.
    Ruling::wait(staged.find_map(|source| wave(case, &source.id, source.latest_change()?.seq)))
}

/// `seq` is the source's latest change to what this workload reads.
fn wave(&Case { context, state, .. }: &Case<'_>, source: &SourceId, seq: ChangeSeq) -> Option<Wait> {
    if state.record.restart.as_ref().is_some_and(|own| own.seq >= seq && was_taken_over(own)) {
        // It has had its turn, and the others wait for it.
        return None;
    }
    if let Some(wait) = until_listed(context, &STAGED) {
        return Some(wait);
    }
    let followers = context.workloads.followers(source).filter(|other| other.id() != state.id());
    let (others, readers): (Vec<_>, Vec<_>) =
        followers.filter_map(|other| Some((other, reader(other, source, seq)?))).unzip();
    let why = match turn(waiting_reader(state, source), &readers) {
        Turn::Go => return None,
        Turn::Wait => "an earlier wave has yet to come up".into(),
        Turn::Halted(index) => format!("{} did not come up on it", others.get(index)?.id().short()),
    };
    let foreign = others.iter().zip(&readers).any(|(other, reader)| {
        *reader == Reader::Restarting && other.record.restart.as_ref().is_some_and(was_taken_over)
    });
    let wait = STAGED.because(format!("{} {} is staged, and {why}", source.kind, source.name));
    Some(Wait { until: foreign.then(|| context.now + FOREIGN_ROLLOUT_POLL), ..wait })
}

/// Where a workload stands with a staged source's change, if it has a part in the spread.
fn reader(state: &WorkloadState, source: &SourceId, seq: ChangeSeq) -> Option<Reader> {
    let WorkloadState { workload, record, episode, .. } = state;
    // A restart that was found in the template after a crash names no change, and may be for this one.
    let has_it = |it: &&Restart| it.seq >= seq || it.seq == ChangeSeq::default() && it.is_open();
    match record.restart.as_ref().filter(has_it).map(|restart| restart.outcome) {
        _ if episode.as_ref().is_some_and(|episode| episode.is_beginning()) => Some(Reader::Restarting),
        // A Job's run proves nothing about the value.
        _ if workload.id.kind.pods.is_none() => None,
        Some(None) => Some(Reader::Restarting),
        Some(Some(Outcome::Stuck)) => Some(Reader::Failed),
        Some(Some(Outcome::Succeeded)) => Some(Reader::Done),
        // A deploy or an undo on top of a failed restart does not show that the value is good.
        Some(_) if record.pending.is_some() || !workload.has_rolled_out(workload.generation) => {
            Some(Reader::Restarting)
        }
        _ => {
            let reader = waiting_reader(state, source);
            // One that waits for something else may wait for long, and is not waited for.
            let soon = state.held().is_none()
                || state.is_held_by(&[&DEBOUNCE, &STAGED, &MAX_CONCURRENT])
                || (state.is_held_by(&[&ROLLOUT]) && reader == Reader::Broken);
            (record.pending.is_some() && soon).then_some(reader)
        }
    }
}

fn was_taken_over(restart: &Restart) -> bool {
    matches!(restart.outcome, Some(Outcome::Superseded | Outcome::Reverted))
}

fn waiting_reader(WorkloadState { workload, record, .. }: &WorkloadState, source: &SourceId) -> Reader {
    let broke_it = |restart: &Restart| {
        (restart.is_open() || (was_taken_over(restart) && !workload.is_available()))
            && restart.causes.iter().any(|cause| cause.source == *source)
    };
    if record.restart.as_ref().is_some_and(broke_it) {
        Reader::Broken
    } else if workload.is_available() && workload.id.kind.pods.is_some() {
        Reader::Healthy
    } else {
        Reader::Unhealthy
    }
}
