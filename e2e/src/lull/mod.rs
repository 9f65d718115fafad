//! Runs the real `lull` binary as the chart would: with its ServiceAccount, arguments and variables.

mod binary;
pub mod commands;
mod install;
mod metrics;
mod released;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::{Command, ExitStatus};
use std::sync::Arc;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
pub use binary::{binary, build};
pub use install::Install;
pub use metrics::{Metrics, http_get};
pub use released::{Released, released};
use serde_json::{Value, json};

use crate::audit::Request;
use crate::port::Port;
use crate::process::{Process, read_lossy, scratch_path};
use crate::{Cluster, Helm, HelmVersion, Manifest, Object, eventually, parse_yaml, repository, text};

/// The variable for `--outage-grace`.
pub const OUTAGE_GRACE: &str = "LULL_OUTAGE_GRACE";

/// How to install and start lull. See [`Scenario::lull`](crate::Scenario::lull).
#[derive(Clone)]
pub struct LullBuilder {
    cluster: Arc<Cluster>,
    state_namespace: String,
    release: String,
    /// The harness's own values, which the test's override.
    defaults: Value,
    helm_args: Vec<String>,
    flags: Vec<String>,
    env: BTreeMap<String, String>,
    server: String,
    expect_forbidden: bool,
    /// `None` for this checkout's binary and chart.
    released: Option<&'static Released>,
}

impl LullBuilder {
    /// The chart's default install, which watches the whole cluster, with JSON logs, a short debounce and a short
    /// grace after an outage. On the shared cluster it writes no ConfigStatus, since that would depend on whether another
    /// test has installed the kind yet.
    pub fn new(cluster: &Arc<Cluster>, state_namespace: &str) -> Self {
        let status = json!({"enabled": !cluster.is_shared()});
        Self {
            cluster: cluster.clone(),
            state_namespace: state_namespace.to_owned(),
            release: state_namespace.to_owned(),
            defaults: json!({"debounce": "500ms", "configStatus": status, "reloader": {"logFormat": "json"}}),
            helm_args: Vec::new(),
            flags: Vec::new(),
            env: BTreeMap::from([(OUTAGE_GRACE.to_owned(), "1s".to_owned())]),
            server: cluster.url(),
            expect_forbidden: false,
            released: None,
        }
    }

    /// Watches only these namespaces, under Roles.
    pub fn namespaces(mut self, namespaces: &[&str]) -> Self {
        let scope = json!({"reloader": {"watchGlobally": false, "namespaces": namespaces}});
        self.defaults = Manifest(self.defaults).merge(scope).0;
        self
    }

    /// Goes back to the chart's default scope. That would disturb other tests, so it needs a private cluster.
    pub fn cluster_wide(mut self) -> Self {
        if let Some(values) = self.defaults["reloader"].as_object_mut() {
            values.retain(|key, _| key != "watchGlobally" && key != "namespaces");
        }
        self
    }

    /// Installs the kind ConfigStatus and writes those, in any scope and on any cluster.
    pub fn publishing(self) -> Self {
        self.set("configStatus.enabled=true,configStatus.crd=true")
    }

    /// A chart value, as for `helm --set`: `reloader.enableHA=true`.
    pub fn set(mut self, assignment: &str) -> Self {
        self.helm_args.extend(["--set".to_owned(), assignment.to_owned()]);
        self
    }

    /// Chart values, as YAML or JSON.
    pub fn values(mut self, values: impl ToString) -> Self {
        self.helm_args.extend(["--values".to_owned(), values_file(&values.to_string())]);
        self
    }

