//! An Argo Rollout's `restartAt`: its controller replaces every pod that is older than that time.

use serde_json::json;

use super::interface::{Remedy, Replacer, by_pods};
use crate::protocol::Action;

pub(super) const REMEDY: Remedy = Remedy {
    name: "restart-at",
    replacer: Replacer::Controller,
    suits: |wishes| {
        (wishes.kind_offers(&REMEDY) && wishes.overrides.restart_in_place)
            .then_some("its rollout-strategy is restart")
    },
    next: |order| {
        let patch = json!({ "spec": { "restartAt": order.now.to_string() } });
        Ok(order.write(Action::Merge { version: order.workload.version.clone(), patch }))
    },
    follow: by_pods,
};
