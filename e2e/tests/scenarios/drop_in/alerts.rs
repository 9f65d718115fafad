//! What existing alerts rest on: the sinks, the webhook mode, and Reloader's Event reasons and counters.

use std::{
    net::TcpListener,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use axum::{extract::Request, response::IntoResponse};
use lull_e2e::*;

use super::{
    app,
    scope::assert_never_reads,
    sink::{CREDENTIAL, Sink},
};

fn alerting(t: &Scenario, sink: &str, url: &str) -> LullBuilder {
    let variables = json!({"ALERT_ON_RELOAD": "true", "ALERT_SINK": sink, "ALERT_WEBHOOK_URL": url});
    t.lull().values(json!({"reloader": {"logLevel": "trace", "deployment": {"env": {"secret": variables}}}}))
}

/// The alert for a restart of [`app`].
pub fn restart_text(t: &Scenario) -> String {
    format!(
        "*db* of type *SECRET* in namespace *{0}* has changed, so lull is restarting *web* of type *Deployment* in namespace *{0}*",
        t.namespace
    )
}

/// All that the sink gets for one restart.
fn posts_for_a_restart(t: &Scenario, sink: &Sink, lull: LullBuilder) -> Vec<(String, String)> {
    let (db, web) = app(t, t);
    let mut lull = lull.start();
    t.set(&db, "password", "two");
    t.wait_fresh(&web);
    lull.wait_metric("lull_alerts_total", &[("result", "sent")], 1.0);
    lull.stop();
    assert!(!lull.log().contains(CREDENTIAL));
    sink.wait_posts(1)
}

fn gets_json(name: &str, body: fn(String) -> Value) {
    let (t, sink) = (Scenario::new(), Sink::start());
    let posts = posts_for_a_restart(&t, &sink, alerting(&t, name, &sink.url));
    assert_eq!(posts, [("application/json".into(), body(restart_text(&t)).to_string())]);
}

#[test]
fn slack_is_told_of_a_restart() {
    gets_json(
        "slack",
        |text| json!({"attachments": [{"color": "good", "author_name": "lull", "text": text}]}),
    );
}

#[test]
fn teams_is_told_of_a_restart() {
    gets_json("teams", |text| {
        let card = json!({
            "$schema": "http://adaptivecards.io/schemas/adaptive-card.json", "type": "AdaptiveCard", "version": "1.2",
            "body": [{"type": "RichTextBlock", "inlines": [{"type": "TextRun", "text": text.replace('*', "")}]}],
        });
        let content_type = "application/vnd.microsoft.card.adaptive";
        json!({"type": "message", "attachments": [{"contentType": content_type, "contentUrl": null, "content": card}]})
    });
}

#[test]
fn google_chat_is_told_of_a_restart() {
    gets_json("gchat", |text| json!({"text": text}));
}

#[test]
fn a_raw_webhook_is_told_of_a_restart_through_a_proxy() {
    let (t, sink) = (Scenario::new(), Sink::start());
    let (proxy, asked) = sink.proxy();
    let lull = alerting(&t, "raw", &sink.url)
        .set(&format!("reloader.deployment.env.open.ALERT_WEBHOOK_PROXY={proxy}"));
    assert_eq!(
        posts_for_a_restart(&t, &sink, lull),
        [("text/plain".into(), restart_text(&t).replace('*', ""))]
    );
    assert_eq!(
        asked.try_recv().unwrap(),
        format!("CONNECT {} HTTP/1.1", sink.url.split('/').nth(2).unwrap())
    );
}

#[test]
fn a_dead_sink_delays_no_restart_and_its_url_is_never_logged() {
    let t = Scenario::new();
    let (db, web) = app(&t, &t);
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = silent.local_addr().unwrap();
    let lull = alerting(&t, "slack", &format!("http://{address}/{CREDENTIAL}")).start();

    for password in ["two", "three"] {
        t.set(&db, "password", password);
        t.wait_fresh(&web);
    }
    assert_eq!(lull.metrics().sum("lull_alerts_total", &[]), 0.0, "the first alert is still on its way");

    std::thread::spawn(move || silent.incoming().for_each(drop));
    eventually("lull gives up on an alert", || lull.log().contains("an alert could not be delivered"));
    assert!(lull.metrics().sum("lull_alerts_total", &[("result", "failed")]) >= 1.0);
    assert!(!lull.log().contains(CREDENTIAL) && !lull.log().contains(&address.to_string()));
}

#[test]
fn in_webhook_mode_each_change_of_any_source_is_posted_and_no_workload_is_read() {
    let (t, sink) = (Scenario::new(), Sink::start());
    let (db, _) = app(&t, &t);
    let mut lull = t.lull().set(&format!("reloader.webhookUrl={}", sink.url)).start();

    let ignored =
        t.create(config_map("ignored", &[("value", "one")]).annotate("reloader.stakater.com/ignore", "true"));
    t.label(&db, "team", "shop");
    t.set(&db, "password", "two");
    t.set(&ignored, "value", "two");
    sink.wait_posts(2);
    lull.stop();
    t.set(&db, "password", "three");
    lull.start();
    sink.wait_posts(3);
    // The ledger lies in a namespace that lull watches, and its writes are no changes to post.
    let started = Timestamp::now();
    t.set(&ignored, "value", "three");
    eventually("lull has written its ledger", || {
        lull.requests().iter().any(|it| it.resource == "configmaps" && it.is_write() && it.received > started)
    });
    sink.wait_posts(4);
    lull.stop();

    let post = ("application/json".to_owned(), r#"{"webhook":"update successful"}"#.to_owned());
    assert_eq!(sink.wait_posts(4), vec![post; 4]);
    assert_never_reads(&lull, &["deployments", "statefulsets", "daemonsets", "jobs", "cronjobs", "pods"]);
    t.assert_no_writes();
    assert!(!lull.log().contains(CREDENTIAL));
}

#[test]
fn a_failed_and_a_successful_restart_show_under_reloaders_event_reasons_and_counters() {
    let t = Scenario::new();
    let (db, web) = app(&t, &t);
    let refuse = Arc::new(AtomicBool::new(true));
    let proxy = Proxy::start(&t.cluster, move |request: Request, upstream| {
        let refused = request.method() == "PATCH" && refuse.swap(false, Ordering::Relaxed);
        async move {
            if !refused {
                return upstream.forward(request).await;
            }
            let status =
                json!({"kind": "Status", "status": "Failure", "code": 422, "message": "a policy says no"});
            (http::StatusCode::UNPROCESSABLE_ENTITY, axum::Json(status)).into_response()
        }
    });
    let lull = t.lull().server(&proxy.url).set("reloader.enableMetricsByNamespace=true").start();
    for success in ["true", "false"] {
        assert_eq!(lull.metrics().get("reloader_reload_executed_total", &[("success", success)]), Some(0.0));
    }

    t.set(&db, "password", "two");
    t.wait_fresh(&web);
    let (failed, reloaded) = (t.wait_event(&web, "ReloadFail"), t.wait_event(&web, "Reloaded"));
    assert!(failed.severity == "Warning" && failed.message.contains("a policy says no"), "{failed:?}");
    assert!(reloaded.severity == "Normal" && reloaded.message.contains("Secret db"), "{reloaded:?}");
    for success in ["true", "false"] {
        lull.wait_metric("reloader_reload_executed_total", &[("success", success)], 1.0);
        let labels = [("success", success), ("namespace", &t.namespace)];
        lull.wait_metric("reloader_reload_executed_total_by_namespace", &labels, 1.0);
    }
}
