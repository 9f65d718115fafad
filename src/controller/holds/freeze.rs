//! A freeze of the namespace or the whole instance, and a namespace whose word lull does not have.

use crate::controller::case::{Case, Finding, Ruling, Warning};
use crate::controller::notices;
use crate::model::{Hold, RETRY, Reason, Reported, WaitsFor};
use crate::policy::freeze::{Freeze, Term};

pub(crate) const FREEZE: Hold = Hold::new(
    "freeze",
    WaitsFor::Annotation,
    Reported::AtOnce,
    "lull restarts it when the freeze ends; `lull restart --force` does so now",
);

pub(super) fn namespace_unread(case: &Case<'_>) -> Ruling {
    let watches = case.context.watches;
    if case.namespace().is_some() || !watches.has_namespaces() {
        return Ruling::PASS;
    }
    let warning = watches
        .namespaces_fail()
        .then(|| notices::namespace_unreadable("its list of Namespaces fails", "no restart begins here"));
    let detail = "its namespace, which may set a freeze, a mode or a window, has not been read yet";
    Ruling::wait(RETRY.because(detail)).noting(warning.map(Finding::Warning))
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
