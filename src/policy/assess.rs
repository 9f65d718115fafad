//! The first step of every decision: which pods are stale, on what evidence, and how the latest restart is going. The
//! controller and the commands both call [`assess`], so they cannot disagree.

use super::interest::Interest;
use super::intervals::StaleInterval;
use super::progress::Progress;
use super::remedy::{Choice, Observed, Wishes, template};
use super::staleness::{Evidence, Verdict};
use super::subscription::{Sources, Subscription, TooManySources};
use super::{intervals, remedy, subscription};
use crate::model::{
    ChangeSeq, NodeTime, Pod, Restart, Settings, TemplateStamp, Time, VerifiedFresh, Workload, WorkloadRecord,
};

/// What is known of one workload.
#[derive(Clone, Copy)]
pub(crate) struct Facts<'a> {
    pub settings: &'a Settings,
    /// The workload's digests were made with lull's key, which the commands may not read.
    pub keyed: bool,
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
    /// How far that finding still holds: not at all, if the workload has begun to read other keys.
    pub verified_through: ChangeSeq,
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
    let intervals_since = |verified| -> (ChangeSeq, Vec<_>) {
        let through = intervals::verified_through(verified, &subscriptions, workload.id.kind);
        (through, subscriptions.iter().flat_map(|it| intervals::of(it, through, settings)).collect())
    };
    let (mut verified, (mut verified_through, mut intervals)) =
        (record.verified, intervals_since(record.verified));

    let may_linger = has_detached || intervals.iter().any(|interval| interval.immutable);
    let observed = Observed { workload, stamp, keyed: facts.keyed, may_linger, now };
    let no_doubt = intervals.is_empty() && !has_detached;
    let progress =
        Progress::of(record.restart.as_ref(), &observed, no_doubt, workload.progress_deadline(settings));
    // The pods may have been found fresh on a later change already.
    if let Some(proof) = progress.as_ref().and_then(Progress::proof)
        && verified.is_none_or(|old| old.seq <= proof.seq)
    {
        (verified, (verified_through, intervals)) = (Some(proof), intervals_since(Some(proof)));
    }
    let latest = intervals.iter().map(|interval| interval.change.seq).max().unwrap_or_default();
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
    let marked = progress.as_ref().map(|it| &it.restart).filter(|restart| template::shows(restart, workload));
    let marked_for = marked.map(|restart| restart.seq).unwrap_or_default();
    let evidence =
        Evidence { template: stamp, marked_for, earlier_pods: &record.earlier_pods, versions_agree };
    let verdict = judged_pods(facts).map(|pods| Verdict::judge(pods, &intervals, &evidence));
    Assessment {
        subscriptions,
        over_limit,
        progress,
        verified,
        reverts,
        verified_through,
        intervals,
        latest,
        covered,
        verdict,
        has_detached,
        versions_agree,
        choice,
    }
}

fn judged_pods(&Facts { workload, stamp, pods, .. }: &Facts<'_>) -> Option<Vec<Pod>> {
    let (pods, observed) = pods?;
    Some(match workload.id.kind.pods {
        // A suspended Job or CronJob reads the new config whenever it next runs.
        None if workload.spec.paused => Vec::new(),
        // A Job or CronJob is judged as one pod that read its config when it was created.
        None => {
            let (uid, created) = (workload.uid.clone(), workload.created);
            let (last_start, reported) = (Some(NodeTime(created)), Some(created));
            vec![Pod {
                uid,
                version: stamp.version,
                created,
                last_start,
                reported,
                current: true,
                ..Pod::default()
            }]
        }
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

    /// The finding that every pod has all changes up to `seq`.
    pub fn fresh_as_of(&self, seq: ChangeSeq) -> VerifiedFresh {
        VerifiedFresh { seq, read_set_digest: subscription::read_set_digest(&self.subscriptions, seq) }
    }

    /// The restart that already brings in every change.
    pub fn covering(&self) -> Option<&Progress> {
        self.progress.as_ref().filter(|_| self.covered)
    }

    /// An interval whose config even new pods may get: the kubelet keeps its copy of an immutable source while any
    /// pod on the node uses it. No pod can then be called fresh, and no further restart would help.
    pub fn lingering(&self, workload: &Workload) -> Option<&StaleInterval> {
        let has_pods = workload.id.kind.pods.is_some() && self.verdict.as_ref()?.live().next().is_some();
        self.intervals.iter().find(|it| has_pods && it.immutable && workload.created <= it.until.latest)
    }
}
