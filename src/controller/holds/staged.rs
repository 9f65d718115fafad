//! A staged source's change reaches its readers in waves, each after the last has come up.

use super::debounce::DEBOUNCE;
use super::freeze::FREEZE;
use super::pacing::{LOOP_BREAKER, MAX_CONCURRENT, until_listed};
use super::policy::{APPROVAL, PAUSE_PERIOD, WINDOW};
use super::sources::OUTAGE;
use super::{correction, deploys};
use crate::controller::case::{Case, Ruling};
use crate::controller::episode::Phase;
use crate::controller::spreads::{Asker, Part, SpreadId};
use crate::controller::state::WorkloadState;
use crate::model::{
    Cause, ChangeSeq, Hold, Outcome, RETRY, ROLLOUT, Reported, Restart, Settings, SourceId, Wait, WaitsFor,
};
use crate::policy::assess::Assessment;
use crate::policy::pacing::{Reader, Turn};
use crate::policy::staleness::Verdict;

pub(in crate::controller) const STAGED: Hold = Hold::new(
    "staged",
    WaitsFor::Workload,
    Reported::IfLong,
    "lull restarts it when the earlier waves have come up",
);

/// The staged changes on which a workload's pods are stale.
pub(in crate::controller) fn spreads(
    settings: &Settings,
    assessment: &Assessment<'_>,
    verdict: &Verdict,
) -> Vec<SpreadId> {
    // In a dry run nothing restarts, so no wave would ever end.
    let staged = assessment.subscriptions.iter().filter(|source| {
        !settings.dry_run
            && source.is_staged(settings)
            && verdict.intervals.iter().any(|it| it.source == source.id)
    });
    // A later write to some other key is no correction, and must not resume a halted spread.
    staged.filter_map(|source| Some((source.id.clone(), source.latest_change()?.seq))).collect()
}

pub(super) fn waves(case: &Case<'_>) -> Ruling {
    let spreads = spreads(case.context.settings, case.assessment, case.verdict);
    Ruling::wait(spreads.iter().find_map(|spread| wave(case, spread)))
}

pub(in crate::controller) fn asker(state: &WorkloadState, source: &SourceId, is_awaited: bool) -> Asker {
    Asker { reader: waiting_reader(state, source), is_awaited }
}

fn wave(case @ &Case { context, state, .. }: &Case<'_>, spread @ (source, seq): &SpreadId) -> Option<Wait> {
    if state.record.restart.as_ref().is_some_and(|own| own.seq >= *seq && was_taken_over(own)) {
        // It has had its turn, and the others wait for it.
        return None;
    }
    if is_repair(case) {
        return None;
    }
    if let Some(wait) = until_listed(context, &STAGED) {
        return Some(wait);
    }
    let asker = asker(state, source, deploys::may_await(context, state));
    let why = match context.spreads.turn(spread, state.id(), asker)? {
        Turn::Go { .. } => return None,
        Turn::AfterCanary => "a canary has yet to come up".into(),
        Turn::AfterWave => "an earlier wave has yet to come up".into(),
        Turn::Halted => {
            format!("{} did not come up on it", context.spreads.failed(spread, state.id())?.short())
        }
    };
    Some(STAGED.because(format!("{} {} is staged, and {why}", source.kind, source.name)))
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

/// Where a workload stands with a staged source's change, if it has a part in the spread.
pub(in crate::controller) fn part(state: &WorkloadState, (source, seq): &SpreadId) -> Option<Part> {
    let WorkloadState { workload, record, episode, interest, .. } = state;
    // An open restart may have the change without naming it: it was found after a crash, or the value came round again.
    let needs_no_other = record.pending.is_none() || state.is_held_by(&[&ROLLOUT]);
    let has_it = |it: &&Restart| {
        it.seq >= *seq || (it.is_open() && (it.seq == ChangeSeq::default() || needs_no_other))
    };
    let restarting = if interest.overrides.canary { Reader::CanaryRestarting } else { Reader::Restarting };
    let reader = match record.restart.as_ref().filter(has_it).map(|restart| restart.outcome) {
        _ if episode.as_ref().is_some_and(|episode| episode.is_beginning()) => restarting,
        // A Job's run proves nothing about the value.
        _ if workload.id.kind.pods.is_none() => return None,
        Some(None) => restarting,
        Some(Some(Outcome::Succeeded)) => Reader::Done,
        Some(_) if record.trouble.is_some() => Reader::Failed,
        // Scaling a failed workload to zero says nothing for the value.
        Some(_) if workload.spec.replicas == 0 && record.restart.iter().any(|it| it.failed) => Reader::Failed,
        // A deploy or an undo on top of a restart does not show that the value is good.
        Some(_) if record.pending.is_some() || !workload.has_rolled_out(workload.generation) => restarting,
        _ => return record.pending.as_ref().and_then(|_| waiting_part(state, source)),
    };
    Some(Part { reader, only_if_first: false, is_looking: false })
}

/// One that waits for something else may wait for long, and is waited for only if it has to go first.
fn waiting_part(state: &WorkloadState, source: &SourceId) -> Option<Part> {
    let (reader, is_looking) = (waiting_reader(state, source), is_looking_again(state));
    let always = state.held().is_none()
        || state.is_held_by(&[&DEBOUNCE, &STAGED, &MAX_CONCURRENT])
        || (reader == Reader::Broken && state.is_held_by(&[&ROLLOUT]));
    let if_first = is_looking
        || state.is_held_by(deploys::HOLDS)
        || state.is_held_by(&[&OUTAGE, &FREEZE])
        || (reader == Reader::Canary
            && state.is_held_by(&[&APPROVAL, &WINDOW, &PAUSE_PERIOD, &LOOP_BREAKER, &RETRY]));
    (always || if_first).then_some(Part { reader, only_if_first: !always, is_looking })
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
