//! What outlasts a session, and the reads of stored state with which each session and each term begins.

use std::{sync::Arc, time::Duration};

use tokio::{sync::watch, time::sleep};

use crate::{
    cluster::{
        api::{Api, Error},
        backoff,
        ledger::Store,
        location::StateLocation,
    },
    model::{digest::Key, ledger::Ledger, settings::Settings},
};

pub(super) struct Context {
    pub api: Api,
    pub location: StateLocation,
    pub identity: Option<String>,
    pub settings: Arc<Settings>,
    pub stopping: watch::Receiver<bool>,
}

impl Context {
    pub async fn key(&self) -> Key {
        self.persist("the key", async || self.location.key(&self.api).await).await
    }

    pub async fn open_ledger(&self, key: &Key) -> (Store, Ledger) {
        self.persist("the ledger", async || Store::open(&self.api, &self.location, key, &self.settings).await)
            .await
    }

    /// Tries until it works, and says why it does not.
    async fn persist<T>(&self, what: &str, mut attempt: impl AsyncFnMut() -> Result<T, Error>) -> T {
        let mut delays = backoff(Duration::from_millis(250), Duration::from_secs(15));
        loop {
            match attempt().await {
                Ok(value) => return value,
                // Another replica was first, and the next attempt finds what it made.
                Err(error) if error.code() == Some(409) => {}
                Err(Error::Withheld(_)) => {
                    self.api.reachable().await;
                    continue;
                }
                Err(error) => {
                    let fix = match error.code() {
                        Some(403) => "; grant lull the chart's Role there, or set --state-namespace",
                        Some(404) => "; create that namespace, or set --state-namespace",
                        _ => "",
                    };
                    tracing::error!(%error, "cannot read {what} in namespace {}, and will try again{fix}", self.location.namespace);
                    sleep(error.retry_after().unwrap_or_default()).await;
                }
            }
            sleep(delays.next().unwrap_or_default()).await;
        }
    }
}
