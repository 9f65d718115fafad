//! The ConfigStatus objects that this instance has in the cluster, as its watches and its own writes show them.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::watch_health::Epoch;
use crate::model::{Name, PackedMap, PacksAsItIs, Posted, WorkloadId, WorkloadKind};
use crate::protocol::{Object, WatchEvent, WatchId};

#[derive(Clone, Serialize, Deserialize)]
struct Pinned(Posted, Epoch);

impl PacksAsItIs for Pinned {}

#[derive(Default)]
pub(super) struct Board {
    /// By workload and name, each with the list in which it was last seen. A workload has two only for a moment.
    posted: PackedMap<(WorkloadId, Name), Pinned>,
    /// By namespace and name, the workloads of the few whose name does not give that away.
    unusual: BTreeMap<(Name, Name), WorkloadId>,
    epoch: Epoch,
    /// The epoch in which each watch's latest list began. `None` is the whole cluster.
    lists: BTreeMap<Option<Name>, Epoch>,
    /// The watches that have failed, or have yet to list.
    pub down: BTreeSet<Option<Name>>,
    pub current: BTreeSet<Option<Name>>,
}

/// Whether the board has a later state of a status than that of this resourceVersion.
fn is_after(posted: &Posted, version: Option<u64>) -> bool {
    version.is_some() && posted.version.parse().ok() > version
}

/// The workload whose usual name this is. A deletion's event has only the name.
fn usual_workload(namespace: &Name, name: &str) -> Option<WorkloadId> {
    let (kind, name) = name.split_once('-')?;
    Some(WorkloadId::new(namespace.clone(), WorkloadKind::parse(kind)?, name))
}

impl Board {
    /// Takes in a watch's event. Returns the workload, if it was about one status.
    pub fn on_watch(&mut self, watch: &WatchId, event: WatchEvent) -> Option<WorkloadId> {
        let reach = &watch.namespace;
        match event {
            WatchEvent::Added | WatchEvent::Behind(_) => {
                self.current.remove(reach);
                self.down.insert(reach.clone());
            }
            WatchEvent::Listing => {
                self.epoch += 1;
                self.lists.insert(reach.clone(), self.epoch);
            }
            // Only a list may go back, as it does after a restore.
            WatchEvent::Listed(Object::Status(posted)) => self.insert(*posted),
            WatchEvent::Applied(Object::Status(posted)) => {
                let id = posted.workload.clone();
                self.update(*posted);
                return Some(id);
            }
            WatchEvent::Listed(_) | WatchEvent::Applied(_) => {}
            WatchEvent::Deleted { namespace, name, version } => {
                let is_it = |it: &&Posted| it.name == name && !is_after(it, version);
                let usual = usual_workload(&namespace, &name);
                let unusual = self.unusual.get(&(namespace, name.clone())).cloned();
                let found = unusual.into_iter().chain(usual).find(|id| self.of(id).any(|it| is_it(&it)));
                found.iter().for_each(|id| self.remove(id, &name));
                return found;
            }
            WatchEvent::Synced => {
                let began = self.lists.remove(reach).unwrap_or_default();
                let mut gone = Vec::new();
                self.scan(reach.as_ref(), |key, Pinned(_, seen)| {
                    gone.extend((*seen < began).then(|| key.clone()))
                });
                gone.iter().for_each(|(id, name)| self.remove(id, name));
                self.down.remove(reach);
                self.current.insert(reach.clone());
            }
            // Its statuses stay on the board until they have been deleted.
            WatchEvent::Removed => {
                self.current.remove(reach);
                self.down.remove(reach);
            }
        }
        None
    }

    fn insert(&mut self, posted: Posted) {
        let Posted { workload, name, .. } = &posted;
        if usual_workload(&workload.namespace, name).as_ref() != Some(workload) {
            self.unusual.insert((workload.namespace.clone(), name.clone()), workload.clone());
        }
        self.posted.insert((posted.workload.clone(), posted.name.clone()), Pinned(posted, self.epoch));
        self.relieve();
    }

    /// The answer to a write can overtake the watch.
    pub fn update(&mut self, posted: Posted) {
        let is_newer = |it: &Posted| it.name == posted.name && is_after(it, posted.version.parse().ok());
        if !self.of(&posted.workload).any(is_newer) {
            self.insert(posted);
        }
    }

    pub fn remove(&mut self, id: &WorkloadId, name: &Name) {
        self.posted.remove(&(id.clone(), name.clone()));
        self.relieve();
        let key = (id.namespace.clone(), name.clone());
        if self.unusual.get(&key) == Some(id) {
            self.unusual.remove(&key);
        }
    }

    pub fn of<'a>(&'a self, id: &'a WorkloadId) -> impl Iterator<Item = &'a Posted> {
        let from = self.posted.starting_at((id.clone(), Name::default()));
        from.map(|(_, Pinned(posted, _))| posted).take_while(move |it| it.workload == *id)
    }

    /// The workloads that have a status in one namespace, or with `None` anywhere.
    pub fn workloads(&self, namespace: Option<&Name>) -> Vec<WorkloadId> {
        let mut found = Vec::new();
        self.scan(namespace, |(id, _), _| found.push(id.clone()));
        found
    }

    fn scan(&self, namespace: Option<&Name>, visit: impl FnMut(&(WorkloadId, Name), &Pinned)) {
        let first = WorkloadId::new(namespace.cloned().unwrap_or_default(), WorkloadKind::default(), "");
        let is_within = |(id, _): &(WorkloadId, Name)| namespace.is_none_or(|own| id.namespace == *own);
        self.posted.scan(Some(&(first, Name::default())), None, is_within, visit);
    }

    /// Call it now and then in any long run of lookups, which would otherwise unpack every status.
    pub fn relieve(&mut self) {
        self.posted.relieve();
    }

    /// Whether lull has no status, and nowhere to write one.
    pub fn is_unused(&self) -> bool {
        self.current.is_empty() && self.posted.is_empty()
    }

    /// Whether nobody knows what a namespace has. That is so for as long as the cluster lacks the kind.
    pub fn is_down(&self, namespace: &Name) -> bool {
        self.down.contains(&None) || self.down.contains(&Some(namespace.clone()))
    }
}
