//! One decision on one workload: debounce, stale pods, holds, restart. It runs from the top whenever anything
//! relevant changes, and stops at the first thing that it has to wait for.

mod deploys;
mod follow;
mod gates;
mod restart;
mod view;

use std::time::Duration;

use super::{
    Slots, deploy_cache::DeployCache, outbox::Outbox, rollout_queue::RolloutQueue, sources::SourceIndex,
    state::WorkloadState, watch_health::WatchHealth,
};
use crate::{
    model::{
        digest::Key,
        history::{ChangeSeq, History},
        hold::{Hold, Wait},
        id::{SourceId, SourceKind},
        ledger::{Held, Pending, VerifiedFresh},
        limits,
        notice::{Reason, list},
        settings::Settings,
        time::{Time, span},
    },
    policy::{
        eviction,
        overrides::{self, RestartPolicy},
        pacing::Burst,
        staleness::{self, StaleInterval, Verdict},
        subscription::{self, Sources, Subscription},
    },
    protocol::{Action, Resource},
};

/// Why a decision goes no further.
enum Stop {
    Wait(Wait),
    /// A request is on its way, and its answer starts the next decision.
    Asked,
    /// Every pod is fresh.
    Settled,
}

impl From<Wait> for Stop {
    fn from(wait: Wait) -> Self {
        Self::Wait(wait)
    }
}

/// What the controller has to keep of a decision.
#[derive(Default)]
pub(super) struct Conclusion {
    /// The sources that the workload follows, if that could be told.
    pub follows: Option<Vec<SourceId>>,
    pub wake: Option<Time>,
}

pub(super) struct Decision<'a> {
    pub settings: &'a Settings,
    pub key: &'a Key,
    pub watches: &'a WatchHealth,
    pub sources: &'a SourceIndex,
    pub others: &'a Slots,
    pub namespace: Option<&'a RestartPolicy>,
    pub has_detached: bool,
    pub replacing_job: bool,
    pub owners: &'a mut DeployCache,
    pub line: &'a mut RolloutQueue,
    pub out: &'a mut Outbox,
    pub slot: &'a mut WorkloadState,
    pub now: Time,
}

/// What the workload follows, and what in that could make a pod stale.
struct Case<'a> {
    subscriptions: &'a [Subscription<'a>],
    intervals: Vec<StaleInterval>,
    /// The serial of the latest change that ended one of the periods.
    latest: ChangeSeq,
}

