//! The second step of every decision: what to do about an assessment. It changes nothing and sends nothing.

use super::case::{Case, Context, Finding, Goal, Next, Read};
use super::episode::{Intent, Phase};
use super::holds::{self, Yields};
use super::old_pods;
use super::state::WorkloadState;
use crate::model::{Pod, Restart, Step, Time, VerifiedFresh};
use crate::policy::assess::Assessment;
use crate::policy::intervals;
use crate::policy::remedy::{Replacer, Write, evict};
use crate::policy::staleness::Verdict;
use crate::protocol::Action;

/// The most earlier lists of pods in one read. Any further ones follow in the next.
const TIES_AT_ONCE: usize = 4;

#[derive(Debug)]
pub(super) struct Plan {
    pub next: Next,
    pub findings: Vec<Finding>,
}

pub(super) fn plan(context: Context<'_>, state: &WorkloadState, assessment: &Assessment<'_>) -> Plan {
    let mut findings = Vec::new();
    let verified_now = || assessment.fresh_as_of(context.sources.seq());
    if !assessment.has_doubt() && !context.jobs.contains(state.id()) {
        return Plan { next: Next::Fresh(None), findings };
    }
    let verdict =
        assessment.verdict.as_ref().filter(|_| state.can_go_by(state.phase(), assessment, context.now));
    let surplus = verdict.and_then(|verdict| evict::surplus(&state.workload, verdict, context.now));
    let surplus = surplus.filter(|_| !context.settings.dry_run);
    let (goal, targets) = match verdict {
        None => (Goal::ReadPods, Vec::new()),
        Some(_) if surplus.is_some() => (Goal::RemoveSurplus, Vec::new()),
        Some(verdict) if !verdict.open_ties.is_empty() => (Goal::ReadPods, Vec::new()),
        Some(verdict) => goal(state, assessment, verdict, context.now),
    };
    let unread = Verdict::default();
    let verdict = verdict.unwrap_or(&unread);
    let causes = intervals::causes(&verdict.intervals);
    let case = Case { context, state, assessment, goal, verdict, causes, targets };
    let is_requested = assessment.unserved_request().is_some();
    let correction_from = holds::correction::from(&case);
    let applies = |rule: &&holds::Rule| match rule.yields {
        _ if !rule.goals.contains(&goal) => false,
        Yields::Never => true,
        Yields::ToRequest => !is_requested,
        Yields::ToCorrection => !is_requested && !holds::correction::is_one(&case),
    };
    for rule in holds::RULES.iter().filter(applies) {
        let mut ruling = (rule.check)(&case);
        findings.append(&mut ruling.findings);
        if let Some(Next::Wait(wait)) = &mut ruling.stop {
            // No event marks the moment at which a rollout has stalled for long enough.
            wait.until = wait.until.into_iter().chain(correction_from.filter(|at| *at > context.now)).min();
        }
        if let Some(next) = ruling.stop {
            return Plan { next, findings };
        }
    }
    let blocker = case.targets.first().filter(|_| matches!(goal, Goal::Unblock | Goal::UnblockOwn));
    let step = surplus.or_else(|| blocker.map(|pod| Step::Delete((*pod).clone())));
    let next = match (goal, state.phase(), step) {
        (Goal::Confirm, ..) => Next::Fresh(Some(verified_now())),
        (Goal::Begin | Goal::Continue, Phase::Checking(..), _) => restart(&case, verified_now()),
        (Goal::RemoveSurplus | Goal::Unblock | Goal::UnblockOwn, Phase::Checking(..), Some(step)) => {
            Next::Act(Box::new(Intent { action: Action::Pod(step), begins: None }))
        }
        (Goal::Withdraw, Phase::Checking(..), _) => {
            let ((target, version), stable) = (state.template_holder(), state.workload.status.stable.clone());
            let action = Action::Unmark { target: target.clone(), version: version.clone(), stable };
            Next::Act(Box::new(Intent { action, begins: None }))
        }
        // A write rests only on pods that were read since the last wait.
        _ => Next::Read(read_pods(&case)),
    };
    Plan { next, findings }
}

