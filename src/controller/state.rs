//! All that the controller holds about one workload. Watches update the object; takeovers and `apply` the rest.

use std::time::Duration;

use super::checkups::Checkups;
use super::episode::{Episode, Phase, PodSnapshot};
use super::watch_health::Epoch;
use crate::model::{
    Annotations, ChangeSeq, Digest, Held, Hold, Name, Settings, SourceId, TemplateStamp, Time, Workload,
    WorkloadId, WorkloadRecord, purpose,
};
use crate::policy::assess::Assessment;
use crate::policy::interest::Interest;
use crate::policy::remedy::Replacer;
use crate::protocol::Ticket;

/// The Deployment whose template an Argo Rollout borrows.
#[derive(Clone, Debug)]
pub(super) struct Lender {
    pub id: WorkloadId,
    pub version: Name,
    pub annotations: Annotations,
}

/// The reads of the pods of a workload that holds no template.
#[derive(Debug, Default)]
pub(super) struct Survey {
    pub asked: Option<Ticket>,
    pub asked_at: Time,
    /// The workload at the last read, unless that has failed.
    pub basis: Option<Box<Workload>>,
    pub has_answer: bool,
    /// The digest of its spec, and when that last changed.
    pub spec: Option<Digest>,
    pub changed_at: Time,
    pub newest_pod: Time,
}

#[derive(Debug)]
pub(super) struct WorkloadState {
    pub workload: Workload,
    pub stamp: TemplateStamp,
    pub lender: Option<Box<Lender>>,
    pub interest: Interest,
    /// The list or event in which the object was last seen.
    pub epoch: Epoch,
    /// What outlives this process, in the ledger.
    pub record: WorkloadRecord,
    /// The sources that it follows, or followed under a template of which it still has pods, sorted.
    pub follows: Vec<SourceId>,
    /// A digest of the keys that it reads in them, and the change up to which its pods have no need of their past.
    pub read_set: Digest,
    pub settled_through: ChangeSeq,
    /// Pods of an older revision may read other keys, and an undo would make them current again.
    pub reads_other_keys: bool,
    /// `None` while every pod is fresh.
    pub episode: Option<Box<Episode>>,
    /// `None` unless a restart is being followed by its pods.
    pub checkups: Option<Box<Checkups>>,
    /// While a small write has yet to take effect: when to make it again, and the pause after that.
    pub errand_retry: Option<(Time, Duration)>,
    /// `None` unless its pods have to show what it reads.
    pub survey: Option<Box<Survey>>,
    /// Since when it has had no pod available.
    pub down_since: Option<Time>,
    /// The ledger has had no room for its record.
    pub is_unstored: bool,
    pub wake: Option<Time>,
    /// Fingerprints of the problems with its annotations that have had their Event.
    pub told_problems: Vec<u64>,
}

impl WorkloadState {
    /// `live` says that this sighting is the very next state of the object.
    pub fn new(workload: Workload, live: bool, settings: &Settings) -> Self {
        Self {
            stamp: TemplateStamp::of(&workload, live),
            lender: None,
            interest: Interest::of_workload(&workload, None, settings),
            epoch: 0,
            record: WorkloadRecord::blank(&workload.uid),
            follows: Vec::new(),
            read_set: Digest::default(),
            settled_through: ChangeSeq::default(),
            reads_other_keys: false,
            episode: None,
            checkups: None,
            errand_retry: None,
            survey: None,
            down_since: None,
            is_unstored: false,
            wake: None,
            told_problems: Vec::new(),
            workload,
        }
    }

    pub fn id(&self) -> &WorkloadId {
        &self.workload.id
    }

    /// Takes in a newer sighting of the same object.
    pub fn update(&mut self, mut workload: Workload, live: bool, settings: &Settings) {
        if workload.template.from_pods && self.workload.template.from_pods {
            workload.keep_survey(&self.workload);
        } else {
            self.survey = None;
        }
        let old = std::mem::replace(&mut self.workload, workload);
        let new = &self.workload;
        // Across a gap the template may have changed and changed back, which only its write time shows.
        // An undo of lull's own patch leaves not even that.
        let patched = self.record.restart.as_ref().and_then(|restart| restart.patch.as_ref());
        let rewritten = new.template.digest != old.template.digest
            || (!live
                && patched.is_some_and(|patch| {
                    old.generation < patch.generation && patch.generation < new.generation
                }))
            || (!live && new.template.written != old.template.written && new.generation > old.generation + 1);
        if rewritten {
            let revived = old.status.observed < old.generation || old.status.updated < old.status.total;
            self.stamp = TemplateStamp { revived, ..TemplateStamp::of(new, live) };
        }
        self.lender.take_if(|_| new.spec.template_from.is_none());
        let same = (&old.annotations, &old.template.annotations, old.exemption)
            == (&new.annotations, &new.template.annotations, new.exemption);
        if !same {
            self.read_annotations(settings);
        }
    }

    /// Whether a read shows a template that the watch has yet to bring.
    pub fn lacks_template_of(&self, read: &Workload) -> bool {
        let differs = self.lender.is_none() && read.template.digest != self.workload.template.digest;
        read.uid != self.workload.uid || (differs && read.is_newer_than(&self.workload))
    }

