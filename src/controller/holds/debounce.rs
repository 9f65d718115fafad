//! Waits for changes to stop coming.

use std::time::Duration;

use super::correction;
use crate::controller::case::{Case, Context, Goal, Ruling};
use crate::model::{Hold, Reported, Time, WaitsFor, span};
use crate::policy::remedy::Replacer;

pub(crate) const DEBOUNCE: Hold = Hold::new(
    "debounce",
    WaitsFor::Event,
    Reported::Never,
    "lull restarts it when the changes pause, unless another hold applies",
);

/// The longest quiet period of a correction. It may come in several writes too.
const BEFORE_CORRECTION: Duration = Duration::from_secs(5);

pub(super) fn quiet_period(case: &Case<'_>) -> Ruling {
    // A detached pod is surplus as soon as its replacement is up, and a further change must not keep it running.
    if case.assessment.has_detached && matches!(case.goal, Goal::ReadPods | Goal::RemoveSurplus) {
        return Ruling::PASS;
    }
    let Context { settings, now, .. } = case.context;
    let quiet = case.state.interest.overrides.debounce.unwrap_or(settings.debounce);
    // Only its pods show whether someone else's rollout has stalled.
    let may_be_one = case.goal == Goal::ReadPods && case.state.workload.has_old_pods();
    let quiet = if may_be_one || correction::is_one(case) { quiet.min(BEFORE_CORRECTION) } else { quiet };
    let end = case.burst().map(|burst| burst.ends(quiet, settings.debounce_max)).filter(|end| *end > now);
    Ruling::wait(
        end.map(|end| DEBOUNCE.because(format!("waiting for {} without a change", span(quiet))).until(end)),
    )
}

/// A pod that is made from the same template in the second of a change could not be told from a stale one. Nor could
/// any pod that is made in the second of a request.
pub(super) fn second_of_the_change(case: &Case<'_>) -> Ruling {
    let Context { settings, now, .. } = case.context;
    // A source that changes every second must not put the restart off for ever.
    let overdue = case.burst().is_some_and(|burst| burst.first + settings.debounce_max <= now);
    let intervals = if overdue { &case.verdict.intervals } else { &case.assessment.intervals };
    let safe = intervals.iter().map(|interval| interval.until.latest.next_second()).max();
    let safe =
        safe.filter(|safe| *safe > now && case.assessment.choice.remedy.replacer != Replacer::NewTemplate);
    let safe = safe.max(case.assessment.requested().map(Time::next_second).filter(|safe| *safe > now));
    Ruling::wait(
        safe.map(|safe| DEBOUNCE.because("waiting for the second of the change to pass").until(safe)),
    )
}