    /// A flag after the chart's own: `--debounce=2s`. A repeated flag's last value wins.
    pub fn flag(mut self, flag: &str) -> Self {
        self.flags.push(flag.to_owned());
        self
    }

    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.env.insert(name.to_owned(), value.to_owned());
        self
    }

    /// Leaves the grace after an outage as long as a real kubelet needs it.
    pub fn default_outage_grace(mut self) -> Self {
        self.env.remove(OUTAGE_GRACE);
        self
    }

    /// The [`released`] binary and chart, in place of this checkout's.
    pub fn released(mut self) -> Self {
        self.released = Some(released());
        self
    }

    /// The Helm release's name, for a second instance in the same namespace.
    pub fn release(mut self, name: &str) -> Self {
        name.clone_into(&mut self.release);
        self
    }

    /// Connects through another URL, such as a [`Proxy`](crate::Proxy)'s.
    pub fn server(mut self, url: &str) -> Self {
        url.clone_into(&mut self.server);
        self
    }

    /// Otherwise any 403 for lull's account fails the test.
    pub fn expect_forbidden(mut self) -> Self {
        self.expect_forbidden = true;
        self
    }

    /// Installs the chart, starts lull, and waits until it is ready.
    #[track_caller]
    pub fn start(self) -> Lull {
        let mut lull = self.install();
        lull.start();
        lull
    }

    /// Installs the chart, but does not start lull yet.
    #[track_caller]
    pub fn install(self) -> Lull {
        let chart = self.released.map_or_else(|| repository().join("deploy/chart"), |it| it.chart.clone());
        let chart = chart.display().to_string();
        let defaults = values_file(&self.defaults.to_string());
        let mut args = vec!["template", &self.release, &chart, "--values", &defaults];
        args.extend(self.helm_args.iter().map(String::as_str));
        let rendered = Helm::new(&self.cluster, HelmVersion::V3, &self.state_namespace).run(&args);
        let install =
            Install::apply(self.cluster.api.in_namespace(&self.state_namespace), parse_yaml(&rendered));
        Lull::new(self, Arc::new(install))
    }
}

fn values_file(content: &str) -> String {
    let path = scratch_path("values.yaml");
    std::fs::write(&path, content).expect("write a values file");
    path.display().to_string()
}

/// One replica of lull.
///
/// Dropping it kills the process. That fails the test if lull had ended unasked, or was ever refused a request.
/// If the test has failed, it prints lull's log.
pub struct Lull {
    pub install: Arc<Install>,
    pub pod_name: String,
    /// Takes effect at the next start.
    pub flags: Vec<String>,
    pub kubeconfig: PathBuf,
    /// Where lull listens. It stays the same across restarts.
    pub address: Port,
    credential: String,
    builder: LullBuilder,
    log: PathBuf,
    process: Option<Process>,
}

impl Lull {
    fn new(builder: LullBuilder, install: Arc<Install>) -> Self {
        let token = install.token();
        let claims = token.split('.').nth(1).and_then(|claims| BASE64_URL_SAFE_NO_PAD.decode(claims).ok());
        let claims: Value = serde_json::from_slice(&claims.unwrap_or_default()).expect("a JSON Web Token");
        Self {
            pod_name: format!("{}-{:05x}", install.name, fastrand::u32(..1 << 20)),
            flags: builder.flags.clone(),
            kubeconfig: builder.cluster.kubeconfig_for(&builder.server, &token, &builder.state_namespace),
            address: Port::reserve(),
            credential: format!("JTI={}", text(&claims["jti"])),
            log: scratch_path("lull.log"),
            process: None,
            install,
            builder,
        }
    }

    /// Another replica of the same install, with a name, port and token of its own. It is not started yet.
    pub fn replica(&self) -> Self {
        self.replica_through(&self.builder.server)
    }

    /// Like [`Lull::replica`], connecting through another URL.
    pub fn replica_through(&self, server: &str) -> Self {
        Self::new(self.builder.clone().server(server), self.install.clone())
    }

    /// The command that starts this replica.
    pub fn command(&self) -> Command {
        let mut env = self.install.env(&self.pod_name);
        env.extend(self.builder.env.clone());
        let program = match self.builder.released {
            Some(released) => &released.binary,
            None => binary(),
        };
        let mut command = self.builder.cluster.command(program);
        command.args(self.install.args(&env)).arg(format!("--listen={}", self.address)).args(&self.flags);
        command.env("KUBECONFIG", &self.kubeconfig).envs(env);
        command
    }

    /// Starts the process, also after a stop, and waits until it is ready.
    #[track_caller]
    pub fn start(&mut self) {
        self.spawn();
        self.wait_ready();
    }

