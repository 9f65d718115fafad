//! A real Prometheus, with one target and lull's alert rules.

use std::{fs, process::Command};

use lull_e2e::{
    lull::http_get,
    port::Port,
    process::{Process, scratch_dir},
    tools::PROMETHEUS,
    *,
};

pub struct Prometheus {
    port: Port,
    _process: Process,
}

impl Prometheus {
    /// Scrapes the target as the chart's monitors would, but every second, as the job `lull`.
    pub fn scrape(target: &Port) -> Self {
        let (folder, port) = (scratch_dir("prometheus"), Port::reserve());
        let config = json!({
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": [repository().join(super::RULES)],
            "scrape_configs": [
                {"job_name": "lull", "honor_labels": true, "static_configs": [{"targets": [target.to_string()]}]},
            ],
        });
        fs::write(folder.join("prometheus.yml"), config.to_string()).unwrap();
        let mut command = Command::new(PROMETHEUS.path());
        command.env_clear().current_dir(folder).arg(format!("--web.listen-address={port}"));
        let prometheus = Self { _process: Process::spawn(&mut command).unwrap(), port };
        eventually("Prometheus has scraped lull", || {
            prometheus.query("up == 1").is_ok_and(|series| !series.is_empty())
        });
        prometheus
    }

    /// The `data` of an answer from the HTTP API.
    pub fn get(&self, path: &str) -> anyhow::Result<Value> {
        let (code, body) = http_get(&self.port.to_string(), &format!("/api/v1/{path}"))?;
        anyhow::ensure!(code == 200, "Prometheus answered {code}: {body}");
        Ok(serde_json::from_str::<Value>(&body)?["data"].take())
    }

    /// The series that a query gives now.
    pub fn query(&self, query: &str) -> anyhow::Result<Vec<Value>> {
        let escaped: String = query.bytes().map(|byte| format!("%{byte:02X}")).collect();
        Ok(items(&self.get(&format!("query?query={escaped}"))?["result"]).to_vec())
    }
}
