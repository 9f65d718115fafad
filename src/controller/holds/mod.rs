//! Every reason to wait, in the order in which they are tried. Each is a pure function from a [`Case`] to a
//! [`Ruling`], and the first that stops the plan is the one that users see.

pub(super) mod correction;
pub(crate) mod debounce;
pub(super) mod deploys;
pub(crate) mod freeze;
mod in_place;
mod operator;
mod order;
mod pacing;
pub(crate) mod policy;
mod requests;
mod rollout;
pub(crate) mod sources;
pub(super) mod staged;

use std::collections::BTreeSet;

use self::Yields::{ToCorrection, ToRequest};
use super::case::Goal::{self, *};
use super::case::{Case, Ruling};
use crate::model::{BUDGET, EARLIER_RUN, Hold, MANUAL, REFUSED, RELOAD, RETRY, ROLLOUT};

pub(super) struct Rule {
    /// It applies while lull has one of these goals.
    pub goals: &'static [Goal],
    pub check: fn(&Case<'_>) -> Ruling,
    pub yields: Yields,
    /// The holds that it can give.
    holds: &'static [&'static Hold],
}

const fn rule(
    goals: &'static [Goal],
    check: fn(&Case<'_>) -> Ruling,
    holds: &'static [&'static Hold],
) -> Rule {
    Rule { goals, check, yields: Yields::Never, holds }
}

/// Which restarts a rule lets through unasked.
#[derive(Clone, Copy)]
pub(super) enum Yields {
    Never,
    /// One that `lull restart` has asked for.
    ToRequest,
    /// That, and a [`correction`].
    ToCorrection,
}

impl Rule {
    const fn yields(self, yields: Yields) -> Self {
        Self { yields, ..self }
    }
}

const ALWAYS: &[Goal] =
    &[ReadPods, RemoveSurplus, Confirm, Begin, Continue, Unblock, UnblockOwn, Withdraw, LeaveAlone];
const JUDGED: &[Goal] = &[Confirm, Begin, Continue, Unblock, UnblockOwn, LeaveAlone];
const STALE: &[Goal] = &[Begin, Continue, Unblock, UnblockOwn, Withdraw, LeaveAlone];
const ANY_WRITE: &[Goal] = &[Begin, Continue, Unblock, UnblockOwn, Withdraw];
/// lull is about to disturb a workload for a change for the first time.
const FIRST_WRITE: &[Goal] = &[Begin, Unblock];
/// That, or a write which can make its controller replace pods.
const FREEZABLE: &[Goal] = &[Begin, Unblock, Withdraw];

pub(super) const RULES: &[Rule] = &[
    rule(ALWAYS, requests::job_copy, &[&requests::LEDGER, &EARLIER_RUN]),
    rule(ALWAYS, requests::backoff, &[&RETRY, &BUDGET, &EARLIER_RUN]),
    rule(ALWAYS, debounce::quiet_period, &[&debounce::DEBOUNCE]).yields(ToRequest),
    rule(ALWAYS, rollout::new_template, &[&ROLLOUT, &rollout::PROMOTION]),
    rule(&[Confirm], rollout::replacements, &[&ROLLOUT]),
    rule(&[Confirm], in_place::settle, &[&RELOAD]),
    rule(JUDGED, sources::immutable, &[&sources::IMMUTABLE]),
    rule(&[Confirm, Begin, Continue, Unblock, UnblockOwn, Withdraw], sources::outage, &[&sources::OUTAGE]),
    rule(&[Confirm], sources::late_reports, &[&sources::KUBELET]),
    rule(STALE, sources::missing, &[&sources::MISSING]),
    rule(STALE, rollout::paused, &[&rollout::PAUSED]),
    rule(&[LeaveAlone], rollout::old_pods, &[&ROLLOUT, &rollout::PROMOTION, &MANUAL]),
    rule(&[Begin, Continue], rollout::reverted, &[&rollout::UNDONE, &MANUAL]).yields(ToRequest),
    rule(FIRST_WRITE, rollout::flagger_primary, &[&MANUAL]).yields(ToRequest),
    rule(&[Begin], in_place::fallback, &[]),
    rule(FREEZABLE, freeze::namespace_unread, &[&RETRY]),
    rule(FREEZABLE, freeze::check, &[&freeze::FREEZE]),
    rule(FIRST_WRITE, policy::readable, &[&policy::BAD_ANNOTATION]).yields(ToRequest),
    rule(FIRST_WRITE, policy::mode, &[&policy::NOTIFY, &policy::APPROVAL]).yields(ToRequest),
    rule(FIRST_WRITE, policy::pause_period, &[&policy::PAUSE_PERIOD]).yields(ToCorrection),
    rule(FIRST_WRITE, policy::window, &[&policy::WINDOW]).yields(ToCorrection),
    rule(&[Begin], pacing::loop_breaker, &[&pacing::LOOP_BREAKER]).yields(ToRequest),
    rule(&[Begin], order::after, &[&order::AFTER]).yields(ToCorrection),
    rule(&[Begin], staged::waves, &[&staged::STAGED]).yields(ToRequest),
    rule(&[Begin], operator::at_work, &[&operator::OPERATOR]).yields(ToCorrection),
    rule(&[Begin, Continue], debounce::second_of_the_change, &[&debounce::DEBOUNCE]),
    rule(&[Begin, Continue], rollout::remedy, &[&ROLLOUT, &MANUAL, &RELOAD, &REFUSED]),
    // Deploy tools come late, so that their state is as young as it can be at the write.
    rule(ANY_WRITE, deploys::under_way, deploys::HOLDS),
    rule(ANY_WRITE, requests::dry_run, &[&requests::DRY_RUN]),
    rule(&[Begin], pacing::cap, &[&pacing::MAX_CONCURRENT]).yields(ToCorrection),
];

/// The name of every hold.
pub fn names() -> BTreeSet<&'static str> {
    RULES.iter().flat_map(|rule| rule.holds).map(|hold| hold.name).collect()
}

pub(crate) fn find(name: &str) -> Option<&'static Hold> {
    RULES.iter().flat_map(|rule| rule.holds).copied().find(|hold| hold.name == name)
}

/// The names of the holds that can outlast `--max-hold` and are counted when they do.
pub(crate) fn expiring() -> impl Iterator<Item = &'static str> {
    deploys::HOLDS.iter().filter(|hold| ***hold != deploys::SETTLE).map(|hold| hold.name)
}
