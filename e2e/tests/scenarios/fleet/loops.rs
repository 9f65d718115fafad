//! The loop breaker, and `lull.dev/ignore-keys`.

use std::time::Duration;

use lull_e2e::*;

use super::{Alerts, assert_names};
use crate::commands::cli::assert_shown;

#[test]
fn a_secret_rewritten_14_times_costs_at_most_6_rollouts_meanwhile_and_the_last_value_arrives() {
    let (t, alerts) = (Scenario::new(), Alerts::new());
    let tls = t.create(secret("tls", &[("tls.crt", "0")]));
    let web = t.deploy(deployment("web").auto().env_from(&tls));
    let mut lull = alerts.lull(&t).start();

    for value in 1..=14 {
        t.as_manager("cert-manager").set(&tls, "tls.crt", &value.to_string());
        // Just slower than the debounce, however loaded the machine is.
        if value <= 5 {
            // A pod that started only after the next edit would rightly need no restart for it.
            t.wait_fresh(&web);
        } else {
            std::thread::sleep(Duration::from_millis(650));
        }
    }
    assert!(t.writes_to(&web).len() <= 6);
    let warning = t.wait_event(&web, "RestartLoop");
    assert_eq!(warning.severity, "Warning");
    for message in [warning.message, alerts.wait("RestartLoop", 1)] {
        assert_names(&message, &["Secret tls", "tls.crt", "cert-manager"]);
    }
    lull.wait_metric("lull_held_workloads", &[("hold", "loop-breaker")], 1.0);
    assert_shown(&t, &web, "stale", Some("loop-breaker"));

    lull.kill();
    lull.start();
    assert_eq!(t.wait_fresh(&web)[0].value("tls.crt"), Some("14"));
    let writes = t.writes_to(&web);
    assert_eq!(writes.len(), 6);
    // The first spacing is 30s from the fifth decision, which came after the fourth write.
    assert!(
        writes[5].received.duration_since(writes[3].received) >= SignedDuration::from_secs(30),
        "{writes:#?}"
    );
}

#[test]
fn an_ignored_key_restarts_nothing_and_the_others_still_do() {
    let t = Scenario::new();
    let app = t.create(
        config_map("app", &[("heartbeat", "0"), ("level", "info")])
            .annotate("lull.dev/ignore-keys", "heartbeat"),
    );
    let web = t.deploy(deployment("web").auto().env_from(&app));
    let _lull = t.lull().start();

    t.set(&app, "heartbeat", "1");
    t.barrier();
    t.assert_no_writes();

    t.patch(&app, json!({"data": {"heartbeat": "2", "level": "debug"}}));
    t.wait_fresh(&web);
    let message = t.wait_event(&web, "Reloaded").message;
    assert!(message.contains("level") && !message.contains("heartbeat"), "{message}");
    t.assert_restarts(&web, 1);
}
