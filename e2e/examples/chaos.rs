//! `cargo chaos`: edits, deploys and faults on a local control plane, and whether lull kept its promises.

use std::process::ExitCode;

use clap::Parser;

/// Runs two replicas of lull through random faults. Fails if a promise is broken.
#[derive(Parser)]
#[command(bin_name = "cargo chaos")]
struct Args {
    /// How long the faults go on, such as 90s or 15m
    #[arg(long, default_value = "1m")]
    duration: kube::core::Duration,
    /// Fixes the order of actions and faults [default: random]
    #[arg(long)]
    seed: Option<u64>,
}

fn main() -> ExitCode {
    let Args { duration, seed } = Args::parse();
    let seed = seed.unwrap_or_else(|| fastrand::u64(..1_000_000));
    lull_e2e::process::progress(&format!("running for {duration} with seed {seed}"));
    let report = lull_e2e::chaos::run(duration.into(), seed);
    print!("{report}");
    if report.is_clean() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
