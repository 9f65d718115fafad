//! Pods, and what the rule says of them.

use lull::model::{
    ChangeSeq, History, NodeTime, Pod, PodsAtWrite, Settings, SourceAnnotations, TemplateStamp, Use,
};
use lull::policy::intervals::{self, StaleInterval};
use lull::policy::staleness::{Evidence, Proof, Verdict};
use lull::policy::subscription::Subscription;

use crate::{at, secret, watched};

pub fn everything() -> Use {
    Use { all: true, required: true, ..Use::default() }
}

/// A pod on a node with a true clock, whose kubelet reported its start at once.
pub fn pod(created: i64, started: i64) -> Pod {
    let (start, reported) = (Some(NodeTime(at(started))), Some(at(started)));
    let (uid, created) = ("pod".into(), at(created));
    Pod { uid, created, first_start: start, last_start: start, reported, current: true, ..Pod::default() }
}

pub fn intervals_under(settings: &Settings, history: &History, usage: Use) -> Vec<StaleInterval> {
    let annotations = &SourceAnnotations::default();
    let subscription = Subscription {
        id: secret(0, &[]).id,
        history,
        annotations,
        uses: vec![usage],
        ignored: Default::default(),
    };
    intervals::of(&subscription, ChangeSeq(0), settings)
}

pub fn intervals(history: &History, usage: Use) -> Vec<StaleInterval> {
    intervals_under(&Settings::default(), history, usage)
}

pub fn verdict(history: &History, pod: Pod, evidence: Evidence<'_>) -> Verdict {
    Verdict::judge(vec![pod], &intervals(history, everything()), &evidence)
}

pub fn is_stale_given(history: &History, pod: Pod, evidence: Evidence<'_>) -> bool {
    verdict(history, pod, evidence).stale().count() == 1
}

pub fn is_stale(history: &History, pod: Pod) -> bool {
    is_stale_given(history, pod, Evidence::default())
}

/// What shows that a pod is fresh. `None` is a stale pod.
pub fn proof(history: &History, pod: Pod, evidence: Evidence<'_>) -> Option<Proof> {
    let judged = verdict(history, pod, evidence).pods.remove(0);
    assert_eq!(judged.stale, judged.proof.is_none());
    judged.proof
}

/// Key `a` changed in second 200.
pub fn changed() -> History {
    watched(&[(100, &[("a", 1), ("b", 1)]), (200, &[("a", 2), ("b", 1)])])
}

/// Key `a` had another value from second 200 to 300.
pub fn changed_back() -> History {
    watched(&[(100, &[("a", 1)]), (200, &[("a", 2)]), (300, &[("a", 1)])])
}

/// No evidence, in a cluster whose resourceVersions can be compared across kinds.
pub fn ordered() -> Evidence<'static> {
    Evidence { versions_agree: true, ..Evidence::default() }
}

/// A template that was seen to be written in second 200, at this resourceVersion.
pub fn template_at(version: u64) -> Evidence<'static> {
    let template =
        TemplateStamp { written: at(200), version: Some(version), exact: true, ..TemplateStamp::default() };
    Evidence { template, ..ordered() }
}

/// The pods that existed as of a resourceVersion, each with the second of its creation and its UID.
pub fn listed(version: u64, pods: &[(i64, &str)]) -> [PodsAtWrite; 1] {
    [PodsAtWrite::new(
        version,
        Some(pods.iter().map(|(created, uid)| (at(*created), (*uid).into())).collect()),
    )]
}
