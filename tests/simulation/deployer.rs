//! The model deploy tool. As Helm it keeps a pending record, runs a hook, writes config first and may wait; as
//! `kubectl apply` it keeps no record and writes workloads first.

use std::time::Duration;

use lull::model::{Activity, Operation, Stage, Time};

use crate::agenda::Task;
use crate::cluster::{Cluster, Template};
use crate::script::{App, Deploy, Read, SOURCES, Setup, Values};
use crate::sources::{Edit, Manager};

/// `helm --wait --timeout`.
const TIMEOUT: Duration = Duration::from_secs(40);

#[derive(Clone)]
struct Manifest {
    values: [Option<Values>; SOURCES],
    templates: Vec<Template>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Progress {
    Hook,
    /// This many objects have been written.
    Writing(usize),
    Waiting,
    /// Its hook has been waiting since then.
    PostHook(Time),
    Ended {
        at: Time,
        failed: bool,
    },
}

pub struct Deployer {
    apps: Vec<App>,
    manifests: Vec<Manifest>,
    deploy: Deploy,
    started: Time,
    progress: Progress,
    /// One of this deploy's writes has been held up in admission, which from outside looks like a wait for health.
    pub stalled: bool,
}

impl Deployer {
    pub fn new(Setup { apps, late_source, .. }: &Setup) -> Self {
        let values = std::array::from_fn(|source| (*late_source != Some(source)).then_some([Some(0); 2]));
        let templates =
            apps.iter().map(|app| Template { image: 0, reads: app.reads, marker: None }).collect();
        Self {
            apps: apps.clone(),
            manifests: vec![Manifest { values, templates }],
            deploy: Deploy::default(),
            started: Time::default(),
            stalled: false,
            progress: Progress::Ended { at: Time::default(), failed: false },
        }
    }

    /// Like Helm, it refuses while another operation is in progress.
    pub fn begin(&mut self, deploy: Deploy, cluster: &mut Cluster) {
        if !matches!(self.progress, Progress::Ended { .. }) {
            return;
        }
        let last = self.manifests.len() - 1;
        let mut manifest = self.manifests[last.saturating_sub(deploy.rollback.into())].clone();
        if !deploy.rollback {
            if let Some((source, key, value)) = deploy.value {
                manifest.values[source].get_or_insert([Some(0); 2])[key] = value;
            }
            // An annotation is no part of a template, so an app that names a source does so for the whole run.
            let reads = &mut manifest.templates[0].reads;
            if let Some((source, read)) = deploy.read.filter(|(source, _)| reads[*source] != Read::Named) {
                reads[source] = read;
            }
            manifest.templates.iter_mut().for_each(|template| template.image += u32::from(deploy.image));
        }
        self.manifests.push(manifest);
        (self.deploy, self.started, self.stalled) = (deploy, cluster.agenda.now, false);
        self.progress = if deploy.hook_ms > 0 { Progress::Hook } else { Progress::Writing(0) };
        cluster.agenda.after(deploy.hook_ms + 5, Task::Deploy);
    }

    /// Returns whether the deploy has just timed out.
    pub fn advance(&mut self, cluster: &mut Cluster) -> bool {
        let objects = SOURCES + self.apps.len();
        let admitting = cluster.admitting;
        self.progress = match self.progress {
            Progress::Hook => Progress::Writing(0),
            Progress::Writing(done) => {
                self.apply(if cluster.helm { done } else { (done + SOURCES) % objects }, cluster);
                if done + 1 < objects { Progress::Writing(done + 1) } else { Progress::Waiting }
            }
            Progress::Waiting | Progress::PostHook(_) | Progress::Ended { .. } => return self.wait(cluster),
        };
        self.stalled |= cluster.admitting != admitting;
        // After a slow write, its commit calls for the next.
        if cluster.admitting == admitting {
            cluster.agenda.soon(1..1_200, Task::Deploy);
        }
        false
    }

