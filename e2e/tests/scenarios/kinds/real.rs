//! The real controllers of Argo Rollouts and OpenKruise, each for one test.
//!
//! They listen on every address and have no option against that, so each runs in a network namespace that has only
//! loopback.

use std::path::{Path, PathBuf};
use std::sync::Once;

use lull_e2e::{
    api::Task,
    process::{Process, scratch_dir},
    tools::{SOCAT, crds},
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

/// What a variable names, if it is set.
pub fn named_by(variable: &str) -> Option<PathBuf> {
    std::env::var_os(variable).filter(|it| !it.is_empty()).map(Into::into)
}

impl Real {
    pub fn rollouts(t: &Scenario, folder: &Path) -> Self {
        static INSTALL: Once = Once::new();
        INSTALL.call_once(|| {
            t.kubectl(&["apply", "--server-side", "--kustomize", &folder.join("crds").to_string_lossy()]);
            t.kubectl(&["wait", "--for=condition=Established", "--timeout=2m", "crd", "--all"]);
            eventually("Rollouts are served", || {
                t.try_request(api::Verb::Get, &ROLLOUT.path(""), &Value::Null)
            });
        });
        let args = ["--leader-elect=false", "--namespaced", "--namespace", &t.namespace];
        Self::start(t, &folder.join("rollouts-controller"), &args, "Started rollout workers")
    }

    /// It cannot be kept to one namespace, so it needs a private cluster. The API server cannot reach its webhooks, so none is registered.
    pub fn kruise(t: &Scenario, program: &Path) -> Self {
        let crds = crds::KRUISE.folder().unwrap().join("config/crd/bases");
        t.kubectl(&["apply", "--server-side", "--filename", &crds.to_string_lossy()]);
        t.kubectl(&["wait", "--for=condition=Established", "--timeout=2m", "crd", "--all"]);
        for (kind, name) in [
            ("MutatingWebhookConfiguration", "kruise-mutating-webhook-configuration"),
            ("ValidatingWebhookConfiguration", "kruise-validating-webhook-configuration"),
        ] {
            let api = "admissionregistration.k8s.io/v1";
            let empty = manifest(Kind::new(api, kind), name).annotate("template", "[]");
            t.request(api::Verb::Post, &format!("/apis/{api}/{}s", kind.to_lowercase()), &empty.0);
        }
        let args = ["--enable-leader-election=false", "--enable-pprof=false"];
        Self::start(t, program, &args, "Starting workers")
    }

    fn start(t: &Scenario, program: &Path, args: &[&str], started: &str) -> Self {
        let (dir, address) = (scratch_dir("controller"), t.cluster.url().replace("https://", ""));
        let mut command = t.cluster.command("unshare");
        command.args(["--user", "--map-root-user", "--net", "sh", "-c", RUN, "controller"]).current_dir(&dir);
        command.arg(SOCAT.path()).args(address.rsplit(':').next()).arg(program).args(args);
        // The etcd of these tests serves no streaming lists.
        command.env("KUBE_FEATURE_WatchListClient", "false");
        // Kruise starts its controllers once it can reach its own webhook server.
        command.env("WEBHOOK_HOST", "localhost").env("WEBHOOK_CERT_DIR", dir.join("certificates"));
        let _relay = relay(block_on(async { UnixListener::bind(dir.join("api.sock")) }).unwrap(), address);
        let mut process = Process::spawn(&mut command).expect("start unshare");
        eventually(&format!("{} has started", program.display()), || {
            let output = process.output();
            assert!(process.exited().is_none(), "{} has ended:\n{output}", program.display());
            output.contains(started).then_some(()).ok_or(output)
        });
        Self { process, _relay }
    }
}

impl Drop for Real {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let log = self.process.output();
            let lines: Vec<_> = log.lines().collect();
            eprintln!("--- The controller's log\n{}", lines[lines.len().saturating_sub(20)..].join("\n"));
        }
    }
}
