//! The process: starting, probes and stopping.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    time::Duration,
};

use lull_e2e::{port::Port, *};

#[test]
fn lull_is_live_at_once_but_ready_only_when_every_watch_is_current() {
    let t = Scenario::new();
    let stalled = Arc::new(AtomicBool::new(true));
    let stalling = stalled.clone();
    let proxy = Proxy::start(&t.cluster, move |request, upstream| {
        let stalling = stalling.clone();
        async move {
            while request.uri().path().ends_with("/daemonsets") && stalling.load(SeqCst) {
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
            upstream.forward(request).await
        }
    });
    let mut lull = t.lull().server(&proxy.url).install();
    lull.spawn();
    eventually("the other watches are open", || {
        lull.requests().iter().any(|request| request.verb == "watch" && request.resource == "deployments")
    });

    let codes =
        |lull: &Lull| ["/healthz", "/live", "/readyz", "/other"].map(|path| lull.get(path).unwrap().0);
    assert_eq!(codes(&lull), [200, 200, 503, 404]);
    stalled.store(false, SeqCst);
    lull.wait_ready();
    assert_eq!(codes(&lull), [200, 200, 200, 404]);
}

#[test]
fn a_new_lull_that_is_killed_the_moment_it_is_ready_loses_no_change() {
    let t = Scenario::new();
    let db = t.create(secret("db", &[("password", "one")]));
    let web = t.deploy(deployment("web").auto().env_from(&db));
    let mut lull = t.lull().start();

    lull.kill();
    t.set(&db, "password", "two");
    lull.start();
    t.wait_fresh(&web);
    t.assert_restarts(&web, 1);
}

#[test]
fn an_unreachable_cluster_is_named_and_tried_again() {
    let t = Scenario::new();
    let closed = Port::reserve();
    let mut lull = t.lull().server(&format!("https://{closed}")).flag("--log-format=text").install();
    lull.spawn();

    eventually("lull names the cause", || lull.log().to_lowercase().contains("connection refused"));
    assert!(lull.log().contains(&closed.to_string()), "the log names the server");
    assert!(lull.log_lines().is_empty(), "the log is text");
    assert_eq!(lull.get("/readyz").unwrap().0, 503);
    assert!(lull.stop().success());
}

#[test]
fn a_bad_flag_is_named() {
    let t = Scenario::new();
    let mut lull = t.lull().flag("--debounce=soon").install();
    lull.spawn();
    assert!(!lull.wait_exit().success());
    assert!(lull.log().contains("--debounce") && lull.log().contains("soon"), "{}", lull.log());
}

#[test]
fn sigterm_stops_lull_cleanly_and_a_restart_that_was_waiting_is_not_lost() {
    let t = Scenario::new();
    let db = t.create(secret("db", &[("password", "one")]));
    let web = t.deploy(deployment("web").auto().env_from(&db));
    let mut lull = t.lull().flag("--debounce=1m").start();
    t.set(&db, "password", "two");
    lull.wait_metric("lull_held_workloads", &[("hold", "debounce")], 1.0);

    assert_eq!(lull.stop().code(), Some(0));
    t.assert_no_writes();
    lull.flags.clear();
    lull.start();
    t.wait_fresh(&web);
    t.assert_restarts(&web, 1);
}
