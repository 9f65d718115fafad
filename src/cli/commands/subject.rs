//! Makes a [`Report`]. The verdict comes from the workload's pods, by the controller's own `assess`; the ledger adds the
//! history and the hold. No I/O.

use super::freezable::Freezable;
use super::instance::Instance;
use super::report::{
    Approval, Changed, Counts, Failure, Holding, InPlacePlan, LastRestart, Moment, Plan, PodState, Report,
    Requested, State,
};
use crate::controller::holds::debounce::DEBOUNCE;
use crate::controller::holds::policy::APPROVAL;
use crate::model::{
    DeployOwner, Outcome, Pod, TemplateStamp, Time, Visited, Workload, WorkloadId, WorkloadRecord, span,
};
use crate::policy::assess::{Assessment, Facts, assess};
use crate::policy::health::Checkup;
use crate::policy::in_place::files::Files;
use crate::policy::interest::Interest;
use crate::policy::overrides::{NamespacePolicy, RestartPolicy};
use crate::policy::staleness::{Judged, Verdict};
use crate::policy::subscription::Subscription;
use crate::policy::{annotation, intervals, reads};

/// A workload as one instance sees it.
pub struct Subject<'a> {
    instance: &'a Instance,
    pub workload: Workload,
    pub interest: Interest,
    record: WorkloadRecord,
    pub pods: Option<Vec<Pod>>,
    pub namespace: NamespacePolicy,
}

impl<'a> Subject<'a> {
    /// `lender` is the Deployment whose template an Argo Rollout borrows.
    pub fn new(instance: &'a Instance, mut workload: Workload, lender: Option<Workload>) -> Self {
        lender.iter().for_each(|lender| workload.borrow_template(lender));
        let interest =
            Interest::of_workload(&workload, lender.as_ref().map(|it| &it.annotations), &instance.settings);
        let record = instance.ledger.workloads.get(&workload.id).filter(|record| record.uid == workload.uid);
        let record = record.cloned().unwrap_or_default();
        Self { instance, workload, interest, record, pods: None, namespace: NamespacePolicy::default() }
    }

