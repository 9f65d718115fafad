//! `--max-concurrent`: who is rolling out, and who is next.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::{Name, id::WorkloadId, time::Time};

#[derive(Default)]
pub(super) struct RolloutQueue {
    running: BTreeSet<WorkloadId>,
    /// They have a place, and are making their last checks.
    granted: BTreeSet<WorkloadId>,
    waiting: BTreeMap<WorkloadId, Time>,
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

    /// Whether `id` has a place. If not, it waits for one, in the order of `since` within its namespace.
    pub fn has_place(&mut self, id: &WorkloadId, since: Time) -> bool {
        let placed = self.running.contains(id) || self.granted.contains(id);
        if !placed {
            self.waiting.insert(id.clone(), since);
        }
        placed
    }

    pub fn leave(&mut self, id: &WorkloadId) {
        self.granted.remove(id);
        self.waiting.remove(id);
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
    use crate::model::kind::WorkloadKind;

    fn id(namespace: usize, name: usize) -> WorkloadId {
        WorkloadId::new(namespace.to_string(), WorkloadKind::DEPLOYMENT, name.to_string())
    }

    #[test]
    fn namespaces_take_turns_and_within_one_the_longest_stale_goes_first() {
        let mut line = RolloutQueue::default();
        for (namespace, name, since) in [(0, 0, 3), (0, 1, 2), (0, 2, 1), (1, 0, 8), (1, 1, 9)] {
            assert!(!line.has_place(&id(namespace, name), Time(since)));
        }
        let order: Vec<_> = std::iter::from_fn(|| line.grant(1).inspect(|next| line.leave(next))).collect();
        assert_eq!(order, [id(0, 2), id(1, 0), id(0, 1), id(1, 1), id(0, 0)]);
    }

    #[test]
    fn the_cap_is_never_passed_no_place_stays_empty_and_none_goes_to_a_namespace_that_has_more() {
        let mut random = fastrand::Rng::with_seed(8);
        for cap in 1..6 {
            let (mut line, mut waiting, mut placed) =
                (RolloutQueue::default(), BTreeSet::new(), BTreeSet::new());
            for step in 0..3000 {
                let one = id(random.usize(..3), random.usize(..6));
                if random.bool() {
                    assert_eq!(line.has_place(&one, Time(step)), placed.contains(&one));
                    waiting.extend(Some(one).filter(|one| !placed.contains(one)));
                } else {
                    line.leave(&one);
                    line.set_running(&one, false);
                    waiting.remove(&one);
                    placed.remove(&one);
                }
                while let Some(next) = line.grant(cap) {
                    let share = |of: &WorkloadId| {
                        placed.iter().filter(|it: &&WorkloadId| it.namespace == of.namespace).count()
                    };
                    assert!(
                        waiting.remove(&next) && waiting.iter().all(|other| share(other) >= share(&next))
                    );
                    line.set_running(&next, random.bool());
                    placed.insert(next);
                }
                assert!(placed.len() == cap || (placed.len() < cap && waiting.is_empty()));
            }
        }
    }
}
