//! The first step of every decision: which pods are stale, on what evidence, and how the latest restart is going. The
//! controller and the commands both call [`assess`], so they cannot disagree.

use std::time::Duration;

use super::interest::Interest;
use super::progress::Progress;
use super::remedy::{self, Choice, Observed, Wishes, template};
use super::staleness::{Evidence, StaleInterval, Verdict};
use super::subscription::{Sources, Subscription, TooManySources};
use super::{staleness, subscription};
use crate::model::{
    ChangeSeq, Key, Pod, Restart, Settings, TemplateStamp, Time, VerifiedFresh, Workload, WorkloadRecord,
};

/// How many generations back a marker is recognised. Each scaling since the patch adds one.
const MARKER_REACH: i64 = 16;

/// What is known of one workload.
#[derive(Clone, Copy)]
pub(crate) struct Facts<'a> {
    pub settings: &'a Settings,
    /// The commands may not read the key.
    pub key: Option<&'a Key>,
    pub workload: &'a Workload,
    pub interest: &'a Interest,
    pub stamp: TemplateStamp,
    pub record: &'a WorkloadRecord,
    /// Its pods, if they have been read, with the generation that its controller had seen by then.
    pub pods: Option<(&'a [Pod], i64)>,
    /// lull has taken one of its pods out of its ReplicaSet, and that pod has not gone yet.
    pub has_detached: bool,
    /// resourceVersions of different kinds can be compared in this cluster.
    pub versions_agree: bool,
    pub now: Time,
}

pub(crate) struct Assessment<'a> {
    /// The sources that it follows. There are none if it is `over_limit`.
    pub subscriptions: Vec<Subscription<'a>>,
    pub over_limit: Option<TooManySources>,
    pub progress: Option<Progress>,
    /// The record's fields of these names, brought up to date with `progress`.
    pub verified: Option<VerifiedFresh>,
    pub reverts: u32,
    /// The times in which a source differed from today's. A pod that read its config in one of them is stale.
    pub intervals: Vec<StaleInterval>,
    /// The latest change that ended one of the intervals.
    pub latest: ChangeSeq,
    /// The latest restart brings in all of those changes.
    pub covered: bool,
    /// `None` until the pods have been read.
    pub verdict: Option<Verdict>,
    pub has_detached: bool,
    pub versions_agree: bool,
    /// How it would be restarted.
    pub choice: Choice,
}

pub(crate) fn assess<'a>(facts: &Facts<'_>, sources: &'a impl Sources) -> Assessment<'a> {
    let &Facts { settings, workload, interest, stamp, record, has_detached, versions_agree, now, .. } = facts;
    let found = subscription::subscriptions(&workload.id, interest, &workload.template, sources);
    let (over_limit, subscriptions) = (found.as_ref().err().copied(), found.unwrap_or_default());
    let intervals_since = |verified| {
        let through = staleness::verified_through(verified, &subscriptions, workload.id.kind);
        staleness::intervals(&subscriptions, through, settings)
    };
    let (mut verified, mut intervals) = (record.verified, intervals_since(record.verified));

    let may_linger = has_detached || intervals.iter().any(|interval| interval.cached);
    let observed = Observed { workload, stamp, keyed: facts.key.is_some(), may_linger, now };
    let no_doubt = intervals.is_empty() && !has_detached;
    let progress =
        Progress::of(record.restart.as_ref(), &observed, no_doubt, workload.progress_deadline(settings));
    // The pods may have been found fresh on a later change already.
    if let Some(proof) = progress.as_ref().and_then(Progress::proof)
        && verified.is_none_or(|old| old.seq <= proof.seq)
    {
        (verified, intervals) = (Some(proof), intervals_since(Some(proof)));
    }
    let latest = intervals.iter().map(|interval| interval.seq).max().unwrap_or_default();
    let covered = progress.as_ref().is_some_and(|progress| {
        let Restart { seq, read_set_digest, .. } = progress.restart;
        progress.is_in_effect(workload)
            && seq >= latest
            && read_set_digest == subscription::read_set_digest(&subscriptions, seq)
    });
    let reverts =
        progress.as_ref().map_or(record.reverts, |progress| progress.reverts(record.reverts, workload));
    let overrides = &interest.overrides;
    let strategy = overrides.strategy.unwrap_or(settings.strategy);
    let choice = remedy::choose(&Wishes { workload, overrides, strategy, reverts });
    let mut assessment = Assessment {
        subscriptions,
        over_limit,
        progress,
        verified,
        reverts,
        intervals,
        latest,
        covered,
        verdict: None,
        has_detached,
        versions_agree,
        choice,
    };
    assessment.verdict = judged_pods(facts)
        .map(|pods| Verdict::judge(&pods, &assessment.intervals, &assessment.evidence(facts)));
    assessment
}

fn judged_pods(&Facts { workload, stamp, pods, .. }: &Facts<'_>) -> Option<Vec<Pod>> {
    let (pods, observed) = pods?;
    Some(match workload.id.kind.pods {
        // A suspended Job or CronJob reads the new config whenever it next runs.
        None if workload.spec.paused => Vec::new(),
        None => vec![staleness::run_as_pod(workload, &stamp)],
        // Until its controller has seen the template, nobody can tell which pods that has made.
        Some(_) => pods
            .iter()
            .map(|pod| Pod { current: pod.current && observed >= stamp.generation, ..pod.clone() })
            .collect(),
    })
}

impl Assessment<'_> {
    /// Whether some pod could be stale. If not, none has to be read.
    pub fn has_doubt(&self) -> bool {
        !self.intervals.is_empty() || self.has_detached
    }

    /// The restart that already brings in every change.
    pub fn covering(&self) -> Option<&Progress> {
        self.progress.as_ref().filter(|_| self.covered)
    }

    /// An interval whose config even new pods may get: the kubelet keeps its copy of an immutable source while any
    /// pod on the node uses it. No pod can then be called fresh, and no further restart would help.
    pub fn lingering(&self, workload: &Workload) -> Option<&StaleInterval> {
        let has_pods = workload.id.kind.pods.is_some() && self.verdict.as_ref()?.live().next().is_some();
        self.intervals.iter().find(|it| has_pods && it.cached && workload.created <= it.until.latest)
    }

    fn evidence(&self, facts: &Facts<'_>) -> Evidence {
        let &Facts { workload, settings, stamp, versions_agree, .. } = facts;
        let for_today = |_: &Time| match facts.key {
            Some(key) => {
                let config = subscription::config_digest(key, &self.subscriptions);
                let marker = |back| {
                    subscription::marker(key, config, &workload.uid, workload.generation.saturating_sub(back))
                };
                (1..=MARKER_REACH).any(|back| workload.template.markers.contains(&marker(back)))
            }
            // Without the key a marker cannot be checked, but the record says which changes it was written for.
            None => self.covering().is_some_and(|it| template::shows(&it.restart, workload)),
        };
        // A marker follows a quiet period, so a write in the marker's own second was not one that it knew of.
        let quiet = facts.interest.overrides.debounce.unwrap_or(settings.debounce).as_secs().min(1);
        let marked = workload.template.marked.filter(for_today).map(|at| at - Duration::from_secs(quiet));
        Evidence { template: stamp, writer: workload.template.writer, marked, versions_agree }
    }
}
