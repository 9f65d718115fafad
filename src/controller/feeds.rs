//! How current each watch is, and what that allows lull to claim.

use std::{collections::BTreeMap, time::Duration};

use super::protocol::{Feed, Resource};
use crate::model::{Name, history::Watermark, time::Time};

/// How long a watch on one namespace or one workload kind may hold the watermark back for all the others.
const PATIENCE: Duration = Duration::from_secs(300);

/// Counts lists. An object that a whole list did not touch is gone.
pub(super) type Epoch = u64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Phase {
    /// Its first list has neither ended nor failed.
    Starting,
    Current,
    Behind,
}

#[derive(Clone, Copy, Debug)]
struct State {
    phase: Phase,
    /// Where the gap began that its next list closes.
    gap: Option<Watermark>,
    /// Since when it has not been current.
    since: Time,
    epoch: Epoch,
    version: Option<u64>,
}

#[derive(Default)]
pub(super) struct Feeds {
    states: BTreeMap<Feed, State>,
    /// Up to when an earlier process had watched. It applies to the watches of this one's start.
    inherited: Option<Watermark>,
    epoch: Epoch,
    /// The highest resourceVersion seen on any watch.
    version: Option<u64>,
    /// For each resource, a resourceVersion that had been reached by some time.
    samples: BTreeMap<Resource, (Time, u64)>,
    versions_disagree: bool,
}

impl Feeds {
    pub fn add(&mut self, feed: Feed, now: Time) {
        // A namespace that enters the scope later starts from a baseline.
        if self.is_warm() {
            self.inherited = None;
        }
        let gap = self.inherited;
        self.states.insert(feed, State { phase: Phase::Starting, gap, since: now, epoch: 0, version: None });
    }

    pub fn remove(&mut self, feed: &Feed) {
        self.states.remove(feed);
    }

    pub fn inherit(&mut self, mark: Option<Watermark>) {
        self.inherited = mark;
        for state in self.states.values_mut().filter(|state| state.phase != Phase::Current) {
            state.gap = mark.or(state.gap);
        }
    }

    pub fn listing(&mut self, feed: &Feed) {
        self.epoch += 1;
        if let Some(state) = self.states.get_mut(feed) {
            state.epoch = self.epoch;
        }
    }

    /// Ends a list. Returns the epoch in which it began.
    pub fn synced(&mut self, feed: &Feed) -> Epoch {
        self.states.get_mut(feed).map_or(0, |state| {
            (state.phase, state.gap) = (Phase::Current, None);
            state.epoch
        })
    }

    pub fn behind(&mut self, feed: &Feed, since: Time, now: Time) {
        let Some(state) = self.states.get_mut(feed) else { return };
        if state.phase == Phase::Current {
            // What other watches have seen since says nothing about one that died silently.
            let version = if now.since(since) < Duration::from_secs(1) {
                self.version.max(state.version)
            } else {
                state.version
            };
            (state.gap, state.since, state.version) = (Some(Watermark { at: since, version }), since, None);
            // The store may come back restored, with lower resourceVersions.
            (self.version, self.versions_disagree) = (None, false);
            self.samples.clear();
        }
        state.phase = Phase::Behind;
    }

    /// Notes that an object with this resourceVersion has been seen.
    pub fn saw(&mut self, feed: &Feed, version: Option<u64>, now: Time) {
        let (Some(state), Some(version)) = (self.states.get_mut(feed), version) else { return };
        state.version = state.version.max(Some(version));
        self.version = self.version.max(Some(version));
        let sample = self.samples.entry(feed.resource).or_insert((now, version));
        // A sample must grow old before it can contradict anything.
        if now.since(sample.0) > Duration::from_secs(10)
            || (state.phase != Phase::Current && version > sample.1)
        {
            *sample = (now, version.max(sample.1));
        }
    }

    /// Checks a write against the other kinds. Some clusters keep kinds in separate stores, where a later write can
    /// have a lower resourceVersion.
    pub fn check_order(&mut self, written: Time, version: Option<u64>) {
        let contradicts = |(at, reached): &(Time, u64)| {
            at.next_second() < written && version.is_some_and(|own| own < *reached)
        };
        if !self.versions_disagree && self.samples.values().any(contradicts) {
            tracing::info!(
                "resourceVersions of different kinds disagree with their timestamps, so they decide no ties"
            );
            self.versions_disagree = true;
        }
    }

