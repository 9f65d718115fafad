//! What a workload's ConfigStatus should say now, and how soon.

use std::time::Duration;

use super::Controller;
use super::holds::debounce::DEBOUNCE;
use super::holds::policy::APPROVAL;
use super::holds::sources::KUBELET;
use super::holds::{self, deploys};
use super::state::WorkloadState;
use crate::model::{
    Changed, Condition, ConfigStatus, Failed, Freshness, Held, Holding, LastRestart, Moment, NamespaceId,
    RELOAD, ROLLOUT, Requested, Restart, StatusSpec, Summary, Time, Trouble, WaitsFor, WorkloadId, list,
};
use crate::policy::assess::{Assessment, assess};
use crate::policy::intervals::StaleInterval;
use crate::policy::reads;
use crate::protocol::Resource;

/// Any restart meets holds that pass by themselves, such as the two seconds after a Helm upgrade.
const BRIEF: Duration = Duration::from_secs(5);
/// The most keys that are listed for one change. Its summary counts the rest.
const KEYS_LISTED: usize = 8;

pub(super) enum Wanted {
    /// The workload is gone, or has not opted in.
    Nothing,
    /// A watch that it depends on is down.
    OutOfSight,
    Status(Box<ConfigStatus>, Timing),
}

/// When a status that is news may be written.
#[derive(Clone, Copy)]
pub(super) enum Timing {
    From(Time),
    /// The restart is expected before a write would be of use to anyone.
    IfItLasts,
}

impl Controller {
    pub(super) fn wanted_status(&self, id: &WorkloadId, now: Time) -> Wanted {
        let Some(state) = self.scheduler.workloads.get(id) else {
            let is_unlisted = self.watches.is_down(Resource::Workload(id.kind), &id.namespace);
            return if is_unlisted { Wanted::OutOfSight } else { Wanted::Nothing };
        };
        // The opt-in may be on pods that have yet to be read.
        if !state.interest.is_opted_in() && !state.awaits_survey() {
            return Wanted::Nothing;
        }
        if !self.sees_everything(state) || state.awaits_survey() {
            return Wanted::OutOfSight;
        }
        let assessment = assess(&self.facts(state, now), &self.sources);
        let mut status = summary(state, &assessment);
        let (workload, followed) = (&state.workload, &assessment.subscriptions);
        status.sources = reads::of(workload, &state.interest, followed, &self.sources, &self.settings);
        status.sources.iter_mut().flat_map(|it| &mut it.history).for_each(|it| it.keys.truncate(KEYS_LISTED));
        status.conditions = conditions(&status, state, &assessment, now);
        let quiet = state.interest.overrides.debounce.unwrap_or(self.settings.debounce);
        let timing = match status.hold.as_ref().map(|held| (holds::find(&held.name), held.since.0)) {
            _ if status.state == Freshness::Stuck => Timing::From(now),
            Some((Some(hold), _)) if *hold == DEBOUNCE && quiet < self.settings.hold_notice => {
                Timing::IfItLasts
            }
            Some((Some(hold), _)) if hold.waits_for == WaitsFor::Annotation => Timing::From(now),
            Some((_, since)) => Timing::From(since + BRIEF),
            None if status.state == Freshness::Stale => Timing::IfItLasts,
            None => Timing::From(now),
        };
        let spec = StatusSpec {
            kind: id.kind.name.into(),
            name: id.name.clone(),
            uid: workload.uid.clone(),
            namespace_id: NamespaceId::of(&self.key, &id.namespace),
        };
        Wanted::Status(Box::new(ConfigStatus { spec, status }), timing)
    }
}

