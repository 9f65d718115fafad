//! Running a CronJob once.

use super::interface::{Order, Remedy, Replacer, Standing, Write};
use super::marker;
use crate::model::{Time, WorkloadKind};
use crate::protocol::{Action, Run};

/// A Job's name becomes a label value.
const JOB_NAME_BYTES: usize = 63;

pub(super) const REMEDY: Remedy = Remedy {
    name: "trigger",
    replacer: Replacer::Controller,
    suits: |wishes| wishes.kind_offers(&REMEDY).then_some("a CronJob runs once for each change"),
    next: |order| {
        let action = Action::RunCronJob(Run {
            job: job_name(order),
            marker: marker::of(order).0,
            fresh_after: fresh_after(order),
            manages_jobs: order.scope.workloads.contains(&WorkloadKind::JOB),
        });
        let announcement = format!("Running the CronJob once for {}", order.occasion());
        Ok(Write { announcement, ..order.write(action) })
    },
    // Nothing on the CronJob shows that it has run for a change, so the restart itself has to count as the proof.
    follow: |_, _| Standing::Done { proves_fresh: true },
};

/// The last moment at which a new pod can have got old config, or at which a run was asked for.
fn fresh_after(order: &Order<'_>) -> Time {
    let ends = order.intervals.iter().flat_map(|it| it.cached_until.into_iter().chain([it.until.latest]));
    ends.chain(order.requested).max().unwrap_or(order.now)
}

/// The same for every attempt at one change, so that a repeated attempt finds its Job there already.
fn job_name(order: &Order<'_>) -> String {
    let changed = order
        .intervals
        .iter()
        .map(|interval| interval.change.written.0)
        .chain(order.requested)
        .max()
        .unwrap_or_default();
    let suffix: String = marker::hash(order, changed.0).chars().take(10).collect();
    let stem: String = order.workload.id.name.chars().take(JOB_NAME_BYTES - suffix.len() - 1).collect();
    format!("{}-{suffix}", stem.trim_end_matches('.'))
}
