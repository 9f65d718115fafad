//! What all commands share: the connection, its flags, and the ways to end.

use std::path::PathBuf;

use clap::Args;
use http::Method;
use http::header::CONTENT_TYPE;
use serde_json::{Value, json};

use crate::cluster::api::{self, Api, MERGE_PATCH};
use crate::cluster::connect;
use crate::cluster::resources::Path;

/// How many requests a command has under way at once.
pub const PARALLEL: usize = 8;

/// Which cluster, which namespace and which lull.
#[derive(Args)]
pub struct Place {
    /// The workloads' namespace [default: the context's]
    #[arg(short, long, global = true, value_name = "NAMESPACE")]
    pub namespace: Option<String>,
    /// The kubeconfig's context to use
    #[arg(long, global = true, env = "LULL_CONTEXT", value_name = "NAME")]
    pub context: Option<String>,
    /// The kubeconfig to use [default: KUBECONFIG, or ~/.kube/config]
    #[arg(long, global = true, env = "LULL_KUBECONFIG", value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// Where lull keeps its ledger [default: search for it]
    #[arg(long, global = true, env = "LULL_STATE_NAMESPACE", value_name = "NAMESPACE")]
    pub state_namespace: Option<String>,
    /// Ask only the lull of this name, or NAMESPACE/NAME
    #[arg(long, global = true, env = "LULL_INSTANCE", value_name = "NAME")]
    pub instance: Option<String>,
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

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Usage(String),
    /// The cluster answered, and the answer rules the command out.
    #[error("{0}")]
    Refused(String),
    #[error("{0}")]
    Ledger(String),
    /// RBAC keeps the user from what lull knows.
    #[error("{0}")]
    Forbidden(String),
    #[error("cannot {what}: {source}")]
    Api { what: String, source: api::Error },
    #[error(transparent)]
    Connect(#[from] connect::Error),
    #[error("{0}")]
    System(#[from] std::io::Error),
}

impl Error {
    /// For `map_err`. `what` completes "cannot ...".
    pub fn during(what: impl Into<String>) -> impl FnOnce(api::Error) -> Self {
        |source| Self::Api { what: what.into(), source }
    }

    /// Whether a command that polls should try again.
    pub fn may_pass(&self) -> bool {
        match self {
            Self::Api { source, .. } => matches!(source.code(), None | Some(410 | 429 | 500..)),
            Self::Ledger(_) => true,
            _ => false,
        }
    }
}

/// A connection, with the flags that all commands share.
pub struct Session {
    pub api: Api,
    pub place: Place,
}

impl Session {
    pub async fn open(mut place: Place) -> Result<Self, Error> {
        // The commands print an instance with its namespace.
        if let Some((namespace, name)) = place.instance.clone().as_deref().and_then(|it| it.split_once('/')) {
            (place.state_namespace, place.instance) = (Some(namespace.into()), Some(name.into()));
        }
        let config = connect::config(place.kubeconfig.clone(), place.context.clone()).await?;
        Ok(Self { api: Api::new(config, |_, _| ())?, place })
    }

    pub fn namespace(&self) -> &str {
        let given = self.place.namespace.as_deref().filter(|namespace| !namespace.is_empty());
        given.unwrap_or_else(|| self.api.default_namespace())
    }

    /// Refuses a name's own namespace if `-n` gives another.
    pub fn agrees_with(&self, namespace: &str) -> Result<(), Error> {
        match self.place.namespace.as_deref().filter(|given| !given.is_empty() && *given != namespace) {
            Some(given) => Err(Error::Usage(format!(
                "the name is in namespace {namespace}, but -n says {given}; leave -n out"
            ))),
            None => Ok(()),
        }
    }
}

/// Merges `metadata` into an object's, and returns the object as written.
pub async fn annotate(api: &Api, path: &Path, manager: &str, metadata: Value) -> Result<Value, api::Error> {
    let (path, patch) = (path.with("fieldManager", manager), json!({ "metadata": metadata }));
    Ok(serde_json::from_str(
        &api.call(Method::PATCH, &path, (CONTENT_TYPE, MERGE_PATCH), patch.to_string()).await?,
    )?)
}
