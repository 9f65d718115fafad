//! `lull.dev/mode`, and `lull approve`.

use std::io::{Read, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use axum::response::IntoResponse;
use lull_e2e::*;

use super::{Alerts, assert_names, crash};
use crate::commands::cli::{assert_shown, run};

#[test]
fn approve_mode_alerts_once_across_a_crash_and_an_approval_covers_only_the_config_it_saw() {
    let (t, alerts) = (Scenario::new(), Alerts::new());
    let db = t.create(secret("db", &[("password", "one")]));
    let web = t.deploy(deployment("web").auto().env_from(&db).annotate("lull.dev/mode", "approve"));
    let mut lull = alerts.lull(&t).start();
    // The command in an alert, without the namespace, which `run` adds.
    let offered = |nth| {
        let alert = alerts.wait("ApprovalNeeded", nth);
        alert.split_once("run: lull ").expect("a command").1.replace(&format!(" -n {}", t.namespace), "")
    };
    assert_shown(&t, &web, "fresh", None);
    run(&t, "approve deployment/web").expect(1, &["waits for no approval"]);

    t.set(&db, "password", "two");
    let first = offered(1);
    assert_names(&t.wait_event(&web, "ApprovalNeeded").message, &["Secret db", "password"]);
    lull.wait_metric("lull_held_workloads", &[("hold", "approval")], 1.0);
    assert_shown(&t, &web, "stale", Some("approval"));
    crash(&t, &mut lull);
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
    run(&t, &first).expect(0, &["deployment/web approved for Secret db (key password"]);
    t.set(&db, "password", "three");
    lull.start();
    let second = offered(2);
    eventually("the ledger has the new change", || {
        second.ends_with(text(&assert_shown(&t, &web, "stale", Some("approval"))["approval"]["change"]))
    });
    run(&t, &first).expect(1, &["nothing was approved"]);
    t.assert_no_writes();

    run(&t, "approve --all").expect(0, &["deployment/web approved"]);
    assert_eq!(t.wait_fresh(&web)[0].value("password"), Some("three"));
    eventually("the used approval is gone", || {
        t.get(&web)["metadata"]["annotations"]["lull.dev/approved"].is_null()
    });
    assert_eq!((t.rollouts(&web), alerts.with_reason("ApprovalNeeded").len()), (1, 2));
}

#[test]
fn a_namespace_in_notify_mode_gets_one_alert_and_no_restart_and_a_deploy_ends_the_matter() {
    let (t, alerts) = (Scenario::new(), Alerts::new());
    t.annotate(&Object::new(NAMESPACE, "", &t.namespace), "lull.dev/mode", "notify");
    let db = t.create(secret("db", &[("password", "one")]));
    let web = t.deploy(deployment("web").auto().replicas(2).env_from(&db));
    let mut lull = alerts.lull(&t).start();

    t.set(&db, "password", "two");
    for message in [alerts.wait("StaleConfig", 1), t.wait_event(&web, "StaleConfig").message] {
        assert_names(&message, &["Secret db", "password"]);
    }
    assert_eq!(assert_shown(&t, &web, "stale", Some("notify"))["plan"]["mode"], "notify");
    // Its barrier also shows that a workload's own mode overrules the namespace's.
    crash(&t, &mut lull);
    lull.wait_metric("lull_held_workloads", &[("hold", "notify")], 1.0);

    t.delete(&t.pods(&web)[0].object);
    eventually("one pod is new", || t.pods(&web).len() == 2 && t.stale_pods(&web).len() == 1);
    assert_eq!(assert_shown(&t, &web, "stale", Some("notify"))["counts"]["stale"], 1);

    t.set_image(&web, "app:2");
    t.wait_fresh(&web);
    assert_shown(&t, &web, "fresh", None);
    lull.wait_metric("lull_stale_workloads", &[], 0.0);
    assert_eq!(alerts.with_reason("StaleConfig").len(), 1);
    t.assert_no_writes();
}

#[test]
fn a_namespace_s_mode_is_not_bypassed_while_namespaces_cannot_be_listed() {
    let t = Scenario::private();
    t.annotate(&Object::new(NAMESPACE, "", &t.namespace), "lull.dev/mode", "notify");
    let db = t.create(secret("db", &[("password", "one")]));
    let web = t.deploy(deployment("web").auto().env_from(&db));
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
    let mut lull = t.lull().cluster_wide().server(&proxy.url).install();
    lull.spawn();
    assert_shown(&t, &web, "fresh", None);

    t.set(&db, "password", "two");
    assert_shown(&t, &web, "stale", Some("retry"));
    overloaded.store(false, Ordering::Relaxed);
    t.wait_event(&web, "StaleConfig");
    t.assert_no_writes();
}
