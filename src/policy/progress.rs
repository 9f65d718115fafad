//! How a workload's latest restart is going. It has worked when the pods are fresh and have stayed ready, not when the
//! write is accepted.

use std::time::Duration;

use super::health::{self, Checkup};
use super::remedy::{self, Observed, Remedy, Replacer, Standing, template};
use super::reverts;
use crate::model::{
    ChangeSeq, Outcome, Restart, Symptom, Time, Trouble, VerifiedFresh, Workload, WorkloadRecord,
};

/// The least time for which pods have to stay ready after a crash loop.
const AFTER_CRASH_LOOP: Duration = Duration::from_secs(30);

/// A workload that has had no pod available for this long, soon after its restart, has been taken down by it.
const DOWN: Duration = Duration::from_secs(30);

/// A reload in place bounds its own waits, of which some are longer than a workload's deadline may be.
const RELOAD_DEADLINE: Duration = Duration::from_secs(300);

/// What a restart is judged by, beside the workload's own status.
#[derive(Clone, Copy)]
pub(crate) struct Terms<'a> {
    /// Nothing could make a pod stale.
    pub no_doubt: bool,
    /// How long it may go without progress, and for how long after its success a crash loop still counts against it.
    pub deadline: Duration,
    pub soak: Duration,
    pub checkup: Option<Checkup<'a>>,
    pub down_since: Option<Time>,
}

pub(crate) struct Progress {
    /// The restart and the count of tools' reverts, as they are to be recorded now.
    pub restart: Restart,
    pub reverts: u32,
    pub remedy: &'static Remedy,
    pub standing: Standing,
    /// The outcome, if it is news.
    pub ended: Option<Outcome>,
    /// What its pods now show to be wrong.
    pub trouble: Option<Trouble>,
    /// It is the deadline that has made it stuck.
    pub is_overdue: bool,
    /// The workload's controller has given up the revision that lull's marker made.
    pub is_aborted: bool,
    /// When to look again if no event comes first, and when to read the pods.
    pub check_at: Option<Time>,
    pub read_at: Option<Time>,
    /// While its pods soak, until when.
    pub soaks_until: Option<Time>,
    /// It has yet to end, and will have to soak first.
    pub must_soak: bool,
    /// It failed and was taken over, and the workload has since been up for long enough to count as well.
    pub has_stayed_up: bool,
}

impl Progress {
    pub fn of(record: &WorkloadRecord, observed: &Observed<'_>, mut terms: Terms<'_>) -> Option<Self> {
        let &Observed { workload, keyed, now, .. } = observed;
        let recorded = record.restart.as_ref();
        let mut restart =
            template::unrecorded(recorded, observed, terms.deadline).or_else(|| recorded.cloned())?;
        let remedy = remedy::find(&restart.method)?;
        if remedy.is_in_place() && restart.is_open() {
            terms.deadline = terms.deadline.max(RELOAD_DEADLINE);
        }
        if keyed {
            adopt_spelling(&mut restart, workload);
        }
        let standing = (remedy.follow)(&restart, observed);
        let redeployed =
            keyed && *restart.template.get_or_insert(workload.template.base) != workload.template.base;
        if redeployed {
            restart.pods = 0;
        }
        let is_stuck = restart.outcome == Some(Outcome::Stuck);
        let is_soaking = restart.is_running() && restart.up_since.is_some();
        let recovery = record.trouble.as_ref().map(|it| recovery_time(it, &restart, terms.deadline));
        terms.soak = terms.soak.max(recovery.filter(|_| is_stuck).unwrap_or_default());
        // An answer that came in the instant in which the pods were found to be up may show them before that.
        terms.checkup.take_if(|checkup| checkup.at <= restart.up_since.unwrap_or(restart.at));
        let reverts = if redeployed { 0 } else { record.reverts };
        let (ended, trouble, is_overdue, check_at, read_at, soaks_until, has_stayed_up) = Default::default();
        let mut this = Self {
            must_soak: false,
            is_aborted: false,
            restart,
            reverts,
            remedy,
            standing,
            ended,
            trouble,
            is_overdue,
            check_at,
            read_at,
            soaks_until,
            has_stayed_up,
        };
        match standing {
            Standing::Unseen { until } => this.check_at = Some(until),
            Standing::TakenOver(outcome) => this.taken_over(outcome, workload, now),
            // A remedy that leaves no mark on the workload cannot tell that the pods are now a deploy's.
            _ if redeployed && (is_stuck || is_soaking) => {
                this.taken_over(Outcome::Superseded, workload, now)
            }
            // With no pod left, nothing shows that the config is good.
            _ if workload.spec.replicas == 0 && (is_stuck || is_soaking) => {
                this.taken_over(Outcome::Superseded, workload, now)
            }
            _ if this.restart.is_open() => this.follow(&terms, record.trouble.as_ref(), workload, now),
            _ if keyed && !redeployed => this.watch_for_relapse(&terms, workload, now),
            _ => {}
        }
        if this.trouble.is_some() {
            (this.restart.up_since, this.soaks_until, this.read_at, this.check_at) = Default::default();
            this.ended = Some(Outcome::Stuck).filter(|_| !is_stuck);
        }
        this.restart.outcome = this.ended.or(this.restart.outcome);
        this.restart.failed |= this.restart.outcome == Some(Outcome::Stuck);
        this.restart.failed &= this.restart.outcome != Some(Outcome::Succeeded);
        this.must_soak = this.restart.is_open() && !terms.soak.is_zero();
        if let (Some(time), Some(Outcome::Superseded | Outcome::Reverted)) = (recovery, this.restart.outcome)
        {
            this.await_recovery(time, workload, now);
        }
        Some(this)
    }

