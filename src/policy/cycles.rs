//! The cycles that `lull.dev/after` links form, found for a whole namespace at once.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::WorkloadId;

/// Groups of workloads in which the links lead from each to every other, and back to itself.
#[derive(Debug, Default)]
pub struct Cycles {
    group_of: BTreeMap<WorkloadId, usize>,
    sizes: Vec<usize>,
}

impl Cycles {
    /// Kosaraju's algorithm. It does not recurse, since a chain can be as long as a namespace is large.
    pub fn find(links: &BTreeMap<&WorkloadId, &[WorkloadId]>) -> Self {
        let mut before: BTreeMap<&WorkloadId, Vec<&WorkloadId>> = BTreeMap::new();
        let (mut unplaced, mut finished) = (BTreeSet::new(), Vec::new());
        for (&root, firsts) in links {
            let mut path = Vec::from_iter(unplaced.insert(root).then(|| (root, firsts.iter())));
            while let Some((id, firsts)) = path.last_mut() {
                let Some(first) = firsts.next() else {
                    finished.extend(path.pop().map(|(id, _)| id));
                    continue;
                };
                if let Some(further) = links.get(first) {
                    before.entry(first).or_default().push(*id);
                    path.extend(unplaced.insert(first).then(|| (first, further.iter())));
                }
            }
        }
        let mut cycles = Self::default();
        for root in finished.into_iter().rev() {
            let (mut group, mut next) = (Vec::new(), Vec::from_iter(unplaced.take(root)));
            while let Some(id) = next.pop() {
                next.extend(before.get(id).into_iter().flatten().filter_map(|other| unplaced.take(other)));
                group.push(id);
            }
            if group.len() > 1 || group.iter().any(|id| links.get(id).is_some_and(|it| it.contains(id))) {
                cycles.group_of.extend(group.iter().map(|id| ((*id).clone(), cycles.sizes.len())));
                cycles.sizes.push(group.len());
            }
        }
        cycles
    }

    /// How many workloads its group has, if it is on a cycle.
    pub fn size(&self, id: &WorkloadId) -> Option<usize> {
        self.sizes.get(*self.group_of.get(id)?).copied()
    }

    pub fn joins(&self, one: &WorkloadId, other: &WorkloadId) -> bool {
        self.group_of.get(one).is_some_and(|group| self.group_of.get(other) == Some(group))
    }
}
