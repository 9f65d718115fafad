//! The rule. A pod is stale if it may have read config that differs from today's, in the keys that it reads; and it
//! may have read any version in effect between its creation and the latest start of one of its containers.

use std::collections::{BTreeMap, BTreeSet};

use super::subscription::{self, Subscription};
use crate::model::{
    Cause, Change, ChangeSeq, Digest, Name, Pod, Presence, Settings, SourceId, Stamp, TemplateStamp, Time,
    Tool, Use, VerifiedFresh, Workload, WorkloadKind,
};

/// A span of time in which a source differed from today's in a way that matters to a workload.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StaleInterval {
    pub source: SourceId,
    /// `None` reaches back for ever.
    pub from: Option<Stamp>,
    pub until: Stamp,
    /// The recorded time of the write that made today's config.
    pub today_since: Time,
    /// The change that ended it.
    pub seq: ChangeSeq,
    pub writer: Option<Name>,
    pub keys: BTreeSet<Name>,
    /// Only a container that was running before the end can have read it.
    pub needs_start: bool,
    /// Kubelets may go on serving it after its end.
    pub cached: bool,
}

/// The change up to which none matters to a workload any more.
pub fn verified_through(
    verified: Option<VerifiedFresh>,
    subscriptions: &[Subscription<'_>],
    kind: WorkloadKind,
) -> ChangeSeq {
    // For a CronJob the finding records that it has run, which a change of its template does not undo.
    let holds = |verified: &VerifiedFresh| {
        kind.pods.is_none()
            || verified.read_set_digest == subscription::read_set_digest(subscriptions, verified.seq)
    };
    verified.filter(holds).map_or(ChangeSeq(0), |verified| verified.seq)
}

/// Every period that could make a pod stale. With none, no pod need be read.
pub fn intervals(
    subscriptions: &[Subscription<'_>],
    verified_through: ChangeSeq,
    settings: &Settings,
) -> Vec<StaleInterval> {
    let mut intervals = Vec::new();
    for subscription in subscriptions {
        let history = subscription.history;
        if history.deleted && !settings.scope.sees_all(subscription.id.kind, &subscription.id.name) {
            // It may only have lost its label, and a source out of scope counts as unchanged.
            continue;
        }
        let mut first = history.changes.partition_point(|change| change.seq <= verified_through);
        if history.changes.get(first).is_some_and(|change| change.was == Presence::Absent) {
            // Pods that were passed while the source was deleted still hold what it was before.
            let deletion =
                history.changes.get(first.saturating_sub(1)).map_or(ChangeSeq(0), |change| change.seq);
            first = history.changes[..first].partition_point(|change| change.seq < deletion);
        }
        let changes = &history.changes[first..];
        let newest = subscription
            .latest_change()
            .filter(|it| changes.first().is_some_and(|first| it.seq >= first.seq));
        let today_since = newest.map_or(history.written, |change| change.at.written);
        // The version before each change, newest first, as the keys in which it differs from today's.
        let mut differences = BTreeMap::new();
        let mut cached = false;
        for (index, change) in changes.iter().enumerate().rev() {
            for (key, old) in &change.before {
                if *old == history.data.get(key) {
                    differences.remove(key);
                } else {
                    differences.insert(key.clone(), *old);
                }
            }
            cached |= change.replaced_immutable;
            let version = Version { subscription, change, differences: &differences, settings };
            if let Some(keys) = version.differs() {
                intervals.push(StaleInterval {
                    source: subscription.id.clone(),
                    from: index.checked_sub(1).map(|earlier| changes[earlier].at),
                    until: change.at,
                    today_since,
                    seq: change.seq,
                    writer: change.writer.clone(),
                    keys,
                    needs_start: change.was == Presence::Unseen && !version.counts_as_created(),
                    cached,
                });
            }
        }
    }
    intervals
}

/// What a source was before one change.
struct Version<'a> {
    subscription: &'a Subscription<'a>,
    change: &'a Change,
    differences: &'a BTreeMap<Name, Option<Digest>>,
    settings: &'a Settings,
}

impl Version<'_> {
    /// The keys in which a container would now read something else, if there is any such difference.
    fn differs(&self) -> Option<BTreeSet<Name>> {
        let Subscription { history, uses, .. } = self.subscription;
        let was = self.change.was;
        let startable = || uses.iter().filter(|usage| was == Presence::Unknown || self.could_start(usage));
        let whole = |differs: bool| differs.then(BTreeSet::new);
        match was {
            Presence::Present | Presence::Unknown if history.deleted => {
                whole(startable().any(|usage| usage.required || self.settings.reload_on_delete))
            }
            Presence::Absent | Presence::Unseen if history.deleted => None,
            Presence::Present => {
                let read = |key: &&Name| startable().any(|usage| self.subscription.reads(usage, key));
                Some(self.differences.keys().filter(read).cloned().collect())
                    .filter(|keys: &BTreeSet<_>| !keys.is_empty())
            }
            Presence::Unknown => {
                let reads_any = |usage: &Use| {
                    usage.all || usage.keys.iter().any(|key| self.subscription.reads(usage, key))
                };
                whole(uses.iter().any(reads_any))
            }
            Presence::Absent => whole(self.counts_as_created()),
            Presence::Unseen => whole(self.counts_as_created() || uses.iter().all(|usage| usage.required)),
        }
    }

    /// Time before a required key existed does not count: the container was waiting for it.
    fn could_start(&self, usage: &Use) -> bool {
        let today = |key: &Name| self.subscription.history.data.get(key);
        usage
            .needs
            .iter()
            .all(|key| self.differences.get(key).copied().unwrap_or_else(|| today(key)).is_some())
    }

    /// Whether a container may have started without the source, and is to be restarted for its arrival.
    fn counts_as_created(&self) -> bool {
        let uses = &self.subscription.uses;
        self.settings.reload_on_create
            && uses
                .iter()
                .any(|usage| !usage.required && (usage.all || self.subscription.config().next().is_some()))
    }
}

