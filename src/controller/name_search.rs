//! Finds the sources whose names begin and end as a pattern demands, without trying every name in the namespace.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};

use crate::model::{SourceId, SourceRecord};
use crate::policy::subscription::{Sources, beginning_with};

/// So many names with the right beginning are simply tried.
const FEW: usize = 32;

#[derive(Default)]
pub(super) struct NameSearch {
    /// The names of one namespace and kind, each spelt backwards, once a pattern has needed that. Some may have gone.
    backwards: RefCell<BTreeMap<SourceId, BTreeSet<String>>>,
    tried: Cell<u64>,
}

fn reversed(name: &str) -> String {
    name.chars().rev().collect()
}

impl NameSearch {
    pub fn tried(&self) -> u64 {
        self.tried.get()
    }

    pub fn add(&mut self, id: &SourceId) {
        if let Some(names) = self.backwards.get_mut().get_mut(&id.sibling(id.kind, "")) {
            names.insert(reversed(&id.name));
        }
    }

    /// Frees the index, which is made again when it is next needed.
    pub fn clear(&mut self) {
        self.backwards.get_mut().clear();
    }

    /// At least the sources that begin with the name of `start` and end with `end`.
    pub fn find<'a>(
        &self,
        sources: &'a impl Sources,
        start: &SourceId,
        end: &str,
    ) -> Vec<(&'a SourceId, &'a SourceRecord)> {
        let count = || self.tried.set(self.tried.get() + 1);
        let by_start = |start: &SourceId| beginning_with(sources, start.clone()).inspect(|_| count());
        let few: Vec<_> = by_start(start).take(if end.is_empty() { usize::MAX } else { FEW }).collect();
        if end.is_empty() || few.len() < FEW {
            return few;
        }
        let (mut backwards, end) = (self.backwards.borrow_mut(), reversed(end));
        let names = backwards
            .entry(start.sibling(start.kind, ""))
            .or_insert_with_key(|all| by_start(all).map(|(id, _)| reversed(&id.name)).collect());
        let by_end = || names.range(end.clone()..).take_while(|name| name.starts_with(&end));
        // Either list has them all, and walking both in step finds the shorter.
        if by_end().nth(by_end().zip(by_start(start)).count()).is_some() {
            return by_start(start).collect();
        }
        let ids = by_end().map(|name| start.sibling(start.kind, reversed(name)));
        ids.filter_map(|id| sources.starting_at(id.clone()).next().filter(|(found, _)| **found == id))
            .collect()
    }
}
