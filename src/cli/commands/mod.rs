//! The commands. They work through the Kubernetes API with the user's own rights, and never read a source.
//!
//! ```text
//! instance (ledger, Lease) --+--> survey --> report (pure) --> status, explain, wait, approve, doctor --> page
//! selection (workloads) -----+
//! ```

mod approve;
mod doctor;
mod explain;
mod fleet_report;
mod instance;
#[cfg(test)]
mod output_tests;
mod page;
mod report;
mod rights;
mod selection;
mod status;
mod subject;
mod wait;

use std::{path::PathBuf, process::ExitCode, sync::Arc};

use clap::{Args, CommandFactory, Parser, Subcommand};

pub use self::{doctor::Grade, report::State};
use crate::{
    cluster::{
        api::{self, Api},
        connect,
    },
    report::metrics::Metrics,
};

/// How many requests a command has under way at once.
const PARALLEL: usize = 8;

/// Shows which workloads run on old config, and what lull is doing about it.
#[derive(Parser)]
#[command(name = "lull", version, arg_required_else_help = true)]
pub struct Client {
    #[command(flatten, next_help_heading = "Cluster")]
    place: Place,
    #[command(subcommand)]
    command: Command,
}

/// Which cluster, which namespace and which lull.
#[derive(Args)]
struct Place {
    /// The workloads' namespace [default: the context's]
    #[arg(short, long, global = true, value_name = "NAMESPACE")]
    namespace: Option<String>,
    /// The kubeconfig's context to use
    #[arg(long, global = true, env = "LULL_CONTEXT", value_name = "NAME")]
    context: Option<String>,
    /// The kubeconfig to use [default: KUBECONFIG, or ~/.kube/config]
    #[arg(long, global = true, env = "LULL_KUBECONFIG", value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// Where lull keeps its ledger [default: search for it]
    #[arg(long, global = true, env = "LULL_STATE_NAMESPACE", value_name = "NAMESPACE")]
    state_namespace: Option<String>,
    /// Ask only the lull of this name
    #[arg(long, global = true, env = "LULL_INSTANCE", value_name = "NAME")]
    instance: Option<String>,
}

#[derive(Subcommand)]
enum Command {
    /// List workloads: fresh or stale, since when, and what each waits for
    Status(status::Options),
    /// Show what a workload reads, what changed, and what happens next
    Explain(explain::Options),
    /// Block until workloads are fresh and ready
    Wait(wait::Options),
    /// Allow the restart of workloads in approve mode
    Approve(approve::Options),
    /// Check permissions, the ledger, deploy tools and a leftover Reloader
    Doctor(doctor::Options),
    /// Print the completion script for a shell
    Completions { shell: clap_complete::Shell },
}

/// How a command ends. `docs/cli.md` states the numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Success = 0,
    Failure = 1,
    Usage = 2,
    TimedOut = 3,
    Stuck = 4,
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(exit as u8)
    }
}

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error("{0}")]
    Usage(String),
    /// The cluster answered, and the answer rules the command out.
    #[error("{0}")]
    Refused(String),
    #[error("{0}")]
    Ledger(String),
    #[error("cannot {what}: {source}")]
    Api { what: String, source: api::Error },
    #[error(transparent)]
    Connect(#[from] connect::Error),
    #[error("{0}")]
    System(#[from] std::io::Error),
}

impl Error {
    /// For `map_err`. `what` completes "cannot ...".
    fn during(what: impl Into<String>) -> impl FnOnce(api::Error) -> Self {
        |source| Self::Api { what: what.into(), source }
    }

    /// Whether a command that polls should try again.
    fn may_pass(&self) -> bool {
        match self {
            Self::Api { source, .. } => matches!(source.code(), None | Some(410 | 429 | 500..)),
            Self::Ledger(_) => true,
            _ => false,
        }
    }
}

/// Reads a 403 as `None`.
fn allowed<T>(result: Result<T, api::Error>) -> Result<Option<T>, api::Error> {
    match result {
        Err(error) if error.code() == Some(403) => Ok(None),
        other => other.map(Some),
    }
}

/// A connection, with the flags that all commands share.
struct Session {
    api: Api,
    place: Place,
}

impl Session {
    async fn open(place: Place) -> Result<Self, Error> {
        let config = connect::config(place.kubeconfig.clone(), place.context.clone()).await?;
        Ok(Self { api: Api::new(config, Arc::new(Metrics::new(false)))?, place })
    }

    fn namespace(&self) -> &str {
        let given = self.place.namespace.as_deref().filter(|namespace| !namespace.is_empty());
        given.unwrap_or_else(|| self.api.default_namespace())
    }
}

impl Client {
    pub fn run(self) -> Exit {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let result = runtime.map_err(Error::from).and_then(|runtime| {
            let result = runtime.block_on(self.dispatch());
            runtime.shutdown_background();
            result
        });
        result.unwrap_or_else(|error| {
            page::tell("error", &error.to_string());
            if matches!(error, Error::Usage(_)) { Exit::Usage } else { Exit::Failure }
        })
    }

    async fn dispatch(self) -> Result<Exit, Error> {
        let session = Session::open(self.place);
        match self.command {
            Command::Status(options) => status::run(&session.await?, options).await,
            Command::Explain(options) => explain::run(&session.await?, options).await,
            Command::Wait(options) => wait::run(&session.await?, options).await,
            Command::Approve(options) => approve::run(&session.await?, options).await,
            Command::Doctor(options) => doctor::run(&session.await?, options).await,
            Command::Completions { shell } => {
                // The generator panics if its writer fails.
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Self::command(), "lull", &mut script);
                page::print(&String::from_utf8_lossy(&script))?;
                Ok(Exit::Success)
            }
        }
    }
}
