//! One run: plays a script against the cluster and lull, lets everything come to rest, and asks the referee.

use std::sync::Arc;
use std::time::Duration;

use lull::controller::Controller;
use lull::model::{Ledger, Scope, Settings, Strategy, Time, Updates};
use lull::protocol::Input;

use crate::agenda::{Agenda, Task};
use crate::api::number;
use crate::cluster::{Cluster, Phase};
use crate::deployer::Deployer;
use crate::keeper::Shelf;
use crate::process::{Chore, Process};
use crate::promises::{Breach, Promise, Referee, Tally};
use crate::sabotage::Sabotage;
use crate::script::{Deploy, Mishap, Op, Reload, Script};
use crate::sources::Edit;
use crate::watches::Coverage;

/// By now the apps are installed and lull has stored its baseline, and the script begins.
const PROLOGUE_MS: u64 = 12_000;
/// How long after the script lull may take to come to rest.
pub const PATIENCE: Duration = Duration::from_secs(1_200);

pub struct World<'a> {
    pub script: &'a Script,
    pub sabotage: Option<Sabotage>,
    pub settings: Arc<Settings>,
    pub cluster: Cluster,
    pub deployer: Deployer,
    pub processes: Vec<Process>,
    pub leader: Option<usize>,
    /// The ledger as stored, what the leader has yet to store, and what the stored one really covers.
    pub ledger: Ledger,
    pub staged: Updates,
    pub stored: Coverage,
    /// `None` if the ledger has room for everything.
    pub shelf: Option<Shelf>,
    pub mishap: Option<Mishap>,
    pub namespaces_refused_until: Time,
    pub referee: Referee,
    pub steps_done: usize,
    pub healed: Option<Time>,
}

/// How a run went.
#[derive(Debug, PartialEq)]
pub struct Report {
    /// The first breach of each promise.
    pub breaches: Vec<Breach>,
    pub tally: Tally,
    pub trace: Vec<String>,
}

impl Report {
    pub fn breaks(&self, promise: Promise) -> bool {
        self.breaches.iter().any(|breach| breach.promise == promise)
    }
}

pub fn play(script: &Script, sabotage: Option<Sabotage>, traced: bool) -> Report {
    let setup = &script.setup;
    let settings = Settings {
        debounce: Duration::from_millis(setup.debounce_ms),
        strategy: if setup.evict { Strategy::Evict } else { Strategy::Auto },
        reload_on_create: setup.reload_on_create,
        soak: Duration::from_millis(setup.soak_ms),
        in_place_http: true,
        in_place_exec: setup
            .in_place
            .is_some_and(|how| how.has_proof() || matches!(how, Reload::Signal { .. })),
        scope: Scope {
            source_selector: setup.source_selector.then(|| "reload".into()),
            namespace_selector: setup.namespace_selector.then(|| "reload".into()),
            ..Scope::default()
        },
        // Shorter than the defaults, so that runs reach them.
        progress_deadline: Duration::from_secs(30),
        loop_delay: Duration::from_secs(5),
        ..Settings::default()
    };
    let mut world = World {
        script,
        sabotage,
        settings: Arc::new(settings),
        cluster: Cluster::new(Agenda::new(script.seed, traced), setup),
        deployer: Deployer::new(setup),
        processes: Vec::new(),
        leader: None,
        ledger: Ledger::default(),
        staged: Updates::default(),
        stored: Coverage::default(),
        shelf: setup.ledger_bytes.map(Shelf::new),
        mishap: None,
        namespaces_refused_until: Time::default(),
        referee: Referee::default(),
        steps_done: 0,
        healed: None,
    };
    world.run();
    let Referee { breaches, tally, .. } = world.referee;
    Report { breaches, tally, trace: world.cluster.agenda.trace.unwrap_or_default() }
}

