//! What lull must remember across a restart. These types are the stored format: a field may be added with a
//! default, and none may change its meaning without a new format version.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use strum::{Display, VariantArray};

use super::annotations::Annotations;
use super::common::{Name, is_default};
use super::digest::Digest;
use super::health::Trouble;
use super::history::{ChangeSeq, History, Watermark};
use super::id::{SourceId, WorkloadId};
use super::notice::Cause;
use super::packed_map::PackedMap;
use super::pod::{Pod, PodsAtWrite};
use super::source::SourceAnnotations;
use super::time::Time;
use super::workload::TemplateStamp;

/// A source that some workload follows.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SourceRecord {
    pub history: History,
    #[serde(default, rename = "marks", skip_serializing_if = "is_default")]
    pub annotations: SourceAnnotations,
}

/// Every pod was on the config that lull knew as of `seq`, so earlier changes no longer matter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct VerifiedFresh {
    #[serde(rename = "serial")]
    pub seq: ChangeSeq,
    /// What the workload followed then. The finding says nothing about other sources or keys.
    #[serde(rename = "shape")]
    pub read_set_digest: Digest,
}

/// A workload that is stale, or may be.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pending {
    pub since: Time,
    /// How many pods were stale when they were last read; `None` before that.
    #[serde(default, skip_serializing_if = "is_default")]
    pub stale_pods: Option<usize>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub causes: Vec<Cause>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub held: Option<Held>,
    /// When the wait for Reloader's `pause-period` began.
    #[serde(default, skip_serializing_if = "is_default")]
    pub paused_since: Option<Time>,
    /// The config that people have been told about in `notify` or `approve` mode. An approval quotes it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub announced: Option<Digest>,
    /// The API server has refused the annotation by which a pod is reloaded in place.
    #[serde(default, skip_serializing_if = "is_default")]
    pub untouchable: bool,
}

/// What a pending workload waits for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Held {
    /// The hold's name.
    pub hold: Name,
    pub detail: String,
    pub since: Time,
}

/// How a restart ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display, VariantArray)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Outcome {
    /// The pods are fresh and ready.
    Succeeded,
    /// A new pod fails, or it made no progress within its deadline. It may still succeed.
    Stuck,
    /// A deploy or a further restart took over.
    Superseded,
    /// Someone took the marker off again.
    Reverted,
}

/// A marker that lull put on a template.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Patch {
    pub marker: Name,
    /// The generation that the write made.
    pub generation: i64,
    /// The template without markers.
    pub base: Digest,
}

/// A workload's latest restart.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Restart {
    pub at: Time,
    /// It brings in every change up to this one.
    #[serde(rename = "serial")]
    pub seq: ChangeSeq,
    /// What the workload followed then.
    #[serde(rename = "shape")]
    pub read_set_digest: Digest,
    /// The remedy's name.
    pub method: Name,
    #[serde(default, skip_serializing_if = "is_default")]
    pub causes: Vec<Cause>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub patch: Option<Patch>,
    /// The best progress seen, and when; the deadline counts from there.
    #[serde(default, skip_serializing_if = "is_default")]
    pub progress: Option<(u32, Time)>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub outcome: Option<Outcome>,
    /// It has been stuck, whatever has become of it since.
    #[serde(default, skip_serializing_if = "is_default")]
    pub failed: bool,
    /// Since when all its new pods have been ready.
    #[serde(default, skip_serializing_if = "is_default")]
    pub up_since: Option<Time>,
    /// The template that it restarted, without markers. Another one shows a deploy.
    #[serde(default, skip_serializing_if = "is_default")]
    pub template: Option<Digest>,
    /// The same template, whatever its spelling, for a kind whose controller changes that.
    #[serde(default, skip_serializing_if = "is_default")]
    pub canonical: Option<Digest>,
    /// How often the marker for its changes has been taken off with no sign of who did it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub undone: u32,
    /// Its revision has yet to be given its cause.
    #[serde(default, skip_serializing_if = "is_default")]
    pub unlabelled: bool,
    /// How many pods an operator's object had before it. The object itself may not say how many it wants.
    #[serde(default, skip_serializing_if = "is_default")]
    pub pods: u32,
}

/// The latest `lull restart` of a workload.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Request {
    /// The time in its annotation, which names it. An annotation with no later one is old news.
    pub token: Time,
    /// When lull saw it. Every pod that existed by then is to be replaced.
    pub at: Time,
    /// None of those pods is left.
    #[serde(default, skip_serializing_if = "is_default")]
    pub done: bool,
    /// lull has taken the annotation off again.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cleared: bool,
}

impl Request {
    /// Whether this restart came after it, and so replaces its pods.
    pub fn is_served_by(&self, restart: &Restart) -> bool {
        restart.at > self.at
    }
}

impl Restart {
    /// How many pods have to come back. That ends once it is stuck with none of the old ones left, since the operator
    /// may have come to want fewer.
    pub(crate) fn pods_wanted(&self, pods: &[Pod]) -> u32 {
        let are_new = !pods.is_empty() && pods.iter().all(|pod| pod.created >= self.at.floor());
        if self.is_running() || (self.is_open() && !are_new) { self.pods } else { 0 }
    }

