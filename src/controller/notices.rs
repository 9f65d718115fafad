//! The Events that follow from a workload's transitions, and their texts.

use std::time::Duration;

use super::case::{Context, Warning, fingerprint};
use super::outbox::Outbox;
use super::state::WorkloadState;
use crate::model::{
    Cause, Held, Hold, Notice, Outcome, Reason, Reference, Reported, Restart, Settings, SourceId, Step, Time,
    Trouble, purpose, span,
};
use crate::policy::assess::Assessment;
use crate::policy::in_place::files::Files;
use crate::policy::remedy::Replacer;
use crate::policy::subscription::Sources;
use crate::protocol::{Failure, Output, Tally};

/// The most warnings remembered for one episode, and the most annotation problems reported for one workload.
const MOST_TOLD: usize = 32;
pub(super) const MOST_PROBLEMS: usize = 8;

impl Outbox {
    pub fn tell(&mut self, state: &WorkloadState, reason: Reason, message: String, source: Option<&Cause>) {
        let (workload, uid) = (state.id().clone(), state.workload.uid.clone());
        let source = source.map(|cause| cause.source.clone());
        self.push(Output::Notice(Notice { workload, uid, reason, message, source }));
    }

    /// Returns whether the warning was news in this episode.
    pub fn warn(
        &mut self,
        state: &mut WorkloadState,
        Warning { reason, fingerprint, message }: Warning,
    ) -> bool {
        let told = &mut state.episode.get_or_insert_default().told;
        let is_news = !told.contains(&fingerprint);
        if is_news {
            told.insert(0, fingerprint);
            told.truncate(MOST_TOLD);
            self.tell(state, reason, message, None);
        }
        is_news
    }

    /// Reports each standing problem once, and again if it comes back after a fix.
    pub fn tell_problems(&mut self, state: &mut WorkloadState, problems: Vec<(Reason, String)>) {
        let told = std::mem::replace(&mut state.told_problems, problems.iter().map(fingerprint).collect());
        for (reason, message) in problems.into_iter().filter(|problem| !told.contains(&fingerprint(problem)))
        {
            self.tell(state, reason, message, None);
        }
    }

    /// Reports the outcome that the workload's restart has just been given.
    pub fn tell_outcome(&mut self, state: &WorkloadState, assessment: &Assessment<'_>, settings: &Settings) {
        let WorkloadState { workload, record, .. } = state;
        let Some(restart @ Restart { outcome: Some(outcome), causes, .. }) = &record.restart else { return };
        self.tally(Tally::Ended(*outcome));
        tracing::info!(workload = %workload.id, %outcome, "a restart has ended");
        let changes = state.restart_purpose();
        match (outcome, &record.trouble) {
            (Outcome::Reverted, _) if restart.failed => {
                let text = format!(
                    "The failed restart for {changes} was undone. An undo cannot take config back: every new pod still \
                     gets it. Correct the config; lull restarts nothing here until then"
                );
                self.tell(state, Reason::RestartUndone, text, causes.last());
            }
            // One revert under Helm is `helm upgrade --force`, which changes nothing about the next restart.
            (Outcome::Reverted, _) if record.reverts.max(restart.undone) > 1 || !workload.is_only_helms() => {
                let text = match assessment.restart.remedy.replacer {
                    Replacer::NewTemplate => "If a tool keeps doing that, set lull.dev/strategy to evict",
                    _ => {
                        "Pods that are still stale are replaced another way; set lull.dev/strategy to choose which"
                    }
                };
                let text = format!("lull's change to the pod template was undone. {text}");
                self.tell(state, Reason::PatchReverted, text, None);
            }
            (Outcome::Stuck, Some(trouble)) => {
                let text = match assessment.progress.as_ref().filter(|it| it.is_overdue) {
                    None if assessment.is_reloading() => format!(
                        "The reload in place for {changes} is failing: {trouble}. lull calls no further pod; correct the config"
                    ),
                    None => format!("The restart for {changes} is failing: {trouble}"),
                    Some(_) => {
                        let why = match (&trouble.pod, workload.id.kind.operated) {
                            (Some(_), _) => trouble.to_string(),
                            (None, None) => "look at the new pods".into(),
                            (None, Some(row)) if row.key.is_empty() => {
                                "check that its operator replaces pods".into()
                            }
                            (None, Some(row)) => {
                                format!("check that its operator is running, and obeys {}", row.key)
                            }
                        };
                        let deadline = span(workload.progress_deadline(settings));
                        format!("The restart for {changes} has made no progress for {deadline}; {why}")
                    }
                };
                self.tell(state, Reason::RolloutStuck, text, None);
                self.tell_halt(state, causes, assessment, settings);
            }
            _ => {}
        }
    }

    fn tell_halt(
        &mut self,
        state: &WorkloadState,
        causes: &[Cause],
        assessment: &Assessment<'_>,
        settings: &Settings,
    ) {
        let is_staged = |cause: &&Cause| {
            settings.staged
                || assessment.subscriptions.iter().any(|it| it.id == cause.source && it.is_staged(settings))
        };
        if let Some(cause) = causes.iter().find(is_staged) {
            let name = state.id().short();
            let text = format!(
                "The spread of {cause} is halted: {name} did not come up on it. A corrected value resumes it"
            );
            self.tell(state, Reason::SpreadHalted, text, causes.last());
        }
    }

