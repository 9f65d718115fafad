//! The rule, stated a second time from the model's exact record, with each allowance for what lull cannot know.

use std::time::Duration;

use lull::model::Time;

use crate::cluster::{Cluster, Edition, Manager, Moment, Pod, Template};
use crate::promises::{Gap, Grounds, Referee};
use crate::script::{Kind, Read, SOURCES};

/// How late lull must assume a watch event to be, when the object gives no time for it.
const WATCH_LAG: Duration = Duration::from_secs(70);
const PROMPT: Duration = Duration::from_secs(5);

/// Whether the last of these editions lacks something that the source had when it last existed.
fn removes(editions: &[Edition]) -> bool {
    let Some((after, earlier)) = editions.split_last() else { return false };
    let old = earlier.iter().rev().find_map(|edition| edition.values).unwrap_or_default();
    let new = after.values.unwrap_or_default();
    after.values.is_none() || old.into_iter().zip(new).any(|(old, new)| old.is_some() && new.is_none())
}

impl Gap {
    fn holds(&self, time: Time) -> bool {
        self.from.floor() <= time && time <= self.until
    }
}

impl Referee {
    fn gaps(&self, kind: Kind) -> impl Iterator<Item = &Gap> {
        self.gaps.iter().filter(move |gap| gap.kind == kind)
    }

    pub fn is_watched(&self, kind: Kind, write: Moment) -> bool {
        !self.gaps(kind).any(|gap| gap.holds(write.time))
    }

    /// The bounds within which lull can place a write. A removal or a deletion need not move any manager's time, and
    /// a time that has not moved says little about an event that comes late.
    fn bounds(&self, cluster: &Cluster, source: usize, edition: usize) -> (Time, Time) {
        let [before, own] = [edition - 1, edition].map(|index| &cluster.sources[source][index]);
        let (time, seen) = (own.at.time, self.sightings[source].get(edition).copied().unwrap_or_default());
        let sets = |(old, new): (Option<u8>, Option<u8>)| new.is_some() && new != old;
        let moves = own.values.is_some_and(|new| {
            before.values.is_none_or(|old| old == new || old.into_iter().zip(new).any(sets))
        });
        if moves && (own.written() > before.written() || seen <= time.floor() + PROMPT) {
            (time, time)
        } else {
            // A removal can take away the only sign of a write that nobody watched.
            let watched = self.is_watched(Kind::ALL[source], before.at);
            let known = if watched { before.written() } else { before.written().min(own.written()) };
            ((time - WATCH_LAG).max(known), time.max(seen))
        }
    }

    /// Whether a pod may have read config that differs from today's, as far as lull has been shown today's.
    pub fn may_be_stale(&self, cluster: &Cluster, pod: &Pod, grounds: &Grounds) -> bool {
        (0..SOURCES).any(|source| {
            let (editions, read) = (&cluster.sources[source], cluster.template_of(pod).reads[source]);
            // The ledger may have told a new leader more than its own watch has.
            let differs = |edition: &usize| {
                let own = read.of(editions[*edition].values);
                let todays = &editions[grounds.editions[source].max(*edition + 1)..];
                own.is_some() && todays.iter().any(|today| read.of(today.values) != own)
            };
            let mut others = (1..editions.len() - 1).filter(differs);
            read != Read::Nothing
                && (others.any(|edition| self.overlaps(cluster, pod, source, edition, grounds))
                    || self.spans_gap(cluster, pod, source))
        })
    }

    /// Whether an edition may have been in effect between a pod's creation and its latest start.
    fn overlaps(
        &self,
        cluster: &Cluster,
        pod: &Pod,
        source: usize,
        edition: usize,
        grounds: &Grounds,
    ) -> bool {
        let ((began, _), (_, ended)) =
            (self.bounds(cluster, source, edition), self.bounds(cluster, source, edition + 1));
        let next = &cluster.sources[source][edition + 1];
        let started_before = pod.last.is_some_and(|start| start.at.time < began.floor());
        let created_after =
            pod.created.time.floor() > ended || self.has_evidence(cluster, pod, source, next.at, grounds);
        !started_before && !created_after
    }

