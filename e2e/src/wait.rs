//! Waiting: for conditions, for the clock, and for futures on the harness's one runtime.

use std::{
    sync::LazyLock,
    time::{Duration, Instant},
};

use tokio::runtime::{Builder, Runtime};

use crate::Timestamp;

/// The runtime that clients, watches, proxies and stand-ins run on. It lasts as long as the process.
pub fn runtime() -> &'static Runtime {
    static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
        Builder::new_multi_thread().worker_threads(2).enable_all().build().expect("start a runtime")
    });
    &RUNTIME
}

/// Runs a future to its end from blocking code. Not for use inside a task.
pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    runtime().block_on(future)
}

/// What a probe of [`eventually`] may return: a `bool`, an `Option`, or a `Result` that says what is missing.
pub trait Probe {
    type Found;
    fn found(self) -> Result<Self::Found, String>;
}

impl Probe for bool {
    type Found = ();
    fn found(self) -> Result<(), String> {
        self.then_some(()).found()
    }
}

impl<T> Probe for Option<T> {
    type Found = T;
    fn found(self) -> Result<T, String> {
        self.ok_or_else(|| "it never happened".to_owned())
    }
}

impl<T, E: std::fmt::Display> Probe for Result<T, E> {
    type Found = T;
    fn found(self) -> Result<T, String> {
        self.map_err(|error| error.to_string())
    }
}

/// How long a wait lasts before it fails: generous, since a passing test never pays for it.
pub fn patience() -> Duration {
    let seconds = std::env::var("LULL_E2E_TIMEOUT").ok().and_then(|text| text.parse().ok());
    Duration::from_secs(seconds.unwrap_or(120))
}

/// Polls until `probe` succeeds, and returns what it found. `what` completes "waiting until ...".
#[track_caller]
pub fn eventually<P: Probe>(what: &str, probe: impl FnMut() -> P) -> P::Found {
    eventually_within(patience(), what, probe)
}

/// [`eventually`] with a limit of its own.
#[track_caller]
pub fn eventually_within<P: Probe>(limit: Duration, what: &str, mut probe: impl FnMut() -> P) -> P::Found {
    let start = Instant::now();
    loop {
        match probe().found() {
            Ok(found) => return found,
            Err(why) if start.elapsed() > limit => {
                panic!("gave up after {limit:?} waiting until {what}: {why}")
            }
            // Probes cost API requests, so the longer the wait, the rarer they get.
            Err(_) => std::thread::sleep(
                (start.elapsed() / 4).clamp(Duration::from_millis(25), Duration::from_millis(250)),
            ),
        }
    }
}

/// Waits until the API server's clock, which is this machine's, is in a new second.
///
/// Kubernetes timestamps have one-second steps. What happens after this call cannot tie with what came before.
pub fn next_second() {
    let second = Timestamp::now().as_second();
    while Timestamp::now().as_second() == second {
        std::thread::sleep(Duration::from_millis(20));
    }
}
