//! `lull.dev/after`.

use lull_e2e::*;

use super::{assert_names, crash, rollout};
use crate::commands::cli::assert_shown;

#[test]
fn web_starts_only_when_the_slow_db_is_done_even_across_a_crash() {
    let t = Scenario::new();
    let login = t.create(secret("login", &[("password", "one")]));
    let db = t.deploy(stateful_set("db").auto().replicas(2).env_from(&login));
    let web =
        t.deploy(deployment("web").auto().env_from(&login).annotate("lull.dev/after", "statefulset/db"));
    let mut lull = t.lull().flag("--hold-notice=1s").start();

    let slow = t.gate(&db, Stage::Ready);
    t.set(&login, "password", "two");
    assert_names(&t.wait_event(&web, "RestartHeld").message, &["after", "statefulset/db"]);
    lull.wait_metric("lull_held_workloads", &[("hold", "after")], 1.0);
    eventually("db has a new pod", || t.pods(&db).iter().any(|pod| pod.value("password") == Some("two")));
    assert_shown(&t, &db, "restarting", Some("rollout"));
    assert_shown(&t, &web, "stale", Some("after"));
    crash(&t, &mut lull);
    t.assert_restarts(&web, 0);

    drop(slow);
    t.wait_fresh(&db);
    t.wait_fresh(&web);
    assert!(rollout(&t, &web).0 >= rollout(&t, &db).1);
    t.assert_restarts(&web, 1);
}
