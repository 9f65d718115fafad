//! The command line: the controller's flags, and the commands that people run against it.

mod commands;
pub mod flags;
pub mod reloader;

use std::env;
use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitCode};

use clap::{CommandFactory, FromArgMatches, Parser};

use self::commands::Client;
use crate::report::logging;
use crate::service;

/// The name under which kubectl finds the binary as a plugin.
const PLUGIN: &str = "kubectl-lull";

/// Restarts workloads when the ConfigMaps and Secrets that they read change, in the lull between deploys.
///
/// With no command, lull runs the controller. Each of its flags also has a LULL_* variable.
#[derive(Parser)]
#[command(name = "lull", version, args_override_self = true)]
pub struct Cli {
    #[command(flatten)]
    pub flags: flags::Flags,
}

enum Invocation {
    Controller(Box<Cli>),
    Client(Box<Client>),
}

/// The controller and the commands have a parser each, so that neither sees the other's flags and variables.
fn parse(args: &[OsString]) -> Result<Invocation, clap::Error> {
    let client = Client::command();
    let as_client = |command: clap::Command| {
        Ok(Invocation::Client(Box::new(Client::from_arg_matches(&command.try_get_matches_from(args)?)?)))
    };
    if args.first().is_some_and(|program| Path::new(program).file_stem().is_some_and(|name| name == PLUGIN)) {
        return as_client(client.bin_name("kubectl lull"));
    }
    let names_command = args.iter().skip(1).any(|arg| arg == "help" || client.find_subcommand(arg).is_some());
    // Here the commands serve only the help.
    match Cli::command().subcommands(client.get_subcommands().cloned()).try_get_matches_from(args) {
        Ok(matches) if matches.subcommand().is_none() => {
            Ok(Invocation::Controller(Box::new(Cli::from_arg_matches(&matches)?)))
        }
        Err(error) if !names_command => Err(error),
        _ => as_client(client),
    }
}

/// Parses, wires and runs.
pub fn main() -> ExitCode {
    drop_empty_no_proxy_entries();
    match parse(&env::args_os().collect::<Vec<_>>()) {
        Ok(Invocation::Controller(cli)) => run_controller(*cli),
        Ok(Invocation::Client(client)) => ExitCode::from(client.run() as u8),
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

#[cfg(test)]
mod tests {
    use super::*;

    fn runs(line: &str) -> &'static str {
        match parse(&line.split(' ').map(OsString::from).collect::<Vec<_>>()) {
            Ok(Invocation::Controller(_)) => "controller",
            Ok(Invocation::Client(_)) => "command",
            Err(_) => "nothing",
        }
    }

    #[test]
    fn the_controller_runs_only_without_a_command_and_never_as_a_plugin() {
        Client::command().debug_assert();
        for (line, expected) in [
            ("lull", "controller"),
            ("lull --instance status", "controller"),
            ("lull status", "command"),
            ("lull -n shop --context prod status -o wide", "command"),
            ("lull --context prod status", "command"),
            ("lull stauts", "nothing"),
            ("lull --debounce=1s status", "nothing"),
            ("lull wait", "nothing"),
            ("/usr/bin/kubectl-lull", "nothing"),
            ("/usr/bin/kubectl-lull --debounce=1s", "nothing"),
            ("/usr/bin/kubectl-lull explain deploy/web -n shop", "command"),
        ] {
            assert_eq!(runs(line), expected, "{line}");
        }
    }
}
