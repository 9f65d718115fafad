//! The chaos run: people edit, scale and deploy while two replicas of lull meet one fault after another.
//!
//! The seed fixes the order of the actions and the faults. How they interleave is up to the machine.

mod app;
mod faults;
mod report;

use std::{
    thread,
    time::{Duration, Instant},
};

use fastrand::Rng;

use self::faults::Replicas;
pub use self::{app::App, report::Report};
use crate::*;

const PLAIN_APPS: usize = 5;
const ACTION_INTERVAL: Duration = Duration::from_secs(2);
const MEMORY_SAMPLES: u32 = 15;
/// Long enough for a dead watch to be noticed, and for the longest backoff after that.
const RECOVERY: Duration = Duration::from_secs(180);

pub fn run(duration: Duration, seed: u64) -> Report {
    let t = Scenario::new();
    let mut apps: Vec<_> = (0..PLAIN_APPS).map(|number| App::plain(&t, &format!("app{number}"))).collect();
    let mut releases = [(HelmVersion::V3, "three"), (HelmVersion::V4, "four")]
        .map(|(version, name)| App::released(&t, t.helm(version), name));
    let mut replicas = Replicas::start(&t);
    t.barrier();
    wait_remembered(&t, replicas.survivor(), &apps[0].source);

    let (start, mut rng, pid) = (Instant::now(), Rng::with_seed(seed), replicas.survivor().pid());
    let end = start + duration;
    let mut report = Report { duration, seed, ..Report::default() };
    let [for_faults, mut for_apps, mut for_releases] = [(); 3].map(|()| rng.fork());
    thread::scope(|scope| {
        scope.spawn(|| report.faults = replicas.torment(for_faults, end));
        scope.spawn(|| every(ACTION_INTERVAL, end, || act(&t, &mut apps, &mut for_apps)));
        scope.spawn(|| every(3 * ACTION_INTERVAL, end, || upgrade(&t, &mut releases, &mut for_releases)));
        every(duration / MEMORY_SAMPLES, end, || report.memory.push((start.elapsed(), resident_kib(pid))));
    });
    report.memory.push((start.elapsed(), resident_kib(pid)));

    apps.extend(releases);
    let all_fresh = || apps.iter().all(|app| app.is_fresh(&t));
    eventually_within(2 * RECOVERY, "the run has settled", || all_fresh() || end.elapsed() > RECOVERY);
    if all_fresh() {
        t.barrier();
    }
    apps.iter().for_each(|app| report.judge(&t, app));
    if !report.is_clean() {
        replicas.print_logs();
    }
    report
}

/// Waits until a source is in the stored ledger. Before that, a crash would make today's config the baseline.
pub fn wait_remembered(t: &Scenario, lull: &Lull, source: &Object) {
    let entry = format!("\"source/{}/{}/{}\"", source.namespace, source.kind.name, source.name);
    let state = t.in_namespace(&t.state_namespace);
    eventually(&format!("{source} is in the ledger"), || {
        let shards = state.list(CONFIG_MAP, &format!("lull.dev/instance={}", lull.install.name));
        shards.iter().any(|shard| text(&shard["data"]["ledger.json"]).contains(&entry))
    });
}

fn every(interval: Duration, end: Instant, mut action: impl FnMut()) {
    while Instant::now() < end {
        let next = end.min(Instant::now() + interval);
        action();
        thread::sleep(next.saturating_duration_since(Instant::now()));
    }
}

/// An app that is stale is left alone, so that no later change can cover up a lost one.
fn act(t: &Scenario, apps: &mut [App], rng: &mut Rng) {
    let (app, action, replicas) = (&mut apps[rng.usize(..PLAIN_APPS)], rng.u8(..10), rng.u32(1..=3));
    if !app.is_fresh(t) {
        return;
    }
    app.edit(t);
    match action {
        0 => t.scale(&app.workload, replicas),
        1 | 2 => t.set_image(&app.workload, &format!("app:{}", app.round)),
        3 => {
            next_second();
            app.edit(t);
        }
        _ => {}
    }
}

fn upgrade(t: &Scenario, releases: &mut [App], rng: &mut Rng) {
    let (release, with_image) = (&mut releases[rng.usize(..releases.len())], rng.bool());
    if release.is_fresh(t) {
        release.upgrade(with_image);
    }
}

fn resident_kib(pid: u32) -> u64 {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).expect("lull is running");
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:")).expect("lull is running");
    line.trim_end_matches("kB").trim().parse().expect("a number of KiB")
}
