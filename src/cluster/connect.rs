//! Finds the cluster, as kubectl would.

use std::error::Error as StdError;
use std::path::PathBuf;
use std::time::Duration;

use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot use the kubeconfig: {0}; check --kubeconfig, --context and KUBECONFIG")]
    Kubeconfig(String),
    #[error(
        "found no cluster: there is no kubeconfig, and this is not a pod ({0}); pass --kubeconfig or set KUBECONFIG"
    )]
    NoCluster(String),
    #[error("cannot set up a client for the cluster: {0}")]
    Client(String),
}

/// An error, then its cause, and so on.
pub fn causes<'a>(error: &'a (dyn StdError + 'static)) -> impl Iterator<Item = &'a (dyn StdError + 'static)> {
    std::iter::successors(Some(error), |&error| error.source())
}

/// An error with its causes, on one line.
pub fn describe(error: &(dyn StdError + 'static)) -> String {
    let add =
        |text: String, cause: String| if text.contains(&cause) { text } else { format!("{text}: {cause}") };
    causes(error).map(ToString::to_string).reduce(add).unwrap_or_default()
}

/// A kubeconfig that is named or exists wins over the pod's own account.
pub async fn config(path: Option<PathBuf>, context: Option<String>) -> Result<Config, Error> {
    // The parser's message quotes the file, credentials and all, below its first line.
    let unusable = |error| Error::Kubeconfig(describe(&error).lines().next().unwrap_or_default().into());
    let named = std::env::var_os("KUBECONFIG").is_some_and(|paths| !paths.is_empty());
    let at_home = std::env::home_dir().is_some_and(|location| location.join(".kube/config").exists());
    let file = match path {
        Some(path) => Some(Kubeconfig::read_from(path)),
        None => (named || at_home || context.is_some()).then(Kubeconfig::read),
    };
    let mut config = match file {
        Some(file) => {
            let options = KubeConfigOptions { context, ..KubeConfigOptions::default() };
            Config::from_custom_kubeconfig(file.map_err(unusable)?, &options).await.map_err(unusable)?
        }
        None => Config::incluster().map_err(|error| Error::NoCluster(describe(&error)))?,
    };
    // kube would retry for minutes, and so land a write long after it was decided.
    config.default_retry = false;
    config.connect_timeout = Some(Duration::from_secs(10));
    let agent = http::HeaderValue::from_static(concat!("lull/", env!("CARGO_PKG_VERSION")));
    config.headers.push((http::header::USER_AGENT, agent));
    Ok(config)
}

pub fn client(config: &Config) -> Result<Client, Error> {
    Client::try_from(config.clone()).map_err(|error| Error::Client(describe(&error)))
}
