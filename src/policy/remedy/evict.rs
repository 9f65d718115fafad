//! Replacing stale pods without touching the workload. Each step follows from the pods as they are, so a new
//! process carries on where the last one stopped.

use std::time::Duration;

use super::interface::{Order, Remedy, Replacer, Wishes, Write, by_pods};
use crate::model::{
    Detached, MANUAL, Pod, ROLLOUT, Replacement, Sequence, Step, Strategy, Symptom, Time, UpdateStyle, Wait,
    Workload,
};
use crate::policy::staleness::Verdict;
use crate::protocol::Action;

/// How long a pod may take to be created, to start, or to go after its grace period. Past that it is taken to be held up
/// by its place: a dead node, a quota, or a node, port or volume that an old pod still has.
const PATIENCE: Duration = Duration::from_secs(30);

pub(super) const REMEDY: Remedy =
    Remedy { name: "evict", replacer: Replacer::Lull, suits, next, follow: by_pods };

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

/// Whether a pod has come up on today's config.
fn is_proven(workload: &Workload, verdict: &Verdict, now: Time) -> bool {
    verdict.fresh().any(|pod| pod.is_available(workload.spec.min_ready, now))
}

/// The removal of a detached pod that is no longer needed. No hold delays it.
pub fn surplus(workload: &Workload, verdict: &Verdict, now: Time) -> Option<Step> {
    let spec = &workload.spec;
    // A new pod that runs and stays unready may have bad config, unless another has come up on it.
    let is_proven = is_proven(workload, verdict, now);
    let is_late = |pod: &Pod| {
        (pod.last_start.is_none() || (is_proven && pod.ready_since.is_none()))
            && pod.created + PATIENCE <= now
    };
    let crowded = workload.status.pods_refused || verdict.fresh().any(is_late);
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

fn next(order: &Order<'_>) -> Result<Write, Wait> {
    let &Order { workload, verdict, targets, choice, requested, last_step, now, .. } = order;
    let by_name = choice.evicts_by_name();
    match (Eviction { workload, verdict, targets, by_name, requested, last_step, now }).next() {
        Ok(step) => Ok(order.write(Action::Pod(step))),
        Err(Obstacle::Pods(detail)) => Err(ROLLOUT.because(detail)),
        Err(Obstacle::CannotSurge) => Err(MANUAL.because(
            "maxUnavailable is 0 and this kind cannot surge untouched; set lull.dev/strategy to evict or template",
        )),
    }
}

/// A workload whose pods lull replaces one by one.
pub struct Eviction<'a> {
    pub workload: &'a Workload,
    pub verdict: &'a Verdict,
    /// The stale pods that are to go.
    pub targets: &'a [&'a Pod],
    /// Someone has asked for `evict` by name, and so accepts a pod's absence where the workload's updates would not.
    pub by_name: bool,
    /// When `lull restart` asked for this, if it did.
    pub requested: Option<Time>,
    /// When lull last wrote to a pod for today's config, if it has.
    pub last_step: Option<Time>,
    pub now: Time,
}

/// Why no pod may go now.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Obstacle {
    Pods(&'static str),
    CannotSurge,
}

/// How far an eviction may go, in pods.
struct Limits {
    /// How many may be released while they serve. With 0, the old pod goes first.
    surge: usize,
    /// How many may be missing or unavailable, for any reason.
    lacking: usize,
    /// How many replacements may be on their way at once.
    pace: usize,
}

