//! An episode lasts from the change that puts a workload in doubt until every pod is fresh. None of it is stored.
//!
//! ```text
//!                 +------------- a hold -------------+
//!                 v                                  |
//! (fresh) --> Waiting --> ReadingPods --> Checking --+--> Writing --> Waiting ... --> (fresh)
//!                              |                             |
//!                              +-------> BackingOff <--------+
//! ```

use std::time::Duration;

use super::retry::Attempts;
use crate::model::{
    ChangeSeq, DeployOwner, Pod, PodsAtWrite, Restart, Status, TemplateStamp, Time, VerifiedFresh, Wait,
    WaitsFor, Way, Workload,
};
use crate::policy::assess::Assessment;
use crate::policy::overrides::NamespacePolicy;
use crate::policy::pacing::Burst;
use crate::policy::remedy::Replacer;
use crate::protocol::{Action, Ticket};

const FAILED_FOR: Duration = Duration::from_secs(120);

/// What the controller is doing about a workload.
#[derive(Clone, Debug)]
pub(super) enum Phase {
    /// No request is out. Pods that were read before the wait began still explain it, but no write may rest on them.
    Waiting(Option<PodSnapshot>),
    ReadingPods(Ticket, Basis),
    /// The pods have been read since the last wait. Once its deploy tools have been too, lull may write.
    Checking(PodSnapshot, Confirmed),
    Writing(Ticket, Box<Intent>),
    /// The last request failed.
    BackingOff(Wait),
}

impl Default for Phase {
    fn default() -> Self {
        Self::Waiting(None)
    }
}

impl Phase {
    pub fn snapshot(&self) -> Option<&PodSnapshot> {
        match self {
            Self::Waiting(Some(snapshot)) | Self::Checking(snapshot, _) => Some(snapshot),
            _ => None,
        }
    }

    /// The request whose answer it waits for.
    pub fn ticket(&self) -> Option<Ticket> {
        match self {
            Self::ReadingPods(ticket, _) | Self::Writing(ticket, _) => Some(*ticket),
            _ => None,
        }
    }
}

/// What was true when the pods were asked for.
#[derive(Clone, Debug)]
pub(super) struct Basis {
    pub at: Time,
    pub seq: ChangeSeq,
    /// The open request by `lull restart`.
    pub requested: Option<Time>,
    pub stamp: TemplateStamp,
    pub status: Status,
    pub generation: i64,
    /// They come from a watch, and so cannot show that no stale pod is left.
    pub may_lag: bool,
}

impl Basis {
    /// Whether a change or a request has come since, so that the list may lack a pod which is stale by it.
    pub fn is_overtaken(&self, assessment: &Assessment<'_>) -> bool {
        self.seq < assessment.latest || self.requested < assessment.requested()
    }
}

/// What came with a workload's pods.
pub(super) struct Inspected {
    pub pods: Vec<Pod>,
    /// What the namespace says where no watch gives that, or why lull may not read it.
    pub namespace: Option<NamespacePolicy>,
    pub namespace_refused: Option<String>,
    pub earlier_pods: Vec<PodsAtWrite>,
}

/// A workload's pods, as last read.
#[derive(Clone, Debug)]
pub(super) struct PodSnapshot {
    pub basis: Basis,
    pub pods: Vec<Pod>,
    /// What the namespace says, where no watch gives that.
    pub namespace: Option<Box<NamespacePolicy>>,
    pub at: Time,
    /// What the workload has waited for since.
    pub waits_for: WaitsFor,
}

impl PodSnapshot {
    /// When a waiting workload's pods are read again. Most of what happens to pods shows in the workload's status,
    /// so unless lull is replacing them itself, they are hardly polled.
    pub fn expiry(&self, workload: &Workload, assessment: &Assessment<'_>) -> Time {
        let progress = assessment.progress.as_ref();
        let evicting = assessment.has_detached
            || progress.is_some_and(|it| it.restart.is_open() && it.remedy.replacer == Replacer::Lull);
        let stepped = progress.and_then(|it| it.restart.progress).map(|(_, at)| self.at.since(at));
        let moved = (&self.basis.status, self.basis.generation) != (&workload.status, workload.generation);
        // A pod that has been failing for this long will not recover without that showing in the status.
        let has_failed = assessment.covering().is_some_and(|it| !it.restart.is_running())
            && assessment
                .trouble
                .as_ref()
                .is_some_and(|it| it.pod.is_some() && it.since + FAILED_FOR <= self.at);
        self.at
            + Duration::from_millis(match self.waits_for {
                _ if moved && (evicting || workload.has_rolled_out(workload.generation)) => 100,
                _ if moved || (evicting && stepped.is_some_and(|ago| ago < Duration::from_secs(60))) => 1_000,
                WaitsFor::Pods if has_failed => 300_000,
                _ if evicting => 10_000,
                WaitsFor::Pods => 15_000,
                // Nothing on an operator's object need show that a person has replaced its pods.
                _ if workload.id.kind.operated.is_some_and(|row| row.way == Way::Report) => 30_000,
                // Such a wait can last for days, and without a watch on namespaces each read is two requests.
                WaitsFor::Annotation if self.namespace.is_some() => 900_000,
                _ => 300_000,
            })
    }
}

/// The deploy owners that have been read since the pods, each after the one before.
#[derive(Clone, Debug)]
pub(super) struct Confirmed {
    pub owners: Vec<DeployOwner>,
    /// The next owner's reading counts only if it was asked for after this ticket.
    pub after: Ticket,
}

/// A write, and what it is for.
#[derive(Clone, Debug)]
pub(super) struct Intent {
    pub action: Action,
    /// The restart that begins if it succeeds, with its Event's text.
    pub begins: Option<(Restart, String)>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Episode {
    pub phase: Phase,
    pub burst: Option<Burst>,
    /// The latest change that has been counted into a burst.
    pub noticed: ChangeSeq,
    /// A finding that every pod is fresh, and the time by which a kubelet's report could overturn it.
    pub provisional: Option<(VerifiedFresh, Time)>,
    pub attempts: Attempts,
    /// The last write met a conflict, so the workload is read again with its pods.
    pub needs_reread: bool,
    /// A restart whose write got no answer. It counts once its marker shows in the template.
    pub unanswered: Option<(Restart, String)>,
    /// Fingerprints of the warnings that have had their Event, the latest first.
    pub told: Vec<u64>,
}

impl Episode {
    /// Whether a restart may have begun that is not on record yet.
    pub fn is_beginning(&self) -> bool {
        self.unanswered.is_some()
            || matches!(&self.phase, Phase::Writing(_, intent) if intent.begins.is_some())
    }
}
