//! Jobs whose cost could grow with the square of their size, each at two sizes.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use lull_e2e::synthetic::{APP_MARK, NAMESPACE_MARK, Synthetic};
use lull_e2e::*;

use crate::ceiling::markers::Markers;
use crate::load::filler;
use crate::observer::PATIENCE;
use crate::replica::Replica;

const DEBOUNCE: Duration = Duration::from_secs(5);

pub fn run(lull: &Path) {
    println!("Default flags, on the synthetic API server.\n");
    println!("| Job | Workloads | CPU | Another namespace waits beyond its debounce |\n|---|--:|--:|--:|");
    for size in [500, 2000] {
        let shared = Object::new(SECRET, "large", "shared");
        let reader = deployment(APP_MARK).auto().env_from(&shared);
        let plain = secret(&shared.name, &[("key", "one")]);
        measure(lull, "One Secret for all", size, [&plain, &reader]);
        measure(lull, "The same, staged", size, [&plain.annotate("lull.dev/staged", "true"), &reader]);
        let own = secret(&format!("tls-{APP_MARK}-key"), &[("key", "one")]);
        let pattern = deployment(APP_MARK)
            .annotate("secret.reloader.stakater.com/reload", &format!(".*-{APP_MARK}-.*"));
        measure(lull, "A pattern and a Secret each", size, [&own, &pattern]);
    }
}

/// Counts lull's CPU from its start until it has restarted all `size` workloads, on the synthetic API server.
fn measure(lull: &Path, job: &str, size: usize, [source, workload]: [&Manifest; 2]) {
    let server = Synthetic::start("lull");
    let places: Vec<(Arc<str>, Arc<str>)> =
        (0..size).map(|number| ("large".into(), format!("app{number}").into())).collect();
    let name = text(&source.0["metadata"]["name"]);
    let sources = &places[..if name.contains(APP_MARK) { size } else { 1 }];
    let other = Object::new(SECRET, "other", "own");
    let alone = [("other".into(), "other".into())];
    for (manifest, places) in [
        (source.clone(), sources),
        (workload.clone(), &places),
        (secret(&other.name, &[("key", "one")]), &alone),
        (deployment(APP_MARK).auto().env_from(&other), &alone),
    ] {
        server.seed(&manifest.in_namespace(NAMESPACE_MARK).0, places);
    }
    let namespaces = ["large", "other"].map(|name| ("".into(), name.into()));
    server.seed(&manifest(NAMESPACE, APP_MARK).0, &namespaces);
    let markers = Markers::watch(&server.api);
    let mut replica = Replica::start(lull, &server.kubeconfig, &[]);
    replica.await_ready();
    let first = Instant::now();
    let waited = std::thread::scope(|scope| {
        // Its debounce ends a moment after that of the first edit, when the large namespace is at its busiest.
        let other = scope.spawn(|| {
            std::thread::sleep(Duration::from_millis(200).saturating_sub(first.elapsed()));
            server.api.set(&other, "key", &filler(8));
            let sent = Instant::now();
            eventually_within(PATIENCE, "the other namespace has had its restart", || markers.has("other"));
            sent.elapsed().saturating_sub(DEBOUNCE)
        });
        for (_, app) in sources {
            server.api.set(&Object::new(SECRET, "large", &name.replace(APP_MARK, app)), "key", &filler(8));
        }
        other.join().expect("the other namespace")
    });
    eventually_within(PATIENCE, "all have restarted", || markers.restarts() > size);
    println!("| {job} | {size} | {:.2} s | {:.2} s |", replica.cpu(), waited.as_secs_f64());
}
