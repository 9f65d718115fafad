//! The holds that keep a fleet safe. Each is followed through a restart of lull, Events, metrics and the commands.
//! Their timing and their bad days are tested in `tests/controller`.

mod cap;
mod loops;
mod modes;
mod order;
mod staged;
mod windows;

use std::sync::{Arc, Mutex};

use lull_e2e::*;

/// A mock of an alert sink.
struct Alerts {
    server: Proxy,
    received: Arc<Mutex<Vec<String>>>,
}

impl Alerts {
    fn new() -> Self {
        let received = Arc::new(Mutex::new(Vec::new()));
        let sink = received.clone();
        let record = move |body: String| async move { sink.lock().unwrap().push(body) };
        Self { server: Proxy::serve(axum::Router::new().fallback(record)), received }
    }

    fn lull(&self, t: &Scenario) -> LullBuilder {
        t.lull().env("ALERT_ON_RELOAD", "true").env("ALERT_WEBHOOK_URL", &self.server.url)
    }

    fn with_reason(&self, reason: &str) -> Vec<String> {
        self.received.lock().unwrap().iter().filter(|alert| alert.starts_with(reason)).cloned().collect()
    }

    /// Waits for the `nth` alert with this reason, counting from 1.
    #[track_caller]
    fn wait(&self, reason: &str, nth: usize) -> String {
        eventually(&format!("there are {nth} alerts {reason}"), || {
            self.with_reason(reason).get(nth - 1).cloned()
        })
    }
}

/// Kills lull and starts it again, then waits until it has dealt with all that it found.
fn crash(t: &Scenario, lull: &mut Lull) {
    lull.kill();
    lull.start();
    t.barrier_with(|sentinel| {
        sentinel.auto().annotate("lull.dev/mode", "auto").annotate("lull.dev/window", "00:00-24:00")
    });
}

#[track_caller]
pub fn assert_names(message: &str, words: &[&str]) {
    assert!(words.iter().all(|word| message.contains(word)), "{words:?} should be in: {message}");
}

/// From lull's latest write to a workload until its newest pod was ready.
pub fn rollout(t: &Scenario, workload: &Object) -> (Timestamp, Timestamp) {
    let ready = t.pods(workload).iter().filter_map(|pod| pod.first_ready).max();
    (t.writes_to(workload).last().expect("a write").received, ready.expect("a ready pod"))
}

/// The most rollouts that were under way at once.
fn most_at_once(rollouts: &[(Timestamp, Timestamp)]) -> usize {
    let under_way = |at| rollouts.iter().filter(|(start, end)| (start..end).contains(&at)).count();
    rollouts.iter().map(|(start, _)| under_way(start)).max().unwrap_or_default()
}
