//! Prometheus metrics. Counters are kept here; gauges are made from the controller's state at each scrape.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicU64;

use prometheus_client::encoding::text::encode_registry;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;
use strum::VariantArray;

use crate::controller::holds;
use crate::model::{Outcome, WorkloadId};
use crate::protocol::{StatusSnapshot, Tally, WriteFailure};

type Labels = Vec<(&'static str, String)>;
type Counters = Family<Labels, Counter>;
type Gauges = Family<Labels, Gauge<f64, AtomicU64>>;

/// Reloader's name for it does not end in `_total`, which the encoder adds to every counter.
const BY_NAMESPACE: &str = "reloader_reload_executed_total_by_namespace";

fn labels<const N: usize>(pairs: [(&'static str, &str); N]) -> Labels {
    pairs.into_iter().map(|(name, value)| (name, value.to_owned())).collect()
}

#[derive(Default)]
pub struct Metrics {
    registry: Registry,
    restarts: Counters,
    outcomes: Counters,
    write_failures: Counters,
    holds_expired: Counters,
    requests: Counters,
    alerts: Counters,
    reloads: Counters,
    reloads_by_namespace: Option<Counters>,
    ledger_bytes: Gauge,
    ledger_writable: Gauge,
}

impl Metrics {
    /// `by_namespace` adds Reloader's per-namespace counter.
    pub fn new(by_namespace: bool) -> Self {
        let mut metrics =
            Self { reloads_by_namespace: by_namespace.then(Counters::default), ..Self::default() };
        let registry = &mut metrics.registry;
        let mut add =
            |name: &str, help: &str, family: &Counters, label: &'static str, values: Vec<String>| {
                // A series that starts at zero lets `increase` see its first step.
                values.into_iter().for_each(|value| drop(family.get_or_create(&labels([(label, &value)]))));
                registry.register(name, help, family.clone());
            };
        let deploy_holds = holds::expiring().map(String::from).collect();
        add("lull_restarts", "Restarts begun", &metrics.restarts, "", Vec::new());
        add(
            "lull_restart_outcomes",
            "How restarts ended",
            &metrics.outcomes,
            "outcome",
            Outcome::VARIANTS.iter().map(ToString::to_string).collect(),
        );
        add(
            "lull_write_failures",
            "Writes to workloads and pods that failed",
            &metrics.write_failures,
            "reason",
            WriteFailure::VARIANTS.iter().map(ToString::to_string).collect(),
        );
        add(
            "lull_holds_expired",
            "Deploys that outlasted the longest hold",
            &metrics.holds_expired,
            "hold",
            deploy_holds,
        );
        add(
            "lull_api_requests",
            "Requests to the API server; code 0 is no answer",
            &metrics.requests,
            "",
            Vec::new(),
        );
        add(
            "lull_alerts",
            "Alerts and webhook calls",
            &metrics.alerts,
            "result",
            ["sent", "failed", "dropped"].map(String::from).into(),
        );
        add(
            "reloader_reload_executed",
            "Restarts begun or failed, under Reloader's name",
            &metrics.reloads,
            "success",
            vec![true.to_string(), false.to_string()],
        );
        if let Some(family) = &metrics.reloads_by_namespace {
            add(
                BY_NAMESPACE,
                "Restarts begun or failed by namespace, under Reloader's name",
                family,
                "",
                Vec::new(),
            );
        }
        registry.register("lull_ledger_bytes", "Size of the ledger's entries", metrics.ledger_bytes.clone());
        registry.register(
            "lull_ledger_writable",
            "Whether the last attempt to store the ledger succeeded",
            metrics.ledger_writable.clone(),
        );
        metrics.ledger_writable.set(1);
        metrics
    }

    pub fn count(&self, tally: &Tally) {
        let add = |family: &Counters, labels: Labels| _ = family.get_or_create(&labels).inc();
        let reload = |id: &WorkloadId, success: &str| {
            add(&self.reloads, labels([("success", success)]));
            self.reloads_by_namespace
                .iter()
                .for_each(|family| add(family, labels([("success", success), ("namespace", &id.namespace)])));
        };
        match tally {
            Tally::Restart(id, method) => {
                add(&self.restarts, labels([("kind", id.kind.name), ("strategy", method)]));
                reload(id, "true");
            }
            Tally::Ended(outcome) => add(&self.outcomes, labels([("outcome", &outcome.to_string())])),
            Tally::WriteFailed(id, failure) => {
                add(&self.write_failures, labels([("reason", &failure.to_string())]));
                // A conflict is decided again at once, and nothing that an alert should wake anyone for.
                if *failure != WriteFailure::Conflict {
                    reload(id, "false");
                }
            }
            Tally::HoldExpired(hold) => add(&self.holds_expired, labels([("hold", hold)])),
        }
    }

    pub fn count_request(&self, verb: &str, code: Option<u16>) {
        self.requests
            .get_or_create(&labels([("verb", verb), ("code", &code.unwrap_or(0).to_string())]))
            .inc();
    }

    pub fn count_alert(&self, result: &str) {
        self.alerts.get_or_create(&labels([("result", result)])).inc();
    }

    pub fn set_ledger(&self, bytes: usize, writable: bool) {
        self.ledger_bytes.set(bytes.try_into().unwrap_or(i64::MAX));
        self.ledger_writable.set(writable.into());
    }

    /// Prometheus's text format, which every scraper and `promtool` read.
    pub fn render(&self, status: &StatusSnapshot) -> String {
        let mut text = String::new();
        let _ = encode_registry(&mut text, &gauges(status))
            .and_then(|()| encode_registry(&mut text, &self.registry));
        // The encoder writes OpenMetrics, in which a counter is declared without its suffix.
        let counters: Vec<_> =
            text.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.strip_suffix(" counter")).collect();
        let classic = |line: &str| match line.splitn(4, ' ').collect::<Vec<_>>()[..] {
            ["#", keyword, name, rest] if counters.contains(&name) => {
                format!("# {keyword} {name}_total {rest}\n")
            }
            _ => format!("{line}\n"),
        };
        text.lines().map(classic).collect::<String>().replace(&format!("{BY_NAMESPACE}_total"), BY_NAMESPACE)
    }
}

fn gauges(status: &StatusSnapshot) -> Registry {
    let mut registry = Registry::default();
    let mut single = |name: &str, help: &str, value: usize| {
        let gauge = Gauge::<f64, AtomicU64>::default();
        gauge.set(value as f64);
        registry.register(name, help, gauge);
    };
    single("lull_leader", "Whether this replica decides and writes", status.leading.into());
    single("lull_workloads", "Workloads that have opted in", status.opted_in);
    single(
        "lull_stale_workloads",
        "Workloads with a pod that is, or may be, on old config",
        status.stale.len(),
    );
    single("lull_rollouts_in_progress", "Restarts under way", status.rolling);

    let mut family = |name: &str, help: &str, series: Vec<(Labels, f64)>| {
        let gauges = Gauges::default();
        series.into_iter().for_each(|(labels, value)| _ = gauges.get_or_create(&labels).set(value));
        registry.register(name, help, gauges);
    };
    let of =
        |id: &WorkloadId| labels([("namespace", &id.namespace), ("kind", id.kind.name), ("name", &id.name)]);
    let stale = status.stale.iter().map(|(id, age, _)| (of(id), age.as_secs_f64()));
    family("lull_workload_stale_seconds", "For how long each stale workload has been so", stale.collect());
    let with_reason = |id, reason| [of(id), labels([("reason", reason)])].concat();
    let stuck = status.stuck.iter().map(|(id, reason)| (with_reason(id, reason), 1.0));
    family("lull_workload_stuck", "Workloads whose restart has failed, until they recover", stuck.collect());
    let mut held: BTreeMap<_, _> = holds::names().into_iter().map(|hold| (hold, 0.0)).collect();
    status
        .stale
        .iter()
        .filter_map(|(_, _, hold)| hold.as_deref())
        .for_each(|hold| *held.entry(hold).or_default() += 1.0);
    let held = held.into_iter().map(|(hold, count)| (labels([("hold", hold)]), count));
    family("lull_held_workloads", "Stale workloads by what they wait for", held.collect());
    let lags = status.watches.iter().map(|(id, lag)| {
        let labels = labels([
            ("resource", &id.resource.to_string()),
            ("namespace", id.namespace.as_deref().unwrap_or_default()),
        ]);
        (labels, lag.map_or(0.0, |lag| lag.as_secs_f64().max(0.001)))
    });
    family("lull_watch_behind_seconds", "For how long each watch has not been current", lags.collect());
    family(
        "lull_build_info",
        "The version of lull",
        vec![(labels([("version", env!("CARGO_PKG_VERSION"))]), 1.0)],
    );
    registry
}
