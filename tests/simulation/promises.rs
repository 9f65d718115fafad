//! The referee. It judges by what the model knows to have happened, and shares no code with lull's rule.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use lull::model::{Step, Time};
use lull::protocol::Action;

use crate::allowances::Allowance;
use crate::api::number;
use crate::cluster::{Cluster, Pod};
use crate::deployer::Deployer;
use crate::outage::SeenOutage;
use crate::script::SOURCES;
use crate::watches::Gap;

/// The longest that a write may follow the read of the release that allowed it.
const INSTANT: Duration = Duration::from_secs(1);
/// The longest that one step keeps an event from lull.
const LONGEST_STALL: Duration = Duration::from_secs(40);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Promise {
    NeverStale,
    NeverTwice,
    NeverInTheWay,
    ComesUp,
    NoPodLeaked,
    ComesToRest,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Breach {
    pub promise: Promise,
    pub detail: String,
}

/// What runs have exercised, and how often they needed an allowance.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    pub patches: u64,
    pub pods_replaced: u64,
    pub visits: u64,
    /// Writes that met a deploy which had begun since lull's last look.
    pub raced_deploys: u64,
    /// Writes to a workload whose rollout was unfinished, during a deploy that a slow admission had silenced.
    pub stalled_deploys: u64,
    /// Deploys that timed out, for any reason.
    pub timeouts: u64,
    /// Times that lull stopped after an undo, and someone had to ask for the restart.
    pub left_to_people: u64,
    /// For each allowance, the runs that ended with a pod stale under it.
    pub allowances: [u64; Allowance::ALL.len()],
}

impl std::ops::AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.patches += other.patches;
        self.pods_replaced += other.pods_replaced;
        self.visits += other.visits;
        self.raced_deploys += other.raced_deploys;
        self.stalled_deploys += other.stalled_deploys;
        self.timeouts += other.timeouts;
        self.left_to_people += other.left_to_people;
        self.allowances.iter_mut().zip(other.allowances).for_each(|(own, other)| *own += other);
    }
}

/// The truth behind one answer to lull.
pub enum Sight {
    /// An app's live pods at a time.
    Pods(usize, Time, Vec<Pod>),
    Release(Time),
}

impl Sight {
    pub fn pods(cluster: &Cluster, app: usize) -> Self {
        Self::Pods(
            app,
            cluster.agenda.now,
            cluster.pods_of(app).filter(|pod| pod.is_live()).cloned().collect(),
        )
    }
}

/// What a process had been shown when it decided.
#[derive(Clone, Default)]
pub struct Grounds {
    pub editions: [usize; SOURCES],
    /// The apps whose rollout it had been shown to be unfinished, and those that had a request by `lull restart`.
    pub unfinished: [bool; 2],
    pub requested: [bool; 2],
    pods: [Vec<(Time, Pod)>; 2],
    release_read: Time,
}

impl Grounds {
    pub fn pods_of(&self, app: usize) -> impl Iterator<Item = &Pod> {
        self.pods[app].iter().map(|(_, pod)| pod)
    }

    pub fn add(&mut self, sight: Sight) {
        match sight {
            Sight::Pods(app, at, pods) => {
                // Two reads can be under way at once, and a write may rest on the earlier.
                self.pods[app].retain(|(earlier, _)| *earlier + INSTANT >= at);
                self.pods[app].extend(pods.into_iter().map(|pod| (at, pod)));
            }
            Sight::Release(at) => self.release_read = at,
        }
    }
}

#[derive(Default)]
pub struct Referee {
    pub gaps: Vec<Gap>,
    /// For each edition of each source, the last time that a watch delivered it.
    pub deliveries: [Vec<Option<Time>>; SOURCES],
    /// Each process, with each source and edition that a watch or a list has shown it.
    pub shown: BTreeSet<(usize, usize, usize)>,
    pub outages: Vec<SeenOutage>,
    pub breaches: Vec<Breach>,
    pub tally: Tally,
    /// The apps whose pods lull has begun to replace one by one.
    evicted: [bool; 2],
    /// For each app: the restarts that lull has announced, and whether it has said that the last is stuck.
    pub restarts: [usize; 2],
    pub is_stuck: [bool; 2],
    /// For each app: when `lull restart` last asked, and the last time that a lull had such a request before it.
    pub requested: [Option<Time>; 2],
    pub request_seen: [Option<Time>; 2],
    /// For each pod whose last visit had proof, when lull first came with that config.
    pub proven: BTreeMap<usize, Time>,
    /// For each app, the process that last told of its stale pods, and when.
    notices: [Option<(usize, Time)>; 2],
    /// From when on nothing that the script has done could delay lull.
    pub calm_from: Time,
}

impl Referee {
    pub fn delivered(&mut self, source: usize, edition: usize, now: Time) {
        let deliveries = &mut self.deliveries[source];
        deliveries.resize(deliveries.len().max(edition + 1), None);
        deliveries[edition] = Some(now);
    }

    /// Notes that a leader has stored what it knew at `taken`.
    pub fn record_outages(&mut self, process: usize, taken: Time) {
        for outage in &mut self.outages {
            outage.recorded |= outage.process == process && outage.span.end <= taken;
        }
    }

    pub fn fault(&mut self, promise: Promise, detail: String) {
        if self.breaches.iter().all(|breach| breach.promise != promise) {
            self.breaches.push(Breach { promise, detail });
        }
    }

