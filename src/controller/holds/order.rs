//! `lull.dev/after`: waits for the workloads that go first.

use super::deploys;
use super::pacing::until_listed;
use super::sources::{IMMUTABLE, KUBELET};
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

/// In a larger tangle, each member's Event names only its own link.
const MOST_NAMED: usize = 16;

pub(super) fn after(&Case { context, state, .. }: &Case<'_>) -> Ruling {
    let (id, firsts) = (state.id(), &state.interest.overrides.after);
    // In a dry run nothing restarts, so its turn would never come.
    if firsts.is_empty() || context.settings.dry_run || deploys::may_await(context, state) {
        return Ruling::PASS;
    }
    if let Some(wait) = until_listed(context, &AFTER) {
        return Ruling::wait(wait);
    }
    let cycles = context.workloads.cycles(&id.namespace);
    let leads_back = |other: &WorkloadId| cycles.is_some_and(|cycles| cycles.joins(id, other));
    let is_busy = |other: &WorkloadState| {
        // Under these holds no pod is known to be stale, and the doubt may never end.
        let stale = other.record.pending.is_some() && !other.is_held_by(&[&IMMUTABLE, &KUBELET]);
        stale || other.record.restart.as_ref().is_some_and(Restart::is_open)
    };
    let mut outside_cycle = firsts.iter().filter(|first| !leads_back(first));
    let first = outside_cycle.find(|first| context.workloads.get(first).is_some_and(is_busy));
    let ruling = Ruling::wait(first.map(|first| AFTER.because(format!("{} goes first", first.short()))));
    let Some(size) = cycles.and_then(|cycles| cycles.size(id)) else { return ruling };
    let links = |other: &WorkloadId| {
        let member = context.workloads.get(other).filter(|_| leads_back(other));
        member.map_or(&[][..], |it| &it.interest.overrides.after)
    };
    let mut names: Vec<_> = if size <= MOST_NAMED {
        path(id, id, links).into_iter().flatten().map(WorkloadId::short).collect()
    } else {
        let next = firsts.iter().find(|first| leads_back(first)).unwrap_or(id);
        vec![id.short(), next.short(), "...".into()]
    };
    names.push(id.short());
    let names = names.join(" -> ");
    let message =
        format!("lull.dev/after forms a cycle ({names}), so these restart in no order; remove one link");
    ruling.warn(Reason::OrderCycle, names, message)
}
