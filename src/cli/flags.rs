//! The controller's own flags, and the configuration that all flags and variables add up to.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use clap::builder::ArgAction;
use strum::VariantArray;
use tracing::level_filters::LevelFilter;

use super::kinds;
use super::reloader::{self, Environment, List, ReloaderFlags, dns_label, switch};
use crate::model::{Key, Scope, Settings, Strategy, quote};
use crate::policy::{annotation, duration};
use crate::report::logging::Format;
use crate::service::Config;

#[derive(Args)]
pub struct Flags {
    /// Quiet period per workload; 0s is allowed
    #[arg(long, env = "LULL_DEBOUNCE", default_value = "5s", value_name = "DURATION", value_parser = duration::parse, allow_hyphen_values = true)]
    debounce: Duration,
    /// Longest that further changes can put a restart off
    #[arg(long, env = "LULL_DEBOUNCE_MAX", default_value = "1m", value_name = "DURATION", value_parser = duration::parse)]
    debounce_max: Duration,
    /// Wait after a write by a deploy tool whose state is out of sight
    #[arg(long, env = "LULL_SETTLE", default_value = "15s", value_name = "DURATION", value_parser = duration::parse)]
    settle: Duration,
    /// Longest wait for one deploy operation
    #[arg(long, env = "LULL_MAX_HOLD", default_value = "15m", value_name = "DURATION", value_parser = duration::parse)]
    max_hold: Duration,
    /// How long a hold lasts before it gets an Event
    #[arg(long, env = "LULL_HOLD_NOTICE", default_value = "30s", value_name = "DURATION", value_parser = duration::parse)]
    hold_notice: Duration,
    /// When a rollout without progress counts as stuck, for workloads that set no deadline of their own
    #[arg(long, env = "LULL_PROGRESS_DEADLINE", default_value = "10m", value_name = "DURATION", value_parser = duration::parse)]
    progress_deadline: Duration,
    /// How long new pods must stay ready, with no container restart, before a restart counts as good
    #[arg(long, env = "LULL_SOAK", default_value = "0s", value_name = "DURATION", value_parser = duration::parse)]
    soak: Duration,
    /// How long kubelets are given to catch up after the API server was away; 0s is not at all
    #[arg(long, env = "LULL_OUTAGE_GRACE", default_value = "90s", value_name = "DURATION", value_parser = duration::parse)]
    outage_grace: Duration,
    /// How to restart: auto, template, evict, env-vars or annotations
    #[arg(long, env = "LULL_RELOAD_STRATEGY", default_value = "auto", value_name = "STRATEGY", value_parser = strategy)]
    reload_strategy: Strategy,
    /// Rollouts under way at once; 0 is no cap
    #[arg(long, env = "LULL_MAX_CONCURRENT", default_value = "0", value_name = "COUNT")]
    max_concurrent: usize,
    /// Spread every source's changes in waves, as lull.dev/staged does for one
    #[arg(long, env = "LULL_STAGED", default_value = "false", value_name = "BOOL", value_parser = switch, action = ArgAction::Set, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    staged: bool,
    /// Restarts of one workload within --loop-window after which further ones are spaced out; 0 is never
    #[arg(long, env = "LULL_LOOP_LIMIT", default_value = "5", value_name = "COUNT", value_parser = clap::value_parser!(u8))]
    loop_limit: u8,
    /// The span in which restarts count towards --loop-limit
    #[arg(long, env = "LULL_LOOP_WINDOW", default_value = "10m", value_name = "DURATION", value_parser = duration::parse)]
    loop_window: Duration,
    /// The first spacing in a loop; it doubles up to 30m
    #[arg(long, env = "LULL_LOOP_DELAY", default_value = "30s", value_name = "DURATION", value_parser = duration::parse)]
    loop_delay: Duration,
    /// Decide and report; write nothing to workloads or pods
    #[arg(long, env = "LULL_DRY_RUN", default_value = "false", value_name = "BOOL", value_parser = switch, action = ArgAction::Set, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    dry_run: bool,
    /// Keep a ConfigStatus for each opted-in workload, where the cluster has that kind
    #[arg(long, env = "LULL_CONFIG_STATUS", default_value = "true", value_name = "BOOL", value_parser = switch, action = ArgAction::Set, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    config_status: bool,
    /// Call apps through pods/proxy, for a reload in place
    #[arg(long, env = "LULL_IN_PLACE_HTTP", default_value = "false", value_name = "BOOL", value_parser = switch, action = ArgAction::Set, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    in_place_http: bool,
    /// Check files and send signals through pods/exec, for a reload in place
    #[arg(long, env = "LULL_IN_PLACE_EXEC", default_value = "false", value_name = "BOOL", value_parser = switch, action = ArgAction::Set, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    in_place_exec: bool,
    /// Where the ledger, key and Lease live [default: lull's own namespace]
    #[arg(long, env = "LULL_STATE_NAMESPACE", value_name = "NAMESPACE")]
    state_namespace: Option<String>,
    /// Names the ledger, key and Lease [default: lull, with a hash of the scope if that is narrowed]
    #[arg(long, env = "LULL_INSTANCE", value_name = "NAME")]
    instance: Option<String>,
    /// With --namespaces: further namespaces in which deploy tools' objects may be read
    #[arg(long, env = "LULL_OWNER_NAMESPACES", value_name = "LIST", value_parser = reloader::list)]
    owner_namespaces: Vec<List>,
    /// Restart OpenShift DeploymentConfigs, where the cluster has them
    #[arg(long, env = "LULL_DEPLOYMENT_CONFIGS", default_value = "true", value_name = "BOOL", value_parser = switch, action = ArgAction::Set, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    deployment_configs: bool,
    /// Operators whose pods lull restarts: any of cloudnative-pg, eck, kruise and strimzi
    #[arg(long, env = "LULL_OPERATORS", value_name = "LIST")]
    operators: Vec<String>,
    /// Further kinds to restart, as the chart's customKinds in YAML or JSON
    #[arg(long, env = "LULL_CUSTOM_KINDS", value_name = "YAML", allow_hyphen_values = true)]
    custom_kinds: Option<String>,
    /// Address of /metrics, /healthz, /readyz and /live
    #[arg(long, env = "LULL_LISTEN", default_value = ":9090", value_name = "ADDRESS", value_parser = listen)]
    listen: Addresses,
    /// The kubeconfig to use [default: KUBECONFIG, ~/.kube/config, or the pod's own account]
    #[arg(long, env = "LULL_KUBECONFIG", value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context to use
    #[arg(long, env = "LULL_CONTEXT", value_name = "NAME")]
    context: Option<String>,
    /// text or json
    #[arg(long, env = "LULL_LOG_FORMAT", default_value = "text", value_name = "FORMAT")]
    log_format: String,
    /// trace, debug, info, warn or error
    #[arg(long, env = "LULL_LOG_LEVEL", default_value = "info", value_name = "LEVEL")]
    log_level: String,
    #[command(flatten, next_help_heading = "Reloader's flags")]
    reloader: ReloaderFlags,
}