impl Eviction<'_> {
    /// The bounds of the workload's own updates. `None` if lull cannot keep to them.
    fn limits(&self) -> Option<Limits> {
        let Workload { id, spec, .. } = self.workload;
        let one_by_one = |lacking| Limits { surge: 0, lacking, pace: 1 };
        let (surge, unavailable) = match spec.style {
            UpdateStyle::Rolling { surge, unavailable } => (surge as usize, unavailable as usize),
            // Its own update waits for no unready pod.
            UpdateStyle::Recreate => return Some(one_by_one((spec.replicas as usize).max(1))),
            UpdateStyle::OnDelete => return Some(one_by_one(1)),
        };
        // Kubernetes's own controllers allow one pod when both bounds round down to zero.
        let allows_one = surge == 0 && id.kind.pods.is_some_and(|row| row.exact_status);
        if surge > 0 && id.kind.replaces(Replacement::Detach) {
            let lacking = surge.saturating_add(unavailable);
            Some(Limits { surge, lacking, pace: lacking })
        } else if unavailable > 0 || allows_one {
            Some(Limits { surge: 0, lacking: unavailable.max(1), pace: unavailable.max(1) })
        } else {
            // A surge gets past pods that are down already, so they must not stop its stand-in.
            self.by_name.then(|| one_by_one(surge.saturating_add(1)))
        }
    }

    /// The next step, or what it has to wait for.
    pub fn next(&self) -> Result<Step, Obstacle> {
        // The lowest ordinal first, since an ordered StatefulSet creates no pod after an unready one.
        let unready = self.targets.iter().filter(|pod| pod.ready_since.is_none());
        let unready = unready.min_by_key(|pod| (!self.goes_first(pod), pod.ordinal()));
        let first = unready.filter(|pod| self.goes_first(pod));
        self.keep_pace(first.is_some())?;
        let evict = |pod: &&Pod| Step::Evict((*pod).clone());
        match first {
            Some(pod) => Ok(evict(pod)),
            None => self.next_ready().or_else(|obstacle| unready.map(evict).ok_or(obstacle)),
        }
    }

    fn detaches(&self) -> bool {
        self.workload.id.kind.replaces(Replacement::Detach)
    }

    fn is_ordered(&self) -> bool {
        self.workload.spec.sequence == Sequence::Strict
    }

    /// How many pods its controller has yet to create.
    fn absent(&self) -> usize {
        let owned = self.verdict.live().filter(|pod| pod.detached.is_none()).count();
        (self.workload.spec.replicas as usize).saturating_sub(owned)
    }

    fn coming_up(&self) -> impl Iterator<Item = &Pod> {
        // A Deployment's pod of an older revision replaces nothing, and may never turn ready.
        let replacing = self.verdict.fresh().filter(|pod| pod.current || !self.detaches());
        replacing.filter(|pod| !pod.is_available(self.workload.spec.min_ready, self.now))
    }

    /// Waits while enough replacements are on their way. Those that their place holds up do not count.
    fn keep_pace(&self, has_unready: bool) -> Result<(), Obstacle> {
        // A ReplicaSet replaces a pod at once. Other controllers wait until it has gone.
        let all = self.verdict.pods.iter().map(|judged| &judged.pod);
        let stopping: Vec<_> = all.filter(|pod| pod.terminating && !self.detaches()).collect();
        let leaving = stopping.iter().filter(|pod| self.is_ordered() || !self.cannot_stop(pod)).count();
        let starting = self.coming_up().filter(|pod| self.is_ordered() || !self.cannot_start(pod)).count();
        let is_recent = self.last_step.is_some_and(|at| self.now < at + PATIENCE);
        let uncreated = match self.is_ordered() {
            // Its controller waits for the unready pod, so the absent ones must not keep that from going.
            true if !has_unready => self.absent(),
            false if is_recent => self.absent().saturating_sub(stopping.len()),
            _ => 0,
        };
        // Until one new pod has come up, the config is unproven, and only one pod is risked.
        let proven = self.limits().filter(|_| is_proven(self.workload, self.verdict, self.now));
        let is_full = starting + leaving + uncreated >= proven.map_or(1, |limits| limits.pace);
        if leaving > 0 && (is_full || self.is_ordered()) {
            Err(Obstacle::Pods("an old pod is still stopping"))
        } else if is_full {
            Err(Obstacle::Pods("a new pod is not ready yet"))
        } else {
            Ok(())
        }
    }

    /// The step for a pod that serves. The highest ordinal goes first, as in a StatefulSet's own update.
    fn next_ready(&self) -> Result<Step, Obstacle> {
        let &Self { workload: workload @ Workload { spec, .. }, verdict, targets, now, .. } = self;
        let ready = targets.iter().filter(|pod| pod.ready_since.is_some()).max_by_key(|pod| pod.ordinal());
        let pod = (*ready.ok_or(Obstacle::Pods("the last old pod is being replaced"))?).clone();
        let Limits { surge, lacking, .. } = self.limits().ok_or(Obstacle::CannotSurge)?;
        let replicas = spec.replicas as usize;
        let down = replicas.saturating_sub(available(workload, verdict, now) as usize);
        match pod.revision.clone().filter(|_| surge > 0) {
            Some(_) if verdict.live().count() + self.absent() >= replicas.saturating_add(surge) => {
                Err(Obstacle::Pods("maxSurge allows no further pod"))
            }
            Some(_) if self.coming_up().count() + self.absent() >= lacking => {
                Err(Obstacle::Pods("a new pod is not ready yet"))
            }
            Some(revision) => Ok(Step::Detach(pod, Detached { revision, replicas: spec.replicas })),
            None if down.saturating_sub(self.ignored_below(&pod)) >= lacking - surge => {
                Err(Obstacle::Pods("maxUnavailable allows no further pod to go"))
            }
            None => Ok(Step::Evict(pod)),
        }
    }

    /// How many pods of lower ordinals are down, if the workload's own update would not wait for them.
    fn ignored_below(&self, pod: &Pod) -> usize {
        let spec = &self.workload.spec;
        let Some(ordinal) = pod.ordinal().filter(|_| spec.sequence == Sequence::Downwards) else { return 0 };
        let is_up = |it: &&Pod| it.ordinal() < Some(ordinal) && it.is_available(spec.min_ready, self.now);
        let below = ordinal.saturating_sub(spec.first_ordinal).min(spec.replicas) as usize;
        below.saturating_sub(self.verdict.live().filter(is_up).count())
    }

    /// Whether an unready pod goes before the ready ones. One that is broken by its node or volume has a successor that
    /// is broken too, which would look like bad config and stop the restart. So it goes last, if the others can do without.
    fn goes_first(&self, pod: &Pod) -> bool {
        let Self { workload: Workload { spec, .. }, verdict, .. } = self;
        let rolls_anywhere = self.detaches() && matches!(spec.style, UpdateStyle::Rolling { .. });
        // It was created on config that no ready pod was, and that may be what it fails on.
        let newest_ready = verdict.live().filter(|it| it.ready_since.is_some()).map(|it| it.created).max();
        let is_untried = verdict
            .intervals
            .iter()
            .any(|it| pod.created >= it.until.earliest && newest_ready <= Some(it.until.latest));
        self.is_ordered() || rolls_anywhere || is_untried
    }

    /// A new pod that no node has taken up says nothing about the config.
    fn cannot_start(&self, pod: &Pod) -> bool {
        let lacks_a_place = |symptom| matches!(symptom, Symptom::Unschedulable | Symptom::NotReady);
        pod.first_start.is_none()
            && pod.fault.as_ref().is_none_or(|fault| lacks_a_place(fault.symptom))
            && pod.created + PATIENCE <= self.now
    }

    /// Nor does the place of a pod that is long overdue, as on a dead node, or was stopping before there was a change.
    fn cannot_stop(&self, pod: &Pod) -> bool {
        let changed = self.verdict.intervals.iter().map(|it| it.until.earliest).chain(self.requested).min();
        pod.deletion
            .as_deref()
            .is_some_and(|&(asked, due)| due + PATIENCE <= self.now || Some(asked) < changed.map(Time::floor))
    }
}
