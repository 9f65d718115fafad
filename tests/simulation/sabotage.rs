//! Ways to break the rule from outside, by lying to the controller. They show that the simulation can fail.

use std::time::Duration;

use lull::model::{Activity, Ledger, NodeTime, Reading, Stage};
use lull::protocol::{Input, Resource, WatchEvent};

#[derive(Clone, Copy, Debug)]
pub enum Sabotage {
    /// A pod seems to have read its config at its creation and never since.
    HideContainerStarts,
    /// A pod created in the second of a change seems younger than it.
    CallTiesFresh,
    /// Pods that are on their way out seem to be of the current revision.
    IgnoreRevisions,
    CallOwnersIdle,
    /// A deploy that waits for health seems to be writing still.
    CallOwnersWriting,
    DropLedger,
    HideReleasedPods,
}

impl Sabotage {
    pub fn tamper(self, input: &mut Input) {
        match (self, input) {
            (_, Input::Inspected(_, _, Ok(inspection))) => match self {
                Self::HideContainerStarts => inspection.pods.iter_mut().for_each(|pod| {
                    (pod.last_start, pod.reported) = (Some(NodeTime(pod.created)), Some(pod.created))
                }),
                Self::CallTiesFresh => inspection
                    .pods
                    .iter_mut()
                    .for_each(|pod| pod.created = pod.created + Duration::from_secs(1)),
                Self::IgnoreRevisions => inspection.pods.iter_mut().for_each(|pod| pod.current = true),
                Self::HideReleasedPods => inspection.pods.retain(|pod| pod.detached.is_none()),
                Self::CallOwnersIdle | Self::CallOwnersWriting | Self::DropLedger => {}
            },
            (Self::CallOwnersIdle, Input::OwnerRead(_, Ok(reading))) => reading.activity = Activity::Idle,
            (
                Self::CallOwnersWriting,
                Input::OwnerRead(_, Ok(Reading { activity: Activity::Busy(operation), .. })),
            ) if operation.stage == Stage::Opaque => operation.stage = Stage::Writing,
            (Self::DropLedger, Input::Lead(ledger)) => **ledger = Ledger::default(),
            (
                Self::HideReleasedPods,
                Input::Watch(feed, event @ (WatchEvent::Applied(_) | WatchEvent::Listed(_))),
            ) if feed.resource == Resource::DetachedPods => {
                *event = WatchEvent::Synced;
            }
            _ => {}
        }
    }
}
