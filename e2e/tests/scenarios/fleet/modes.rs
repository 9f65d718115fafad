//! `lull.dev/mode`, and `lull approve`.

use std::{
    io::{Read, Write},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use axum::response::IntoResponse;
use lull_e2e::*;

use super::{Alerts, assert_names, crash};
use crate::commands::cli::{assert_shown, run};

#[test]
fn a_namespace_s_notify_mode_only_alerts_and_a_workload_s_approve_mode_waits_for_lull_approve() {
    let (t, alerts) = (Scenario::private(), Alerts::new());
    t.annotate(&Object::new(NAMESPACE, "", &t.namespace), "lull.dev/mode", "notify");
    let tls = t.create(secret("tls", &[("tls.crt", "one")]));
    let api = t.deploy(deployment("api").auto().replicas(2).env_from(&tls));
    let overloaded = Arc::new(AtomicBool::new(true));
    let refuses = overloaded.clone();
    let proxy = Proxy::start(&t.cluster, move |request, upstream| {
        let refused = request.uri().path() == "/api/v1/namespaces" && refuses.load(Ordering::Relaxed);
        async move {
            if refused {
                http::StatusCode::TOO_MANY_REQUESTS.into_response()
            } else {
                upstream.forward(request).await
            }
        }
    });
    let mut lull = alerts.lull(&t).cluster_wide().server(&proxy.url).install();
    lull.spawn();
    assert_shown(&t, &api, "fresh", None);

    // The mode is not bypassed while namespaces cannot be listed.
    t.set(&tls, "tls.crt", "two");
    assert_shown(&t, &api, "stale", Some("retry"));
    overloaded.store(false, Ordering::Relaxed);
    notify(&t, &alerts, &lull, &api);
    approve(&t, &alerts, &mut lull);
    assert_eq!((alerts.with_reason("StaleConfig").len(), t.writes_to(&api).len()), (1, 0));
}

#[test]
fn a_burst_of_edits_long_after_a_notice_costs_one_more_notice() {
    let (t, alerts) = (Scenario::new(), Alerts::new());
    let db = t.create(secret("db", &[("password", "0")]));
    let web = t.deploy(deployment("web").auto().env_from(&db).annotate("lull.dev/mode", "notify"));
    // The two are equal, so by the first notice the first edit's `--debounce-max` has run out.
    let _lull = alerts.lull(&t).flag("--debounce=20s").flag("--debounce-max=20s").start();
    t.set(&db, "password", "1");
    alerts.wait("StaleConfig", 1);

    for round in 2..10 {
        next_second();
        t.set(&db, "password", &round.to_string());
    }
    alerts.wait("StaleConfig", 2);
    t.barrier_with(|sentinel| sentinel.auto().annotate("lull.dev/debounce", "500ms"));
    assert_shown(&t, &web, "stale", Some("notify"));
    assert_eq!((alerts.with_reason("StaleConfig").len(), t.writes_to(&web).len()), (2, 0));
}

/// `api` is stale. That is told and shown until a deploy ends the matter.
fn notify(t: &Scenario, alerts: &Alerts, lull: &Lull, api: &Object) {
    for message in [alerts.wait("StaleConfig", 1), t.wait_event(api, "StaleConfig").message] {
        assert_names(&message, &["Secret tls", "tls.crt"]);
    }
    assert_eq!(assert_shown(t, api, "stale", Some("notify"))["plan"]["mode"], "notify");
    lull.wait_metric("lull_held_workloads", &[("hold", "notify")], 1.0);

    t.delete(&t.pods(api)[0].object);
    eventually("one pod is new", || t.pods(api).len() == 2 && t.stale_pods(api).len() == 1);
    assert_eq!(assert_shown(t, api, "stale", Some("notify"))["counts"]["stale"], 1);

    t.set_image(api, "app:2");
    t.wait_fresh(api);
    assert_shown(t, api, "fresh", None);
    lull.wait_metric("lull_stale_workloads", &[], 0.0);
}

/// An approval is asked for once across a crash, and covers only the config that it was given for.
fn approve(t: &Scenario, alerts: &Alerts, lull: &mut Lull) {
    let db = t.create(secret("db", &[("password", "one")]));
    let web = t.deploy(deployment("web").auto().env_from(&db).annotate("lull.dev/mode", "approve"));
    // The command in an alert, without the namespace, which `run` adds.
    let offered = |nth| {
        let alert = alerts.wait("ApprovalNeeded", nth);
        alert.split_once("run: lull ").expect("a command").1.replace(&format!(" -n {}", t.namespace), "")
    };
    assert_shown(t, &web, "fresh", None);
    run(t, "approve deployment/web").expect(1, &["waits for no approval"]);

    t.set(&db, "password", "two");
    let first = offered(1);
    assert_names(&t.wait_event(&web, "ApprovalNeeded").message, &["Secret db", "password"]);
    lull.wait_metric("lull_held_workloads", &[("hold", "approval")], 1.0);
    assert_shown(t, &web, "stale", Some("approval"));
    crash(t, lull);
    assert_eq!(alerts.with_reason("ApprovalNeeded").len(), 1);
    for path in ["/approve", "/metrics"] {
        let (mut stream, mut answer) =
            (std::net::TcpStream::connect(lull.address.to_string()).unwrap(), String::new());
        stream.write_all(format!("POST {path} HTTP/1.0\r\n\r\n").as_bytes()).unwrap();
        stream.read_to_string(&mut answer).unwrap();
        assert!(
            matches!(answer.split(' ').nth(1), Some("404" | "405")),
            "the port takes no command: {answer}"
        );
    }

    // The config moves on between the approval and lull's seeing it.
    lull.stop();
    run(t, &first).expect(0, &["deployment/web approved for Secret db (key password"]);
    t.set(&db, "password", "three");
    lull.start();
    let second = offered(2);
    eventually("the ledger has the new change", || {
        second.ends_with(text(&assert_shown(t, &web, "stale", Some("approval"))["approval"]["change"]))
    });
    run(t, &first).expect(1, &["nothing was approved"]);
    t.assert_no_writes();

    run(t, "approve --all").expect(0, &["deployment/web approved"]);
    assert_eq!(t.wait_fresh(&web)[0].value("password"), Some("three"));
    eventually("the used approval is gone", || {
        t.get(&web)["metadata"]["annotations"]["lull.dev/approved"].is_null()
    });
    assert_eq!((t.rollouts(&web), alerts.with_reason("ApprovalNeeded").len()), (1, 2));
}