fn goal<'a>(
    state: &WorkloadState,
    assessment: &Assessment<'_>,
    verdict: &'a Verdict,
    now: Time,
) -> (Goal, Vec<&'a Pod>) {
    let (workload, covering) =
        (&state.workload, assessment.covering().map(|progress| progress.remedy.replacer));
    let asked = old_pods::is_asked(state, assessment, verdict, now);
    let retries = old_pods::are_left_behind(state, assessment);
    let reloads = assessment.choice.remedy.is_in_place();
    let by_pods = Some(if reloads { Replacer::Nobody } else { Replacer::Lull });
    // A new reload would put an end to the refusal on record, which is all that holds a restart for another change.
    let asks_again =
        reloads && assessment.outlook.as_ref().is_some_and(|it| it.began.is_some() && it.is_refused(verdict));
    let is_target = |pod: &&Pod| match pod.detached {
        Some(_) => false,
        None if reloads => pod.current,
        None if workload.pins(pod) => assessment.choice.evicts_by_name(),
        None => (pod.current || retries) && !asked,
    };
    let targets: Vec<_> = verdict.stale().filter(is_target).collect();
    match evict::blocker(workload, verdict) {
        _ if old_pods::are_fresh_again(assessment, verdict) => (Goal::Withdraw, Vec::new()),
        _ if verdict.stale().next().is_none() => (Goal::Confirm, targets),
        _ if !targets.is_empty() && (covering == by_pods || asks_again) => (Goal::Continue, targets),
        _ if !targets.is_empty() => (Goal::Begin, targets),
        Some(pod) if covering.is_some() => (Goal::UnblockOwn, vec![pod]),
        Some(pod) => (Goal::Unblock, vec![pod]),
        None => (Goal::LeaveAlone, targets),
    }
}

fn restart(case: &Case<'_>, VerifiedFresh { seq, read_set_digest }: VerifiedFresh) -> Next {
    case.write().map_or_else(Next::Wait, |Write { action, announcement, patch }| {
        let (at, method, causes) =
            (case.context.now, case.assessment.choice.remedy.name.into(), case.causes.clone());
        // Reverts with no sign of a tool add up only while they are about the same changes.
        let last = case.assessment.progress.as_ref().map(|progress| &progress.restart);
        let is_repeat = |last: &&Restart| {
            last.seq >= case.assessment.latest && case.assessment.unserved_request().is_none()
        };
        let undone = last.filter(is_repeat).map_or(0, |last| last.undone);
        let template = Some(case.state.workload.template.base);
        let restart = Restart {
            at,
            seq,
            read_set_digest,
            method,
            causes,
            patch,
            template,
            canonical: case.state.workload.template.canonical,
            undone,
            pods: case.state.id().kind.operated.map_or(0, |_| case.state.workload.spec.replicas),
            ..Restart::default()
        };
        Next::Act(Box::new(Intent {
            action,
            begins: (case.goal == Goal::Begin).then_some((restart, announcement)),
        }))
    })
}

fn read_pods(&Case { state, verdict, assessment, .. }: &Case<'_>) -> Read {
    let choice = assessment.restart;
    // A write to a pod has no precondition on the template, so lull's copy of that must not be old.
    // An operator's object shows whether it has been asked already.
    let reread = choice.remedy.replacer == Replacer::Lull
        || assessment.outlook.is_some()
        || state.id().kind.operated.is_some()
        || state.episode.as_ref().is_some_and(|it| it.needs_reread);
    let lender = state.lender.as_ref().filter(|_| choice.remedy.replacer != Replacer::Controller);
    let as_of = verdict.open_ties.iter().rev().take(TIES_AT_ONCE).copied().collect();
    Read::Pods { reread: reread.then(|| lender.map_or(state.id(), |lender| &lender.id).clone()), as_of }
}
