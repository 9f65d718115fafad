//! Kinds whose pods an operator makes. lull knows no template of theirs, so the pods say what they read and how many
//! there are.

use serde::{Deserialize, Serialize};
use strum::IntoStaticStr;

/// How such a kind's pods are replaced. Each is the name of a remedy.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, IntoStaticStr)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Way {
    Evict,
    Report,
    AnnotateOwner,
    AnnotatePod,
    LabelPod,
}

/// What a kind's row says beyond the usual.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OperatedRow {
    pub way: Way,
    /// The annotation or label that asks the operator, with its value if it goes on a pod.
    pub key: &'static str,
    pub value: &'static str,
    pub habits: &'static Habits,
}

/// What lull knows of an operator's objects. Fields are JSON pointers from the object's root.
#[derive(Debug, PartialEq, Eq)]
pub struct Habits {
    pub group: &'static str,
    pub kind: &'static str,
    /// kubectl's abbreviation.
    pub short_name: &'static str,
    pub selector: PodSelector,
    /// The resources in `apps/v1` that may stand between the object and its pods.
    pub via: &'static [&'static str],
    /// How many pods it wants. A `*` stands for each item of a list, and their numbers are added.
    pub wanted: &'static str,
    /// An annotation that, with this value, makes it want none.
    pub asleep: Option<(&'static str, &'static str)>,
    /// How many of them may be replaced at once, and the same where the object does not say.
    pub unavailable: Option<&'static str>,
    pub default_unavailable: &'static str,
    /// The switch by which a person stops its updates.
    pub paused: &'static str,
    /// Like a StatefulSet's, its controller does nothing while a pod is unready, unless its pods are `Parallel`.
    pub is_ordered: bool,
    /// How `status.phase` begins while the operator is replacing pods.
    pub busy: &'static [&'static str],
    /// How the names or paths of the operator's own mounts begin. It reloads those, or restarts for them, by itself.
    pub own_mounts: &'static [&'static str],
}

/// What narrows a list of pods. Their owners decide which are the object's.
#[derive(Debug, PartialEq, Eq)]
pub enum PodSelector {
    None,
    /// `spec.selector`.
    Spec,
    /// This label has the object's name.
    Name(&'static str),
}

impl Habits {
    /// What is taken for granted of a kind that lull does not know.
    pub const UNKNOWN: Self = Self {
        group: "",
        kind: "",
        short_name: "",
        selector: PodSelector::None,
        via: &["statefulsets", "daemonsets", "deployments"],
        wanted: "/spec/replicas",
        asleep: None,
        unavailable: None,
        default_unavailable: "1",
        paused: "/spec/paused",
        is_ordered: false,
        busy: &[],
        own_mounts: &[],
    };

    pub(super) fn of(group: &str, kind: &str) -> &'static Self {
        KNOWN.iter().find(|it| (it.group, it.kind) == (group, kind)).unwrap_or(&Self::UNKNOWN)
    }
}

const DIRECT: Habits = Habits { selector: PodSelector::Spec, via: &[], ..Habits::UNKNOWN };

const KNOWN: &[Habits] = &[
    Habits {
        group: "postgresql.cnpg.io",
        kind: "Cluster",
        selector: PodSelector::Name("cnpg.io/cluster"),
        wanted: "/spec/instances",
        asleep: Some(("cnpg.io/hibernation", "on")),
        busy: &["Upgrading", "Switchover", "Failing over", "Primary instance is being restarted"],
        ..DIRECT
    },
    Habits {
        group: "core.strimzi.io",
        kind: "StrimziPodSet",
        short_name: "sps",
        wanted: "/status/pods",
        // Strimzi looks for the annotation every two minutes, and then rolls the pods that have it one by one.
        default_unavailable: "100%",
        own_mounts: &["/opt/kafka/"],
        ..DIRECT
    },
    Habits {
        group: "elasticsearch.k8s.elastic.co",
        kind: "Elasticsearch",
        short_name: "es",
        selector: PodSelector::Name("elasticsearch.k8s.elastic.co/cluster-name"),
        via: &["statefulsets"],
        wanted: "/spec/nodeSets/*/count",
        busy: &["ApplyingChanges", "MigratingData"],
        // One of these lists the master pods' addresses, so following it would make each restart cause the next.
        own_mounts: &["elastic-internal-", "/mnt/elastic-internal/", "file-settings"],
        ..DIRECT
    },
    Habits {
        group: "apps.kruise.io",
        kind: "CloneSet",
        short_name: "clone",
        unavailable: Some("/spec/updateStrategy/maxUnavailable"),
        default_unavailable: "20%",
        paused: "/spec/updateStrategy/paused",
        ..DIRECT
    },
    Habits {
        group: "apps.kruise.io",
        kind: "StatefulSet",
        short_name: "asts",
        unavailable: Some("/spec/updateStrategy/rollingUpdate/maxUnavailable"),
        paused: "/spec/updateStrategy/rollingUpdate/paused",
        is_ordered: true,
        ..DIRECT
    },
];
