//! The metrics, the alert rules and the dashboard, judged by Prometheus's own programs.

pub mod prometheus;
mod promtool;

use std::fs;

use lull_e2e::{
    process::{run, scratch_path},
    *,
};
use prometheus::Prometheus;
use promtool::promtool;
use regex::Regex;

const RULES: &str = "deploy/chart/files/alerts.yaml";
const RULE_TESTS: &str = "deploy/monitoring/alerts.test.yaml";
const DASHBOARD: &str = "deploy/monitoring/dashboard.json";

fn read(path: &str) -> String {
    fs::read_to_string(repository().join(path)).unwrap()
}

fn rules() -> Vec<Value> {
    let file = parse_yaml(&read(RULES)).remove(0);
    items(&file["groups"]).iter().flat_map(|group| items(&group["rules"])).cloned().collect()
}

/// The dashboard's queries, with its variables filled in as Grafana would.
fn dashboard_queries() -> Vec<String> {
    let dashboard: Value = serde_json::from_str(&read(DASHBOARD)).unwrap();
    let targets = items(&dashboard["panels"]).iter().flat_map(|panel| items(&panel["targets"]));
    let panels =
        targets.map(|target| text(&target["expr"]).replace("$job", "lull").replace("$__rate_interval", "5m"));
    let label_values = Regex::new(r"^label_values\((.+), (\w+)\)$").unwrap();
    let variables = items(&dashboard["templating"]["list"]).iter().filter(|it| it["type"] == "query");
    let variables =
        variables.map(|it| label_values.replace(text(&it["query"]), "count by ($2) ($1)").into_owned());
    panels.chain(variables).collect()
}

#[test]
fn each_alert_fires_in_promtools_unit_tests() {
    run(promtool().args(["check", "rules"]).arg(repository().join(RULES))).unwrap();
    run(promtool().args(["test", "rules"]).arg(repository().join(RULE_TESTS))).unwrap();

    let file = parse_yaml(&read(RULE_TESTS)).remove(0);
    let cases: Vec<_> =
        items(&file["tests"]).iter().flat_map(|test| items(&test["alert_rule_test"])).collect();
    for rule in rules() {
        let fires = |case: &&Value| case["alertname"] == rule["alert"] && case["exp_alerts"].is_array();
        assert!(cases.iter().any(fires), "no unit test makes {} fire", rule["alert"]);
    }
}

#[test]
fn every_query_of_the_dashboard_and_the_rules_finds_its_metrics_in_a_real_prometheus() {
    let t = Scenario::new();
    let db = t.create(secret("db", &[("password", "one")]));
    let web = t.deploy(deployment("web").auto().env_from(&db));
    let held = t.deploy(deployment("held").auto().annotate("lull.dev/mode", "notify").env_from(&db));
    let lull = t.lull().start();
    t.set(&db, "password", "two");
    t.wait_fresh(&web);
    lull.wait_metric("lull_restart_outcomes_total", &[("outcome", "succeeded")], 1.0);
    lull.wait_metric("lull_held_workloads", &[("hold", "notify")], 1.0);

    let scrape = scratch_path("metrics.txt");
    fs::write(&scrape, lull.metrics().0).unwrap();
    // The harness gives programs no standard input, and promtool reads nothing else.
    let lint = promtool().args(["check", "metrics"]).stdin(fs::File::open(scrape).unwrap()).output().unwrap();
    assert!(lint.status.success(), "promtool check metrics: {lint:?}");

    let prometheus = Prometheus::scrape(&lull.address);
    // A rate needs two scrapes.
    for query in dashboard_queries() {
        eventually(&format!("{query} gives data"), || !prometheus.query(&query).unwrap().is_empty());
    }
    let stale = prometheus.query("lull_workload_stale_seconds").unwrap();
    let [stale] = &stale[..] else { panic!("only one workload is stale: {stale:?}") };
    assert_eq!([&stale["metric"]["namespace"], &stale["metric"]["name"]], [&held.namespace, &held.name]);

    let alerts: Vec<_> = rules().iter().map(|rule| text(&rule["expr"]).to_owned()).collect();
    for alert in &alerts {
        assert_eq!(prometheus.query(alert).unwrap(), [Value::Null; 0], "a healthy lull sets off {alert}");
    }

    // This gauge exists only in trouble.
    t.set(&db, "password", kubelet::faults::CRASH);
    eventually("Prometheus has a stuck workload", || {
        !prometheus.query("lull_workload_stuck").unwrap().is_empty()
    });

    // A query with `or`, or one that fires only in trouble, would hide a misspelt name. So look at each part.
    let selector = Regex::new(r"lull_\w+(\{[^}]*\})?").unwrap();
    let grouping = Regex::new(r"by \(([^)]*)\)").unwrap();
    for query in alerts.iter().chain(&dashboard_queries()) {
        for part in selector.find_iter(query) {
            let series = prometheus.query(part.as_str()).unwrap();
            assert!(!series.is_empty(), "lull has no series {}", part.as_str());
            for label in grouping.captures_iter(query).flat_map(|by| by.get(1).unwrap().as_str().split(", "))
            {
                let has_label = series.iter().any(|series| series["metric"][label].is_string());
                assert!(has_label, "{} has no label {label}", part.as_str());
            }
        }
    }
}
