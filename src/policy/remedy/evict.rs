//! Replacing stale pods without touching the workload. Each step follows from the pods as they are, so a new
//! process carries on where the last one stopped.

use std::time::Duration;

use super::interface::{Order, Remedy, Replacer, Wishes, by_pods};
use crate::model::{
    Detached, MANUAL, Pod, ROLLOUT, Replacement, Step, Strategy, Time, UpdateStyle, Wait, Workload,
};
use crate::policy::staleness::Verdict;
use crate::protocol::Action;

/// A replacement that has not started after this long may need the old pod's place: its node, port or volume.
const START_PATIENCE: Duration = Duration::from_secs(30);

pub(super) const REMEDY: Remedy = Remedy {
    name: "evict",
    replacer: Replacer::Lull,
    suits,
    next: |order| Ok(order.write(Action::Pod(next(order)?))),
    follow: by_pods,
};

fn suits(wishes: &Wishes<'_>) -> Option<&'static str> {
    let &Wishes { workload, strategy, reverts, .. } = wishes;
    if strategy != Strategy::Auto {
        return wishes.asks_for(Strategy::Evict);
    }
    let keeps_reverting = reverts > u32::from(workload.is_only_helms());
    workload
        .fragility
        .map(Into::into)
        .or(keeps_reverting.then_some("an earlier change to its template was reverted"))
}

fn available(workload: &Workload, verdict: &Verdict, now: Time) -> u32 {
    let pods = verdict.pods.iter().filter(|judged| judged.pod.is_available(workload.spec.min_ready, now));
    pods.count().try_into().unwrap_or(u32::MAX)
}

/// The removal of a detached pod that is no longer needed. No hold delays it.
pub fn surplus(workload: &Workload, verdict: &Verdict, now: Time) -> Option<Step> {
    let spec = &workload.spec;
    let crowded = workload.status.pods_refused
        || verdict.fresh().any(|pod| pod.last_start.is_none() && pod.created + START_PATIENCE <= now);
    let may_lack = match spec.style {
        UpdateStyle::Rolling { unavailable, .. } if crowded => unavailable,
        _ => 0,
    };
    let spare = available(workload, verdict, now).saturating_add(may_lack) > spec.replicas;
    let surges = matches!(spec.style, UpdateStyle::Rolling { .. });
    verdict.stale().find_map(|pod| {
        let release = pod.detached.as_ref()?;
        let redeployed = verdict.pods.iter().any(|other| {
            other.pod.current
                && other.pod.revision.as_ref().is_some_and(|revision| *revision != release.revision)
        });
        // Left in its ReplicaSet, it would have been removed by the deploy or the scale-down, budget or not.
        let overtaken = redeployed || spec.replicas < release.replicas || !surges;
        let needless = spare || spec.replicas == 0 || pod.ready_since.is_none() || !surges;
        needless.then(|| if overtaken { Step::Delete(pod.clone()) } else { Step::Evict(pod.clone()) })
    })
}

/// The stale pod that keeps a StatefulSet's rollout from going on. Its controller waits for it to turn ready, which
/// it never will on its old config.
pub(crate) fn blocker<'a>(workload: &Workload, verdict: &'a Verdict) -> Option<&'a Pod> {
    let settling = verdict.pods.iter().any(|judged| judged.pod.terminating)
        || verdict.fresh().any(|pod| pod.ready_since.is_none());
    if !workload.id.kind.replaces(Replacement::Ordered) || settling {
        return None;
    }
    let blocking =
        verdict.stale().filter(|pod| !pod.current && pod.ready_since.is_none() && !workload.pins(pod));
    blocking.min_by_key(|pod| pod.ordinal())
}

/// The next step in replacing the order's pods, or what it has to wait for.
fn next(&Order { workload, verdict, targets, choice, now, .. }: &Order<'_>) -> Result<Step, Wait> {
    let spec = &workload.spec;
    let wait = |detail: &str| Err(ROLLOUT.because(detail));
    let is_available = |pod: &&Pod| pod.is_available(spec.min_ready, now);
    let detaches = workload.id.kind.replaces(Replacement::Detach);
    let owned = || verdict.pods.iter().map(|judged| &judged.pod).filter(|pod| pod.detached.is_none());
    // A Deployment's pod of an older revision replaces nothing, and may never turn ready.
    let coming_up = verdict.fresh().filter(|pod| (pod.current || !detaches) && !is_available(pod)).count();
    let proven = verdict.fresh().any(|pod| is_available(&pod));
    let absent = (spec.replicas as usize).saturating_sub(owned().filter(|pod| !pod.terminating).count());

    let (surge, unavailable) = match spec.style {
        UpdateStyle::Rolling { surge, unavailable } => (surge, unavailable),
        UpdateStyle::Recreate | UpdateStyle::OnDelete => (0, 1),
    };
    let surges = detaches && surge > 0;
    if !surges && !detaches && owned().any(|pod| pod.terminating) {
        return wait("an old pod is still stopping");
    }
    // An ordered StatefulSet creates no pod after an unready one, so absent pods must not stop that one's removal.
    let unready = targets.iter().filter(|pod| pod.ready_since.is_none()).min_by_key(|pod| pod.ordinal());
    let in_flight = coming_up + if unready.is_some() && !detaches { 0 } else { absent };
    // Until one new pod has come up, the config is unproven, and only one pod is risked.
    let allowed = if proven { if surges { surge } else { unavailable }.max(1) } else { 1 };
    if in_flight >= allowed as usize {
        return wait("a new pod is not ready yet");
    }
    if let Some(pod) = unready {
        return Ok(Step::Evict((*pod).clone()));
    }
    // The highest ordinal first, as a StatefulSet would.
    let Some(pod) = targets.iter().max_by_key(|pod| pod.ordinal()).map(|pod| (*pod).clone()) else {
        return wait("the last old pod is being replaced");
    };
    if let Some(revision) = pod.revision.clone().filter(|_| surges) {
        let live = verdict.live().count();
        if live >= spec.replicas.saturating_add(surge) as usize {
            return wait("maxSurge allows no further pod");
        }
        return Ok(Step::Detach(pod, Detached { revision, replicas: spec.replicas }));
    }
    // A Deployment's controller allows one when both bounds round down to zero.
    let unavailable = if detaches || choice.evicts_by_name() { unavailable.max(1) } else { unavailable };
    if unavailable == 0 {
        let detail = "maxUnavailable is 0 and this kind cannot surge untouched; set lull.dev/strategy to evict or template";
        return Err(MANUAL.because(detail));
    }
    if available(workload, verdict, now).saturating_add(unavailable) <= spec.replicas {
        return wait("maxUnavailable allows no further pod to go");
    }
    Ok(Step::Evict(pod))
}