    fn taken_over(&mut self, outcome: Outcome, workload: &Workload, now: Time) {
        // A restart that had succeeded keeps that outcome when a deploy follows it, but not when it is undone.
        self.ended = Some(outcome).filter(|_| self.restart.is_open() || outcome == Outcome::Reverted);
        (self.restart.patch, self.restart.up_since, self.restart.unlabelled) = Default::default();
        if outcome == Outcome::Reverted {
            self.reverts = reverts::count(&mut self.restart, self.reverts, workload, now);
        }
    }

    fn follow(
        &mut self,
        &Terms { no_doubt, deadline, soak, checkup, .. }: &Terms<'_>,
        known: Option<&Trouble>,
        workload: &Workload,
        now: Time,
    ) {
        let restart = &mut self.restart;
        let is_up = match self.standing {
            Standing::Done { .. } => true,
            standing => standing == Standing::RolledOut && no_doubt,
        };
        if is_up && soak.is_zero() {
            (restart.up_since, self.ended) = (Some(now), Some(Outcome::Succeeded));
            return;
        }
        // Pods that were read before it came up say nothing of how it has gone since.
        let checkup = checkup.filter(|_| !is_up || restart.up_since.is_some());
        restart.up_since = restart.up_since.or(is_up.then_some(now));
        let relapse = || checkup?.relapse(restart, restart.up_since?);
        self.trouble = checkup.and_then(|it| it.fatal(restart)).or_else(relapse);
        let status = &workload.status;
        self.is_aborted =
            status.aborted && restart.patch.as_ref().is_some_and(|it| status.observed >= it.generation);
        if self.is_aborted {
            // The new pods go with the abort, so what they have shown until now is all that will be known.
            let aborted = Trouble {
                since: now,
                pod: None,
                container: None,
                reason: Symptom::Aborted.to_string().into(),
            };
            let known = known.filter(|_| restart.outcome.is_some()).cloned();
            self.trouble = self.trouble.take().or(known).or(Some(aborted));
            return;
        }
        self.soaks_until = restart.up_since.map(|since| since + soak);
        if let Some((since, end)) = restart.up_since.zip(self.soaks_until).filter(|_| is_up) {
            if checkup.is_some_and(|it| it.at >= end) {
                (self.ended, self.soaks_until) = (Some(Outcome::Succeeded), None);
            } else {
                self.read_at = Some(health::next_read_in_soak(since, end, checkup));
            }
            return;
        }
        // Pods are replaced in place whatever step a rollout stands at.
        let by_steps = self.remedy.replacer == Replacer::NewTemplate;
        if workload.spec.paused || (by_steps && status.waiting.is_some()) {
            // It waits on purpose, for as long as that takes. Any pod that is up afterwards counts as progress.
            restart.progress = None;
            let may_fail =
                !workload.is_available() || (status.is_unpromoted() && status.has_unavailable_pods());
            self.read_at = (may_fail && restart.is_running()).then(|| health::next_read(restart.at, checkup));
            return;
        }
        let score = match self.standing {
            // No count in the status tells the replaced pods from the others.
            _ if self.remedy.replacer == Replacer::Controller || workload.id.kind.operated.is_some() => {
                1 + checkup.map_or(0, |it| it.replaced(restart))
            }
            Standing::Going { score } => score,
            _ => 0,
        };
        let (best, since) = restart.progress.get_or_insert((0, restart.at));
        if score > *best {
            (*best, *since) = (score, now);
        }
        let (since, due) = (*since, self.soaks_until.unwrap_or_default().max(*since) + deadline);
        if restart.outcome.is_none() || (restart.up_since.is_some() && now < due) {
            self.read_at = Some(health::next_read(since, checkup));
        }
        if restart.outcome.is_none() {
            self.check_at = Some(due);
        }
        self.is_overdue = restart.outcome.is_none() && due <= now && self.trouble.is_none();
        if self.is_overdue {
            let reason = Symptom::NoProgress.to_string().into();
            let unexplained = Trouble { since: now, pod: None, container: None, reason };
            self.trouble = checkup.and_then(|it| it.unready(restart)).or(Some(unexplained));
        } else if restart.outcome.is_some() && known.is_some_and(|it| it.pod.is_none()) {
            // The deadline passed while lull was down, or could not read the pods.
            self.trouble = self.trouble.take().or_else(|| checkup?.unready(restart));
        }
    }