#[derive(Clone)]
struct Addresses(Vec<SocketAddr>);

/// `:9090` and `9090` mean all addresses: IPv6 with IPv4 where the machine has it, else IPv4.
fn listen(text: &str) -> Result<Addresses, String> {
    if let Ok(port) = text.strip_prefix(':').unwrap_or(text).parse::<u16>() {
        let all: [IpAddr; 2] = [Ipv6Addr::UNSPECIFIED.into(), Ipv4Addr::UNSPECIFIED.into()];
        return Ok(Addresses(all.map(|address| (address, port).into()).into()));
    }
    let found = text.to_socket_addrs().map(|addresses| Addresses(addresses.collect()));
    found.map_err(|error| format!("{error}; write an address and a port, such as 127.0.0.1:9090 or :9090"))
}

fn strategy(text: &str) -> Result<Strategy, String> {
    annotation::one_of(text, Strategy::VARIANTS)
}

/// The configuration, and what has to be said about it once there is a log.
pub struct Resolved {
    pub config: Config,
    pub log_format: Format,
    pub log_level: LevelFilter,
    pub notes: Vec<String>,
}

impl Flags {
    /// An error is the message for a combination of flags and variables that lull cannot run with.
    pub fn resolve(self, environment: Environment<'_>) -> Result<Resolved, String> {
        let variable = |name: &str| environment(name).filter(|value| !value.is_empty());
        let mut notes = Vec::new();
        let mut scope = self.reloader.scope(environment, self.deployment_configs, &mut notes)?;
        scope.owner_namespaces = reloader::namespaces("--owner-namespaces", &self.owner_namespaces)?;
        kinds::add(&mut scope, &self.operators, self.custom_kinds.as_deref().unwrap_or_default())?;
        let webhook = self.reloader.webhook(environment)?;
        let settings = Settings {
            debounce: self.debounce,
            debounce_max: self.debounce_max,
            settle: self.settle,
            max_hold: self.max_hold,
            hold_notice: self.hold_notice,
            progress_deadline: self.progress_deadline,
            soak: self.soak,
            outage_grace: self.outage_grace,
            strategy: self.reload_strategy,
            max_concurrent: self.max_concurrent,
            dry_run: self.dry_run,
            staged: self.staged,
            loop_limit: self.loop_limit.into(),
            loop_window: self.loop_window,
            loop_delay: self.loop_delay,
            webhook_only: webhook.is_some(),
            config_status: self.config_status,
            in_place_http: self.in_place_http,
            in_place_exec: self.in_place_exec,
            scope,
            ..self.reloader.settings(&mut notes)
        };
        let own_namespace = || variable("POD_NAMESPACE").or_else(|| variable("RELOADER_NAMESPACE"));
        let state_namespace = self.state_namespace.or_else(own_namespace);
        let instance = self.instance.or_else(|| variable("RELOADER_DEPLOYMENT_NAME"));
        let instance = instance.unwrap_or_else(|| default_instance(&settings.scope));
        let unnamed =
            || format!("{}-{:08x}", variable("HOSTNAME").unwrap_or_else(|| "lull".into()), fastrand::u32(..));
        let config = Config {
            settings,
            kubeconfig: self.kubeconfig,
            context: self.context,
            listen: self.listen.0,
            state_namespace: state_namespace.map(|name| dns_label("--state-namespace", &name)).transpose()?,
            instance: dns_label("--instance", &instance.replace('.', "-")).map(|_| instance)?,
            identity: self.reloader.enable_ha.then(|| variable("POD_NAME").unwrap_or_else(unnamed)),
            metrics_by_namespace: environment("METRICS_COUNT_BY_NAMESPACE").as_deref() == Some("enabled"),
            alerts: reloader::alerts(environment, &mut notes),
            webhook,
        };
        let (log_format, log_level) = logging(&self.log_format, &self.log_level, &mut notes);
        Ok(Resolved { config, log_format, log_level, notes })
    }
}