    /// A burst of changes gets one notice, so the next waits for a quiet period of its own, or follows a new template.
    pub fn judge_notice(&mut self, cluster: &Cluster, process: usize, app: usize, quiet: Duration) {
        let now = cluster.agenda.now;
        // A watch can be late with the template.
        let is_deployed =
            |at| cluster.apps[app].templates[1..].iter().any(|(own, _)| at < own.time + LONGEST_STALL);
        let is_too_soon = |(by, at)| by == process && now < at + quiet && !is_deployed(at);
        if self.notices[app].replace((process, now)).is_some_and(is_too_soon) {
            self.fault(Promise::NeverTwice, format!("app {app} gets two notices within one quiet period"));
        }
    }

    /// Judges a write that is about to land.
    pub fn judge_write(
        &mut self,
        cluster: &mut Cluster,
        deployer: &Deployer,
        app: usize,
        action: &Action,
        grounds: &Grounds,
    ) {
        let seen: Vec<_> = grounds.pods_of(app).collect();
        if matches!(action, Action::ClearAnnotation { .. }) {
            return cluster.agenda.note(format_args!("lull takes the request off app {app}"));
        }
        if !matches!(action, Action::Reload(_)) && self.needs_no_restart(cluster, app) {
            self.fault(Promise::NeverTwice, format!("app {app} is restarted where a reload would do"));
        }
        if let Action::Reload(visits) = action {
            for visit in visits {
                cluster.agenda.note(format_args!("lull touches pod {}", visit.pod));
                self.tally.visits += 1;
                self.judge_visit(cluster, visit, grounds);
            }
        } else if let Action::Pod(step) = action {
            let pod = number(&step.pod().name);
            let verb = if matches!(step, Step::Detach(..)) { "releases" } else { "removes" };
            cluster.agenda.note(format_args!("lull {verb} pod {pod}"));
            if cluster.pods[pod].detached.is_some() {
                // Its replacement was judged when it was released, and its removal is in no deploy's way.
                return;
            }
            self.tally.pods_replaced += 1;
            self.evicted[app] = true;
            if !seen.iter().any(|own| own.number == pod && self.may_be_stale(cluster, own, grounds)) {
                self.fault(Promise::NeverTwice, format!("the evidence clears pod {pod}"));
            }
        } else {
            cluster.agenda.note(format_args!("lull patches app {app}"));
            self.tally.patches += 1;
            let mut current =
                seen.iter().filter(|pod| *cluster.template_of(pod) == cluster.apps[app].template);
            if !current.any(|pod| self.may_be_stale(cluster, pod, grounds)) {
                self.fault(
                    Promise::NeverTwice,
                    format!("the evidence clears every pod of app {app}'s current revision"),
                );
            }
        }
        if let Some(since) = deployer.writing_since().filter(|_| cluster.helm) {
            if since >= grounds.release_read && cluster.agenda.now <= grounds.release_read + INSTANT {
                self.tally.raced_deploys += 1;
            } else if deployer.stalled && (grounds.unfinished[app] || self.is_stuck[app]) {
                self.tally.stalled_deploys += 1;
            } else {
                self.fault(Promise::NeverInTheWay, format!("lull wrote to app {app} while Helm was writing"));
            }
        }
    }

    /// Judges the cluster when it is at rest, or has had the time to be. `busy` is then the apps that lull has pending.
    pub fn judge_end(&mut self, cluster: &Cluster, evict: bool, busy: Option<&[usize]>) {
        let (mut faults, mut blocked) = (Vec::new(), Vec::new());
        let today = cluster.editions();
        for pod in cluster.pods.iter().filter(|pod| pod.is_live()) {
            let current =
                pod.detached.is_none() && *cluster.template_of(pod) == cluster.apps[pod.app].template;
            // The app whose rollout this pod is waiting for, if it is.
            let waits = Some(pod.app).filter(|_| {
                if pod.detached.is_some() {
                    pod.is_ready()
                } else {
                    evict || self.evicted[pod.app] || !current
                }
            });
            if pod.detached.is_some() {
                faults.push((waits, Promise::NoPodLeaked, format!("pod {} is still released", pod.number)));
            }
            if self.requested[pod.app].is_some_and(|at| pod.created.time < at) {
                faults.push((
                    waits,
                    Promise::NeverStale,
                    format!("pod {} is older than `lull restart`", pod.number),
                ));
            }
            for (start, source) in cluster.in_use(pod) {
                let read = |edition| cluster.content(pod, source, edition);
                let (own, wanted) = (read(start.editions[source]), read(today[source]));
                if own == wanted {
                    continue;
                }
                if let Some(allowance) = self.allowance(cluster, pod, start, source) {
                    self.tally.allowances[allowance as usize] = 1;
                    // To lull this is a fresh pod that never turns ready, and a rollout rightly stops at one.
                    blocked.extend((current && !pod.is_ready()).then_some(pod.app));
                } else {
                    let detail =
                        format!("pod {} runs on {own:?} of source {source}, not {wanted:?}", pod.number);
                    faults.push((waits, Promise::NeverStale, detail));
                }
            }
        }
        for (_, promise, detail) in
            faults.into_iter().filter(|(waits, ..)| waits.is_none_or(|app| !blocked.contains(&app)))
        {
            self.fault(promise, detail);
        }
        if let Some(app) = self.still_down(cluster) {
            self.fault(Promise::ComesUp, format!("app {app} stays down"));
        }
        if busy.is_some_and(|busy| busy.is_empty() || busy.iter().any(|app| !blocked.contains(app))) {
            self.fault(Promise::ComesToRest, "lull or the cluster is still busy".into());
        }
    }
}
