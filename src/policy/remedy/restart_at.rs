//! An Argo Rollout's `restartAt`: its controller replaces every pod that is older than that time, of every revision.

use serde_json::json;

use super::interface::{Order, Remedy, Replacer, Wishes, by_pods};
use crate::model::{Strategy, Time};
use crate::protocol::Action;

pub(super) const REMEDY: Remedy = Remedy {
    name: "restart-at",
    replacer: Replacer::Controller,
    suits,
    next: |order| {
        let patch = json!({ "spec": { "restartAt": time(order).to_string() } });
        Ok(order.write(Action::Merge { version: order.workload.version.clone(), patch }))
    },
    follow: by_pods,
};

fn suits(wishes: &Wishes<'_>) -> Option<&'static str> {
    let cannot_mark = wishes.workload.template.from_pods && wishes.strategy != Strategy::Evict;
    let asked = wishes.overrides.restart_in_place.then_some("its rollout-strategy is restart");
    asked
        .or(cannot_mark.then_some("its workloadRef is not to a Deployment"))
        .filter(|_| wishes.kind_offers(&REMEDY))
}

/// The earliest time that reaches every stale pod. It spares those that have come since the change, such as a canary's.
fn time(&Order { workload, verdict, requested, now, .. }: &Order<'_>) -> Time {
    let time = verdict.cutoff(requested).unwrap_or(now);
    // The controller takes a time that it is done with for no request.
    if Some(time) == workload.status.restarted_at { time.next_second() } else { time }
}
