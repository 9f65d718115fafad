//! The first step of every decision: which pods are stale, on what evidence, and how the latest restart is going. The
//! controller and the commands both call [`assess`], so they cannot disagree.

use std::time::Duration;

use super::health::Checkup;
use super::in_place::files::Files;
use super::in_place::outlook::{self, Obstacle, Outlook};
use super::in_place::setting::How;
use super::interest::Interest;
use super::intervals::StaleInterval;
use super::progress::{Progress, Terms};
use super::remedy::{Choice, Observed, Wishes, in_place, template};
use super::staleness::{Evidence, Reloads, Verdict};
use super::subscription::{Sources, Subscription, TooManySources};
use super::{intervals, remedy, subscription};
use crate::model::{
    ChangeSeq, NodeTime, Outcome, Pod, Request, Restart, Settings, SourceKind, Symptom, TemplateStamp, Time,
    Trouble, VerifiedFresh, Workload, WorkloadRecord,
};

/// A request by `lull restart` that is older than this was put back by an undo or a backup, and nobody waits for it.
const REQUEST_LIFETIME: Duration = Duration::from_secs(3600);
/// One from further in the future than this would make every true one after it look old.
const REQUEST_LEAD: Duration = Duration::from_secs(30);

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
    /// Its pods as last read for any reason, while its controller had seen its template.
    pub checkup: Option<Checkup<'a>>,
    /// Since when lull has seen it with no pod available.
    pub down_since: Option<Time>,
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
    pub request: Option<Request>,
    pub trouble: Option<Trouble>,
    /// How far that finding still holds: not at all, if the workload has begun to read other keys.
    pub verified_through: ChangeSeq,
    /// The times in which a source differed from today's. A pod that read its config in one of them is stale.
    pub intervals: Vec<StaleInterval>,
    /// The latest change that ended one of the intervals.
    pub latest: ChangeSeq,
    /// The latest restart brings in all of those changes, and came after any open request.
    pub covered: bool,
    /// `None` until the pods have been read.
    pub verdict: Option<Verdict>,
    pub has_detached: bool,
    pub versions_agree: bool,
    /// How it would be restarted.
    pub restart: Choice,
    /// That, or a reload in place if one would do for its stale pods.
    pub choice: Choice,
    /// `None` unless it asks for reloads in place.
    pub outlook: Option<Outlook>,
}