    /// Starts the process without waiting.
    pub fn spawn(&mut self) {
        assert!(self.process.is_none(), "lull is already running");
        self.process = Some(Process::spawn_logging_to(&mut self.command(), &self.log).expect("start lull"));
    }

    #[track_caller]
    pub fn wait_ready(&mut self) {
        eventually("lull is ready", || {
            assert!(self.is_running(), "lull ended before it was ready");
            match self.get("/readyz") {
                Ok((200, _)) => Ok(()),
                other => Err(format!("{other:?}")),
            }
        });
    }

    /// Sends SIGTERM, and waits for the end.
    #[track_caller]
    pub fn stop(&mut self) -> ExitStatus {
        self.signal("TERM");
        self.wait_exit()
    }

    /// Waits for an exit that the test expects.
    #[track_caller]
    pub fn wait_exit(&mut self) -> ExitStatus {
        self.process.take().expect("lull was started").wait()
    }

    /// `kill -9`.
    #[track_caller]
    pub fn kill(&mut self) {
        assert!(self.is_running(), "lull had already ended");
        self.process = None;
    }

    /// Sends a signal, named as for `kill -s`: `STOP`, `CONT`.
    pub fn signal(&self, name: &str) {
        self.process.as_ref().expect("lull was started").signal(name);
    }

    pub fn is_running(&mut self) -> bool {
        self.process.as_mut().is_some_and(|process| process.exited().is_none())
    }

    pub fn pid(&self) -> u32 {
        self.process.as_ref().expect("lull was started").id()
    }

    /// All that this replica has logged, across restarts.
    pub fn log(&self) -> String {
        read_lossy(&self.log)
    }

    /// The log's JSON lines.
    pub fn log_lines(&self) -> Vec<Value> {
        self.log().lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
    }

    /// The status code and body of a GET on lull's port.
    pub fn get(&self, path: &str) -> std::io::Result<(u16, String)> {
        http_get(&self.address.to_string(), path)
    }

    #[track_caller]
    pub fn metrics(&self) -> Metrics {
        Metrics(self.get("/metrics").expect("scrape lull").1)
    }

    /// Waits until a metric, summed over the series with these labels, has this value. Absent counts as 0.
    #[track_caller]
    pub fn wait_metric(&self, name: &str, labels: &[(&str, &str)], expected: f64) {
        eventually(&format!("{name}{labels:?} is {expected}"), || {
            let actual = self.metrics().sum(name, labels);
            if actual == expected { Ok(()) } else { Err(format!("it is {actual}")) }
        });
    }

    /// Waits until lull logs that it holds this workload back for this reason. Good for pacing a test, not as proof.
    #[track_caller]
    pub fn wait_hold(&self, workload: &Object, hold: &str) {
        let name = format!("{}/{workload}", workload.namespace);
        eventually(&format!("lull logs the hold {hold} for {workload}"), || {
            self.log_lines().iter().any(|line| line["workload"] == name && line["hold"] == hold)
        });
    }

    /// Every request of this replica.
    pub fn requests(&self) -> Vec<Arc<Request>> {
        self.builder.cluster.audit.requests(|request| request.credential == self.credential)
    }

    fn fault(&mut self) -> Option<String> {
        if let Some(status) = self.process.as_mut().and_then(Process::exited) {
            return Some(format!("lull ended by itself ({status})"));
        }
        let cluster = &self.builder.cluster;
        let mut refused = cluster.audit.requests(|it| it.user == self.install.user && it.code == 403);
        refused.retain(|request| !cluster.was_starting_at(request.received));
        (!self.builder.expect_forbidden && !refused.is_empty())
            .then(|| format!("the chart's RBAC refused lull: {refused:#?}"))
    }
}

impl Drop for Lull {
    fn drop(&mut self) {
        let fault = self.fault();
        self.process = None;
        if fault.is_some() || std::thread::panicking() {
            let log = self.log();
            let lines: Vec<_> = log.lines().collect();
            eprintln!(
                "--- the log of {}\n{}",
                self.pod_name,
                lines[lines.len().saturating_sub(200)..].join("\n")
            );
        }
        match fault {
            Some(fault) if std::thread::panicking() => eprintln!("{fault}"),
            Some(fault) => panic!("{fault}"),
            None => {}
        }
    }
}
