//! A pod, cut down to what staleness and eviction need.

use std::time::Duration;

use super::common::Name;
use super::time::Time;

/// The label on a pod that lull has taken out of its ReplicaSet. Its value is the Deployment's UID.
pub const RELEASED_LABEL: &str = "lull.dev/released";
/// The annotation that holds a released pod's [`Detached`], as `<revision>/<replicas>`.
pub const RELEASED_FROM: &str = "lull.dev/released-from";

/// The state of a Deployment when one of its pods was released.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Detached {
    pub revision: Name,
    pub replicas: u32,
}

/// A pod that has not finished.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Pod {
    pub name: Name,
    pub uid: Name,
    pub version: Option<u64>,
    pub created: Time,
    /// The first start of one of its containers that its status still shows.
    pub first_start: Option<Time>,
    /// The latest start of one of its containers; `None` while one has yet to start.
    pub last_start: Option<Time>,
    pub ready_since: Option<Time>,
    pub terminating: bool,
    /// The label by which its controller tells revisions apart.
    pub revision: Option<Name>,
    /// It was made from the workload's present template.
    pub current: bool,
    pub detached: Option<Detached>,
}

/// One write to one pod.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    /// Take it out of its ReplicaSet, which starts a replacement while this one serves.
    Detach(Pod, Detached),
    /// Remove it through the Eviction API, so that disruption budgets hold.
    Evict(Pod),
    /// Remove it as the workload's own controller would, which no budget stops.
    Delete(Pod),
}

impl Step {
    pub fn pod(&self) -> &Pod {
        match self {
            Self::Detach(pod, _) | Self::Evict(pod) | Self::Delete(pod) => pod,
        }
    }
}

impl Pod {
    /// Whether it has been ready for `min_ready`.
    pub fn is_available(&self, min_ready: Duration, now: Time) -> bool {
        !self.terminating
            && self.ready_since.is_some_and(|since| min_ready.is_zero() || since + min_ready <= now)
    }

    /// A StatefulSet's pod's number.
    pub fn ordinal(&self) -> Option<u32> {
        self.name.rsplit('-').next()?.parse().ok()
    }
}