fn summary(state: &WorkloadState, assessment: &Assessment<'_>) -> Summary {
    let WorkloadState { workload, record, .. } = state;
    let restart = assessment.progress.as_ref().map(|progress| &progress.restart);
    let is_covered = assessment.covering().is_some_and(|progress| progress.restart.is_open());
    let freshness = match () {
        () if assessment.over_limit.is_some() => Freshness::Ignored,
        () if assessment.stuck().is_some() => Freshness::Stuck,
        () if assessment.has_doubt() && !is_covered => Freshness::Stale,
        () if assessment.is_reloading() => Freshness::Reloading,
        () if restart.is_some_and(Restart::is_open) => Freshness::Restarting,
        () if record.is_unverified(workload.template.digest) => Freshness::Unverified,
        () => Freshness::Fresh,
    };
    let changes = || assessment.subscriptions.iter().filter_map(|it| it.latest_change());
    let settled = Summary {
        state: freshness,
        last_restart: restart.map(|it| LastRestart {
            at: Moment(it.at),
            strategy: it.method.clone(),
            outcome: it.outcome,
        }),
        failure: assessment.trouble.clone().map(|Trouble { since, pod, container, reason }| Failed {
            since: Moment(since),
            pod,
            container,
            reason,
            config_changed: changes().any(|change| restart.is_some_and(|it| change.seq > it.seq)),
        }),
        strategy: assessment.restart.remedy.name.into(),
        strategy_reason: assessment.restart.why.into(),
        last_change: changes().map(|change| Moment(change.at())).max(),
        known_from: assessment.unknown_before(workload, record).map(Moment),
        ..Summary::default()
    };
    if matches!(freshness, Freshness::Fresh | Freshness::Unverified | Freshness::Ignored) {
        return settled;
    }
    let pending = record.pending.as_ref();
    let causes = pending.map(|it| &it.causes).filter(|it| !it.is_empty()).or(restart.map(|it| &it.causes));
    // A restart under way goes through these again and again, and each would cost a write.
    let is_routine = |held: &&Held| {
        freshness != Freshness::Stale && [ROLLOUT.name, RELOAD.name, DEBOUNCE.name].contains(&&*held.hold)
    };
    let ends = assessment.intervals.iter().map(StaleInterval::end);
    Summary {
        hold: state.held().filter(|held| !is_routine(held)).map(|held| holding(held, state)),
        since: pending.map(|it| it.since).or(restart.map(|it| it.at)).map(Moment),
        changes: causes.into_iter().flatten().map(Changed::from).collect(),
        request: assessment.request.filter(|request| !request.done).map(|request| Requested {
            at: Moment(request.token),
            begun: assessment.unserved_request().is_none(),
        }),
        stale_until: ends.chain(assessment.requested()).max().map(Moment),
        ..settled
    }
}

/// An approval's token is a digest of the config, and a deploy tool's object is often in another namespace.
fn holding(held: &Held, state: &WorkloadState) -> Holding {
    let detail = match () {
        () if state.is_held_by(&[&APPROVAL]) => "its Event ApprovalNeeded says what to approve",
        () if state.is_held_by(deploys::HOLDS) => "a deploy may be under way",
        () if state.is_held_by(&[&ROLLOUT]) => "its pods are being replaced",
        () => &held.detail,
    };
    Holding { name: held.hold.clone(), detail: detail.into(), since: Moment(held.since) }
}

/// The three conditions by which kstatus, and so Flux and Helm 4, judge any object.
fn conditions(
    status: &Summary,
    state: &WorkloadState,
    assessment: &Assessment<'_>,
    now: Time,
) -> Vec<Condition> {
    let changes = list(&Vec::from_iter(status.changes.iter().map(|change| &change.summary)));
    let cause = if changes.is_empty() { String::new() } else { format!(" for {changes}") };
    let hold = status.hold.as_ref().map(|it| format!("; {}: {}", it.name, it.detail)).unwrap_or_default();
    let message = match status.state {
        Freshness::Fresh => match status.known_from {
            Some(from) => format!("No pod is on old config, unless it started before {}", from.0),
            None => "No pod is on old config".into(),
        },
        Freshness::Unverified => {
            "Every pod was reloaded in place, some without proof of the new files".into()
        }
        Freshness::Reloading => format!("The {} is reloading in place{cause}{hold}", state.id().kind),
        Freshness::Stale if state.is_held_by(&[&KUBELET]) => format!("A restart may be due{cause}{hold}"),
        Freshness::Stale => format!("A restart is due{cause}{hold}"),
        Freshness::Restarting => format!("The {} is restarting{cause}{hold}", state.id().kind),
        Freshness::Stuck => {
            let trouble = assessment.trouble.as_ref().map(|it| format!(": {it}")).unwrap_or_default();
            format!("The restart{cause} has failed{trouble}")
        }
        Freshness::Ignored => assessment.over_limit.map(|limit| limit.to_string()).unwrap_or_default(),
    };
    let condition = |name: &str, states: &[Freshness]| {
        let holds = states.contains(&status.state);
        Condition {
            r#type: name.into(),
            status: if holds { "True" } else { "False" }.into(),
            reason: status.state.to_string(),
            message: if holds || name == "Ready" { message.clone() } else { String::new() },
            last_transition_time: Moment(now),
        }
    };
    vec![
        condition("Ready", &[Freshness::Fresh, Freshness::Unverified]),
        condition("Reconciling", &[Freshness::Stale, Freshness::Restarting, Freshness::Reloading]),
        condition("Stalled", &[Freshness::Stuck, Freshness::Ignored]),
    ]
}
