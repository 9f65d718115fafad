//! Everyday interference: other writers, and a server that ends watches.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    time::{Duration, Instant},
};

use lull_e2e::*;

#[test]
fn a_busy_writer_loses_nothing_and_does_not_keep_a_restart_away() {
    let t = Scenario::new();
    let db = t.create(secret("db", &[("password", "one")]));
    let web = t.deploy(deployment("web").auto().env_from(&db));

    // lull's first two patches are kept on the wire until the other writer has got in between.
    let (written, patches) = (Arc::new(AtomicUsize::new(0)), Arc::new(AtomicUsize::new(0)));
    let seen = written.clone();
    let proxy = Proxy::start(&t.cluster, move |request, upstream| {
        let is_patch = request.method() == "PATCH" && request.uri().path().ends_with("/deployments/web");
        let must_lose = is_patch && patches.fetch_add(1, SeqCst) < 2;
        let (seen, before) = (seen.clone(), seen.load(SeqCst));
        async move {
            while must_lose && seen.load(SeqCst) < before + 2 {
                tokio::time::sleep(Duration::from_millis(5)).await;
            }
            upstream.forward(request).await
        }
    });
    let lull = t.lull().server(&proxy.url).start();

    t.set(&db, "password", "two");
    let (writer, start) = (t.as_manager("busy"), Instant::now());
    while t.rollouts(&web) == 0 {
        assert!(start.elapsed() < wait::patience(), "lull never got its patch in");
        let began = Instant::now();
        writer.label(&web, &format!("write-{}", written.load(SeqCst)), "kept");
        written.fetch_add(1, SeqCst);
        std::thread::sleep(Duration::from_millis(50).saturating_sub(began.elapsed()));
    }

    t.wait_fresh(&web);
    t.barrier();
    t.assert_restarts(&web, 1);
    assert_eq!(t.get(&web)["metadata"]["labels"].as_object().unwrap().len(), written.load(SeqCst));
    assert!(t.writes().iter().filter(|write| write.code == 409).count() >= 2);
    assert!(lull.metrics().sum("lull_write_failures_total", &[("reason", "conflict")]) >= 2.0);
}

#[test]
fn watches_that_the_server_closes_every_second_miss_nothing() {
    let t = Scenario::new();
    let [db, settings] = [SECRET, CONFIG_MAP].map(|kind| t.create(source(kind, "app", &[("round", "0")])));
    let web = t.deploy(deployment("web").auto().env_from(&db).env_from(&settings));
    let proxy = Proxy::start(&t.cluster, |mut request, upstream| async move {
        let uri = request.uri().to_string();
        if uri.contains("watch=") {
            // Of a repeated parameter, the server takes the first.
            *request.uri_mut() = uri.replacen('?', "?timeoutSeconds=1&", 1).parse().unwrap();
        }
        upstream.forward(request).await
    });
    let lull = t.lull().server(&proxy.url).start();

    let secret_watches = || {
        let requests = lull.requests();
        requests
            .iter()
            .filter(|it| it.verb == "watch" && it.resource == "secrets" && it.namespace == t.namespace)
            .count()
    };
    for (round, source) in (1..=4).zip([&db, &settings].into_iter().cycle()) {
        let before = secret_watches();
        eventually("a watch has been closed and opened again", || secret_watches() > before);
        t.set(source, "round", &round.to_string());
        t.wait_fresh(&web);
    }
    t.barrier();
    t.assert_restarts(&web, 4);
}
