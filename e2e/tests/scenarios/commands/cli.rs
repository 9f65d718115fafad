//! Checks what lull's commands say against the pods.

use std::collections::BTreeMap;

pub use lull_e2e::lull::commands::*;
use lull_e2e::*;

/// Waits until `explain` shows this state and hold, and agrees with the kubelet's records on every pod. Then checks
/// that `status` says the same. The workload must stay as it is meanwhile.
#[track_caller]
pub fn assert_shown(t: &Scenario, workload: &Object, state: &str, hold: Option<&str>) -> Value {
    let (report, stale, ready) =
        eventually(&format!("lull explain shows {workload} as {state}, {hold:?}"), || {
            let ran = run(t, &format!("explain {workload} -o json"));
            let report: Value = serde_json::from_str(&ran.out).map_err(|_| format!("{ran:?}"))?;
            let (pods, stale) = (t.pods(workload), t.stale_pods(workload));
            let is_stale = |pod: &Pod| stale.iter().any(|it| it.uid == pod.uid);
            let real: BTreeMap<_, _> =
                pods.iter().map(|pod| (&*pod.object.name, (is_stale(pod), pod.ready))).collect();
            let shown = items(&report["pods"]).iter();
            let shown = shown.map(|pod| (text(&pod["name"]), (pod["stale"] == true, pod["ready"] == true)));
            if report["state"] != state
                || report["hold"]["name"].as_str() != hold
                || shown.collect::<BTreeMap<_, _>>() != real
            {
                return Err(format!("it shows {report:#}, and the pods are {real:?}"));
            }
            Ok((report, stale.len(), pods.iter().filter(|pod| pod.ready).count()))
        });
    let counts = [format!("{ready}/{}", t.get(workload)["spec"]["replicas"]), stale.to_string()];
    // For a fresh workload, `status` takes the ready pods from the workload's status, which may be a moment behind.
    eventually(&format!("lull status agrees on {workload}"), || {
        let status = run(t, "status").expect(0, &[]);
        let row = status.row(&workload.to_string());
        let agrees = matches!(row[..], [_, shown, ready, stale, _, waits]
            if shown == state && [ready, stale] == counts && waits == hold.unwrap_or("-"));
        if agrees { Ok(()) } else { Err(format!("{status:#?}")) }
    });
    report
}
