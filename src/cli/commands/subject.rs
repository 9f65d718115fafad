//! Makes a [`Report`]. The verdict comes from the workload's pods, by the controller's own policy; the ledger adds the
//! history and the hold. No I/O.

use std::collections::BTreeSet;

use super::{
    instance::Instance,
    report::{Approval, Changed, Counts, Holding, LastRestart, Moment, Plan, PodState, Read, Report, State},
};
use crate::{
    model::{
        Name,
        history::{Change, ChangeSeq, Presence},
        hold::Hold,
        id::{SourceKind, WorkloadId},
        ledger::{Outcome, WorkloadRecord},
        notice::list,
        owner::DeployOwner,
        pod::Pod,
        source::SourceAnnotations,
        time::Time,
        workload::{Reference, TemplateStamp, Use, Workload},
    },
    policy::{
        interest::Interest,
        method,
        overrides::{self, RestartPolicy},
        staleness::{self, Evidence, StaleInterval, Verdict},
        subscription::{self, Sources, Subscription, TooManySources},
    },
};

/// How many of a source's latest changes are shown.
const CHANGES: usize = 3;

/// A workload as one instance sees it.
pub struct Subject<'a> {
    instance: &'a Instance,
    pub workload: Workload,
    interest: Interest,
    record: Option<&'a WorkloadRecord>,
    subscriptions: Result<Vec<Subscription<'a>>, TooManySources>,
    intervals: Vec<StaleInterval>,
    pub pods: Option<Vec<Pod>>,
    pub namespace: RestartPolicy,
}

impl<'a> Subject<'a> {
    /// `lender` is the Deployment whose template an Argo Rollout borrows.
    pub fn new(instance: &'a Instance, mut workload: Workload, lender: Option<Workload>) -> Self {
        let Instance { settings, ledger, .. } = instance;
        lender.iter().for_each(|lender| workload.borrow_template(lender));
        let interest =
            Interest::of_workload(&workload, lender.as_ref().map(|lender| &lender.annotations), settings);
        let Workload { id, template, .. } = &workload;
        let record = ledger.workloads.get(id).filter(|record| record.uid == workload.uid);
        let subscriptions = subscription::subscriptions(id, &interest, template, &ledger.sources);
        let followed = subscriptions.as_deref().unwrap_or_default();
        let verified_through = staleness::verified_through(
            record.and_then(|record| record.verified),
            followed,
            id.kind.pods.is_none(),
        );
        let intervals = staleness::intervals(followed, verified_through, settings);
        Self {
            instance,
            workload,
            interest,
            record,
            subscriptions,
            intervals,
            pods: None,
            namespace: RestartPolicy::default(),
        }
    }

    /// Why lull leaves it alone.
    pub fn ignored(&self) -> Option<String> {
        let (settings, kind) = (&self.instance.settings, self.workload.id.kind);
        if settings.webhook_only {
            Some("lull runs with --webhook-url, and so restarts nothing".into())
        } else if !settings.scope.workloads.contains(&kind) {
            Some(format!("lull's flags leave out every {kind}"))
        } else if let Some(exemption) = self.workload.exemption {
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
            self.subscriptions.as_ref().err().map(ToString::to_string)
        }
    }

    /// If not, its pods need not be read.
    pub fn may_be_stale(&self) -> bool {
        !self.intervals.is_empty() || self.record.is_some_and(|record| record.pending.is_some())
    }

