//! A bad value stops, is reported, and can be taken back.

mod corrections;
mod failures;
mod freezes;
mod history;
mod hook;
mod mistakes;
mod repairs;
mod requests;
mod soak;
mod template_settings;
mod undo;

use lull_e2e::helm::APP_CHART;
use lull_e2e::kubelet::faults::*;
use lull_e2e::process::scratch_path;
use lull_e2e::*;

use crate::commands::cli::{assert_shown, run};
use crate::drop_in::deploy_all;
use crate::fleet::assert_names;

/// An opted-in workload that reads a new Secret of its own name, whose password is `one`.
fn with_secret(t: &Scenario, workload: Manifest) -> Manifest {
    let name = text(&workload.0["metadata"]["name"]).to_owned();
    workload.auto().env_from(&t.create(secret(&name, &[("password", "one")])))
}

/// Changes the Secret that [`with_secret`] made.
fn set_password(t: &Scenario, workload: &Object, password: &str) {
    t.set(&Object::new(SECRET, &workload.namespace, &workload.name), "password", password);
}

/// A Deployment that stops its pod before it starts the next, so that a bad value takes it down.
fn recreated(name: &str) -> Manifest {
    deployment(name).merge(json!({"spec": {"strategy": {"type": "Recreate"}}}))
}

/// A window that opens in ten hours.
fn closed_window() -> String {
    let hour = Timestamp::now().as_second() / 3600 + 10;
    format!("{:02}:00-{:02}:30", hour % 24, hour % 24)
}

fn namespace_of(api: &Api) -> Object {
    Object::new(NAMESPACE, "", &api.namespace)
}

/// Waits for a live pod that has read this password and is not ready.
#[track_caller]
fn wait_broken(t: &Scenario, workload: &Object, password: &str) -> Pod {
    eventually(&format!("a pod of {workload} is unready on {password}"), || {
        t.pods(workload).into_iter().find(|pod| pod.value("password") == Some(password) && !pod.ready)
    })
}

/// Waits until all the workload's pods are ready, and checks that they have read this password.
#[track_caller]
fn wait_up_on(t: &Scenario, workload: &Object, password: &str) {
    let pods = t.wait_fresh(workload);
    assert!(!pods.is_empty() && pods.iter().all(|pod| pod.value("password") == Some(password)), "{pods:#?}");
}

fn has_ever_read(t: &Scenario, workload: &Object, password: &str) -> bool {
    t.all_pods(workload).iter().any(|pod| pod.value("password") == Some(password))
}

/// The workloads of the test chart's release `web`, with `otherKinds`.
fn all_kinds(t: &Scenario) -> [Object; 3] {
    [t.object(DEPLOYMENT, "web"), t.object(STATEFUL_SET, "web-store"), t.object(DAEMON_SET, "web-agent")]
}

/// The test chart's values for [`all_kinds`], each with two pods.
fn values(password: &str) -> Value {
    json!({"password": password, "replicas": 2, "otherKinds": true})
}

/// Helm's flag for these values.
fn values_flag(values: &Value) -> String {
    let file = scratch_path("values.json");
    std::fs::write(&file, values.to_string()).unwrap();
    format!("--values={}", file.display())
}

/// The release `web` as Argo CD renders a chart.
fn render(t: &Scenario, values: &Value) -> Vec<Manifest> {
    let rendered = t.helm(HelmVersion::V3).run(&["template", "web", APP_CHART, &values_flag(values)]);
    parse_yaml(&rendered).into_iter().map(Manifest).collect()
}

/// The flag with which a failed upgrade is rolled back.
fn atomic(version: HelmVersion) -> &'static str {
    if version == HelmVersion::V3 { "--atomic" } else { "--rollback-on-failure" }
}

/// The HelmRelease `web` with these values. A failed upgrade is rolled back, and not tried again.
fn helm_release(f: &crate::flux::Flux, values: &Value) -> [Manifest; 1] {
    let remediation = json!({"retries": 0, "remediateLastFailure": true});
    [crate::flux::releases::release(f, json!({"values": values, "upgrade": {"remediation": remediation}}))]
}
