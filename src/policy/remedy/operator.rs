//! Asking an operator to replace its pods, in the way that it offers. Only the operator knows which is the primary,
//! or whether the others are in sync.

use serde_json::json;

use super::interface::{Order, Remedy, Replacer, Write, by_pods};
use crate::model::{MANUAL, Pod, ROLLOUT, Sequence, Step, Time, UpdateStyle, Wait, Workload};
use crate::policy::staleness::Verdict;
use crate::protocol::Action;

/// The kind's row chooses among these, so none suits any other workload.
pub(super) const ANNOTATE_OWNER: Remedy = Remedy {
    name: "annotate-owner",
    replacer: Replacer::Controller,
    suits: |_| None,
    next: annotate_owner,
    follow: by_pods,
};
pub(super) const ANNOTATE_POD: Remedy =
    Remedy { name: "annotate-pod", replacer: Replacer::Lull, next: mark_pod, ..ANNOTATE_OWNER };
pub(super) const LABEL_POD: Remedy = Remedy { name: "label-pod", ..ANNOTATE_POD };
pub(super) const REPORT: Remedy = Remedy {
    name: "report",
    next: |_| Err(MANUAL.because("its kind is set to restart: report; restart them through their operator")),
    ..ANNOTATE_OWNER
};

fn annotate_owner(order: &Order<'_>) -> Result<Write, Wait> {
    let Order { workload, verdict, requested, now, .. } = *order;
    let key = workload.id.kind.operated.map_or("", |row| row.key);
    let time = verdict.cutoff(requested).unwrap_or(now);
    // An operator restarts every pod for any new value. This one follows from the change, so a repeated write costs nothing.
    let patch = json!({ "metadata": { "annotations": { key: time.to_string() } } });
    Ok(order.write(Action::Merge { version: workload.version.clone(), patch }))
}

/// Whether the owner's annotation, from lull or from a person, is late enough to reach every stale pod.
pub(crate) fn is_asked(workload: &Workload, verdict: &Verdict, requested: Option<Time>, now: Time) -> bool {
    workload
        .spec
        .restart_at
        .is_some_and(|at| at <= now.next_second() && Some(at) >= verdict.cutoff(requested))
}

/// Marks no more pods at once than may be down, since an operator may remove each as soon as it sees the mark.
fn mark_pod(order: &Order<'_>) -> Result<Write, Wait> {
    let Order { workload: Workload { id, spec, .. }, verdict, targets, .. } = *order;
    let mark = |pod: &Pod| Ok(order.write(Action::Pod(Step::Mark(pod.clone()))));
    let unmarked = || targets.iter().copied().filter(|pod| !pod.marked);
    // An ordered controller waits for an unready pod, marked or not, and that one never comes up on its old config.
    if id.kind.operated.is_some_and(|row| row.habits.is_ordered) && spec.sequence == Sequence::Strict {
        let unready = verdict.pods.iter().filter(|it| it.pod.ready_since.is_none() || it.pod.terminating);
        match unready.min_by_key(|it| it.pod.ordinal()) {
            Some(it) if it.stale => return Ok(order.write(Action::Pod(Step::Delete(it.pod.clone())))),
            Some(_) => return Err(ROLLOUT.because("a new pod is not ready yet")),
            None => {}
        }
    }
    // It serves nobody, and an operator may wait for it before it takes any other.
    if let Some(pod) = unmarked().find(|pod| pod.ready_since.is_none()) {
        return mark(pod);
    }
    let is_serving = |pod: &&Pod| pod.ready_since.is_some() && !pod.marked;
    let down = (spec.replicas as usize).saturating_sub(verdict.live().filter(is_serving).count());
    // Until one new pod has come up, the config is unproven, and only one pod is risked.
    let allowed = match spec.style {
        UpdateStyle::Rolling { unavailable, .. } if verdict.fresh().any(|pod| is_serving(&pod)) => {
            unavailable
        }
        _ => 1,
    };
    match unmarked().max_by_key(|pod| pod.ordinal()).filter(|_| down < allowed as usize) {
        Some(pod) => mark(pod),
        None if verdict.live().any(|pod| pod.marked) => {
            Err(ROLLOUT.because("its operator has yet to replace a pod that lull has marked"))
        }
        None => Err(ROLLOUT.because("a new pod is not ready yet")),
    }
}
