//! The kinds of workload, each as one row of data. All that lull does differently for a kind follows from its row.

use std::fmt;
use std::ops::Deref;
use std::sync::OnceLock;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::operated::{OperatedRow, Way};

/// `apps` for `apps/v1`, and nothing for `v1`.
pub fn api_group(api_version: &str) -> &str {
    api_version.split_once('/').map_or("", |(group, _)| group)
}

/// What lull has to know about a kind. Fields of the object are given as JSON pointers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct KindRow {
    /// The kind, followed by its group if another row has the same kind.
    pub name: &'static str,
    /// kubectl's abbreviation.
    pub short_name: &'static str,
    /// `<group>/<version>`.
    pub api: &'static str,
    pub plural: &'static str,
    /// lull watches it without a flag that asks for it.
    pub by_default: bool,
    /// Where the pod template stands under `spec`.
    pub template: &'static str,
    /// The switch under `spec` by which a person stops its controller.
    pub paused: &'static str,
    /// The switch under `status` by which its controller says that it has given up a rollout.
    pub failed: Option<&'static str>,
    /// A `Progressing` condition that is false says the same.
    pub fails_by_condition: bool,
    /// Its rollouts go through Argo's steps, and the last revision that passed them runs until the next one has.
    pub has_steps: bool,
    /// The field manager of a controller that writes the template back in its own spelling.
    pub rewriter: Option<&'static str>,
    /// A remedy that only this kind offers, by name.
    pub own_remedy: Option<&'static str>,
    /// `None` is a kind that runs to completion. It is judged by its own creation, and its pods are never read.
    pub pods: Option<PodsRow>,
    /// Set for a kind whose pods an operator makes, from no template that lull knows.
    pub operated: Option<OperatedRow>,
}

/// How a kind keeps its pods running.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PodsRow {
    /// Where the object says how many pods it wants.
    pub wanted: &'static str,
    /// The fields of `status` that count all its pods, the updated ones and the available ones.
    pub counts: [&'static str; 3],
    /// Its status follows Kubernetes's own rules, so a finished rollout shows that no old pod is left.
    pub exact_status: bool,
    pub parent: Parent,
    /// The label by which its controller tells a pod's revision.
    pub revision_label: &'static str,
    /// An annotation that counts before that label.
    pub revision_annotation: Option<&'static str>,
    pub current_revision: CurrentRevision,
    pub replacement: Replacement,
    /// `maxUnavailable` where the object has none.
    pub default_unavailable: &'static str,
    /// A percentage in `maxUnavailable` is rounded up, not down.
    pub unavailable_rounds_up: bool,
    /// If `spec.triggers` lacks a trigger of this type, a new template replaces no pod.
    pub trigger: Option<&'static str>,
}

/// What owns a workload's pods.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Parent {
    Workload,
    /// A ReplicaSet named `<workload>-<revision>`.
    ReplicaSet,
    /// An object that is named like the revision itself, `<workload>-<number>`.
    Revision,
}

/// Where to learn which revision the present template made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CurrentRevision {
    /// This field of `status` holds it, or the number that ends it.
    Status(&'static str),
    /// It is the latest of the workload's objects of this resource, in `apps/v1`.
    Latest(&'static str),
}

/// What lull can rely on when it replaces pods one by one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Replacement {
    /// A new pod comes once the old one has gone.
    AfterRemoval,
    /// The same, and the controller does nothing further while a pod is unready.
    Ordered,
    /// A pod that is taken out of its ReplicaSet is replaced while it goes on serving.
    Detach,
}

impl KindRow {
    /// What most kinds have in common. A row states only what differs.
    pub const USUAL: Self = Self {
        name: "",
        short_name: "",
        api: "apps/v1",
        plural: "",
        by_default: true,
        template: "/template",
        paused: "/paused",
        failed: None,
        fails_by_condition: false,
        has_steps: false,
        rewriter: None,
        own_remedy: None,
        pods: Some(PodsRow::USUAL),
        operated: None,
    };

