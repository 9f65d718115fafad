//! The pods that lull has taken out of their ReplicaSets.

use std::collections::{BTreeMap, BTreeSet};

use super::watch_health::Epoch;
use crate::model::{Name, WorkloadId};
use crate::protocol::WatchId;

#[derive(Default)]
pub(super) struct DetachedPods {
    /// By namespace and name, with their Deployment.
    pods: BTreeMap<(Name, Name), (WorkloadId, Epoch)>,
    by_owner: BTreeSet<(WorkloadId, Name)>,
}

impl DetachedPods {
    pub fn any_of(&self, owner: &WorkloadId) -> bool {
        self.by_owner.range((owner.clone(), Name::default())..).next().is_some_and(|(id, _)| id == owner)
    }

    pub fn insert(&mut self, name: Name, owner: WorkloadId, epoch: Epoch) {
        self.remove(owner.namespace.clone(), name.clone());
        self.by_owner.insert((owner.clone(), name.clone()));
        self.pods.insert((owner.namespace.clone(), name), (owner, epoch));
    }

    /// Returns the pod's Deployment.
    pub fn remove(&mut self, namespace: Name, name: Name) -> Option<WorkloadId> {
        let (owner, _) = self.pods.remove(&(namespace, name.clone()))?;
        self.by_owner.take(&(owner, name)).map(|(owner, _)| owner)
    }

    /// Removes the pods that a watch has not shown since `epoch`.
    pub fn remove_unseen(&mut self, watch: &WatchId, epoch: Epoch) {
        let from = self.pods.range((watch.namespace.clone().unwrap_or_default(), Name::default())..);
        let own = from.take_while(|((namespace, _), _)| watch.covers(namespace));
        let unseen: Vec<_> = own.filter(|(_, (_, seen))| *seen < epoch).map(|(key, _)| key.clone()).collect();
        for (namespace, name) in unseen {
            self.remove(namespace, name);
        }
    }
}
