//! Jobs between their deletion and their creation. The copy is in the ledger before the original is deleted.

use std::collections::{BTreeMap, BTreeSet};

use super::outbox::Outbox;
use super::retry::Attempts;
use crate::model::{JobRecord, Notice, Reason, Time, WorkloadId};
use crate::protocol::{Action, Failure, Output, Tally, Ticket, WriteFailure};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Phase {
    Unsaved,
    Saving,
    Due(Time),
    Sent(Ticket),
}

struct Entry {
    record: JobRecord,
    phase: Phase,
    attempts: Attempts,
    told: bool,
    /// What is left of the old Job, in words, as of the last attempt.
    earlier_run: Option<String>,
}

impl Entry {
    fn new(record: JobRecord, phase: Phase) -> Self {
        Self { record, phase, attempts: Attempts::default(), told: false, earlier_run: None }
    }
}

#[derive(Default)]
pub(super) struct Jobs {
    entries: BTreeMap<WorkloadId, Entry>,
    dirty: BTreeSet<WorkloadId>,
}

impl Jobs {
    pub fn contains(&self, id: &WorkloadId) -> bool {
        self.entries.contains_key(id)
    }

    pub fn earlier_run(&self, id: &WorkloadId) -> Option<&str> {
        self.entries.get(id)?.earlier_run.as_deref()
    }

    pub fn add(&mut self, id: WorkloadId, record: JobRecord) {
        self.entries.insert(id.clone(), Entry::new(record, Phase::Unsaved));
        self.dirty.insert(id);
    }

    pub fn inherit(&mut self, stored: BTreeMap<WorkloadId, JobRecord>, now: Time) {
        let entry = |record| Entry::new(record, Phase::Due(now));
        *self = Self {
            entries: stored.into_iter().map(|(id, record)| (id, entry(record))).collect(),
            ..Self::default()
        };
    }

    /// Whether something waits for the ledger to be written.
    pub fn is_urgent(&self) -> bool {
        !self.dirty.is_empty()
    }

    pub fn take_updates(&mut self) -> Vec<(WorkloadId, Option<JobRecord>)> {
        let stored = |id: WorkloadId| {
            let record = self.entries.get_mut(&id).map(|entry| {
                entry.phase = Phase::Saving;
                entry.record.clone()
            });
            (id, record)
        };
        std::mem::take(&mut self.dirty).into_iter().map(stored).collect()
    }

    pub fn saved(&mut self, now: Time) {
        self.entries
            .values_mut()
            .filter(|entry| entry.phase == Phase::Saving)
            .for_each(|entry| entry.phase = Phase::Due(now));
    }

    pub fn next_due(&self) -> Option<Time> {
        self.entries
            .values()
            .filter_map(|entry| if let Phase::Due(at) = entry.phase { Some(at) } else { None })
            .min()
    }

    pub fn send_due(&mut self, out: &mut Outbox, now: Time) {
        for (id, entry) in &mut self.entries {
            if matches!(entry.phase, Phase::Due(at) if at <= now) {
                entry.phase = Phase::Sent(out.act(
                    id,
                    &entry.record.uid,
                    Action::ReplaceJob(entry.record.clone()),
                    now,
                ));
            }
        }
    }

    /// Takes in the answer to a write. Returns false if that write was not one of these.
    pub fn answer(
        &mut self,
        id: &WorkloadId,
        ticket: Ticket,
        failure: Option<&Failure>,
        out: &mut Outbox,
        now: Time,
    ) -> bool {
        let Some(entry) = self.entries.get_mut(id).filter(|entry| entry.phase == Phase::Sent(ticket)) else {
            return false;
        };
        // "Gone" means that someone has deleted the Job or its namespace, and with it any reason to run the Job.
        match failure.filter(|failure| **failure != Failure::Gone) {
            Some(failure) => {
                entry.phase = Phase::Due(now + entry.attempts.next_delay(failure, ticket));
                if let Failure::Running(detail) = failure {
                    entry.earlier_run = Some(detail.clone());
                }
                if matches!(failure, Failure::Refused(_)) && !std::mem::replace(&mut entry.told, true) {
                    out.tally(Tally::WriteFailed(id.clone(), WriteFailure::Refused));
                    let message = format!(
                        "The Job could not be created again: {failure}. Its copy is kept, and lull goes on trying"
                    );
                    let (workload, uid) = (id.clone(), entry.record.uid.clone());
                    out.push(Output::Notice(Notice {
                        workload,
                        uid,
                        reason: Reason::ReloadFail,
                        message,
                        source: None,
                    }));
                }
            }
            None => {
                self.entries.remove(id);
                self.dirty.insert(id.clone());
            }
        }
        true
    }
}