    /// Whether it takes up one of the `--max-concurrent` places.
    pub fn is_running(&self) -> bool {
        self.outcome.is_none()
    }

    /// Whether its pods may yet come up.
    pub fn is_open(&self) -> bool {
        matches!(self.outcome, None | Some(Outcome::Stuck))
    }
}

/// The loop breaker's memory.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Pace {
    /// When the latest restarts began, oldest first.
    pub recent: Vec<Time>,
    /// How many restarts have been spaced out since the loop began.
    #[serde(skip_serializing_if = "is_default")]
    pub spaced: u32,
    /// When a workload that was down was let through without that spacing, oldest first.
    #[serde(skip_serializing_if = "is_default")]
    pub skipped: Vec<Time>,
}

/// What lull knows of a workload beyond the object itself.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct WorkloadRecord {
    pub uid: Name,
    #[serde(rename = "clean", skip_serializing_if = "is_default")]
    pub verified: Option<VerifiedFresh>,
    #[serde(skip_serializing_if = "is_default")]
    pub template: Option<TemplateStamp>,
    /// When that stamp was stored, resourceVersions of different kinds could be compared.
    #[serde(skip_serializing_if = "is_default")]
    pub versions_agree: bool,
    /// The lists that have been read to decide ties. The API server keeps them only for about five minutes.
    #[serde(skip_serializing_if = "is_default")]
    pub earlier_pods: Vec<PodsAtWrite>,
    #[serde(skip_serializing_if = "is_default")]
    pub pending: Option<Box<Pending>>,
    #[serde(skip_serializing_if = "is_default")]
    pub restart: Option<Restart>,
    #[serde(skip_serializing_if = "is_default")]
    pub pace: Pace,
    /// How often a tool has undone a patch of lull's since the last deploy.
    #[serde(skip_serializing_if = "is_default")]
    pub reverts: u32,
    #[serde(skip_serializing_if = "is_default")]
    pub trouble: Option<Trouble>,
    #[serde(skip_serializing_if = "is_default")]
    pub request: Option<Request>,
    /// The template of which some pod was reloaded in place without proof.
    #[serde(skip_serializing_if = "is_default")]
    pub unverified: Option<Digest>,
}

impl WorkloadRecord {
    pub(crate) fn blank(uid: &Name) -> Self {
        Self { uid: uid.clone(), ..Self::default() }
    }

    /// Whether a pod of this template was last found to be reloaded without proof.
    pub(crate) fn is_unverified(&self, template: Digest) -> bool {
        self.unverified == Some(template)
    }

    /// Whether `lull restart` has asked for a restart that has yet to begin.
    pub(crate) fn has_unserved_request(&self) -> bool {
        self.request
            .is_some_and(|it| !it.done && !self.restart.iter().any(|restart| it.is_served_by(restart)))
    }

    /// What a workload that is created again keeps. It is the same one to the loop breaker, and a request that it has
    /// served stays old news.
    pub(crate) fn successor(self, uid: &Name) -> Self {
        let request = self.request.map(|request| Request { done: true, ..request });
        Self { pace: self.pace, request, ..Self::blank(uid) }
    }
}

/// A Job on its way from deletion to creation. It is stored before the deletion, so no crash can lose it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct JobRecord {
    /// The UID of the Job to delete.
    pub uid: Name,
    /// The Job to create, as JSON.
    pub manifest: Name,
}

/// The whole ledger.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Ledger {
    pub sources: PackedMap<SourceId, SourceRecord>,
    pub workloads: BTreeMap<WorkloadId, WorkloadRecord>,
    pub jobs: BTreeMap<WorkloadId, JobRecord>,
    /// Every change up to here is in `sources`. `None` makes today's config the baseline.
    pub watched: Option<Watermark>,
    /// The annotations of the instance's Lease, which may freeze it. They are read with the ledger, not stored in it.
    pub instance: Annotations,
}

/// Entries to write, or with `None` to drop.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Updates {
    pub sources: Vec<(SourceId, Option<SourceRecord>)>,
    pub workloads: Vec<(WorkloadId, Option<WorkloadRecord>)>,
    pub jobs: Vec<(WorkloadId, Option<JobRecord>)>,
}

/// The entries for which the ledger newly has no room.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Refused {
    pub sources: Vec<SourceId>,
    pub workloads: Vec<WorkloadId>,
}

impl Ledger {
    pub fn apply(&mut self, updates: Updates) {
        fn merge<K: Ord, V>(map: &mut BTreeMap<K, V>, entries: Vec<(K, Option<V>)>) {
            for (key, value) in entries {
                match value {
                    Some(value) => map.insert(key, value),
                    None => map.remove(&key),
                };
            }
        }
        for (id, record) in updates.sources {
            match record {
                Some(record) => self.sources.insert(id, record),
                None => self.sources.remove(&id),
            };
        }
        merge(&mut self.workloads, updates.workloads);
        merge(&mut self.jobs, updates.jobs);
    }
}