    /// Whether lull saw both a write and, after it, the first appearance of a pod's template.
    fn has_evidence(
        &self,
        cluster: &Cluster,
        pod: &Pod,
        source: usize,
        write: Moment,
        grounds: &Grounds,
    ) -> bool {
        let (templates, template) = (&cluster.apps[pod.app].templates, cluster.template_of(pod));
        let mut appearances = (0..templates.len()).filter(|index| templates[*index].1 == *template);
        let Some(only) = appearances.next().filter(|_| appearances.next().is_none()) else { return false };
        // A write that only drops the marker has no time to check its resourceVersion against.
        let unmarks = |former: &Template| *template == Template { marker: None, ..former.clone() };
        let at = templates[only].0;
        at > write
            && at.version <= grounds.apps[pod.app]
            && !templates[..only].last().is_some_and(|(_, former)| unmarks(former))
            && self.is_watched(Kind::Deployments, at)
            && !self.may_have_come_back(cluster, pod.app, at)
            && self.is_watched(Kind::ALL[source], write)
    }

    /// Whether a list after `at` showed a later write time and two further generations, which is also what a template
    /// that changed and changed back would show.
    fn may_have_come_back(&self, cluster: &Cluster, app: usize, at: Moment) -> bool {
        let deployment = &cluster.apps[app];
        self.gaps(Kind::Deployments).any(|gap| {
            let since = |time: &Time| at.time < *time && *time <= gap.until;
            deployment.deploys.iter().any(since)
                && deployment.generations.iter().filter(|time| since(time)).count() > 1
        })
    }

    /// Whether a pod started in a gap, and was created before a later write to the source. Anything may have been in
    /// effect until that write, or until the gap's end if the write gives no time.
    fn spans_gap(&self, cluster: &Cluster, pod: &Pod, source: usize) -> bool {
        self.gaps(Kind::ALL[source]).any(|gap| {
            let editions = &cluster.sources[source];
            let mut writes = (2..editions.len()).filter(|index| gap.holds(editions[*index].at.time));
            pod.last.is_none_or(|start| start.at.time >= gap.from.floor())
                && writes.any(|index| {
                    pod.created.time.floor()
                        <= if removes(&editions[..=index]) { gap.until } else { editions[index].at.time }
                })
        })
    }

    /// Whether an edition that a container read came and went in a gap, and left nothing by which to suspect it.
    pub fn left_no_trace(&self, cluster: &Cluster, source: usize, edition: usize, started: Time) -> bool {
        let editions = &cluster.sources[source];
        let at = |time: Time| {
            editions.iter().rev().find(|edition| edition.at.time <= time).unwrap_or(&editions[0])
        };
        // The ledger has only the sources that something reads.
        let was_read = |time: Time| {
            cluster.apps.iter().any(|app| {
                let then = app.templates.iter().rev().find(|(at, _)| at.time <= time);
                then.is_some_and(|(_, template)| template.reads[source] != Read::Nothing)
            })
        };
        self.gaps(Kind::ALL[source]).any(|gap| {
            let (before, after) = (at(gap.from - Duration::from_millis(1)), at(gap.until));
            let within = gap.from <= editions[edition].at.time && after.at > editions[edition].at;
            let unmoved = after.written() <= before.written().max(started.floor() - Duration::from_secs(1));
            let untouched = after.written() == after.created;
            let looks_new = match after.values {
                None => before.values.is_none(),
                Some(_) => untouched && (before.values.is_none() || !was_read(gap.from)),
            };
            within && ((unmoved && after.values.is_some()) || looks_new || started < gap.claimed)
        })
    }

    /// Whether an edition came and went unwatched in the very second of the patch that made a pod's template.
    pub fn hides_behind_patch(&self, cluster: &Cluster, pod: &Pod, source: usize, edition: usize) -> bool {
        let began = cluster.sources[source][edition].at;
        self.undebounced
            && cluster.apps[pod.app].marked == Some(began.time.floor())
            && cluster.source(source).written() <= began.time
            && !self.is_watched(Kind::ALL[source], began)
    }

    /// Whether Helm wrote a source and then the pod's Deployment in the second of the pod's creation, and lull had
    /// to judge that from a list. One manager on both then counts as evidence, though the write may be a label's.
    pub fn passes_for_helms(&self, cluster: &Cluster, pod: &Pod, source: usize, edition: usize) -> bool {
        let second = pod.created.time.floor();
        let helms = |later: &Edition| later.times[Manager::Helm as usize] == Some(second);
        cluster.apps[pod.app].deploys.contains(&second)
            && cluster.sources[source][edition + 1..].iter().any(helms)
            && self.gaps(Kind::Deployments).any(|gap| gap.until >= second)
    }
}
