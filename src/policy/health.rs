//! What a restart's new pods show. lull watches no pods, so it reads them when a restart stalls, soaks or relapses.

use std::time::Duration;

use crate::model::{Fault, Pod, Restart, Symptom, Time, Trouble, Visited};

/// How often pods are read while something may be about to go wrong, and how often once that has lasted.
const SOON: Duration = Duration::from_secs(5);
const LATER: Duration = Duration::from_secs(15);
const LASTED: Duration = Duration::from_secs(120);

/// A pod that is still unready this long after its reload in place has been broken by it.
const AFTER_RELOAD: Duration = Duration::from_secs(30);

/// A workload's pods at one time.
#[derive(Clone, Copy)]
pub(crate) struct Checkup<'a> {
    pub pods: &'a [Pod],
    pub at: Time,
}

/// When to read the pods of a workload that has been short of its goal `since`.
pub(super) fn next_read(since: Time, last: Option<Checkup<'_>>) -> Time {
    let last = last.map_or(since, |checkup| checkup.at.max(since));
    last + if last.since(since) < LASTED { SOON } else { LATER }
}

/// When to read the pods of a workload that has all its pods, and soaks until `end`.
pub(super) fn next_read_in_soak(since: Time, end: Time, last: Option<Checkup<'_>>) -> Time {
    end.min(last.map_or(since, |checkup| checkup.at) + LATER)
}

impl Checkup<'_> {
    /// The gravest fault among the pods that a restart has made, or a reload has visited.
    fn gravest(&self, restart: &Restart, fault: impl Fn(&Pod) -> Option<Fault>) -> Option<Trouble> {
        // A restart with no marker also replaces the stable pods beside a canary.
        let is_own = |pod: &Pod| pod.current || (restart.patch.is_none() && pod.detached.is_none());
        let is_visited = |pod: &Pod| {
            let note = pod.note.as_ref().filter(|note| note.at >= restart.at);
            note.is_some_and(|note| note.serving || note.visited.refusal().is_some())
        };
        let is_new = |pod: &&Pod| {
            is_own(pod) && !pod.terminating && (pod.created >= restart.at.floor() || is_visited(pod))
        };
        let faults = self.pods.iter().filter(is_new).filter_map(|pod| Some((fault(pod)?, &pod.name)));
        let (Fault { symptom, container }, pod) = faults.min()?;
        Some(Trouble {
            since: self.at,
            pod: Some(pod.clone()),
            container,
            reason: symptom.to_string().into(),
        })
    }

    /// How many pods have come since a restart began, and are ready.
    pub(super) fn replaced(&self, restart: &Restart) -> u32 {
        let new =
            self.pods.iter().filter(|pod| pod.created >= restart.at.floor() && pod.ready_since.is_some());
        new.count().try_into().unwrap_or(u32::MAX - 1)
    }

    /// A new pod that crash-loops or cannot be configured, or one that has refused a reload or been broken by it.
    pub(super) fn fatal(&self, restart: &Restart) -> Option<Trouble> {
        self.gravest(restart, |pod| {
            let by_reload =
                pod.note.as_ref().filter(|note| note.at >= restart.at).and_then(|note| match note.visited {
                    Visited::Refused(_) | Visited::RefusedUnproven(_) => {
                        Some(Fault { symptom: Symptom::ReloadRefused, container: None })
                    }
                    _ => unready(pod).filter(|_| {
                        note.serving && note.may_be_called() && note.at + AFTER_RELOAD <= self.at
                    }),
                });
            by_reload.or_else(|| pod.fault.clone().filter(|fault| fault.symptom.is_fatal()))
        })
    }

    /// A new pod that is not ready.
    pub(super) fn unready(&self, restart: &Restart) -> Option<Trouble> {
        self.gravest(restart, unready)
    }

    /// A new pod that has not stayed up `since` all were. One that is younger is still starting, as after a scale-up.
    pub(super) fn relapse(&self, restart: &Restart, since: Time) -> Option<Trouble> {
        self.gravest(restart, |pod| {
            let restarted = pod.restarted.as_ref().filter(|(_, start)| pod.happened_after(*start, since));
            let restarted = restarted
                .map(|(name, _)| Fault { symptom: Symptom::Restarted, container: Some(name.clone()) });
            let was_unready = pod.ready_since.is_some_and(|ready| pod.happened_after(ready, since));
            let was_unready = was_unready.then_some(Fault { symptom: Symptom::NotReady, container: None });
            restarted.or_else(|| unready(pod)).or(was_unready).filter(|_| pod.created <= since)
        })
    }
}

fn unready(pod: &Pod) -> Option<Fault> {
    let plain = Fault { symptom: Symptom::NotReady, container: None };
    pod.ready_since.is_none().then(|| pod.fault.clone().unwrap_or(plain))
}
