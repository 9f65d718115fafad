//! A staged source's change reaches its readers in waves, each after the last has come up.

use std::time::Duration;

use super::debounce::DEBOUNCE;
use super::freeze::FREEZE;
use super::pacing::{LOOP_BREAKER, MAX_CONCURRENT, until_listed};
use super::policy::{APPROVAL, PAUSE_PERIOD, WINDOW};
use super::sources::OUTAGE;
use super::{correction, deploys};
use crate::controller::case::{Case, Ruling};
use crate::controller::episode::Phase;
use crate::controller::state::WorkloadState;
use crate::model::{
    Cause, ChangeSeq, Hold, Outcome, RETRY, ROLLOUT, Reported, Restart, SourceId, Wait, WaitsFor,
};
use crate::policy::pacing::{Reader, Turn, turn};

pub(in crate::controller) const STAGED: Hold = Hold::new(
    "staged",
    WaitsFor::Workload,
    Reported::IfLong,
    "lull restarts it when the earlier waves have come up",
);
/// How often a spread looks at what wakes nobody when it ends: a rollout that is no longer lull's, or a read.
const POLL: Duration = Duration::from_secs(5);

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
fn wave(case @ &Case { context, state, .. }: &Case<'_>, source: &SourceId, seq: ChangeSeq) -> Option<Wait> {
    if state.record.restart.as_ref().is_some_and(|own| own.seq >= seq && was_taken_over(own)) {
        // It has had its turn, and the others wait for it.
        return None;
    }
    if is_repair(case) {
        return None;
    }
    if let Some(wait) = until_listed(context, &STAGED) {
        return Some(wait);
    }
    let own = waiting_reader(state, source);
    let followers = context.workloads.followers(source).filter(|other| other.id() != state.id());
    let readers = followers.filter_map(|other| Some((other, reader(other, own, source, seq)?)));
    // Those that have yet to begin may be waiting for a deploy, if only behind each other.
    let is_awaited = deploys::may_await(case);
    let (others, readers): (Vec<_>, Vec<_>) =
        readers.filter(|(_, reader)| !is_awaited || *reader >= Reader::Restarting).unzip();
    let why = match turn(own, &readers) {
        Turn::Go => return None,
        Turn::Wait if readers.iter().any(|it| matches!(it, Reader::Canary | Reader::CanaryRestarting)) => {
            "a canary has yet to come up".into()
        }
        Turn::Wait => "an earlier wave has yet to come up".into(),
        Turn::Halted(index) => format!("{} did not come up on it", others.get(index)?.id().short()),
    };
    let polls = others.iter().zip(&readers).any(|(other, reader)| match reader {
        Reader::Restarting | Reader::CanaryRestarting => {
            other.record.restart.as_ref().is_some_and(was_taken_over)
        }
        _ => is_looking_again(other),
    });
    let wait = STAGED.because(format!("{} {} is staged, and {why}", source.kind, source.name));
    Some(Wait { until: polls.then(|| context.now + POLL), ..wait })
}

/// Whether config has broken the workload, and has changed since. One that is down for reasons of its own goes last.
fn is_repair(case @ Case { state, causes, verdict, .. }: &Case<'_>) -> bool {
    let is_changed = |broke: &Cause| causes.iter().any(|cause| cause.source == broke.source);
    let by_restart =
        state.record.restart.iter().any(|restart| restart.failed && restart.causes.iter().any(is_changed));
    // Its pods started by themselves, on a value that came and went.
    let by_pods =
        state.down_since.is_some() && verdict.intervals.iter().any(|it| it.from.is_some() && it.is_certain);
    (by_restart || by_pods) && correction::is_one(case)
}

/// Where a workload stands with a staged source's change, if it has a part in the spread that `asker` has to mind.
fn reader(state: &WorkloadState, asker: Reader, source: &SourceId, seq: ChangeSeq) -> Option<Reader> {
    let WorkloadState { workload, record, episode, interest, .. } = state;
    // An open restart may have the change without naming it: it was found after a crash, or the value came round again.
    let needs_no_other = record.pending.is_none() || state.is_held_by(&[&ROLLOUT]);
    let has_it =
        |it: &&Restart| it.seq >= seq || (it.is_open() && (it.seq == ChangeSeq::default() || needs_no_other));
    let restarting = if interest.overrides.canary { Reader::CanaryRestarting } else { Reader::Restarting };
    match record.restart.as_ref().filter(has_it).map(|restart| restart.outcome) {
        _ if episode.as_ref().is_some_and(|episode| episode.is_beginning()) => Some(restarting),
        // A Job's run proves nothing about the value.
        _ if workload.id.kind.pods.is_none() => None,
        Some(None) => Some(restarting),
        Some(Some(Outcome::Succeeded)) => Some(Reader::Done),
        Some(_) if record.trouble.is_some() => Some(Reader::Failed),
        // Scaling a failed workload to zero says nothing for the value.
        Some(_) if workload.spec.replicas == 0 && record.restart.iter().any(|it| it.failed) => {
            Some(Reader::Failed)
        }
        // A deploy or an undo on top of a restart does not show that the value is good.
        Some(_) if record.pending.is_some() || !workload.has_rolled_out(workload.generation) => {
            Some(restarting)
        }
        _ => {
            let reader = waiting_reader(state, source);
            (record.pending.is_some() && is_waited_for(state, reader, asker)).then_some(reader)
        }
    }
}

/// One that waits for something else may wait for long, and is waited for only if it has to go first.
fn is_waited_for(state: &WorkloadState, reader: Reader, asker: Reader) -> bool {
    // A deploy may be waiting for a workload that is unwell, which therefore must not wait for that deploy in turn.
    let goes_first = reader < asker && asker != Reader::Unhealthy;
    state.held().is_none()
        || state.is_held_by(&[&DEBOUNCE, &STAGED, &MAX_CONCURRENT])
        || (reader == Reader::Broken && state.is_held_by(&[&ROLLOUT]))
        || (goes_first && (state.is_held_by(deploys::HOLDS) || state.is_held_by(&[&OUTAGE, &FREEZE])))
        || (goes_first && is_looking_again(state))
        || (reader == Reader::Canary
            && goes_first
            && state.is_held_by(&[&APPROVAL, &WINDOW, &PAUSE_PERIOD, &LOOP_BREAKER, &RETRY]))
}

/// The hold on its record may just have ended, as when one window opens for all readers.
fn is_looking_again(state: &WorkloadState) -> bool {
    matches!(state.phase(), Phase::ReadingPods(..) | Phase::Checking(..))
}

fn was_taken_over(restart: &Restart) -> bool {
    matches!(restart.outcome, Some(Outcome::Superseded | Outcome::Reverted))
}

fn waiting_reader(
    WorkloadState { workload, record, interest, stamp, .. }: &WorkloadState,
    source: &SourceId,
) -> Reader {
    let broke_it = |restart: &Restart| {
        (restart.is_open() || (was_taken_over(restart) && !workload.is_available()))
            && restart.causes.iter().any(|cause| cause.source == *source)
    };
    if record.restart.as_ref().is_some_and(broke_it) {
        Reader::Broken
    } else if workload.id.kind.pods.is_none() {
        Reader::Unhealthy
    } else if interest.overrides.canary {
        Reader::Canary
    } else if workload.has_rolled_out(stamp.generation) {
        Reader::by_risk(&workload.spec)
    } else {
        Reader::Unhealthy
    }
}
