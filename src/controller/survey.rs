//! Learning what a workload reads from its pods, where it holds no template. Nothing is decided before the first answer.
//!
//! lull watches no pods, so it reads them when the workload changes. An operator's object may show nothing of its pods.
//! Those are also read ever more rarely after its spec has changed or while some are lacking, and else once an hour.

use std::time::Duration;

use super::scheduler::Scheduler;
use super::state::WorkloadState;
use crate::model::{Pod, Template, Time, WorkloadId};
use crate::protocol::{Failure, Inspection, Output, Ticket};

/// The least time between two reads, and the same after one that failed.
const PAUSE: Duration = Duration::from_secs(1);
const RETRY: Duration = Duration::from_secs(5);
/// The least time between two reads for an operator that keeps writing the status of an object that is well.
const CALM: Duration = Duration::from_secs(30);
/// For how long after a change of the spec new pods are expected, and the longest pause between two looks for them.
const EXPECTED: Duration = Duration::from_secs(900);
const RARELY: Duration = Duration::from_secs(300);
const AT_REST: Duration = Duration::from_secs(3600);

/// When a workload's pods have to be read next.
fn due(state: &WorkloadState, now: Time) -> Option<Time> {
    let (workload, survey) = (&state.workload, state.survey.as_ref().filter(|it| it.asked.is_none())?);
    let Some(basis) = &survey.basis else { return Some(survey.asked_at + RETRY) };
    if workload.id.kind.operated.is_none() {
        let has_changed = (basis.generation, &basis.status) != (workload.generation, &workload.status);
        return has_changed.then(|| survey.asked_at + PAUSE);
    }
    let is_opted_in = state.interest.is_opted_in();
    let lacks_pods =
        !workload.is_available() || (workload.status.total == 0 && workload.status.declared != Some(0));
    let expects_pods = survey.newest_pod < survey.changed_at && now < survey.changed_at + EXPECTED;
    let backoff = survey.asked_at.since(survey.changed_at.max(survey.newest_pod)).clamp(PAUSE, RARELY);
    let pauses = [
        (is_opted_in && basis.annotations != workload.annotations, PAUSE),
        (is_opted_in && basis.version != workload.version, if lacks_pods { PAUSE } else { CALM }),
        (expects_pods || (is_opted_in && lacks_pods), backoff),
        // The opt-in may come on a later pod.
        (basis.version != workload.version, RARELY),
        (true, AT_REST),
    ];
    pauses.into_iter().filter(|(applies, _)| *applies).map(|(_, pause)| survey.asked_at + pause).min()
}

impl Scheduler {
    /// Has the pods read if they may have changed.
    pub fn survey(&mut self, id: &WorkloadId, now: Time) {
        let Some(state) = self.workloads.get_mut(id).filter(|it| it.workload.exemption.is_none()) else {
            return;
        };
        let survey = state.survey.get_or_insert_default();
        match survey.spec.replace(state.workload.template.base) {
            None => survey.changed_at = state.workload.created.floor(),
            Some(spec) if spec != state.workload.template.base => survey.changed_at = now.next_second(),
            Some(_) => {}
        }
        match (due(state, now), &mut state.survey) {
            (Some(due), _) if due > now => drop(self.timers.insert((due, id.clone()))),
            (Some(_), Some(survey)) => {
                let (ticket, workload) = (self.out.ticket(), Box::new(state.workload.clone()));
                (survey.asked, survey.asked_at, survey.basis) = (Some(ticket), now, Some(workload.clone()));
                self.out.push(Output::Inspect {
                    ticket,
                    workload,
                    reread: None,
                    as_of: Vec::new(),
                    may_lag: false,
                });
            }
            _ => {}
        }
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
            state
                .workload
                .count_pods(pods, state.record.restart.as_ref().map_or(0, |it| it.pods_wanted(pods)));
            let known = &mut state.workload.template;
            // With no pod left, the next ones will most likely read what the last ones did.
            let Some(newest) = pods.iter().map(|pod| pod.created).max().filter(|_| known.from_pods) else {
                return;
            };
            state.survey.iter_mut().for_each(|survey| survey.newest_pod = newest);
            // In the middle of a restart, the one pod that reads a source may be between two lives.
            if state.episode.is_none() && state.workload.status.available >= state.workload.spec.replicas {
                known.references.clear();
            }
            known.read_also(&found.references);
            known.annotations = found.annotations.clone();
            state.read_annotations(&self.settings);
        });
    }
}
