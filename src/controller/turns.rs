//! Works off the decisions that are due, namespace by namespace, and only so many at once.

use super::Controller;
use super::agenda::Turn;
use super::holds::staged;
use super::scheduler::Scheduler;
use crate::model::{Time, WorkloadId};

/// A run begins no further turn after this much [work](Controller::work), which is some hundreds of plain decisions.
/// Its requests then go out, and new events and probes come in, before the next run goes on.
const WORK_PER_RUN: u64 = 5000;

impl Controller {
    /// How many times it has looked at a workload, or tried a source's name against a pattern.
    pub fn work(&self) -> u64 {
        self.scheduler.workloads.lookups() + self.sources.search.tried()
    }

    pub(super) fn decide_due(&mut self, now: Time) {
        let enough = self.work() + WORK_PER_RUN;
        loop {
            self.update_spreads();
            self.relieve();
            let Scheduler { agenda, due, queue, .. } = &mut self.scheduler;
            agenda.add(std::mem::take(due));
            agenda.add(self.spreads.release(|namespace| !agenda.has(namespace)));
            // Before every kind is listed, nobody knows how many rollouts are under way.
            if agenda.is_empty() && queue.has_room(self.settings.max_concurrent) && self.watches.is_warm() {
                agenda.add(queue.grant(self.settings.max_concurrent));
            }
            if self.work() >= enough {
                return;
            }
            let Some(turn) = self.scheduler.agenda.next_turn() else { return };
            self.take_turn(turn, now);
        }
    }

    fn take_turn(&mut self, Turn { mut to_mark, to_plan }: Turn, now: Time) {
        self.scheduler.publisher.touch(&to_mark);
        let lacks_template = |id: &&WorkloadId| {
            self.scheduler.workloads.get(id).is_some_and(|it| it.workload.template.from_pods)
        };
        let surveyed: Vec<_> = to_plan.iter().filter(lacks_template).cloned().collect();
        to_mark.retain(|id| self.mark(id, now));
        for id in to_mark.intersection(&to_plan) {
            self.update_spreads();
            self.plan(id, now);
        }
        surveyed.iter().for_each(|id| self.scheduler.survey(id, now));
    }

    fn update_spreads(&mut self) {
        for id in self.scheduler.workloads.take_changed() {
            self.spreads.update(&id, &self.scheduler.workloads, staged::part);
        }
    }
}
