//! A workload of any kind, cut down to what decisions need.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use strum::{Display, IntoStaticStr};

use super::annotations::Annotations;
use super::common::{Name, is_default};
use super::digest::Digest;
use super::id::{SourceKind, WorkloadId};
use super::owner::{DeployOwner, Provenance};
use super::pod::Pod;
use super::settings::Settings;
use super::template::{Reference, Template};
use super::time::Time;

/// The pod-template annotation or label that causes a rollout.
pub const CONFIG_HASH: &str = "lull.dev/config-hash";
/// Reloader's pod-template annotation.
pub const LAST_RELOADED_FROM: &str = "reloader.stakater.com/last-reloaded-from";
/// The annotation that `kubectl rollout history` shows, and how those of lull's revisions begin.
pub const CHANGE_CAUSE: &str = "kubernetes.io/change-cause";
pub const OWN_CAUSE: &str = "lull: restart for ";
/// How the names of Reloader's environment variables begin.
pub const MARKER_VARIABLE_PREFIX: &str = "STAKATER_";

/// When a template was written, in resourceVersions: the evidence that decides a tie.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct TemplateStamp {
    pub digest: Digest,
    pub written: Time,
    /// The workload's generation when the template was first seen.
    pub generation: i64,
    /// The resourceVersion at which it was first seen.
    #[serde(skip_serializing_if = "is_default")]
    pub version: Option<u64>,
    /// That is the very write that made it.
    #[serde(skip_serializing_if = "is_default")]
    pub exact: bool,
    /// It came in the middle of a rollout, so it may have brought back an older revision whose pods were still there.
    #[serde(skip_serializing_if = "is_default")]
    pub revived: bool,
}

impl TemplateStamp {
    /// `exact` says that this sighting is the very write that made the template.
    pub(crate) fn of(workload: &Workload, exact: bool) -> Self {
        let Workload { template: Template { digest, written, .. }, generation, .. } = *workload;
        Self { digest, written, generation, version: workload.sequence(), exact, revived: false }
    }
}

/// How a workload's controller replaces pods.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UpdateStyle {
    /// The bounds are in pods, already resolved against the replicas.
    Rolling {
        surge: u32,
        unavailable: u32,
    },
    Recreate,
    /// A new template replaces no pod.
    OnDelete,
}

/// Which other pods a workload's controller waits for when it replaces one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sequence {
    /// Only their number counts.
    Any,
    /// An `OrderedReady` StatefulSet creates no pod while one before it is missing or unready.
    Strict,
    /// A `Parallel` StatefulSet with no `maxUnavailable` waits only for the pods of higher ordinals.
    Downwards,
}

/// What a workload asks of its controller.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Spec {
    pub replicas: u32,
    pub style: UpdateStyle,
    /// A StatefulSet's first ordinal.
    pub first_ordinal: u32,
    /// How many of a StatefulSet's first pods a new template leaves alone.
    pub partition: u32,
    pub sequence: Sequence,
    pub min_ready: Duration,
    pub progress_deadline: Option<Duration>,
    /// `paused`, or a Job's or CronJob's `suspend`.
    pub paused: bool,
    /// The pods' label selector, in the API's text form.
    pub selector: String,
    /// An Argo Rollout's `restartAt`, or the time in the annotation that asks an operator for a restart.
    pub restart_at: Option<Time>,
    /// The Deployment whose template an Argo Rollout borrows.
    pub template_from: Option<Name>,
}