    /// Gives an Argo Rollout the template of the Deployment that it refers to.
    pub fn borrow(&mut self, lent: &Workload, stamp: TemplateStamp, settings: &Settings) {
        self.workload.borrow_template(lent);
        self.stamp = stamp;
        let annotations = lent.annotations.clone();
        self.lender =
            Some(Box::new(Lender { id: lent.id.clone(), version: lent.version.clone(), annotations }));
        self.read_annotations(settings);
    }

    /// The object that holds its template, with that object's resourceVersion.
    pub fn template_holder(&self) -> (&WorkloadId, &Name) {
        self.lender.as_ref().map_or((&self.workload.id, &self.workload.version), |it| (&it.id, &it.version))
    }

    /// Whether pods of an earlier template may be left.
    pub fn has_old_pods(&self) -> bool {
        self.workload.status.observed < self.stamp.generation || self.workload.has_old_pods()
    }

    /// Whether only its pods can show what it reads, and they have yet to.
    pub fn awaits_survey(&self) -> bool {
        self.workload.template.from_pods
            && self.workload.exemption.is_none()
            && !self.survey.as_ref().is_some_and(|survey| survey.has_answer)
    }

    pub fn read_annotations(&mut self, settings: &Settings) {
        let lender = self.lender.as_ref().map(|lender| &lender.annotations);
        self.interest = Interest::of_workload(&self.workload, lender, settings);
    }

    /// Starts over from what the ledger knows of this workload.
    pub fn inherit(&mut self, record: WorkloadRecord) {
        (self.episode, self.checkups, self.survey, self.settled_through, self.is_unstored) =
            Default::default();
        if record.uid != self.workload.uid {
            self.record = record.successor(&self.workload.uid);
            return;
        }
        // A label moves the write time too. To change and change back, the template needs two generations.
        let same = |stamp: &TemplateStamp| {
            stamp.digest == self.stamp.digest
                && (stamp.written == self.stamp.written
                    || self.workload.generation <= stamp.generation.saturating_add(1))
        };
        if let Some(stamp) = record.template.filter(same).filter(|_| !self.stamp.exact) {
            // An undo of lull's marker moves no time. Until its controller has seen that, the pods may be the marker's.
            let Workload { generation, ref status, .. } = self.workload;
            let may_be_undone =
                status.observed < generation && generation > stamp.generation.saturating_add(1);
            self.stamp = if may_be_undone { TemplateStamp { generation, ..stamp } } else { stamp };
        }
        self.record = record;
    }

    /// The record to store, unless it says nothing.
    pub fn stored(&self) -> Option<WorkloadRecord> {
        (self.record != WorkloadRecord::blank(&self.record.uid)).then(|| self.record.clone())
    }

    pub fn phase(&self) -> &Phase {
        self.episode.as_ref().map_or(&Phase::Waiting(None), |episode| &episode.phase)
    }

    /// The pods as last read, unless the template has changed since.
    pub fn snapshot(&self) -> Option<&PodSnapshot> {
        self.phase().snapshot().filter(|snapshot| snapshot.basis.stamp == self.stamp)
    }

    /// What its latest restart was for, for a message.
    pub fn restart_purpose(&self) -> String {
        let Some(restart) = &self.record.restart else { return purpose(&[], false) };
        purpose(&restart.causes, self.record.request.is_some_and(|request| request.is_served_by(restart)))
    }

    pub fn held(&self) -> Option<&Held> {
        self.record.pending.as_ref()?.held.as_ref()
    }

    pub fn is_held_by(&self, holds: &[&Hold]) -> bool {
        self.held().is_some_and(|held| holds.iter().any(|hold| hold.name == &*held.hold))
    }

    /// Whether lull is going through many pods one by one. A list for each step would cost the square of their number.
    pub fn has_far_to_go(&self, assessment: &Assessment<'_>) -> bool {
        const FEW: usize = 4;
        let by_pods = assessment.covering().is_some_and(|it| {
            it.restart.is_open() && matches!(it.remedy.replacer, Replacer::Lull | Replacer::Nobody)
        });
        let seen = assessment.verdict.as_ref().map(|verdict| verdict.stale().count());
        by_pods && seen.or(self.record.pending.as_ref().and_then(|it| it.stale_pods)) > Some(FEW)
    }

    /// Whether the pods of a phase are young enough for a verdict on them to count.
    pub fn can_go_by(&self, phase: &Phase, assessment: &Assessment<'_>, now: Time) -> bool {
        let reports_due = assessment.verdict.as_ref().and_then(|it| it.reports_due).filter(|due| *due <= now);
        match phase {
            _ if phase.snapshot().is_some_and(|it| it.basis.may_lag) && !self.has_far_to_go(assessment) => {
                false
            }
            _ if phase.snapshot().is_some_and(|it| Some(it.basis.at) < reports_due) => false,
            Phase::Checking(..) => true,
            Phase::Waiting(Some(snapshot)) => {
                // A container may have started on a node's cache at any time until that had caught up.
                let mut caught_up =
                    assessment.intervals.iter().filter_map(|it| Some(it.cached_until?.next_second()));
                !snapshot.basis.is_overtaken(assessment)
                    && now < snapshot.expiry(&self.workload, assessment)
                    && !caught_up.any(|at| snapshot.at < at && at <= now)
            }
            _ => false,
        }
    }
}
