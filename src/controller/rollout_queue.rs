//! Who is rolling out, who is next under `--max-concurrent`, and who waits for another workload.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::{Name, Time, WaitsFor, WorkloadId};

#[derive(Default)]
pub(super) struct RolloutQueue {
    running: BTreeSet<WorkloadId>,
    /// They have a place, and are making their last checks.
    granted: BTreeSet<WorkloadId>,
    waiting: BTreeMap<WorkloadId, Time>,
    behind_others: BTreeSet<WorkloadId>,
    /// When each namespace last got a place, in grants.
    served: BTreeMap<Name, u64>,
    grants: u64,
}

impl RolloutQueue {
    pub fn running(&self) -> usize {
        self.running.len()
    }

    pub fn set_running(&mut self, id: &WorkloadId, running: bool) {
        if running {
            self.granted.remove(id);
            self.running.insert(id.clone());
        } else {
            self.running.remove(id);
        }
    }

    pub fn has_place(&self, id: &WorkloadId) -> bool {
        self.running.contains(id) || self.granted.contains(id)
    }

    /// Notes what a workload waits for. Within a namespace, places are given in the order of `since`.
    pub fn wait(&mut self, id: &WorkloadId, waits_for: WaitsFor, since: Time) {
        self.leave(id);
        match waits_for {
            WaitsFor::Place => drop(self.waiting.insert(id.clone(), since)),
            WaitsFor::Workload => drop(self.behind_others.insert(id.clone())),
            _ => {}
        }
    }

    pub fn leave(&mut self, id: &WorkloadId) {
        self.granted.remove(id);
        self.waiting.remove(id);
        self.behind_others.remove(id);
    }

    /// The workloads of a namespace that wait for another one to move on.
    pub fn behind_others<'a>(&'a self, namespace: &'a Name) -> impl Iterator<Item = WorkloadId> {
        self.behind_others.iter().filter(move |id| id.namespace == *namespace).cloned()
    }

    /// Gives the next free place to the namespace that has the fewest, or else has waited longest for one.
    pub fn grant(&mut self, cap: usize) -> Option<WorkloadId> {
        if self.waiting.is_empty() {
            self.served.clear();
            return None;
        }
        if self.running.len() + self.granted.len() >= cap {
            return None;
        }
        let mut places: BTreeMap<&Name, usize> = BTreeMap::new();
        self.running
            .iter()
            .chain(&self.granted)
            .for_each(|id| *places.entry(&id.namespace).or_default() += 1);
        let rank = |(id, since): &(&WorkloadId, &Time)| {
            (places.get(&id.namespace), self.served.get(&id.namespace), **since)
        };
        let next = self.waiting.iter().min_by_key(rank)?.0.clone();
        self.grants += 1;
        self.served.insert(next.namespace.clone(), self.grants);
        self.waiting.remove(&next);
        self.granted.insert(next.clone());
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