impl World<'_> {
    fn run(&mut self) {
        let agenda = &mut self.cluster.agenda;
        let second = agenda.rng.u64(..5_000);
        let (lull, apps) = if self.script.setup.lull_first { (0, second) } else { (second, 0) };
        agenda.after(apps, Task::Install);
        agenda.after(lull, Task::Launch);
        if self.script.setup.standby {
            agenda.after(lull, Task::Launch);
            agenda.after(lull, Task::Elect);
        }
        let mut at = PROLOGUE_MS;
        for (index, step) in self.script.steps.iter().enumerate() {
            at += step.after_ms;
            agenda.after(at, Task::Step(index));
        }
        agenda.after(at + 10_000, Task::Heal);

        while let Some(task) = self.cluster.agenda.next() {
            let resting = matches!(task, Task::Lull { chore: Chore::Tick, .. }) && self.is_at_rest();
            if resting
                || self.healed.is_some_and(|at| self.cluster.agenda.now > at + PATIENCE)
                    && !self.cluster.window_is_closed
            {
                let busy = (!resting).then(|| self.pending_apps());
                if let Some(leader) = self.leader {
                    self.referee.record_outages(leader, self.cluster.agenda.now);
                }
                return self.referee.judge_end(&self.cluster, self.script.setup.evict, busy.as_deref());
            }
            let is_tick = matches!(task, Task::Lull { chore: Chore::Tick, .. });
            self.perform(task);
            if is_tick && self.healed.is_some() {
                self.attend();
            }
            self.broadcast();
        }
    }

    pub fn controller(&self) -> Option<&Controller> {
        self.leader.and_then(|leader| self.processes[leader].controller.as_ref())
    }

    fn pending_apps(&self) -> Vec<usize> {
        let stale = self.controller().map(|controller| controller.status(self.cluster.agenda.now).stale);
        stale.into_iter().flatten().map(|(id, ..)| number(&id.name)).collect()
    }

    /// Nothing is on its way, and lull has no timer running and no workload pending.
    fn is_at_rest(&self) -> bool {
        self.healed.is_some()
            && !self.cluster.window_is_closed
            && self.cluster.agenda.is_idle()
            && self.controller().is_some_and(|controller| controller.next_wake().is_none())
            && self.pending_apps().is_empty()
    }

    /// Whether a task has to wait while the API server is away. A process that runs meets the outage itself.
    fn needs_api(&self, task: &Task) -> bool {
        match task {
            Task::Step(index) => !matches!(self.script.steps[*index].op, Op::Crash { .. }),
            Task::Lull { .. } => false,
            _ => true,
        }
    }

    fn perform(&mut self, task: Task) {
        if let Some(end) = self.cluster.away_until().filter(|_| self.needs_api(&task)) {
            return self.cluster.agenda.at(end, task);
        }
        match task {
            Task::Install => self.deployer.begin(Deploy::default(), &mut self.cluster),
            Task::Step(index) => {
                let step = self.script.steps[index];
                self.cluster.agenda.reseed(step.salt);
                self.cluster.agenda.note(format_args!("> {:?}", step.op));
                let calm = self.cluster.agenda.now + step.op.disturbs_for();
                self.referee.calm_from = self.referee.calm_from.max(calm);
                self.apply(step.op);
                self.steps_done += 1;
            }
            Task::Heal => self.heal(),
            Task::Reconcile { app } => self.cluster.reconcile(app),
            Task::Kubelet { pod } => self.cluster.advance_pod(pod),
            Task::Report { pod } => self.cluster.report_start(pod),
            Task::Sync { pod } => self.cluster.sync(pod),
            Task::Commit(admission) => self.cluster.commit(admission),
            Task::CatchUp { node } => self.cluster.retry_blocked(Some(node)),
            Task::Deploy => {
                let in_hook = self.deployer.runs_post_hook();
                if self.deployer.advance(&mut self.cluster) {
                    self.referee.judge_timeout(&self.cluster, in_hook);
                }
            }
            Task::Launch => self.launch(),
            Task::Elect => {
                let nth = self.cluster.agenda.rng.usize(..2);
                let Some(process) = self.living(nth) else {
                    return self.cluster.agenda.after(1_000, Task::Elect);
                };
                self.cluster.agenda.note(format_args!("lull {process} leads"));
                self.leader = Some(process);
                self.read_ledger(process);
                self.run_controller(process);
            }
            Task::Lull { process, chore } => self.do_chore(process, chore),
        }
    }

    fn living(&self, nth: usize) -> Option<usize> {
        let living =
            (0..self.processes.len()).filter(|process| self.processes[*process].controller.is_some());
        living.cycle().nth(nth)
    }

    fn apply(&mut self, op: Op) {
        let cluster = &mut self.cluster;
        let apps = cluster.apps.len();
        let past = |cluster: &Cluster, source: usize| {
            cluster.sources[source].iter().rev().filter_map(|edition| edition.values).collect::<Vec<_>>()
        };
        let running = |cluster: &Cluster, nth: usize| {
            let pods =
                cluster.pods.iter().filter(|pod| matches!(pod.phase, Phase::Running | Phase::Ready(_)));
            pods.map(|pod| pod.number).cycle().nth(nth)
        };
        let restartable = |cluster: &Cluster, nth: usize| {
            running(cluster, nth).filter(|pod| !cluster.nodes[cluster.pods[*pod].node].dead)
        };
        match op {
            Op::Set { source, key, value } => {
                let mut values = past(cluster, source).first().copied().unwrap_or([Some(0); 2]);
                values[key] = value;
                cluster.submit(Edit::by_hand(source, Some(values)));
            }
            Op::Revert { source } => {
                let today = cluster.source(source).values;
                let earlier = past(cluster, source).into_iter().find(|values| Some(*values) != today);
                cluster.submit(Edit::by_hand(source, earlier.or(today)));
            }
            Op::Label { source } => {
                cluster.submit(Edit { relabel: true, ..Edit::by_hand(source, cluster.source(source).values) })
            }
            Op::Delete { source } => cluster.submit(Edit::by_hand(source, None)),
            Op::Churn { count } => cluster.churn(count),
            Op::Select { source, selected } => cluster.select(source, selected),
            Op::SlowAdmission { ms } => cluster.admission_ms = ms,
            Op::Outage { ms, lags_ms } => self.begin_outage(ms, lags_ms),
            Op::NodeDown { node } => cluster.kill_node(node),
            Op::RefuseNamespaces { ms } => {
                self.namespaces_refused_until = cluster.agenda.now + Duration::from_millis(ms)
            }
            Op::NodeUp => cluster.revive_nodes(),
            Op::Deploy(deploy) => self.deployer.begin(deploy, cluster),
            Op::SetImage { app } => cluster.update_app(app % apps, |deployment, second| {
                (deployment.template.image, deployment.edited) =
                    (deployment.template.image + 100, Some(second));
            }),
            Op::Undo { app } => cluster.undo(app % apps),
            Op::Request { app } => self.request(app % apps),
            Op::CloseWindow => cluster.set_window(true),
            Op::Scale { app, replicas } => {
                cluster.update_app(app % apps, |deployment, _| deployment.replicas = replicas)
            }
            Op::RestartContainer { pod } => {
                restartable(cluster, pod).into_iter().for_each(|pod| cluster.restart_container(pod))
            }
            Op::RestartUnreported { pod, ms } => {
                restartable(cluster, pod).into_iter().for_each(|pod| cluster.restart_unreported(pod, ms))
            }
            Op::DeletePod { pod } => {
                running(cluster, pod).into_iter().for_each(|pod| cluster.delete_pod(pod))
            }
            Op::Stall { process, kind, ms } => {
                self.living(process).into_iter().for_each(|process| self.stall(process, kind, ms))
            }
            Op::Break { process, kind, silent_ms, down_ms } => {
                self.living(process)
                    .into_iter()
                    .for_each(|process| self.break_watch(process, kind, silent_ms, down_ms));
            }
            Op::Arm(mishap) => self.mishap = Some(mishap),
            Op::Crash { down_ms } => self.crash(down_ms),
            Op::Depose { down_ms } => self.depose(down_ms),
        }
    }

    pub fn depose(&mut self, down_ms: u64) {
        if let Some(process) = self.leader.take_if(|_| self.script.setup.standby) {
            self.staged = Updates::default();
            self.tell(process, Input::StandBy);
            // The Lease outlasts every write that its holder has sent.
            self.cluster.agenda.after(down_ms + 200, Task::Elect);
        }
    }

    pub fn crash(&mut self, down_ms: u64) {
        let Some(process) = self.leader.take() else { return };
        self.cluster.agenda.note(format_args!("lull {process} dies"));
        (self.processes[process].controller, self.staged) = (None, Updates::default());
        if self.script.setup.standby {
            self.cluster.agenda.soon(1..20_000, Task::Launch);
            self.cluster.agenda.after(down_ms + 200, Task::Elect);
        } else {
            self.cluster.agenda.after(down_ms + 200, Task::Launch);
        }
    }

    pub fn request(&mut self, app: usize) {
        let now = self.cluster.agenda.now;
        self.referee.requested[app] = Some(now);
        self.cluster.update_app(app, |deployment, _| deployment.request = Some(now));
    }
}
