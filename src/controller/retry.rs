//! How long to wait after a failed call. The next attempt is always decided afresh.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};

use crate::protocol::Failure;

/// Failures since the last success, for each kind of failure. A run of quick conflicts must not make the first lost answer
/// wait for half a minute.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Attempts {
    races: u8,
    blocked: u8,
    running: u8,
    unavailable: u8,
    refused: u8,
}

impl Attempts {
    /// Counts a failure. The jitter comes from `seed`, so that a simulated run repeats exactly.
    pub fn next_delay(&mut self, failure: &Failure, seed: u64) -> Duration {
        let (count, first, most) = match failure {
            Failure::Conflict | Failure::Gone | Failure::Expired => (&mut self.races, 20, 2_000),
            Failure::Blocked(_) => (&mut self.blocked, 1_000, 5_000),
            Failure::Running(_) => (&mut self.running, 250, 5_000),
            Failure::Unavailable { .. } => (&mut self.unavailable, 500, 30_000),
            Failure::Refused(_) => (&mut self.refused, 5_000, 300_000),
        };
        let most = Duration::from_millis(most);
        let mut delays = ExponentialBuilder::new()
            .with_min_delay(Duration::from_millis(first))
            .with_max_delay(most)
            .without_max_times()
            .with_jitter()
            .with_jitter_seed(seed)
            .build();
        let delay = delays.nth((*count).into()).unwrap_or(most);
        *count = count.saturating_add(1);
        match failure {
            Failure::Unavailable { retry_after: Some(asked), .. } => delay.max(*asked),
            _ => delay,
        }
    }
}
