//! A hold protects a workload that is well. A *correction* is a restart of one that is not, on config that has changed
//! since it broke, and the holds that only pace restarts let it through.

use std::time::Duration;

use crate::controller::case::Case;
use crate::controller::state::WorkloadState;
use crate::model::Time;
use crate::policy::staleness::Judged;

/// A rollout that has stood still for this long may be waiting for the correction.
const STALLED: Duration = Duration::from_secs(10);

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
    // A detached pod serves, though the status does not count it.
    let is_down = workload.is_down() && !assessment.has_detached;
    if is_down || (record.trouble.is_some() && (open.is_some() || !has_rolled_out)) {
        return Some(context.now);
    }
    let own =
        open.filter(|_| !has_rolled_out).map(|restart| restart.progress.map_or(restart.at, |(_, at)| at));
    // A pod that is unready on the same config as ready ones, as on a dead node, is no reason to hurry a workload at rest.
    let is_rolling = workload.has_old_pods();
    let is_broken = |it: &&Judged| it.stale && it.pod.ready_since.is_none() && (is_rolling || it.suspect);
    let unready = verdict.pods.iter().filter(is_broken).map(|it| it.pod.created);
    own.into_iter().chain(unready).min().map(|since| since + STALLED)
}
