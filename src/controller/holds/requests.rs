//! Holds that come from lull's own requests: one has failed, one has to come first, or none may be made.

use crate::controller::case::{Case, Goal, Ruling};
use crate::controller::episode::Phase;
use crate::model::{EARLIER_RUN, Hold, Reported, WaitsFor};

pub(super) const LEDGER: Hold =
    Hold::new("ledger", WaitsFor::Event, Reported::IfLong, "lull tries again shortly");
pub(super) const DRY_RUN: Hold =
    Hold::new("dry-run", WaitsFor::Event, Reported::AtOnce, "nothing, since lull runs with --dry-run");

pub(super) fn job_copy(case: &Case<'_>) -> Ruling {
    let detail = "the Job is deleted once its copy is safe in the ledger";
    let (jobs, id) = (case.context.jobs, case.state.id());
    let earlier_run = jobs.earlier_run(id).map(|detail| EARLIER_RUN.because(detail));
    Ruling::wait(earlier_run.or_else(|| jobs.contains(id).then(|| LEDGER.because(detail))))
}

pub(super) fn backoff(case: &Case<'_>) -> Ruling {
    match case.state.phase() {
        Phase::BackingOff(wait) if wait.until > Some(case.context.now) => Ruling::wait(wait.clone()),
        _ => Ruling::PASS,
    }
}

pub(super) fn dry_run(case: &Case<'_>) -> Ruling {
    let what = || match (case.goal, case.targets.first()) {
        (Goal::Withdraw, _) => "take back its aborted restart".into(),
        (Goal::Unblock | Goal::UnblockOwn, Some(pod)) => format!("remove pod {}", pod.name),
        _ if case.assessment.choice.remedy.is_in_place() => "reload it in place".into(),
        _ => format!("restart it by {}", case.assessment.choice.remedy.name),
    };
    let wait = || DRY_RUN.because(format!("without --dry-run, lull would {}", what()));
    Ruling::wait(case.context.settings.dry_run.then(wait))
}
