//! Tells from a command line whether to run the controller or a command. Each has a parser of its own, so that neither
//! sees the other's flags and variables.

use std::env;
use std::ffi::OsString;
use std::io::{self, IsTerminal};

use clap::error::ErrorKind;
use clap::{Command, CommandFactory, FromArgMatches, Parser};

use super::commands::Client;
use super::commands::plugin::is_plugin;
use super::flags::Flags;

const RUN: &str = "run";
const ABOUT: &str =
    "Restarts workloads when the ConfigMaps and Secrets that they read change, in the lull between deploys";

/// Run the controller, as lull's pod does
#[derive(Parser)]
#[command(name = "lull", version, args_override_self = true)]
#[command(
    after_help = "Each of the controller's flags also has a LULL_* variable. `run` may be left out before a flag, \
    with such a variable set, in a pod, or without a terminal."
)]
pub struct Cli {
    #[command(flatten, next_help_heading = "The controller's flags")]
    pub flags: Flags,
}

pub enum Invocation {
    Controller(Box<Cli>),
    Client(Box<Client>),
}

/// Whether a person at a terminal has started lull, and nothing in the environment asks for the controller.
pub fn is_typed() -> bool {
    // A program that starts lull may pass its own input on, but sends the output to a log. `lull | less` keeps one of the two.
    let on_terminal = io::stdin().is_terminal() && (io::stdout().is_terminal() || io::stderr().is_terminal());
    let is_meant = |name: &str| name.starts_with("LULL_") || name == "KUBERNETES_SERVICE_HOST";
    on_terminal && !env::vars_os().any(|(name, _)| is_meant(&name.to_string_lossy()))
}

/// Every command, `run` included, for help, suggestions and completions.
pub fn overview() -> Command {
    Client::command().about(ABOUT).subcommand(Cli::command().name(RUN))
}

/// With `typed`, a line with nothing but lull's name gives the help.
pub fn parse(args: &[OsString], typed: bool) -> Result<Invocation, clap::Error> {
    let as_client = |command: Command| {
        Ok(Invocation::Client(Box::new(Client::from_arg_matches(&command.try_get_matches_from(args)?)?)))
    };
    let as_controller = |matches| Ok(Invocation::Controller(Box::new(Cli::from_arg_matches(&matches)?)));
    let Some((program, words)) = args.split_first() else { return as_client(overview()) };
    if is_plugin(program) {
        return as_client(Client::command().bin_name("kubectl lull"));
    }
    match words {
        [] if typed => return parse(&[program.clone(), "help".into()], false),
        [help, run] if help == "help" && run == RUN => {
            return parse(&[program.clone(), run.clone(), "--help".into()], false);
        }
        _ => {}
    }
    if let Some(others) = without_run(args) {
        return as_controller(Cli::command().bin_name("lull run").try_get_matches_from(others)?);
    }
    let overview = overview();
    let is_command = |word: &OsString| word == "help" || overview.find_subcommand(word).is_some();
    // Here the commands serve only the help. `run` has no flags in it, since they follow.
    let stubs = overview.get_subcommands().map(|command| {
        Command::new(command.get_name().to_owned()).about(command.get_about().cloned().unwrap_or_default())
    });
    let usage = "lull <COMMAND> [OPTIONS]\n       lull [run] [THE CONTROLLER'S FLAGS]";
    let both = Cli::command().about(ABOUT).override_usage(usage).subcommands(stubs);
    match both.try_get_matches_from(args) {
        Ok(matches) if matches.subcommand().is_none() => as_controller(matches),
        Err(error) if !words.iter().any(is_command) => Err(likelier(error, args)),
        // `run` is left only where a flag of the commands comes before it.
        _ if overview
            .clone()
            .try_get_matches_from(args)
            .is_ok_and(|it| it.subcommand_name() == Some(RUN)) =>
        {
            Err(overview.clone().error(
                ErrorKind::ArgumentConflict,
                "run takes only the controller's flags; see lull help run",
            ))
        }
        _ => as_client(overview),
    }
}

