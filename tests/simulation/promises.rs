//! The referee. It judges by what the model knows to have happened, and shares no code with lull's rule.

use std::time::Duration;

use lull::model::{Step, Time};
use lull::protocol::Action;

use crate::api::number;
use crate::cluster::{Cluster, Pod};
use crate::deployer::Deployer;
use crate::script::{Kind, SOURCES};

/// The longest that a write may follow the read of the release that allowed it.
const INSTANT: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Promise {
    NeverStale,
    NeverTwice,
    NeverInTheWay,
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
    pub inspections: u64,
    /// Writes that met a deploy which had begun since lull's last look.
    pub raced_deploys: u64,
    /// Runs that ended with a pod stale on a change that left no trace.
    pub untraceable: u64,
}

impl std::ops::AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.patches += other.patches;
        self.pods_replaced += other.pods_replaced;
        self.inspections += other.inspections;
        self.raced_deploys += other.raced_deploys;
        self.untraceable += other.untraceable;
    }
}

/// A time in which writes to one kind reached lull by no watch, or reached no ledger.
#[derive(Clone, Copy, Debug)]
pub struct Gap {
    pub kind: Kind,
    pub from: Time,
    /// When lull has reason to think that it began. A watch that lags gives no sign of it.
    pub claimed: Time,
    pub until: Time,
}

/// The truth behind one answer to lull.
pub enum Sight {
    /// An app's live pods of its current revision.
    Pods(usize, Vec<Pod>),
    Release(Time),
}

impl Sight {
    pub fn pods(cluster: &Cluster, app: usize) -> Self {
        Self::Pods(app, cluster.pods_of(app).filter(|pod| pod.is_live()).cloned().collect())
    }
}

/// What a process had been shown when it decided.
#[derive(Clone, Default)]
pub struct Grounds {
    pub editions: [usize; SOURCES],
    /// Each app's resourceVersion.
    pub apps: [u64; 2],
    pods: [Vec<Pod>; 2],
    release_read: Time,
}

impl Grounds {
    pub fn add(&mut self, sight: Sight) {
        match sight {
            Sight::Pods(app, pods) => self.pods[app] = pods,
            Sight::Release(at) => self.release_read = at,
        }
    }
}

/// lull's last write to an app.
#[derive(Clone, Copy)]
struct Restart {
    at: Time,
    version: u64,
    editions: [usize; SOURCES],
}

#[derive(Default)]
pub struct Referee {
    pub gaps: Vec<Gap>,
    /// For each edition of each source, the last time that a process was shown it.
    pub sightings: [Vec<Time>; SOURCES],
    /// With no quiet period, a patch can share its second with the change that it is for.
    pub undebounced: bool,
    patches: [Option<Restart>; 2],
    pub breach: Option<Breach>,
    pub tally: Tally,
}

impl Referee {
    pub fn new(undebounced: bool) -> Self {
        Self { undebounced, ..Self::default() }
    }

    pub fn shown(&mut self, source: usize, edition: usize, now: Time) {
        let sightings = &mut self.sightings[source];
        sightings.resize(sightings.len().max(edition + 1), Time::default());
        sightings[edition] = now;
    }

    pub fn fault(&mut self, promise: Promise, detail: String) {
        self.breach.get_or_insert(Breach { promise, detail });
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
        let seen = &grounds.pods[app];
        if let Action::Pod(step) = action {
            let pod = number(&step.pod().name);
            let verb = if matches!(step, Step::Detach(..)) { "releases" } else { "removes" };
            cluster.agenda.note(format_args!("lull {verb} pod {pod}"));
            if cluster.pods[pod].detached.is_some() {
                // Its replacement was judged when it was released, and its removal is in no deploy's way.
                return;
            }
            self.tally.pods_replaced += 1;
            if !seen.iter().any(|own| own.number == pod && self.may_be_stale(cluster, own, grounds)) {
                self.fault(Promise::NeverTwice, format!("the rule does not call pod {pod} stale"));
            }
        } else {
            cluster.agenda.note(format_args!("lull patches app {app}"));
            self.tally.patches += 1;
            let deployment = &cluster.apps[app];
            let mut current = seen.iter().filter(|pod| *cluster.template_of(pod) == deployment.template);
            if !current.any(|pod| self.may_be_stale(cluster, pod, grounds)) {
                self.fault(
                    Promise::NeverTwice,
                    format!("the rule calls no pod of app {app}'s current revision stale"),
                );
            }
            let repeats = |last: Restart| {
                let mut since = deployment.templates.iter().filter(|(at, _)| at.version > last.version);
                // An unwatched write in the patch's own second may as well have followed it.
                let ties = (0..SOURCES).any(|source| {
                    let write = cluster.source(source).at;
                    write.time.floor() == last.at.floor() && !self.is_watched(Kind::ALL[source], write)
                });
                last.editions == cluster.editions() && since.nth(1).is_none() && (self.undebounced || !ties)
            };
            let restart =
                Restart { at: cluster.agenda.now, version: deployment.version, editions: grounds.editions };
            if self.patches[app].is_some_and(repeats) {
                self.fault(Promise::NeverTwice, format!("nothing has changed since app {app}'s last patch"));
            }
            self.patches[app] = Some(restart);
        }
        if let Some(since) = deployer.writing_since().filter(|_| cluster.helm) {
            if since >= grounds.release_read && cluster.agenda.now <= grounds.release_read + INSTANT {
                self.tally.raced_deploys += 1;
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
            let waits = Some(pod.app)
                .filter(|_| if pod.detached.is_some() { pod.is_ready() } else { evict || !current });
            if pod.detached.is_some() {
                faults.push((waits, Promise::NoPodLeaked, format!("pod {} is still released", pod.number)));
            }
            for (start, source) in pod
                .first
                .iter()
                .chain(&pod.last)
                .flat_map(|start| (0..SOURCES).map(move |source| (start, source)))
            {
                let read = |edition: usize| {
                    cluster.template_of(pod).reads[source].of(cluster.sources[source][edition].values)
                };
                let (own, wanted) = (read(start.editions[source]), read(today[source]));
                if own == wanted {
                    continue;
                }
                if self.left_no_trace(cluster, source, start.editions[source], start.at.time)
                    || self.hides_behind_patch(cluster, pod, source, start.editions[source])
                    || self.passes_for_helms(cluster, pod, source, start.editions[source])
                {
                    self.tally.untraceable = 1;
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
        if busy.is_some_and(|busy| busy.is_empty() || busy.iter().any(|app| !blocked.contains(app))) {
            self.fault(Promise::ComesToRest, "lull or the cluster is still busy".into());
        }
    }
}
