//! The decisions that are due, in one lane for each namespace. The lanes take turns, so a namespace with thousands of
//! them delays another by one turn.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;

use crate::model::{Name, WorkloadId};

/// The most workloads that are planned in one turn. As many can share one list of pods.
const TURN: usize = 100;

#[derive(Default)]
struct Lane {
    unmarked: BTreeSet<WorkloadId>,
    /// They wait until the whole lane is marked, so that a hold that looks at other workloads finds those pending.
    marked: BTreeSet<WorkloadId>,
}

/// Some work in one namespace. What is to be planned is also to be marked, since time may have passed.
pub(super) struct Turn {
    pub to_mark: BTreeSet<WorkloadId>,
    pub to_plan: BTreeSet<WorkloadId>,
}

#[derive(Default)]
pub(super) struct Agenda {
    lanes: BTreeMap<Name, Lane>,
    /// The namespace that had the last turn.
    last: Name,
}

fn first_few(ids: &mut BTreeSet<WorkloadId>) -> BTreeSet<WorkloadId> {
    std::iter::from_fn(|| ids.pop_first()).take(TURN).collect()
}

impl Agenda {
    pub fn add(&mut self, ids: impl IntoIterator<Item = WorkloadId>) {
        for id in ids {
            self.lanes.entry(id.namespace.clone()).or_default().unmarked.insert(id);
        }
    }

    pub fn next_turn(&mut self) -> Option<Turn> {
        let mut later = self.lanes.range::<Name, _>((Bound::Excluded(&self.last), Bound::Unbounded));
        self.last = later.next().or(self.lanes.first_key_value())?.0.clone();
        let Lane { unmarked, marked } = self.lanes.get_mut(&self.last)?;
        let mut to_mark = first_few(unmarked);
        marked.extend(to_mark.iter().cloned());
        let to_plan = if unmarked.is_empty() { first_few(marked) } else { BTreeSet::new() };
        to_mark.extend(to_plan.iter().cloned());
        if marked.is_empty() {
            self.lanes.remove(&self.last);
        }
        Some(Turn { to_mark, to_plan })
    }

    pub fn is_empty(&self) -> bool {
        self.lanes.is_empty()
    }

    pub fn has(&self, namespace: &Name) -> bool {
        self.lanes.contains_key(namespace)
    }

    /// Whether every workload's record and claims on sources are up to date with what the watches have shown.
    pub fn is_marked(&self) -> bool {
        self.lanes.values().all(|lane| lane.unmarked.is_empty())
    }
}