/// The line without the word `run`, if that is its command. The controller's flags may come before it too.
fn without_run(args: &[OsString]) -> Option<Vec<OsString>> {
    let is_command = |at: &usize| {
        args[*at] == RUN && (*at == 1 || Cli::command().try_get_matches_from(&args[..*at]).is_ok())
    };
    let at = (1..args.len()).find(is_command)?;
    Some([&args[..at], &args[at + 1..]].concat())
}

/// A line that the controller refuses may be a command that is misspelt, as in `stauts -n shop`, or missing.
fn likelier(of_controller: clap::Error, args: &[OsString]) -> clap::Error {
    let has_foreign_flag = of_controller.kind() == ErrorKind::UnknownArgument;
    match overview().try_get_matches_from(args) {
        Err(error) if error.kind() == ErrorKind::InvalidSubcommand && of_controller.use_stderr() => error,
        Err(error) if error.kind() == ErrorKind::MissingSubcommand && has_foreign_flag => error,
        _ => of_controller,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn outcome(line: &str, typed: bool) -> String {
        match parse(&line.split(' ').map(OsString::from).collect::<Vec<_>>(), typed) {
            Ok(Invocation::Controller(_)) => "controller".into(),
            Ok(Invocation::Client(_)) => "command".into(),
            Err(error) => format!("exit {}: {error}", error.exit_code()),
        }
    }

    #[test]
    fn the_controller_runs_by_name_or_by_its_flags_and_never_as_a_plugin() {
        overview().debug_assert();
        for (line, expected) in [
            ("lull run", "controller"),
            ("lull run --debounce=1s --enable-ha true", "controller"),
            ("lull --context prod run --dry-run", "controller"),
            ("lull --instance run run", "controller"),
            ("lull --instance run", "controller"),
            ("lull --instance status", "controller"),
            ("lull status", "command"),
            ("lull status run", "command"),
            ("lull version", "command"),
            ("lull -n shop --context prod status -o wide", "command"),
            ("lull --context prod status", "command"),
            ("lull --debounce=1s status", "exit 2"),
            ("lull run status", "exit 2"),
            ("lull run -n shop", "exit 2"),
            ("lull -n shop run", "exit 2"),
            ("lull wait", "exit 2"),
            ("/usr/bin/kubectl-lull", "exit 2"),
            ("/usr/bin/kubectl-lull run", "exit 2"),
            ("/usr/bin/kubectl-lull --debounce=1s", "exit 2"),
            ("/usr/bin/kubectl-lull explain deploy/web -n shop", "command"),
        ] {
            for typed in [false, true] {
                assert!(outcome(line, typed).starts_with(expected), "{line}: {}", outcome(line, typed));
            }
        }
        assert_eq!(outcome("lull", false), "controller");
    }

    #[test]
    fn help_leads_with_the_commands() {
        for line in ["lull", "lull help", "lull -h", "lull --help"] {
            let help = outcome(line, true);
            let before_flags = help.split("\n      --").next().unwrap();
            for part in ["exit 0", "\n  status ", "\n  run ", "\n  version "] {
                assert!(before_flags.contains(part), "{line}: {help}");
            }
        }
        for line in ["lull help run", "lull run --help"] {
            let help = outcome(line, true);
            assert!(help.contains("Usage: lull run") && help.contains("--debounce"), "{line}: {help}");
        }
        assert!(outcome("lull wait --help", true).contains("--timeout"));
    }

    #[test]
    fn a_slip_is_answered_with_what_was_meant() {
        for (line, meant) in [
            ("lull stauts", "'status'"),
            ("lull stauts -n x", "'status'"),
            ("lull -n x stauts -A", "'status'"),
            ("lull --context prod explian deployment/web", "'explain'"),
            ("lull runn --dry-run", "'run'"),
            ("lull -n x", "requires a subcommand"),
            ("lull --debuonce=1s", "'--debounce'"),
            ("lull --context prod --debounce=soon", "--debounce"),
        ] {
            let said = outcome(line, true);
            assert!(said.starts_with("exit 2") && said.contains(meant), "{line}: {said}");
        }
    }
}