/// What can show that a pod whose timestamps tie with a change came after it, or before.
#[derive(Clone, Copy, Debug, Default)]
pub struct Evidence {
    pub template: TemplateStamp,
    /// The deploy tool that wrote the template.
    pub writer: Option<Tool>,
    /// The last second whose writes the template's marker accounts for, if that marker is for today's config.
    pub marked: Option<Time>,
    /// resourceVersions of different kinds can be compared in this cluster.
    pub versions_agree: bool,
}

impl Evidence {
    /// Whether the write that made a pod's template, and so the pod, is known to be younger than the end of a period.
    fn template_follows(&self, pod: &Pod, interval: &StaleInterval) -> bool {
        let Self { template, .. } = self;
        let change = &interval.until;
        // A pod that is older than the write was made by an earlier one of the same template.
        let made_by_write = !template.revived && pod.created >= template.written;
        let mut overtaken = false;
        if let Some(version) = template.version.filter(|_| self.versions_agree) {
            if change.after.is_some_and(|after| version <= after) {
                return false;
            }
            let in_order = template.exact && change.by.is_some_and(|by| version > by);
            if in_order && made_by_write && template.written >= change.earliest {
                return true;
            }
            // The source was written once more after the template, and that may have been the change.
            overtaken = template.exact && change.by.is_some_and(|by| version < by);
        }
        // A marker knows nothing of config that went away and came back after it.
        let by_marker = !template.revived && self.marked.is_some_and(|marked| marked >= interval.today_since);
        let by_tool = (change.missed || !template.exact)
            && !overtaken
            && made_by_write
            && template.written >= change.latest
            && self.writer.is_some_and(|tool| {
                tool.writes_config_first()
                    && interval.writer.as_deref().and_then(Tool::of_manager) == Some(tool)
            });
        by_marker || by_tool
    }