    pub fn versions_agree(&self) -> bool {
        !self.versions_disagree
    }

    pub fn epoch(&self) -> Epoch {
        self.epoch
    }

    pub fn gap(&self, feed: &Feed) -> Option<Watermark> {
        self.states.get(feed).and_then(|state| state.gap)
    }

    fn phase(&self, resource: Resource, namespace: &Name) -> Option<Phase> {
        let state = |namespace| self.states.get(&Feed { resource, namespace });
        state(None).or_else(|| state(Some(namespace.clone()))).map(|state| state.phase)
    }

    /// Whether lull's view of a resource in a namespace is up to date.
    pub fn is_current(&self, resource: Resource, namespace: &Name) -> bool {
        self.phase(resource, namespace) == Some(Phase::Current)
    }

    /// Whether a cluster-wide watch has yet to end its first list, or to fail.
    pub fn is_listing(&self, resource: Resource) -> bool {
        self.states
            .get(&Feed { resource, namespace: None })
            .is_some_and(|state| state.phase == Phase::Starting)
    }

    /// Whether every watch has listed, or has at least failed to.
    pub fn is_warm(&self) -> bool {
        !self.states.is_empty() && self.states.values().all(|state| state.phase != Phase::Starting)
    }

    /// Up to when every change to a source has been seen, and every workload: only sources with a reader are stored.
    pub fn watermark(&self, now: Time) -> Option<Watermark> {
        let counts = |feed: &Feed| !matches!(feed.resource, Resource::Namespaces | Resource::ReleasedPods);
        // Past that, changes there still show in their digests, and only a value that came and went is missed.
        let any_current = self.states.values().any(|state| state.phase == Phase::Current);
        let given_up = |feed: &Feed, state: &State| {
            let partial = feed.namespace.is_some() || matches!(feed.resource, Resource::Workload(_));
            partial && any_current && now.since(state.since) > PATIENCE
        };
        let waited_for = self.states.iter().filter(|(feed, state)| counts(feed) && !given_up(feed, state));
        let gaps = waited_for.filter_map(|(_, state)| state.gap);
        let oldest = gaps.min_by_key(|gap| gap.at);
        self.is_warm().then(|| oldest.unwrap_or(Watermark { at: now, version: self.version }))
    }

    /// Each watch, with how long it has not been current.
    pub fn lags(&self, now: Time) -> impl Iterator<Item = (&Feed, Option<Duration>)> {
        self.states
            .iter()
            .map(move |(feed, state)| (feed, (state.phase != Phase::Current).then(|| now.since(state.since))))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::id::{SourceKind, WorkloadKind};

    fn secrets(namespace: &str) -> Feed {
        Feed { resource: Resource::Source(SourceKind::Secret), namespace: Some(namespace.into()) }
    }

    fn watching(all: &[Feed]) -> Feeds {
        let mut feeds = Feeds::default();
        feeds.inherit(Some(Watermark { at: Time(1), version: None }));
        all.iter().for_each(|feed| feeds.add(feed.clone(), Time(2)));
        for feed in all {
            assert!(feeds.gap(feed).is_some());
            feeds.synced(feed);
        }
        feeds
    }

    #[test]
    fn every_watch_of_a_namespace_that_comes_later_starts_from_a_baseline() {
        let mut feeds = watching(&[secrets("first")]);
        for feed in [secrets("second"), secrets("third")] {
            feeds.add(feed.clone(), Time(3));
            assert_eq!(feeds.gap(&feed), None);
        }
    }

    #[test]
    fn one_failing_namespace_or_workload_kind_holds_the_watermark_back_only_for_a_while() {
        let deployments = Feed { resource: Resource::Workload(WorkloadKind::Deployment), namespace: None };
        for failing in [secrets("forbidden"), deployments] {
            let (mut feeds, since) = (watching(&[secrets("well"), failing.clone()]), Time(10));
            feeds.behind(&failing, since, since);
            assert_eq!(feeds.watermark(since + PATIENCE).unwrap().at, since);
            assert_eq!(feeds.watermark(since + PATIENCE * 2).unwrap().at, since + PATIENCE * 2);
        }
    }
}
