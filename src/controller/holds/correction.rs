//! A hold protects a workload that is well. A *correction* is a restart of one that is not, on config that has changed
//! since it broke, and the holds that only pace restarts let it through.

use std::time::Duration;

use crate::controller::case::Case;
use crate::controller::state::WorkloadState;
use crate::model::{Time, Tool};
use crate::policy::staleness::Judged;

/// A rollout that has stood still for this long may be waiting for the correction.
const STALLED: Duration = Duration::from_secs(10);
/// The same where a program keeps writing. Nobody waits for that, and each write may come while slow pods start.
const STALLED_UNATTENDED: Duration = Duration::from_secs(120);

pub(in crate::controller) fn is_one(case: &Case<'_>) -> bool {
    from(case).is_some_and(|from| from <= case.context.now)
}

/// From when a restart of this workload counts as a correction, if nothing changes.
pub(in crate::controller) fn from(
    &Case { context, state, assessment, verdict, .. }: &Case<'_>,
) -> Option<Time> {
    let WorkloadState { workload, record, .. } = state;
    let open = record.restart.as_ref().filter(|restart| restart.is_open());
    let has_rolled_out = workload.has_rolled_out(state.stamp.generation);
    // A rollout that is stuck with no pod at fault, as on a dead node or a quota, is none that config could repair.
    let names_a_pod = record.trouble.as_ref().map(|trouble| trouble.pod.is_some());
    if (state.down_since.is_some() && open.is_some())
        || (names_a_pod == Some(true) && (open.is_some() || !has_rolled_out))
    {
        return Some(context.now);
    }
    let own =
        open.filter(|_| !has_rolled_out && names_a_pod != Some(false) && workload.status.waiting.is_none());
    let own = own.map(|restart| restart.progress.map_or(restart.at, |(_, at)| at));
    // A pod that is unready on the same config as ready ones, as on a dead node, is no reason to hurry a workload at rest.
    let is_rolling = workload.has_old_pods();
    let is_broken = |it: &&Judged| it.stale && it.pod.ready_since.is_none() && (is_rolling || it.suspect);
    let unready = verdict.pods.iter().filter(is_broken).map(|it| it.pod.created);
    let latest = assessment.intervals.iter().map(|interval| &interval.change).max_by_key(|change| change.seq);
    let is_attended = |writer: &str| {
        writer.split(" or ").any(|it| it.starts_with("kubectl") || Tool::of_manager(it).is_some())
    };
    let recent = record.pace.recent.iter().filter(|at| **at + context.settings.loop_window > context.now);
    let patience =
        if recent.count() < 2 || latest.and_then(|change| change.writer.as_deref()).is_none_or(is_attended) {
            STALLED
        } else {
            STALLED_UNATTENDED
        };
    // With one replica a single failed probe takes a workload down, so that too has to last.
    let stalled =
        own.into_iter().chain(unready.filter(|_| state.down_since.is_none())).map(|since| since + patience);
    stalled.chain(state.down_since.map(|since| since + STALLED)).min()
}
