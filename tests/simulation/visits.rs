//! lull's visits to pods, step by step as its cluster layer makes them. It can die between any two steps.

use lull::model::{Call, Digest, File, Time, Visit, Visited, WorkloadId};
use lull::protocol::{Done, Failure, Input, Ticket};

use crate::agenda::Task;
use crate::api::{KEYS, SOURCE_KINDS, number};
use crate::cluster::{Cluster, Phase};
use crate::process::{Chore, unavailable};
use crate::script::{Reload, SOURCES};
use crate::world::World;

const LOOKS: u8 = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Stage {
    /// So many looks at the files have gone before.
    Look(u8),
    Call {
        proven: bool,
    },
    Note(Visited),
}

/// The visits of one action, after their touches.
pub struct Round {
    workload: WorkloadId,
    ticket: Ticket,
    began: Time,
    open: Vec<(Visit, Stage)>,
    result: Result<Done, Failure>,
    /// lull dies after so many steps.
    dies_after: Option<u8>,
}

impl Cluster {
    /// Whether these editions have the files that lull expects.
    fn has_files(&self, editions: [usize; SOURCES], files: &[File]) -> bool {
        files.iter().all(|file| {
            let source = usize::from(file.source.kind == SOURCE_KINDS[1]);
            let values = self.sources[source][editions[source]].values.unwrap_or_default();
            values[usize::from(*file.key == *KEYS[1])].map(|value| Digest(u64::from(value) + 1))
                == file.digest
        })
    }

    /// The sources are read again for a proof, and a touch has a precondition.
    pub fn admit_visit(&self, visit: &Visit) -> Result<(), Failure> {
        let pod = &self.pods[number(&visit.pod)];
        let is_current = visit.proof.iter().all(|files| self.has_files(self.editions(), files));
        match pod.phase {
            Phase::Gone => Err(Failure::Gone),
            _ if is_current && visit.version == Some(pod.version) => Ok(()),
            _ => Err(Failure::Conflict),
        }
    }

    fn can_reach(&self, pod: usize) -> bool {
        let pod = &self.pods[pod];
        self.is_running(pod) && !self.nodes[pod.node].dead && self.away_until().is_none()
    }

    fn look(&self, visit: &Visit, earlier: u8) -> Stage {
        let pod = number(&visit.pod);
        let sees = self.can_reach(pod) && self.in_place.is_some_and(Reload::has_proof);
        match visit.proof.as_ref().zip(self.pods[pod].files).filter(|_| sees) {
            None => Stage::Call { proven: false },
            Some((wanted, files)) if self.has_files(files.editions, wanted) => {
                Stage::Call { proven: visit.is_conclusive }
            }
            _ if earlier + 1 < LOOKS => Stage::Look(earlier + 1),
            _ => Stage::Note(Visited::Undelivered),
        }
    }

    fn call(&mut self, visit: &Visit) -> Result<(), Visited> {
        let pod = &self.pods[number(&visit.pod)];
        let is_bad =
            |source| self.reloads(pod, source) && pod.files.is_some_and(|it| self.breaks(pod, source, it));
        match visit.call {
            Some(Call::Nothing) => {}
            _ if !self.can_reach(pod.number) => return Err(Visited::Unreachable),
            Some(Call::Http { .. }) if (0..SOURCES).any(is_bad) => return Err(Visited::Refused(500)),
            _ => self.load(pod.number),
        }
        Ok(())
    }
}

impl World<'_> {
    /// Makes the touches that the API server accepts.
    pub fn begin_round(
        &mut self,
        process: usize,
        workload: WorkloadId,
        ticket: Ticket,
        visits: &[Visit],
        dies: bool,
    ) {
        let mut open = Vec::new();
        for visit in visits {
            if self.cluster.admit_visit(visit).is_ok() {
                self.cluster.pods[number(&visit.pod)].note = Some(visit.note);
                self.cluster.touch(number(&visit.pod));
                open.push((visit.clone(), Stage::Look(0)));
            }
        }
        let dies_after = dies.then(|| self.cluster.agenda.side_rng.u8(..3));
        let began = self.cluster.agenda.now;
        self.go_on(process, Round { workload, ticket, began, open, result: Err(unavailable()), dies_after });
    }

    pub fn step_round(&mut self, process: usize, mut round: Round) {
        let cluster = &mut self.cluster;
        for (visit, stage) in std::mem::take(&mut round.open) {
            let pod = number(&visit.pod);
            let next = match stage {
                Stage::Look(earlier) => cluster.look(&visit, earlier),
                Stage::Call { proven } => Stage::Note(Visited::of_call(cluster.call(&visit), proven)),
                Stage::Note(_)
                    if cluster.away_until().is_some() || cluster.pods[pod].phase == Phase::Gone =>
                {
                    continue;
                }
                Stage::Note(visited) => {
                    cluster.agenda.note(format_args!("the visit to pod {pod} ends {visited:?}"));
                    cluster.pods[pod].note = Some(visit.note.after(visited, cluster.agenda.now));
                    cluster.touch(pod);
                    self.referee.note_visit(cluster, &visit, visited, round.began);
                    round.result = Ok(Done::Other);
                    continue;
                }
            };
            round.open.push((visit, next));
        }
        self.go_on(process, round);
    }

    fn go_on(&mut self, process: usize, round: Round) {
        if round.dies_after == Some(0) {
            self.crash(200);
        }
        let chore = match round.open.is_empty() {
            true => Chore::Answer(Box::new(Input::Acted(round.workload, round.ticket, round.result)), None),
            false => Chore::Visit(Box::new(Round {
                dies_after: round.dies_after.and_then(|it| it.checked_sub(1)),
                ..round
            })),
        };
        let delay = self.cluster.agenda.side_rng.u64(10..1_000);
        self.cluster.agenda.after(delay, Task::Lull { process, chore });
    }
}
