//! Argo Rollouts' real controller, one for each test's namespace.
//!
//! It serves metrics on every address and has no option against that, so it runs in a network namespace that has only
//! loopback.

use std::path::Path;
use std::sync::Once;

use lull_e2e::{
    api::Task,
    process::{Process, scratch_dir},
    tools::SOCAT,
    *,
};
use tokio::net::UnixListener;

use crate::argocd::server::relay;
use crate::drop_in::stand_ins::ROLLOUT;

/// Takes socat, the API server's port, and then the controller's command line.
const RUN: &str = r#"
set -eu
"$1" -u /dev/null INTERFACE:lo,iff-up
"$1" "TCP4-LISTEN:$2,bind=127.0.0.1,fork,nodelay,backlog=128" UNIX-CONNECT:api.sock &
until "$1" -u /dev/null "TCP4:127.0.0.1:$2" 2> /dev/null; do sleep 0.2; done
shift 2
exec "$@"
"#;

pub struct Real {
    process: Process,
    _relay: Task,
}

impl Real {
    pub fn start(t: &Scenario, folder: &Path) -> Self {
        static INSTALL: Once = Once::new();
        INSTALL.call_once(|| {
            t.kubectl(&["apply", "--server-side", "--kustomize", &folder.join("crds").to_string_lossy()]);
            t.kubectl(&["wait", "--for=condition=Established", "--timeout=2m", "crd", "--all"]);
            eventually("Rollouts are served", || {
                t.try_request(api::Verb::Get, &ROLLOUT.path(""), &Value::Null)
            });
        });
        let (dir, address) = (scratch_dir("rollouts"), t.cluster.url().replace("https://", ""));
        let mut command = t.cluster.command("unshare");
        command.args(["--user", "--map-root-user", "--net", "sh", "-c", RUN, "rollouts"]).current_dir(&dir);
        command.arg(SOCAT.path()).args(address.rsplit(':').next()).arg(folder.join("rollouts-controller"));
        command.args(["--leader-elect=false", "--namespaced", "--namespace", &t.namespace]);
        // The etcd of these tests serves no streaming lists.
        command.env("KUBE_FEATURE_WatchListClient", "false");
        let _relay = relay(block_on(async { UnixListener::bind(dir.join("api.sock")) }).unwrap(), address);
        let mut process = Process::spawn(&mut command).expect("start unshare");
        eventually("Argo Rollouts' controller has started", || {
            let output = process.output();
            assert!(process.exited().is_none(), "the controller in LULL_E2E_ROLLOUTS has ended:\n{output}");
            output.contains("Started rollout workers").then_some(()).ok_or(output)
        });
        Self { process, _relay }
    }
}

impl Drop for Real {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let log = self.process.output();
            let lines: Vec<_> = log.lines().collect();
            eprintln!("--- Argo Rollouts' log\n{}", lines[lines.len().saturating_sub(20)..].join("\n"));
        }
    }
}
