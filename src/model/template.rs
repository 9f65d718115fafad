//! A pod template, cut down to what it reads and what tells it from other templates.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::annotations::Annotations;
use super::common::Name;
use super::digest::Digest;
use super::id::{SourceId, SourceKind};
use super::layout::Layout;
use super::time::Time;

/// What one container reads of one source.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Use {
    /// It reads every key.
    pub all: bool,
    /// The keys that it reads by name.
    pub keys: Vec<Name>,
    /// The keys without which it cannot start.
    pub needs: Vec<Name>,
    /// It cannot start without the source.
    pub required: bool,
}

impl Use {
    /// The keys that these read between them. `None` is every key.
    pub fn keys_of(uses: &[Self]) -> Option<BTreeSet<Name>> {
        let named = uses.iter().flat_map(|usage| usage.keys.iter().cloned());
        uses.iter().all(|usage| !usage.all).then(|| named.collect())
    }
}

/// A source that a pod template refers to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reference {
    pub kind: SourceKind,
    pub name: Name,
    pub uses: Vec<Use>,
    /// The container that Reloader would put its marker on.
    pub container: Name,
}

/// A pod template.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Template {
    pub annotations: Annotations,
    pub references: Vec<Reference>,
    /// `None` unless it or its workload has `lull.dev/in-place`.
    pub layout: Option<Arc<Layout>>,
    pub first_container: Name,
    /// Tells templates apart.
    pub digest: Digest,
    /// The same, leaving out lull's and Reloader's markers. For an operator's object it tells specs apart.
    pub base: Digest,
    /// The same, whatever the spelling, for a kind whose controller changes that.
    pub canonical: Option<Digest>,
    /// The hashes in those markers.
    pub markers: Vec<Name>,
    /// The latest write by a field manager that owns part of it.
    pub written: Time,
    /// When lull last wrote its marker.
    pub marked: Option<Time>,
    /// Its deploy tool may delete every annotation on it, so lull's marker has to be a label.
    pub needs_label: bool,
    /// lull's field manager owns a container, or the list of them, which can fail a server-side apply.
    pub claimed: bool,
    /// The workload holds no template that lull can read or mark. Its pods give the annotations and the references.
    pub from_pods: bool,
}

impl Template {
    /// Adds what another pod of the same workload reads.
    pub(crate) fn read_also(&mut self, references: &[Reference]) {
        for other in references {
            match self.references.binary_search_by(|it| (it.kind, &it.name).cmp(&(other.kind, &other.name))) {
                Ok(place) => {
                    let uses = &mut self.references[place].uses;
                    let further: Vec<_> =
                        other.uses.iter().filter(|it| !uses.contains(it)).cloned().collect();
                    uses.extend(further);
                }
                Err(place) => self.references.insert(place, other.clone()),
            }
        }
    }

    pub(crate) fn reference(&self, source: &SourceId) -> Option<&Reference> {
        self.references.iter().find(|it| it.kind == source.kind && it.name == source.name)
    }
}
