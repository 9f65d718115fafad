//! `lull.dev/window`.

use lull_e2e::*;

use super::{assert_names, crash};
use crate::commands::cli::assert_shown;

/// An hour from this minute on, as clocks show it in a zone that is 5:30 ahead of UTC all year.
fn window_from(minute: i64) -> String {
    let clock = |minute: i64| format!("{:02}:{:02}", (minute + 330) / 60 % 24, (minute + 330) % 60);
    format!("{}-{} Asia/Kolkata", clock(minute), clock(minute + 60))
}

#[test]
fn two_edits_outside_a_window_cost_one_rollout_inside_it_and_none_after_a_deploy() {
    let t = Scenario::new();
    let minute = || Timestamp::now().as_second() / 60;
    let namespace = Object::new(NAMESPACE, "", &t.namespace);
    t.annotate(&namespace, "lull.dev/window", &window_from(minute() + 600));
    let db = t.create(secret("db", &[("password", "one")]));
    let [web, deployed] = ["web", "deployed"].map(|name| t.deploy(deployment(name).auto().env_from(&db)));
    let mut lull = t.lull().flag("--hold-notice=1s").start();

    t.set(&db, "password", "two");
    assert_names(&t.wait_event(&web, "RestartHeld").message, &["window", "Asia/Kolkata", "opens at"]);
    t.set(&db, "password", "three");
    assert_shown(&t, &web, "stale", Some("window"));
    // Its barrier also shows that a workload's own window overrules the namespace's.
    crash(&t, &mut lull);
    lull.wait_metric("lull_held_workloads", &[("hold", "window")], 2.0);

    t.set_image(&deployed, "app:2");
    t.wait_fresh(&deployed);
    assert_shown(&t, &deployed, "fresh", None);
    lull.wait_metric("lull_stale_workloads", &[], 1.0);
    t.assert_no_writes();

    t.annotate(&namespace, "lull.dev/window", &window_from(minute()));
    assert_eq!(t.wait_fresh(&web)[0].value("password"), Some("three"));
    t.barrier();
    t.assert_restarts(&web, 1);
    assert!(t.writes_to(&deployed).is_empty());
}
