//! A hold protects a workload that is well. A *correction* is a restart of one that is not, on config that has changed
//! since it broke, and the holds that only pace restarts let it through.

use std::time::Duration;

use crate::controller::case::Case;
use crate::controller::state::WorkloadState;
use crate::model::Time;

/// A rollout that has stood still for this long may be waiting for the correction.
const STALLED: Duration = Duration::from_secs(10);

pub(in crate::controller) fn is_one(case: &Case<'_>) -> bool {
    from(case).is_some_and(|from| from <= case.context.now)
}

/// From when a restart of this workload counts as a correction, if nothing changes.
pub(in crate::controller) fn from(&Case { context, state, ref targets, .. }: &Case<'_>) -> Option<Time> {
    let WorkloadState { workload, record, .. } = state;
    let open = record.restart.as_ref().filter(|restart| restart.is_open());
    let has_rolled_out = workload.has_rolled_out(state.stamp.generation);
    if workload.is_down() || (record.trouble.is_some() && (open.is_some() || !has_rolled_out)) {
        return Some(context.now);
    }
    let own =
        open.filter(|_| !has_rolled_out).map(|restart| restart.progress.map_or(restart.at, |(_, at)| at));
    // One unready pod of a workload at rest, as on a dead node, is no reason to hurry.
    let is_rolling = workload.status.updated < workload.status.total;
    let unready = targets.iter().filter(|pod| is_rolling && pod.ready_since.is_none()).map(|pod| pod.created);
    own.into_iter().chain(unready).min().map(|since| since + STALLED)
}
