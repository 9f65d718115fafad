//! `lull.dev/after`: waits for the workloads that go first.

use super::deploys;
use super::pacing::until_listed;
use super::sources::IMMUTABLE;
use crate::controller::case::{Case, Ruling};
use crate::controller::state::WorkloadState;
use crate::model::{Hold, Reason, Reported, Restart, WaitsFor, WorkloadId};
use crate::policy::pacing::path;

pub(super) const AFTER: Hold = Hold::new(
    "after",
    WaitsFor::Workload,
    Reported::IfLong,
    "lull restarts it when that workload is fresh and ready",
);

pub(super) fn after(case @ &Case { context, state, .. }: &Case<'_>) -> Ruling {
    let (id, firsts) = (state.id(), &state.interest.overrides.after);
    // In a dry run nothing restarts, so its turn would never come.
    if firsts.is_empty() || context.settings.dry_run || deploys::may_await(case) {
        return Ruling::PASS;
    }
    if let Some(wait) = until_listed(context, &AFTER) {
        return Ruling::wait(wait);
    }
    let links =
        |other: &WorkloadId| context.workloads.get(other).map_or(&[][..], |it| &it.interest.overrides.after);
    let cycle = path(id, id, links);
    let is_busy = |other: &WorkloadState| {
        // No restart will ever make a workload fresh whose immutable source was created again.
        let stale = other.record.pending.is_some() && !other.is_held_by(&[&IMMUTABLE]);
        stale || other.record.restart.as_ref().is_some_and(Restart::is_open)
    };
    let mut outside_cycle = firsts.iter().filter(|first| cycle.is_none() || path(first, id, links).is_none());
    let first = outside_cycle.find(|first| context.workloads.get(first).is_some_and(is_busy));
    let ruling = Ruling::wait(first.map(|first| AFTER.because(format!("{} goes first", first.short()))));
    let Some(cycle) = cycle else { return ruling };
    let names = cycle.into_iter().chain([id]).map(WorkloadId::short).collect::<Vec<_>>().join(" -> ");
    let message =
        format!("lull.dev/after forms a cycle ({names}), so these restart in no order; remove one link");
    ruling.warn(Reason::OrderCycle, names, message)
}