    /// Whether a pod may have read the version of a period.
    fn overlaps(&self, pod: &Pod, interval: &StaleInterval) -> bool {
        let started_before = interval.from.zip(pod.last_start).is_some_and(|(from, start)| {
            // A pod that has not been written since before the change has started nothing since.
            let untouched =
                self.versions_agree && pod.version.zip(from.after).is_some_and(|(own, after)| own <= after);
            start < from.earliest || (start <= from.latest && untouched)
        });
        if interval.needs_start {
            return !started_before && pod.first_start.is_some_and(|start| start < interval.until.earliest);
        }
        let created_after = pod.created > interval.until.latest
            || (pod.current
                && pod.created >= interval.until.earliest
                && self.template_follows(pod, interval));
        !started_before && !created_after
    }
}

/// A pod with what the rule says of it.
#[derive(Clone, Debug)]
pub struct Judged {
    pub pod: Pod,
    pub stale: bool,
}

/// What the rule says of a workload.
#[derive(Clone, Debug, Default)]
pub struct Verdict {
    /// Every pod, terminating ones too; those are never stale.
    pub pods: Vec<Judged>,
    /// The periods in which some pod may have read its config.
    pub intervals: Vec<StaleInterval>,
}

impl Verdict {
    pub fn judge(pods: &[Pod], intervals: &[StaleInterval], evidence: &Evidence) -> Self {
        let live = || pods.iter().filter(|pod| !pod.terminating);
        let intervals: Vec<_> = intervals
            .iter()
            .filter(|interval| live().any(|pod| evidence.overlaps(pod, interval)))
            .cloned()
            .collect();
        let judge = |pod: &Pod| {
            let stale =
                pod.detached.is_some() || intervals.iter().any(|interval| evidence.overlaps(pod, interval));
            Judged { pod: pod.clone(), stale: stale && !pod.terminating }
        };
        Self { pods: pods.iter().map(judge).collect(), intervals }
    }

    /// The pods that are not terminating.
    pub(crate) fn live(&self) -> impl Iterator<Item = &Pod> {
        self.pods.iter().map(|judged| &judged.pod).filter(|pod| !pod.terminating)
    }

    pub fn stale(&self) -> impl Iterator<Item = &Pod> {
        self.pods.iter().filter(|judged| judged.stale).map(|judged| &judged.pod)
    }

    pub fn fresh(&self) -> impl Iterator<Item = &Pod> {
        self.pods.iter().filter(|judged| !judged.stale && !judged.pod.terminating).map(|judged| &judged.pod)
    }
}

/// A Job or CronJob as the one pod that it is judged as: it read its config when it was created.
pub(crate) fn run_as_pod(workload: &Workload, stamp: &TemplateStamp) -> Pod {
    Pod {
        name: workload.id.name.clone(),
        version: stamp.version,
        created: workload.created,
        last_start: Some(workload.created),
        current: true,
        ..Pod::default()
    }
}

/// One cause for each source among the periods, the latest change last.
pub fn causes(intervals: &[StaleInterval]) -> Vec<Cause> {
    const KEYS_NAMED: usize = 8;
    const SOURCES_NAMED: usize = 16;
    let mut by_source: BTreeMap<_, (&StaleInterval, BTreeSet<&Name>)> = BTreeMap::new();
    for interval in intervals {
        let (latest, keys) = by_source.entry(&interval.source).or_insert((interval, BTreeSet::new()));
        if interval.seq > latest.seq {
            *latest = interval;
        }
        keys.extend(&interval.keys);
    }
    let mut found: Vec<_> = by_source.into_values().collect();
    found.sort_by_key(|(interval, _)| interval.seq);
    let cause = |(interval, keys): &(&StaleInterval, BTreeSet<&Name>)| Cause {
        source: interval.source.clone(),
        keys: keys.iter().take(KEYS_NAMED).map(|key| (*key).clone()).collect(),
        more_keys: keys.len().saturating_sub(KEYS_NAMED),
        at: interval.until.latest,
        writer: interval.writer.clone(),
    };
    found[found.len().saturating_sub(SOURCES_NAMED)..].iter().map(cause).collect()
}
