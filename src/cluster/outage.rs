//! One backoff for all callers while the API server cannot be reached, so that the request rate does not grow with
//! the number of watches and workloads.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use tokio::sync::watch;
use tokio::time::Instant;

/// Failures in a row, by anyone, that make an outage.
const THRESHOLD: u32 = 3;

/// Kubelets were seen to keep up through a shorter absence of the API server than this.
const NOTABLE: Duration = Duration::from_secs(5);

/// Delays that double from `first` to `most`, with jitter, and never run out.
pub fn backoff(first: Duration, most: Duration) -> ExponentialBackoff {
    ExponentialBuilder::new()
        .with_min_delay(first)
        .with_max_delay(most)
        .without_max_times()
        .with_jitter()
        .build()
}

struct State {
    failures: u32,
    next_probe: Instant,
    delays: ExponentialBackoff,
    cause: String,
    last_answer: Instant,
    /// When an outage began that has ended, and that the controller has yet to be told of.
    unreported: Option<Instant>,
}

impl Default for State {
    fn default() -> Self {
        let delays = backoff(Duration::from_secs(1), Duration::from_secs(4));
        Self {
            failures: 0,
            next_probe: Instant::now(),
            delays,
            cause: String::new(),
            last_answer: Instant::now(),
            unreported: None,
        }
    }
}

#[derive(Default)]
pub struct Outage(watch::Sender<State>);

impl Outage {
    /// Whether a request may go out. During an outage one at a time may, as a probe; the rest get its cause.
    pub fn admit(&self) -> Result<(), String> {
        let mut answer = Ok(());
        self.0.send_if_modified(|state| {
            if state.failures >= THRESHOLD && Instant::now() < state.next_probe {
                answer = Err(state.cause.clone());
            } else if state.failures >= THRESHOLD {
                state.next_probe = Instant::now() + state.delays.next().unwrap_or_default();
            }
            false
        });
        answer
    }

    /// Waits until [`Self::admit`] is worth asking.
    pub async fn wait(&self) {
        let mut state = self.0.subscribe();
        let next_probe = state.borrow().next_probe;
        let _ = tokio::time::timeout_at(next_probe, state.wait_for(|state| state.failures < THRESHOLD)).await;
    }

    pub fn failed(&self, cause: &str) {
        self.0.send_if_modified(|state| {
            state.failures = state.failures.saturating_add(1);
            cause.clone_into(&mut state.cause);
            if state.failures == THRESHOLD {
                state.next_probe = Instant::now() + state.delays.next().unwrap_or_default();
                tracing::error!(%cause, "the API server is not answering; lull keeps trying, and will catch up");
            }
            false
        });
    }

    /// How long ago an outage began that has ended since the last call.
    pub fn take_ended(&self) -> Option<Duration> {
        let mut began = None;
        self.0.send_if_modified(|state| {
            began = state.unreported.take();
            false
        });
        began.map(|began| began.elapsed())
    }

    pub fn answered(&self) {
        self.0.send_if_modified(|state| {
            let ended = state.failures >= THRESHOLD;
            // Where connections hang, each failure takes a deadline, and an outage can be over before the third.
            let began =
                Some(state.last_answer).filter(|began| state.failures > 1 && began.elapsed() >= NOTABLE);
            *state = State { unreported: state.unreported.or(began), ..State::default() };
            if ended {
                tracing::info!("the API server is answering again");
            }
            ended
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_requests_that_hang_are_an_outage_and_one_is_not() {
        for failures in [1, 2] {
            let outage = Outage::default();
            outage.0.send_modify(|state| state.last_answer -= Duration::from_secs(15));
            (0..failures).for_each(|_| outage.failed("no answer in time"));
            outage.answered();
            assert_eq!(outage.take_ended().is_some(), failures == 2);
        }
    }
}
