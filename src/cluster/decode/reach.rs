//! What a pod's spec says about how it can be reached.

use std::time::Duration;

use serde::Deserialize;

use crate::model::{Name, Port, Reach};

/// The annotation that names the container for `kubectl exec`.
pub(super) const DEFAULT_CONTAINER: &str = "kubectl.kubernetes.io/default-container";

#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Spec {
    node_name: Option<String>,
    host_network: bool,
    #[serde(rename = "hostPID")]
    host_pid: bool,
    share_process_namespace: bool,
    containers: Vec<Container>,
}

#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase")]
struct Container {
    name: Name,
    ports: Vec<Declared>,
    readiness_probe: Probe,
}

#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase")]
struct Declared {
    name: Option<Name>,
    container_port: u16,
    protocol: Option<String>,
}

/// The API server fills in the defaults.
#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase")]
struct Probe {
    period_seconds: u32,
    failure_threshold: u32,
    timeout_seconds: u32,
}

impl Spec {
    /// `default` is the value of [`DEFAULT_CONTAINER`].
    pub fn reach(&self, default: Option<&str>, running: usize) -> Reach {
        let mut containers: Vec<_> = self.containers.iter().map(|it| it.name.clone()).collect();
        containers.sort_by_key(|name| Some(&**name) != default);
        let ports = self.containers.iter().flat_map(|container| {
            let tcp = container.ports.iter().filter(|it| it.protocol.as_deref().is_none_or(|it| it == "TCP"));
            tcp.map(|it| Port {
                container: container.name.clone(),
                name: it.name.clone(),
                number: it.container_port,
            })
        });
        let seconds = |Container { readiness_probe: probe, .. }: &Container| {
            probe.period_seconds.saturating_mul(probe.failure_threshold).saturating_add(probe.timeout_seconds)
        };
        Reach {
            placed: self.node_name.as_ref().is_some_and(|name| !name.is_empty()) || running > 0,
            running: running >= self.containers.len().max(1),
            on_host: self.host_network || self.host_pid,
            shares_processes: self.share_process_namespace,
            containers,
            ports: ports.collect(),
            probe_time: Duration::from_secs(self.containers.iter().map(seconds).max().unwrap_or(0).into()),
        }
    }
}
