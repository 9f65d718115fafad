//! What one instance has published in a tenant's namespaces, and how that completes a report. No I/O.

use std::collections::BTreeMap;
use std::time::Duration;

use super::report::{Failure, Report, State};
use crate::controller::holds::sources::IMMUTABLE;
use crate::model::{
    ConfigStatus, Failed, Freshness, Heartbeat, Lag, Name, Summary, Time, Trouble, Workload, WorkloadKind,
};

/// A workload that is older than this should have its status.
const NEW: Duration = Duration::from_secs(30);

pub struct Published {
    /// It was read before the statuses, so they are at least as new as it says.
    pub heartbeat: Option<Heartbeat>,
    /// By the workload's UID.
    pub statuses: BTreeMap<Name, ConfigStatus>,
}

impl Published {
    pub fn summary(&self, workload: &Workload) -> Option<&Summary> {
        self.statuses.get(&workload.uid).map(|it| &it.status)
    }

    /// Whether some workload of this kind has a status.
    pub fn has(&self, kind: WorkloadKind) -> bool {
        self.statuses.values().any(|it| *it.spec.kind == *kind.name)
    }

    /// Why the status of a workload that lull watches proves nothing at present.
    fn lag(&self, workload: &Workload, now: Time) -> Option<Lag> {
        match self.statuses.get(&workload.uid) {
            Some(status) => {
                self.heartbeat.as_ref().map_or(Some(Lag::Behind), |beat| beat.lag_of(&status.spec))
            }
            None if now.since(workload.created) < NEW => Some(Lag::Updating),
            None => Some(Lag::Behind),
        }
    }

    /// Whether the workload's pods are worth reading.
    pub fn is_unsettled(&self, workload: &Workload, now: Time) -> bool {
        self.summary(workload).is_some_and(|it| it.state != Freshness::Fresh || it.failure.is_some())
            || self.lag(workload, now) == Some(Lag::Changing)
    }

    /// Takes a report that was made with no history, and so has only what the workload and its pods show.
    pub fn complete(&self, mut report: Report, workload: &Workload, now: Time) -> Report {
        if report.ignored.is_some() {
            return report;
        }
        let lag = self.lag(workload, now);
        let Some(mut summary) = self.summary(workload).cloned() else {
            return Report { state: State::Unknown, lag, sources: Vec::new(), pods: Vec::new(), ..report };
        };
        // Someone has corrected the config and removed the pod by hand. lull learns of that when the next is ready.
        let is_retried = |failed: &Failed| {
            let is_gone = |name: &Name| report.pods.iter().all(|pod| pod.name != *name);
            failed.config_changed && failed.pod.as_ref().is_some_and(is_gone)
        };
        let state = match summary.state {
            Freshness::Ignored => {
                let why = summary.conditions.first().map(|it| it.message.clone()).unwrap_or_default();
                return Report { instance: report.instance, ..Report::ignored(&workload.id, why) };
            }
            // The status is from before a change, so it says nothing of the pods.
            Freshness::Fresh | Freshness::Unverified | Freshness::Stuck if lag == Some(Lag::Changing) => {
                summary.stale_until = None;
                report.pods.iter_mut().for_each(|pod| pod.stale = true);
                State::Stale
            }
            Freshness::Fresh | Freshness::Unverified => report.state,
            Freshness::Reloading => State::Reloading,
            Freshness::Stale => State::Stale,
            Freshness::Stuck if !summary.failure.as_ref().is_some_and(is_retried) => State::Stuck,
            Freshness::Restarting | Freshness::Stuck => State::Restarting,
        };
        let lingers = summary.hold.as_ref().is_some_and(|hold| *hold.name == *IMMUTABLE.name);
        for pod in &mut report.pods {
            pod.stale |= lingers || Some(pod.created) <= summary.stale_until;
            pod.unknown &= !pod.stale;
        }
        if let Some(counts) = &mut report.counts {
            counts.stale = report.pods.iter().filter(|pod| pod.stale).count();
            counts.unknown = report.pods.iter().filter(|pod| pod.unknown).count();
        }
        if let Some(plan) = &mut report.plan {
            (plan.strategy, plan.why) = (summary.strategy, summary.strategy_reason);
        }
        // The deadline moves with each pod, so it is not published. A lull that runs will give its verdict.
        let will_be_decided = matches!(state, State::Restarting | State::Reloading)
            && summary.hold.is_none()
            && !(workload.spec.paused || workload.status.waiting.is_some());
        let failure = summary.failure.filter(|_| summary.state != Freshness::Fresh || !report.ready);
        Report {
            state,
            lag: lag.filter(|lag| *lag != Lag::Changing),
            since: summary.since,
            hold: summary.hold,
            failure: failure.map(|Failed { since, pod, container, reason, .. }| {
                Failure(Trouble { since: since.0, pod, container, reason })
            }),
            request: summary.request.or(report.request),
            decided_by: self.heartbeat.as_ref().map(|beat| beat.through).filter(|_| will_be_decided),
            may_soak: false,
            changes: summary.changes,
            last_restart: summary.last_restart,
            sources: summary.sources,
            ..report
        }
    }
}
