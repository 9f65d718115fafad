//! Learning what a workload reads from its pods, where it holds no template. Nothing is decided before the first answer.

use std::time::Duration;

use super::scheduler::Scheduler;
use crate::model::{Pod, Status, Template, Time, WorkloadId};
use crate::protocol::{Failure, Inspection, Output, Ticket};

/// The least time between two reads, and the same after one that failed.
const PAUSE: Duration = Duration::from_secs(1);
const RETRY: Duration = Duration::from_secs(5);

#[derive(Debug, Default)]
pub(super) struct Survey {
    asked: Option<Ticket>,
    asked_at: Time,
    /// The workload's generation and status at the last read, unless that has failed.
    basis: Option<(i64, Status)>,
    pub has_answer: bool,
}

impl Scheduler {
    /// Has the pods read if they may have changed.
    pub fn survey(&mut self, id: &WorkloadId, now: Time) {
        let Some(state) = self.workloads.get_mut(id) else { return };
        let (workload, survey) = (&state.workload, state.survey.get_or_insert_default());
        let basis = Some((workload.generation, workload.status.clone()));
        if survey.asked.is_some() || survey.basis == basis {
            return;
        }
        let due = survey.asked_at + if survey.basis.is_some() { PAUSE } else { RETRY };
        if due > now {
            self.timers.insert((due, id.clone()));
            return;
        }
        let ticket = self.out.ticket();
        (survey.asked, survey.asked_at, survey.basis) = (Some(ticket), now, basis);
        self.out.push(Output::Inspect {
            ticket,
            workload: Box::new(workload.clone()),
            reread: None,
            as_of: Vec::new(),
        });
    }

    /// Takes in any read of a workload's pods. Returns whether it was made for this alone.
    pub fn surveyed(
        &mut self,
        id: &WorkloadId,
        ticket: Ticket,
        result: &Result<Inspection, Failure>,
    ) -> bool {
        if let Ok(Inspection { pods, template: Some(template), .. }) = result {
            self.learn(id, pods, template);
        }
        let survey = self.workloads.get_mut(id).and_then(|state| state.survey.as_mut());
        let Some(survey) = survey.filter(|survey| survey.asked == Some(ticket)) else { return false };
        (survey.asked, survey.has_answer) = (None, survey.has_answer || result.is_ok());
        if let Err(error) = result {
            tracing::warn!(workload = %id, %error, "its pods, which show what it reads, could not be read; lull will try again");
            survey.basis = None;
        }
        self.due.insert(id.clone());
        true
    }

    fn learn(&mut self, id: &WorkloadId, pods: &[Pod], found: &Template) {
        self.workloads.edit(id, |state| {
            let known = &mut state.workload.template;
            // With no pod left, the next ones will most likely read what the last ones did.
            if !known.from_pods || pods.is_empty() {
                return;
            }
            // In the middle of a restart, the one pod that reads a source may be between two lives.
            if state.episode.is_none() {
                known.references.clear();
            }
            known.read_also(&found.references);
            known.annotations = found.annotations.clone();
            state.read_annotations(&self.settings);
        });
    }
}