/// What a workload's controller last reported.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Status {
    pub observed: i64,
    /// The borrowed Deployment's generation that an Argo Rollout has seen.
    pub observed_template: Option<i64>,
    pub total: u32,
    pub updated: u32,
    pub available: u32,
    /// The current revision, for kinds that name it.
    pub revision: Option<Name>,
    /// The API server refuses its new pods, as when a quota is used up.
    pub pods_refused: bool,
    /// The ReplicaSet that a Deployment is rolling out for lull's marker, unless that has a cause of its own.
    pub marked_set: Option<Name>,
    /// It is a Deployment that its controller has marked `ProgressDeadlineExceeded`.
    pub timed_out: bool,
    /// What its rollout waits for on purpose.
    pub waiting: Option<Pause>,
    /// The last revision of an Argo Rollout that has passed its steps.
    pub stable: Option<Name>,
    /// The `restartAt` that an Argo Rollout's controller is done with.
    pub restarted_at: Option<Time>,
    /// An Argo Rollout or a DeploymentConfig has given up its current revision, and gone back to the pods of the one before.
    pub aborted: bool,
    /// How many pods an operator's object asks for, if it says.
    pub declared: Option<u32>,
    /// Its operator says that it is at work on the pods, or has yet to see its spec.
    pub busy: bool,
}

impl Status {
    /// Whether its current revision has yet to pass its steps.
    pub(crate) fn is_unpromoted(&self) -> bool {
        self.stable.is_some() && self.stable != self.revision
    }

    /// Whether a pod that it has, of whichever revision, does not count as available.
    pub(crate) fn has_unavailable_pods(&self) -> bool {
        self.available < self.total
    }
}

/// What a rollout that is well can stand still for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display)]
pub enum Pause {
    #[strum(to_string = "its rollout waits for a person to promote it")]
    Person,
    #[strum(to_string = "its rollout waits for a pause to end")]
    Timer,
    #[strum(to_string = "its rollout waits for an analysis")]
    Analysis,
    #[strum(to_string = "its old pods are kept until the scale-down delay is over")]
    ScaleDown,
}

/// Why a workload's template must not be touched.
#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr)]
pub enum Fragility {
    #[strum(to_string = "Terraform would see a template change as drift")]
    Terraform,
    #[strum(to_string = "kapp would undo a template change at its next deploy")]
    Kapp,
    #[strum(to_string = "an operator owns the workload")]
    Operator,
    #[strum(
        to_string = "its deploy tool may delete template annotations, and its selector rules out a label"
    )]
    EmptyAnnotations,
    #[strum(to_string = "Argo CD replaces the whole workload at each sync")]
    Replaced,
}

/// Why a workload is left alone whatever its annotations say.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display)]
pub enum Exemption {
    /// It is still followed, and never restarted unasked, if its target opts in to config that Flagger does not track.
    #[strum(to_string = "it is a Flagger primary, which Flagger restarts itself")]
    Flagger,
    #[strum(to_string = "it is a run of a CronJob")]
    CronJobRun,
    #[strum(to_string = "it is being deleted")]
    Deleting,
    #[strum(to_string = "its owner is of a kind that lull restarts, so the opt-in belongs on that owner")]
    Operated,
    #[strum(to_string = "it is in no namespace")]
    ClusterScoped,
}

/// One sighting of a workload.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Workload {
    pub id: WorkloadId,
    pub uid: Name,
    /// The resourceVersion, as the API server gave it.
    pub version: Name,
    pub generation: i64,
    pub created: Time,
    pub annotations: Annotations,
    pub provenance: Provenance,
    pub fragility: Option<Fragility>,
    pub exemption: Option<Exemption>,
    pub template: Template,
    pub spec: Spec,
    pub status: Status,
}

impl Workload {
    /// Whether it is a Job or CronJob whose pods mount a SecretProviderClass. The Secrets that the driver syncs from
    /// that exist only while a run does.
    pub(crate) fn mounts_for_each_run(&self) -> bool {
        let is_class = |it: &Reference| it.kind == SourceKind::SecretProviderClass;
        self.id.kind.pods.is_none() && self.template.references.iter().any(is_class)
    }

    /// The resourceVersion as a number, where it is one.
    pub fn sequence(&self) -> Option<u64> {
        self.version.parse().ok()
    }

