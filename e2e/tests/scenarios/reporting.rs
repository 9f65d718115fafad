//! What lull says about its work: Events, metrics and logs.

use lull_e2e::{helm::APP_CHART, *};

#[test]
fn a_restart_is_reported_with_its_source_and_keys() {
    let t = Scenario::new();
    let db = t.create(secret("db", &[("password", "one"), ("username", "one")]));
    let web = t.deploy(deployment("web").auto().env_from(&db));
    let lull = t.lull().start();

    t.set(&db, "password", "two");
    let event = t.wait_event(&web, "Reloaded");
    assert_eq!(event.severity, "Normal");
    assert!(event.message.contains("db") && event.message.contains("password"), "{}", event.message);
    assert!(!event.message.contains("username"), "{}", event.message);
    // Without the uid, `kubectl describe` does not show it.
    assert_eq!(event.object["involvedObject"]["uid"], t.get(&web)["metadata"]["uid"]);
    t.wait_fresh(&web);

    t.set(&db, "username", "two");
    let second =
        eventually("there is a second Event", || t.events_with_reason(&web, "Reloaded").get(1).cloned());
    assert!(
        second.message.contains("username") && !second.message.contains("password"),
        "{}",
        second.message
    );

    let (log, lines) = (lull.log(), lull.log_lines());
    assert_eq!(lines.len(), log.lines().count(), "every line is JSON");
    for line in &lines {
        assert!(text(&line["time"]).parse::<Timestamp>().is_ok(), "{line}");
        assert!(line["level"].is_string() && line["msg"].is_string(), "{line}");
    }
    let name = format!("{}/deployment/web", t.namespace);
    assert!(lines.iter().any(|line| {
        line["workload"] == name
            && line["strategy"] == "template"
            && text(&line["changes"]).contains("password")
    }));
}

#[test]
fn metrics_and_events_say_what_is_stale_and_held_and_how_the_restart_ended() {
    let t = Scenario::new();
    let helm = t.helm(HelmVersion::V3);
    helm.run(&["install", "web", APP_CHART]);
    let web = t.object(DEPLOYMENT, "web");
    t.wait_ready(&web);
    t.deploy(deployment("not-opted-in"));
    let lull = t.lull().flag("--hold-notice=1s").start();
    lull.wait_metric("lull_workloads", &[], 1.0);
    assert_eq!(lull.metrics().get("lull_stale_workloads", &[]), Some(0.0));

    let hook = t.gate(&t.object(JOB, "web-migrate"), Stage::Ready);
    let mut upgrade = helm.spawn(&[
        "upgrade",
        "web",
        APP_CHART,
        "--set=password=two,job.release=another,job.hooks=post-upgrade",
    ]);
    let held = t.wait_event(&web, "RestartHeld").message;
    assert!(["helm", "web-db", "password"].iter().all(|word| held.contains(word)), "{held}");
    lull.wait_metric("lull_held_workloads", &[("hold", "helm")], 1.0);
    lull.wait_metric("lull_stale_workloads", &[], 1.0);
    let labels = [("namespace", t.namespace.as_str()), ("name", "web")];
    eventually("it has been stale for a while", || {
        lull.metrics().sum("lull_workload_stale_seconds", &labels) >= 1.0
    });

    let pods = t.gate(&web, Stage::Ready);
    drop(hook);
    assert!(upgrade.wait().success());
    lull.wait_metric("lull_restarts_total", &[("strategy", "template")], 1.0);
    lull.wait_metric("lull_rollouts_in_progress", &[], 1.0);
    assert_eq!(lull.metrics().sum("lull_restart_outcomes_total", &[]), 0.0, "a patch is not yet a success");

    drop(pods);
    t.wait_fresh(&web);
    lull.wait_metric("lull_restart_outcomes_total", &[("outcome", "succeeded")], 1.0);
    for gauge in ["lull_stale_workloads", "lull_held_workloads", "lull_rollouts_in_progress"] {
        lull.wait_metric(gauge, &[], 0.0);
    }
    let metrics = lull.metrics();
    assert_eq!(metrics.get("lull_workload_stale_seconds", &[]), None);
    assert_eq!(metrics.sum("reloader_reload_executed_total", &[("success", "true")]), 1.0);
    assert_eq!(metrics.sum("lull_build_info", &[("version", env!("CARGO_PKG_VERSION"))]), 1.0);
}

#[test]
fn a_restart_whose_pods_never_turn_ready_is_reported_as_stuck() {
    let t = Scenario::new();
    let db = t.create(secret("db", &[("password", "one")]));
    let web = t.deploy(
        deployment("web").auto().env_from(&db).merge(json!({"spec": {"progressDeadlineSeconds": 3}})),
    );
    let lull = t.lull().start();

    t.set(&db, "password", "bad");
    let warning = t.wait_event(&web, "RolloutStuck");
    assert!(warning.message.contains("db") && warning.message.contains("password"), "{}", warning.message);
    lull.wait_metric("lull_restart_outcomes_total", &[("outcome", "stuck")], 1.0);
    t.assert_restarts(&web, 1);

    t.set(&db, "password", "two");
    t.wait_fresh(&web);
    t.assert_restarts(&web, 2);
}

#[test]
fn a_bad_annotation_gives_one_warning_and_disturbs_no_other_workload() {
    let t = Scenario::new();
    let db = t.create(secret("db", &[("password", "one")]));
    let broken = t.deploy(deployment("broken").auto().env_from(&db).annotate("lull.dev/debounce", "soon"));
    let web = t.deploy(deployment("web").auto().env_from(&db));
    let _lull = t.lull().start();

    let warning = t.wait_event(&broken, "BadAnnotation").message;
    assert!(warning.contains("lull.dev/debounce") && warning.contains("soon"), "{warning}");
    t.set(&db, "password", "two");
    t.label(&broken, "team", "shop");
    t.wait_fresh(&web);
    t.barrier();
    let warnings = |workload| t.events(workload).iter().filter(|event| event.severity == "Warning").count();
    assert_eq!((warnings(&broken), warnings(&web)), (1, 0));

    t.annotate(&broken, "lull.dev/debounce", "1s");
    t.wait_fresh(&broken);
}
