//! One instance, as a leader and a standby, on the largest cluster that Kubernetes supports.

mod fleet;
pub mod markers;

use std::path::Path;
use std::time::{Duration, Instant};

use lull_e2e::{api::Verb, process::progress, synthetic::Synthetic, *};

use self::fleet::{App, Fleet, KEY, LABEL, SOURCES_OF_AN_APP, credentials};
use self::markers::Markers;
use crate::load::filler;
use crate::observer::{Observer, PATIENCE};
use crate::replica::Replica;

/// Secrets that are edited in each of three rounds.
const EDITS: usize = 100;
const AGED_AT_ONCE: usize = 2000;
/// Twice the default debounce: a spare restart would have come by then.
const AFTERMATH: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub struct Options {
    /// Each has 10 Deployments and 90 sources
    #[arg(long, default_value_t = 5000, value_parser = clap::value_parser!(u16).range(30..))]
    namespaces: u16,
    /// Pods of each Deployment
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..=100))]
    pods: u32,
    /// Picks the namespaces with --namespace-selector
    #[arg(long)]
    selector: bool,
    /// Has every workload restarted once before the rest, as in a cluster that lull has run in for long
    #[arg(long)]
    aged: bool,
    /// Uses the real control plane, which holds a few hundred such namespaces
    #[arg(long)]
    real: bool,
}

pub fn run(lull: &Path, source_bytes: usize, options: &Options) {
    let fleet = Fleet::new(options.namespaces.into(), source_bytes, options.pods);
    let (workloads, server) = (fleet.apps.len(), if options.real { "real" } else { "synthetic" });
    let sources = workloads * SOURCES_OF_AN_APP;
    println!(
        "{workloads} Deployments and {sources} sources of {source_bytes} bytes, on the {server} API server.\n"
    );
    let selector = format!("--namespace-selector={LABEL}");
    let flags = Vec::from_iter(["--enable-ha"].into_iter().chain(options.selector.then_some(&*selector)));
    if options.real {
        let cluster = Cluster::private(ClusterOptions::default());
        cluster.api.create(manifest(NAMESPACE, "lull"));
        fleet.create(&cluster.api);
        Observer::start(&cluster.api, options.pods).wait_for_rollouts(workloads);
        measure(&cluster.api, &fleet, options.aged, || Replica::start(lull, &cluster.kubeconfig, &flags));
    } else {
        let server = Synthetic::start("lull");
        fleet.seed(&server);
        measure(&server.api, &fleet, options.aged, || Replica::start(lull, &server.kubeconfig, &flags));
    }
}

fn row(measure: &str, result: impl std::fmt::Display) {
    println!("| {measure} | {result} |");
}

/// Changes each app's Secret, a batch at a time, until the ledger has every restart. Returns lull's memory.
fn age(api: &Api, fleet: &Fleet, mut lull: Replica) -> String {
    let markers = Markers::watch(api);
    lull.await_ready();
    for (number, apps) in fleet.apps.chunks(AGED_AT_ONCE).enumerate() {
        apps.iter().for_each(|app| api.set(&credentials(app), KEY, &filler(1024)));
        let done = number * AGED_AT_ONCE + apps.len();
        eventually_within(PATIENCE, "these have restarted", || markers.restarts() >= done);
    }
    lull.await_fresh();
    std::thread::sleep(AFTERMATH);
    lull.memory()
}

/// Fails unless the ledger is whole, and each edit costs one restart.
fn measure(api: &Api, fleet: &Fleet, aged: bool, start: impl Fn() -> Replica) {
    println!("| Measure | Result |\n|---|--:|");
    let size = |kind: Kind| {
        let path = format!("{}?limit=1", kind.path(&fleet.apps[0].0));
        api.request(Verb::Get, &path, &Value::Null)["items"][0].to_string().len()
    };
    row("Bytes of a Secret; of a Deployment", format!("{}; {}", size(SECRET), size(DEPLOYMENT)));
    if aged {
        progress("restarting every workload once");
        row("Every workload restarted once: memory; peak", age(api, fleet, start()));
    }
    let markers = Markers::watch(api);
    let spread: Vec<_> = fleet.apps.iter().step_by(fleet.apps.len() / (3 * EDITS)).take(3 * EDITS).collect();
    let round = |number: usize| Vec::from_iter(spread.iter().copied().skip(number).step_by(3));
    let edit = |apps: &[&App]| apps.iter().for_each(|app| api.set(&credentials(app), KEY, &filler(32)));
    let await_restarts = |apps: &[&App]| {
        eventually_within(PATIENCE, "each edit has had its restart", || {
            apps.iter().all(|(_, name)| markers.has(name))
        });
    };

    progress("starting the leader");
    let mut leader = start();
    row("Leader: until ready", leader.await_ready());
    let (stored, bytes) = (crate::ledger::count(api, "source"), leader.metric("lull_ledger_bytes"));
    row("Ledger: sources; size", format!("{stored}; {:.1} MB", bytes / 1e6));
    assert!(
        stored == 2 * fleet.apps.len() && leader.metric("lull_ledger_writable") == 1.0,
        "the ledger is not whole"
    );
    progress("starting the standby");
    let mut standby = start();
    row("Standby: until ready", standby.await_ready());
    edit(&round(0));
    await_restarts(&round(0));
    row("Leader: memory; peak", leader.memory());
    row("Standby: memory; peak", standby.memory());

    // The leader has seen the first of these rounds and has yet to act. Nobody leads during the second.
    progress("killing the leader");
    edit(&round(1));
    eventually("the leader has seen an edit", || leader.metric("lull_stale_workloads") > 0.0);
    drop(leader);
    let (killed, cpu) = (Instant::now(), standby.cpu());
    edit(&round(2));
    await_restarts(&spread);
    let (took, cpu) = (killed.elapsed().as_secs_f64(), standby.cpu() - cpu);
    row("From the kill to the last restart", format!("{took:.1} s; {cpu:.1} s of CPU"));
    standby.await_fresh();
    let (rested, cpu) = (Instant::now(), standby.cpu());
    std::thread::sleep(AFTERMATH);
    row(
        "New leader: CPU afterwards",
        format!("{:.0}%", 100.0 * (standby.cpu() - cpu) / rested.elapsed().as_secs_f64()),
    );
    row("New leader: memory; peak", standby.memory());
    row("Ledger", crate::ledger::describe(api));
    row("Edits; restarts", format!("{}; {}", spread.len(), markers.restarts()));
    assert_eq!(markers.restarts(), spread.len(), "there were spare restarts");
    assert_eq!(crate::ledger::count(api, "source"), stored, "the ledger has lost entries");
}
