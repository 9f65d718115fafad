//! What goes into the controller and what comes out. The cluster layer and the simulation both speak it.

use std::fmt;
use std::time::Duration;

use serde_json::Value;
use strum::{Display, VariantArray};

use crate::model::{
    Annotations, ConfigStatus, DeployOwner, JobRecord, Ledger, Mount, Name, Notice, Outcome, Pod,
    PodsAtWrite, Posted, Reading, Refused, Source, SourceAnnotations, SourceId, SourceKind, Step, Template,
    Time, Visit, Workload, WorkloadId, WorkloadKind, api_group,
};

/// What a watch is on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Resource {
    Source(SourceKind),
    /// The CSI driver's record of what it has mounted in each pod.
    Mounts,
    Workload(WorkloadKind),
    Namespaces,
    /// Pods that lull has taken out of their ReplicaSet.
    DetachedPods,
    /// This instance's ConfigStatus objects. No decision depends on them.
    Statuses,
}

/// One watch.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct WatchId {
    pub resource: Resource,
    /// `None` is all namespaces.
    pub namespace: Option<Name>,
}

impl WatchId {
    pub fn covers(&self, namespace: &str) -> bool {
        self.namespace.as_deref().is_none_or(|own| own == namespace)
    }
}

/// An object from a watch, decoded.
#[derive(Clone, Debug)]
pub enum Object {
    Source(Box<Source>),
    /// A SecretProviderClass, which has annotations and no data of its own, with the Secrets that the driver makes from it.
    Class(SourceId, SourceAnnotations, Vec<Name>),
    /// A pod's mount of a class, named after its status object.
    Mount(Name, Box<Mount>),
    Workload(Box<Workload>),
    Namespace(Name, Annotations),
    DetachedPod(Name, WorkloadId),
    Status(Box<Posted>),
    /// One that is terminating, by namespace and name. It counts as gone, since on a dead node it may never be.
    StoppingPod(Name, Name),
}

/// What happens on a watch.
#[derive(Clone, Debug)]
pub enum WatchEvent {
    /// It is about to start.
    Added,
    /// A list begins. It may begin again before it ends.
    Listing,
    Listed(Object),
    /// The list is whole: what it did not name is gone.
    Synced,
    Applied(Object),
    Deleted {
        namespace: Name,
        name: Name,
        version: Option<u64>,
    },
    /// It has failed, and was last known to be current at this time. A list follows.
    Behind(Time),
    /// Its namespace has left the scope.
    Removed,
}

/// Joins an answer to its request.
pub type Ticket = u64;

/// Why a call failed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Failure {
    #[error("someone else changed the object first")]
    Conflict,
    #[error("the object is gone")]
    Gone,
    /// A disruption budget forbids an eviction for now.
    #[error("{0}")]
    Blocked(String),
    /// A Job's or CronJob's earlier run has to end first.
    #[error("{0}")]
    Running(String),
    /// RBAC, admission or validation: trying again soon will not help.
    #[error("{0}")]
    Refused(String),
    #[error("{detail}")]
    Unavailable { detail: String, retry_after: Option<Duration> },
    /// It was not sent, since the decision had grown old or lull no longer leads.
    #[error("the decision grew old before it could be carried out")]
    Expired,
}

/// What an inspection found.
#[derive(Clone, Debug, Default)]
pub struct Inspection {
    pub pods: Vec<Pod>,
    /// What they read, for a workload whose template lull has no other way to know.
    pub template: Option<Template>,
    /// The workload as read after the pods, if that was asked for.
    pub workload: Option<Box<Workload>>,
    /// The namespace's annotations, where namespaces are not watched.
    pub namespace: Option<Annotations>,
    /// The API server's words, if it refused that read.
    pub namespace_refused: Option<String>,
    /// One list for each resourceVersion that was asked for.
    pub earlier_pods: Vec<PodsAtWrite>,
}

