//! Runs lull's commands, and checks what they say against the pods.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;

use lull_e2e::*;

/// A command that has ended.
#[derive(Debug)]
pub struct Ran {
    pub code: i32,
    pub out: String,
    pub err: String,
}

impl Ran {
    pub fn of(command: &mut Command) -> Self {
        let output = process::output(command).expect("run a command");
        Self { code: output.status.code().expect("an exit code"), out: output.stdout, err: output.stderr }
    }

    /// Asserts the exit code, and that these words were printed.
    #[track_caller]
    pub fn expect(self, code: i32, words: &[&str]) -> Self {
        let said = |word: &&str| self.out.contains(word) || self.err.contains(word);
        assert!(self.code == code && words.iter().all(said), "expected {code} and {words:?}: {self:#?}");
        self
    }

    /// The words of the row that starts with `first`.
    pub fn row(&self, first: &str) -> Vec<&str> {
        let mut rows = self.out.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
        rows.find(|row| row.first() == Some(&first)).unwrap_or_default()
    }
}

/// `lull <line>` in the test's namespace. It is told where the ledger is, since the cluster has many.
pub fn command(t: &Scenario, line: &str) -> Command {
    command_of(lull::binary(), t, line)
}

/// [`command`] for another lull than the one under test.
pub fn command_of(binary: &Path, t: &Scenario, line: &str) -> Command {
    let mut command = t.cluster.command(binary);
    command.env("LULL_STATE_NAMESPACE", &t.state_namespace).args(["-n", &t.namespace]).args(line.split(' '));
    command
}

pub fn run(t: &Scenario, line: &str) -> Ran {
    Ran::of(&mut command(t, line))
}

/// Runs a `wait` that must not succeed, until it has got far enough within its time to say these words.
#[track_caller]
pub fn times_out(t: &Scenario, line: &str, words: &[&str]) -> Ran {
    eventually(&format!("lull {line} says {words:?}"), || {
        let ran = run(t, &format!("{line} --timeout=5s")).expect(3, &[]);
        if words.iter().all(|word| ran.out.contains(word)) { Ok(ran) } else { Err(format!("{ran:#?}")) }
    })
}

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
