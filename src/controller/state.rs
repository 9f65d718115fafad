//! All that the controller holds about one workload.

use std::hash::{DefaultHasher, Hash, Hasher};

use super::{outbox::Outbox, retry::Attempts, watch_health::Epoch};
use crate::{
    model::{
        Name,
        digest::Digest,
        history::ChangeSeq,
        hold::{Hold, Wait},
        id::{SourceId, WorkloadId},
        ledger::{Restart, WorkloadRecord},
        notice::{Notice, Reason},
        owner::DeployOwner,
        pod::{Pod, Step},
        settings::Settings,
        time::Time,
        workload::{Annotations, Status, TemplateStamp, Workload},
    },
    policy::{interest::Interest, overrides::RestartPolicy, pacing::Burst},
    protocol::{Output, Ticket},
};

/// How many former templates are remembered: a Deployment's default revision history.
const FORMER_TEMPLATES: usize = 10;
/// The most notices remembered for one workload, and the most annotation problems told.
const MOST_TOLD: usize = 32;
const MOST_PROBLEMS: usize = 8;

/// What was true when an inspection was asked for.
#[derive(Clone, Debug)]
pub(super) struct Basis {
    pub seq: ChangeSeq,
    pub stamp: TemplateStamp,
    pub status: Status,
    pub generation: i64,
}

/// A workload's pods, as last read.
#[derive(Clone, Debug)]
pub(super) struct View {
    pub basis: Basis,
    /// `None` if they were not read, since the verdict on them could be presumed.
    pub pods: Option<Vec<Pod>>,
    pub policy: Option<RestartPolicy>,
    pub at: Time,
    /// A decision on it has ended in a wait. It still explains that wait, but no write may rest on it.
    pub spent: bool,
    /// The owners that have been read since, in order, and the ticket that the next reading must come after.
    pub confirmed: (Vec<DeployOwner>, Ticket),
}

/// What a write is for.
#[derive(Clone, Debug)]
pub(super) struct Intent {
    /// The restart that begins if it succeeds, with its Event's text.
    pub restart: Option<(Restart, String)>,
    pub step: Option<Step>,
}

/// A request that has not been answered.
#[derive(Clone, Debug)]
pub(super) enum Call {
    Inspect(Basis),
    Act(Box<Intent>),
}

/// The state of a decision in the making. A settled workload has none.
#[derive(Clone, Debug, Default)]
pub(super) struct Work {
    pub burst: Option<Burst>,
    /// The serial of the latest change that has been debounced.
    pub noticed: ChangeSeq,
    pub view: Option<View>,
    pub call: Option<(Ticket, Call)>,
    pub attempts: Attempts,
    pub backoff: Option<Wait>,
    /// The last write met a conflict, so the next decision reads the object again.
    pub reread: bool,
    /// A patch whose answer was lost. It counts once its marker shows up.
    pub unanswered: Option<(Restart, String)>,
    told: Vec<u64>,
}

/// The Deployment whose template an Argo Rollout borrows.
#[derive(Clone, Debug)]
pub(super) struct Lender {
    pub id: WorkloadId,
    pub version: Name,
    pub annotations: Annotations,
}

#[derive(Debug)]
pub(super) struct WorkloadState {
    pub workload: Workload,
    pub stamp: TemplateStamp,
    former_templates: Vec<Digest>,
    pub lender: Option<Lender>,
    pub interest: Interest,
    pub record: WorkloadRecord,
    /// The sources that it follows, sorted.
    pub follows: Vec<SourceId>,
    pub work: Option<Box<Work>>,
    pub wake: Option<Time>,
    pub epoch: Epoch,
    told_problems: Vec<u64>,
}

