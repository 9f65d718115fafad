//! Who is rolling out, who is next under `--max-concurrent`, and who waits for another workload or an annotation.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::{Name, Time, WaitsFor, WorkloadId, WorkloadKind};

/// One namespace's share of the places.
#[derive(Default)]
struct Share {
    places: usize,
    /// When it last got one, in grants.
    served: u64,
    waiting: BTreeSet<(Time, WorkloadId)>,
}

/// The lowest is next: by its namespace's places, when that was served, and how long the workload has been stale.
type Rank = (usize, u64, (Time, WorkloadId));

impl Share {
    fn rank(&self) -> Option<Rank> {
        Some((self.places, self.served, self.waiting.first()?.clone()))
    }
}

#[derive(Default)]
pub(super) struct RolloutQueue {
    running: BTreeSet<WorkloadId>,
    /// They have a place, and are making their last checks.
    granted: BTreeSet<WorkloadId>,
    for_place: BTreeMap<WorkloadId, Time>,
    for_workload: BTreeSet<WorkloadId>,
    for_annotation: BTreeSet<WorkloadId>,
    /// The namespaces that have a place or want one, and the first in line of each.
    shares: BTreeMap<Name, Share>,
    ranks: BTreeSet<Rank>,
    grants: u64,
}

impl RolloutQueue {
    pub fn running(&self) -> usize {
        self.running.len()
    }

    fn edit(&mut self, id: &WorkloadId, change: impl FnOnce(&mut Share)) {
        let share = self.shares.entry(id.namespace.clone()).or_default();
        share.rank().map(|rank| self.ranks.remove(&rank));
        change(share);
        self.ranks.extend(share.rank());
        if share.places == 0 && share.waiting.is_empty() && self.for_place.is_empty() {
            self.shares.remove(&id.namespace);
        }
    }

    pub fn set_running(&mut self, id: &WorkloadId, running: bool) {
        let had_place = self.has_place(id);
        if running {
            self.granted.remove(id);
            self.running.insert(id.clone());
        } else {
            self.running.remove(id);
        }
        self.count_place(id, had_place);
    }

    fn count_place(&mut self, id: &WorkloadId, had_place: bool) {
        match (had_place, self.has_place(id)) {
            (false, true) => self.edit(id, |share| share.places += 1),
            (true, false) => self.edit(id, |share| share.places -= 1),
            _ => {}
        }
    }

    pub fn has_place(&self, id: &WorkloadId) -> bool {
        self.running.contains(id) || self.granted.contains(id)
    }

    /// Notes what a workload waits for. Within a namespace, places are given in the order of `since`.
    pub fn wait(&mut self, id: &WorkloadId, waits_for: WaitsFor, since: Time) {
        self.leave(id);
        match waits_for {
            WaitsFor::Place => {
                self.for_place.insert(id.clone(), since);
                self.edit(id, |share| share.waiting.extend([(since, id.clone())]));
            }
            WaitsFor::Workload => drop(self.for_workload.insert(id.clone())),
            WaitsFor::Annotation => drop(self.for_annotation.insert(id.clone())),
            _ => {}
        }
    }

    pub fn leave(&mut self, id: &WorkloadId) {
        if self.granted.remove(id) {
            self.count_place(id, true);
        }
        if let Some(since) = self.for_place.get(id).copied() {
            self.edit(id, |share| _ = share.waiting.remove(&(since, id.clone())));
            self.for_place.remove(id);
        }
        self.for_workload.remove(id);
        self.for_annotation.remove(id);
    }

    /// Whether a workload waits for another or for an annotation.
    pub fn waits_for(&self, id: &WorkloadId) -> Option<WaitsFor> {
        let annotation = || self.for_annotation.contains(id).then_some(WaitsFor::Annotation);
        self.for_workload.contains(id).then_some(WaitsFor::Workload).or_else(annotation)
    }

    /// Whether any workload in a namespace waits for an annotation.
    pub fn awaits_annotation(&self, namespace: &Name) -> bool {
        let first = WorkloadId::new(namespace.clone(), WorkloadKind::default(), "");
        self.for_annotation.range(first..).next().is_some_and(|id| id.namespace == *namespace)
    }

    /// Whether a workload waits for a place, and one is free.
    pub fn has_room(&self, cap: usize) -> bool {
        !self.ranks.is_empty() && self.running.len() + self.granted.len() < cap
    }

    /// Gives the next free place to the namespace that has the fewest, or else has waited longest for one.
    pub fn grant(&mut self, cap: usize) -> Option<WorkloadId> {
        let (.., (_, next)) = self.ranks.first().filter(|_| self.has_room(cap))?.clone();
        self.leave(&next);
        let (had_place, grants) = (self.has_place(&next), self.grants + 1);
        self.granted.insert(next.clone());
        self.count_place(&next, had_place);
        self.edit(&next, |share| share.served = grants);
        self.grants = grants;
        if self.for_place.is_empty() {
            // Nobody is in line, so the turns start afresh.
            self.shares.retain(|_, share| share.places > 0);
            self.shares.values_mut().for_each(|share| share.served = 0);
        }
        Some(next)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::WorkloadKind;

    fn id(namespace: usize, name: usize) -> WorkloadId {
        WorkloadId::new(namespace.to_string(), WorkloadKind::DEPLOYMENT, name.to_string())
    }

    #[test]
    fn namespaces_take_turns_and_within_one_the_longest_stale_goes_first() {
        let mut queue = RolloutQueue::default();
        for (namespace, name, since) in [(0, 0, 3), (0, 1, 2), (0, 2, 1), (1, 0, 8), (1, 1, 9)] {
            queue.wait(&id(namespace, name), WaitsFor::Place, Time(since));
        }
        let order: Vec<_> = std::iter::from_fn(|| queue.grant(1).inspect(|next| queue.leave(next))).collect();
        assert_eq!(order, [id(0, 2), id(1, 0), id(0, 1), id(1, 1), id(0, 0)]);
    }

    #[test]
    fn the_cap_is_never_passed_no_place_stays_empty_and_none_goes_to_a_namespace_that_has_more() {
        let mut random = fastrand::Rng::with_seed(8);
        for cap in 1..6 {
            let (mut queue, mut waiting, mut placed) =
                (RolloutQueue::default(), BTreeSet::new(), BTreeSet::new());
            for step in 0..3000 {
                let one = id(random.usize(..3), random.usize(..6));
                if random.bool() {
                    assert_eq!(queue.has_place(&one), placed.contains(&one));
                    if !placed.contains(&one) {
                        queue.wait(&one, WaitsFor::Place, Time(step));
                        waiting.insert(one);
                    }
                } else {
                    queue.leave(&one);
                    queue.set_running(&one, false);
                    waiting.remove(&one);
                    placed.remove(&one);
                }
                while let Some(next) = queue.grant(cap) {
                    let share = |of: &WorkloadId| {
                        placed.iter().filter(|it: &&WorkloadId| it.namespace == of.namespace).count()
                    };
                    assert!(
                        waiting.remove(&next) && waiting.iter().all(|other| share(other) >= share(&next))
                    );
                    queue.set_running(&next, random.bool());
                    placed.insert(next);
                }
                assert!(placed.len() == cap || (placed.len() < cap && waiting.is_empty()));
            }
        }
    }
}
