//! What identifies a source and a workload. Both sort by namespace first, so a namespace is one range of a map.

use std::fmt;

use serde::{Deserialize, Serialize};
use strum::{Display, VariantArray};

use super::common::Name;
use super::kind::WorkloadKind;

/// The kinds that hold config.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, Display, VariantArray,
)]
pub enum SourceKind {
    ConfigMap,
    Secret,
    /// The versions of the objects that the Secrets Store CSI driver has mounted for a class.
    SecretProviderClass,
}

impl SourceKind {
    /// The kind as Reloader spells it in markers and alerts.
    pub fn token(self) -> String {
        self.to_string().to_ascii_uppercase()
    }
}

/// A namespaced object of kind `K`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Id<K> {
    pub namespace: Name,
    pub kind: K,
    pub name: Name,
}

pub type SourceId = Id<SourceKind>;
pub type WorkloadId = Id<WorkloadKind>;

impl<K> Id<K> {
    pub fn new(namespace: impl Into<Name>, kind: K, name: impl Into<Name>) -> Self {
        Self { namespace: namespace.into(), kind, name: name.into() }
    }

    /// Another object in the same namespace.
    pub fn sibling<L>(&self, kind: L, name: impl Into<Name>) -> Id<L> {
        Id::new(self.namespace.clone(), kind, name)
    }
}

impl<K: fmt::Display> Id<K> {
    /// `deployment/web`, as kubectl writes it.
    pub fn short(&self) -> String {
        format!("{}/{}", self.kind.to_string().to_ascii_lowercase(), self.name)
    }
}

/// `shop/deployment/web`.
impl<K: fmt::Display> fmt::Display for Id<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.short())
    }
}
