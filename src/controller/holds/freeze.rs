//! A freeze of the namespace or the whole instance, and a namespace whose word lull does not have.

use std::time::Duration;

use crate::controller::case::{Case, Finding, Ruling, Warning};
use crate::controller::notices;
use crate::model::{Hold, RETRY, Reason, Reported, Wait, WaitsFor};
use crate::policy::freeze::{Freeze, Term};

pub(crate) const FREEZE: Hold = Hold::new(
    "freeze",
    WaitsFor::Annotation,
    Reported::AtOnce,
    "lull restarts it when the freeze ends; `lull restart --force` does so now",
);

/// Any watch fails now and then, so one that has worked is given this long to list again before people are told.
const RELIST: Duration = Duration::from_secs(60);

pub(super) fn namespace_unread(case: &Case<'_>) -> Ruling {
    let watches = case.context.watches;
    // What a watch showed before it failed may lack a freeze that has come since.
    if (case.namespace().is_some() && !watches.namespaces_fail()) || !watches.has_namespaces() {
        return Ruling::PASS;
    }
    let now = case.context.now;
    let since = case.state.held().filter(|_| case.state.is_held_by(&[&RETRY])).map_or(now, |held| held.since);
    let told_at = if case.namespace().is_some() { since + RELIST } else { now };
    let warning = (watches.namespaces_fail() && told_at <= now).then(|| {
        notices::namespace_unreadable(
            "its list of Namespaces fails",
            "its freeze, mode and window are unknown, and no restart begins here",
        )
    });
    let wait = RETRY.because("its namespace, which may set a freeze, a mode or a window, has yet to be read");
    Ruling::wait(Wait { until: Some(told_at).filter(|at| *at > now), ..wait })
        .noting(warning.map(Finding::Warning))
}

pub(super) fn check(case: &Case<'_>) -> Ruling {
    let (id, request) = (case.state.id(), case.assessment.unserved_request());
    let holds = |freeze: &Freeze| request.is_none_or(|request| !freeze.lets_through(id, request.token));
    let of_namespace = case.namespace().map(|it| (&it.freeze, format!("namespace {}", id.namespace)));
    let freezes = [(case.context.freeze, "this lull instance".into())].into_iter().chain(of_namespace);
    let mut in_force = freezes
        .filter(|(freeze, _)| holds(freeze))
        .filter_map(|(freeze, what)| Some((freeze.at(case.context.now)?, what)));
    match in_force.next() {
        None => Ruling::PASS,
        Some((Term::Until(end), what)) => {
            Ruling::wait(FREEZE.because(format!("{what} is frozen until {end}")).until(*end))
        }
        Some((Term::Unreadable(error), _)) => {
            // An error on a Namespace has its Event with that namespace's other problems.
            let is_news = case.context.freeze.error() == Some(error);
            let warning = is_news.then(|| Warning::new(Reason::BadAnnotation, error, error.clone()));
            Ruling::wait(FREEZE.because(error)).noting(warning.map(Finding::Warning))
        }
        Some((_, what)) => Ruling::wait(FREEZE.because(format!("{what} is frozen"))),
    }
}
