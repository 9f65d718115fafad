//! One lull process: the real controller, inside a model of the loop, the watches and the ledger keeper around it.

use std::collections::VecDeque;
use std::time::Duration;

use lull::controller::Controller;
use lull::model::{DeployOwner, Key, Reading, Time, Updates, Watermark, Workload, WorkloadId, WorkloadKind};
use lull::protocol::{Action, Failure, Input, Output, Resource, Ticket, WatchEvent, WatchId};

use crate::agenda::Task;
use crate::api::{SOURCE_KINDS, number};
use crate::cluster::Event;
use crate::promises::{Gap, Grounds, Sight};
use crate::script::{Kind, Mishap, SOURCES};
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
    Save(Box<(Updates, Watermark, Time)>),
    Inspect {
        ticket: Ticket,
        workload: Box<Workload>,
        reread: bool,
    },
    ReadOwner {
        owner: DeployOwner,
        hooks: bool,
    },
    Write {
        ticket: Ticket,
        workload: WorkloadId,
        action: Box<Action>,
        grounds: Box<Grounds>,
    },
    Answer(Box<Input>, Option<Sight>),
}

#[derive(Default)]
struct Watch {
    connected: bool,
    connection: u32,
    /// Events on their way, each with the time of its write.
    queue: VecDeque<(Time, Event)>,
    /// No event arrives before this.
    busy_until: Time,
    last_heard: Time,
    /// The gap that its next list closes.
    gap: Option<Gap>,
}

pub struct Process {
    /// `None` once it has died.
    pub controller: Option<Controller>,
    watches: [Watch; 4],
    wake: Option<Time>,
    grounds: Grounds,
}

fn feed(kind: Kind) -> WatchId {
    let resource = match kind {
        Kind::Secrets | Kind::ConfigMaps => Resource::Source(SOURCE_KINDS[kind as usize]),
        Kind::Deployments => Resource::Workload(WorkloadKind::DEPLOYMENT),
        Kind::DetachedPods => Resource::DetachedPods,
    };
    WatchId { resource, namespace: None }
}

fn unavailable() -> Failure {
    Failure::Unavailable { detail: "the connection was reset".into(), retry_after: None }
}

impl Process {
    /// When the oldest write happened that it has yet to see.
    fn behind_since(&self) -> Option<Time> {
        let since = |watch: &Watch| watch.gap.map(|gap| gap.from).or(watch.queue.front().map(|(at, _)| *at));
        self.watches.iter().filter_map(since).min()
    }
}

