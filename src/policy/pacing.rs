//! How soon a restart may follow a change, another restart, or other workloads' restarts.

use std::collections::BTreeSet;
use std::time::Duration;

use crate::model::{Pace, Settings, Spec, Time, UpdateStyle, WorkloadId};

/// The longest that the loop breaker spaces restarts.
const MOST_SPACING: Duration = Duration::from_secs(30 * 60);

/// How often in one window a workload that is down is let past the loop breaker.
const SKIPS: usize = 3;

/// Changes that follow each other closely.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Burst {
    pub first: Time,
    pub last: Time,
}

impl Burst {
    /// The end of the quiet period. Further changes put it off by at most `most`.
    pub fn ends(&self, quiet: Duration, most: Duration) -> Time {
        (self.last + quiet).min(self.first + most.max(quiet))
    }
}

/// The earliest time for the next restart, if the workload is in a loop at `now`.
pub fn spaced_until(pace: &Pace, settings: &Settings, now: Time) -> Option<Time> {
    let last = *pace.recent.last().filter(|_| settings.loop_limit > 0)?;
    let spacing = settings.loop_delay.saturating_mul(2_u32.saturating_pow(pace.spaced));
    let until = last + spacing.min(MOST_SPACING.max(settings.loop_delay));
    let within_window = pace.recent.iter().filter(|at| **at + settings.loop_window > now).count();
    // Spaced restarts no longer fill the window, so a loop ends only when a whole window passes without one.
    let still_looping = pace.spaced > 0 && now < until + settings.loop_window;
    (within_window >= settings.loop_limit || still_looping).then_some(until)
}

/// Whether a correction may still go without its spacing.
pub fn may_skip(pace: &Pace, settings: &Settings, now: Time) -> bool {
    pace.skipped.iter().filter(|at| **at + settings.loop_window > now).count() < SKIPS
}

/// Notes that a restart begins.
pub fn note_restart(pace: &mut Pace, settings: &Settings, now: Time) {
    pace.skipped.retain(|at| *at + settings.loop_window > now);
    if spaced_until(pace, settings, now) > Some(now) {
        return pace.skipped.push(now);
    }
    pace.spaced = if spaced_until(pace, settings, now).is_some() { pace.spaced.saturating_add(1) } else { 0 };
    pace.recent.push(now);
    let excess = pace.recent.len().saturating_sub(settings.loop_limit);
    pace.recent.drain(..excess);
}

/// Where one reader of a staged source stands with its latest change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reader {
    // These are about to restart. The first wave is the earliest of them in this list.
    /// An earlier change broke it.
    Broken,
    Canary,
    /// Its old pods serve until the new ones are ready.
    Healthy,
    /// A bad value would cost it some of its pods.
    Exposed,
    /// A bad value would take it down.
    Fragile,
    /// It is unavailable for reasons of its own.
    Unhealthy,

    Restarting,
    CanaryRestarting,
    /// Its restart is stuck.
    Failed,
    Done,
}

impl Reader {
    /// A workload that is well, by what it would lose if its new pods never came up.
    pub fn by_risk(&Spec { style, replicas, .. }: &Spec) -> Self {
        match style {
            UpdateStyle::Rolling { surge: 1.., unavailable: 0 } => Self::Healthy,
            UpdateStyle::Rolling { unavailable, .. } if unavailable.max(1) < replicas => Self::Exposed,
            UpdateStyle::OnDelete if replicas > 1 => Self::Exposed,
            _ => Self::Fragile,
        }
    }
}

/// What a staged spread says to one reader that wants to restart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Turn {
    /// The wave has room for so many readers like it.
    Go {
        room: usize,
    },
    AfterCanary,
    AfterWave,
    /// A reader failed to come up.
    Halted,
}

/// The canaries, or else one reader; then waves that double, each after the last has come up. `others` says how many
/// of the other readers stand where.
pub fn turn(own: Reader, others: &[(Reader, usize)]) -> Turn {
    let count =
        |state| others.iter().filter(|(other, _)| *other == state).map(|(_, count)| count).sum::<usize>();
    let (done, restarting) = (count(Reader::Done), count(Reader::Restarting));
    if own == Reader::Broken {
        // It has nothing to lose, and it is the best test of a correction.
        return Turn::Go { room: usize::MAX };
    }
    if count(Reader::Failed) > 0 {
        return Turn::Halted;
    }
    // One that was unwell before would fail whatever the config, and halt the rest, so it goes last.
    let ranked = done == 0 || own == Reader::Unhealthy;
    let goes_first = |other: Reader| other < own && (ranked || other <= Reader::Canary);
    let room = match own {
        _ if others.iter().any(|(other, count)| *count > 0 && goes_first(*other)) => 0,
        Reader::Canary if done == 0 && restarting > 0 => 0,
        Reader::Canary => usize::MAX,
        _ if count(Reader::CanaryRestarting) > 0 => 0,
        _ => ((done + 2).next_power_of_two() - 1).saturating_sub(done + restarting),
    };
    match room {
        0 if count(Reader::Canary) + count(Reader::CanaryRestarting) > 0 => Turn::AfterCanary,
        0 => Turn::AfterWave,
        room => Turn::Go { room },
    }
}

/// The `after` links that lead from `start` to `goal`, as the workloads on the way, without `goal`. From a workload
/// to itself, that is a cycle.
pub fn path<'a>(
    start: &'a WorkloadId,
    goal: &WorkloadId,
    after: impl Fn(&WorkloadId) -> &'a [WorkloadId],
) -> Option<Vec<&'a WorkloadId>> {
    let mut seen = BTreeSet::from([start]);
    let mut path = vec![(start, after(start).iter())];
    while let Some((_, links)) = path.last_mut() {
        match links.next() {
            Some(next) if next == goal => return Some(path.iter().map(|(id, _)| *id).collect()),
            Some(next) if seen.insert(next) => path.push((next, after(next).iter())),
            Some(_) => {}
            None => drop(path.pop()),
        }
    }
    None
}
