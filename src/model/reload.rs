//! A reload in place, as one pod goes through it. lull makes *visits*: it touches the pod, proves that the files have
//! arrived, and calls the app. The touch is the write of a [`Note`], so no crash can lose track of a call.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, VariantArray};

use super::common::{Name, is_default};
use super::digest::Digest;
use super::id::SourceId;
use super::time::Time;

/// The pod annotation that holds a [`Note`], as JSON.
pub const RELOAD_NOTE: &str = "lull.dev/reload-state";

/// Without proof, the calls that follow the first come this long after it. A kubelet syncs by itself every 60 to 90 s.
const REPEATS: [Duration; 4] =
    [Duration::from_secs(10), Duration::from_secs(40), Duration::from_secs(100), Duration::from_secs(180)];
/// How long after the time in its note an app may still be reading its files for a visit.
const LATE_READ: Duration = Duration::from_secs(120);

/// How a pod's latest visit ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Visited {
    /// It is under way, or lull died during it.
    #[default]
    Touched,
    /// The pod still has other files, so the app was not called.
    Undelivered,
    Unreachable,
    /// It did not get to the app's reload, and no further one would. With the HTTP status, if that shows why.
    Barred(Option<u16>),
    /// The app has refused the config, with this HTTP status.
    Refused(u16),
    /// The same, on files that lull could not check. They may have been the old ones.
    RefusedUnproven(u16),
    /// The app was called, on files that lull could not check.
    Unproven,
    /// The app was called on the right files, or the pod had no node yet and so will start on them.
    Proven,
}

impl Visited {
    /// How a visit ends that got as far as the call.
    pub fn of_call(answer: Result<(), Self>, proven: bool) -> Self {
        match answer {
            Ok(()) if proven => Self::Proven,
            Ok(()) => Self::Unproven,
            Err(Self::Refused(status)) if !proven => Self::RefusedUnproven(status),
            Err(other) => other,
        }
    }

    pub(crate) fn is_taken(self) -> bool {
        matches!(self, Self::Unproven | Self::Proven)
    }

    pub(crate) fn refusal(self) -> Option<u16> {
        if let Self::Refused(status) | Self::RefusedUnproven(status) = self { Some(status) } else { None }
    }
}

/// What lull has done to one pod for one config.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Note {
    /// A digest of the config and the pod's UID. A note that is copied to another pod proves nothing there.
    pub config: Digest,
    /// When the first visit began, and when the latest began or ended.
    pub since: Time,
    pub at: Time,
    pub visited: Visited,
    /// The pod has been ready, so it is the reload's fault if it no longer is.
    pub serving: bool,
    /// It was signalled while it was starting, perhaps before the app could take that, so it has to be again.
    #[serde(skip_serializing_if = "is_default")]
    pub early: bool,
    /// When the app first took a call, and how many it has taken.
    #[serde(skip_serializing_if = "is_default")]
    pub called: Option<Time>,
    #[serde(skip_serializing_if = "is_default")]
    pub calls: u8,
    /// The visits that have found other files, and those in a row that have not reached the pod.
    #[serde(skip_serializing_if = "is_default")]
    pub undelivered: u8,
    #[serde(skip_serializing_if = "is_default")]
    pub unreached: u8,
    /// The visits since a refusal without proof, that one included, until the app takes a call.
    #[serde(skip_serializing_if = "is_default")]
    pub doubts: u8,
}

impl Note {
    /// The note for a visit that has ended.
    #[must_use]
    pub fn after(self, visited: Visited, now: Time) -> Self {
        let count = |count: u8, adds: bool| count.saturating_add(adds.into());
        let is_call = visited.is_taken();
        Self {
            at: now,
            visited,
            called: self.called.or(is_call.then_some(now)),
            calls: count(self.calls, is_call),
            undelivered: count(self.undelivered, visited == Visited::Undelivered),
            unreached: if visited == Visited::Unreachable { count(self.unreached, true) } else { 0 },
            doubts: if is_call {
                0
            } else {
                count(self.doubts, self.doubts > 0 || matches!(visited, Visited::RefusedUnproven(_)))
            },
            ..self
        }
    }

