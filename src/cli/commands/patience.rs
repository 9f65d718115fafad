//! How long `lull wait` goes on.

use std::cell::Cell;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::page;
use super::report::Report;
use crate::model::{Time, span};

pub const POLL: Duration = Duration::from_secs(1);
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10 * 60);
/// How long after a restart's deadline its outcome may take to show.
pub const VERDICT: Duration = Duration::from_secs(15);

pub struct Patience {
    began: Instant,
    limit: Cell<Duration>,
    /// The user has given the limit.
    is_exact: bool,
}

impl Patience {
    /// A timeout of zero is no limit.
    pub fn new(timeout: Option<Duration>) -> Self {
        let limit = timeout.map_or(DEFAULT_TIMEOUT, |it| if it.is_zero() { Duration::MAX } else { it });
        Self { began: Instant::now(), limit: Cell::new(limit), is_exact: timeout.is_some() }
    }

    /// Moves the default limit past the verdict on every restart under way.
    pub fn outlast(&self, reports: &[Report], now: Time) {
        if let Some(left) = time_to_verdict(reports, now).filter(|_| !self.is_exact) {
            self.limit.set(self.limit.get().max(self.began.elapsed().saturating_add(left)));
        }
    }

    /// `None` if the time was up first.
    pub async fn run<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let expiry = async {
            while let Some(left) = self.limit.get().checked_sub(self.began.elapsed()) {
                sleep(left).await;
            }
        };
        tokio::select! {
            result = work => Some(result),
            () = expiry => None,
        }
    }

    pub fn give_up(&self, missing: &str) {
        page::tell("error", &format!("timed out after {} waiting for {missing}", span(self.limit.get())));
    }
}

/// How long until every restart under way has come up, or is stuck, unless it makes progress meanwhile.
pub fn time_to_verdict(reports: &[Report], now: Time) -> Option<Duration> {
    let last =
        reports.iter().filter(|report| !report.is_done()).filter_map(|report| report.decided_by).max()?;
    Some((last + VERDICT).since(now))
}
