//! A restart whose new pods fail is reported long before the progress deadline, which here is the default ten minutes.

use super::*;
use crate::drop_in::sink::Sink;
use crate::monitoring::prometheus::Prometheus;

/// Waits for the Slack alert that holds these words, and returns its colour and text.
#[track_caller]
fn wait_alert(sink: &Sink, words: &str) -> (String, String) {
    eventually(&format!("an alert says {words}"), || {
        let (_, body) = sink.wait_posts(1).into_iter().find(|(_, body)| body.contains(words))?;
        let attachment = serde_json::from_str::<Value>(&body).ok()?["attachments"][0].take();
        Some((text(&attachment["color"]).to_owned(), text(&attachment["text"]).to_owned()))
    })
}

/// Checks that nothing that lull has said or stored holds any of these parts of a pod's status messages.
#[track_caller]
fn assert_never_quoted(t: &Scenario, lull: &Lull, mut said: Vec<String>, parts: &[&str]) {
    let stored = [CONFIG_MAP, LEASE].map(|kind| t.in_namespace(&t.state_namespace).list(kind, ""));
    let written = [EVENT, DEPLOYMENT, REPLICA_SET].map(|kind| t.list(kind, ""));
    said.extend(stored.iter().chain(&written).flatten().map(Value::to_string));
    said.extend([lull.log(), lull.metrics().0]);
    let pods = json!(t.list(POD, "")).to_string();
    for part in parts {
        assert!(pods.contains(part), "a pod's status should hold {part}");
        assert_eq!(said.iter().find(|text| text.contains(part)), None, "it quotes {part}");
    }
}