    /// When to ask again after a refusal without proof, unless the new files must have been there by now.
    pub(crate) fn retry_at(&self) -> Option<Time> {
        let pause = *REPEATS.get(usize::from(self.doubts).checked_sub(1)?)?;
        (!matches!(self.visited, Visited::Refused(_) | Visited::Barred(_))).then(|| self.at + pause)
    }

    /// When an unproven call is to be made again, unless it has been often enough.
    pub(crate) fn repeat_at(&self) -> Option<Time> {
        Some(self.called? + *REPEATS.get(usize::from(self.calls).checked_sub(1)?)?)
    }

    /// When the app can be taken to have read the new files. Without proof, the first call may have come too soon.
    pub(crate) fn tried_at(&self) -> Option<Time> {
        Some(self.called? + if self.visited == Visited::Proven { Duration::ZERO } else { REPEATS[0] })
    }

    /// Whether the kubelet has made a round of its own between the first call and this visit.
    pub(crate) fn has_outlasted_sync(&self) -> bool {
        self.called.is_some_and(|called| called + REPEATS[2] <= self.at)
    }

    /// Whether the app's last answer was that it took a call. A later visit that got no answer leaves that standing.
    pub(crate) fn is_taken(&self) -> bool {
        self.called.is_some() && self.doubts == 0 && self.visited.refusal().is_none()
    }

    /// Whether the app may have got a call. One that hangs or dies on it gives no answer.
    pub(crate) fn may_be_called(&self) -> bool {
        self.called.is_some() || self.unreached > 0
    }

    /// Whether lull has done all that it can, and still has no proof.
    pub fn is_unverified(&self) -> bool {
        self.visited == Visited::Unproven && usize::from(self.calls) > REPEATS.len()
    }

    pub(crate) fn is_finished(&self) -> bool {
        (self.visited == Visited::Proven && !self.early) || self.is_unverified()
    }

    /// The latest that a visit can have made the app read its files.
    pub(crate) fn read_by(&self) -> Time {
        self.at + LATE_READ
    }
}

/// What a pod's own spec and status say about how it can be reached. Admission may have changed it from the template.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Reach {
    /// It has a node.
    pub placed: bool,
    /// Each of its regular containers is running.
    pub running: bool,
    /// It has `hostNetwork` or `hostPID`.
    pub on_host: bool,
    /// It has `shareProcessNamespace`, so process 1 is its sandbox.
    pub shares_processes: bool,
    /// The one that `kubectl exec` would pick comes first.
    pub containers: Vec<Name>,
    pub ports: Vec<Port>,
    /// How long its readiness probes take to notice that the app is broken.
    pub probe_time: Duration,
}

/// A TCP port that a container declares.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Port {
    pub container: Name,
    pub name: Option<Name>,
    pub number: u16,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumString)]
#[strum(serialize_all = "UPPERCASE", ascii_case_insensitive)]
pub enum Method {
    Post,
    Put,
    Get,
}

/// By the name that `kill` knows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumString, VariantArray)]
#[strum(serialize_all = "UPPERCASE", ascii_case_insensitive)]
pub enum Signal {
    Hup,
    Usr1,
    Usr2,
}

/// How an app is told to read its files again.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Call {
    /// The app watches them.
    Nothing,
    Http {
        method: Method,
        port: u16,
        path: Name,
    },
    Signal {
        container: Name,
        signal: Signal,
    },
}

/// One key of a source, as a file in a container.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct File {
    pub source: SourceId,
    pub key: Name,
    /// `None` if the key is gone, and so the file has to be.
    pub digest: Option<Digest>,
    pub container: Name,
    pub path: String,
}

/// One visit to one pod.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Visit {
    pub pod: Name,
    pub uid: Name,
    /// The touch is made only if the pod still has this resourceVersion.
    pub version: Option<u64>,
    pub note: Note,
    /// The files to check before the call. `None` if lull may not.
    pub proof: Option<Vec<File>>,
    /// If those are right, the pod has today's files and no others.
    pub is_conclusive: bool,
    /// `None` for a pod with no node, for which the touch is all.
    pub call: Option<Call>,
}
