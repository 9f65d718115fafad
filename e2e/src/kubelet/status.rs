//! The status that a real kubelet would report for a pod in each state.

use std::time::Duration;

use serde_json::{Value, json};

use super::faults::LEAKED;
use crate::{SignedDuration, Timestamp, items, text};

pub(super) enum State<'a> {
    /// For config that is missing or unusable, which the message names.
    Waiting(&'a str),
    Running {
        ready: bool,
    },
    /// The container has just exited, and will be started again.
    Crashed,
    /// The container is not started again for this long.
    BackingOff(Duration),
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
    /// The start and end of the latest container that has exited and made way.
    pub last_run: Option<(Timestamp, Timestamp)>,
    /// For a pod that was unready before this report, since a condition's time moves only with its status.
    pub unready_since: Option<Timestamp>,
}

impl Starts {
    pub fn once(time: Timestamp) -> Self {
        Self { first: time, latest: time, restarts: 0, last_run: None, unready_since: None }
    }
}

/// A merge patch for the status subresource. It names the uid, since a StatefulSet's pods share their names.
///
/// Every time in it is read from the node's clock, which is `skew` ahead of the API server's.
pub(super) fn patch(pod: &Value, state: &State<'_>, starts: Starts, skew: SignedDuration) -> Value {
    let created = text(&pod["metadata"]["creationTimestamp"]).parse().expect("a creation time");
    let on_node = |time: Timestamp| format!("{:.0}", time + skew);
    let [accepted, first, latest, now] =
        [created, starts.first, starts.latest, Timestamp::now()].map(on_node);
    let ended = |code: i64, from: &str, to: &str| {
        let reason = if code == 0 { "Completed" } else { "Error" };
        json!({"terminated": {"exitCode": code, "reason": reason, "startedAt": from, "finishedAt": to}})
    };
    let crashed = |from: &str, to: &str| {
        let mut state = ended(1, from, to);
        state["terminated"]["message"] =
            json!(format!("FATAL: cannot reach postgres://app:{LEAKED}@db/shop"));
        state
    };
    let (phase, container) = match state {
        State::Waiting(why) => {
            ("Pending", json!({"waiting": {"reason": "CreateContainerConfigError", "message": why}}))
        }
        State::Running { .. } => ("Running", json!({"running": {"startedAt": latest}})),
        State::Crashed => ("Running", crashed(&latest, &now)),
        State::BackingOff(delay) => {
            let [name, namespace, uid] = ["name", "namespace", "uid"].map(|key| text(&pod["metadata"][key]));
            let container = text(&pod["spec"]["containers"][0]["name"]);
            let message = format!(
                "back-off {delay:?} restarting failed container={container} pod={name}_{namespace}({uid})"
            );
            ("Running", json!({"waiting": {"reason": "CrashLoopBackOff", "message": message}}))
        }
        State::Finished { exit_code } => {
            (if *exit_code == 0 { "Succeeded" } else { "Failed" }, ended(*exit_code, &latest, &now))
        }
    };
    let ready = matches!(state, State::Running { ready: true });
    let initialized = phase != "Pending";
    let init = if initialized { ended(0, &first, &first) } else { container.clone() };
    let last = starts.last_run.map_or(json!({}), |(from, to)| crashed(&on_node(from), &on_node(to)));
    let since = starts.unready_since.filter(|_| !ready).map_or(now.clone(), on_node);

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
                condition("ContainersReady", ready, &since),
                condition("Ready", ready, &since),
            ],
            "initContainerStatuses": statuses("initContainers", json!({"state": init, "ready": initialized, "restartCount": 0})),
            "containerStatuses": statuses("containers", json!({
                "state": container,
                "lastState": last,
                "ready": ready,
                "started": matches!(state, State::Running { .. }),
                "restartCount": starts.restarts,
            })),
        },
    })
}
