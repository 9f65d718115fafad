//! The latest reading of each deploy tool's object. Owners are read when a decision needs them and never watched,
//! and workloads with one owner share its readings.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::outbox::Outbox;
use crate::model::{Activity, DeployOwner, Provenance, Reading, Stage, Time, WorkloadId};
use crate::protocol::{Failure, Output, Ticket};

/// An owner whose reads have failed for this long counts as out of sight, since every hold must end.
const PATIENCE: Duration = Duration::from_secs(60);
const FORGET_AFTER: Duration = Duration::from_secs(3600);

/// One answer.
#[derive(Clone, Debug)]
pub(super) struct Known {
    pub result: Result<Reading, Failure>,
    /// When it was asked for and when it came, in tickets.
    pub asked: Ticket,
    pub answered: Ticket,
    /// It is due to be read again.
    pub expires: Time,
    /// Since when the operation has been seen to write nothing and run no hook.
    pub quiet_since: Time,
}

#[derive(Default)]
struct Entry {
    known: Option<Known>,
    /// The read under way: its ticket.
    asking: Option<Ticket>,
    waiting: BTreeSet<WorkloadId>,
    /// The last reading showed that nothing but a wait for health may be going on.
    was_quiet: bool,
    failing_since: Option<Time>,
    /// The last operation seen, and the earliest start that it has shown.
    operation: Option<(String, Time)>,
}

#[derive(Default)]
pub(super) struct DeployCache(BTreeMap<DeployOwner, Entry>);

impl DeployCache {
    pub fn known(&self, owner: &DeployOwner) -> Option<&Known> {
        self.0.get(owner)?.known.as_ref()
    }

    /// Has `workload` decided again when the next reading comes.
    pub fn ask(&mut self, owner: &DeployOwner, workload: &WorkloadId, out: &mut Outbox) {
        let entry = self.0.entry(owner.clone()).or_default();
        entry.waiting.insert(workload.clone());
        if entry.asking.is_none() {
            entry.asking = Some(out.ticket());
            out.push(Output::ReadOwner(owner.clone()));
        }
    }

    /// Takes in an answer, and returns the workloads that waited for it.
    pub fn answer(
        &mut self,
        owner: &DeployOwner,
        result: Result<Reading, Failure>,
        answered: Ticket,
        now: Time,
    ) -> BTreeSet<WorkloadId> {
        let Some(entry) = self.0.get_mut(owner) else { return BTreeSet::new() };
        let Some(asked) = entry.asking.take() else { return BTreeSet::new() };
        entry.failing_since = result.is_err().then(|| entry.failing_since.unwrap_or(now));
        let mut result = match result {
            Err(_) if entry.failing_since.is_some_and(|since| since + PATIENCE <= now) => {
                Ok(Reading { activity: Activity::Hidden, forbidden: None })
            }
            other => other,
        };
        let (mut quiet, mut same, mut interval) = (false, false, Duration::from_secs(5));
        if let Ok(Reading { activity: Activity::Busy(operation), .. }) = &mut result {
            // Flux restarts its timestamps at each stage and each retry.
            if let Some((_, started)) = entry.operation.as_ref().filter(|(key, _)| *key == operation.key) {
                (operation.started, same) = (operation.started.min(*started), true);
            }
            operation.started = operation.started.min(now);
            entry.operation = Some((operation.key.clone(), operation.started));
            quiet = matches!(operation.stage, Stage::Opaque | Stage::Waiting { .. });
            if now.since(operation.started) < Duration::from_secs(120) {
                interval = Duration::from_secs(1);
            }
        } else if result.as_ref().is_ok_and(|reading| reading.activity == Activity::Idle) {
            entry.operation = None;
        }
        let unbroken = entry
            .known
            .as_ref()
            .filter(|known| quiet && same && entry.was_quiet && now < known.expires + interval * 5);
        let quiet_since = unbroken.map_or(now, |known| known.quiet_since);
        entry.was_quiet = quiet;
        entry.known = Some(Known { result, asked, answered, expires: now + interval, quiet_since });
        std::mem::take(&mut entry.waiting)
    }

    /// Notes that a watch has shown an object that these owners deploy.
    pub fn saw_write(&mut self, object: &Provenance) {
        let Some(write) = object.last_write else { return };
        for owner in &object.owners {
            if let Some(known) = self.0.get_mut(owner).and_then(|entry| entry.known.as_mut()) {
                known.quiet_since = known.quiet_since.max(write.at.next_second());
            }
        }
    }

    pub fn sweep(&mut self, now: Time) {
        self.0.retain(|_, entry| {
            entry.asking.is_some()
                || entry.known.as_ref().is_some_and(|known| now < known.expires + FORGET_AFTER)
        });
    }
}
