//! How current each watch is, and what that allows lull to claim.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::model::{Name, Scope, Time, Watermark};
use crate::protocol::{Resource, WatchId};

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
pub(super) struct WatchHealth {
    states: BTreeMap<WatchId, State>,
    /// How many of them are [`Phase::Starting`]. Each watch asks at its start, and there can be thousands.
    starting: usize,
    /// Up to when an earlier process had watched. It applies to the watches of this one's start.
    inherited: Option<Watermark>,
    epoch: Epoch,
    /// The highest resourceVersion seen on any watch.
    version: Option<u64>,
    /// For each resource, a resourceVersion that had been reached by some time.
    samples: BTreeMap<Resource, (Time, u64)>,
    versions_disagree: bool,
    /// A label selector picks the namespaces, so the other watches start only once Namespaces have been listed.
    selects_namespaces: bool,
}

impl WatchHealth {
    pub fn new(scope: &Scope) -> Self {
        Self { selects_namespaces: scope.namespace_selector.is_some(), ..Self::default() }
    }

    pub fn add(&mut self, watch: WatchId, now: Time) {
        // A namespace that enters the scope later starts from a baseline.
        if self.is_warm() {
            self.inherited = None;
        }
        let gap = self.inherited;
        self.remove(&watch);
        self.starting += 1;
        self.states.insert(watch, State { phase: Phase::Starting, gap, since: now, epoch: 0, version: None });
    }

    pub fn remove(&mut self, watch: &WatchId) {
        self.starting -= usize::from(self.states.remove(watch).is_some_and(|it| it.phase == Phase::Starting));
    }

    pub fn inherit(&mut self, mark: Option<Watermark>) {
        self.inherited = mark;
        for state in self.states.values_mut().filter(|state| state.phase != Phase::Current) {
            state.gap = mark.or(state.gap);
        }
    }

    pub fn listing(&mut self, watch: &WatchId) {
        self.epoch += 1;
        if let Some(state) = self.states.get_mut(watch) {
            state.epoch = self.epoch;
        }
    }

    /// Ends a list. Returns the epoch in which it began.
    pub fn synced(&mut self, watch: &WatchId) -> Epoch {
        self.states.get_mut(watch).map_or(0, |state| {
            self.starting -= usize::from(state.phase == Phase::Starting);
            (state.phase, state.gap) = (Phase::Current, None);
            state.epoch
        })
    }

    pub fn behind(&mut self, watch: &WatchId, since: Time, now: Time) {
        let Some(state) = self.states.get_mut(watch) else { return };
        if state.phase == Phase::Current {
            // What other watches have seen since says nothing about one that died silently.
            let version = if now.since(since) < Duration::from_secs(1) {
                self.version.max(state.version)
            } else {
                state.version
            };
            (state.gap, state.since, state.version) =
                (Some(Watermark { at: since, version, outage: None }), since, None);
            // The store may come back restored, with lower resourceVersions.
            self.versions_disagree = false;
            self.samples.clear();
        }
        // Until that first list nothing at all is watched, so lull must not count as warm, nor move the watermark.
        if state.phase != Phase::Starting
            || !self.selects_namespaces
            || watch.resource != Resource::Namespaces
        {
            self.starting -= usize::from(state.phase == Phase::Starting);
            state.phase = Phase::Behind;
        }
    }

