//! `--max-concurrent`: who is rolling out, and who is next.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::{Name, id::WorkloadId, time::Time};

#[derive(Default)]
pub(super) struct Line {
    running: BTreeSet<WorkloadId>,
    /// They have a place, and are making their last checks.
    granted: BTreeSet<WorkloadId>,
    waiting: BTreeMap<WorkloadId, Time>,
    /// When each namespace last got a place, in grants.
    served: BTreeMap<Name, u64>,
    grants: u64,
}

impl Line {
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
