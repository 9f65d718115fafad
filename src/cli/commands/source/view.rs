//! What the commands say about one source. These types are also the output of `-o json`.

use std::fmt;

use serde::Serialize;
use strum::Display;

use super::super::report::{Holding, Moment, State};
use crate::cluster::decode::reader::Access;
use crate::model::{Name, SourceId, count, is_default};

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct SourceView {
    #[serde(flatten)]
    pub id: SourceId,
    /// `--key`.
    pub key: Option<Name>,
    /// `None` if the user may not get it.
    pub exists: Option<bool>,
    pub last_write: Option<LastWrite>,
    /// The instance whose history of it was used.
    pub instance: Option<String>,
    pub state: State,
    pub counts: Tally,
    pub owners: Vec<Group>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct LastWrite {
    pub at: Moment,
    pub writer: Name,
}

/// The readers that one object owns. A pod without an owner is its own group.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Group {
    pub kind: String,
    pub name: String,
    pub state: State,
    pub counts: Tally,
    pub on_change: Effect,
    /// What lull is waiting for at present.
    pub hold: Option<Holding>,
    /// Why its restart is stuck, if it is.
    pub stuck: Option<String>,
    pub pods: Vec<ReaderState>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct ReaderState {
    pub name: Name,
    pub state: State,
    pub why: String,
    pub terminating: bool,
    pub created: Moment,
    pub reads: Vec<Access>,
    /// The command that replaces it, unless it is fresh or on its way out.
    pub replace: Option<String>,
}

/// What lull would do to a group if the source changed now.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Effect {
    pub action: Action,
    pub detail: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Action {
    Restart,
    Reload,
    Wait,
    Nothing,
    /// lull's ledger could not be read.
    Unknown,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Tally {
    pub total: usize,
    pub stale: usize,
    pub unknown: usize,
    #[serde(skip_serializing_if = "is_default")]
    pub unverified: usize,
}

impl Tally {
    pub fn of<'a>(pods: impl IntoIterator<Item = &'a ReaderState>) -> Self {
        pods.into_iter().fold(Self::default(), |sum, pod| Self {
            total: sum.total + 1,
            stale: sum.stale + usize::from(pod.state == State::Stale),
            unknown: sum.unknown + usize::from(pod.state == State::Unknown),
            unverified: sum.unverified + usize::from(pod.state == State::Unverified),
        })
    }

    /// The pods that may hold an older value.
    pub fn left(self) -> usize {
        self.stale + self.unknown + self.unverified
    }

    pub fn state(self) -> State {
        match self {
            Self { stale: 1.., .. } => State::Stale,
            Self { unknown: 1.., .. } => State::Unknown,
            Self { unverified: 1.., .. } => State::Unverified,
            _ => State::Fresh,
        }
    }
}

/// `7 of 9 pods may hold an older value`.
impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.left(), count(self.total, "pod")) {
            _ if self.total == 0 => write!(f, "no pod reads it"),
            (0, all) => write!(f, "{all}, none with an older value"),
            (left, all) => write!(f, "{left} of {all} may hold an older value"),
        }
    }
}

impl SourceView {
    pub fn pods(&self) -> impl Iterator<Item = (&Group, &ReaderState)> {
        self.owners.iter().flat_map(|group| group.pods.iter().map(move |pod| (group, pod)))
    }
}

/// `deployment/web`.
impl fmt::Display for Group {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.kind.to_ascii_lowercase(), self.name)
    }
}
