//! A pod, cut down to what staleness and eviction need.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::common::Name;
use super::health::Fault;
use super::reload::{Note, Reach};
use super::time::{NodeTime, Time};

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
    /// When its node took it on.
    pub accepted: Option<NodeTime>,
    /// The first start of one of its containers that its status still shows.
    pub first_start: Option<NodeTime>,
    /// The latest start of one of its containers; `None` while one has yet to start.
    pub last_start: Option<NodeTime>,
    pub ready_since: Option<NodeTime>,
    /// When its status was last written. Every start that the status shows came before that.
    pub reported: Option<Time>,
    /// Why it is not ready, where its status says more than that.
    pub fault: Option<Fault>,
    /// The container that has been started again most recently, and when.
    pub restarted: Option<(Name, NodeTime)>,
    pub terminating: bool,
    /// When it was told to stop, and when its grace period ends.
    pub deletion: Option<Box<(Time, Time)>>,
    /// The label by which its controller tells revisions apart.
    pub revision: Option<Name>,
    /// It was made from the workload's present template.
    pub current: bool,
    pub detached: Option<Detached>,
    /// It has the annotation or label that asks its operator to replace it.
    pub marked: bool,
    /// What lull has done to reload it in place, if anything.
    pub note: Option<Box<Note>>,
    pub reach: Arc<Reach>,
}

/// Which of a workload's pods existed when a write took effect, from a list as of that write's resourceVersion.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PodsAtWrite {
    pub version: u64,
    /// The second in which the youngest were created, and their UIDs. `None` if the API server no longer had the list.
    pub youngest: Option<(Time, Vec<Name>)>,
}

impl PodsAtWrite {
    /// From each pod's creation time and UID.
    pub fn new(version: u64, pods: Option<Vec<(Time, Name)>>) -> Self {
        let youngest = pods.map(|pods| {
            let second = pods.iter().map(|(created, _)| *created).max().unwrap_or_default();
            (second, pods.into_iter().filter(|(created, _)| *created == second).map(|(_, uid)| uid).collect())
        });
        Self { version, youngest }
    }

    pub(crate) fn lacks(&self, pod: &Pod) -> bool {
        self.youngest
            .as_ref()
            .is_some_and(|(second, uids)| pod.created >= *second && !uids.contains(&pod.uid))
    }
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
    /// Give it the annotation or label that asks its operator to replace it.
    Mark(Pod),
}

impl Step {
    pub fn pod(&self) -> &Pod {
        match self {
            Self::Detach(pod, _) | Self::Evict(pod) | Self::Delete(pod) | Self::Mark(pod) => pod,
        }
    }
}

impl Pod {
    /// Whether it has been ready for `min_ready`.
    pub fn is_available(&self, min_ready: Duration, now: Time) -> bool {
        !self.terminating
            && self.ready_at().is_some_and(|since| min_ready.is_zero() || since + min_ready <= now)
    }

    /// Since when it has been ready, on the API server's clock as far as that can be told.
    pub(crate) fn ready_at(&self) -> Option<Time> {
        // A time outside the pod's life comes from a wrong clock, and the report of it is then all there is to go by.
        self.ready_since.map(NodeTime::at_face_value).map(|since| match self.reported {
            Some(reported) if since < self.created || since > reported => reported,
            _ => since,
        })
    }

    /// The latest second in which one of its containers can have started. `None` while one has yet to.
    pub(crate) fn started_by(&self) -> Option<Time> {
        self.last_start
            .map(|start| self.reported.map_or(start.latest(), |reported| reported.min(start.latest())))
    }

    /// Whether either clock says that a container of it was running before `time`.
    pub(crate) fn claims_start_before(&self, time: Time) -> bool {
        let is_before =
            |start: NodeTime| start.at_face_value() < time || self.reported.is_some_and(|at| at < time);
        self.created < time && self.first_start.is_some_and(is_before)
    }

    /// Whether a container of it has started, and nothing shows that this was at `time` or later.
    pub fn may_have_started_before(&self, time: Time) -> bool {
        /// The sum below has three times, each cut to the second.
        const ROUNDING: Duration = Duration::from_secs(2);
        // A fast clock makes a start look late. How long the pod waited on its node is right on any clock.
        let waited = self.first_start.zip(self.accepted).map(|(start, accepted)| start.0.since(accepted.0));
        self.claims_start_before(time) || waited.is_some_and(|waited| self.created + waited + ROUNDING < time)
    }

    /// Whether something that its status dates at `time` came after `since`. The report of it must have, too, so a
    /// node's clock cannot make an old event look new.
    pub(crate) fn happened_after(&self, time: NodeTime, since: Time) -> bool {
        // No container starts before its pod exists, so a start that says so shows how far the clock is behind.
        let behind =
            self.first_start.map_or(Duration::ZERO, |start| self.created.since(start.at_face_value()));
        time.at_face_value() + behind > since && self.reported.is_none_or(|reported| reported > since)
    }

    /// A StatefulSet's pod's number.
    pub fn ordinal(&self) -> Option<u32> {
        self.name.rsplit('-').next()?.parse().ok()
    }
}
