//! Simulated time: what is due when, the dice that decide delays, and the trace.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;
use std::time::Duration;

use fastrand::Rng;
use lull::model::Time;

use crate::process::Chore;
use crate::sources::Admission;

pub const START: Time = Time::from_seconds(1_800_000_000);

pub enum Task {
    Install,
    Step(usize),
    /// The script is over: whatever is missing or broken is put right.
    Heal,
    Reconcile {
        app: usize,
    },
    /// The kubelet takes a pod one stage further.
    Kubelet {
        pod: usize,
    },
    /// The kubelet reports a start that it has kept back.
    Report {
        pod: usize,
    },
    /// The kubelet brings a pod's volumes up to date.
    Sync {
        pod: usize,
    },
    /// A write to a source has passed admission.
    Commit(Admission),
    /// A node's cache of sources is current again.
    CatchUp {
        node: usize,
    },
    Deploy,
    Launch,
    Elect,
    Lull {
        process: usize,
        chore: Chore,
    },
}

pub struct Agenda {
    pub now: Time,
    pub rng: Rng,
    /// Dice for all but the delays of a healthy cluster. A pinned script depends on the order of draws from `rng`, so
    /// whatever is added to the model draws from these.
    pub side_rng: Rng,
    tasks: BTreeMap<(Time, u64), Task>,
    added: u64,
    /// Kept only when someone will read it.
    pub trace: Option<Vec<String>>,
}

impl Agenda {
    pub fn new(seed: u64, traced: bool) -> Self {
        let (rng, trace) = (Rng::with_seed(!seed), traced.then(Vec::new));
        Self { now: START, rng, side_rng: Rng::with_seed(seed), tasks: BTreeMap::new(), added: 0, trace }
    }

    pub fn reseed(&mut self, salt: u64) {
        self.rng.seed(salt);
        self.side_rng.seed(!salt);
    }

    pub fn at(&mut self, time: Time, task: Task) {
        self.added += 1;
        self.tasks.insert((time.max(self.now), self.added), task);
    }

    pub fn after(&mut self, millis: u64, task: Task) {
        self.at(self.now + Duration::from_millis(millis), task);
    }

    /// A delay that is usually short, and now and then anywhere in its range.
    pub fn delay(&mut self, millis: Range<u64>) -> u64 {
        let end = if self.rng.u8(..4) == 0 { millis.end } else { millis.start + millis.end / 10 + 1 };
        self.rng.u64(millis.start..end)
    }

    pub fn soon(&mut self, millis: Range<u64>, task: Task) {
        let delay = self.delay(millis);
        self.after(delay, task);
    }

    pub fn next(&mut self) -> Option<Task> {
        let ((time, _), task) = self.tasks.pop_first()?;
        self.now = time;
        Some(task)
    }

    /// Whether nothing is left but lull's heartbeat.
    pub fn is_idle(&self) -> bool {
        self.tasks.values().all(|task| matches!(task, Task::Lull { chore: Chore::Tick, .. }))
    }

    pub fn note(&mut self, text: fmt::Arguments<'_>) {
        if let Some(trace) = &mut self.trace {
            trace.push(format!("{:8.3}  {text}", self.now.since(START).as_secs_f64()));
        }
    }
}