    /// The kind as a manifest or an ownerReference has it.
    pub fn api_kind(&self) -> &'static str {
        self.name.split_once('.').map_or(self.name, |(kind, _)| kind)
    }

    /// Whether lull has the right to write its objects.
    pub(crate) fn is_writable(&self) -> bool {
        self.own_remedy != Some("trigger") && self.operated.is_none_or(|row| row.way == Way::AnnotateOwner)
    }

    /// The resource that holds the revisions which `kubectl rollout history` shows.
    pub(crate) fn revisions(&self) -> Option<&'static str> {
        let parent = self.pods.filter(|_| self.api == Self::USUAL.api)?.parent;
        Some(if parent == Parent::ReplicaSet { "replicasets" } else { "controllerrevisions" })
    }
}

impl PodsRow {
    pub const USUAL: Self = Self {
        wanted: "/spec/replicas",
        counts: ["replicas", "updatedReplicas", "availableReplicas"],
        exact_status: true,
        parent: Parent::Workload,
        revision_label: "controller-revision-hash",
        revision_annotation: None,
        current_revision: CurrentRevision::Status("updateRevision"),
        replacement: Replacement::AfterRemoval,
        default_unavailable: "1",
        unavailable_rounds_up: false,
        trigger: None,
    };
}

const BATCH: KindRow = KindRow { api: "batch/v1", paused: "/suspend", pods: None, ..KindRow::USUAL };

/// In the order in which the commands list workloads.
const BUILT_IN: &[KindRow] = &[
    KindRow {
        name: "Deployment",
        short_name: "deploy",
        plural: "deployments",
        pods: Some(PodsRow {
            parent: Parent::ReplicaSet,
            revision_label: "pod-template-hash",
            current_revision: CurrentRevision::Latest("replicasets"),
            replacement: Replacement::Detach,
            ..PodsRow::USUAL
        }),
        ..KindRow::USUAL
    },
    KindRow {
        name: "StatefulSet",
        short_name: "sts",
        plural: "statefulsets",
        pods: Some(PodsRow { replacement: Replacement::Ordered, ..PodsRow::USUAL }),
        ..KindRow::USUAL
    },
    KindRow {
        name: "DaemonSet",
        short_name: "ds",
        plural: "daemonsets",
        pods: Some(PodsRow {
            wanted: "/status/desiredNumberScheduled",
            counts: ["currentNumberScheduled", "updatedNumberScheduled", "numberAvailable"],
            current_revision: CurrentRevision::Latest("controllerrevisions"),
            unavailable_rounds_up: true,
            ..PodsRow::USUAL
        }),
        ..KindRow::USUAL
    },
    KindRow { name: "Job", short_name: "job", plural: "jobs", own_remedy: Some("recreate"), ..BATCH },
    KindRow {
        name: "CronJob",
        short_name: "cj",
        plural: "cronjobs",
        template: "/jobTemplate/spec/template",
        own_remedy: Some("trigger"),
        ..BATCH
    },
    KindRow {
        name: "Rollout",
        short_name: "ro",
        api: "argoproj.io/v1alpha1",
        plural: "rollouts",
        by_default: false,
        failed: Some("/abort"),
        has_steps: true,
        rewriter: Some("rollouts-controller"),
        own_remedy: Some("restart-at"),
        pods: Some(PodsRow {
            exact_status: false,
            parent: Parent::ReplicaSet,
            revision_label: "rollouts-pod-template-hash",
            current_revision: CurrentRevision::Status("currentPodHash"),
            replacement: Replacement::Ordered,
            default_unavailable: "25%",
            ..PodsRow::USUAL
        }),
        ..KindRow::USUAL
    },
    KindRow {
        name: "DeploymentConfig",
        short_name: "dc",
        api: "apps.openshift.io/v1",
        plural: "deploymentconfigs",
        fails_by_condition: true,
        pods: Some(PodsRow {
            exact_status: false,
            parent: Parent::Revision,
            revision_label: "deployment",
            revision_annotation: Some("openshift.io/deployment.name"),
            current_revision: CurrentRevision::Status("latestVersion"),
            trigger: Some("ConfigChange"),
            ..PodsRow::USUAL
        }),
        ..KindRow::USUAL
    },
];

