//! A later lull may know kinds, holds and strategies that this one does not, and may store their names without a new
//! format. The part of an entry that holds such a name is skipped, and the rest is read.

use std::collections::BTreeSet;

use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::controller::holds;
use crate::model::{Outcome, SourceKind, Strategy, Way, WorkloadKind, list, quote};
use crate::policy::remedy;

/// A field, or each item of a list, that depends on a name.
struct Part {
    /// The JSON pointer of the field.
    field: &'static str,
    /// The pointer of the name within it.
    name: &'static str,
    noun: &'static str,
    is_known: fn(&str) -> bool,
}

const PARTS: &[Part] = &[
    Part {
        field: "/pending/held",
        name: "/hold",
        noun: "hold",
        is_known: |name| holds::find(name).is_some(),
    },
    Part { field: "/pending/causes", name: "/source/kind", noun: "kind", is_known: is::<SourceKind> },
    Part {
        field: "/restart",
        name: "/method",
        noun: "strategy",
        is_known: |name| remedy::find(name).is_some(),
    },
    Part { field: "/restart", name: "/outcome", noun: "outcome", is_known: is::<Outcome> },
    Part { field: "/restart/causes", name: "/source/kind", noun: "kind", is_known: is::<SourceKind> },
    // These are in the settings, and the others in a workload's entry.
    Part { field: "/strategy", name: "", noun: "strategy", is_known: is::<Strategy> },
    Part { field: "/scope/sources", name: "", noun: "kind", is_known: is::<SourceKind> },
    Part { field: "/scope/workloads", name: "", noun: "kind", is_known: is::<WorkloadKind> },
    Part { field: "/scope/custom_kinds", name: "/restart", noun: "strategy", is_known: is::<Way> },
];

fn is<T: DeserializeOwned>(name: &str) -> bool {
    serde_json::from_value::<T>(name.into()).is_ok()
}

/// The names that have been skipped, each as a phrase such as `hold "freeze"`.
#[derive(Debug, Default)]
pub struct Skipped(pub BTreeSet<String>);

impl Skipped {
    pub(super) fn add(&mut self, noun: &str, name: &str) {
        self.0.insert(format!("{noun} {}", quote(name)));
    }

    /// The value that has this name. If there is none, the name is noted.
    pub(super) fn named<T: DeserializeOwned>(&mut self, noun: &str, name: &str) -> Option<T> {
        serde_json::from_value(name.into()).inspect_err(|_| self.add(noun, name)).ok()
    }

    /// Reads the settings or a workload's entry. `None` is damage.
    pub(crate) fn read<T: DeserializeOwned>(&mut self, json: &str) -> Option<T> {
        let mut value: Value = serde_json::from_str(json).ok()?;
        for part in PARTS {
            let mut keeps = |item: &Value| {
                let unknown =
                    item.pointer(part.name).and_then(Value::as_str).filter(|name| !(part.is_known)(name));
                unknown.inspect(|name| self.add(part.noun, name)).is_none()
            };
            let (parent, field) = part.field.rsplit_once('/')?;
            let Some(parent) = value.pointer_mut(parent).and_then(Value::as_object_mut) else { continue };
            match parent.get_mut(field) {
                Some(Value::Array(items)) => items.retain(keeps),
                Some(item) if !keeps(item) => drop(parent.remove(field)),
                _ => {}
            }
        }
        serde_json::from_value(value).ok()
    }

    /// Completes "the ledger ...", if anything was skipped.
    pub fn summary(&self) -> Option<String> {
        let names = list(&Vec::from_iter(&self.0));
        (!self.0.is_empty()).then(|| {
            format!("names what this lull does not know ({names}); that is skipped, and the rest is used")
        })
    }
}
