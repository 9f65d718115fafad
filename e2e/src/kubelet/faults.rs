//! The config values on which an app fails, and what a kubelet reports for each.
//!
//! A kubelet sends a pod's status first, and then starts what should run. So a container that has exited shows as
//! `terminated`, and the reason for which it was not started again shows only at the pod's next sync. The first restart
//! comes at once. The second waits ten seconds, and each later one twice as long. Every start reads the config again.
//!
//! That next sync may be the one at the end of the back-off, and then `CrashLoopBackOff` shows for under a second.
//! The two crashing apps here follow what a real kubelet 1.34 reported for two such apps.

use std::collections::BTreeSet;
use std::time::Duration;

use super::status::{Starts, State};
use super::{Reading, Run, Stage};
use crate::Timestamp;

/// The app runs, and never passes its readiness probe.
pub const NEVER_READY: &str = "bad";
/// The app exits before it passes its readiness probe, each time. Its back-off shows a second after it begins.
pub const CRASH: &str = "crash";
/// The app has no readiness probe, so it is ready as soon as it runs. It exits a second later, each time. Its back-off
/// shows only as it ends.
pub const CRASH_WHEN_READY: &str = "crash-when-ready";
/// The app passes its readiness probe for three seconds. From then on it fails the probe, and keeps running.
pub const FAIL_WHEN_READY: &str = "fail-when-ready";
/// The container cannot be configured, as when a `subPathExpr` gets an absolute path.
pub const UNUSABLE: &str = "/unusable";

/// It is in every termination message, as it would be for an app that prints its connection string.
pub const LEAKED: &str = "hunter2-of-the-crash";

const FIRST_BACK_OFF: Duration = Duration::from_secs(10);
const LONGEST_BACK_OFF: Duration = Duration::from_secs(300);
/// How often a kubelet looks at its containers.
const RELIST: Duration = Duration::from_secs(1);

/// The config, or the kubelet's message if no container can be made from it. That message quotes the value.
pub(super) fn usable(read: BTreeSet<Reading>) -> Result<BTreeSet<Reading>, String> {
    if has(&read, UNUSABLE) {
        return Err(format!("error SubPath `{UNUSABLE}` must not be an absolute path"));
    }
    Ok(read)
}

fn has(read: &BTreeSet<Reading>, value: &str) -> bool {
    read.iter().any(|reading| reading.value == value)
}

impl Run {
    /// Follows a container that has just started, through its crashes, until it keeps running. Returns its starts.
    pub(super) async fn outlast_crashes(&self, mut starts: Starts) -> Option<Starts> {
        let mut back_off = Duration::ZERO;
        loop {
            let has_no_probe = self.has_read(CRASH_WHEN_READY)?;
            if !has_no_probe && !self.has_read(CRASH)? {
                return Some(starts);
            }
            self.report(State::Running { ready: has_no_probe }, starts).await?;
            self.nap(RELIST).await?;
            let exited = Timestamp::now();
            if has_no_probe || starts.restarts == 0 {
                starts.unready_since = Some(if has_no_probe { exited } else { starts.first });
            }
            self.report(State::Crashed, starts).await?;
            starts.last_run = Some((starts.latest, exited));
            if !back_off.is_zero() {
                let next_sync = if has_no_probe { back_off } else { RELIST };
                self.nap(next_sync).await?;
                self.report(State::BackingOff(back_off), starts).await?;
                self.nap(back_off - next_sync).await?;
                self.pass(Stage::Restart).await?;
            }
            back_off = (back_off * 2).clamp(FIRST_BACK_OFF, LONGEST_BACK_OFF);
            let read = self.read_again().await?;
            starts = Starts { latest: Timestamp::now(), restarts: starts.restarts + 1, ..starts };
            self.record_start(read, starts);
        }
    }

    /// Takes a running container's readiness away, if its config makes it fail later.
    pub(super) async fn fail_later(&self, starts: Starts) -> Option<()> {
        if self.has_read(FAIL_WHEN_READY)? {
            self.nap(Duration::from_secs(3)).await?;
            self.report(State::Running { ready: false }, Starts { unready_since: None, ..starts }).await?;
        }
        Some(())
    }

    pub(super) fn has_read(&self, value: &str) -> Option<bool> {
        self.with_pod(|pod| has(&pod.read, value))
    }
}
