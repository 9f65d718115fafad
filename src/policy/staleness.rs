//! The rule. A pod may have read its config at any time from its creation to the latest start of one of its
//! containers, and a reload in place moves that time for the keys that it brings. It is stale if that time overlaps a
//! [`StaleInterval`]. [`Evidence::clears`] is the whole comparison.

use std::collections::BTreeSet;
use std::time::Duration;

use strum::Display;

use super::intervals::StaleInterval;
use crate::model::{Bounds, ChangeSeq, Digest, Key, Note, Pod, PodsAtWrite, TemplateStamp, Time};

/// How long a kubelet is given to report a start. It looks at its containers each second, and tries a failed status write
/// again within ten.
const REPORT_LAG: Duration = Duration::from_secs(15);

/// What shows that a pod did not read the version of an interval.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Display)]
pub enum Proof {
    #[strum(to_string = "its containers started before the change")]
    StartedBefore,
    #[strum(to_string = "it was created after the change")]
    CreatedAfter,
    #[strum(to_string = "it mounted the new version from its start")]
    Mounted,
    #[strum(to_string = "it was reloaded in place after the change")]
    Reloaded,
    // The rest decide a tie, where the clocks cannot.
    #[strum(to_string = "it was last written before the change")]
    WrittenBefore,
    #[strum(to_string = "its template was written after the change")]
    TemplateAfter,
    #[strum(to_string = "its template has lull's marker for the change")]
    Marker,
    #[strum(to_string = "it did not exist yet when the change was written")]
    NotYetListed,
}

/// What a workload that reloads in place should have loaded.
#[derive(Clone, Copy, Debug)]
pub struct Reloads {
    /// Stands for today's content of its files.
    pub config: Digest,
    /// The app reads a file whenever it changes, called or not.
    pub watches: bool,
}

impl Reloads {
    /// What the note on this pod has to say.
    pub fn digest_for(&self, pod: &Pod) -> Digest {
        Key::new(&[0; Key::LENGTH]).hasher("note").part(self.config.0.to_be_bytes()).part(&*pod.uid).finish()
    }

    /// A pod's note, if that is about the content that the files have today.
    pub fn note<'a>(&self, pod: &'a Pod) -> Option<&'a Note> {
        pod.note.as_deref().filter(|note| note.config == self.digest_for(pod))
    }
}

/// What is known beside the pod itself.
#[derive(Clone, Copy, Debug, Default)]
pub struct Evidence<'a> {
    pub template: TemplateStamp,
    /// The template has a marker that lull wrote when it knew of every change up to this one.
    pub marked_for: ChangeSeq,
    /// When it wrote that. A pod that is older is current only by an undo that the watch has yet to show.
    pub marked_at: Time,
    pub earlier_pods: &'a [PodsAtWrite],
    /// resourceVersions of different kinds can be compared in this cluster.
    pub versions_agree: bool,
    /// `lull restart` has asked for every pod that existed by then to be replaced.
    pub requested: Option<Time>,
    pub reloads: Option<Reloads>,
}

