//! Keeps the ledger while this replica leads: reads it at the start of each term, then stores what the controller
//! learns, and lets the watermark advance only behind what is stored.

use std::cell::Cell;
use std::time::Duration;

use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::{Instant, sleep};

use super::context::Context;
use crate::cluster::api::Error;
use crate::cluster::lease::Leadership;
use crate::cluster::ledger::{SaveError, Store};
use crate::cluster::outage::backoff;
use crate::model::{Key, Refused, Updates, Watermark, list};
use crate::protocol::Input;

/// What lull learns is stored within two seconds: one of waiting, and one for the writes.
const SAVE_INTERVAL: Duration = Duration::from_secs(1);

/// After a crash before the first save, lull would have no baseline to compare with. So that save comes as soon as
/// every watch has listed.
const FIRST_SAVE_INTERVAL: Duration = Duration::from_millis(50);

pub(super) type Request = oneshot::Sender<(Updates, Option<Watermark>)>;

pub(super) struct LedgerWriter<'a> {
    pub context: &'a Context,
    pub key: Key,
    pub leadership: watch::Receiver<Leadership>,
    pub watermark: watch::Sender<Option<Watermark>>,
    pub inputs: mpsc::Sender<Input>,
    pub requests: mpsc::Sender<Request>,
    /// Changes when a write waits for the ledger, and closes when lull is ready to stop.
    pub nudges: watch::Receiver<()>,
    /// Set once the first save has ended, however it went.
    pub has_saved: &'a Cell<bool>,
}

impl LedgerWriter<'_> {
    /// Runs until lull stops, or the key turns out to have changed. Without an election, `store` is open already.
    pub async fn run(mut self, mut store: Option<Store>) {
        loop {
            let mut nudges = self.nudges.clone();
            let stopped = async { while nudges.changed().await.is_ok() {} };
            let begun = tokio::select! {
                biased;
                begun = self.begin_term(store.take()) => begun,
                () = stopped => None,
            };
            let Some((term, store)) = begun else { return };
            if !self.keep(term, store).await {
                return;
            }
            self.watermark.send_replace(None);
            tracing::warn!("this replica no longer leads, and stands by");
            let _ = self.inputs.send(Input::StandBy).await;
        }
    }

    async fn begin_term(&mut self, store: Option<Store>) -> Option<(u64, Store)> {
        let leadership = *self.leadership.wait_for(|leadership| leadership.term().is_some()).await.ok()?;
        let term = leadership.term().unwrap_or_default();
        if let Some(store) = store {
            return Some((term, store));
        }
        if self.context.key().await.fingerprint() != self.key.fingerprint() {
            tracing::warn!("the key has been replaced, so lull reads everything again");
            return None;
        }
        let (store, ledger) = self.context.open_ledger(&self.key).await;
        tracing::info!("this replica now leads");
        let _ = self.inputs.send(Input::Lead(Box::new(ledger))).await;
        Some((term, store))
    }

    /// Saves until the term ends. Returns false if lull is stopping.
    async fn keep(&mut self, term: u64, mut store: Store) -> bool {
        let leadership = self.leadership.clone();
        let leads = || leadership.borrow().term() == Some(term);
        let delays = || backoff(SAVE_INTERVAL, Duration::from_secs(15));
        let (mut delays_left, mut not_before, mut last_error) = (delays(), Instant::now(), String::new());
        loop {
            let interval = if self.has_saved.get() { SAVE_INTERVAL } else { FIRST_SAVE_INTERVAL };
            let stopping = tokio::select! {
                () = sleep(interval) => false,
                nudge = self.nudges.changed() => nudge.is_err(),
            };
            if !leads() {
                return !stopping;
            }
            let (request, answer) = oneshot::channel();
            let _ = self.requests.send(request).await;
            let Ok((updates, mark)) = answer.await else { return false };
            let refused = store.stage(updates);
            if refused != Refused::default() {
                let entries = format!("{} {}", list(&refused.sources), list(&refused.workloads));
                tracing::error!(
                    entries = entries.trim(),
                    "the ledger has no room for these, so they are kept in memory only; split the source, or lull's scope"
                );
                let _ = self.inputs.send(Input::NoRoom(refused)).await;
            }
            // Until every watch has listed, the ledger would be incomplete, and it is left as it is.
            if let Some(mark) = mark.filter(|_| stopping || Instant::now() >= not_before) {
                let result = store.save(mark, leads).await;
                self.has_saved.set(true);
                let (metrics, shards) = (&self.context.reporter.metrics, store.shards());
                metrics.set_ledger(shards.bytes(), result.is_ok() && shards.is_complete());
                match result {
                    Ok(()) => {
                        (delays_left, last_error) = (delays(), String::new());
                        self.watermark.send_replace(Some(shards.covered(mark)));
                        if shards.has_every_job() {
                            let _ = self.inputs.send(Input::Saved).await;
                        }
                    }
                    Err(SaveError::Deposed | SaveError::Api(Error::Withheld(_))) => {}
                    Err(error) => {
                        not_before = Instant::now() + delays_left.next().unwrap_or_default();
                        if std::mem::replace(&mut last_error, error.to_string()) != last_error {
                            tracing::error!(%error, "the ledger cannot be stored; restarts go on, but lull would not remember them");
                        }
                    }
                }
            }
            if stopping {
                return false;
            }
        }
    }
}
