//! Prometheus as an app. It loads the rule files in its first volume, and is asked for the names of its rules.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use lull_e2e::lull::http_get;
use lull_e2e::tools::PROMETHEUS;
use lull_e2e::*;

use super::app::{App, of_image};
use super::rootfs::Rootfs;

const IMAGE: &str = "docker.io/library/prometheus:local";
pub const RULES: &str = "rules.yml";

pub fn image() -> Result<PathBuf> {
    let rootfs = Rootfs::with_commands(&["sha256sum"])?.program("prometheus", &PROMETHEUS.path())?;
    rootfs.file("/prometheus.yml", "rule_files: [/volume-0/*.yml]")?.build(IMAGE)
}

/// It has no volume yet.
pub fn manifest() -> Manifest {
    let flags = [
        "--config.file=/prometheus.yml",
        "--storage.tsdb.path=/tmp/data",
        "--web.enable-lifecycle",
        "--log.level=warn",
    ];
    let container = json!({
        "command": ["prometheus"],
        "args": flags,
        "ports": [{"containerPort": 9090}],
        "readinessProbe": {"httpGet": {"path": "/-/ready", "port": 9090}, "periodSeconds": 1, "timeoutSeconds": 3},
    });
    of_image("prometheus", IMAGE, "POST :9090/-/reload", container)
}

/// A ConfigMap with the rule `first`, and a Prometheus that serves it.
#[track_caller]
pub fn deploy(t: &Scenario, replicas: u32) -> (Object, App) {
    let rules = t.create(config_map("rules", &[(RULES, &rule("first"))]));
    let app = App::deploy(t, manifest().replicas(replicas).volume(&rules, &[]), rule_names, "first");
    (rules, app)
}

/// A file with one rule of this name.
pub fn rule(name: &str) -> String {
    json!({"groups": [{"name": "group", "rules": [{"record": name, "expr": "1"}]}]}).to_string()
}

/// With spaces between them.
pub fn rule_names(address: &str) -> Result<String> {
    let (code, body) = http_get(&format!("{address}:9090"), "/api/v1/rules")?;
    ensure!(code == 200, "Prometheus answered {code}");
    let answer: Value = serde_json::from_str(&body)?;
    let rules = items(&answer["data"]["groups"]).iter().flat_map(|group| items(&group["rules"]));
    Ok(Vec::from_iter(rules.map(|rule| text(&rule["name"]))).join(" "))
}
