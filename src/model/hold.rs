//! A hold is a reason for which a restart waits. Most are declared beside their rule, in `controller::holds`; those
//! here are also given by remedies and by failed requests.

use super::time::Time;

#[derive(Debug, PartialEq, Eq)]
pub struct Hold {
    /// Its name in logs, metrics, the ledger and the commands.
    pub name: &'static str,
    pub(crate) waits_for: WaitsFor,
    pub(crate) reported: Reported,
    /// What `lull explain` says will happen next.
    pub(crate) next: &'static str,
}

/// What ends a hold, and so what lull has to keep looking at.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum WaitsFor {
    /// A timer or a watch event, which wakes the workload by itself.
    Event,
    /// An annotation, which may be the namespace's.
    Annotation,
    /// Another workload in the namespace.
    Workload,
    /// A place under `--max-concurrent`.
    Place,
    Pods,
}

/// When a hold gets an Event for having lasted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reported {
    /// It is brief, or its rule gives a warning of its own.
    Never,
    AtOnce,
    /// After `--hold-notice`.
    IfLong,
    /// After the progress deadline, unless the rollout is lull's own and so is followed anyway.
    IfStuck,
}

pub(crate) const ROLLOUT: Hold = Hold::new(
    "rollout",
    WaitsFor::Pods,
    Reported::IfStuck,
    "it is fresh when the old pods have been replaced",
);
pub(crate) const RELOAD: Hold = Hold::new(
    "reload",
    WaitsFor::Pods,
    Reported::IfStuck,
    "it is done when every pod has been reloaded in place",
);
pub(crate) const REFUSED: Hold = Hold::new(
    "reload-refused",
    WaitsFor::Pods,
    Reported::Never,
    "nothing, until the config is corrected; the app's own log says what is wrong with it",
);
pub(crate) const MANUAL: Hold = Hold::new(
    "manual",
    WaitsFor::Event,
    Reported::Never,
    "nothing, until a person or a deploy replaces the pods",
);
pub(crate) const RETRY: Hold =
    Hold::new("retry", WaitsFor::Event, Reported::Never, "lull tries again shortly");
pub(crate) const BUDGET: Hold = Hold::new(
    "disruption-budget",
    WaitsFor::Event,
    Reported::Never,
    "lull goes on when the disruption budget allows an eviction",
);
pub(crate) const EARLIER_RUN: Hold = Hold::new(
    "earlier-run",
    WaitsFor::Event,
    Reported::IfLong,
    "lull runs it when the earlier run has ended",
);

impl Hold {
    pub(crate) const fn new(
        name: &'static str,
        waits_for: WaitsFor,
        reported: Reported,
        next: &'static str,
    ) -> Self {
        Self { name, waits_for, reported, next }
    }

    pub(crate) fn because(&'static self, detail: impl Into<String>) -> Wait {
        Wait { hold: self, detail: detail.into(), until: None }
    }
}

/// A hold with its particulars.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Wait {
    pub hold: &'static Hold,
    /// A phrase for people. It stays the same while the hold does, so that it is logged and stored once.
    pub detail: String,
    /// When to decide again, if no event comes first.
    pub until: Option<Time>,
}

impl Wait {
    #[must_use]
    pub fn until(self, time: Time) -> Self {
        Self { until: Some(time), ..self }
    }
}
