//! The two ends of a reload in place: it gives way to a restart, or its last pod has to stay ready.

use crate::controller::case::{Case, Ruling};
use crate::model::Reason;
use crate::policy::remedy::in_place::Pace;

/// Holds nothing. It comes before the holds that can last, so that people learn early that a restart is due.
pub(super) fn fallback(case: &Case<'_>) -> Ruling {
    match case.assessment.outlook.as_ref().and_then(|it| it.obstacle.as_ref()).filter(|it| it.is_fault) {
        None => Ruling::PASS,
        Some(obstacle) => {
            let message = format!("It needs a restart for {}, since {}", case.changes(), obstacle.why);
            Ruling::PASS.warn(Reason::CannotReloadInPlace, (), message)
        }
    }
}

pub(super) fn settle(&Case { context, assessment, verdict, .. }: &Case<'_>) -> Ruling {
    let pace = assessment.outlook.as_ref().map(|outlook| Pace { outlook, verdict, now: context.now });
    Ruling::wait(pace.and_then(|pace| pace.settle().err()))
}
