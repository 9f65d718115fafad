//! Whether a workload's stale pods are reloaded in place, or have to be restarted after all.

use std::time::Duration;

use super::files::Files;
use super::setting::How;
use crate::model::{Note, Pod, Symptom, Time, Trouble, Visited, list};
use crate::policy::intervals::StaleInterval;
use crate::policy::staleness::{Reloads, Verdict};

/// The visits after which lull gives up: about five minutes of other files, or 15 s without an answer.
const MOST_UNDELIVERED: u8 = 20;
pub(crate) const MOST_UNREACHED: u8 = 5;
/// How long a pod may take to start, so that it can be called.
const TO_START: Duration = Duration::from_secs(120);
/// How long a kubelet takes to report a container that a call has ended.
pub(crate) const AFTER_CALL: Duration = Duration::from_secs(2);
/// The longest that the first pod's readiness probe is waited for.
const LONGEST_TRIAL: Duration = Duration::from_secs(60);

/// A workload that asks for reloads in place, as things stand.
pub(crate) struct Outlook {
    pub files: Files,
    pub reloads: Reloads,
    /// A visit counts for today's config only if it began at this time or later.
    pub from: Time,
    /// lull may check the pods' files.
    pub proves: bool,
    /// A source that seems deleted may only have lost its label.
    pub selective: bool,
    pub replicas: u32,
    /// When the reload began that brings in today's files, if one is under way.
    pub began: Option<Time>,
    /// When that reload was found to fail, and on which pod. That may be gone.
    pub failure: Option<(Time, Trouble)>,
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

fn has_crashed(pod: &Pod) -> bool {
    pod.fault.as_ref().is_some_and(|fault| fault.symptom.is_fatal())
}

impl Outlook {
    /// A pod's note, if that is about today's config.
    pub fn note<'a>(&self, pod: &'a Pod) -> Option<&'a Note> {
        self.reloads.note(pod).filter(|note| note.since >= self.from)
    }

    /// The HTTP status with which a pod has refused today's config, at any time.
    fn refusal(&self, pod: &Pod) -> Option<u16> {
        self.reloads.note(pod)?.visited.refusal()
    }

    /// The pods that have refused it, with their statuses. One of an older revision does not count, since lull could not
    /// ask it again, and the new pods show whether the config is good.
    pub fn refusals<'a>(&self, verdict: &'a Verdict) -> impl Iterator<Item = (&'a Pod, u16)> {
        verdict.stale().filter(|pod| pod.current).filter_map(|pod| Some((pod, self.refusal(pod)?)))
    }

    /// Whether the reload has been refused, or has broken a pod that is gone, and no app has taken the config since.
    pub fn has_failed(&self, verdict: &Verdict) -> bool {
        let Some((since, trouble)) = &self.failure else { return false };
        let stands = match verdict.live().find(|pod| Some(&pod.name) == trouble.pod.as_ref()) {
            // With other files in sight, it is asked again.
            Some(pod) => {
                trouble.is(Symptom::ReloadRefused) && (pod.note.is_none() || self.note(pod).is_some())
            }
            None => trouble.pod.is_some(),
        };
        let has_taken = |pod: &Pod| {
            // Another pod may take its first calls on the files from before.
            let is_sure = |note: &Note| note.is_finished() || trouble.pod.as_ref() == Some(&pod.name);
            (pod.created >= self.from && pod.created >= since.floor() && pod.ready_since.is_some())
                || self.note(pod).is_some_and(|note| note.is_taken() && note.at > *since && is_sure(note))
        };
        stands && !verdict.live().any(has_taken)
    }

    fn was_refused(&self) -> bool {
        self.failure.as_ref().is_some_and(|(_, trouble)| trouble.is(Symptom::ReloadRefused))
    }

    /// Whether a restart would put every pod on files that an app has refused.
    pub fn is_refused(&self, verdict: &Verdict) -> bool {
        (self.was_refused() && self.has_failed(verdict)) || self.refusals(verdict).next().is_some()
    }

    /// Whether another pod may be asked after a failure that no pod bears out any more, and that no new pod will. A refusal
    /// may have been about older files, and an app that refuses loses nothing. A pod may have broken for reasons of its own,
    /// if another has stayed ready on the config.
    pub fn may_try_again(&self, verdict: &Verdict, now: Time) -> bool {
        let is_witness = |pod: &Pod| {
            self.refusal(pod).is_some()
                || self.note(pod).is_some_and(|note| note.retry_at().is_some())
                || (pod.created >= self.from && pod.ready_since.is_none())
        };
        (self.was_refused() || self.tested_at(verdict).is_some_and(|at| at <= now))
            && verdict.live().count() >= self.replicas as usize
            && !verdict.live().any(is_witness)
    }

    /// Whether a pod served before lull came with today's config, and no longer does.
    pub fn has_harmed(&self, pod: &Pod) -> bool {
        (pod.ready_since.is_none() || !pod.reach.running)
            && self.note(pod).is_some_and(|it| it.serving && (it.may_be_called() || has_crashed(pod)))
    }

    /// When a pod that has taken the config will have stayed ready for long enough to speak for it.
    pub fn tested_at(&self, verdict: &Verdict) -> Option<Time> {
        let end = |pod: &Pod| {
            let (note, ready) = (self.note(pod).filter(|it| it.serving)?, pod.ready_at()?);
            // Without a probe, an app that crashes on the config is ready between its crashes.
            let has_relapsed = pod.restarted.is_some() && Some(ready) > note.called;
            let trial = if has_relapsed {
                LONGEST_TRIAL
            } else {
                pod.reach.probe_time.clamp(AFTER_CALL, LONGEST_TRIAL)
            };
            Some(note.tried_at()?.max(ready) + trial)
        };
        verdict.live().filter_map(end).min()
    }

    /// Until when a pod that is not ready counts as starting.
    pub fn start_deadline(&self, pod: &Pod) -> Option<Time> {
        let started = pod.started_by().unwrap_or(self.from).max(pod.created);
        let is_up = pod.reach.running && pod.ready_since.is_some();
        (pod.reach.placed && !is_up).then(|| if has_crashed(pod) { pod.created } else { started + TO_START })
    }

    pub fn is_starting(&self, pod: &Pod, now: Time) -> bool {
        self.start_deadline(pod).is_some_and(|deadline| now < deadline)
    }

    /// What the pods show to stand in the way.
    pub fn obstacle_among(&self, verdict: &Verdict, now: Time) -> Option<Obstacle> {
        // A restart would put every pod on the config that has done this.
        if self.has_failed(verdict) || verdict.live().any(|pod| self.has_harmed(pod)) {
            return None;
        }
        let targets = || verdict.stale().filter(|pod| pod.current);
        // While a pod can show whether the config is good, it does so before any restart.
        let is_tried =
            self.tested_at(verdict).map_or(!targets().any(|pod| pod.reach.running), |at| at <= now);
        let is_late =
            |pod: &&Pod| is_tried && pod.reach.placed && !pod.reach.running && !self.is_starting(pod, now);
        let why = (targets().find_map(|pod| self.files.call(pod).err().or_else(|| self.given_up(pod))))
            .or_else(|| targets().find(is_late).map(|pod| format!("pod {} is not running", pod.name)));
        why.map(Obstacle::fault)
    }

    pub fn given_up(&self, pod @ Pod { name, .. }: &Pod) -> Option<String> {
        let (note, how) = (self.note(pod)?, &self.files.setting.how);
        Some(match (note.visited, how) {
            (Visited::Barred(Some(403)), How::Signal(_)) => {
                format!("lull may not use pods/exec on pod {name}")
            }
            (Visited::Barred(Some(status)), _) => format!(
                "{how} on pod {name} got HTTP {status}; check that the app serves it, and that lull may use pods/proxy"
            ),
            (Visited::Barred(None), _) => format!("pod {name} could not run kill"),
            _ if note.unreached >= MOST_UNREACHED => {
                format!("pod {name} cannot be reached")
            }
            _ if note.undelivered >= MOST_UNDELIVERED => format!("pod {name} does not get the new files"),
            _ => return None,
        })
    }
}