    /// Follows a workload whose failed restart a deploy or an undo has taken over.
    fn await_recovery(&mut self, time: Duration, workload: &Workload, now: Time) {
        let up_since = &mut self.restart.up_since;
        *up_since = workload.has_rolled_out(workload.generation).then(|| up_since.unwrap_or(now));
        let end = up_since.map(|since| since + time);
        (self.has_stayed_up, self.check_at) =
            (end.is_some_and(|end| end <= now), end.filter(|end| *end > now));
    }

    /// An app with no readiness probe looks well until it crashes, by when its rollout has ended. So does one that
    /// passes its probe at first.
    fn watch_for_relapse(
        &mut self,
        &Terms { deadline, checkup, down_since, .. }: &Terms<'_>,
        workload: &Workload,
        now: Time,
    ) {
        let succeeded = self.restart.outcome == Some(Outcome::Succeeded);
        let recent = self.restart.up_since.filter(|since| succeeded && now < *since + deadline);
        if let Some(since) = recent.filter(|_| !workload.is_available()) {
            let stays_down = |it: &Checkup<'_>| down_since.is_some_and(|down| down + DOWN <= it.at);
            let unready = || checkup.filter(stays_down)?.relapse(&self.restart, since);
            self.trouble = checkup.and_then(|it| it.fatal(&self.restart)).or_else(unready);
            self.read_at = Some(health::next_read(since, checkup));
        }
    }

    /// Whether it can still account for a change: its pods may yet come up, or its marker is still in the template.
    pub fn is_in_effect(&self, workload: &Workload) -> bool {
        self.restart.is_open()
            || template::shows(&self.restart, workload)
            || matches!(self.standing, Standing::Unseen { .. })
    }

    /// Whether it is open, and only the pods can show its end.
    pub fn awaits_pods(&self) -> bool {
        self.restart.is_open() && self.remedy.replacer != Replacer::NewTemplate
    }

    /// The finding that its success amounts to, if it has just succeeded.
    pub fn proof(&self) -> Option<VerifiedFresh> {
        let Restart { seq, read_set_digest, .. } = self.restart;
        let proves =
            self.ended == Some(Outcome::Succeeded) && self.standing == Standing::Done { proves_fresh: true };
        (proves && seq > ChangeSeq::default()).then_some(VerifiedFresh { seq, read_set_digest })
    }

    /// The tools' reverts that still count. Under Helm only those in a row do, with no finished restart between them.
    pub fn reverts(&self, workload: &Workload) -> u32 {
        let has_held =
            self.ended == Some(Outcome::Succeeded) && self.remedy.replacer == Replacer::NewTemplate;
        if has_held && workload.is_only_helms() { 0 } else { self.reverts }
    }
}

/// A controller that writes the template back in its own spelling has made no deploy, so the restart goes on with that.
fn adopt_spelling(restart: &mut Restart, Workload { template, .. }: &Workload) {
    if restart.template.is_none_or(|base| base == template.base) {
        restart.canonical = template.canonical;
    } else if restart.canonical.is_some() && restart.canonical == template.canonical {
        restart.template = Some(template.base);
        restart.patch.iter_mut().for_each(|patch| patch.base = template.base);
    }
}

/// How long pods have to stay ready to end this trouble. With no readiness probe, a container in a crash loop is ready
/// for as long as it runs, so it has to outlast by far the time that it took to fail.
fn recovery_time(trouble: &Trouble, restart: &Restart, deadline: Duration) -> Duration {
    let time = trouble.since.since(restart.at).saturating_mul(2).min(deadline).max(AFTER_CRASH_LOOP);
    if trouble.is(Symptom::CrashLoopBackOff) { time } else { Duration::ZERO }
}
