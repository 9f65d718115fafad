//! "Comes up": once the config is good every workload comes up, and no deploy times out because of lull.

use std::time::Duration;

use lull::model::Time;

use crate::allowances::Allowance;
use crate::cluster::{Cluster, Pod};
use crate::promises::{Promise, Referee};
use crate::script::{BROKEN, Op, SOURCES};

/// How long lull may take to begin a repair while nothing disturbs it. It is most of a deploy's timeout.
const TO_BEGIN: Duration = Duration::from_secs(30);
/// So many restarts in one run are a loop, and the loop breaker may then space even repairs.
const LOOP: usize = 8;

impl Op {
    /// For how long after it a late repair is not lull's fault.
    pub fn disturbs_for(self) -> Duration {
        Duration::from_millis(match self {
            Self::Crash { down_ms } | Self::Depose { down_ms } => down_ms + 20_000,
            Self::Break { silent_ms, down_ms, .. } => silent_ms + down_ms,
            Self::Stall { ms, .. } | Self::RefuseNamespaces { ms } => ms,
            Self::Outage { ms, .. } => ms + 95_000,
            _ => 0,
        })
    }
}

impl Cluster {
    /// Whether a pod that started now would turn ready, on config that lull can see. A deletion restarts nothing.
    fn is_good_for(&self, pod: &Pod) -> bool {
        let works = self
            .config(pod, self.editions())
            .is_some_and(|config| !config.as_flattened().contains(&Some(BROKEN)));
        works
            && (0..SOURCES).all(|source| self.source(source).visible().is_some())
            && self.nodes.iter().all(|node| !node.dead)
    }
}

impl Referee {
    /// Whether an app has a pod that runs on other config than any controller would think.
    fn is_excused(&self, cluster: &Cluster, app: usize) -> bool {
        cluster.pods_of(app).any(|pod| {
            cluster
                .in_use(pod)
                .filter(|(start, source)| start.editions[*source] < cluster.editions()[*source])
                .filter_map(|(start, source)| self.allowance(cluster, pod, start, source))
                .any(|allowance| cluster.is_stale(pod) || allowance == Allowance::UnrecordedOutage)
        })
    }

    /// Judges a deploy that has timed out. It is lull's fault if lull has long left a pod alone that only it would replace.
    pub fn judge_timeout(&mut self, cluster: &Cluster, in_hook: bool) {
        self.tally.timeouts += 1;
        let last_write = (0..SOURCES).map(|source| cluster.source(source).at.time).max().unwrap_or_default();
        let idle_since = |app: usize| {
            let rolled = cluster.apps[app].templates.last().map(|(at, _)| at.time).unwrap_or_default();
            let started = cluster
                .pods
                .iter()
                .filter(|pod| pod.app == app)
                .map(|pod| pod.last.map_or(pod.created.time, |it| it.at.time));
            let visited = cluster.pods_of(app).filter_map(|pod| Some(pod.note?.at));
            started.chain(visited).fold(self.calm_from.max(last_write).max(rolled), Time::max)
        };
        let is_neglected = |pod: &&Pod| {
            let is_awaited =
                cluster.is_broken(pod) || (in_hook && !cluster.window_is_closed && cluster.is_stale(pod));
            pod.is_live()
                && !cluster.notifies
                && is_awaited
                && *cluster.template_of(pod) == cluster.apps[pod.app].template
                && cluster.is_good_for(pod)
                && idle_since(pod.app) + TO_BEGIN <= cluster.agenda.now
                && self.restarts[pod.app] < if cluster.is_broken(pod) { LOOP } else { LOOP - 3 }
                && !self.is_excused(cluster, pod.app)
        };
        if let Some(pod) = cluster.pods.iter().find(is_neglected) {
            self.fault(
                Promise::ComesUp,
                format!("the deploy timed out on pod {}, which lull had left alone", pod.number),
            );
        }
    }

    /// An app that is not up, though its config is good and lull could know what is wrong.
    pub fn still_down(&self, cluster: &Cluster) -> Option<usize> {
        (0..cluster.apps.len()).find(|app| !cluster.has_rolled_out(*app) && !self.is_excused(cluster, *app))
    }
}
