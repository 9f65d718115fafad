//! What a plan is made from, and what it can say. The holds and `plan` share these types, and change nothing.

use std::hash::{DefaultHasher, Hash, Hasher};

use super::deploy_cache::DeployCache;
use super::episode::{Confirmed, Intent};
use super::jobs::Jobs;
use super::mounts::Mounts;
use super::rollout_queue::RolloutQueue;
use super::sources::SourceIndex;
use super::spreads::Spreads;
use super::state::WorkloadState;
use super::watch_health::WatchHealth;
use super::workloads::Workloads;
use crate::model::{
    Cause, DeployOwner, Digest, Hold, Key, Pod, Reason, Settings, Time, VerifiedFresh, Wait, WorkloadId,
    purpose,
};
use crate::policy::assess::Assessment;
use crate::policy::freeze::Freeze;
use crate::policy::overrides::NamespacePolicy;
use crate::policy::pacing::Burst;
use crate::policy::remedy::{Order, Write};
use crate::policy::staleness::Verdict;

/// A read-only view of the controller around one workload.
#[derive(Clone, Copy)]
pub(super) struct Context<'a> {
    pub settings: &'a Settings,
    pub key: &'a Key,
    pub watches: &'a WatchHealth,
    pub sources: &'a SourceIndex,
    pub mounts: &'a Mounts,
    pub workloads: &'a Workloads,
    pub deploys: &'a DeployCache,
    pub queue: &'a RolloutQueue,
    pub spreads: &'a Spreads,
    /// What the workload's namespace says, if a watch has shown it.
    pub namespace: Option<&'a NamespacePolicy>,
    /// The freeze of the whole instance.
    pub freeze: &'a Freeze,
    /// The Jobs that lull is about to delete and create again.
    pub jobs: &'a Jobs,
    pub now: Time,
}

/// What lull would do next for a workload, if no hold stood in the way.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Goal {
    ReadPods,
    /// No pod is stale: record that.
    Confirm,
    /// Remove a detached pod whose replacement has come up.
    RemoveSurplus,
    /// Make the first write of a restart.
    Begin,
    /// Make the next write of a restart that goes pod by pod.
    Continue,
    /// Remove an unready stale pod that blocks a StatefulSet's rollout: someone else's, or lull's own.
    Unblock,
    UnblockOwn,
    /// Take back an aborted restart, since the config is again what the running pods have.
    Withdraw,
    /// Nothing: the stale pods are none that a restart would replace.
    LeaveAlone,
}

/// One workload in doubt, with all that a hold may look at.
pub(super) struct Case<'a> {
    pub context: Context<'a>,
    pub state: &'a WorkloadState,
    pub assessment: &'a Assessment<'a>,
    pub goal: Goal,
    /// Empty while the goal is to read the pods.
    pub verdict: &'a Verdict,
    /// The changes on which pods are stale.
    pub causes: Vec<Cause>,
    /// The pods that the goal is about.
    pub targets: Vec<&'a Pod>,
}

impl Case<'_> {
    /// The remedy's next write.
    pub fn write(&self) -> Result<Write, Wait> {
        let Assessment { choice, subscriptions, intervals, .. } = self.assessment;
        (choice.remedy.next)(&Order {
            choice: *choice,
            key: self.context.key,
            scope: &self.context.settings.scope,
            workload: &self.state.workload,
            template_holder: self.state.template_holder(),
            subscriptions,
            intervals,
            verdict: self.verdict,
            targets: &self.targets,
            causes: &self.causes,
            requested: self.assessment.unserved_request().map(|request| request.at),
            last_step: (self.assessment.covering())
                .map(|it| it.restart.progress.map_or(it.restart.at, |(_, at)| at)),
            outlook: self.assessment.outlook.as_ref(),
            in_trouble: self.state.record.trouble.is_some(),
            now: self.context.now,
        })
    }

    pub fn burst(&self) -> Option<Burst> {
        self.state.episode.as_ref()?.burst
    }

    /// The changes, for a message.
    pub fn changes(&self) -> String {
        purpose(&self.causes, self.assessment.requested().is_some())
    }

    /// What the namespace says: as read with the pods, or else as a watch has shown it.
    pub fn namespace(&self) -> Option<&NamespacePolicy> {
        self.state.snapshot().and_then(|snapshot| snapshot.namespace.as_deref()).or(self.context.namespace)
    }
}

#[derive(Debug)]
pub(super) enum Next {
    /// Every pod is fresh. A finding is given if it is to be recorded.
    Fresh(Option<VerifiedFresh>),
    Read(Read),
    Wait(Wait),
    Act(Box<Intent>),
}

#[derive(Debug)]
pub(super) enum Read {
    /// With `reread`, that object is read after the pods. `as_of` asks for earlier lists of them too.
    Pods { reread: Option<WorkloadId>, as_of: Vec<u64> },
    /// `confirmed` says how far the owners before this one have been read.
    Deploy { owner: DeployOwner, confirmed: Option<Confirmed> },
}

/// Something that a hold has found, for `apply` to record or to report.
#[derive(Debug)]
pub(super) enum Finding {
    Warning(Warning),
    /// A deploy has outlasted `--max-hold`.
    Expired(&'static Hold, Warning),
    /// People have yet to be told of the config with this token.
    Unannounced {
        token: Digest,
        reason: Reason,
        message: String,
    },
    /// Reloader's pause period counts from this time.
    PausedSince(Time),
    /// The open restart has replaced every pod, though a doubt remains.
    Replaced,
    /// Every pod is fresh, unless a kubelet reports a restart by this time.
    Provisional(VerifiedFresh, Time),
    /// Such a finding has held, though a later change is in doubt.
    Verified(VerifiedFresh),
}

/// An Event that is sent once in an episode.
#[derive(Debug)]
pub(super) struct Warning {
    pub reason: Reason,
    pub fingerprint: u64,
    pub message: String,
}

impl Warning {
    /// `about` is what makes two warnings the same news.
    pub fn new(reason: Reason, about: impl Hash, message: String) -> Self {
        Self { reason, fingerprint: fingerprint(&(reason, about)), message }
    }
}

pub(super) fn fingerprint(value: &impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// What one hold says. Without a `stop`, the plan goes on to the next hold.
#[derive(Default)]
pub(super) struct Ruling {
    pub stop: Option<Next>,
    pub findings: Vec<Finding>,
}

impl Ruling {
    pub const PASS: Self = Self { stop: None, findings: Vec::new() };

    pub fn wait(wait: impl Into<Option<Wait>>) -> Self {
        Self { stop: wait.into().map(Next::Wait), findings: Vec::new() }
    }

    #[must_use]
    pub fn noting(mut self, finding: impl Into<Option<Finding>>) -> Self {
        self.findings.extend(finding.into());
        self
    }

    #[must_use]
    pub fn warn(self, reason: Reason, about: impl Hash, message: String) -> Self {
        self.noting(Finding::Warning(Warning::new(reason, about, message)))
    }
}
