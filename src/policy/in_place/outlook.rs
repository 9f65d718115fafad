//! Whether a workload's stale pods are reloaded in place, or have to be restarted after all.

use std::time::Duration;

use super::files::Files;
use super::setting::How;
use crate::model::{Note, Pod, Time, Visited, list};
use crate::policy::intervals::StaleInterval;
use crate::policy::staleness::{Reloads, Verdict};

/// The visits after which lull gives up: about five minutes of other files, or 15 s without an answer.
const MOST_UNDELIVERED: u8 = 20;
const MOST_UNREACHED: u8 = 5;
/// How long a pod may take to start, so that it can be called.
const TO_START: Duration = Duration::from_secs(120);

/// A workload that asks for reloads in place, as things stand.
pub(crate) struct Outlook {
    pub files: Files,
    pub reloads: Reloads,
    /// A visit counts for today's config only if it began at this time or later.
    pub from: Time,
    /// lull may check the pods' files.
    pub proves: bool,
    /// When the reload began that brings in every change, if one is under way.
    pub began: Option<Time>,
    /// When that reload was found to be refused. The pod that did so may be gone.
    pub refused: Option<Time>,
    /// Why it restarts instead.
    pub obstacle: Option<Obstacle>,
}

pub(crate) struct Obstacle {
    pub why: String,
    /// Someone can put it right, and so is warned.
    pub is_fault: bool,
}

impl Obstacle {
    pub fn expected(why: impl Into<String>) -> Self {
        Self { why: why.into(), is_fault: false }
    }

    pub fn fault(why: impl Into<String>) -> Self {
        Self { why: why.into(), is_fault: true }
    }
}

/// The first instant after every version that a reload has to replace, on any node.
pub(crate) fn after_all(intervals: &[StaleInterval]) -> Time {
    let ends = intervals.iter().filter(|it| it.taken.by_reload).map(StaleInterval::end);
    ends.max().unwrap_or_default().next_second()
}

/// The change that a pod of the current revision can take only by starting again, if there is one.
pub(crate) fn fixed_change(verdict: &Verdict) -> Option<Obstacle> {
    let needs_start = verdict.pods.iter().any(|it| it.needs_start && it.pod.current);
    let fixed =
        verdict.intervals.iter().filter(|_| needs_start).find_map(|it| Some((it, it.taken.at_start?)));
    fixed.map(|(StaleInterval { source, keys, .. }, why)| {
        let keys =
            if keys.is_empty() { String::new() } else { format!(" ({})", list(&Vec::from_iter(keys))) };
        Obstacle::expected(format!(
            "a change to {} {}{keys} takes a restart, since {why}",
            source.kind, source.name
        ))
    })
}

impl Outlook {
    /// A pod's note, if that is about today's config.
    pub fn note<'a>(&self, pod: &'a Pod) -> Option<&'a Note> {
        self.reloads.note(pod).filter(|note| note.since >= self.from)
    }

    /// The HTTP status with which a pod has refused today's config, at any time.
    pub fn refusal(&self, pod: &Pod) -> Option<u16> {
        self.reloads.note(pod)?.visited.refusal()
    }

    /// Whether the reload has been refused, and no app has taken the config since.
    pub fn was_refused(&self, verdict: &Verdict) -> bool {
        let taken = verdict.live().filter_map(|pod| self.note(pod)).filter(|note| note.visited.is_taken());
        self.refused.is_some() && taken.map(|note| note.at).max() <= self.refused
    }

    /// Whether a pod served before lull came with today's config, and no longer does.
    pub fn has_harmed(&self, pod: &Pod) -> bool {
        // An app that dies during the call gives no answer.
        let has_crashed = pod.fault.as_ref().is_some_and(|fault| fault.symptom.is_fatal());
        pod.ready_since.is_none()
            && self.note(pod).is_some_and(|it| it.serving && (it.called.is_some() || has_crashed))
    }

    /// Until when a pod that is not running is waited for.
    pub fn start_deadline(&self, pod: &Pod) -> Option<Time> {
        let has_failed = pod.fault.as_ref().is_some_and(|fault| fault.symptom.is_fatal());
        let since = self
            .from
            .max(pod.created)
            .max(pod.reported.filter(|_| pod.last_start.is_some()).unwrap_or_default());
        (pod.reach.placed && !pod.reach.running)
            .then(|| if has_failed { pod.created } else { since + TO_START })
    }

    /// What the pods show to stand in the way.
    pub fn obstacle_among(&self, verdict: &Verdict, now: Time) -> Option<Obstacle> {
        // A restart would put every pod on the config that has done this.
        if self.was_refused(verdict)
            || verdict.live().any(|pod| self.refusal(pod).is_some() || self.has_harmed(pod))
        {
            return None;
        }
        let targets = || verdict.stale().filter(|pod| pod.current);
        // While a pod can show whether the config is good, it does so before any restart.
        let is_tried = !targets().any(|pod| pod.reach.running)
            || verdict
                .live()
                .any(|pod| pod.reach.running && self.note(pod).is_some_and(|it| it.called.is_some()));
        let is_late =
            |pod: &&Pod| is_tried && self.start_deadline(pod).is_some_and(|deadline| deadline <= now);
        let why = (targets()
            .find_map(|pod| self.files.setting.call(pod).err().or_else(|| self.given_up(pod))))
        .or_else(|| targets().find(is_late).map(|pod| format!("pod {} is not running", pod.name)));
        why.map(Obstacle::fault)
    }

    fn given_up(&self, pod @ Pod { name, .. }: &Pod) -> Option<String> {
        let (note, how) = (self.note(pod)?, &self.files.setting.how);
        Some(match (note.visited, how) {
            (Visited::Barred(Some(403)), How::Signal(_)) => {
                format!("lull may not use pods/exec on pod {name}")
            }
            (Visited::Barred(Some(status)), _) => format!(
                "{how} on pod {name} got HTTP {status}; check that the app serves it, and that lull may use pods/proxy"
            ),
            (Visited::Barred(None), _) => format!("pod {name} could not run kill"),
            _ if note.unreached >= MOST_UNREACHED => format!("pod {name} cannot be reached"),
            _ if note.undelivered >= MOST_UNDELIVERED => format!("pod {name} does not get the new files"),
            _ => return None,
        })
    }
}
