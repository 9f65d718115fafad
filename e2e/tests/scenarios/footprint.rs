//! What lull holds must not grow with the size of a list's page, nor its connections with the selected namespaces. These
//! loads would burden the shared cluster, so they are on the synthetic API server.

use std::sync::Arc;

use lull_e2e::lull::{Metrics, binary, http_get};
use lull_e2e::port::Port;
use lull_e2e::process::Process;
use lull_e2e::synthetic::{APP_MARK, NAMESPACE_MARK, Synthetic};
use lull_e2e::*;

/// A lull that is ready.
fn start(server: &Synthetic, flags: &[&str]) -> (Process, Port) {
    let (address, mut command) = (Port::reserve(), std::process::Command::new(binary()));
    command.arg(format!("--listen={address}")).args(flags).env_clear().env("KUBECONFIG", &server.kubeconfig);
    let lull = Process::spawn(&mut command).unwrap();
    eventually("lull is ready", || match http_get(&address.to_string(), "/readyz") {
        Ok((200, _)) => Ok(()),
        other => Err(format!("{other:?}\n{}", lull.output())),
    });
    (lull, address)
}

fn places(count: usize, place: impl Fn(String) -> (String, String)) -> Vec<(Arc<str>, Arc<str>)> {
    (0..count)
        .map(|number| place(format!("n{number}")))
        .map(|(namespace, app)| (namespace.into(), app.into()))
        .collect()
}

#[test]
fn large_objects_after_small_ones_are_not_held_together() {
    let server = Synthetic::start("lull");
    let seed = |name: &str, bytes, count| {
        let manifest = config_map(&format!("{name}{APP_MARK}"), &[("key", &"x".repeat(bytes))]);
        server.seed(&manifest.in_namespace("shop").0, &places(count, |name| ("shop".into(), name)));
    };
    seed("a-", 10, 20);
    let without = start(&server, &[]).0.memory("VmHWM");
    // Helm's records are dropped before they are digested, which would take a debug build long.
    seed("sh.helm.release.v1.", 900_000, 50);
    let with = start(&server, &[]).0.memory("VmHWM");
    assert!(with < without + 15.0, "43 MiB of ConfigMaps took the peak from {without} to {with} MiB");
}

#[test]
fn four_hundred_selected_namespaces_and_as_many_newcomers_share_a_few_connections() {
    let server = Synthetic::start("lull");
    let namespace = manifest(NAMESPACE, APP_MARK);
    server.seed(&namespace.clone().label("lull", "on").0, &places(400, |name| (String::new(), name)));
    let web = deployment("web").auto().in_namespace(NAMESPACE_MARK);
    server.seed(&web.0, &places(900, |name| (name, String::new())));
    let (lull, address) = start(&server, &["--namespace-selector=lull=on", "--config-status=false"]);
    let metrics = || Metrics(http_get(&address.to_string(), "/metrics").unwrap().1);
    assert_eq!(metrics().sum("lull_workloads", &[]), 400.0);

    for number in 400..800 {
        server.api.create(manifest(NAMESPACE, &format!("n{number}")).label("lull", "on"));
    }
    eventually("the newcomers are watched", || metrics().sum("lull_workloads", &[]) == 800.0);
    assert!(lull.open_files() < 64, "{} files are open", lull.open_files());
    assert!(metrics().0.matches("lull_watch_behind_seconds{").count() < 20);
}