    /// Whether this sighting is later than another of the same object. If nobody can tell, it is taken to be.
    pub(crate) fn is_newer_than(&self, other: &Self) -> bool {
        self.sequence().is_none_or(|own| Some(own) > other.sequence())
    }

    /// Gives an Argo Rollout the template of the Deployment that it refers to.
    pub fn borrow_template(&mut self, lender: &Self) {
        (self.template, self.generation, self.fragility) =
            (lender.template.clone(), lender.generation, lender.fragility);
        self.status.observed = self.status.observed_template.unwrap_or(lender.generation);
        if self.spec.selector.is_empty() {
            self.spec.selector.clone_from(&lender.spec.selector);
        }
    }

    /// Takes the counts of an operator's object from its pods. It wants `at_least` that many, whatever it says.
    pub fn count_pods(&mut self, pods: &[Pod], at_least: u32) {
        if self.id.kind.operated.is_some() {
            let live = || pods.iter().filter(|pod| !pod.terminating);
            let [total, ready] = [live().count(), live().filter(|pod| pod.ready_since.is_some()).count()]
                .map(|count| count.try_into().unwrap_or(u32::MAX));
            (self.status.total, self.status.updated, self.status.available) = (total, total, ready);
            self.spec.replicas = self.status.declared.unwrap_or(0).max(total).max(at_least);
        }
    }

    /// Keeps what the pods have shown of an earlier sighting.
    pub(crate) fn keep_survey(&mut self, old: &Self) {
        self.template = Template { base: self.template.base, ..old.template.clone() };
        if self.id.kind.operated.is_some() {
            let Status { total, updated, available, .. } = old.status;
            (self.status.total, self.status.updated, self.status.available) = (total, updated, available);
            self.spec.replicas = self.spec.replicas.max(old.spec.replicas);
        }
    }

    /// Whether Helm alone owns it. `helm upgrade --force` drops lull's marker without meaning to fight over it.
    pub(crate) fn is_only_helms(&self) -> bool {
        matches!(*self.provenance.owners, [DeployOwner::Helm(_)])
    }

    /// Whether its own updates leave this pod alone: under `OnDelete`, or below a partition.
    pub(crate) fn pins(&self, pod: &Pod) -> bool {
        let Spec { style, partition, first_ordinal, .. } = self.spec;
        let below = |ordinal: u32| partition > 0 && ordinal < first_ordinal.saturating_add(partition);
        style == UpdateStyle::OnDelete || pod.ordinal().is_some_and(below)
    }

    /// How long a rollout may go without progress.
    pub(crate) fn progress_deadline(&self, settings: &Settings) -> Duration {
        self.spec.progress_deadline.unwrap_or(settings.progress_deadline)
    }

    /// Whether it has as many available pods as it wants.
    pub fn is_available(&self) -> bool {
        self.status.available >= self.spec.replicas
    }

    /// Whether it has pods of an earlier template.
    pub(crate) fn has_old_pods(&self) -> bool {
        self.status.updated < self.status.total
    }

    /// Whether it wants pods and has none available.
    pub(crate) fn is_down(&self) -> bool {
        self.spec.replicas > 0 && self.status.available == 0
    }

    /// Whether a finished rollout shows that every pod is of the present template. The counts of other kinds are less
    /// strict about old pods.
    pub fn rollouts_replace_every_pod(&self) -> bool {
        self.id.kind.pods.is_some_and(|pods| pods.exact_status)
            && self.spec.partition == 0
            && self.spec.style != UpdateStyle::OnDelete
    }

    /// Whether its controller has seen `generation` and has finished with it.
    pub fn has_rolled_out(&self, generation: i64) -> bool {
        let Self { spec, status, .. } = self;
        let expected = match spec.style {
            UpdateStyle::OnDelete => 0,
            _ => spec.replicas.saturating_sub(spec.partition),
        };
        status.observed >= generation
            && status.updated >= expected
            && status.total <= spec.replicas
            && !status.is_unpromoted()
            && self.is_available()
    }
}