impl Evidence<'_> {
    /// `None` means that the pod may have read the version of the interval.
    pub fn clears(&self, pod: &Pod, interval: &StaleInterval) -> Option<Proof> {
        let at_start = interval.taken.at_start.map(|_| self.clears_start(pod, interval));
        let by_reload = interval.taken.by_reload.then(|| self.clears_files(pod, interval));
        at_start
            .into_iter()
            .chain(by_reload)
            .try_fold(Proof::StartedBefore, |most, proof| Some(most.max(proof?)))
    }

    /// The same for what a container takes only at its start.
    fn clears_start(&self, pod: &Pod, interval: &StaleInterval) -> Option<Proof> {
        if interval.mounted_later.contains(&pod.uid) {
            return Some(Proof::Mounted);
        }
        // Without the setting, nobody knows which keys an earlier reload has brought.
        let from = interval.from.filter(|from| self.reloads.is_some() || was_not_called_since(pod, from));
        from.filter(|_| !interval.mounted_early.contains(&pod.uid))
            .and_then(|from| self.started_before(pod, from))
            .or_else(|| self.created_after(pod, interval))
    }

    /// The same for files that the app reads again.
    fn clears_files(&self, pod: &Pod, interval: &StaleInterval) -> Option<Proof> {
        let reloads = self.reloads?;
        if reloads
            .note(pod)
            .is_some_and(|note| note.is_finished() && note.since >= interval.end().next_second())
        {
            return Some(Proof::Reloaded);
        }
        let from = interval.from.filter(|from| !reloads.watches && was_not_called_since(pod, from));
        from.and_then(|from| self.started_before(pod, from)).or_else(|| self.created_after(pod, interval))
    }

    fn started_before(&self, pod: &Pod, from: Bounds) -> Option<Proof> {
        // The kubelet reports each start by a write to the pod.
        let unwritten = self.versions_agree && pod.version.is_some() && pod.version <= from.after;
        if pod.started_by()? < from.earliest {
            Some(Proof::StartedBefore)
        } else {
            unwritten.then_some(Proof::WrittenBefore)
        }
    }

    fn created_after(&self, pod: &Pod, interval: &StaleInterval) -> Option<Proof> {
        let (until, template) = (interval.until, self.template);
        if interval.needs_start {
            return (!pod.claims_start_before(until.earliest)).then_some(Proof::CreatedAfter);
        }
        let write = until.by.filter(|_| self.versions_agree);
        // A pod that is older than the template's write, or may be, was made by an earlier write of the same template.
        let made_by_write =
            pod.current && template.exact && !template.revived && pod.created >= template.written;
        if pod.created < until.earliest || Some(pod.created) <= interval.cached_until {
            None
        } else if pod.created > until.latest {
            Some(Proof::CreatedAfter)
        } else if made_by_write && write.is_some() && template.version > write {
            Some(Proof::TemplateAfter)
        } else if pod.current
            && pod.created >= self.marked_at.floor()
            && self.marked_for >= interval.change.seq
        {
            Some(Proof::Marker)
        } else {
            self.pods_at(write?)?.lacks(pod).then_some(Proof::NotYetListed)
        }
    }

    /// If only its status shows that a pod did not start again in an interval, when that status can be trusted to.
    pub fn report_due(&self, pod: &Pod, interval: &StaleInterval) -> Option<Time> {
        let may_be_older = interval.from.is_some_and(|from| pod.created <= from.latest);
        (may_be_older && self.clears(&Pod { last_start: None, ..pod.clone() }, interval).is_none())
            .then(|| interval.end() + REPORT_LAG)
    }

    /// Whether a pod must have read the version of an interval, and no visit can have brought it a later one.
    fn runs_on(&self, pod: &Pod, interval: &StaleInterval) -> bool {
        interval.from.is_none_or(|from| pod.created > from.latest)
            && self.started_before(pod, interval.until).is_some()
            && pod.note.as_ref().is_none_or(|note| note.at < interval.until.earliest)
            && interval.is_certain
    }

    fn pods_at(&self, version: u64) -> Option<&PodsAtWrite> {
        self.earlier_pods.iter().find(|listed| listed.version == version)
    }

    /// The resourceVersion as of which a list of pods could still clear this pod of an interval.
    fn open_tie(&self, pod: &Pod, interval: &StaleInterval) -> Option<u64> {
        let is_tie = !interval.needs_start
            && pod.created >= interval.until.earliest
            && Some(pod.created) > interval.cached_until;
        interval.until.by.filter(|write| is_tie && self.versions_agree && self.pods_at(*write).is_none())
    }
}

fn was_not_called_since(pod: &Pod, from: &Bounds) -> bool {
    pod.note.as_ref().is_none_or(|note| note.read_by() < from.earliest)
}

/// A pod with what the rule says of it.
#[derive(Clone, Debug, Default)]
pub struct Judged {
    pub pod: Pod,
    pub stale: bool,
    /// No reload in place would make it fresh.
    pub needs_start: bool,
    /// It is unready, and may have read a version that no ready pod is known to run on. That version may be what broke it.
    pub suspect: bool,
    /// For a fresh pod, the least obvious of the proofs that it needed.
    pub proof: Option<Proof>,
}