fn fingerprint(value: &impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

impl WorkloadState {
    /// `live` says that this sighting is the very next state of the object.
    pub fn new(workload: Workload, live: bool, settings: &Settings) -> Self {
        let mut slot = Self {
            stamp: stamp_of(&workload, live),
            former_templates: Vec::new(),
            lender: None,
            interest: Interest::default(),
            record: WorkloadRecord { uid: workload.uid.clone(), ..WorkloadRecord::default() },
            follows: Vec::new(),
            work: None,
            wake: None,
            epoch: 0,
            told_problems: Vec::new(),
            workload,
        };
        slot.read_annotations(settings);
        slot
    }

    pub fn id(&self) -> &WorkloadId {
        &self.workload.id
    }

    /// Takes in a newer sighting of the same object.
    pub fn update(&mut self, workload: Workload, live: bool, settings: &Settings, now: Time) {
        let old = std::mem::replace(&mut self.workload, workload);
        let new = &self.workload;
        // Across a gap the template may have changed and changed back, which only its write time shows.
        let rewritten = new.template.digest != old.template.digest
            || (!live && new.template.written != old.template.written && new.generation > old.generation + 1);
        if rewritten && new.id.kind.pods.is_some() {
            let unsettled = !old.has_rolled_out(old.generation) && old.status.total > 0;
            // Dropping a marker brings back the template before it, and moves no manager's time.
            let unmarked = new.template.base == old.template.base && new.template.markers.is_empty();
            let revived = unsettled && (unmarked || self.former_templates.contains(&new.template.digest));
            self.stamp = TemplateStamp { revived, ..stamp_of(new, live) };
            if live && unmarked && new.template.written <= old.template.written {
                self.stamp.written = now.floor();
            }
            self.former_templates.retain(|former| *former != old.template.digest);
            self.former_templates.insert(0, old.template.digest);
            self.former_templates.truncate(FORMER_TEMPLATES);
        }
        let same = (&old.annotations, &old.template.annotations, old.exemption)
            == (&new.annotations, &new.template.annotations, new.exemption);
        if !same {
            self.read_annotations(settings);
        }
    }

    /// Gives an Argo Rollout the template of the Deployment that it refers to.
    pub fn borrow(&mut self, lender: &Self, settings: &Settings) {
        let lent = &lender.workload;
        self.workload.borrow_template(lent);
        self.stamp = lender.stamp;
        let annotations = lent.annotations.clone();
        self.lender = Some(Lender { id: lent.id.clone(), version: lent.version.clone(), annotations });
        self.read_annotations(settings);
    }

    fn read_annotations(&mut self, settings: &Settings) {
        let lender = self.lender.as_ref().map(|lender| &lender.annotations);
        self.interest = Interest::of_workload(&self.workload, lender, settings);
    }

    /// Takes over what the ledger knows of this workload.
    pub fn inherit(&mut self, record: WorkloadRecord) {
        if record.uid != self.workload.uid {
            // A Job that was created again is the same workload to the loop breaker.
            self.record.pace = record.pace;
            return;
        }
        // A label moves the write time too. To change and change back, the template needs two generations.
        let same = |stamp: &TemplateStamp| {
            stamp.digest == self.stamp.digest
                && (stamp.written == self.stamp.written
                    || self.workload.generation <= stamp.generation.saturating_add(1))
        };
        if let Some(stamp) = record.template.filter(same).filter(|_| !self.stamp.exact) {
            self.stamp = stamp;
        }
        self.record = record;
    }

    /// The record to store, unless it says nothing.
    pub fn stored(&self) -> Option<WorkloadRecord> {
        let blank = WorkloadRecord { uid: self.record.uid.clone(), ..WorkloadRecord::default() };
        (self.record != blank).then(|| self.record.clone())
    }

    pub fn work(&mut self) -> &mut Work {
        self.work.get_or_insert_default()
    }

    pub fn view(&self) -> Option<&View> {
        self.work.as_ref()?.view.as_ref()
    }

    pub fn hold(&self) -> Option<Hold> {
        Some(self.record.pending.as_ref()?.held.as_ref()?.hold)
    }

    /// The restart that a write on its way would begin.
    pub fn beginning(&self) -> Option<&Restart> {
        let work = self.work.as_ref()?;
        let sent = match &work.call {
            Some((_, Call::Act(intent))) => intent.restart.as_ref(),
            _ => None,
        };
        sent.or(work.unanswered.as_ref()).map(|(restart, _)| restart)
    }

    pub fn tell(&self, out: &mut Outbox, reason: Reason, message: String, source: Option<SourceId>) {
        let (workload, uid) = (self.id().clone(), self.workload.uid.clone());
        out.push(Output::Notice(Notice { workload, uid, reason, message, source }));
    }

    /// Tells something once for as long as the workload is unsettled. `about` is what makes it the same news.
    pub fn tell_once(
        &mut self,
        out: &mut Outbox,
        reason: Reason,
        about: impl Hash,
        message: impl FnOnce() -> String,
    ) {
        let (told, key) = (&mut self.work().told, fingerprint(&(reason, about)));
        if !told.contains(&key) {
            told.insert(0, key);
            told.truncate(MOST_TOLD);
            self.tell(out, reason, message(), None);
        }
    }

    /// Tells each standing problem once, and again if it comes back after a fix.
    pub fn tell_problems(&mut self, out: &mut Outbox, mut problems: Vec<(Reason, String)>) {
        problems.truncate(MOST_PROBLEMS);
        let told = std::mem::replace(&mut self.told_problems, problems.iter().map(fingerprint).collect());
        for (reason, message) in problems.into_iter().filter(|problem| !told.contains(&fingerprint(problem)))
        {
            self.tell(out, reason, message, None);
        }
    }
}

fn stamp_of(workload: &Workload, live: bool) -> TemplateStamp {
    let batch = workload.id.kind.pods.is_none();
    TemplateStamp {
        // What counts for a Job or CronJob is its creation, not its template.
        digest: if batch { Digest::default() } else { workload.template.digest },
        written: if batch { workload.created } else { workload.template.written },
        generation: workload.generation,
        version: workload.sequence(),
        exact: live,
        revived: false,
    }
}
