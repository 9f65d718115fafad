//! Every workload in scope, with an index from each source to the workloads that may read it.

use std::cell::{Cell, OnceCell};
use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::state::WorkloadState;
use crate::model::{Name, PackedMap, Settings, SourceId, Workload, WorkloadId, WorkloadKind};
use crate::policy::cycles::Cycles;
use crate::policy::flagger;
use crate::policy::outline::GAP;

/// A search for the outlines that a name fits takes a few hundred steps, unless the patterns were made to prolong it.
const MOST_STEPS: usize = 4096;

/// Something whose change concerns a workload.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
enum Link {
    /// A source that it refers to or names in full, whether or not that exists.
    Source(SourceId),
    /// Any source that fits the outline which stands in place of this one's name, for a `reload` list.
    Outline(SourceId),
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
        it.named.outlines().map(|outline| {
            let link = if outline.is_whole() { Link::Source } else { Link::Outline };
            link(id.sibling(it.kind, outline.text().clone()))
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
    pub fn readers<'a>(&'a self, source: &'a SourceId) -> impl Iterator<Item = &'a WorkloadState> {
        let names_it = |id: &&WorkloadId| self.get(id).is_some_and(|state| names(state, source));
        let everyone = || self.within(Some(&source.namespace)).map(WorkloadState::id).collect();
        let outlined = self.outlined(source).unwrap_or_else(everyone).into_iter().filter(names_it);
        let ids: BTreeSet<_> = outlined.chain(self.linked_to(&Link::Source(source.clone()))).collect();
        ids.into_iter().filter_map(|id| self.get(id))
    }

    /// The workloads with an outline that a source's name fits, or `None` if it is quicker to try them all.
    fn outlined(&self, source: &SourceId) -> Option<Vec<&WorkloadId>> {
        let link = |text: &str| Link::Outline(source.sibling(source.kind, text));
        let begins_any = |text: &str| match self.linked.starting_at(link(text)).next() {
            Some((Link::Outline(next), _)) => {
                (&next.namespace, next.kind) == (&source.namespace, source.kind)
                    && next.name.starts_with(text)
            }
            _ => false,
        };
        let (mut found, mut seen, mut steps) = (Vec::new(), BTreeSet::new(), 0..MOST_STEPS);
        // Beginnings of outlines, each up to a gap, with the part of the name that is left after them.
        let mut heads = vec![(String::new(), &*source.name)];
        while let Some((head, left)) = heads.pop() {
            let longest_gap = if head.is_empty() { 0 } else { left.len() };
            for rest in (0..=longest_gap).filter_map(|gap| left.get(gap..)) {
                for (piece, after) in (0..=rest.len()).filter_map(|length| rest.split_at_checked(length)) {
                    steps.next()?;
                    let mut text = format!("{head}{piece}");
                    if !begins_any(&text) {
                        break;
                    }
                    if after.is_empty() {
                        found.extend(self.linked_to(&link(&text)));
                    }
                    text.push(GAP);
                    // A piece's first place in the name leaves the most for the others.
                    if begins_any(&text) && seen.insert(text.clone()) {
                        heads.push((text, after));
                    }
                }
            }
        }
        Some(found)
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
