//! The command line.

pub mod flags;
pub mod reloader;

use std::process::ExitCode;

use clap::Parser;

use crate::{report::logging, service};

/// Restarts workloads when the ConfigMaps and Secrets that they read change, in the lull between deploys.
///
/// With no command, lull runs the controller. Each of its flags also has a LULL_* variable.
#[derive(Parser)]
#[command(name = "lull", version, args_override_self = true)]
pub struct Cli {
    #[command(flatten)]
    pub flags: flags::Flags,
}

/// Parses, wires and runs.
pub fn main() -> ExitCode {
    let cli = Cli::parse();
    let resolved = match cli.flags.resolve(&|name| std::env::var(name).ok()) {
        Ok(resolved) => resolved,
        Err(error) => {
            eprintln!("error: {error}");
            return ExitCode::from(2);
        }
    };
    logging::init(resolved.log_format, resolved.log_level);
    resolved.notes.iter().for_each(|note| tracing::warn!("{note}"));
    // Two workers are enough for any cluster, and a node's core count would only cost memory.
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build();
    let result = runtime.map_err(service::Error::from).and_then(|runtime| {
        let result = runtime.block_on(service::run(resolved.config));
        runtime.shutdown_background();
        result
    });
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            tracing::error!("{error}");
            ExitCode::FAILURE
        }
    }
}
