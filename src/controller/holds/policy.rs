//! What people have said about when a workload may restart: its mode, its pause period and its window.

use super::correction;
use crate::controller::case::{Case, Finding, Ruling};
use crate::controller::state::WorkloadState;
use crate::model::{Hold, Mode, Reason, Reported, WaitsFor};
use crate::policy::annotation::APPROVED;
use crate::policy::overrides::{Guard, RestartPolicy};
use crate::policy::subscription;

pub(super) const BAD_ANNOTATION: Hold = Hold::new(
    "bad-annotation",
    WaitsFor::Annotation,
    Reported::IfLong,
    "lull goes on when the annotation is corrected",
);
pub(super) const NOTIFY: Hold = Hold::new(
    "notify",
    WaitsFor::Annotation,
    Reported::Never,
    "nothing, until a person or a deploy replaces the pods",
);
pub(crate) const APPROVAL: Hold = Hold::new(
    "approval",
    WaitsFor::Annotation,
    Reported::Never,
    "lull restarts it once approved; a further change needs a new approval",
);
pub(super) const PAUSE_PERIOD: Hold = Hold::new(
    "pause-period",
    WaitsFor::Event,
    Reported::IfLong,
    "lull restarts it at that time, on the latest config",
);
pub(super) const WINDOW: Hold = Hold::new(
    "window",
    WaitsFor::Annotation,
    Reported::IfLong,
    "lull restarts it when the window opens, unless a deploy does so first",
);

/// The workload's own setting, or else its namespace's.
fn in_force<'a, T>(
    case: &'a Case<'_>,
    setting: fn(&RestartPolicy) -> &Guard<T>,
) -> Option<&'a Result<T, String>> {
    let own = setting(&case.state.interest.overrides.policy).as_ref();
    own.or_else(|| setting(&case.namespace()?.restarts).as_ref())
}

/// If a mode or window cannot be read, nobody knows what it forbids. No window would hold a correction.
pub(super) fn readable(case: &Case<'_>) -> Ruling {
    let mode = in_force(case, |it| &it.mode).and_then(|mode| mode.as_ref().err());
    let window = in_force(case, |it| &it.window).and_then(|window| window.as_ref().err());
    Ruling::wait(
        mode.or(window.filter(|_| !correction::is_one(case))).map(|error| BAD_ANNOTATION.because(error)),
    )
}

pub(super) fn mode(case: &Case<'_>) -> Ruling {
    let WorkloadState { workload, record, .. } = case.state;
    let mode = in_force(case, |it| &it.mode).and_then(|mode| mode.clone().ok()).unwrap_or_default();
    let Some(pending) = record.pending.as_ref().filter(|_| mode != Mode::Auto) else { return Ruling::PASS };
    // With the time in it, an old approval cannot cover the same config when it comes round again.
    let config = subscription::config_digest(case.context.key, &case.assessment.subscriptions);
    let hasher = case.context.key.hasher("approval").part(config.0.to_be_bytes());
    let token = hasher.part(pending.since.0.to_be_bytes()).finish();
    let (name, namespace) = (workload.id.short(), &workload.id.namespace);
    let (wait, reason, other_mode) = match mode {
        Mode::Approve if workload.annotations.get(APPROVED) == Some(&token.to_string()) => {
            return Ruling::PASS;
        }
        Mode::Approve => {
            let detail = format!("to restart it, run: lull approve {name} -n {namespace} --change {token}");
            (APPROVAL.because(detail), Reason::ApprovalNeeded, &NOTIFY)
        }
        _ => {
            let detail = "lull.dev/mode is notify, so lull does not restart it";
            (NOTIFY.because(detail), Reason::StaleConfig, &APPROVAL)
        }
    };
    let is_news = pending.announced != Some(token) || case.state.is_held_by(&[other_mode]);
    let message = format!("Pods are stale after a change to {}; {}", case.changes(), wait.detail);
    Ruling::wait(wait).noting(is_news.then_some(Finding::Unannounced { token, reason, message }))
}

/// Reloader's `pause-period` counts from the first change, however many follow.
pub(super) fn pause_period(case: &Case<'_>) -> Ruling {
    let Some(period) = case.state.interest.overrides.pause_period else { return Ruling::PASS };
    let recorded = case.state.record.pending.as_ref().and_then(|pending| pending.paused_since);
    let since = recorded.or(case.burst().map(|burst| burst.first)).unwrap_or(case.context.now);
    let end = Some(since + period).filter(|end| *end > case.context.now);
    let wait = end.map(|end| PAUSE_PERIOD.because(format!("its pause-period ends at {end}")).until(end));
    Ruling::wait(wait).noting(Finding::PausedSince(since))
}

pub(super) fn window(case: &Case<'_>) -> Ruling {
    let Some(Ok(window)) = in_force(case, |it| &it.window) else { return Ruling::PASS };
    let opens = Some(window.next_open(case.context.now)).filter(|opens| *opens > case.context.now);
    Ruling::wait(opens.map(|at| WINDOW.because(format!("its window ({window}) opens at {at}")).until(at)))
}
