//! What a chaos run came to, by the pods and the audit log.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    sync::Arc,
    time::Duration,
};

use super::{App, faults::Mishap};
use crate::{Pod, Scenario, audit::Request};

#[derive(Default)]
pub struct Report {
    pub duration: Duration,
    pub seed: u64,
    pub faults: BTreeMap<Mishap, usize>,
    pub changes: usize,
    pub upgrades: u32,
    pub restarts: usize,
    /// The replicas that restarted something, by their credentials.
    pub writers: BTreeSet<String>,
    pub stale_pods: Vec<Pod>,
    pub spare_rollouts: Vec<Arc<Request>>,
    pub writes_during_deploys: Vec<Arc<Request>>,
    /// The resident KiB of the replica that ran throughout.
    pub memory: Vec<(Duration, u64)>,
}

impl Report {
    pub(super) fn judge(&mut self, t: &Scenario, app: &App) {
        let writes = t.writes_to(&app.workload);
        self.changes += app.changes(t).len();
        self.upgrades += app.upgrades();
        self.restarts += writes.len();
        self.writers.extend(writes.iter().map(|write| write.credential.clone()));
        self.stale_pods.extend(t.stale_pods(&app.workload));
        self.spare_rollouts.extend(app.spare_restarts(t));
        self.writes_during_deploys.extend(app.writes_during_deploys(t));
    }

    pub fn is_clean(&self) -> bool {
        self.stale_pods.is_empty() && self.spare_rollouts.is_empty() && self.writes_during_deploys.is_empty()
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fn findings(f: &mut fmt::Formatter<'_>, title: &str, all: &[impl fmt::Debug]) -> fmt::Result {
            writeln!(f, "{title}: {}", all.len())?;
            all.iter().try_for_each(|finding| writeln!(f, "  {finding:?}"))
        }
        writeln!(f, "Chaos for {} s with seed {}", self.duration.as_secs(), self.seed)?;
        writeln!(f, "Faults: {} {:?}", self.faults.values().sum::<usize>(), self.faults)?;
        writeln!(f, "Config changes: {}, of which {} by Helm upgrades", self.changes, self.upgrades)?;
        writeln!(f, "Restarts by lull: {}, from {} of 2 replicas", self.restarts, self.writers.len())?;
        findings(f, "Stale pods", &self.stale_pods)?;
        findings(f, "Spare rollouts beyond those the rule allows", &self.spare_rollouts)?;
        findings(f, "Writes during a deploy", &self.writes_during_deploys)?;
        writeln!(f, "Resident memory of the replica that ran throughout:")?;
        self.memory
            .iter()
            .try_for_each(|(at, kib)| writeln!(f, "  {:5} s  {:.1} MiB", at.as_secs(), *kib as f64 / 1024.0))
    }
}
