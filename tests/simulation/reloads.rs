//! "Never twice" for apps that reload in place: no second call for one config, and no restart where a call would do.

use std::time::Duration;

use lull::model::{Time, Visit, Visited};

use crate::api::number;
use crate::cluster::Cluster;
use crate::evidence::OUTAGE_GRACE;
use crate::promises::{Grounds, Promise, Referee};
use crate::script::{BROKEN, Read};

impl Referee {
    pub fn note_visit(&mut self, cluster: &Cluster, visit: &Visit, visited: Visited, began: Time) {
        let pod = &cluster.pods[number(&visit.pod)];
        // A signal to an app that is starting may be lost.
        if visited == Visited::Proven && !visit.note.early {
            self.proven.insert(pod.number, began.min(visit.note.since));
        } else {
            self.proven.remove(&pod.number);
        }
    }

    /// Judges a touch that is about to land.
    pub fn judge_visit(&mut self, cluster: &Cluster, visit: &Visit, grounds: &Grounds) {
        let pod = &cluster.pods[number(&visit.pod)];
        if !grounds
            .pods_of(pod.app)
            .any(|own| own.number == pod.number && self.may_be_stale(cluster, own, grounds))
        {
            self.fault(Promise::NeverTwice, format!("the evidence clears pod {}", pod.number));
        }
        if self
            .proven
            .get(&pod.number)
            .is_some_and(|began| self.last_news(cluster, pod.app).next_second() <= *began)
        {
            self.fault(Promise::NeverTwice, format!("pod {} was reloaded with proof already", pod.number));
        }
    }

    /// The last time at which something may have made a pod of this app stale.
    fn last_news(&self, cluster: &Cluster, app: usize) -> Time {
        let writes = cluster.sources.iter().flatten().map(|edition| edition.at.time);
        let deliveries = self.deliveries.iter().flatten().flatten().copied();
        let gaps = self.gaps.iter().map(|gap| gap.until);
        let outages = self.outages.iter().map(|outage| outage.span.end + OUTAGE_GRACE);
        let templates = cluster.apps[app].templates.iter().map(|(at, _)| at.time);
        writes.chain(deliveries).chain(gaps).chain(outages).chain(templates).max().unwrap_or_default()
            + Duration::from_secs(1)
    }

    /// Whether every pod of an app could always be called, and has only read what it reloads.
    pub fn needs_no_restart(&self, cluster: &Cluster, app: usize) -> bool {
        let mut reads = cluster.apps[app].templates.iter().flat_map(|(_, template)| template.reads);
        let mut values = cluster.sources.iter().flatten().filter_map(|edition| edition.values).flatten();
        cluster.in_place.is_some()
            && reads.all(|read| read.is_volume() || read == Read::Nothing)
            && self.requested[app].is_none()
            && !cluster.had_absent_pod
            && !(cluster.crash_loops && values.any(|value| value == Some(BROKEN)))
    }
}