    /// Notes that an object with this resourceVersion has been seen.
    pub fn saw(&mut self, watch: &WatchId, version: Option<u64>, now: Time) {
        let (Some(state), Some(version)) = (self.states.get_mut(watch), version) else { return };
        state.version = state.version.max(Some(version));
        self.version = self.version.max(Some(version));
        let sample = self.samples.entry(watch.resource).or_insert((now, version));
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

    pub fn gap(&self, watch: &WatchId) -> Option<Watermark> {
        self.states.get(watch).and_then(|state| state.gap)
    }

    fn phase(&self, resource: Resource, namespace: &Name) -> Option<Phase> {
        let state = |namespace| self.states.get(&WatchId { resource, namespace });
        state(None).or_else(|| state(Some(namespace.clone()))).map(|state| state.phase)
    }

    /// Whether lull's view of a resource in a namespace is up to date.
    pub fn is_current(&self, resource: Resource, namespace: &Name) -> bool {
        self.phase(resource, namespace) == Some(Phase::Current)
    }

    /// Whether a resource is watched in a namespace, and lull's view of it is not up to date.
    pub fn is_down(&self, resource: Resource, namespace: &Name) -> bool {
        self.phase(resource, namespace).is_some_and(|phase| phase != Phase::Current)
    }

    /// Whether a cluster-wide watch has yet to end its first list, or to fail.
    pub fn is_listing(&self, resource: Resource) -> bool {
        self.states
            .get(&WatchId { resource, namespace: None })
            .is_some_and(|state| state.phase == Phase::Starting)
    }

    pub fn has_namespaces(&self) -> bool {
        self.states.contains_key(&WatchId { resource: Resource::Namespaces, namespace: None })
    }

    /// Whether the watch on Namespaces has failed, and has not listed since.
    pub fn namespaces_fail(&self) -> bool {
        let state = self.states.get(&WatchId { resource: Resource::Namespaces, namespace: None });
        state.is_some_and(|state| state.phase == Phase::Behind)
    }

    /// Whether every watch has listed, or has at least failed to.
    pub fn is_warm(&self) -> bool {
        !self.states.is_empty() && self.starting == 0
    }

    /// Up to when every change to a source has been seen, and every workload: only sources with a reader are stored.
    pub fn watermark(&mut self, now: Time) -> Option<Watermark> {
        if self.states.values().all(|state| state.phase == Phase::Current) {
            // A watch forgets its resourceVersion when it breaks, so this follows a restored store down.
            self.version = self.states.values().filter_map(|state| state.version).max();
        }
        let counts =
            |watch: &WatchId| !matches!(watch.resource, Resource::Namespaces | Resource::DetachedPods);
        // By then the ledger has the start of such a gap with each source that it hides.
        let any_current = self.states.values().any(|state| state.phase == Phase::Current);
        let given_up = |watch: &WatchId, state: &State| {
            let partial = watch.namespace.is_some() || matches!(watch.resource, Resource::Workload(_));
            partial && any_current && now.since(state.since) > PATIENCE
        };
        let waited_for = self.states.iter().filter(|(watch, state)| counts(watch) && !given_up(watch, state));
        let gaps = waited_for.filter_map(|(_, state)| state.gap);
        let oldest = gaps.min_by_key(|gap| gap.at);
        self.is_warm().then(|| oldest.unwrap_or(Watermark { at: now, version: self.version, outage: None }))
    }

    /// Each watch, with how long it has not been current.
    pub fn lags(&self, now: Time) -> impl Iterator<Item = (&WatchId, Option<Duration>)> {
        self.states.iter().map(move |(watch, state)| {
            (watch, (state.phase != Phase::Current).then(|| now.since(state.since)))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{SourceKind, WorkloadKind};

    fn secrets(namespace: &str) -> WatchId {
        WatchId { resource: Resource::Source(SourceKind::Secret), namespace: Some(namespace.into()) }
    }

    fn watching(all: &[WatchId]) -> WatchHealth {
        let mut watches = WatchHealth::default();
        watches.inherit(Some(Watermark { at: Time(1), version: None, outage: None }));
        all.iter().for_each(|watch| watches.add(watch.clone(), Time(2)));
        for watch in all {
            assert!(watches.gap(watch).is_some());
            watches.synced(watch);
        }
        watches
    }

    #[test]
    fn every_watch_of_a_namespace_that_comes_later_starts_from_a_baseline() {
        let mut watches = watching(&[secrets("first")]);
        for watch in [secrets("second"), secrets("third")] {
            watches.add(watch.clone(), Time(3));
            assert_eq!(watches.gap(&watch), None);
        }
    }

    #[test]
    fn lull_is_warm_once_each_watch_has_listed_failed_or_gone() {
        let (mut watches, all) = (WatchHealth::default(), ["lists", "fails", "goes"].map(secrets));
        all.iter().chain(&all).for_each(|watch| watches.add(watch.clone(), Time(1)));
        for _ in 0..2 {
            watches.synced(&all[0]);
            watches.behind(&all[1], Time(2), Time(2));
            assert!(!watches.is_warm());
        }
        watches.remove(&all[2]);
        assert!(watches.is_warm());
    }

    #[test]
    fn one_failing_namespace_or_workload_kind_holds_the_watermark_back_only_for_a_while() {
        let deployments = WatchId { resource: Resource::Workload(WorkloadKind::DEPLOYMENT), namespace: None };
        for failing in [secrets("forbidden"), deployments] {
            let (mut watches, since) = (watching(&[secrets("well"), failing.clone()]), Time(10));
            watches.behind(&failing, since, since);
            assert_eq!(watches.watermark(since + PATIENCE).unwrap().at, since);
            assert_eq!(watches.watermark(since + PATIENCE * 2).unwrap().at, since + PATIENCE * 2);
        }
    }
}
