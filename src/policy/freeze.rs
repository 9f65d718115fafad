//! A freeze, on a Namespace or on the instance's Lease. Nothing that a workload says can lift it.

use std::collections::BTreeSet;

use super::annotation::{FREEZE, FREEZE_EXCEPT, go_bool, items};
use crate::model::{Annotations, Time, WorkloadId, quote};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Freeze {
    term: Term,
    /// The requests that `lull restart --force` has let through, each in the form of [`Self::pass`].
    passes: BTreeSet<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Term {
    #[default]
    None,
    Until(Time),
    Indefinite,
    /// Nobody knows when it was meant to end, so it holds. With the error.
    Unreadable(String),
}

impl Freeze {
    /// `place` names the object in an error.
    pub fn parse(annotations: &Annotations, place: &str) -> Self {
        let text = annotations.get(FREEZE).unwrap_or_default().trim();
        let term = match (go_bool(text), Time::parse(text)) {
            _ if text.is_empty() => Term::None,
            (Some(frozen), _) => {
                if frozen {
                    Term::Indefinite
                } else {
                    Term::None
                }
            }
            (None, Some(end)) => Term::Until(end),
            (None, None) => Term::Unreadable(format!(
                "{FREEZE} on {place}: {} counts as a freeze with no end; write \"true\", \"false\" or an end such as \
                 2027-01-04T08:00:00Z",
                quote(text)
            )),
        };
        let passes = items(annotations.get(FREEZE_EXCEPT).unwrap_or_default()).map(Into::into).collect();
        Self { term, passes }
    }

    /// Its term, if it is in force.
    pub fn at(&self, now: Time) -> Option<&Term> {
        match self.term {
            Term::None => None,
            Term::Until(end) if end <= now => None,
            _ => Some(&self.term),
        }
    }

    pub fn error(&self) -> Option<&String> {
        if let Term::Unreadable(error) = &self.term { Some(error) } else { None }
    }

    /// The entry of `lull.dev/freeze-except` for one request. Only someone who could lift the freeze can write it.
    pub fn pass(workload: &WorkloadId, token: Time) -> String {
        format!("{workload}={}", token.timestamp())
    }

    pub fn lets_through(&self, workload: &WorkloadId, token: Time) -> bool {
        self.passes.contains(&Self::pass(workload, token))
    }
}
