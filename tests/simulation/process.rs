//! One lull process: the real controller, inside a model of the loop around it.

use std::ops::Range;
use std::time::Duration;

use lull::controller::Controller;
use lull::model::{DeployOwner, Key, Reading, Reason, Time, Updates, Watermark, Workload, WorkloadId};
use lull::protocol::{Action, Failure, Input, Output, Ticket};

use crate::agenda::Task;
use crate::api::number;
use crate::promises::{Grounds, Sight};
use crate::script::{Kind, Mishap, Op};
use crate::visits::Round;
use crate::watches::{Coverage, Watch};
use crate::world::World;

/// Something that is due for one process.
pub enum Chore {
    /// Once a second, as the keeper saves.
    Tick,
    Wake,
    /// The next event of a watch arrives, unless that connection has died.
    Deliver {
        kind: Kind,
        connection: u32,
    },
    Notice {
        kind: Kind,
        since: Time,
    },
    List(Kind),
    ListNamespaces,
    /// It finds the API server again.
    Reconnect,
    Save(Box<(Updates, Watermark, Coverage)>),
    Inspect {
        ticket: Ticket,
        workload: Box<Workload>,
        reread: bool,
        as_of: Vec<u64>,
    },
    ReadOwner(DeployOwner),
    Write {
        ticket: Ticket,
        workload: WorkloadId,
        action: Box<Action>,
        grounds: Box<Grounds>,
    },
    Visit(Box<Round>),
    Answer(Box<Input>, Option<Sight>),
}

pub struct Process {
    /// `None` once it has died.
    pub controller: Option<Controller>,
    pub watches: [Watch; 4],
    /// Its watches have been started. Under a namespace selector that follows the first list of Namespaces.
    pub watching: bool,
    /// While it has lost the API server: since when, and when it will find it again.
    pub away: Option<Range<Time>>,
    wake: Option<Time>,
    pub grounds: Grounds,
}

pub fn key() -> Key {
    Key::new(&[1; Key::LENGTH])
}

pub fn unavailable() -> Failure {
    Failure::Unavailable { detail: "the connection was reset".into(), retry_after: None }
}

