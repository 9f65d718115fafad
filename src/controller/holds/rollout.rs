//! Waits for the workload's own controller, and for a person where that controller will do nothing.

use crate::controller::case::{Case, Ruling};
use crate::model::{Hold, MANUAL, Outcome, ROLLOUT, Reason, Replacement, Reported, WaitsFor, Workload};
use crate::policy::assess::Assessment;
use crate::policy::flagger;
use crate::policy::progress::Progress;
use crate::policy::remedy::{Replacer, Standing};

pub(super) const PAUSED: Hold =
    Hold::new("paused", WaitsFor::Event, Reported::IfLong, "lull restarts it when it is resumed");
pub(super) const UNDONE: Hold = Hold::new(
    "undone",
    WaitsFor::Event,
    Reported::Never,
    "nothing, until the config changes again or someone runs `lull restart`",
);
pub(super) const PROMOTION: Hold = Hold::new(
    "promotion",
    WaitsFor::Event,
    Reported::Never,
    "it is fresh when its rollout has gone through its steps",
);
const ROLLING_OUT: &str = "its controller is replacing the pods";

/// While a new template is on its way, the pods have nothing to tell, and are not read.
pub(super) fn new_template(&Case { state, assessment, .. }: &Case<'_>) -> Ruling {
    let workload = &state.workload;
    let unseen =
        assessment.progress.as_ref().is_some_and(|it| matches!(it.standing, Standing::Unseen { .. }));
    let rolling = assessment
        .covering()
        .is_some_and(|it| it.remedy.replacer == Replacer::NewTemplate && it.restart.is_running());
    // A StatefulSet's rollout or a canary may be blocked by a stale pod, which only its pods show.
    let status = &workload.status;
    let lacks_pods = !workload.is_available() || (status.is_unpromoted() && status.has_unavailable_pods());
    let may_be_blocked = workload.id.kind.replaces(Replacement::Ordered) && lacks_pods;
    if assessment.has_detached {
        Ruling::PASS
    } else if let Some(end) = assessment.covering().and_then(|it| it.soaks_until).filter(|_| rolling) {
        Ruling::wait(ROLLOUT.because(format!("its new pods have to stay ready until {end}")))
    } else if let Some(pause) = status.waiting.filter(|_| rolling && !unseen) {
        Ruling::wait(PROMOTION.because(pause.to_string()))
    } else if unseen || (rolling && !may_be_blocked) {
        Ruling::wait(ROLLOUT.because(ROLLING_OUT))
    } else {
        let unobserved = status.observed < state.stamp.generation;
        Ruling::wait(unobserved.then(|| ROLLOUT.because("its controller has not seen its template yet")))
    }
}

/// After the last stale pod has gone, waits for the new ones. The workload's status lags behind them.
pub(super) fn replacements(case: &Case<'_>) -> Ruling {
    let spec = &case.state.workload.spec;
    // A reload in place takes no pod away, unless it has failed.
    let takes_pods = |it: &Progress| it.awaits_pods() && (!it.remedy.is_in_place() || it.restart.failed);
    let replacing = case.assessment.progress.as_ref().is_some_and(takes_pods);
    let ready = case.verdict.fresh().filter(|pod| pod.is_available(spec.min_ready, case.context.now)).count();
    Ruling::wait(
        (replacing && ready < spec.replicas as usize).then(|| ROLLOUT.because("a new pod is not ready yet")),
    )
}

pub(super) fn paused(case: &Case<'_>) -> Ruling {
    let Workload { id, spec, status, .. } = &case.state.workload;
    // Pausing a canary stops its steps. Its controller still obeys `restartAt`, which leaves the canary where it is.
    let is_obeyed = status.is_unpromoted() && case.assessment.choice.remedy.replacer == Replacer::Controller;
    Ruling::wait((spec.paused && !is_obeyed).then(|| PAUSED.because(format!("the {} is paused", id.kind))))
}

/// The stale pods are on their way out already, or the workload's updates never replace them.
pub(super) fn old_pods(case: &Case<'_>) -> Ruling {
    let workload = &case.state.workload;
    if !case.verdict.stale().all(|pod| workload.pins(pod)) {
        let in_place = case.assessment.covering().is_some_and(Progress::awaits_pods);
        return Ruling::wait(match workload.status.waiting {
            _ if in_place => ROLLOUT.because(ROLLING_OUT),
            Some(pause) => PROMOTION.because(pause.to_string()),
            None if workload.status.aborted => ROLLOUT
                .because("its rollout was aborted; correct the config or the template, or run lull restart"),
            None => ROLLOUT.because(ROLLING_OUT),
        });
    }
    let why = match workload.spec.partition {
        0 => "its update strategy replaces no pod",
        _ => "they are below its partition",
    };
    manual(case, &format!("{why}; delete the stale pods, or set lull.dev/strategy to evict"))
}

/// lull does not repeat a restart that failed and was undone, and stops rather than fight over a template.
pub(super) fn reverted(case: &Case<'_>) -> Ruling {
    let Assessment { progress, latest, reverts, choice, .. } = case.assessment;
    let undone = |it: &&Progress| it.restart.outcome == Some(Outcome::Reverted) && it.restart.seq >= *latest;
    match progress.as_ref().filter(undone) {
        Some(it) if it.restart.failed => Ruling::wait(UNDONE.because(
            "its restart failed and was undone; an undo cannot take config back, so correct the config",
        )),
        Some(it)
            if it.restart.undone.max(*reverts) > 1 && choice.remedy.replacer == Replacer::NewTemplate =>
        {
            manual(
                case,
                "its template keeps being reverted; run lull restart, or set lull.dev/strategy to evict",
            )
        }
        _ => Ruling::PASS,
    }
}

/// A restart of a primary would skip Flagger's analysis, and could fail one that is under way.
pub(super) fn flagger_primary(case: &Case<'_>) -> Ruling {
    let workload = &case.state.workload;
    if !flagger::is_primary(workload) {
        return Ruling::PASS;
    }
    let (name, namespace) = (workload.id.short(), &workload.id.namespace);
    let detail = format!(
        "it is a Flagger primary on config that Flagger does not track; promote a canary, or skip the analysis \
         with: lull restart {name} -n {namespace}"
    );
    manual(case, &detail)
}

/// Whatever the remedy itself waits for, such as room under `maxUnavailable`.
pub(super) fn remedy(case: &Case<'_>) -> Ruling {
    match case.write() {
        Err(wait) if *wait.hold == MANUAL => manual(case, &wait.detail),
        other => Ruling::wait(other.err()),
    }
}

fn manual(case: &Case<'_>, detail: &str) -> Ruling {
    let message = format!("Pods are stale on {}, and {detail}", case.changes());
    Ruling::wait(MANUAL.because(detail)).warn(Reason::ManualRestartNeeded, message.clone(), message)
}