pub(crate) fn assess<'a>(facts: &Facts<'_>, sources: &'a impl Sources) -> Assessment<'a> {
    let &Facts { settings, workload, interest, stamp, record, has_detached, versions_agree, now, .. } = facts;
    let found = subscription::subscriptions(&workload.id, interest, &workload.template, sources);
    let (over_limit, subscriptions) = (found.as_ref().err().copied(), found.unwrap_or_default());
    let files = Files::of(interest, workload).and_then(Result::ok);
    let intervals_since = |verified| -> (ChangeSeq, Vec<_>) {
        let through = intervals::verified_through(verified, &subscriptions, workload.id.kind);
        let of = |it: &Subscription<'_>| {
            let mut found = match it.annotations.synced && workload.mounts_for_each_run() {
                true => intervals::of_edits(it, through),
                false => intervals::of(it, through, settings),
            };
            files.iter().for_each(|files| found.iter_mut().for_each(|own| own.taken = files.taken(it, own)));
            found
        };
        let mut found: Vec<_> = subscriptions.iter().flat_map(of).collect();
        for interval in found.iter_mut().filter(|it| !it.mounted_later.is_empty()) {
            if may_read_old_sync(workload, &subscriptions, sources) {
                interval.mounted_later.clear();
            }
        }
        (through, found)
    };
    let (mut verified, (mut verified_through, mut intervals)) =
        (record.verified, intervals_since(record.verified));

    let mut request = request(facts);
    let may_linger = has_detached || intervals.iter().any(|interval| interval.immutable);
    let observed = Observed { workload, stamp, keyed: facts.keyed, may_linger, now };
    let terms = Terms {
        no_doubt: intervals.is_empty() && !has_detached && request.is_none_or(|it| it.done),
        deadline: workload.progress_deadline(settings),
        soak: soak(facts, &subscriptions),
        checkup: facts.checkup,
        down_since: facts.down_since,
    };
    let progress = Progress::of(record, &observed, terms);
    if let Some((request, progress)) = request.as_mut().zip(progress.as_ref()) {
        request.done |= progress.proof().is_some() && request.is_served_by(&progress.restart);
    }
    let requested = request.filter(|it| !it.done).map(|it| it.at);
    // The pods may have been found fresh on a later change already.
    if let Some(proof) = progress.as_ref().and_then(Progress::proof)
        && verified.is_none_or(|old| old.seq <= proof.seq)
    {
        (verified, (verified_through, intervals)) = (Some(proof), intervals_since(Some(proof)));
    }
    let latest = intervals.iter().map(|interval| interval.change.seq).max().unwrap_or_default();
    let covered = progress.as_ref().is_some_and(|progress| {
        let Restart { at, seq, read_set_digest, .. } = progress.restart;
        progress.is_in_effect(workload)
            && seq >= latest
            && Some(at) > requested
            && read_set_digest == subscription::read_set_digest(&subscriptions, seq)
    });
    let reverts = progress.as_ref().map_or(record.reverts, |progress| progress.reverts(workload));
    let is_fresh = intervals.is_empty() && !has_detached && requested.is_none();
    let trouble = trouble(facts, progress.as_ref(), is_fresh);
    let overrides = &interest.overrides;
    let strategy = overrides.strategy.unwrap_or(settings.strategy);
    let restart = remedy::choose(&Wishes { workload, overrides, strategy, reverts });
    let marked = progress.as_ref().map(|it| &it.restart).filter(|restart| template::shows(restart, workload));
    let (marked_for, marked_at) = marked.map(|restart| (restart.seq, restart.at)).unwrap_or_default();
    let reloads = files.as_ref().map(|files| Reloads {
        config: files.digest(&subscriptions),
        watches: files.setting.how == How::Watch,
    });
    let evidence = Evidence {
        template: stamp,
        marked_for,
        marked_at,
        earlier_pods: &record.earlier_pods,
        versions_agree,
        requested,
        reloads,
    };
    let verdict = judged_pods(facts).map(|pods| Verdict::judge(pods, &intervals, &evidence));
    // No kubelet reports on the pod that stands for a Job or CronJob.
    let verdict = verdict.map(|it| Verdict { reports_due: workload.id.kind.pods.and(it.reports_due), ..it });
    let assessment = Assessment {
        subscriptions,
        over_limit,
        progress,
        verified,
        reverts,
        request,
        trouble,
        verified_through,
        intervals,
        latest,
        covered,
        verdict,
        has_detached,
        versions_agree,
        restart,
        choice: restart,
        outlook: None,
    };
    match files.zip(reloads) {
        Some((files, reloads)) => assessment.with_reloads(files, reloads, facts),
        None => assessment,
    }
}