/// What goes into a pod template to cause a rollout.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Marker {
    Annotation {
        key: &'static str,
        value: String,
    },
    /// The value of the label `lull.dev/config-hash`.
    Label(String),
    Variable {
        container: Name,
        name: String,
        value: String,
    },
}

/// One run of a CronJob.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Run {
    /// The Job's name, which is the same for every attempt at one change.
    pub job: String,
    pub marker: Marker,
    /// A Job that was created in a later second reads today's config.
    pub fresh_after: Time,
    /// lull may read and delete Jobs, not only create them.
    pub manages_jobs: bool,
}

/// One write.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Action {
    /// `target` is the workload, or the Deployment whose template it borrows. `hash` is the hash in the marker.
    Mark {
        target: WorkloadId,
        version: Name,
        marker: Marker,
        hash: Name,
    },
    /// Give `target`'s template the markers of the workload's `stable` revision, or with none take its markers off.
    Unmark {
        target: WorkloadId,
        version: Name,
        stable: Option<Name>,
    },
    /// A JSON merge patch on the workload, if it still has this resourceVersion.
    Merge {
        version: Name,
        patch: Value,
    },
    Pod(Step),
    /// Reload these pods in place, side by side. Each pod's note says afterwards how its visit went.
    Reload(Vec<Visit>),
    /// Read the Job, and check that the API server would accept it again with this marker. Writes nothing.
    CopyJob(Marker),
    /// Delete the Job and create the copy. It can be repeated after any failure.
    ReplaceJob(JobRecord),
    /// Create a Job from the CronJob, as its `concurrencyPolicy` allows.
    RunCronJob(Run),
    /// Take a used approval, request or cause off the workload, if the annotation still has this value.
    ClearAnnotation {
        key: &'static str,
        value: Name,
    },
    /// Give up lull's claim on the template's containers, and keep that on its variables. Changes no pod.
    DisownContainers,
    /// Give the revision that has this marker's hash its cause, for `kubectl rollout history`.
    LabelRevision {
        /// Its name, if the workload's status has shown that. Otherwise it is looked for.
        known: Option<Name>,
        selector: String,
        hash: Name,
        cause: String,
    },
    /// Give a Deployment's `ProgressDeadlineExceeded` another reason, if the Deployment still has this resourceVersion.
    RewordTimeout {
        version: Name,
    },
}

/// What a write gave.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Done {
    /// `kept` is false if admission took the marker out again.
    Marked {
        generation: i64,
        kept: bool,
    },
    /// The Job to create, as JSON.
    Copied(Name),
    /// Nothing was written, since the CronJob has begun a run on today's config by itself.
    AlreadyRun,
    Other,
}

/// One write of a ConfigStatus.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum StatusWrite {
    Put {
        workload: WorkloadId,
        status: Box<ConfigStatus>,
        /// The name and resourceVersion of the one that it replaces.
        over: Option<(Name, Name)>,
        /// It may take the usual name from another instance that seems to be gone.
        may_take_over: bool,
    },
    Delete(Box<Posted>),
}

impl StatusWrite {
    pub fn workload(&self) -> &WorkloadId {
        match self {
            Self::Put { workload, .. } => workload,
            Self::Delete(posted) => &posted.workload,
        }
    }
}

#[derive(Clone, Debug)]
pub enum StatusWritten {
    Posted { posted: Box<Posted>, took_over: bool },
    Deleted(Name),
}

