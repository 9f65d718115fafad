//! How long to wait after a failed call. The next attempt is always decided afresh.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};

use crate::protocol::Failure;

/// Failures in a row.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Attempts(u8);

impl Attempts {
    /// Counts a failure. The jitter comes from `seed`, so that a simulated run repeats exactly.
    pub fn next_delay(&mut self, failure: &Failure, seed: u64) -> Duration {
        let (first, most) = match failure {
            Failure::Conflict | Failure::Gone | Failure::Expired => (20, 2_000),
            Failure::Blocked(_) => (1_000, 5_000),
            Failure::Running(_) => (250, 5_000),
            Failure::Unavailable { .. } => (500, 30_000),
            Failure::Refused(_) => (5_000, 300_000),
        };
        let most = Duration::from_millis(most);
        let mut delays = ExponentialBuilder::new()
            .with_min_delay(Duration::from_millis(first))
            .with_max_delay(most)
            .without_max_times()
            .with_jitter()
            .with_jitter_seed(seed)
            .build();
        let delay = delays.nth(self.0.into()).unwrap_or(most);
        self.0 = self.0.saturating_add(1);
        match failure {
            Failure::Unavailable { retry_after: Some(asked), .. } => delay.max(*asked),
            _ => delay,
        }
    }
}
