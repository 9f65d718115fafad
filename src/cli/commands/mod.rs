//! The commands. They work through the Kubernetes API with the user's own rights, and never read a source's data.
//!
//! ```text
//! instance (ledger, Lease) --+--> survey --> report (pure) --> status, explain, wait, approve, restart, doctor --> page
//! selection (workloads) -----+
//! ```

mod approve;
mod doctor;
mod explain;
mod findings;
mod fleet_report;
mod freezable;
mod freeze;
mod instance;
mod namespaces;
#[cfg(test)]
mod output_tests;
mod page;
mod patience;
pub(super) mod plugin;
mod published;
mod report;
mod restart;
mod rights;
mod rules;
mod selection;
mod session;
mod source;
mod status;
mod subject;
mod unowned;
mod viewpoint;
mod wait;

use clap::{CommandFactory, Parser, Subcommand};

use self::session::{Error, Exit, Place, Session};

/// Shows which workloads run on old config, and what lull is doing about it.
#[derive(Parser)]
#[command(name = "lull", version, arg_required_else_help = true)]
pub struct Client {
    #[command(flatten, next_help_heading = "Cluster")]
    place: Place,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// List workloads: fresh or stale, since when, and what each waits for
    Status(status::Options),
    /// Show what a workload reads and what happens next, or every pod that reads a source
    Explain(explain::Options),
    /// Block until workloads are fresh and ready, or no pod holds a source's old value
    Wait(wait::Options),
    /// Allow the restart of workloads in approve mode
    Approve(approve::Options),
    /// Restart a workload now, stale or not, past its window, pacing and approval
    Restart(restart::Options),
    /// Let no restart begin in a namespace, or with -A anywhere
    Freeze(freeze::Options),
    /// Lift the freeze of a namespace, or with -A of the instance
    Unfreeze(freeze::Reach),
    /// Check permissions, the ledger, workloads, Namespaces, deploy tools and a leftover Reloader
    Doctor(doctor::Options),
    /// Print the version of this binary
    Version,
    /// Print the completion script for a shell
    Completions { shell: clap_complete::Shell },
}

impl Client {
    /// `overview` gives the whole command line, for completions.
    pub fn run(self, overview: fn() -> clap::Command) -> Exit {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let result = runtime.map_err(Error::from).and_then(|runtime| {
            let result = runtime.block_on(self.dispatch(overview));
            runtime.shutdown_background();
            result
        });
        result.unwrap_or_else(|error| {
            page::tell("error", &error.to_string());
            if matches!(error, Error::Usage(_)) { Exit::Usage } else { Exit::Failure }
        })
    }

    async fn dispatch(self, overview: fn() -> clap::Command) -> Result<Exit, Error> {
        let session = Session::open(self.place);
        match self.command {
            Command::Status(options) => status::run(&session.await?, options).await,
            Command::Explain(options) => explain::run(&session.await?, options).await,
            Command::Wait(options) => wait::run(&session.await?, options).await,
            Command::Approve(options) => approve::run(&session.await?, options).await,
            Command::Restart(options) => restart::run(&session.await?, options).await,
            Command::Freeze(options) => freeze::freeze(&session.await?, options).await,
            Command::Unfreeze(reach) => freeze::unfreeze(&session.await?, reach).await,
            Command::Doctor(options) => doctor::run(&session.await?, options).await,
            Command::Version => {
                page::print(&Self::command().render_version())?;
                Ok(Exit::Success)
            }
            Command::Completions { shell } => {
                // The generator panics if its writer fails.
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut overview(), plugin::program(), &mut script);
                page::print(&String::from_utf8_lossy(&script))?;
                Ok(Exit::Success)
            }
        }
    }
}
