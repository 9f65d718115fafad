//! The status that a real kubelet would report for a pod in each state.

use serde_json::{Value, json};

use crate::{SignedDuration, Timestamp, items, text};

pub(super) enum State<'a> {
    /// For a source or key, which the message names.
    Waiting(&'a str),
    Running {
        ready: bool,
    },
    Finished {
        exit_code: i64,
    },
}

/// A pod's starts so far.
#[derive(Clone, Copy)]
pub(super) struct Starts {
    pub first: Timestamp,
    pub latest: Timestamp,
    pub restarts: u32,
}

impl Starts {
    pub fn once(time: Timestamp) -> Self {
        Self { first: time, latest: time, restarts: 0 }
    }
}

/// A merge patch for the status subresource. It names the uid, since a StatefulSet's pods share their names.
///
/// Every time in it is read from the node's clock, which is `skew` ahead of the API server's.
pub(super) fn patch(pod: &Value, state: &State<'_>, starts: Starts, skew: SignedDuration) -> Value {
    let created = text(&pod["metadata"]["creationTimestamp"]).parse().expect("a creation time");
    let [accepted, first, latest, now] =
        [created, starts.first, starts.latest, Timestamp::now()].map(|time| format!("{:.0}", time + skew));
    let ended = |code: i64, from: &str, to: &str| {
        let reason = if code == 0 { "Completed" } else { "Error" };
        json!({"terminated": {"exitCode": code, "reason": reason, "startedAt": from, "finishedAt": to}})
    };
    let (phase, container) = match state {
        State::Waiting(why) => {
            ("Pending", json!({"waiting": {"reason": "CreateContainerConfigError", "message": why}}))
        }
        State::Running { .. } => ("Running", json!({"running": {"startedAt": latest}})),
        State::Finished { exit_code } => {
            (if *exit_code == 0 { "Succeeded" } else { "Failed" }, ended(*exit_code, &latest, &now))
        }
    };
    let ready = matches!(state, State::Running { ready: true });
    let initialized = phase != "Pending";
    let init = if initialized { ended(0, &first, &first) } else { container.clone() };
    let last = if starts.restarts > 0 { ended(1, &first, &latest) } else { json!({}) };

    let statuses = |list: &str, more: Value| -> Value {
        let status = |container: &Value| {
            let mut status = more.clone();
            status["name"] = container["name"].clone();
            status["image"] = container["image"].clone();
            status["imageID"] = json!("");
            status
        };
        items(&pod["spec"][list]).iter().map(status).collect()
    };
    let condition = |name: &str, holds: bool, since: &str| json!({"type": name, "status": if holds { "True" } else { "False" }, "lastTransitionTime": since});
    json!({
        "metadata": {"uid": pod["metadata"]["uid"]},
        "status": {
            "phase": phase,
            "startTime": accepted,
            "conditions": [
                condition("Initialized", initialized, &first),
                condition("ContainersReady", ready, &now),
                condition("Ready", ready, &now),
            ],
            "initContainerStatuses": statuses("initContainers", json!({"state": init, "ready": initialized, "restartCount": 0})),
            "containerStatuses": statuses("containers", json!({
                "state": container,
                "lastState": last,
                "ready": ready,
                "started": phase == "Running",
                "restartCount": starts.restarts,
            })),
        },
    })
}