/// What the rule says of a workload.
#[derive(Clone, Debug, Default)]
pub struct Verdict {
    /// Every pod, terminating ones too; those are never stale.
    pub pods: Vec<Judged>,
    /// The intervals in which some pod may have read its config.
    pub intervals: Vec<StaleInterval>,
    /// The resourceVersions as of which lists of pods might show that a stale pod is fresh after all.
    pub open_ties: BTreeSet<u64>,
    /// No pod is stale, but pods that were read before this time may not show a start on a value that was undone.
    pub reports_due: Option<Time>,
}

impl Verdict {
    pub fn judge(pods: Vec<Pod>, intervals: &[StaleInterval], evidence: &Evidence<'_>) -> Self {
        let (mut verdict, mut overlapped) = (Self::default(), BTreeSet::<usize>::new());
        let (mut served, mut by_pod) = (BTreeSet::<usize>::new(), Vec::new());
        for pod in pods {
            let proofs: Vec<_> =
                intervals.iter().filter(|_| !pod.terminating).map(|it| evidence.clears(&pod, it)).collect();
            let overlaps: Vec<_> = (0..proofs.len()).filter(|index| proofs[*index].is_none()).collect();
            // Asking is worth a request only if nothing but ties make the pod stale.
            let ties: Option<Vec<_>> =
                overlaps.iter().map(|index| evidence.open_tie(&pod, &intervals[*index])).collect();
            let is_to_go = pod.detached.is_some() || Some(pod.created) <= evidence.requested;
            verdict.open_ties.extend(ties.into_iter().flatten().filter(|_| !is_to_go));
            let stale = !overlaps.is_empty() || (is_to_go && !pod.terminating);
            let proof = proofs.into_iter().flatten().max().filter(|_| !stale);
            served.extend(
                overlaps
                    .iter()
                    .filter(|index| pod.ready_since.is_some() && evidence.runs_on(&pod, &intervals[**index])),
            );
            let is_fixed =
                |it: &StaleInterval| it.taken.at_start.is_some() && evidence.clears_start(&pod, it).is_none();
            let needs_start =
                stale && (is_to_go || overlaps.iter().any(|index| is_fixed(&intervals[*index])));
            verdict.pods.push(Judged { pod, stale, needs_start, suspect: false, proof });
            overlapped.extend(&overlaps);
            by_pod.push(overlaps);
        }
        for (judged, overlaps) in verdict.pods.iter_mut().zip(by_pod) {
            judged.suspect =
                judged.pod.ready_since.is_none() && overlaps.iter().any(|index| !served.contains(index));
        }
        if verdict.stale().next().is_none() {
            let due = |pod| intervals.iter().filter_map(move |it| evidence.report_due(pod, it));
            verdict.reports_due = verdict.live().flat_map(due).max();
        }
        Self { intervals: overlapped.into_iter().map(|index| intervals[index].clone()).collect(), ..verdict }
    }

    /// The first second in which a pod is sure to be fresh, which is also later than every stale pod's creation.
    pub(crate) fn cutoff(&self, requested: Option<Time>) -> Option<Time> {
        let ends = self.intervals.iter().map(|interval| interval.until.latest);
        self.stale().map(|pod| pod.created).chain(ends).chain(requested).max().map(Time::next_second)
    }

    /// The pods that are not terminating.
    pub(crate) fn live(&self) -> impl Iterator<Item = &Pod> {
        self.pods.iter().map(|judged| &judged.pod).filter(|pod| !pod.terminating)
    }

    pub fn stale(&self) -> impl Iterator<Item = &Pod> {
        self.pods.iter().filter(|judged| judged.stale).map(|judged| &judged.pod)
    }

    pub(crate) fn fresh(&self) -> impl Iterator<Item = &Pod> {
        self.pods.iter().filter(|judged| !judged.stale && !judged.pod.terminating).map(|judged| &judged.pod)
    }
}
