//! Staged spread.

use lull_e2e::*;

use super::{Alerts, assert_names, crash, rollout};
use crate::commands::cli::assert_shown;

#[test]
fn of_8_workloads_a_bad_value_reaches_1_and_the_good_one_all_in_growing_waves() {
    let (t, alerts) = (Scenario::new(), Alerts::new());
    let db =
        t.create(secret("db", &[("password", "one"), ("unread", "one")]).annotate("lull.dev/staged", "true"));
    // Under Recreate the first workload keeps no stale pod, so only its failed restart holds the others.
    let spec = json!({"spec": {"progressDeadlineSeconds": 3, "strategy": {"type": "Recreate"}}});
    let app = |n| deployment(&format!("app{n}")).auto().env(&db, "password").merge(spec.clone());
    let all: Vec<_> = (0..8).map(|n| t.create(app(n))).collect();
    all.iter().for_each(|workload| drop(t.wait_ready(workload)));
    let mut lull = alerts.lull(&t).flag("--hold-notice=1s").start();
    let has_read_bad =
        |workload: &&Object| t.all_pods(workload).iter().any(|pod| pod.value("password") == Some("bad"));

    t.set(&db, "password", "bad");
    let alert = alerts.wait("SpreadHalted", 1);
    let first = eventually("one has read the bad value", || all.iter().find(has_read_bad));
    let held = all.iter().find(|workload| *workload != first).unwrap();
    assert_names(&alert, &["Secret db", "password", &first.name]);
    t.wait_event(first, "SpreadHalted");
    assert_names(&t.wait_event(held, "RestartHeld").message, &["staged"]);
    lull.wait_metric("lull_held_workloads", &[("hold", "staged")], 7.0);
    assert_shown(&t, first, "stuck", None);
    assert_names(text(&assert_shown(&t, held, "stale", Some("staged"))["hold"]["detail"]), &[&first.name]);

    // Neither a write to another key, a crash, nor a deploy on top of the failure resumes the spread.
    t.set(&db, "unread", "two");
    t.barrier();
    crash(&t, &mut lull);
    t.set_image(first, "app:2");
    eventually("the deploy has made a pod", || {
        t.pods(first).iter().any(|pod| pod.image == "app:2" && pod.started.is_some())
    });
    t.barrier();
    assert_eq!(t.writes().iter().filter(|write| write.succeeded()).count(), 1);
    assert_eq!(alerts.with_reason("SpreadHalted").len(), 1);

    t.set(&db, "password", "two");
    all.iter().for_each(|workload| drop(t.wait_fresh(workload)));
    assert_eq!(all.iter().filter(has_read_bad).count(), 1);
    let mut rollouts: Vec<_> = all.iter().map(|workload| rollout(&t, workload)).collect();
    rollouts.sort();
    assert_eq!(rollouts[0], rollout(&t, first), "the correction goes first to the one that broke");
    for next in [1, 3, 7] {
        assert!(rollouts[..next].iter().all(|(_, ready)| *ready <= rollouts[next].0), "{rollouts:#?}");
    }
    all.iter().filter(|workload| *workload != first).for_each(|workload| t.assert_restarts(workload, 1));
}
