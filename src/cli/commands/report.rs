//! What the commands say about one workload. These types are also the output of `-o json`.

use std::fmt;

use serde::{Serialize, Serializer};
use strum::Display;

use super::freezable::Frozen;
use super::page::Tone;
pub use crate::model::{Changed, Holding, LastRestart, Moment, Read, Requested};
use crate::model::{Lag, Mode, Name, Time, Trouble, WorkloadId, WorkloadKind, count, is_default};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum State {
    Fresh,
    /// Some pod started before a write of which lull has no history, and none is known to be stale.
    Unknown,
    /// Some pod was reloaded in place without proof that it had the new files.
    Unverified,
    /// Some pod may have read old config, and no restart for that has begun.
    Stale,
    Restarting,
    Reloading,
    /// Its restart has failed, and no correction is on its way.
    Stuck,
    Ignored,
}

impl State {
    pub fn tone(self) -> Tone {
        match self {
            Self::Fresh => Tone::Good,
            Self::Unknown | Self::Unverified | Self::Stale | Self::Restarting | Self::Reloading => Tone::Busy,
            Self::Stuck => Tone::Bad,
            Self::Ignored => Tone::Plain,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub namespace: Name,
    pub kind: WorkloadKind,
    pub name: Name,
    pub instance: Option<String>,
    pub state: State,
    /// Why lull leaves it alone.
    pub ignored: Option<String>,
    /// It has all its pods, available and of its present template.
    pub ready: bool,
    /// `None` for Jobs and CronJobs.
    pub counts: Option<Counts>,
    pub since: Option<Moment>,
    pub hold: Option<Holding>,
    /// From when a restart fails until the workload is fresh and ready again.
    pub failure: Option<Failure>,
    pub request: Option<Requested>,
    /// When a restart under way will have ended its soak, or reached its progress deadline.
    #[serde(skip)]
    pub decided_by: Option<Time>,
    /// The workload, one of its sources or the instance asks for a soak.
    #[serde(skip)]
    pub may_soak: bool,
    /// It is unverified, and lull has yet to end its calls.
    #[serde(skip)]
    pub repeats: bool,
    /// Why its ConfigStatus, if the report rests on that, may be out of date.
    #[serde(skip)]
    pub lag: Option<Lag>,
    /// The changes on which it is behind, or for which it is restarting.
    pub changes: Vec<Changed>,
    /// What `lull approve` would approve.
    pub approval: Option<Approval>,
    pub plan: Option<Plan>,
    pub last_restart: Option<LastRestart>,
    pub sources: Vec<Read>,
    /// Empty if they were not read.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub pods: Vec<PodState>,
    pub problems: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Counts {
    pub desired: usize,
    pub ready: usize,
    pub stale: usize,
    #[serde(skip_serializing_if = "is_default")]
    pub unknown: usize,
    #[serde(skip_serializing_if = "is_default")]
    pub unverified: usize,
    pub total: usize,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure(pub Trouble);

impl Serialize for Failure {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Trouble { since, pod, container, reason } = &self.0;
        serde_json::json!({ "since": Moment(*since), "pod": pod, "container": container, "reason": reason })
            .serialize(serializer)
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Approval {
    pub change: String,
    pub given: bool,
}

/// How and when it is restarted.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Plan {
    pub strategy: Name,
    pub why: String,
    /// It also replaces the pods that the workload's own updates leave alone.
    #[serde(skip)]
    pub evicts_by_name: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub in_place: Option<InPlacePlan>,
    pub mode: Option<Mode>,
    pub window: Option<String>,
    pub after: Vec<String>,
    /// Its own, or else the flag's. A source may ask for another.
    pub soak: Option<String>,
    pub canary: bool,
    /// The namespace's is known only where its mode and window are.
    pub freezes: Vec<Frozen>,
    pub deployed_by: Vec<String>,
    /// The deploy tool that wrote it last.
    pub tool: Option<&'static str>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct InPlacePlan {
    /// As in the annotation.
    pub how: String,
    /// lull may check the files before it calls.
    pub proof: bool,
    /// Why it restarts all the same.
    pub obstacle: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct PodState {
    pub name: Name,
    pub stale: bool,
    /// It is not stale, but started before a write of which lull has no history.
    #[serde(skip_serializing_if = "is_default")]
    pub unknown: bool,
    /// It was reloaded in place without proof that it had the new files. It is also stale until the last repeat.
    #[serde(skip_serializing_if = "is_default")]
    pub unverified: bool,
    /// It was reloaded in place on today's files, with proof.
    #[serde(skip_serializing_if = "is_default")]
    pub reloaded: bool,
    pub ready: bool,
    /// It was made from the present template.
    pub current: bool,
    /// While a change is being dealt with: what shows that this pod is fresh.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub proof: Option<String>,
    pub created: Moment,
}

impl Report {
    pub fn ignored(id: &WorkloadId, why: String) -> Self {
        Self { ignored: Some(why), ..Self::blank(id) }
    }

    pub(super) fn blank(id: &WorkloadId) -> Self {
        Self {
            namespace: id.namespace.clone(),
            kind: id.kind,
            name: id.name.clone(),
            instance: None,
            state: State::Ignored,
            ignored: None,
            ready: false,
            counts: None,
            since: None,
            hold: None,
            failure: None,
            request: None,
            decided_by: None,
            may_soak: false,
            repeats: false,
            lag: None,
            changes: Vec::new(),
            approval: None,
            plan: None,
            last_restart: None,
            sources: Vec::new(),
            pods: Vec::new(),
            problems: Vec::new(),
        }
    }

    /// Whether there is nothing left that lull would do, or wait for.
    pub fn is_done(&self) -> bool {
        matches!(self.state, State::Fresh | State::Unknown | State::Unverified) && self.ready && !self.repeats
    }

    /// What to tell of its unverified pods, if it has any.
    pub fn lack_of_proof(&self) -> Option<String> {
        let unverified = self.counts.map(|counts| counts.unverified).filter(|unverified| *unverified > 0)?;
        Some(format!(
            "{} has {} that lull reloaded without proof of the new files; to be sure, run: lull restart {} -n {}",
            self.id(),
            count(unverified, "pod"),
            self.id().short(),
            self.namespace
        ))
    }

    /// What to tell of its unknown pods, if it has any.
    pub fn doubt(&self) -> Option<String> {
        let unknown = self.counts.map(|counts| counts.unknown).filter(|unknown| *unknown > 0)?;
        Some(format!(
            "{} has {} that started before a write of which lull has no history; to be sure, run: lull restart {} -n {}",
            self.id(),
            count(unknown, "pod"),
            self.id().short(),
            self.namespace
        ))
    }

    pub fn id(&self) -> WorkloadId {
        WorkloadId::new(self.namespace.clone(), self.kind, self.name.clone())
    }
}