    pub fn tell_recovery(&mut self, state: &WorkloadState, Trouble { since, .. }: &Trouble, now: Time) {
        let text = format!(
            "Its pods are fresh and ready again, {} after its restart failed",
            span(now.floor().since(since.floor()))
        );
        self.tell(state, Reason::Recovered, text, None);
    }

    pub fn tell_step(&mut self, state: &WorkloadState, step: &Step) {
        let (verb, pod) = match step {
            Step::Detach(pod, _) => ("released", pod),
            Step::Evict(pod) => ("evicted", pod),
            Step::Delete(pod) => ("deleted", pod),
            Step::Mark(pod) => ("marked", pod),
        };
        tracing::info!(workload = %state.id(), pod = %pod.name, "{verb} a stale pod");
        if matches!(step, Step::Delete(_)) && pod.detached.is_none() {
            let text = format!(
                "Removed pod {}: it was unready on stale config, and kept the rollout from going on",
                pod.name
            );
            self.tell(state, Reason::StalePodRemoved, text, None);
        }
    }

    /// Reports the workload's hold if it has lasted long enough. If not, returns when it will have.
    pub fn tell_hold(
        &mut self,
        state: &mut WorkloadState,
        hold: &Hold,
        settings: &Settings,
        now: Time,
    ) -> Option<Time> {
        let own_restart = state.record.restart.as_ref().is_some_and(Restart::is_open);
        let patience = match hold.reported {
            Reported::AtOnce => Duration::ZERO,
            Reported::IfLong => settings.hold_notice,
            Reported::IfStuck if !own_restart => state.workload.progress_deadline(settings),
            Reported::IfStuck | Reported::Never => return None,
        };
        let (Held { hold: name, detail, since }, pending) =
            state.held().zip(state.record.pending.as_ref())?;
        if *since + patience > now {
            return Some(*since + patience);
        }
        let changes = purpose(&pending.causes, state.record.request.is_some_and(|request| !request.done));
        let (reason, message) = if hold.reported == Reported::IfStuck {
            (
                Reason::RolloutStuck,
                format!("Pods are still stale on {changes}, and their rollout is not moving: {detail}"),
            )
        } else {
            (Reason::RestartHeld, format!("The restart for {changes} is held ({name}): {detail}"))
        };
        self.warn(state, Warning::new(reason, (hold.name, changes), message));
        None
    }
}

/// The warning for a request that failed. `what` says which, as the start of a sentence.
pub(super) fn failure(what: &str, failure: &Failure) -> Option<Warning> {
    let retried = || format!("{what}: {failure}. lull will try again");
    match failure {
        Failure::Blocked(why) => {
            let text = format!(
                "A disruption budget allows no eviction (disruption-budget): {why}. lull goes on when it does"
            );
            Some(Warning::new(Reason::EvictionBlocked, (), text))
        }
        Failure::Refused(why) => Some(Warning::new(Reason::ReloadFail, why, retried())),
        Failure::Unavailable { .. } => Some(Warning::new(Reason::ReloadFail, (), retried())),
        Failure::Conflict | Failure::Gone | Failure::Running(_) | Failure::Expired => None,
    }
}

pub(super) fn namespace_unreadable(why: &str, consequence: &str) -> Warning {
    let text = format!(
        "lull cannot read this Namespace ({why}), so {consequence}. Give lull the rights that `lull doctor` names"
    );
    Warning::new(Reason::NamespaceUnreadable, (), text)
}

pub(super) fn no_room(source: Option<&SourceId>) -> String {
    let entry = source.map_or("its state".into(), |it| format!("the digests of {} {}", it.kind, it.name));
    format!(
        "The ledger has no room for {entry}. lull follows it from memory, and after a restart of lull this workload may \
         be restarted without need; split the source, or lull's scope"
    )
}

/// What is wrong with the annotations of a workload, its namespace and its sources.
pub(super) fn problems(
    context: Context<'_>,
    state: &WorkloadState,
    assessment: &Assessment<'_>,
) -> Vec<(Reason, String)> {
    let WorkloadState { workload, interest, .. } = state;
    let bad = |text: &String| (Reason::BadAnnotation, text.clone());
    let mut problems: Vec<_> = interest.problems.iter().map(bad).collect();
    problems.extend(Files::problem(interest, workload).as_ref().map(bad));
    let over_limit = |why| (Reason::LimitExceeded, format!("This workload is over a limit: {why}"));
    problems.extend(assessment.over_limit.map(over_limit));
    if interest.is_opted_in() {
        problems.extend(context.namespace.into_iter().flat_map(|namespace| &namespace.problems).map(bad));
        for Reference { kind, name, .. } in &workload.template.references {
            let source = context.sources.find(&workload.id.sibling(*kind, name.clone()));
            let on_source = source.into_iter().flat_map(|source| &source.annotations.problems);
            problems.extend(on_source.map(|text| bad(&format!("On {kind} {name}, {text}"))));
        }
    }
    if workload.spec.paused && workload.annotations.get(&context.settings.keys.paused_at).is_some() {
        let name = workload.id.short();
        let text = format!(
            "Reloader paused this Deployment, and lull never writes spec.paused; run: kubectl rollout resume {name}"
        );
        problems.push((Reason::LeftPaused, text));
    }
    problems.truncate(MOST_PROBLEMS);
    problems
}
