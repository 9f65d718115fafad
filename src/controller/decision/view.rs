//! When a workload's pods are read, and what the rule says of them.

use std::time::Duration;

use super::{Case, Decision, Stop};
use crate::{
    controller::state::{Basis, Call, View, WorkloadState},
    model::{
        hold::{Hold, Wait},
        pod::Pod,
        settings::Method,
        time::Time,
    },
    policy::{
        method,
        staleness::{self, Evidence, Verdict},
        subscription,
    },
    protocol::Output,
};

/// How many generations back a marker is recognised. Each scaling since the patch adds one.
const MARKER_REACH: i64 = 16;
/// A status can claim any number of pods, and a verdict holds an entry for each.
const MOST_PRESUMED: u32 = 5_000;

impl Decision<'_> {
    fn basis(&self) -> Basis {
        let WorkloadState { workload, stamp, .. } = &*self.slot;
        Basis {
            seq: self.sources.seq(),
            stamp: *stamp,
            status: workload.status.clone(),
            generation: workload.generation,
        }
    }

    fn method(&self) -> Method {
        let WorkloadState { workload, interest, record, .. } = &*self.slot;
        method::choose(workload, &interest.overrides, self.settings, record.reverts).method
    }

    /// Asks for the pods.
    pub(super) fn inspect(&mut self) -> Stop {
        let (WorkloadState { workload, lender, .. }, basis) = (&*self.slot, self.basis());
        let written = lender
            .as_ref()
            .filter(|_| !self.slot.interest.overrides.restart_in_place)
            .map_or(&workload.id, |lender| &lender.id);
        // A write to a pod has no precondition on the template, of which lull's copy may be old.
        let reread =
            self.method() == Method::Evict || self.slot.work.as_ref().is_some_and(|work| work.reread);
        let reread = reread.then(|| written.clone());
        let ticket = self.out.ticket();
        self.out.push(Output::Inspect { ticket, workload: Box::new(workload.clone()), reread });
        self.slot.work().call = Some((ticket, Call::Inspect(basis)));
        Stop::Asked
    }

    /// A write rests only on pods that were read since the last wait.
    pub(super) fn require_fresh_view(&mut self) -> Result<(), Stop> {
        if self.slot.view().is_some_and(|view| !view.spent) { Ok(()) } else { Err(self.inspect()) }
    }

    fn is_replacing_pods(&self) -> bool {
        let restart = self.slot.record.restart.as_ref();
        self.has_detached
            || restart.is_some_and(|restart| restart.is_open() && restart.method == Method::Evict)
    }

    /// When a waiting workload's pods are read again. Most of what happens to pods shows in the workload's status,
    /// so unless lull is replacing them itself, they are hardly polled.
    pub(super) fn view_expiry(&self) -> Option<Time> {
        let (view, workload) = (self.slot.view()?, &self.slot.workload);
        let held = self.slot.record.pending.as_ref().and_then(|pending| pending.held.as_ref());
        let moved = (&view.basis.status, view.basis.generation) != (&workload.status, workload.generation);
        let millis = match held.map(|held| held.hold) {
            _ if view.pods.is_none() => 100,
            _ if moved && (self.is_replacing_pods() || workload.has_rolled_out(workload.generation)) => 100,
            _ if moved => 1_000,
            _ if self.is_replacing_pods() => {
                let stepped =
                    self.slot.record.restart.as_ref().and_then(|restart| restart.progress).map(|(_, at)| at);
                if stepped.is_some_and(|at| self.now.since(at) < Duration::from_secs(60)) {
                    1_000
                } else {
                    10_000
                }
            }
            // Without a watch on namespaces, only an inspection shows that theirs have changed.
            Some(Hold::Notify | Hold::Approval | Hold::Window | Hold::BadAnnotation)
                if view.policy.is_some() =>
            {
                10_000
            }
            Some(Hold::Rollout) => 15_000,
            _ => 300_000,
        };
        Some(view.at + Duration::from_millis(millis))
    }

    pub(super) fn verdict(&mut self, case: &Case<'_>) -> Result<Verdict, Stop> {
        let WorkloadState { workload, stamp, .. } = &*self.slot;
        if workload.id.kind.pods.is_some()
            && workload.status.observed < stamp.generation
            && !self.has_detached
        {
            return Err(Wait::new(Hold::Rollout, "its controller has not seen its template yet").into());
        }
        if let Some(verdict) = self.presume(case) {
            return Ok(verdict);
        }
        let WorkloadState { workload, stamp, .. } = &*self.slot;
        let usable = self.slot.view().filter(|view| {
            let outdated =
                view.basis.seq < case.latest || self.view_expiry().is_some_and(|expiry| expiry <= self.now);
            view.basis.stamp == *stamp && !(view.spent && outdated)
        });
        let Some(View { basis, pods: Some(pods), .. }) = usable else { return Err(self.inspect()) };
        let evidence = self.evidence(case);
        if workload.id.kind.pods.is_none() {
            return Ok(Verdict::judge(&[staleness::batch_pod(workload, stamp)], &case.intervals, &evidence));
        }
        if basis.status.observed < stamp.generation {
            // Nobody can tell yet which pods the template has made.
            let pods: Vec<_> = pods.iter().map(|pod| Pod { current: false, ..pod.clone() }).collect();
            return Ok(Verdict::judge(&pods, &case.intervals, &evidence));
        }
        Ok(Verdict::judge(pods, &case.intervals, &evidence))
    }

    /// The verdict without a request, where the status shows that there are pods and none of them can be fresh. It is
    /// good only for a patch, which names no pod and fails if that status has moved on.
    fn presume(&mut self, case: &Case<'_>) -> Option<Verdict> {
        let WorkloadState { workload, work, .. } = &*self.slot;
        let must_read = work.as_ref().is_some_and(|work| work.reread)
            || self.slot.view().is_some_and(|view| view.pods.is_some() || view.spent)
            // An inspection also reads the namespace, where no watch does.
            || !self.settings.scope.is_global();
        let at_rest = workload.rollouts_replace_every_pod()
            && workload.has_rolled_out(workload.generation)
            && !self.has_detached;
        if must_read || !at_rest || !self.method().patches_template() {
            return None;
        }
        let count = Some(workload.status.updated).filter(|count| *count <= MOST_PRESUMED)?;
        let verdict = Verdict::presume(count, &case.intervals, &self.evidence(case), self.now)?;
        if self.slot.view().is_none() {
            let (basis, confirmed) = (self.basis(), (Vec::new(), self.out.ticket()));
            self.slot.work().view =
                Some(View { basis, pods: None, policy: None, at: self.now, spent: false, confirmed });
        }
        Some(verdict)
    }

    fn evidence(&self, case: &Case<'_>) -> Evidence {
        let WorkloadState { workload, stamp, .. } = &*self.slot;
        let template = &workload.template;
        let batch = workload.id.kind.pods.is_none();
        let marked = template.marked.filter(|_| !batch).filter(|_| {
            let config = subscription::config_digest(self.key, case.subscriptions);
            let mut generations = (1..=MARKER_REACH).map(|back| workload.generation.saturating_sub(back));
            generations.any(|generation| {
                template.markers.contains(&subscription::marker(self.key, config, &workload.uid, generation))
            })
        });
        // A marker follows a quiet period, so a write in the marker's own second was not one that it knew of.
        let quiet = self.slot.interest.overrides.debounce.unwrap_or(self.settings.debounce);
        let marked = marked.map(|marked| marked - Duration::from_secs(quiet.as_secs().min(1)));
        // A CronJob's template may have been written by anyone since its creation.
        let writer = template.writer.filter(|_| !batch || template.written == workload.created);
        Evidence { template: *stamp, writer, marked, versions_agree: self.watches.versions_agree() }
    }
}