#[test]
fn a_crash_loop_shows_everywhere_by_pod_container_and_reason_and_so_does_the_recovery() {
    let (t, sink) = (Scenario::new(), Sink::start());
    let web = t.deploy(with_secret(&t, recreated("web")));
    let alerting = t.lull().env("ALERT_ON_RELOAD", "true").env("ALERT_SINK", "slack");
    let mut lull = alerting.env("ALERT_WEBHOOK_URL", &sink.url).flag("--log-level=trace").start();
    let prometheus = Prometheus::scrape(&lull.address);
    let rule = || prometheus.query(r#"ALERTS{alertname="LullRestartStuck"}"#).unwrap();
    let _gate = t.gate(&web, Stage::Restart);

    set_password(&t, &web, CRASH);
    let wait = run(&t, "wait deployment/web").expect(4, &["did not come up on Secret web (key password"]);
    let pod = wait_broken(&t, &web, CRASH).object.name;
    let names = [&*pod, "container app", "CrashLoopBackOff"];
    let event = t.wait_event(&web, "RolloutStuck");
    let (colour, alert) = wait_alert(&sink, &pod);
    assert_eq!((&*event.severity, &*colour), ("Warning", "danger"));
    let mut said = vec![event.message, alert, wait.err];
    said.extend(["status", "explain deployment/web", "doctor"].map(|line| run(&t, line).out));
    said.iter().for_each(|text| assert_names(text, &names));

    let failure = assert_shown(&t, &web, "stuck", None)["failure"].take();
    assert_eq!(
        [&failure["pod"], &failure["container"], &failure["reason"]],
        [&*pod, "app", "CrashLoopBackOff"]
    );
    let labels = [
        ("namespace", &*t.namespace),
        ("kind", "Deployment"),
        ("name", "web"),
        ("reason", "CrashLoopBackOff"),
    ];
    lull.wait_metric("lull_workload_stuck", &labels, 1.0);
    let series = eventually("the shipped rule names it", || rule().pop());
    assert_eq!([&series["metric"]["namespace"], &series["metric"]["name"]], [&*t.namespace, "web"]);

    said.extend(["status -o json", "status -o wide", "doctor -o json"].map(|line| run(&t, line).out));
    said.extend(sink.wait_posts(1).into_iter().map(|(_, body)| body).chain([wait.out]));
    assert_never_quoted(&t, &lull, said, &[LEAKED, "restarting failed container"]);

    lull.stop();
    lull.start();
    lull.wait_metric("lull_workload_stuck", &labels, 1.0);
    set_password(&t, &web, "two");
    run(&t, "wait deployment/web").expect(0, &[]);
    wait_up_on(&t, &web, "two");
    assert_eq!(t.wait_event(&web, "Recovered").severity, "Normal");
    assert_eq!(wait_alert(&sink, "Recovered").0, "good");
    eventually("the gauge is gone", || lull.metrics().get("lull_workload_stuck", &[]).is_none());
    eventually("the rule is quiet", || rule().is_empty());
    assert_eq!(t.events_with_reason(&web, "RolloutStuck").len(), 1);
    t.assert_restarts(&web, 2);
}

/// Gives a workload of each kind and strategy this password, and checks that each is reported and recovers.
fn every_kind_fails_and_recovers(password: &str, reason: &str, never_quoted: &str) {
    let t = Scenario::new();
    let evicted = deployment("evicted").annotate("lull.dev/strategy", "evict");
    let kinds = [deployment("web"), recreated("solo"), stateful_set("store"), daemon_set("agent"), evicted];
    let all = deploy_all(&t, kinds.map(|workload| with_secret(&t, workload)));
    let lull = t.lull().start();

    all.iter().for_each(|workload| set_password(&t, workload, password));
    let mut said = Vec::new();
    for workload in &all {
        let message = t.wait_event(workload, "RolloutStuck").message;
        assert_names(&message, &["container app", reason]);
        let new = t.all_pods(workload).into_iter().filter(|pod| pod.value("password") != Some("one"));
        assert!(
            new.clone().any(|pod| message.contains(&pod.object.name)),
            "{message} names none of {new:#?}"
        );
        let wait = run(&t, &format!("wait {workload}")).expect(4, &[reason]);
        said.extend([wait.out, wait.err]);
    }
    lull.wait_metric("lull_workload_stuck", &[("reason", reason)], 5.0);
    assert_never_quoted(&t, &lull, said, &[never_quoted]);

    all.iter().for_each(|workload| set_password(&t, workload, "two"));
    for workload in &all {
        wait_up_on(&t, workload, "two");
        t.wait_event(workload, "Recovered");
    }
    lull.wait_metric("lull_workload_stuck", &[], 0.0);
}

#[test]
fn a_crash_loop_is_reported_for_every_kind() {
    every_kind_fails_and_recovers(CRASH, "CrashLoopBackOff", LEAKED);
}

#[test]
fn a_crash_loop_is_reported_for_every_kind_although_its_pods_were_ready_at_first() {
    every_kind_fails_and_recovers(CRASH_WHEN_READY, "CrashLoopBackOff", LEAKED);
}

#[test]
fn a_container_that_cannot_be_configured_is_reported_for_every_kind() {
    every_kind_fails_and_recovers(UNUSABLE, "CreateContainerConfigError", UNUSABLE);
}

#[test]
fn a_never_ready_value_makes_wait_exit_4_and_is_stuck_again_after_a_good_one() {
    let t = Scenario::new();
    let deadline = json!({"spec": {"progressDeadlineSeconds": 8}});
    let kinds = [deployment("web"), recreated("solo")];
    let all = deploy_all(&t, kinds.map(|workload| with_secret(&t, workload.merge(deadline.clone()))));
    let lull = t.lull().start();

    for round in 1..=2 {
        all.iter().for_each(|workload| set_password(&t, workload, NEVER_READY));
        for workload in &all {
            let pod = wait_broken(&t, workload, NEVER_READY).object.name;
            run(&t, &format!("wait {workload}")).expect(4, &["did not come up on Secret", &pod]);
            assert_eq!(run(&t, "status").row(&workload.to_string())[1], "stuck");
        }
        lull.wait_metric("lull_workload_stuck", &[], 2.0);

        // The old value comes back, so the old pod of `web` is fresh again.
        all.iter().for_each(|workload| set_password(&t, workload, "one"));
        run(&t, "wait --all").expect(0, &[]);
        for workload in &all {
            wait_up_on(&t, workload, "one");
            eventually("it is told once for each round", || {
                ["RolloutStuck", "Recovered"].map(|reason| t.events_with_reason(workload, reason).len())
                    == [round; 2]
            });
        }
    }
}

/// The good value is gone again before lull has acted on it, so the same restart is still the one that fails.
#[test]
fn bad_good_and_bad_again_with_no_restart_between_is_still_stuck() {
    let t = Scenario::new();
    let web = t.deploy(with_secret(&t, recreated("web")));
    let lull = t.lull().start();
    let _gate = t.gate(&web, Stage::Restart);
    set_password(&t, &web, CRASH);
    t.wait_event(&web, "RolloutStuck");

    t.annotate(&web, "lull.dev/mode", "approve");
    set_password(&t, &web, "one");
    assert_shown(&t, &web, "stale", Some("approval"));
    set_password(&t, &web, CRASH);
    assert_shown(&t, &web, "stuck", None);
    run(&t, "wait deployment/web").expect(4, &["CrashLoopBackOff"]);
    lull.wait_metric("lull_workload_stuck", &[("name", "web")], 1.0);
    t.assert_restarts(&web, 1);
}
