//! What lull tells people about a workload, as an Event, a log line and sometimes an alert.

use serde::{Deserialize, Serialize};
use strum::{Display, VariantArray};

use super::common::{Name, is_default};
use super::id::{SourceId, WorkloadId};
use super::time::Time;

/// An Event's reason.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Display, VariantArray)]
pub enum Reason {
    Reloaded,
    RestartHeld,
    StalePodRemoved,
    ReloadFail,
    HoldExpired,
    SourceMissing,
    BadAnnotation,
    RolloutStuck,
    ManualRestartNeeded,
    ImmutableSourceRecreated,
    PatchReverted,
    OwnerForbidden,
    EvictionBlocked,
    RestartLoop,
    SpreadHalted,
    OrderCycle,
    ApprovalNeeded,
    StaleConfig,
    LeftPaused,
    LimitExceeded,
    Recovered,
    RestartUndone,
    RestartWithdrawn,
    NamespaceUnreadable,
    ReloadedInPlace,
    CannotReloadInPlace,
}

impl Reason {
    pub fn is_warning(self) -> bool {
        !matches!(
            self,
            Self::Reloaded
                | Self::ReloadedInPlace
                | Self::RestartHeld
                | Self::StalePodRemoved
                | Self::Recovered
                | Self::RestartWithdrawn
        )
    }

    /// Whether it also goes to the alert sink: a restart, how a bad one goes on, or something that waits for a person.
    pub fn is_alert(self) -> bool {
        matches!(
            self,
            Self::Reloaded
                | Self::ReloadedInPlace
                | Self::RolloutStuck
                | Self::Recovered
                | Self::RestartUndone
                | Self::SpreadHalted
                | Self::ApprovalNeeded
                | Self::StaleConfig
                | Self::RestartLoop
        )
    }
}

/// One thing to tell.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Notice {
    pub workload: WorkloadId,
    pub uid: Name,
    pub reason: Reason,
    pub message: String,
    /// For a restart, the source that changed last.
    pub source: Option<SourceId>,
}

/// A source on which pods are behind.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cause {
    pub source: SourceId,
    /// The first few of the keys that differ. Empty if the source came or went, or nobody was watching.
    #[serde(default, skip_serializing_if = "is_default")]
    pub keys: Vec<Name>,
    /// How many further keys differ.
    #[serde(default, skip_serializing_if = "is_default")]
    pub more_keys: usize,
    pub at: Time,
    /// The field manager that wrote it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub writer: Option<Name>,
}

/// `Secret db (keys password, user; written by helm)`.
impl std::fmt::Display for Cause {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let mut notes = Vec::new();
        if !self.keys.is_empty() {
            let noun = if self.keys.len() == 1 { "key" } else { "keys" };
            let more =
                if self.more_keys > 0 { format!(" and {} more", self.more_keys) } else { String::new() };
            notes.push(format!("{noun} {}{more}", self.keys.join(", ")));
        }
        notes.extend(self.writer.iter().map(|writer| format!("written by {writer}")));
        write!(f, "{} {}", self.source.kind, self.source.name)?;
        if notes.is_empty() { Ok(()) } else { write!(f, " ({})", notes.join("; ")) }
    }
}

/// Several things in one phrase of bounded length.
pub fn list<T: ToString>(items: &[T]) -> String {
    const SHOWN: usize = 5;
    let shown = items.iter().take(SHOWN).map(T::to_string).collect::<Vec<_>>().join(", ");
    if items.len() > SHOWN { format!("{shown} and {} more", items.len() - SHOWN) } else { shown }
}

/// What a restart is for. One with no change behind it was asked for, or was found under way after a crash.
pub fn purpose(causes: &[Cause], requested: bool) -> String {
    match causes {
        [] if requested => "`lull restart`".into(),
        [] => "a change of config".into(),
        _ => list(causes),
    }
}

/// `1 pod`, `3 pods`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// A user's text for a message: quoted, with control characters escaped, and cut short.
pub fn quote(text: &str) -> String {
    const SHOWN: usize = 80;
    let head: String = text.chars().take(SHOWN).collect();
    format!("{head:?}{}", if head.len() < text.len() { "..." } else { "" })
}