    pub fn report(&self, now: Time) -> Report {
        let Self { workload, record, .. } = self;
        let base = Report {
            instance: Some(self.instance.to_string()),
            ignored: self.ignored(),
            problems: self.interest.problems.iter().chain(self.namespace.errors()).cloned().collect(),
            ..Report::blank(&workload.id)
        };
        if base.ignored.is_some() {
            return base;
        }
        let verdict = self.verdict();
        let pods = self.pod_states(&verdict, now);
        let counts = self.counts(&pods);
        let ready = counts.is_none_or(|counts| {
            counts.ready >= counts.desired && workload.has_rolled_out(workload.generation)
        });
        let stale = counts
            .map_or_else(|| verdict.stale().count() > 0 && !workload.spec.paused, |counts| counts.stale > 0);
        let restart = record.and_then(|record| record.restart.as_ref());
        let covering = restart.filter(|restart| restart.is_open() && restart.seq >= self.latest());
        let state = match covering.map(|restart| restart.outcome) {
            _ if !stale && (ready || covering.is_none()) => State::Fresh,
            Some(Some(Outcome::Stuck)) => State::Stuck,
            Some(_) => State::Restarting,
            None => State::Stale,
        };
        let unsettled = state != State::Fresh;
        let pending = record.and_then(|record| record.pending.as_ref()).filter(|_| unsettled);
        let mut causes = staleness::causes(&verdict.intervals);
        if causes.is_empty() {
            let recorded = pending.map(|pending| &pending.causes).or(covering.map(|restart| &restart.causes));
            causes = recorded.cloned().unwrap_or_default();
        }
        causes.retain(|_| unsettled);
        let held = pending.and_then(|pending| pending.held.as_ref());
        let approval =
            pending.and_then(|pending| pending.announced).map(|token| token.to_string()).map(|change| {
                // During the debounce, the token is still that of the config before.
                let is_today_s = held.is_none_or(|held| held.hold != Hold::Debounce);
                Approval {
                    given: is_today_s && workload.annotations.get(overrides::APPROVED) == Some(&change),
                    change,
                }
            });
        Report {
            state,
            ready,
            counts,
            since: pending.map(|pending| pending.since).or(causes.first().map(|cause| cause.at)).map(Moment),
            hold: held.map(|held| Holding {
                name: held.hold,
                detail: held.detail.clone(),
                since: Moment(held.since),
            }),
            changes: causes.iter().map(Changed::from).collect(),
            approval: approval.filter(|it| it.given || held.is_some_and(|held| held.hold == Hold::Approval)),
            plan: Some(self.plan()),
            last_restart: restart.map(|restart| LastRestart {
                at: Moment(restart.at),
                strategy: restart.method,
                outcome: restart.outcome,
            }),
            sources: self.sources(),
            pods,
            ..base
        }
    }

    /// The serial of the latest change that could make a pod stale.
    fn latest(&self) -> ChangeSeq {
        self.intervals.iter().map(|interval| interval.seq).max().unwrap_or_default()
    }

    fn verdict(&self) -> Verdict {
        let Self { workload, record, .. } = self;
        let (template, batch) = (&workload.template, workload.id.kind.pods.is_none());
        let written = if batch { workload.created } else { template.written };
        let unrecorded = TemplateStamp { written, version: workload.sequence(), ..TemplateStamp::default() };
        let stamp = record.and_then(|record| record.template).filter(|stamp| stamp.written == written);
        // Without the key a marker cannot be checked, but the ledger says which changes it was written for.
        let for_today = record.and_then(|record| record.restart.as_ref()).is_some_and(|restart| {
            restart.seq >= self.latest()
                && restart.patch.as_ref().is_some_and(|patch| template.markers.contains(&patch.marker))
        });
        let evidence = Evidence {
            template: stamp.unwrap_or(unrecorded),
            writer: template.writer.filter(|_| template.written == written),
            marked: template.marked.filter(|_| for_today),
            versions_agree: true,
        };
        let own = batch.then(|| vec![staleness::batch_pod(workload, &evidence.template)]);
        Verdict::judge(
            own.as_deref().or(self.pods.as_deref()).unwrap_or_default(),
            &self.intervals,
            &evidence,
        )
    }

    fn pod_states(&self, verdict: &Verdict, now: Time) -> Vec<PodState> {
        let workload = &self.workload;
        // A node may still serve an immutable source's former data, even to a new pod.
        let doubt = self.intervals.iter().any(|interval| interval.lingers_for(workload));
        let live =
            verdict.pods.iter().filter(|judged| !judged.pod.terminating && workload.id.kind.pods.is_some());
        live.map(|judged| PodState {
            name: judged.pod.name.clone(),
            stale: judged.stale || doubt,
            ready: judged.pod.is_available(workload.spec.min_ready, now),
            current: judged.pod.current,
            created: Moment(judged.pod.created),
        })
        .collect()
    }

    fn counts(&self, pods: &[PodState]) -> Option<Counts> {
        let Workload { id, spec, status, .. } = &self.workload;
        let (ready, total) = match self.pods {
            Some(_) => (pods.iter().filter(|pod| pod.ready).count(), pods.len()),
            None => (status.available as usize, status.total as usize),
        };
        let stale = pods.iter().filter(|pod| pod.stale).count();
        (id.kind.pods.is_some()).then_some(Counts { desired: spec.replicas as usize, ready, stale, total })
    }

