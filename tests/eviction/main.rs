//! The bounds of an eviction, in states that the test cluster does not reach.

mod around;
mod fleet;

use std::sync::Arc;

use lull::cluster::decode::Decoder;
use lull::model::{Detached, Key, NodeTime, Pod, Step, Time, UpdateStyle, Workload, WorkloadKind};
use lull::policy::remedy::evict;
use lull::policy::staleness::{Judged, Verdict};
use serde_json::{Value, json};

fn decode(kind: WorkloadKind, object: Value) -> Option<Workload> {
    let decoder = Decoder { key: Key::new(&[1; 32]), settings: Arc::default() };
    decoder.workload(kind, &object.to_string(), Time::default()).ok()
}

#[test]
fn a_rollout_has_argos_default_for_max_unavailable() {
    let cases = [
        (1, json!({"canary": {}}), 0),
        (9, json!({"canary": {}}), 2),
        (9, json!({"canary": {"maxUnavailable": 3}}), 3),
        (9, json!({"blueGreen": {}}), 0),
    ];
    for (replicas, strategy, unavailable) in cases {
        let rollout =
            decode(WorkloadKind::ROLLOUT, json!({"spec": {"replicas": replicas, "strategy": strategy}}));
        assert_eq!(rollout.map(|it| it.spec.style), Some(UpdateStyle::Rolling { surge: 0, unavailable }));
    }
}

#[test]
fn a_released_pod_makes_room_under_a_full_quota_only_if_max_unavailable_allows() {
    let kept = Pod { ready_since: Some(NodeTime(Time::default())), ..Pod::default() };
    let detached = Pod { detached: Some(Detached { revision: "a".into(), replicas: 2 }), ..kept.clone() };
    let pods = [kept, detached.clone()].map(|pod| Judged { pod, stale: true, ..Judged::default() });
    let verdict = Verdict { pods: pods.into(), ..Verdict::default() };
    for (refused, unavailable, goes) in [("True", 1, true), ("True", 0, false), ("False", 1, false)] {
        let web = json!({
            "spec": {"replicas": 2, "strategy": {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": unavailable}}},
            "status": {"conditions": [{"type": "ReplicaFailure", "status": refused}]},
        });
        let step =
            decode(WorkloadKind::DEPLOYMENT, web).map(|web| evict::surplus(&web, &verdict, Time::default()));
        assert_eq!(step, Some(goes.then(|| Step::Evict(detached.clone()))));
    }
}