    fn assess(&self, now: Time) -> Assessment<'a> {
        let Self { instance, workload, interest, record, pods, .. } = self;
        let stored = record.template.filter(|stamp| stamp.written == workload.template.written);
        let facts = Facts {
            settings: &instance.settings,
            keyed: false,
            workload,
            interest,
            stamp: stored.unwrap_or_else(|| TemplateStamp::of(workload, false)),
            record,
            pods: pods.as_deref().map(|pods| (pods, workload.status.observed)),
            checkup: pods
                .as_deref()
                .filter(|_| workload.status.observed >= workload.generation)
                .map(|pods| Checkup { pods, at: now }),
            down_since: None,
            has_detached: pods.iter().flatten().any(|pod| pod.detached.is_some() && !pod.terminating),
            versions_agree: record.versions_agree,
            now,
        };
        assess(&facts, &instance.ledger.sources)
    }

    /// Whether its pods have to be read: if it is watched, and `always` or if one of them could be stale or unknown.
    pub fn needs_pods(&self, always: bool, now: Time) -> bool {
        let assessment = self.assess(now);
        self.ignored(&assessment).is_none()
            && (always
                || assessment.has_doubt()
                || self.known_from(&assessment).is_some()
                || assessment.outlook.is_some()
                || self.record.unverified.is_some()
                || self.record.pending.is_some()
                || self.record.trouble.is_some())
    }

    /// The time before which a pod of it is unknown, unless it cannot have one that is so old.
    fn known_from(&self, assessment: &Assessment<'_>) -> Option<Time> {
        let published =
            self.instance.published.as_ref().and_then(|it| it.summary(&self.workload)?.known_from);
        assessment.unknown_before(&self.workload, &self.record).or(published.map(|at| at.0))
    }

    /// Why lull leaves it alone.
    fn ignored(&self, assessment: &Assessment<'_>) -> Option<String> {
        let (settings, kind) = (&self.instance.settings, self.workload.id.kind);
        let published = self.instance.published.as_ref();
        // Without the heartbeat nobody knows lull's flags, and a status is all that shows an opt-in.
        if published.is_some_and(|it| it.heartbeat.is_none() && it.summary(&self.workload).is_some()) {
            None
        } else if settings.webhook_only {
            Some("lull runs with --webhook-url, and so restarts nothing".into())
        } else if !settings.scope.workloads.contains(&kind) {
            Some(format!("lull's flags leave out every {kind}"))
        } else if let Some(exemption) = self.workload.exemption.filter(|_| !self.interest.is_opted_in()) {
            Some(exemption.to_string())
        } else if !self.interest.is_opted_in() {
            let auto = &settings.keys.auto;
            let flag = match (settings.auto_reload_all, kind.pods.is_none()) {
                (true, true) => format!(", and --auto-reload-all never covers a {kind}"),
                (true, false) => ", and its own value overrules --auto-reload-all".into(),
                _ => String::new(),
            };
            Some(format!("no annotation opts it in{flag}; set {auto}: \"true\" on it"))
        } else {
            assessment.over_limit.map(|limit| limit.to_string())
        }
    }

    pub fn report(&self, now: Time) -> Report {
        let (Self { workload, record, .. }, assessment) = (self, self.assess(now));
        let Instance { ledger, settings, .. } = self.instance;
        let base = Report {
            instance: Some(self.instance.to_string()),
            ignored: self.ignored(&assessment),
            problems: self
                .interest
                .problems
                .iter()
                .chain(&self.namespace.problems)
                .cloned()
                .chain(Files::problem(&self.interest, workload))
                .collect(),
            ..Report::blank(&workload.id)
        };
        if base.ignored.is_some() {
            return base;
        }
        let verdict = assessment.verdict.clone().unwrap_or_default();
        let pods = self.pod_states(&verdict, &assessment, now);
        let counts = self.counts(&pods);
        let ready = counts.is_none_or(|counts| {
            counts.ready >= counts.desired && workload.has_rolled_out(workload.generation)
        });
        let stale = verdict.stale().next().is_some()
            || pods.iter().any(|pod| pod.stale)
            || verdict.reports_due > Some(now);
        let covering =
            assessment.covering().map(|progress| &progress.restart).filter(|restart| restart.is_open());
        let soaks = assessment.progress.as_ref().is_some_and(|progress| progress.must_soak);
        let reloads = assessment.is_reloading();
        let is_settled = !stale && !soaks && !reloads && (ready || covering.is_none());
        let is_unverified =
            pods.iter().any(|pod| pod.unverified) && pods.iter().all(|pod| pod.unverified || !pod.stale);
        let state = match covering {
            _ if assessment.stuck().is_some() => State::Stuck,
            _ if is_unverified && (is_settled || reloads) => State::Unverified,
            _ if is_settled && pods.iter().any(|pod| pod.unknown) => State::Unknown,
            _ if is_settled => State::Fresh,
            None if stale => State::Stale,
            _ if reloads => State::Reloading,
            _ => State::Restarting,
        };
        let unsettled = !is_settled || state == State::Stuck;
        let pending = record.pending.as_ref().filter(|_| unsettled);
        let mut causes = intervals::causes(&verdict.intervals);
        if causes.is_empty() {
            let recorded = pending.map(|pending| &pending.causes).or(covering.map(|restart| &restart.causes));
            causes = recorded.cloned().unwrap_or_default();
        }
        causes.retain(|_| unsettled);
        let held = pending.and_then(|pending| pending.held.as_ref());
        let approval =
            pending.and_then(|pending| pending.announced).map(|token| token.to_string()).map(|change| {
                // During the debounce, the token is still that of the config before.
                let is_today_s = held.is_none_or(|held| *held.hold != *DEBOUNCE.name);
                Approval {
                    given: is_today_s && workload.annotations.get(annotation::APPROVED) == Some(&change),
                    change,
                }
            });
        Report {
            state,
            ready,
            counts,
            since: pending.map(|pending| pending.since).or(causes.first().map(|cause| cause.at)).map(Moment),
            hold: held.map(|held| Holding {
                name: held.hold.clone(),
                detail: held.detail.clone(),
                since: Moment(held.since),
            }),
            failure: assessment.trouble.clone().filter(|_| unsettled || !ready).map(Failure),
            request: assessment.request.filter(|request| !request.done && unsettled).map(|request| {
                Requested { at: Moment(request.token), begun: assessment.unserved_request().is_none() }
            }),
            decided_by: assessment.progress.as_ref().and_then(|it| it.check_at.max(it.soaks_until)),
            // The first pod of a reload has to stay ready for a while too.
            may_soak: self.may_soak(&assessment.subscriptions) || assessment.outlook.is_some(),
            repeats: state == State::Unverified && unsettled,
            changes: causes.iter().map(Changed::from).collect(),
            approval: approval.filter(|it| it.given || held.is_some_and(|held| *held.hold == *APPROVAL.name)),
            plan: Some(self.plan(&assessment, now)),
            last_restart: record.restart.as_ref().map(|restart| LastRestart {
                at: Moment(restart.at),
                strategy: restart.method.clone(),
                // The pods can show a failure a few seconds before lull reads them.
                outcome: restart.outcome.or((state == State::Stuck).then_some(Outcome::Stuck)),
            }),
            sources: reads::of(
                workload,
                &self.interest,
                &assessment.subscriptions,
                &ledger.sources,
                settings,
            ),
            pods,
            ..base
        }
    }

    fn may_soak(&self, followed: &[Subscription<'_>]) -> bool {
        let own = self.interest.overrides.soak.unwrap_or(self.instance.settings.soak);
        followed.iter().filter_map(|it| it.annotations.soak).chain([own]).any(|soak| !soak.is_zero())
    }

    fn pod_states(&self, verdict: &Verdict, assessment: &Assessment<'_>, now: Time) -> Vec<PodState> {
        let (workload, known_from) = (&self.workload, self.known_from(assessment));
        // A node may still serve an immutable source's former data, even to a new pod.
        let doubt = assessment.lingering(workload).is_some();
        let live =
            verdict.pods.iter().filter(|judged| !judged.pod.terminating && workload.id.kind.pods.is_some());
        let state = |Judged { pod, stale, proof, .. }: &Judged| {
            let todays = assessment.outlook.as_ref().and_then(|outlook| outlook.reloads.note(pod));
            let (stale, reloaded) =
                (*stale || doubt, todays.is_some_and(|note| note.visited == Visited::Proven));
            let known_from = if reloaded { known_from.min(assessment.known_from(true)) } else { known_from };
            let is_repeated = todays.is_some_and(|note| note.calls > 0 && !note.is_finished());
            PodState {
                name: pod.name.clone(),
                stale,
                unknown: !stale && known_from.is_some_and(|from| pod.may_have_started_before(from)),
                unverified: is_repeated
                    || (!stale && pod.note.as_ref().is_some_and(|note| note.is_unverified())),
                reloaded: reloaded && !stale,
                ready: pod.is_available(workload.spec.min_ready, now),
                current: pod.current,
                proof: proof.filter(|_| !doubt).map(|proof| proof.to_string()),
                created: Moment(pod.created),
            }
        };
        live.map(state).collect()
    }

    fn counts(&self, pods: &[PodState]) -> Option<Counts> {
        let Workload { id, spec, status, .. } = &self.workload;
        let (ready, total) = match self.pods {
            Some(_) => (pods.iter().filter(|pod| pod.ready).count(), pods.len()),
            None => (status.available as usize, status.total as usize),
        };
        let stale = pods.iter().filter(|pod| pod.stale).count();
        let unknown = pods.iter().filter(|pod| pod.unknown).count();
        (id.kind.pods.is_some()).then_some(Counts {
            desired: spec.replicas as usize,
            ready,
            stale,
            unknown,
            unverified: pods.iter().filter(|pod| pod.unverified).count(),
            total,
        })
    }

    fn in_place(&self, assessment: &Assessment<'_>) -> Option<InPlacePlan> {
        let outlook = assessment.outlook.as_ref()?;
        let (setting, mut pods) =
            (&outlook.files.setting, self.pods.iter().flatten().filter(|pod| pod.current));
        let obstacle = (outlook.obstacle.as_ref().map(|it| it.why.clone()))
            .or_else(|| setting.lacking_right(&self.instance.settings).map(Into::into))
            .or_else(|| pods.find_map(|pod| outlook.files.call(pod).err()));
        Some(InPlacePlan { how: setting.how.to_string(), proof: outlook.proves, obstacle })
    }

    fn plan(&self, assessment: &Assessment<'_>, now: Time) -> Plan {
        let choice = assessment.restart;
        let Self { instance, workload, interest: Interest { overrides, .. }, .. } = self;
        let RestartPolicy { mode, window } = overrides.policy.or(&self.namespace.restarts);
        let soak = overrides.soak.unwrap_or(instance.settings.soak);
        let of_namespace =
            Freezable::Namespace(workload.id.namespace.clone()).frozen(&self.namespace.freeze, now);
        Plan {
            strategy: choice.remedy.name.into(),
            why: choice.why.into(),
            evicts_by_name: choice.evicts_by_name(),
            in_place: self.in_place(assessment),
            mode: mode.and_then(Result::ok),
            window: window.and_then(Result::ok).map(|window| window.to_string()),
            after: overrides.after.iter().map(WorkloadId::short).collect(),
            soak: (!soak.is_zero() && workload.id.kind.pods.is_some()).then(|| span(soak)),
            canary: overrides.canary,
            freezes: instance.frozen(now).into_iter().chain(of_namespace).collect(),
            deployed_by: workload.provenance.owners.iter().map(DeployOwner::to_string).collect(),
            tool: workload.provenance.last_write.map(|write| write.tool.into()),
        }
    }
}