    fn wait(&mut self, cluster: &mut Cluster) -> bool {
        let (now, rolled_out) =
            (cluster.agenda.now, (0..self.apps.len()).all(|app| cluster.has_rolled_out(app)));
        let is_fresh = || cluster.pods.iter().all(|pod| !pod.is_live() || !cluster.is_stale(pod));
        let (unfinished, since) = match self.progress {
            Progress::PostHook(since) => (!rolled_out || !is_fresh(), since),
            _ => (self.deploy.wait && !rolled_out, self.started),
        };
        let runs_hook = !unfinished && self.deploy.post_hook && self.progress == Progress::Waiting;
        if runs_hook {
            cluster.agenda.note(format_args!("the deploy runs its last hook"));
            self.progress = Progress::PostHook(now);
        }
        if runs_hook || (unfinished && now < since + TIMEOUT) {
            cluster.agenda.after(2_000, Task::Deploy);
            return false;
        }
        self.progress = Progress::Ended { at: now, failed: unfinished };
        cluster.agenda.note(format_args!("the deploy {}", if unfinished { "fails" } else { "ends" }));
        if unfinished && self.deploy.atomic {
            self.begin(Deploy { rollback: true, wait: true, ..Deploy::default() }, cluster);
        }
        unfinished
    }

    /// Whether it is waiting for every pod to be fresh, and not only ready.
    pub fn runs_post_hook(&self) -> bool {
        matches!(self.progress, Progress::PostHook(_))
    }

    /// Writes one object: the sources come first in the count, then the apps.
    fn apply(&self, object: usize, cluster: &mut Cluster) {
        let (manifest, Deploy { relabel, force, .. }) =
            (&self.manifests[self.manifests.len() - 1], self.deploy);
        let Some(app) = object.checked_sub(SOURCES) else {
            let manager = if cluster.helm { Manager::Helm } else { Manager::Kubectl };
            let values = manifest.values[object];
            // A source that neither this manifest nor the last has is not the deploy's to delete.
            let had = self.manifests[self.manifests.len() - 2].values[object].is_some();
            if values.is_some() || had {
                cluster.submit(Edit { source: object, values, manager, relabel, by_deployer: true });
            }
            return;
        };
        let wanted = manifest.templates[app].clone();
        let Some(live) = cluster.apps.get(app).map(|deployment| &deployment.template) else {
            return cluster.create_app(&self.apps[app], wanted);
        };
        let differs = (live.image, live.reads) != (wanted.image, wanted.reads);
        if differs || relabel || (force && live.marker.is_some()) {
            cluster.update_app(app, |deployment, second| {
                let marker = deployment.template.marker.take().filter(|_| !force);
                deployment.template = wanted;
                deployment.template.marker = marker;
                deployment.marked = deployment.marked.filter(|_| !force);
                if differs || relabel {
                    deployment.deployed = second;
                    deployment.edited = None;
                }
            });
        }
    }

    /// When the deploy began, if it has yet to make its last write.
    pub fn writing_since(&self) -> Option<Time> {
        matches!(self.progress, Progress::Hook | Progress::Writing(_)).then_some(self.started)
    }

    pub fn is_idle(&self) -> bool {
        matches!(self.progress, Progress::Ended { .. })
    }

    /// What the release's record and its hook show.
    pub fn activity(&self, now: Time) -> Activity {
        let (started, stage) = match self.progress {
            Progress::Ended { at, failed } => {
                let quiet_at = at.next_second() + Duration::from_secs(if failed { 10 } else { 2 });
                if quiet_at <= now {
                    return Activity::Idle;
                }
                (at, Stage::Ended { quiet_at })
            }
            Progress::Hook => (self.started, Stage::Writing),
            Progress::PostHook(_) => (self.started, Stage::Written),
            _ => (self.started, Stage::Opaque),
        };
        let key = format!("{}/{}", self.manifests.len(), self.is_idle());
        Activity::Busy(Operation { key, started: started.floor(), stage, detail: "is busy".into() })
    }
}
