//! The loop breaker.

use lull_e2e::*;

use super::{Alerts, assert_names};
use crate::commands::cli::assert_shown;

#[test]
fn a_secret_that_keeps_changing_is_held_across_a_crash_and_the_last_value_arrives() {
    let (t, alerts) = (Scenario::new(), Alerts::new());
    let tls = t.create(secret("tls", &[("tls.crt", "0")]));
    let web = t.deploy(deployment("web").auto().env_from(&tls));
    let limited = || alerts.lull(&t).flag("--loop-limit=2").flag("--loop-window=24h");
    let mut lull = limited().flag("--loop-delay=30m").start();

    for value in 1..=5 {
        t.as_manager("cert-manager").set(&tls, "tls.crt", &value.to_string());
        if value <= 2 {
            // A pod that started only after the next edit would rightly need no restart for it.
            t.wait_fresh(&web);
        }
    }
    let warning = t.wait_event(&web, "RestartLoop");
    assert_eq!(warning.severity, "Warning");
    for message in [warning.message, alerts.wait("RestartLoop", 1)] {
        assert_names(&message, &["Secret tls", "tls.crt", "cert-manager"]);
    }
    assert_shown(&t, &web, "stale", Some("loop-breaker"));
    lull.kill();
    lull.start();
    lull.wait_metric("lull_held_workloads", &[("hold", "loop-breaker")], 1.0);
    t.assert_restarts(&web, 2);

    lull.stop();
    let _lull = limited().flag("--loop-delay=1s").start();
    assert_eq!(t.wait_fresh(&web)[0].value("tls.crt"), Some("5"));
    t.assert_restarts(&web, 3);
}
