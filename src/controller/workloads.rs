//! Every workload in scope, with an index from each source to the workloads that may read it.

use std::cell::{Cell, OnceCell};
use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::state::WorkloadState;
use crate::model::{Name, PackedMap, Settings, SourceId, Workload, WorkloadId, WorkloadKind};
use crate::policy::cycles::Cycles;
use crate::policy::flagger;
use crate::policy::patterns::Outline;

/// Something whose change concerns a workload.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
enum Link {
    /// A source that it refers to or names in full, whether or not that exists.
    Source(SourceId),
    /// Any source whose name begins like this one's and has this end, for a `reload` list.
    Outline(SourceId, Name),
    /// A workload that it goes after.
    After(WorkloadId),
    /// The Deployment whose template it borrows.
    Lender(WorkloadId),
}

fn links(state: &WorkloadState) -> BTreeSet<Link> {
    let WorkloadState { workload: Workload { id, template, spec, .. }, interest, .. } = state;
    let references = template.references.iter().filter(|_| interest.is_opted_in());
    let references = references.map(|it| Link::Source(id.sibling(it.kind, it.name.clone())));
    let named = interest.kinds.iter().flat_map(|it| {
        it.named.outlines().map(|outline| match outline {
            Outline::Whole(name) => Link::Source(id.sibling(it.kind, name)),
            Outline::Ends(start, end) => Link::Outline(id.sibling(it.kind, start), end.into()),
        })
    });
    let firsts = interest.overrides.after.iter().cloned().map(Link::After);
    let lender = spec
        .template_from
        .iter()
        .map(|name| Link::Lender(id.sibling(WorkloadKind::DEPLOYMENT, name.clone())));
    references.chain(named).chain(firsts).chain(lender).collect()
}

fn names(state: &WorkloadState, source: &SourceId) -> bool {
    state.interest.of(source.kind).is_some_and(|interest| interest.named.matches(&source.name))
}

#[derive(Default)]
pub(super) struct Workloads {
    states: BTreeMap<WorkloadId, Box<WorkloadState>>,
    /// Each list is sorted.
    linked: PackedMap<Link, Vec<WorkloadId>>,
    /// For each namespace that has `after` links. They are found when first asked for after a link has changed.
    cycles: BTreeMap<Name, OnceCell<Cycles>>,
    /// The workloads that may have changed since [`Self::take_changed`].
    changed: Vec<WorkloadId>,
    lookups: Cell<u64>,
}

impl Workloads {
    pub fn get(&self, id: &WorkloadId) -> Option<&WorkloadState> {
        self.count_lookup();
        self.states.get(id).map(Box::as_ref)
    }

    fn count_lookup(&self) {
        self.lookups.set(self.lookups.get() + 1);
    }

    pub fn lookups(&self) -> u64 {
        self.lookups.get()
    }

    fn note_change(&mut self, id: &WorkloadId) {
        if self.changed.last() != Some(id) {
            self.changed.push(id.clone());
        }
    }

    /// Call it now and then in any long run of lookups, which would otherwise unpack the whole index.
    pub fn relieve(&mut self) {
        self.linked.relieve();
    }

    pub fn take_changed(&mut self) -> Vec<WorkloadId> {
        std::mem::take(&mut self.changed)
    }

    /// For changes that leave the object and its interest alone. Others go through [`Self::edit`].
    pub fn get_mut(&mut self, id: &WorkloadId) -> Option<&mut WorkloadState> {
        self.note_change(id);
        self.states.get_mut(id).map(Box::as_mut)
    }

    /// The workloads of one namespace, or with `None` all of them.
    pub fn within<'a>(&'a self, namespace: Option<&'a Name>) -> impl Iterator<Item = &'a WorkloadState> {
        let first = WorkloadId::new(namespace.cloned().unwrap_or_default(), WorkloadKind::default(), "");
        let from = self.states.range(first..).map(|(_, state)| &**state).inspect(|_| self.count_lookup());
        from.take_while(move |state| namespace.is_none_or(|namespace| state.id().namespace == *namespace))
    }

    /// The opted-in workloads that refer to a source or name it, in order.
    pub fn readers(&self, source: &SourceId) -> impl Iterator<Item = &WorkloadState> {
        let names_it = |id: &&WorkloadId| self.get(id).is_some_and(|state| names(state, source));
        let outlined = self.outlined(source).into_iter().filter(names_it);
        let ids: BTreeSet<_> = outlined.chain(self.linked_to(&Link::Source(source.clone()))).collect();
        ids.into_iter().filter_map(|id| self.get(id))
    }

    /// The workloads with a pattern that begins and ends as a source's name does.
    fn outlined(&self, source: &SourceId) -> Vec<&WorkloadId> {
        let (name, mut found) = (&source.name, Vec::new());
        for start in (0..=name.len()).filter_map(|length| name.get(..length)) {
            let start = source.sibling(source.kind, start);
            let link = |end: &str| Link::Outline(start.clone(), end.into());
            let Some((Link::Outline(next, _), _)) = self.linked.starting_at(link("")).next() else { break };
            if (&next.namespace, next.kind) != (&start.namespace, start.kind)
                || !next.name.starts_with(&*start.name)
            {
                break;
            }
            if *next == start {
                let ends = (0..=name.len()).filter_map(|from| name.get(from..));
                found.extend(ends.flat_map(|end| self.linked_to(&link(end))));
            }
        }
        found
    }

    /// The readers that follow a source: its annotations and theirs let its changes count for them.
    pub fn followers<'a>(&'a self, source: &'a SourceId) -> impl Iterator<Item = &'a WorkloadState> {
        self.readers(source).filter(|state| state.follows.binary_search(source).is_ok())
    }

    /// Whether a workload is among those.
    pub fn is_follower(state: &WorkloadState, source: &SourceId) -> bool {
        let refers_to_it =
            state.interest.is_opted_in() && state.workload.template.reference(source).is_some();
        state.follows.binary_search(source).is_ok() && (refers_to_it || names(state, source))
    }

    /// The workloads whose `lull.dev/after` names this one.
    pub fn those_after(&self, first: &WorkloadId) -> &[WorkloadId] {
        self.linked_to(&Link::After(first.clone()))
    }

    /// `None` if no workload in the namespace goes after another.
    pub fn cycles(&self, namespace: &Name) -> Option<&Cycles> {
        Some(self.cycles.get(namespace)?.get_or_init(|| {
            let links = self.within(Some(namespace)).map(|it| (it.id(), &it.interest.overrides.after[..]));
            Cycles::find(&links.filter(|(_, firsts)| !firsts.is_empty()).collect())
        }))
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
        self.note_change(id);
        let mut reorders = false;
        for link in old.symmetric_difference(new) {
            reorders |= matches!(link, Link::After(_));
            if !self.linked.contains_key(link) {
                self.linked.insert(link.clone(), Vec::new());
            }
            let Some(ids) = self.linked.get_mut(link) else { continue };
            match ids.binary_search(id) {
                Ok(place) => drop(ids.remove(place)),
                Err(place) => ids.insert(place, id.clone()),
            }
            if ids.is_empty() {
                self.linked.remove(link);
            }
        }
        if reorders {
            let next = self.linked.starting_at(Link::After(id.sibling(WorkloadKind::default(), ""))).next();
            if matches!(next, Some((Link::After(first), _)) if first.namespace == id.namespace) {
                self.cycles.insert(id.namespace.clone(), OnceCell::new());
            } else {
                self.cycles.remove(&id.namespace);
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