/// Instances with different scopes get different state objects, so that they can share a namespace.
fn default_instance(scope: &Scope) -> String {
    let ignored = Scope::default().sources.into_iter().filter(|kind| !scope.sources.contains(kind));
    let parts = [
        scope.namespaces.join(","),
        scope.ignored_namespaces.join(","),
        ignored.map(|kind| kind.to_string()).collect(),
        scope.namespace_selector.clone().unwrap_or_default(),
        scope.source_selector.clone().unwrap_or_default(),
    ];
    if parts.iter().all(String::is_empty) {
        return "lull".into();
    }
    let hasher = Key::new(&[0; Key::LENGTH]).hasher("scope");
    let digest = parts.iter().fold(hasher, |hasher, part| hasher.part(part)).finish();
    format!("lull-{:08x}", digest.0 >> 32)
}

/// As in Reloader, a value that is not known is no reason to stay down.
fn logging(format: &str, level: &str, notes: &mut Vec<String>) -> (Format, LevelFilter) {
    let mut unknown =
        |flag, value, fix| notes.push(format!("{flag}: {} is not known, so {fix}", quote(value)));
    if !["", "text", "json"].contains(&format) {
        unknown("--log-format", format, "lull logs text; write text or json");
    }
    let filter = match level.to_ascii_lowercase().as_str() {
        "trace" => LevelFilter::TRACE,
        "debug" => LevelFilter::DEBUG,
        "info" | "" => LevelFilter::INFO,
        "warn" | "warning" => LevelFilter::WARN,
        "error" | "fatal" | "panic" => LevelFilter::ERROR,
        _ => {
            unknown("--log-level", level, "lull logs at info; write trace, debug, info, warn or error");
            LevelFilter::INFO
        }
    };
    (if format == "json" { Format::Json } else { Format::Text }, filter)
}
