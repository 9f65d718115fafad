//! The measurements. Each starts on a cluster at rest, and every contender gets the same.

use std::{
    fmt,
    time::{Duration, Instant},
};

use lull_e2e::{api::Verb, process::progress, *};

use crate::{
    contender::{Contender, Program},
    load::{App, KEYS, Load, send_all},
    observer::{Observer, PATIENCE},
};

pub const SAMPLES: usize = 100;
pub const UNREAD_EDITS: usize = 1000;
/// A controller that has made no request for this long has finished. lull's ledger follows within two seconds.
const SILENCE: Duration = Duration::from_secs(4);
/// How often the probe's Secret is edited until a starting controller reacts.
const PROBE_INTERVAL: Duration = Duration::from_millis(100);

/// In milliseconds.
#[derive(Clone, Copy)]
pub struct Latency {
    pub median: f64,
    pub p95: f64,
}

impl Latency {
    pub fn of(mut samples: Vec<f64>) -> Self {
        samples.sort_by(f64::total_cmp);
        Self { median: samples[samples.len() / 2], p95: samples[(samples.len() * 95).div_ceil(100) - 1] }
    }
}

impl fmt::Display for Latency {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.1} ms at the median, and {:.1} ms at the 95th percentile", self.median, self.p95)
    }
}

/// Memory is in MiB and times are in seconds.
pub struct Results {
    pub program: Program,
    pub steady: f64,
    pub peak: f64,
    pub start: f64,
    pub start_cpu: f64,
    pub restarted_by_starting: usize,
    pub latency: Latency,
    pub requests_per_restart: f64,
    pub fan_out: f64,
    pub requests_for_unread: usize,
}

pub struct Bench<'a> {
    api: &'a Api,
    load: &'a Load,
    observer: &'a Observer,
    /// Each sample takes the next app.
    pub apps: std::iter::Cycle<std::slice::Iter<'a, App>>,
}

impl<'a> Bench<'a> {
    pub fn new(cluster: &'a Cluster, load: &'a Load, observer: &'a Observer) -> Self {
        Self { api: &cluster.api, load, observer, apps: load.apps.iter().cycle() }
    }

    /// The latency of a client that makes both writes itself.
    pub fn floor(&mut self) -> Latency {
        let api = self.api.as_manager("floor");
        self.latency(|app| {
            let template =
                json!({"metadata": {"annotations": {"example.com/floor": fastrand::u64(..).to_string()}}});
            api.apply(
                manifest(DEPLOYMENT, &app.deployment.name)
                    .in_namespace(&app.deployment.namespace)
                    .merge(json!({"spec": {"template": template}})),
            );
        })
    }

    pub fn run(&mut self, mut contender: Contender) -> Results {
        let program = contender.program;
        let stage = |what: &str| progress(&format!("{}: {what}", program.name()));
        stage("starting");
        let began = Instant::now();
        let start = self.first_restart(&mut contender).duration_since(began).as_secs_f64();
        let start_cpu = contender.process().cpu();
        stage(&format!("first restart after {start:.1} s"));
        let after_start = self.rest(&contender);
        // One of them is the probe.
        let restarted_by_starting = self.observer.count_written(began) - 1;

        stage("single edits");
        let latency = self.latency(|_| ());
        let requests_per_restart = (self.rest(&contender) - after_start) as f64 / SAMPLES as f64;

        stage("one Secret that many read");
        let edited = self.edit(&self.load.shared_secret);
        let last = self.load.sharing.iter().map(|deployment| self.await_write(deployment, edited)).max();
        let fan_out = last.unwrap_or(edited).duration_since(edited).as_secs_f64();
        let after_fan_out = self.rest(&contender);

        stage("edits that nothing reads");
        let edit = |source: &Object| {
            (
                Verb::MergePatch,
                source.path(),
                json!({"data": lull_e2e::source(source.kind, "", &[(KEYS[0], &self.load.value())]).0["data"]}),
            )
        };
        send_all(self.api, self.load.unread.iter().cycle().take(UNREAD_EDITS).map(edit));
        let requests_for_unread = self.rest(&contender) - after_fan_out;

        let (steady, peak) = (contender.process().memory("VmRSS"), contender.process().memory("VmHWM"));
        Results {
            program,
            steady,
            peak,
            start,
            start_cpu,
            restarted_by_starting,
            latency,
            requests_per_restart,
            fan_out,
            requests_for_unread,
        }
    }

    /// Returns when the request was sent.
    pub fn edit(&self, source: &Object) -> Instant {
        let (value, sent) = (self.load.value(), Instant::now());
        self.api.set(source, KEYS[0], &value);
        sent
    }

    pub fn await_write(&self, deployment: &Object, since: Instant) -> Instant {
        self.observer
            .written(deployment, since, PATIENCE)
            .unwrap_or_else(|| panic!("{deployment} was never restarted"))
    }

    /// No controller says alike when it is ready, so one Secret is edited until its Deployment is written.
    fn first_restart(&mut self, contender: &mut Contender) -> Instant {
        let (probe, began) = (self.apps.next().expect("there are apps"), Instant::now());
        contender.start();
        loop {
            self.edit(&probe.secret);
            if let Some(written) = self.observer.written(&probe.deployment, began, PROBE_INTERVAL) {
                return written;
            }
            // This also fails if the process has ended.
            assert!(
                contender.process().cpu() >= 0.0 && began.elapsed() < PATIENCE,
                "it never restarted anything"
            );
        }
    }

    /// From sending an edit to seeing the template written, one app at a time. `then` runs after each edit.
    fn latency(&mut self, then: impl Fn(&App)) -> Latency {
        let mut samples = Vec::new();
        for app in self.apps.by_ref().take(SAMPLES).collect::<Vec<_>>() {
            let sent = self.edit(&app.secret);
            then(app);
            samples.push(self.await_write(&app.deployment, sent).duration_since(sent).as_secs_f64() * 1000.0);
            self.observer.wait_for_rollouts(self.load.deployments());
            // The controller manager and the kubelet have a little left to do when the status says that they are done.
            std::thread::sleep(Duration::from_millis(50));
        }
        Latency::of(samples)
    }

    /// Waits until the controller is silent and all rollouts are over. Returns its requests so far.
    pub fn rest(&self, contender: &Contender) -> usize {
        loop {
            self.observer.wait_for_rollouts(self.load.deployments());
            let before = contender.requests().len();
            std::thread::sleep(SILENCE);
            if contender.requests().len() == before {
                return before;
            }
        }
    }
}
