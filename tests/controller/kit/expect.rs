//! What a test can check. An expectation takes its write or Event off the list, and the list must end up empty.

use std::collections::{BTreeMap, BTreeSet};

use lull::model::Time;
use lull::protocol::StatusSnapshot;

use super::{Kit, Ref, name};

/// A write or an Event.
#[derive(Debug)]
pub struct Seen {
    pub at: Time,
    pub about: Ref,
    /// The sort of write, such as `patch` or `failed patch`, or the Event's reason.
    pub what: String,
    pub message: String,
    pub warning: bool,
    /// The Event also goes to the alert sink.
    pub alert: bool,
}

impl Seen {
    #[track_caller]
    pub fn says(self, words: &[&str]) -> Self {
        assert!(words.iter().all(|word| self.message.contains(word)), "{words:?} should be in {self:#?}");
        self
    }
}

impl Kit {
    /// A write that came at this very instant, so one that came early fails the test.
    #[track_caller]
    pub fn expect_write(&mut self, workload: Ref, what: &str) {
        let is_it = |seen: &Seen| (seen.about, &*seen.what, seen.at) == (workload, what, self.now());
        let Some(index) = self.writes.iter().position(is_it) else {
            panic!("no {what} of {workload:?}; {}", self.describe())
        };
        self.writes.remove(index);
    }

    #[track_caller]
    pub fn expect_event(&mut self, workload: Ref, reason: &str) -> Seen {
        let Some(index) = self.events.iter().position(|seen| seen.about == workload && seen.what == reason)
        else {
            panic!("no {reason} on {workload:?}; {}", self.describe())
        };
        self.events.remove(index)
    }

    /// Takes an Event that lull is free to send or not, and says whether it came.
    pub fn allow_event(&mut self, workload: Ref, reason: &str) -> bool {
        let index = self.events.iter().position(|seen| seen.about == workload && seen.what == reason);
        index.map(|index| self.events.remove(index)).is_some()
    }

    /// A patch of the template at this instant. Returns its `Reloaded` Event.
    #[track_caller]
    pub fn expect_restart(&mut self, workload: Ref) -> Seen {
        self.expect_write(workload, "patch");
        self.expect_event(workload, "Reloaded")
    }

    /// The first write of a restart at this instant, by any strategy that replaces pods. Returns its `Reloaded` Event.
    #[track_caller]
    pub fn expect_begin(&mut self, workload: Ref) -> Seen {
        let first = self.writes.iter().find(|seen| seen.about == workload).map_or("patch", |seen| &seen.what);
        let what = ["merge", "detach", "evict"].into_iter().find(|what| *what == first).unwrap_or("patch");
        self.expect_write(workload, what);
        self.expect_event(workload, "Reloaded")
    }

    /// Takes a restart to its end in 10 seconds. Every new pod turns ready, and lull may remove any old one.
    #[track_caller]
    pub fn finish(&mut self, workload: Ref) {
        self.expect_nothing();
        for _ in 0..10 {
            self.cluster.roll_out(workload);
            self.deliver_changes();
            self.run();
            self.pass(1);
        }
        self.writes.retain(|seen| seen.about != workload || !["detach", "evict"].contains(&&*seen.what));
    }

    /// Takes the removal of an old pod, which only some kinds and strategies need at this point.
    pub fn allow_removal(&mut self, workload: Ref) {
        self.writes.retain(|seen| seen.about != workload || !["evict", "delete"].contains(&&*seen.what));
        self.allow_event(workload, "StalePodRemoved");
    }

    /// Exactly `number` restarts, where the test does not say of which workloads.
    #[track_caller]
    pub fn expect_restarts(&mut self, number: usize) -> Vec<Ref> {
        let workloads: Vec<_> = self.writes.iter().map(|seen| seen.about).collect();
        assert_eq!(workloads.len(), number, "{}", self.describe());
        for workload in &workloads {
            self.expect_restart(*workload);
        }
        workloads
    }

    /// No write or Event is left. The kit checks this itself before each change, and when the test ends.
    #[track_caller]
    pub fn expect_nothing(&self) {
        assert!(self.writes.is_empty() && self.events.is_empty(), "unexpected output; {}", self.describe());
    }

    #[track_caller]
    pub fn expect_hold(&self, workload: Ref, hold: &str) {
        assert_eq!(self.holds().get(&workload).map(String::as_str), Some(hold), "{}", self.describe());
    }

    /// lull has no doubt about this workload's pods.
    #[track_caller]
    pub fn expect_fresh(&self, workload: Ref) {
        assert_eq!(self.holds().get(&workload), None, "{}", self.describe());
    }

    /// The reason in the workload's `lull_workload_stuck` gauge, if it has one.
    pub fn stuck(&self, workload: Ref) -> Option<String> {
        let mut stuck = self.status().stuck.into_iter();
        stuck.find(|(id, _)| self.cluster.find(id) == Some(workload)).map(|(_, reason)| name(reason))
    }

    /// How many workloads wait for `hold`.
    pub fn held(&self, hold: &str) -> usize {
        self.holds().values().filter(|own| *own == hold).count()
    }

    /// Whether every pod of the workload started with this value. The pods say so, not lull.
    pub fn runs_on(&self, workload: Ref, source: Ref, key: &str, value: &str) -> bool {
        let pods = &self.cluster.pods[&workload].all;
        !pods.is_empty() && pods.iter().all(|pod| pod.read[&source][key] == source.encode(value))
    }

    pub fn pod_uids(&self, workload: Ref) -> BTreeSet<String> {
        self.cluster.pods[&workload].all.iter().map(|pod| pod.json["metadata"]["uid"].to_string()).collect()
    }

    /// How often this process of lull's has looked at a workload or tried a name.
    pub fn work(&self) -> u64 {
        self.process.as_ref().expect("lull runs").controller.work()
    }

    /// Takes every write and Event, where a test is about their number. Returns the workloads that were written to.
    pub fn take_writes(&mut self) -> Vec<Ref> {
        self.events.clear();
        self.writes.drain(..).map(|seen| seen.about).collect()
    }

    pub fn status(&self) -> StatusSnapshot {
        self.process.as_ref().expect("lull runs").controller.status(self.now())
    }

    fn holds(&self) -> BTreeMap<Ref, String> {
        let stale = self.process.iter().flat_map(|process| process.controller.status(self.now()).stale);
        stale
            .map(|(id, _, hold)| (self.cluster.find(&id).unwrap(), hold.map(name).unwrap_or_default()))
            .collect()
    }

    fn describe(&self) -> String {
        let line = |seen: &Seen| format!("\n  {} {:?} {} {}", seen.at, seen.about, seen.what, seen.message);
        let left: String = self.writes.iter().chain(&self.events).map(line).collect();
        format!("at {} the holds are {:?}, and what came is:{left}", self.now(), self.holds())
    }
}

impl Drop for Kit {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            self.expect_nothing();
            assert!(self.faults.is_empty(), "a write that was to fail never came");
        }
    }
}
