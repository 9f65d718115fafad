//! `cargo bench-cluster`: loads the local control plane, and measures lull and its peers from outside, by the kernel's
//! accounting, the audit log and a watch.

mod ceiling;
mod chart;
mod contender;
mod edges;
mod everyday;
mod growth;
mod ledger;
mod load;
mod measure;
mod observer;
mod replica;
mod report;

use std::path::PathBuf;

use clap::Parser;
use lull_e2e::{Cluster, ClusterOptions, process::progress};

use self::{
    contender::{Contender, Program},
    load::{Load, Style},
    measure::Bench,
    observer::Observer,
};

/// Measures lull, and any peer that is named, on one loaded control plane. Linux only.
#[derive(Parser)]
#[command(name = "cargo bench-cluster")]
struct Options {
    /// Multiplies the number of objects. At 1: 2,200 Deployments, 20,000 sources and 1,000 Helm records
    #[arg(long, default_value_t = 1.0, value_parser = scale)]
    scale: f64,
    /// Bytes in each ConfigMap and Secret
    #[arg(long, default_value_t = 4096, value_parser = clap::value_parser!(u32).range(4..=900_000))]
    source_bytes: u32,
    /// The lull to measure [default: a release build of this checkout]
    #[arg(long, value_name = "BINARY", value_parser = file)]
    lull: Option<PathBuf>,
    /// A Reloader to measure in the same run. It listens on port 9090 of all addresses
    #[arg(long, value_name = "BINARY", value_parser = file)]
    reloader: Option<PathBuf>,
    /// A Wave to measure in the same run. It listens on port 8080 of all addresses
    #[arg(long, value_name = "BINARY", value_parser = file)]
    wave: Option<PathBuf>,
    /// Also draws the results into this SVG file
    #[arg(long, value_name = "FILE")]
    chart: Option<PathBuf>,
    #[command(subcommand)]
    alone: Option<Alone>,
}

/// Other loads, for lull alone.
#[derive(clap::Subcommand)]
enum Alone {
    /// A leader, a standby and a failover on the largest cluster, served by a synthetic API server
    Ceiling(ceiling::Options),
    /// Many selected namespaces, very large ConfigMaps and half-sent HTTP requests
    Edges,
    /// Default flags, and Helm's Deployments with three pods each
    Everyday,
    /// Shared and staged Secrets and patterns at two sizes, served by a synthetic API server
    Growth,
}

fn scale(text: &str) -> Result<f64, String> {
    text.parse()
        .ok()
        .filter(|scale| (0.01..=100.0).contains(scale))
        .ok_or("give a number from 0.01 to 100".into())
}

/// Cargo runs this in `e2e`, and the user means paths from the repository's root.
fn file(text: &str) -> Result<PathBuf, String> {
    Some(lull_e2e::repository().join(text))
        .filter(|path| path.is_file())
        .ok_or("there is no such file".into())
}

fn main() -> anyhow::Result<()> {
    let options = Options::parse();
    let lull = options.lull.clone().map_or_else(|| lull_e2e::lull::build(&["--release"]), Ok)?;
    match &options.alone {
        Some(Alone::Ceiling(ceiling)) => ceiling::run(&lull, options.source_bytes as usize, ceiling),
        Some(Alone::Edges) => edges::run(&lull),
        Some(Alone::Growth) => growth::run(&lull),
        Some(Alone::Everyday) => return on_a_loaded_cluster(lull, options, Style::Helm),
        None => return on_a_loaded_cluster(lull, options, Style::Bare),
    }
    Ok(())
}

fn on_a_loaded_cluster(lull: PathBuf, options: Options, style: Style) -> anyhow::Result<()> {
    let cluster = Cluster::private(ClusterOptions::default());
    let observer = Observer::start(&cluster.api, style.pods());
    let load = Load::create(&cluster.api, options.scale, options.source_bytes as usize, style);
    observer.wait_for_rollouts(load.deployments());
    let mut bench = Bench::new(&cluster, &load, &observer);
    if style == Style::Helm {
        println!("{load}.");
        everyday::run(&mut bench, Contender::install(&cluster, Program::LullAsShipped, lull));
        return Ok(());
    }

    progress("measuring the floor");
    let floor = bench.floor();
    // Wave goes last, since it rewrites every template.
    let programs =
        [(Program::Lull, Some(lull)), (Program::Reloader, options.reloader), (Program::Wave, options.wave)];
    let mut results = Vec::new();
    for (program, binary) in programs {
        if let Some(binary) = binary {
            results.push(bench.run(Contender::install(&cluster, program, binary)));
        }
    }
    let rows = report::rows(&results, &load);
    println!("{load}.\n\n{}\nThe floor: {floor}.", report::table(&rows, &results));
    println!("lull's ledger: {}.", ledger::describe(&cluster.api));
    if let Some(path) = options.chart {
        std::fs::write(lull_e2e::repository().join(path), chart::svg(&rows, &results))?;
    }
    Ok(())
}
