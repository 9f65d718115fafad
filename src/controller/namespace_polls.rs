//! Under Roles no watch shows a Namespace. It is read with each workload's pods, and while workloads wait for an
//! annotation it is polled, once for all of them.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use crate::model::{Annotations, Name, Time};

const INTERVAL: Duration = Duration::from_secs(10);
/// With many namespaces each is polled more rarely, so that all together cost at most 100 reads a minute.
const PER_NAMESPACE: Duration = Duration::from_millis(600);

#[derive(Default)]
pub(super) struct NamespacePolls {
    /// What the last read of each namespace gave. `None` is a refusal.
    seen: BTreeMap<Name, Option<Annotations>>,
    /// The namespaces for which a poll is planned or under way.
    polled: BTreeSet<Name>,
    timers: BTreeSet<(Time, Name)>,
}

impl NamespacePolls {
    pub fn plan(&mut self, namespace: &Name, now: Time) {
        if self.polled.insert(namespace.clone()) {
            let spaced = PER_NAMESPACE.saturating_mul(self.polled.len().try_into().unwrap_or(u32::MAX));
            self.timers.insert((now + INTERVAL.max(spaced), namespace.clone()));
        }
    }

    pub fn next_due(&self) -> Option<Time> {
        self.timers.first().map(|(at, _)| *at)
    }

    /// A namespace whose poll is due. [`Self::end`] has to follow.
    pub fn take_due(&mut self, now: Time) -> Option<Name> {
        self.next_due().filter(|at| *at <= now)?;
        self.timers.pop_first().map(|(_, namespace)| namespace)
    }

    pub fn end(&mut self, namespace: &Name) {
        self.polled.remove(namespace);
    }

    /// Takes in any read of a namespace. Returns whether an earlier one gave something else.
    pub fn has_changed(&mut self, namespace: &Name, read: Option<&Annotations>) -> bool {
        self.seen.insert(namespace.clone(), read.cloned()).is_some_and(|last| last.as_ref() != read)
    }
}
