//! How each value reaches a pod's containers. It is kept only for a workload that asks for reloads in place.

use super::common::Name;
use super::id::SourceKind;
use super::reload::Reach;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Layout {
    /// In a projected volume, a later source's file replaces an earlier one's.
    pub routes: Vec<Route>,
    /// Its containers and their ports.
    pub reach: Reach,
}

/// One mention of a source by one container.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Route {
    pub kind: SourceKind,
    pub source: Name,
    /// The keys that it names, each with its path in the volume. With none it takes every key, under its own name.
    pub items: Vec<(Name, Name)>,
    pub via: Via,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Via {
    Env,
    SubPath,
    InitContainer,
    Volume { name: Name, container: Name, mount_path: Name },
}

impl Route {
    pub(crate) fn takes(&self, key: &str) -> bool {
        self.items.is_empty() || self.items.iter().any(|(own, _)| **own == *key)
    }
}