/// The CSI driver updates a synced Secret after the mount, so a pod with the new files can start on the old Secret. If
/// the workload does not follow that Secret, only the class's rotation will bring it the new one.
fn may_read_old_sync(
    workload: &Workload,
    subscriptions: &[Subscription<'_>],
    sources: &impl Sources,
) -> bool {
    let secrets = workload.template.references.iter().filter(|it| it.kind == SourceKind::Secret);
    secrets.map(|it| workload.id.sibling(it.kind, it.name.clone())).any(|id| {
        subscriptions.iter().all(|it| it.id != id) && sources.find(&id).is_none_or(|it| it.annotations.synced)
    })
}

/// The latest request by `lull restart`: one in the workload's annotation that is news, or else the one on record.
fn request(&Facts { interest, record, now, .. }: &Facts<'_>) -> Option<Request> {
    let is_news = |token: &Time| {
        Some(*token) > record.request.map(|it| it.token)
            && (now - REQUEST_LIFETIME..now + REQUEST_LEAD).contains(token)
    };
    if !interest.is_opted_in() {
        return record.request.map(|request| Request { done: true, ..request });
    }
    let token = interest.overrides.request.filter(is_news);
    token.map(|token| Request { token, at: now, done: false, cleared: false }).or(record.request)
}

/// The longest soak that the workload or a source behind its restart asks for, or else the flag's.
fn soak(
    &Facts { settings, workload, interest, record, .. }: &Facts<'_>,
    subscriptions: &[Subscription<'_>],
) -> Duration {
    let is_cause = |it: &&Subscription<'_>| {
        record.restart.iter().flat_map(|it| &it.causes).any(|cause| cause.source == it.id)
    };
    let of_sources = subscriptions.iter().filter(is_cause).filter_map(|it| it.annotations.soak);
    let soak = of_sources.chain(interest.overrides.soak).max().unwrap_or(settings.soak);
    if workload.id.kind.pods.is_some() { soak } else { Duration::ZERO }
}

/// Trouble begins when a restart gets stuck. It outlasts that restart, until the workload is well again by any means.
fn trouble(
    &Facts { record, now, .. }: &Facts<'_>,
    progress: Option<&Progress>,
    is_fresh: bool,
) -> Option<Trouble> {
    let Progress { restart, trouble, has_stayed_up, .. } = progress?;
    let since = record.trouble.as_ref().map_or(now, |it| it.since);
    let recorded = record.trouble.clone();
    match restart.outcome {
        Some(Outcome::Stuck) => {
            // A ledger of format 1 knows only that the restart is stuck.
            let unexplained = || Trouble {
                since,
                pod: None,
                container: None,
                reason: Symptom::NoProgress.to_string().into(),
            };
            Some(trouble.clone().map(|it| Trouble { since, ..it }).or(recorded).unwrap_or_else(unexplained))
        }
        Some(Outcome::Succeeded) => None,
        _ if is_fresh && *has_stayed_up => None,
        _ => recorded,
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
    /// Chooses a reload in place, if that would make every pod of the current revision fresh.
    fn with_reloads(self, files: Files, reloads: Reloads, facts: &Facts<'_>) -> Self {
        let &Facts { settings, workload, record, now, .. } = facts;
        let open = self.progress.as_ref().filter(|it| it.restart.is_open());
        let has_files = |restart: &Restart| {
            self.intervals.iter().all(|it| !it.taken.by_reload || it.change.seq <= restart.seq)
        };
        let own = open.filter(|it| it.remedy.is_in_place()).map(|it| &it.restart);
        let own = own.filter(|it| self.covered || (has_files(it) && self.requested().is_none()));
        let mut outlook = Outlook {
            files,
            reloads,
            from: outlook::after_all(&self.intervals),
            proves: settings.in_place_exec,
            replicas: workload.spec.replicas,
            began: own.map(|it| it.at),
            selective: settings.scope.source_selector.is_some(),
            failure: own
                .filter(|it| it.failed)
                .zip(self.trouble.clone())
                .map(|(own, it)| (it.since.max(own.at), it)),
            obstacle: None,
        };
        let Some(verdict) = self.verdict.as_ref().filter(|it| it.stale().any(|pod| pod.current)) else {
            return Self { outlook: Some(outlook), ..self };
        };
        outlook.obstacle = if self.requested().is_some() {
            Some(Obstacle::expected("`lull restart` has asked for new pods"))
        } else if self.has_detached || open.is_some_and(|it| !it.remedy.is_in_place()) {
            Some(Obstacle::expected("a restart is under way already"))
        } else if outlook.is_refused(verdict) {
            None
        } else if verdict
            .stale()
            .any(|pod| !pod.current && (workload.pins(pod) || workload.status.is_unpromoted()))
        {
            Some(Obstacle::expected("pods of an older revision are stale too, and are not being replaced"))
        } else {
            let is_untouchable = record.pending.as_ref().is_some_and(|it| it.untouchable);
            outlook::fixed_change(verdict)
                .or_else(|| outlook.files.setting.lacking_right(settings).map(Obstacle::fault))
                .or_else(|| {
                    is_untouchable
                        .then(|| Obstacle::fault("the API server refuses lull's annotation on its pods"))
                })
                .or_else(|| outlook.obstacle_among(verdict, now))
        };
        let reload =
            Choice { remedy: &in_place::REMEDY, why: "its lull.dev/in-place asks for it", ..self.restart };
        let choice = if outlook.obstacle.is_some() { self.restart } else { reload };
        Self { choice, outlook: Some(outlook), ..self }
    }

    /// Whether a reload in place has begun, and has yet to end.
    pub fn is_reloading(&self) -> bool {
        self.progress.as_ref().is_some_and(|it| it.remedy.is_in_place() && it.restart.is_open())
    }

    /// Whether some pod could be stale. If not, none has to be read.
    pub fn has_doubt(&self) -> bool {
        !self.intervals.is_empty() || self.has_detached || self.requested().is_some()
    }

    /// A pod that started before this time is unknown: it may have missed a write of which lull has no history. That
    /// causes no restart.
    /// A pod that was `reloaded` with proof has today's files, whenever it started.
    pub fn known_from(&self, reloaded: bool) -> Option<Time> {
        let files = self.outlook.as_ref().filter(|_| reloaded).map(|it| &it.files);
        let takes_start =
            |it: &&Subscription<'_>| files.is_none_or(|files| files.why_restart(it, None).is_some());
        let existing = self.subscriptions.iter().filter(|it| !it.history.deleted).filter(takes_start);
        // The CSI driver's versions are rewritten by each pod that mounts them, so their time says nothing.
        let dated = existing.filter(|it| it.id.kind != SourceKind::SecretProviderClass);
        dated.filter_map(|it| it.history.known_from()).max()
    }

    /// [`Self::known_from`], unless the workload cannot have a pod that is so old.
    pub fn unknown_before(&self, workload: &Workload, record: &WorkloadRecord) -> Option<Time> {
        let replaced_all = |restart: &&Restart| {
            restart.outcome == Some(Outcome::Succeeded)
                && restart.patch.is_some()
                && workload.rollouts_replace_every_pod()
        };
        let oldest =
            record.restart.as_ref().filter(replaced_all).map_or(workload.created, |it| it.at.floor());
        self.known_from(false).filter(|from| workload.id.kind.pods.is_some() && oldest < *from)
    }

    /// When lull saw a request by `lull restart` whose pods have not all been replaced.
    pub fn requested(&self) -> Option<Time> {
        self.request.filter(|request| !request.done).map(|request| request.at)
    }

    /// That request, if no restart has begun for it. It lets this one restart past the holds, and no later one.
    pub fn unserved_request(&self) -> Option<Request> {
        let is_served = |request: &Request| self.progress.iter().any(|it| request.is_served_by(&it.restart));
        self.request.filter(|request| !request.done && !is_served(request))
    }

    /// What is wrong, if the latest restart has failed and nothing is on its way that could put that right.
    pub fn stuck(&self) -> Option<&Trouble> {
        let (Progress { restart, soaks_until, .. }, trouble) =
            self.progress.as_ref().zip(self.trouble.as_ref())?;
        let is_behind = |verdict: &Verdict| verdict.stale().any(|pod| pod.current);
        let correction_is_due = self.unserved_request().is_some()
            || self.has_changed_since_abort()
            || (restart.seq < self.latest && self.verdict.as_ref().is_none_or(is_behind));
        // Someone has corrected the config and removed the pod by hand.
        let is_gone = |verdict: &Verdict| {
            trouble.pod.as_ref().is_some_and(|name| verdict.live().all(|pod| pod.name != *name))
        };
        let has_changed = self
            .subscriptions
            .iter()
            .filter_map(|it| it.latest_change())
            .any(|change| change.seq > restart.seq);
        let is_retried = has_changed
            && self.verdict.as_ref().is_some_and(is_gone)
            && self.progress.iter().all(|it| it.trouble.is_none());
        // The config has been taken back as well as the template, and only the kubelets' reports are awaited.
        let is_repaired = restart.outcome == Some(Outcome::Reverted)
            && has_changed
            && self.verdict.as_ref().is_some_and(|it| it.reports_due.is_some());
        let has_failed =
            restart.failed && matches!(restart.outcome, Some(Outcome::Stuck | Outcome::Reverted));
        let may_end = correction_is_due || is_retried || is_repaired || soaks_until.is_some();
        (has_failed && !may_end).then_some(trouble)
    }

    /// Whether the config has changed since a restart of lull's that the workload's controller has given up.
    pub fn has_changed_since_abort(&self) -> bool {
        self.progress.as_ref().is_some_and(|it| it.is_aborted && it.restart.seq < self.latest)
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
