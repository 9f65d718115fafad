//! What outlasts a session: the connection, the settings, and where reports go.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{mpsc, watch};
use tokio::time::sleep;

use crate::cluster::api::{Api, Error};
use crate::cluster::ledger::Store;
use crate::cluster::location::StateLocation;
use crate::cluster::outage::backoff;
use crate::model::{Key, Ledger, Notice, Reason, Settings, Time};
use crate::report::alerts::{AlertSender, Alerts, Message};
use crate::report::metrics::Metrics;

/// Where notices and counts go.
pub(super) struct Reporter {
    pub metrics: Arc<Metrics>,
    pub events: mpsc::Sender<(Notice, Time)>,
    pub alerts: Option<(AlertSender, Alerts)>,
    pub webhook: Option<AlertSender>,
}

impl Reporter {
    pub fn tell(&self, notice: Notice, now: Time) {
        let Notice { workload, reason, message, .. } = &notice;
        if reason.is_warning() {
            tracing::warn!(%workload, %reason, "{message}");
        } else if !matches!(reason, Reason::Reloaded | Reason::ReloadedInPlace) {
            tracing::info!(%workload, %reason, "{message}");
        }
        if let Some((sender, alerts)) = self.alerts.as_ref().filter(|_| reason.is_alert()) {
            sender.send(Message::alert(alerts.sink, alerts.prefix.as_deref(), &notice));
        }
        if self.events.try_send((notice, now)).is_err() {
            tracing::warn!("an Event was dropped, since too many are waiting for the API server");
        }
    }

    /// Closes the queues, and waits for the alerts in them.
    pub async fn finish(self) {
        drop(self.events);
        for sender in self.alerts.map(|(sender, _)| sender).into_iter().chain(self.webhook) {
            sender.finish().await;
        }
    }
}

pub(super) struct Context {
    pub reporter: Reporter,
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