    fn plan(&self) -> Plan {
        let Self { workload, interest: Interest { overrides, .. }, .. } = self;
        let reverts = self.record.map_or(0, |record| record.reverts);
        let choice = method::choose(workload, overrides, &self.instance.settings, reverts);
        let RestartPolicy { mode, window } = overrides.policy.or(&self.namespace);
        Plan {
            strategy: choice.method,
            why: choice.why,
            mode: mode.and_then(Result::ok),
            window: window.and_then(Result::ok).map(|window| window.to_string()),
            after: overrides.after.iter().map(WorkloadId::short).collect(),
            deployed_by: workload.provenance.owners.iter().map(DeployOwner::to_string).collect(),
            tool: workload.provenance.last_write.map(|write| write.tool.into()),
        }
    }

    fn sources(&self) -> Vec<Read> {
        let followed = self.subscriptions.as_deref().unwrap_or_default();
        let is_followed = |reference: &&Reference| {
            followed.iter().any(|it| (it.id.kind, &it.id.name) == (reference.kind, &reference.name))
        };
        let others = self.workload.template.references.iter().filter(|reference| !is_followed(reference));
        followed.iter().map(|it| self.followed(it)).chain(others.map(|it| self.unfollowed(it))).collect()
    }

    fn followed(&self, subscription: &Subscription<'_>) -> Read {
        let Subscription { id, history, annotations, uses, .. } = subscription;
        let notes = [
            history.deleted.then(|| "deleted".into()),
            (annotations.staged || self.instance.settings.staged).then(|| "staged".into()),
            (!annotations.ignore_keys.is_empty())
                .then(|| format!("ignores {}", annotations.ignore_keys.join(", "))),
        ];
        let changed = |change: &Change| {
            let keys = change.before.iter().map(|(key, _)| key);
            let keys = keys.filter(|key| uses.iter().any(|usage| subscription.reads(usage, key)));
            let keys: Vec<_> = keys.cloned().collect();
            let summary = match change.was {
                _ if !keys.is_empty() => format!("changed {}", list(&keys)),
                Presence::Absent | Presence::Unseen => "created".into(),
                Presence::Present if !change.at.missed || change.writer.is_none() => "deleted".into(),
                _ => "written while lull was not watching".into(),
            };
            Changed {
                source: id.short(),
                keys,
                at: Moment(change.at.latest),
                writer: change.writer.clone(),
                summary,
            }
        };
        let mut touching: Vec<_> =
            history.changes.iter().filter(|it| subscription.is_touched_by(it)).collect();
        // A change that lull missed is stored as several steps, of which the first has the keys.
        touching.dedup_by_key(|change| change.seq);
        Read {
            source: id.short(),
            keys: keys_of(uses),
            followed: true,
            notes: notes.into_iter().flatten().collect(),
            history: touching.into_iter().rev().take(CHANGES).map(changed).collect(),
        }
    }

    /// The ledger holds only sources that some workload follows, so the reason is not always known.
    fn unfollowed(&self, reference: &Reference) -> Read {
        let Instance { settings, ledger, .. } = self.instance;
        let (id, keys) = (self.workload.id.sibling(reference.kind, reference.name.clone()), &settings.keys);
        let known = ledger.sources.find(&id).map(|record| &record.annotations);
        let annotations = |matched| SourceAnnotations { matched, ..SourceAnnotations::default() };
        let interest = self.interest.of(id.kind);
        let follows =
            |matched| interest.is_some_and(|it| it.follows(&id.name, &annotations(matched)).is_some());
        let why = if !settings.scope.sources.contains(&id.kind) {
            format!("lull's flags leave out every {}", id.kind)
        } else if !follows(true) {
            "the workload's annotations leave it out".into()
        } else if known.is_some_and(|annotations| annotations.ignored) {
            format!("it has {}", keys.ignore)
        } else if !follows(false) {
            format!("it lacks {}", keys.matched)
        } else if id.kind == SourceKind::SecretProviderClass {
            "no pod has mounted it".into()
        } else {
            format!("it is missing, outside lull's selector, or has {}", keys.ignore)
        };
        Read {
            source: id.short(),
            keys: keys_of(&reference.uses),
            followed: false,
            notes: vec![why],
            history: Vec::new(),
        }
    }
}

fn keys_of(uses: &[Use]) -> Option<Vec<Name>> {
    let keys: BTreeSet<_> = uses.iter().flat_map(|usage| usage.keys.iter().cloned()).collect();
    uses.iter().all(|usage| !usage.all).then(|| keys.into_iter().collect())
}