impl Decision<'_> {
    pub fn make(mut self) -> Conclusion {
        if self.slot.work.as_ref().is_some_and(|work| work.call.is_some()) {
            return Conclusion::default();
        }
        if !self.sees_everything() {
            self.line.leave(self.slot.id());
            // However long this lasts, no write may rest on pods that were read before it.
            self.slot.work.iter_mut().for_each(|work| work.view = None);
            return Conclusion::default();
        }
        let WorkloadState { workload, interest, .. } = &*self.slot;
        let found = subscription::subscriptions(&workload.id, interest, &workload.template, self.sources);
        self.report_problems(found.as_ref().err().map(ToString::to_string));
        let subscriptions = found.unwrap_or_default();

        let deadline = self.follow(&subscriptions);
        let intervals = self.intervals(&subscriptions);
        let latest = intervals.iter().map(|period| period.seq).max().unwrap_or_default();
        let wake = match self.advance(&Case { subscriptions: &subscriptions, intervals, latest }) {
            Stop::Wait(wait) => self.hold(wait),
            Stop::Asked => None,
            Stop::Settled => {
                // Having found the pods fresh may be all that a restart was waiting for.
                self.follow(&subscriptions);
                self.settle();
                // When a deleted source returns, pods are judged on its past again, and a tie needs its evidence.
                let awaited = subscriptions.iter().any(|subscription| subscription.history.deleted);
                self.slot.record.template = awaited.then_some(self.slot.stamp);
                None
            }
        };
        let soon = self.now + Duration::from_millis(1);
        Conclusion {
            follows: Some(subscriptions.into_iter().map(|subscription| subscription.id).collect()),
            wake: wake.into_iter().chain(deadline).min().map(|wake| wake.max(soon)),
        }
    }

    /// Whether every watch that this workload depends on is current.
    fn sees_everything(&self) -> bool {
        let WorkloadState { workload, interest, .. } = &*self.slot;
        let (scope, namespace) = (&self.settings.scope, &workload.id.namespace);
        let is_current = |resource| self.watches.is_current(resource, namespace);
        let needs = |kind: &&SourceKind| {
            workload.template.references.iter().any(|reference| reference.kind == **kind)
                || interest.of(**kind).is_some_and(|interest| !interest.named.is_empty())
        };
        is_current(Resource::Workload(workload.id.kind))
            && (workload.spec.template_from.is_none() || self.slot.lender.is_some())
            && scope.sources.iter().filter(needs).all(|&kind| {
                is_current(Resource::Source(kind))
                    && (kind != SourceKind::SecretProviderClass || is_current(Resource::Mounts))
            })
    }

    fn report_problems(&mut self, limit: Option<String>) {
        let WorkloadState { workload, interest, .. } = &*self.slot;
        let mut problems: Vec<_> =
            interest.problems.iter().map(|text| (Reason::BadAnnotation, text.clone())).collect();
        problems.extend(
            limit.map(|text| (Reason::LimitExceeded, format!("This workload is over a limit: {text}"))),
        );
        if interest.is_opted_in() {
            let on_namespace = self.namespace.into_iter().flat_map(RestartPolicy::errors);
            problems.extend(on_namespace.map(|text| (Reason::BadAnnotation, text.clone())));
            for reference in &workload.template.references {
                let source = self.sources.find(&workload.id.sibling(reference.kind, reference.name.clone()));
                let on_source = source.into_iter().flat_map(|source| &source.annotations.problems);
                problems.extend(on_source.map(|text| {
                    (Reason::BadAnnotation, format!("On {} {}, {text}", reference.kind, reference.name))
                }));
            }
        }
        if workload.spec.paused && workload.annotations.get(&self.settings.keys.paused_at).is_some() {
            let name = workload.id.short();
            let text = format!(
                "Reloader paused this Deployment, and lull never writes spec.paused; run: kubectl rollout resume {name}"
            );
            problems.push((Reason::LeftPaused, text));
        }
        self.slot.tell_problems(self.out, problems);
    }

    fn intervals(&self, subscriptions: &[Subscription<'_>]) -> Vec<StaleInterval> {
        let verified_through = staleness::verified_through(
            self.slot.record.verified,
            subscriptions,
            self.slot.id().kind.pods.is_none(),
        );
        staleness::intervals(subscriptions, verified_through, self.settings)
    }

    fn advance(&mut self, case: &Case<'_>) -> Stop {
        if self.replacing_job {
            return Wait::new(Hold::Ledger, "the Job is deleted once its copy is safe in the ledger").into();
        }
        if case.intervals.is_empty() && !self.has_detached {
            self.keep_up(case.subscriptions);
            return Stop::Settled;
        }
        let since =
            case.intervals.iter().map(|period| period.until.latest).max().unwrap_or(self.now).min(self.now);
        let pending = Pending {
            since,
            stale_pods: None,
            causes: Vec::new(),
            held: None,
            paused_since: None,
            announced: None,
        };
        let pending = self.slot.record.pending.get_or_insert(pending);
        if pending.stale_pods.is_none() {
            pending.causes = staleness::causes(&case.intervals);
        }
        // The evidence for a tie must outlive this process.
        self.slot.record.template = Some(self.slot.stamp);
        match self.judge(case).and_then(|verdict| self.resolve(case, &verdict)) {
            Ok(()) => Stop::Asked,
            Err(stop) => stop,
        }
    }

    /// Gets as far as knowing which pods are stale.
    fn judge(&mut self, case: &Case<'_>) -> Result<Verdict, Stop> {
        let debounce = self.debounce(case);
        if let Some(wait) = self.slot.work().backoff.clone().filter(|wait| wait.until > Some(self.now)) {
            return Err(wait.into());
        }
        if !self.has_detached {
            debounce.clone()?;
            self.await_rollout(case)?;
        }
        let verdict = self.verdict(case)?;
        if let Some(step) =
            eviction::surplus(&self.slot.workload, &verdict, self.now).filter(|_| !self.settings.dry_run)
        {
            self.require_fresh_view()?;
            self.send(Action::Pod(step), None);
            return Err(Stop::Asked);
        }
        debounce?;
        Ok(verdict)
    }

    fn debounce(&mut self, case: &Case<'_>) -> Result<(), Wait> {
        let now = self.now;
        let quiet = self.slot.interest.overrides.debounce.unwrap_or(self.settings.debounce);
        let touching = case.subscriptions.iter().filter_map(|subscription| {
            subscription.history.changes.iter().rev().find(|change| subscription.is_touched_by(change))
        });
        let newest = touching.map(|change| change.seq).max().unwrap_or_default();
        let work = self.slot.work();
        if newest > work.noticed {
            work.noticed = newest;
            work.burst = Some(Burst { first: work.burst.map_or(now, |burst| burst.first), last: now });
        }
        match work.burst.map(|burst| burst.ends(quiet, self.settings.debounce_max)) {
            Some(end) if end > now => {
                Err(Wait::new(Hold::Debounce, format!("waiting for {} without a change", span(quiet)))
                    .until(end))
            }
            _ => Ok(()),
        }
    }

    /// Acts on a verdict.
    fn resolve(&mut self, case: &Case<'_>, verdict: &Verdict) -> Result<(), Stop> {
        let stale = verdict.stale().count();
        if let Some(pending) = &mut self.slot.record.pending {
            pending.stale_pods = Some(stale);
            if !verdict.intervals.is_empty() {
                pending.causes = staleness::causes(&verdict.intervals);
            }
        }
        let doubt = self.immutable_doubt(case, verdict);
        let workload = &self.slot.workload;
        // A suspended Job or CronJob reads the new config whenever it next runs.
        if stale > 0 && !(workload.id.kind.pods.is_none() && workload.spec.paused) {
            return self.restart(case, verdict);
        }
        self.slot.work().burst = None;
        if self.slot.view().is_none_or(|view| view.basis.seq < case.latest) {
            // These pods were read before the latest change, and others may have started since.
            self.slot.work().noticed = ChangeSeq(0);
            self.slot.work().view = None;
            self.debounce(case)?;
            return Err(self.inspect());
        }
        self.await_replacements(verdict)?;
        if let Some(wait) = doubt {
            self.finish_replacing(case.subscriptions);
            self.slot
                .record
                .pending
                .iter_mut()
                .for_each(|pending| pending.stale_pods = Some(verdict.fresh().count()));
            return Err(wait.into());
        }
        self.slot.record.verified = Some(self.clean_now(case.subscriptions));
        Err(Stop::Settled)
    }

    /// Moves the horizon past changes that do not matter, before a full history merges them with ones that once did.
    fn keep_up(&mut self, subscriptions: &[Subscription<'_>]) {
        let seq = self.slot.record.verified.map_or(ChangeSeq(0), |verified| verified.seq);
        let mut histories = subscriptions.iter().map(|subscription| subscription.history);
        let far_ahead = |history: &History| {
            history.changes.iter().nth_back(limits::CHANGES / 4).is_some_and(|change| change.seq > seq)
        };
        // A deleted source's past is not compared with anything until it returns.
        if histories.clone().any(far_ahead) && histories.all(|history| !history.deleted) {
            self.slot.record.verified = Some(self.clean_now(subscriptions));
        }
    }

    fn clean_now(&self, subscriptions: &[Subscription<'_>]) -> VerifiedFresh {
        let seq = self.sources.seq();
        VerifiedFresh { seq, read_set_digest: subscription::read_set_digest(subscriptions, seq) }
    }

    /// The kubelet keeps its copy of an immutable source while any pod on the node uses it, so after such a source is
    /// created again no pod can be called fresh, and no further restart would help.
    fn immutable_doubt(&mut self, case: &Case<'_>, verdict: &Verdict) -> Option<Wait> {
        let workload = &self.slot.workload;
        let has_pods =
            workload.id.kind.pods.is_some() && verdict.pods.iter().any(|judged| !judged.pod.terminating);
        let period = case.intervals.iter().find(|period| has_pods && period.lingers_for(workload))?;
        let SourceId { kind, name, .. } = &period.source;
        let detail = format!(
            "immutable {kind} {name} was created again with other data, and a node may go on serving the old; \
             give it a new name, or scale the workload to zero and back"
        );
        self.slot.tell_once(self.out, Reason::ImmutableSourceRecreated, period.seq, || {
            format!("New pods may be stale: {detail}")
        });
        Some(Wait::new(Hold::ImmutableSource, detail))
    }

    /// Records a wait, tells of it if it lasts, and returns when to decide again.
    fn hold(&mut self, wait: Wait) -> Option<Time> {
        let Wait { hold, detail, until } = wait;
        if hold != Hold::MaxConcurrent {
            self.line.leave(self.slot.id());
        }
        let work = self.slot.work();
        work.view.iter_mut().for_each(|view| view.spent = true);
        if hold.is_deploy() || hold == Hold::MissingSource {
            // What changes after this deserves a quiet period of its own.
            work.burst = None;
        }
        let pending = self.slot.record.pending.as_mut()?;
        let since =
            pending.held.as_ref().filter(|held| held.hold == hold).map_or(self.now, |held| held.since);
        let held = Some(Held { hold, detail: detail.clone(), since });
        let changes = list(&pending.causes);
        if std::mem::replace(&mut pending.held, held.clone()) != held {
            tracing::info!(workload = %self.slot.id(), %hold, %detail, %changes, "waiting");
        }
        let own_restart = self.slot.record.restart.as_ref().is_some_and(|restart| restart.is_open());
        let (reason, patience) = match hold {
            Hold::Rollout if !own_restart => (Reason::RolloutStuck, Some(self.progress_deadline())),
            Hold::DryRun => (Reason::RestartHeld, Some(Duration::ZERO)),
            Hold::Paused
            | Hold::BadAnnotation
            | Hold::Window
            | Hold::PausePeriod
            | Hold::MaxConcurrent
            | Hold::Ledger => (Reason::RestartHeld, Some(self.settings.hold_notice)),
            // The rest are brief, or have told of themselves.
            _ => (
                Reason::RestartHeld,
                Some(self.settings.hold_notice).filter(|_| hold.is_deploy() || hold.is_queue()),
            ),
        };
        let notice_at = patience.map(|patience| since + patience);
        if notice_at.is_some_and(|at| at <= self.now) {
            self.slot.tell_once(self.out, reason, (hold, &changes), || match reason {
                Reason::RolloutStuck => {
                    format!("Pods are still stale on {changes}, and their rollout is not moving: {detail}")
                }
                _ => format!("The restart for {changes} is held ({hold}): {detail}"),
            });
        }
        [until, notice_at.filter(|at| *at > self.now), self.view_expiry().filter(|at| *at > self.now)]
            .into_iter()
            .flatten()
            .min()
    }

    fn settle(&mut self) {
        self.line.leave(self.slot.id());
        let WorkloadState { workload, record, work, .. } = &mut *self.slot;
        if record.pending.take().is_some() {
            tracing::info!(workload = %workload.id, "all pods are fresh");
            let used = workload
                .annotations
                .get(overrides::APPROVED)
                .filter(|_| workload.id.kind.pods.is_some() && !self.settings.dry_run);
            if let Some(approval) = used {
                self.out.act(&workload.id, &workload.uid, Action::ClearApproval(approval.into()), self.now);
            }
        }
        *work = None;
        if let Some(restart) = record.restart.as_mut().filter(|restart| !restart.is_open()) {
            restart.progress = None;
        }
    }
}
