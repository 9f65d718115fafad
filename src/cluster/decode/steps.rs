//! Where an Argo Rollout stands in its canary or blue-green steps.

use serde_json::Value;

use super::template::{items, text};
use crate::model::{Pause, Status, Time};

/// The analyses that a rollout waits for. A background analysis only runs beside it.
const ANALYSES: [&str; 3] = [
    "/canary/currentStepAnalysisRunStatus/status",
    "/blueGreen/prePromotionAnalysisRunStatus/status",
    "/blueGreen/postPromotionAnalysisRunStatus/status",
];

/// Adds to what every kind's status says.
pub(super) fn read(usual: Status, replicas: u32, spec: &Value, status: &Value) -> Status {
    let stable = status["stableRS"].as_str().filter(|hash| !hash.is_empty()).map(Into::into);
    let known = Status { stable, restarted_at: Time::parse(text(&status["restartedAt"])), ..usual };
    let strategy = &spec["strategy"];
    let delays = !strategy["blueGreen"].is_null() || !strategy["canary"]["trafficRouting"].is_null();
    let keeps_old_pods = delays
        && !known.is_unpromoted()
        && known.updated.min(known.available) >= replicas
        && known.total > known.updated;
    let waiting = pause(strategy, status).or(keeps_old_pods.then_some(Pause::ScaleDown));
    Status { waiting: waiting.filter(|_| !known.aborted), ..known }
}

fn pause(strategy: &Value, status: &Value) -> Option<Pause> {
    let index = status["currentStepIndex"].as_u64().and_then(|index| usize::try_from(index).ok());
    let step = index.map_or(&Value::Null, |index| &strategy["canary"]["steps"][index]);
    let is_timed = |condition: &Value| match text(&condition["reason"]) {
        "CanaryPauseStep" => !step["pause"]["duration"].is_null(),
        "BlueGreenPause" => strategy["blueGreen"]["autoPromotionEnabled"] != false,
        // An analysis that is inconclusive leaves the decision to a person.
        _ => false,
    };
    let is_running =
        |pointer: &&str| status.pointer(pointer).is_some_and(|it| it == "Pending" || it == "Running");
    let is_tested =
        ANALYSES.iter().any(is_running) || !step["experiment"].is_null() || !step["plugin"].is_null();
    match items(&status["pauseConditions"]) {
        [] => is_tested.then_some(Pause::Analysis),
        conditions if conditions.iter().all(is_timed) => Some(Pause::Timer),
        _ => Some(Pause::Person),
    }
}
