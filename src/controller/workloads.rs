//! Every workload in scope, with an index from each source to the workloads that may read it.

use std::collections::{BTreeMap, BTreeSet};

use super::state::WorkloadState;
use crate::model::{Name, Settings, SourceId, Workload, WorkloadId, WorkloadKind};
use crate::policy::flagger;

/// Something whose change concerns a workload.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Link {
    /// A source that its template refers to, whether or not that exists.
    Source(SourceId),
    /// Any source whose name begins like this one's, for a `reload` list.
    Prefix(SourceId),
    /// The Deployment whose template it borrows.
    Lender(WorkloadId),
}

fn links(state: &WorkloadState) -> BTreeSet<Link> {
    let WorkloadState { workload: Workload { id, template, spec, .. }, interest, .. } = state;
    let references = template.references.iter().filter(|_| interest.is_opted_in());
    let references = references.map(|it| Link::Source(id.sibling(it.kind, it.name.clone())));
    let prefixes = interest
        .kinds
        .iter()
        .flat_map(|it| it.named.prefixes().map(|prefix| Link::Prefix(id.sibling(it.kind, prefix))));
    let lender = spec
        .template_from
        .iter()
        .map(|name| Link::Lender(id.sibling(WorkloadKind::DEPLOYMENT, name.clone())));
    references.chain(prefixes).chain(lender).collect()
}

#[derive(Default)]
pub(super) struct Workloads {
    states: BTreeMap<WorkloadId, Box<WorkloadState>>,
    /// Each list is sorted.
    linked: BTreeMap<Link, Vec<WorkloadId>>,
}

impl Workloads {
    pub fn get(&self, id: &WorkloadId) -> Option<&WorkloadState> {
        self.states.get(id).map(Box::as_ref)
    }

    /// For changes that leave the object and its interest alone. Others go through [`Self::edit`].
    pub fn get_mut(&mut self, id: &WorkloadId) -> Option<&mut WorkloadState> {
        self.states.get_mut(id).map(Box::as_mut)
    }

    /// The workloads of one namespace, or with `None` all of them.
    pub fn within<'a>(&'a self, namespace: Option<&'a Name>) -> impl Iterator<Item = &'a WorkloadState> {
        let first = WorkloadId::new(namespace.cloned().unwrap_or_default(), WorkloadKind::default(), "");
        let from = self.states.range(first..).map(|(_, state)| &**state);
        from.take_while(move |state| namespace.is_none_or(|namespace| state.id().namespace == *namespace))
    }

    /// The opted-in workloads that refer to a source or name it, in order.
    pub fn readers(&self, source: &SourceId) -> impl Iterator<Item = &WorkloadState> {
        let prefixes = (0..=source.name.len()).filter_map(|end| source.name.get(..end));
        let by_prefix =
            prefixes.flat_map(|prefix| self.linked_to(&Link::Prefix(source.sibling(source.kind, prefix))));
        let names_it = |id: &&WorkloadId| {
            let interest = self.get(id).and_then(|state| state.interest.of(source.kind));
            interest.is_some_and(|interest| interest.named.matches(&source.name))
        };
        let ids: BTreeSet<_> =
            by_prefix.filter(names_it).chain(self.linked_to(&Link::Source(source.clone()))).collect();
        ids.into_iter().filter_map(|id| self.get(id))
    }

    /// The readers that follow a source: its annotations and theirs let its changes count for them.
    pub fn followers<'a>(&'a self, source: &'a SourceId) -> impl Iterator<Item = &'a WorkloadState> {
        self.readers(source).filter(|state| state.follows.binary_search(source).is_ok())
    }

    fn linked_to(&self, link: &Link) -> &[WorkloadId] {
        self.linked.get(link).map_or(&[], Vec::as_slice)
    }

    pub fn insert(&mut self, state: WorkloadState) {
        self.relink(state.id(), &BTreeSet::new(), &links(&state));
        self.states.insert(state.id().clone(), Box::new(state));
    }

    pub fn remove(&mut self, id: &WorkloadId) -> Option<Box<WorkloadState>> {
        let state = self.states.remove(id)?;
        self.relink(id, &links(&state), &BTreeSet::new());
        Some(state)
    }

    /// Changes a workload, and keeps the index true.
    pub fn edit(&mut self, id: &WorkloadId, change: impl FnOnce(&mut WorkloadState)) {
        let Some(state) = self.states.get_mut(id) else { return };
        let old = links(state);
        change(state);
        let new = links(state);
        self.relink(id, &old, &new);
    }

    fn relink(&mut self, id: &WorkloadId, old: &BTreeSet<Link>, new: &BTreeSet<Link>) {
        for link in old.symmetric_difference(new) {
            let ids = self.linked.entry(link.clone()).or_insert_with(|| Vec::with_capacity(1));
            match ids.binary_search(id) {
                Ok(place) => drop(ids.remove(place)),
                Err(place) => ids.insert(place, id.clone()),
            }
            if ids.is_empty() {
                self.linked.remove(link);
            }
        }
    }

    /// Gives a Flagger primary its target's opt-in, whichever of the two has changed. Returns that primary.
    pub fn opt_in_primary(&mut self, changed: &WorkloadId, settings: &Settings) -> Option<WorkloadId> {
        let is_primary = |it: &&WorkloadState| flagger::is_primary(&it.workload);
        let primary =
            self.get(changed).filter(is_primary).or_else(|| self.get(&flagger::primary_of(changed)))?;
        let target = self.get(&flagger::target_of(&primary.workload)?)?;
        let (id, interest) =
            (primary.id().clone(), flagger::interest(&primary.workload, &target.workload, settings));
        self.edit(&id, |state| state.interest = interest);
        Some(id)
    }

    /// Keeps each Argo Rollout that has a `workloadRef` in step with its Deployment, whichever of the two has changed.
    /// Returns those Rollouts.
    pub fn lend_templates(&mut self, changed: &WorkloadId, settings: &Settings) -> Vec<WorkloadId> {
        let named = self.get(changed).and_then(|state| state.workload.spec.template_from.clone());
        let (lender, borrowers) = match named {
            Some(name) => (changed.sibling(WorkloadKind::DEPLOYMENT, name), vec![changed.clone()]),
            None => (changed.clone(), self.linked_to(&Link::Lender(changed.clone())).to_vec()),
        };
        for id in &borrowers {
            let lent = self.get(&lender).map(|lender| (lender.workload.clone(), lender.stamp));
            self.edit(id, |state| match lent {
                Some((workload, stamp)) => state.borrow(&workload, stamp, settings),
                None => state.lender = None,
            });
        }
        borrowers
    }
}
