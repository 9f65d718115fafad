//! Which way a workload is restarted, and why.

use super::overrides::Overrides;
use crate::model::{
    owner::DeployOwner,
    pod::Pod,
    settings::{Method, Settings, Strategy},
    workload::{UpdateStyle, Workload},
};

/// A method with its reason.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Choice {
    pub method: Method,
    /// The strategy that was asked for. It also decides which marker a new Job gets.
    pub strategy: Strategy,
    pub why: &'static str,
}

impl Choice {
    /// Whether lull may remove pods that the workload's own updates would leave alone.
    pub fn evicts_by_name(&self) -> bool {
        self.strategy == Strategy::Evict && self.method == Method::Evict
    }
}

/// `reverts` is how often a patch of lull's has been undone.
pub fn choose(workload: &Workload, overrides: &Overrides, settings: &Settings, reverts: u32) -> Choice {
    let strategy = overrides.strategy.unwrap_or(settings.strategy);
    let asked = if overrides.strategy.is_some() {
        "its lull.dev/strategy asks for it"
    } else {
        "--reload-strategy asks for it"
    };
    let tolerated = u32::from(reverts_only_by_deploying(workload));
    let (method, why) = match (workload.id.kind.own_remedy, strategy) {
        (Some("recreate"), _) => (Method::Recreate, "a Job's template cannot change"),
        (Some("trigger"), _) => (Method::Trigger, "a CronJob runs once for each change"),
        (Some("restart-at"), _) if overrides.restart_in_place => {
            (Method::RestartAt, "its rollout-strategy is restart")
        }
        (_, Strategy::Template) => (Method::Template, asked),
        (_, Strategy::Evict) => (Method::Evict, asked),
        (_, Strategy::EnvVars) => (Method::EnvVars, asked),
        (_, Strategy::Annotations) => (Method::Annotations, asked),
        (_, Strategy::Auto) => match workload.fragility {
            Some(fragility) => (Method::Evict, fragility.into()),
            None if reverts > tolerated => (Method::Evict, "an earlier change to its template was reverted"),
            None => (Method::Template, "nothing that owns it objects to a template annotation"),
        },
    };
    Choice { method, strategy, why }
}

/// Whether Helm alone owns the workload. `helm upgrade --force` drops the marker without meaning to fight over it, so
/// there only reverts in a row count, with no finished restart between them.
pub fn reverts_only_by_deploying(workload: &Workload) -> bool {
    matches!(*workload.provenance.owners, [DeployOwner::Helm(_)])
}

/// Whether the workload's own updates leave this pod alone: under `OnDelete`, or below a partition.
pub fn is_pinned(workload: &Workload, pod: &Pod) -> bool {
    let spec = &workload.spec;
    let below =
        |ordinal: u32| spec.partition > 0 && ordinal < spec.first_ordinal.saturating_add(spec.partition);
    spec.style == UpdateStyle::OnDelete || pod.ordinal().is_some_and(below)
}