/// The rows that were registered at start. A row is never changed or removed.
static REGISTERED: [OnceLock<KindRow>; WorkloadKind::ROOM] = [const { OnceLock::new() }; WorkloadKind::ROOM];

/// A kind, as the position of its row. It dereferences to that row. The default sorts before all others.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct WorkloadKind(usize);

impl WorkloadKind {
    /// How many kinds can be registered.
    pub const ROOM: usize = 64;
    pub const DEPLOYMENT: Self = Self::built_in("Deployment");
    pub const JOB: Self = Self::built_in("Job");
    pub const ROLLOUT: Self = Self::built_in("Rollout");
    pub const DEPLOYMENT_CONFIG: Self = Self::built_in("DeploymentConfig");

    /// For constants only, where a name that has no row fails the build.
    const fn built_in(name: &str) -> Self {
        let mut index = 0;
        while !BUILT_IN[index].name.eq_ignore_ascii_case(name) {
            index += 1;
        }
        Self(index)
    }

    /// Adds a kind that is not compiled in. `None` means that another row has its name, or that there is no room.
    pub fn register(row: KindRow) -> Option<Self> {
        if Self::from_name(row.name).is_none() {
            REGISTERED.iter().find(|place| place.get_or_init(|| row).name == row.name)?;
        }
        Self::from_name(row.name).filter(|kind| **kind == row)
    }

    pub(super) fn is_built_in(name: &str) -> bool {
        BUILT_IN.iter().any(|row| row.name.eq_ignore_ascii_case(name))
    }

    pub fn all() -> impl Iterator<Item = Self> {
        (0..BUILT_IN.len() + REGISTERED.iter().map_while(OnceLock::get).count()).map(Self)
    }

    pub fn from_name(name: &str) -> Option<Self> {
        Self::all().find(|kind| kind.name == name)
    }

    /// The kind of an object or an ownerReference, in any version.
    pub fn of(api_version: &str, kind: &str) -> Option<Self> {
        Self::all().find(|it| it.api_kind() == kind && api_group(it.api) == api_group(api_version))
    }

    /// Reads a kind as kubectl does: any case, singular, plural or short, with or without its group.
    pub fn parse(text: &str) -> Option<Self> {
        let (text, group) = text.split_once('.').unwrap_or((text, ""));
        let is_text = |name: &&str| !name.is_empty() && name.eq_ignore_ascii_case(text);
        let named =
            || Self::all().filter(|kind| [kind.api_kind(), kind.plural, kind.short_name].iter().any(is_text));
        let is_in_group = |kind: &Self| {
            // A version may stand before the group.
            [group, group.split_once('.').map_or(group, |(_, rest)| rest)].contains(&api_group(kind.api))
        };
        // A group with a dot is a custom resource's, and must not fall back on a kind of the same name in `apps`.
        named().find(is_in_group).or_else(|| named().find(|_| !group.contains('.')))
    }

    pub(crate) fn replaces(self, how: Replacement) -> bool {
        self.pods.is_some_and(|pods| pods.replacement == how)
    }
}

impl Deref for WorkloadKind {
    type Target = KindRow;

    fn deref(&self) -> &KindRow {
        let registered = || REGISTERED.get(self.0 - BUILT_IN.len())?.get();
        BUILT_IN.get(self.0).or_else(registered).unwrap_or(&KindRow::USUAL)
    }
}

impl fmt::Display for WorkloadKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name)
    }
}

impl fmt::Debug for WorkloadKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name)
    }
}

impl Serialize for WorkloadKind {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name)
    }
}

impl<'de> Deserialize<'de> for WorkloadKind {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::from_name(&String::deserialize(deserializer)?).ok_or_else(|| de::Error::custom("unknown kind"))
    }
}
