//! Putting a marker into the pod template, so that the workload's own controller rolls the pods.

use std::time::Duration;

use super::interface::{Observed, Order, Remedy, Replacer, Standing, Write};
use super::marker;
use crate::model::{Outcome, Patch, Restart, Strategy, Wait, Workload};
use crate::protocol::{Action, Done};

/// How long the watch may take to show lull's own write. Past it, the store has lost that write.
const ECHO: Duration = Duration::from_secs(90);

pub(super) const REMEDY: Remedy = Remedy {
    name: "template",
    replacer: Replacer::NewTemplate,
    suits: |wishes| wishes.asks_for(Strategy::Template),
    next,
    follow,
};
/// Reloader's two strategies differ from it only in their marker.
pub(super) const ENV_VARS: Remedy =
    Remedy { name: "env-vars", suits: |wishes| wishes.asks_for(Strategy::EnvVars), ..REMEDY };
pub(super) const ANNOTATIONS: Remedy =
    Remedy { name: "annotations", suits: |wishes| wishes.asks_for(Strategy::Annotations), ..REMEDY };

fn next(order: &Order<'_>) -> Result<Write, Wait> {
    let (Workload { generation, template, .. }, (marker, hash)) = (order.workload, marker::of(order));
    let patch = Patch { marker: hash.clone(), generation: generation.saturating_add(1), base: template.base };
    let (target, version) = order.template_holder;
    let action = Action::Mark { target: target.clone(), version: version.clone(), marker, hash };
    Ok(Write { patch: Some(patch), ..order.write(action) })
}

/// It goes on after the restart has ended, since a marker can be taken off at any time.
fn follow(restart: &Restart, &Observed { workload, keyed, may_linger, now, .. }: &Observed<'_>) -> Standing {
    let Some(patch) = &restart.patch else { return Standing::Going { score: 0 } };
    let Workload { template, status, .. } = workload;
    let landed = workload.generation >= patch.generation;
    let same_template = landed && (!keyed || template.base == patch.base);
    if !landed && now < restart.at + ECHO {
        Standing::Unseen { until: restart.at + ECHO }
    } else if !same_template || !shows(restart, workload) {
        let marked_again = template.marked > Some(restart.at.floor()) && !template.markers.is_empty();
        Standing::TakenOver(if same_template && !marked_again {
            Outcome::Reverted
        } else {
            Outcome::Superseded
        })
    } else if workload.has_rolled_out(patch.generation) {
        // Every pod has been made from a template that lull wrote after the change.
        Standing::Done { proves_fresh: workload.rollouts_replace_every_pod() && !may_linger }
    } else if status.observed >= patch.generation {
        Standing::Going { score: status.updated.saturating_add(status.available) }
    } else {
        Standing::Going { score: 0 }
    }
}

/// Whether the workload's template has this restart's marker.
pub fn shows(restart: &Restart, workload: &Workload) -> bool {
    restart.patch.as_ref().is_some_and(|patch| workload.template.markers.contains(&patch.marker))
}

/// Notes the generation that the API server gave the write.
pub fn accepted(restart: &mut Restart, done: &Done, workload: &Workload) {
    if let (Done::Marked { generation, kept }, Some(patch)) = (done, &mut restart.patch) {
        // If admission took the marker out, the present generation makes that count as a revert at once.
        patch.generation = if *kept { *generation } else { workload.generation };
        restart.unlabelled = *kept;
    }
}

/// A restart that is under way and not on record, since lull died just after its write.
pub fn unrecorded(
    recorded: Option<&Restart>,
    observed: &Observed<'_>,
    deadline: Duration,
) -> Option<Restart> {
    let &Observed { workload, stamp, now, .. } = observed;
    let template = &workload.template;
    let at = template.marked.filter(|marked| *marked >= template.written && now < *marked + deadline)?;
    let is_recorded = recorded.is_some_and(|restart| restart.at.next_second() + Duration::from_secs(2) > at);
    let patch = Patch {
        marker: template.markers.first()?.clone(),
        generation: stamp.generation,
        base: template.base,
    };
    // It claims to bring in no change, so the pods will be read.
    let restart = Restart { at, method: REMEDY.name.into(), patch: Some(patch), ..Restart::default() };
    // A Deployment with no pods that has a new marker only lends its template, and the restart is an Argo Rollout's.
    (!is_recorded && workload.spec.replicas > 0 && !workload.has_rolled_out(stamp.generation))
        .then_some(restart)
}
