//! Whether a deploy keeps a restart waiting. Every such hold ends.

use std::time::Duration;

use crate::model::{
    hold::{Hold, Wait},
    owner::{Operation, Owner, Provenance, Stage},
    time::{Time, span},
    workload::Workload,
};

/// A tool that gives no sign of having stopped writing is taken to have stopped after this long without a write.
pub const QUIET: Duration = Duration::from_secs(10);

/// What an operation means for one workload.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Ruling {
    Go,
    /// The operation has outlasted the cap.
    Expired,
    Wait(Wait),
}

/// The facts beside the operation itself.
#[derive(Clone, Copy, Debug)]
pub struct Circumstances<'a> {
    pub workload: &'a Workload,
    /// The owner's tool wrote one of the changed sources.
    pub wrote_source: bool,
    /// Since when the operation has been seen to write nothing and run no hook.
    pub quiet_since: Time,
    pub max_hold: Duration,
}

pub fn rule(owner: &Owner, operation: &Operation, facts: &Circumstances<'_>, now: Time) -> Ruling {
    // The tool may be waiting for this very workload, which will not recover on its stale config.
    let needs_restart = !facts.workload.is_available();
    let cap = operation.started + facts.max_hold;
    let release = match &operation.stage {
        Stage::Routine if !facts.wrote_source => now,
        Stage::Ended { quiet_at } => *quiet_at,
        Stage::Waiting { applied } if needs_restart && applied.contains(&facts.workload.id) => now,
        Stage::Waiting { .. } | Stage::Opaque if needs_restart => facts.quiet_since + QUIET,
        _ => cap.max(now + Duration::from_millis(1)),
    };
    if release <= now {
        Ruling::Go
    } else if cap <= now {
        Ruling::Expired
    } else {
        Ruling::Wait(Wait::new(owner.hold(), format!("{owner} {}", operation.detail)).until(release.min(cap)))
    }
}

/// The wait after a recent write to one of `objects` by a deploy tool whose state is out of sight.
pub fn settle(objects: &[&Provenance], visible: &[Owner], period: Duration, now: Time) -> Option<Wait> {
    let unseen = objects.iter().filter_map(|object| {
        let write = object.last_write?;
        let mut own = object.owners.iter().filter(|owner| owner.speaks_for(write.tool)).peekable();
        // A hook's objects carry no link to their release, so another object's owner answers for them.
        let seen = match own.peek() {
            Some(_) => own.any(|owner| visible.contains(owner)),
            None => visible.iter().any(|owner| owner.speaks_for(write.tool)),
        };
        // A time in the future is a forgery or a restore, and must not hold for ever.
        (!seen && write.at <= now.next_second()).then_some(write)
    });
    let write = unseen.max_by_key(|write| write.at).filter(|_| !period.is_zero())?;
    let until = write.at.next_second() + period;
    let detail =
        format!("{} wrote within the last {}, and its state is out of sight", write.tool, span(period));
    (until > now).then(|| Wait::new(Hold::Settle, detail).until(until))
}