#[derive(Clone, Debug)]
pub enum Input {
    Watch(WatchId, WatchEvent),
    /// This replica leads from now on, and this is the ledger as stored.
    Lead(Box<Ledger>),
    /// It no longer does.
    StandBy,
    Inspected(WorkloadId, Ticket, Result<Inspection, Failure>),
    OwnerRead(DeployOwner, Result<Reading, Failure>),
    /// A Namespace's annotations, or `None` if lull may not read them.
    NamespaceRead(Name, Result<Option<Annotations>, Failure>),
    Acted(WorkloadId, Ticket, Result<Done, Failure>),
    Published(WorkloadId, Result<StatusWritten, Failure>),
    /// All updates taken so far are in the ledger.
    Saved,
    /// The ledger has no room for the whole of these entries.
    NoRoom(Refused),
    /// The API server answers again. It had last done so at this time.
    Reconnected(Time),
    /// The annotations of the instance's Lease, which may have changed.
    Instance(Annotations),
}

/// The kinds of failed write.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, VariantArray)]
#[strum(serialize_all = "kebab-case")]
pub enum WriteFailure {
    Conflict,
    Refused,
    Unavailable,
}

impl WriteFailure {
    /// `None` is a failure that is part of normal work, and is not counted.
    pub(crate) fn of(failure: &Failure) -> Option<Self> {
        match failure {
            Failure::Conflict => Some(Self::Conflict),
            Failure::Refused(_) => Some(Self::Refused),
            Failure::Unavailable { .. } => Some(Self::Unavailable),
            Failure::Gone | Failure::Blocked(_) | Failure::Running(_) | Failure::Expired => None,
        }
    }
}

/// Something to count.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Tally {
    /// With the remedy's name.
    Restart(WorkloadId, Name),
    Ended(Outcome),
    WriteFailed(WorkloadId, WriteFailure),
    HoldExpired(&'static str),
}

#[derive(Clone, Debug)]
pub enum Output {
    /// Read the workload's pods; with `reread`, then also that object.
    Inspect {
        ticket: Ticket,
        workload: Box<Workload>,
        reread: Option<WorkloadId>,
        /// Also list which pods existed as of each of these resourceVersions.
        as_of: Vec<u64>,
        /// The answer may be a moment old, as long as it shows lull's own writes to the pods.
        may_lag: bool,
    },
    ReadOwner(DeployOwner),
    /// Read a Namespace, where those are not watched.
    ReadNamespace(Name),
    /// Write, unless `expires` passes first.
    Act {
        ticket: Ticket,
        workload: WorkloadId,
        uid: Name,
        action: Box<Action>,
        expires: Time,
    },
    Notice(Notice),
    Tally(Tally),
    /// In webhook mode: a source has changed.
    Announce(SourceId),
}

/// The state that metrics and the readiness probe show.
#[derive(Clone, Debug, Default)]
pub struct StatusSnapshot {
    pub leading: bool,
    pub opted_in: usize,
    pub rolling: usize,
    /// Each workload that is stale or may be, with for how long, and what it waits for.
    pub stale: Vec<(WorkloadId, Duration, Option<Name>)>,
    /// Each workload that a restart has broken, with the reason.
    pub stuck: Vec<(WorkloadId, Name)>,
    /// Each watch, with how long it has been behind.
    pub watches: Vec<(WatchId, Option<Duration>)>,
}

/// The plural that the API uses.
impl fmt::Display for Resource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            // Its plural alone may be another kind's too.
            Self::Workload(kind) if kind.operated.is_some() => {
                write!(f, "{}.{}", kind.plural, api_group(kind.api))
            }
            Self::Source(SourceKind::SecretProviderClass) => f.write_str("secretproviderclasses"),
            Self::Source(kind) => write!(f, "{}s", kind.to_string().to_ascii_lowercase()),
            Self::Workload(kind) => f.write_str(kind.plural),
            Self::Mounts => f.write_str("secretproviderclasspodstatuses"),
            Self::Namespaces => f.write_str("namespaces"),
            Self::DetachedPods => f.write_str("pods"),
            Self::Statuses => f.write_str("configstatuses"),
        }
    }
}

impl fmt::Display for WatchId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.namespace {
            Some(namespace) => write!(f, "{} in {namespace}", self.resource),
            None => write!(f, "{}", self.resource),
        }
    }
}