impl World<'_> {
    fn later(&mut self, process: usize, chore: Chore) {
        self.cluster.agenda.soon(1..150, Task::Lull { process, chore });
    }

    /// Starts a process. It leads at once if there is no election.
    pub fn launch(&mut self) {
        let process = self.processes.len();
        let controller = Some(Controller::new(self.settings.clone(), Key::new(&[1; Key::LENGTH])));
        self.processes.push(Process {
            controller,
            watches: Default::default(),
            wake: None,
            grounds: Grounds::default(),
        });
        self.cluster.agenda.note(format_args!("lull {process} starts"));
        self.read_ledger(process);
        if self.script.setup.standby {
            self.tell(process, Input::StandBy);
        } else {
            self.leader = Some(process);
        }
        for kind in Kind::ALL {
            self.tell(process, Input::Watch(feed(kind), WatchEvent::Added));
            self.cluster.agenda.soon(1..1_500, Task::Lull { process, chore: Chore::List(kind) });
        }
        self.cluster.agenda.after(1_000, Task::Lull { process, chore: Chore::Tick });
    }

    pub fn read_ledger(&mut self, process: usize) {
        let now = self.cluster.agenda.now;
        let claimed = self.ledger.watched.map_or(now, |mark| mark.at);
        for (kind, watch) in Kind::ALL.into_iter().zip(&mut self.processes[process].watches) {
            let gap = Gap { kind, from: self.saved_up_to.min(claimed), claimed, until: now };
            self.referee.gaps.push(gap);
            if !watch.connected || watch.gap.is_some() {
                watch.gap =
                    Some(Gap { from: watch.gap.map_or(gap.from, |own| own.from.min(gap.from)), ..gap });
            }
        }
        self.tell(process, Input::Lead(Box::new(self.ledger.clone())));
    }

    pub fn tell(&mut self, process: usize, mut input: Input) {
        self.sabotage.into_iter().for_each(|sabotage| sabotage.tamper(&mut input));
        if let Some(controller) = &mut self.processes[process].controller {
            controller.handle(input, self.cluster.agenda.now);
        }
    }

    /// Puts the cluster's new events on every open watch.
    pub fn broadcast(&mut self) {
        let agenda = &mut self.cluster.agenda;
        for event in self.cluster.events.drain(..) {
            let kind = event.kind();
            for (process, own) in self.processes.iter_mut().enumerate() {
                let watch = &mut own.watches[kind as usize];
                if own.controller.is_some() && watch.connected {
                    watch.busy_until =
                        watch.busy_until.max(agenda.now + Duration::from_millis(agenda.delay(1..300)));
                    watch.queue.push_back((agenda.now, event.clone()));
                    let chore = Chore::Deliver { kind, connection: watch.connection };
                    agenda.at(watch.busy_until, Task::Lull { process, chore });
                }
            }
        }
    }

    pub fn stall(&mut self, process: usize, kind: Kind, millis: u64) {
        let watch = &mut self.processes[process].watches[kind as usize];
        watch.busy_until = watch.busy_until.max(self.cluster.agenda.now + Duration::from_millis(millis));
    }

    pub fn break_watch(&mut self, process: usize, kind: Kind, silent_ms: u64, down_ms: u64) {
        let (watch, agenda) = (&mut self.processes[process].watches[kind as usize], &mut self.cluster.agenda);
        if !std::mem::take(&mut watch.connected) {
            return;
        }
        // A connection that closes was current until then. Of a silent one, only its last event is known.
        let since = if silent_ms == 0 { agenda.now } else { watch.last_heard };
        let from = watch.queue.front().map_or(since, |(at, _)| since.min(*at));
        watch.gap = Some(Gap { kind, from, claimed: since, until: since });
        watch.queue.clear();
        watch.connection += 1;
        agenda.after(silent_ms, Task::Lull { process, chore: Chore::Notice { kind, since } });
        agenda.after(silent_ms + down_ms, Task::Lull { process, chore: Chore::List(kind) });
    }

    pub fn do_chore(&mut self, process: usize, chore: Chore) {
        let now = self.cluster.agenda.now;
        // A write that has been sent lands whether or not its sender lives.
        if self.processes[process].controller.is_none() && !matches!(chore, Chore::Write { .. }) {
            return;
        }
        match chore {
            Chore::Tick => return self.tick(process),
            Chore::Wake => self.processes[process].wake = None,
            Chore::Deliver { kind, connection } => {
                let watch = &mut self.processes[process].watches[kind as usize];
                if watch.connection != connection {
                    return;
                }
                let Some((_, event)) = watch.queue.pop_front() else { return };
                watch.last_heard = now;
                let event = self.show(process, event);
                self.tell(process, Input::Watch(feed(kind), event));
            }
            Chore::Notice { kind, since } => {
                self.tell(process, Input::Watch(feed(kind), WatchEvent::Behind(since)))
            }
            Chore::List(kind) => self.list(process, kind),
            Chore::Save(save) => {
                if self.leader == Some(process) {
                    let (updates, mark, truly) = *save;
                    self.ledger.apply(updates);
                    (self.ledger.watched, self.saved_up_to) = (Some(mark), truly);
                }
                return;
            }
            Chore::Inspect { ticket, workload, reread } => {
                let app = number(&workload.id.name);
                self.referee.tally.inspections += 1;
                let result = self.read(|world| world.cluster.inspect(&workload, reread));
                let sight = result.is_ok().then(|| Sight::pods(&self.cluster, app));
                return self.later(
                    process,
                    Chore::Answer(Box::new(Input::Inspected(workload.id, ticket, result)), sight),
                );
            }
            Chore::ReadOwner { owner, hooks } => {
                let result = self
                    .read(|world| Reading { activity: world.deployer.activity(hooks, now), forbidden: None });
                let sight = result.is_ok().then_some(Sight::Release(now));
                return self.later(process, Chore::Answer(Box::new(Input::OwnerRead(owner, result)), sight));
            }
            Chore::Write { ticket, workload, action, grounds } => {
                return self.write(process, ticket, workload, &action, &grounds);
            }
            Chore::Answer(input, sight) => {
                sight.into_iter().for_each(|sight| self.processes[process].grounds.add(sight));
                self.tell(process, *input);
            }
        }
        self.run_controller(process);
    }

    fn show(&mut self, process: usize, event: Event) -> WatchEvent {
        if let Event::Source { source, edition } = event {
            self.cluster.agenda.note(format_args!(
                "lull {process} sees source {source} at rv {}",
                self.cluster.sources[source][edition].at.version
            ));
            self.processes[process].grounds.editions[source] = edition;
            self.referee.shown(source, edition, self.cluster.agenda.now);
        }
        if let Event::Deployment(workload) = &event {
            self.processes[process].grounds.apps[number(&workload.id.name)] =
                workload.sequence().unwrap_or_default();
        }
        self.cluster.decode(event)
    }

    fn list(&mut self, process: usize, kind: Kind) {
        let (watch, now) = (&mut self.processes[process].watches[kind as usize], self.cluster.agenda.now);
        (watch.connected, watch.last_heard, watch.busy_until) = (true, now, now);
        self.referee.gaps.extend(watch.gap.take().map(|gap| Gap { until: now, ..gap }));
        if kind as usize >= SOURCES {
            self.cluster.agenda.note(format_args!("lull {process} lists {kind:?}"));
        }
        self.tell(process, Input::Watch(feed(kind), WatchEvent::Listing));
        for event in self.cluster.list(kind) {
            if let WatchEvent::Applied(object) = self.show(process, event) {
                self.tell(process, Input::Watch(feed(kind), WatchEvent::Listed(object)));
            }
        }
        self.tell(process, Input::Watch(feed(kind), WatchEvent::Synced));
    }

    fn tick(&mut self, process: usize) {
        let now = self.cluster.agenda.now;
        self.cluster.agenda.after(1_000, Task::Lull { process, chore: Chore::Tick });
        let own = &mut self.processes[process];
        let truly = own.behind_since().unwrap_or(now);
        let Some(controller) = own.controller.as_mut().filter(|_| self.leader == Some(process)) else {
            return;
        };
        let (updates, mark) = controller.take_updates(now);
        self.staged.sources.extend(updates.sources);
        self.staged.workloads.extend(updates.workloads);
        let Some(mark) = mark else { return };
        // With nothing to store, the watermark travels on the Lease, which is renewed every two seconds.
        let renews = self.ledger.watched.is_none_or(|stored| now.since(stored.at) >= Duration::from_secs(2));
        if self.staged != Updates::default() {
            let updates = std::mem::take(&mut self.staged);
            self.later(process, Chore::Save(Box::new((updates, mark, truly))));
        } else if renews {
            (self.ledger.watched, self.saved_up_to) = (Some(mark), truly);
        }
    }

    pub fn run_controller(&mut self, process: usize) {
        let now = self.cluster.agenda.now;
        let own = &mut self.processes[process];
        let Some(controller) = &mut own.controller else { return };
        let outputs = controller.run(now);
        if let Some(at) = controller.next_wake().filter(|at| own.wake.is_none_or(|wake| *at < wake)) {
            own.wake = Some(at);
            self.cluster.agenda.at(at, Task::Lull { process, chore: Chore::Wake });
        }
        for output in outputs {
            let chore = match output {
                Output::Inspect { ticket, workload, reread } => {
                    Chore::Inspect { ticket, workload, reread: reread.is_some() }
                }
                Output::ReadOwner { owner, hooks } => Chore::ReadOwner { owner, hooks },
                Output::Act { ticket, workload, action, .. } => {
                    let grounds = Box::new(self.processes[process].grounds.clone());
                    Chore::Write { ticket, workload, action: Box::new(action), grounds }
                }
                Output::Notice(notice) => {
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
            Some(Mishap::Conflict) => Err(Failure::Conflict),
            Some(Mishap::WriteFails) => Err(unavailable()),
            _ => self.cluster.admit(app, action),
        };
        let mut result = admitted.map(|()| {
            self.referee.judge_write(&mut self.cluster, &self.deployer, app, action, grounds);
            self.cluster.perform(app, action)
        });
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