impl World<'_> {
    pub fn later(&mut self, process: usize, chore: Chore) {
        self.cluster.agenda.soon(1..150, Task::Lull { process, chore });
    }

    /// Starts a process. It leads at once if there is no election.
    pub fn launch(&mut self) {
        let process = self.processes.len();
        let controller = Some(Controller::new(self.settings.clone(), key()));
        self.processes.push(Process {
            controller,
            watches: Default::default(),
            watching: false,
            away: None,
            wake: None,
            grounds: Grounds::default(),
        });
        self.cluster.agenda.note(format_args!("lull {process} starts"));
        if !self.script.setup.standby {
            self.leader = Some(process);
        }
        self.read_ledger(process);
        if self.script.setup.standby {
            self.tell(process, Input::StandBy);
        }
        self.begin_watching(process);
        self.cluster.agenda.after(1_000, Task::Lull { process, chore: Chore::Tick });
    }

    pub fn tell(&mut self, process: usize, mut input: Input) {
        self.sabotage.into_iter().for_each(|sabotage| sabotage.tamper(&mut input));
        if let Some(controller) = &mut self.processes[process].controller {
            controller.handle(input, self.cluster.agenda.now);
        }
    }

    pub fn do_chore(&mut self, process: usize, chore: Chore) {
        let now = self.cluster.agenda.now;
        // A write that has been sent lands whether or not its sender lives.
        if self.processes[process].controller.is_none() && !matches!(chore, Chore::Write { .. }) {
            return;
        }
        // These are tried until they succeed.
        let retried = matches!(chore, Chore::List(_) | Chore::ListNamespaces | Chore::Save(_));
        if let Some(away) = self.processes[process].away.as_ref().filter(|_| retried) {
            let lag =
                if matches!(chore, Chore::Save(_)) { 0 } else { self.cluster.agenda.side_rng.u64(..1_500) };
            return self
                .cluster
                .agenda
                .at(away.end + Duration::from_millis(lag), Task::Lull { process, chore });
        }
        match chore {
            Chore::Tick => return self.tick(process),
            Chore::Wake => self.processes[process].wake = None,
            Chore::Deliver { kind, connection } => {
                if !self.deliver(process, kind, connection) {
                    return;
                }
            }
            Chore::Notice { kind, since } => self.notice(process, kind, since),
            Chore::List(kind) => self.list(process, kind),
            Chore::ListNamespaces => self.list_namespaces(process),
            Chore::Reconnect => self.reconnect(process),
            Chore::Save(save) => return self.save(process, *save),
            Chore::Inspect { ticket, workload, reread, as_of } => {
                let app = number(&workload.id.name);
                let result = self.read(|world| world.cluster.inspect(&workload, reread, &as_of));
                if reread {
                    let grounds = &mut self.processes[process].grounds;
                    grounds.requested[app] |= self.cluster.apps[app].request.is_some();
                    grounds.unfinished[app] |= !self.cluster.has_rolled_out(app);
                }
                let sight = result.is_ok().then(|| Sight::pods(&self.cluster, app));
                return self.later(
                    process,
                    Chore::Answer(Box::new(Input::Inspected(workload.id, ticket, result)), sight),
                );
            }
            Chore::ReadOwner(owner) => {
                let result =
                    self.read(|world| Reading { activity: world.deployer.activity(now), forbidden: None });
                let sight = result.is_ok().then_some(Sight::Release(now));
                return self.later(process, Chore::Answer(Box::new(Input::OwnerRead(owner, result)), sight));
            }
            Chore::Write { ticket, workload, action, grounds } => {
                return self.write(process, ticket, workload, &action, &grounds);
            }
            Chore::Visit(round) => return self.step_round(process, *round),
            Chore::Answer(input, sight) => {
                sight.into_iter().for_each(|sight| self.processes[process].grounds.add(sight));
                self.tell(process, *input);
            }
        }
        self.run_controller(process);
    }

    pub fn run_controller(&mut self, process: usize) {
        let now = self.cluster.agenda.now;
        let own = &mut self.processes[process];
        let Some(controller) = &mut own.controller else { return };
        let outputs = controller.run(now);
        (0..2)
            .filter(|app| own.grounds.requested[*app])
            .for_each(|app| self.referee.request_seen[app] = Some(now));
        if let Some(at) = controller.next_wake().filter(|at| own.wake.is_none_or(|wake| *at < wake)) {
            own.wake = Some(at);
            self.cluster.agenda.at(at, Task::Lull { process, chore: Chore::Wake });
        }
        for output in outputs {
            let chore = match output {
                Output::Inspect { ticket, workload, reread, as_of, .. } => {
                    Chore::Inspect { ticket, workload, reread: reread.is_some(), as_of }
                }
                Output::ReadOwner(owner) => Chore::ReadOwner(owner),
                // The model's ReplicaSets have no annotations, and no pod depends on this write.
                Output::Act { ref action, .. } if matches!(**action, Action::LabelRevision { .. }) => {
                    continue;
                }
                Output::Act { ticket, workload, action, .. } => {
                    let grounds = Box::new(self.processes[process].grounds.clone());
                    Chore::Write { ticket, workload, action, grounds }
                }
                Output::Notice(notice) => {
                    let app = number(&notice.workload.name);
                    match notice.reason {
                        Reason::Reloaded | Reason::ReloadedInPlace => self.referee.restarts[app] += 1,
                        Reason::StaleConfig => {
                            self.referee.judge_notice(&self.cluster, process, app, self.settings.debounce)
                        }
                        Reason::RolloutStuck | Reason::Recovered => {
                            self.referee.is_stuck[app] = notice.reason == Reason::RolloutStuck
                        }
                        _ => {}
                    }
                    self.cluster.agenda.note(format_args!(
                        "lull {process} reports {} on app {}",
                        notice.reason, notice.workload.name
                    ));
                    continue;
                }
                _ => continue,
            };
            self.later(process, chore);
        }
    }

    fn read<T>(&mut self, serve: impl FnOnce(&Self) -> T) -> Result<T, Failure> {
        match self.mishap.take_if(|mishap| *mishap == Mishap::ReadFails) {
            Some(_) => Err(unavailable()),
            None if self.cluster.away_until().is_some() => Err(unavailable()),
            None => Ok(serve(self)),
        }
    }

    fn write(
        &mut self,
        process: usize,
        ticket: Ticket,
        workload: WorkloadId,
        action: &Action,
        grounds: &Grounds,
    ) {
        let (app, mishap) =
            (number(&workload.name), self.mishap.take_if(|mishap| *mishap != Mishap::ReadFails));
        let admitted = match mishap {
            _ if self.cluster.away_until().is_some() => Err(unavailable()),
            Some(Mishap::Conflict) => Err(Failure::Conflict),
            Some(Mishap::WriteFails) => Err(unavailable()),
            _ => self.cluster.admit(app, action),
        };
        let mut result = admitted.map(|()| {
            self.referee.judge_write(&mut self.cluster, &self.deployer, app, action, grounds);
            self.cluster.perform(app, action)
        });
        if mishap.is_some() {
            self.referee.calm_from = self
                .referee
                .calm_from
                .max(self.cluster.agenda.now + Op::Crash { down_ms: 200 }.disturbs_for());
        }
        if let (Action::Reload(visits), Ok(_)) = (action, &result) {
            return self.begin_round(process, workload, ticket, visits, mishap.is_some());
        }
        match mishap {
            Some(Mishap::AnswerLost) => result = Err(unavailable()),
            Some(Mishap::CrashOnWrite) => self.crash(200),
            _ => {}
        }
        if let Err(failure) = &result {
            self.cluster.agenda.note(format_args!("lull {process}'s write to app {app} fails: {failure}"));
        }
        self.later(process, Chore::Answer(Box::new(Input::Acted(workload, ticket, result)), None));
    }
}
