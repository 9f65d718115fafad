//! The command line: the controller's flags, and the commands that people run against it.

mod commands;
pub mod flags;
mod invocation;
mod kinds;
pub mod reloader;

use std::env;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

pub use self::invocation::Cli;
use self::invocation::Invocation;
use crate::report::logging;
use crate::service;

/// Parses, wires and runs.
pub fn main() -> ExitCode {
    drop_empty_no_proxy_entries();
    match invocation::parse(&env::args_os().collect::<Vec<_>>(), invocation::is_typed()) {
        Ok(Invocation::Controller(cli)) => run_controller(*cli),
        Ok(Invocation::Client(client)) => ExitCode::from(client.run(invocation::overview) as u8),
        Err(error) => error.exit(),
    }
}

/// kubectl skips an empty entry in `NO_PROXY`, such as a trailing comma leaves, and kube refuses the whole variable.
/// kube reads it from the environment, which safe code cannot change, so the process starts again with it repaired.
fn drop_empty_no_proxy_entries() {
    let is_entry = |entry: &&str| !entry.trim().is_empty();
    for name in ["NO_PROXY", "no_proxy"] {
        let given = env::var(name).unwrap_or_default();
        let repaired = Vec::from_iter(given.split(',').filter(is_entry)).join(",");
        if repaired != given
            && let Ok(program) = env::current_exe()
        {
            let own_name = env::args_os().next().unwrap_or_default();
            // It returns only if it has failed, and then kube names the variable.
            let _ =
                Command::new(program).arg0(own_name).args(env::args_os().skip(1)).env(name, repaired).exec();
        }
    }
}

fn run_controller(cli: Cli) -> ExitCode {
    let resolved = match cli.flags.resolve(&|name| env::var(name).ok()) {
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
    result.inspect_err(|error| tracing::error!("{error}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
