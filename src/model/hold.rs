//! The reasons for which a restart waits.

use super::{named_enum, time::Time};

named_enum! {
    /// Why a workload that may be stale has not been restarted yet.
    Hold {
        Debounce = "debounce",
        MissingSource = "missing-source",
        ImmutableSource = "immutable-source",
        Manual = "manual",
        Paused = "paused",
        BadAnnotation = "bad-annotation",
        Notify = "notify",
        Approval = "approval",
        Window = "window",
        PausePeriod = "pause-period",
        LoopBreaker = "loop-breaker",
        After = "after",
        Staged = "staged",
        MaxConcurrent = "max-concurrent",
        Helm = "helm",
        Flux = "flux",
        ArgoCd = "argocd",
        Settle = "settle",
        DisruptionBudget = "disruption-budget",
        Rollout = "rollout",
        Retry = "retry",
        Ledger = "ledger",
        DryRun = "dry-run",
    }
}

impl Hold {
    /// Whether it waits for a deploy tool.
    pub fn is_deploy(self) -> bool {
        matches!(self, Self::Helm | Self::Flux | Self::ArgoCd | Self::Settle)
    }

    /// Whether it ends when another workload moves on.
    pub fn is_queue(self) -> bool {
        matches!(self, Self::After | Self::Staged)
    }
}

/// A hold with its particulars.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Wait {
    pub hold: Hold,
    /// A phrase for people. It stays the same while the hold does, so that it is logged and stored once.
    pub detail: String,
    /// When to decide again, if no event comes first.
    pub until: Option<Time>,
}

impl Wait {
    pub fn new(hold: Hold, detail: impl Into<String>) -> Self {
        Self { hold, detail: detail.into(), until: None }
    }

    #[must_use]
    pub fn until(self, time: Time) -> Self {
        Self { until: Some(time), ..self }
    }
}
