//! `--max-concurrent`.

use lull_e2e::*;

use super::{assert_names, most_at_once, rollout};
use crate::commands::cli::{assert_shown, run};

#[test]
fn of_6_workloads_in_two_namespaces_2_roll_at_once_even_across_a_crash() {
    let t = Scenario::new();
    let small = t.add_namespace("small");
    let [(big_db, many), (small_db, few)] = [(&*t, 4), (&small, 2)].map(|(api, number)| {
        let db = api.create(secret("db", &[("password", "one")]));
        let workloads = (0..number).map(|n| api.create(deployment(&format!("app{n}")).auto().env_from(&db)));
        (db.clone(), workloads.collect::<Vec<_>>())
    });
    let all = [many.clone(), few].concat();
    all.iter().for_each(|workload| drop(t.wait_ready(workload)));
    let gates: Vec<_> = all.iter().map(|workload| t.gate(workload, Stage::Ready)).collect();
    let mut lull = t.lull().flag("--max-concurrent=2").flag("--hold-notice=0s").start();
    let begun = || t.writes().into_iter().filter(|write| write.succeeded()).collect::<Vec<_>>();

    t.set(&big_db, "password", "two");
    let first = eventually("two rollouts have begun", || Some(begun()).filter(|writes| writes.len() >= 2));
    t.set(&small_db, "password", "two");
    let (rolling, waiting): (Vec<_>, Vec<_>) =
        many.iter().partition(|workload| first.iter().any(|write| write.is_about(workload)));
    assert_names(&t.wait_event(waiting[0], "RestartHeld").message, &["max-concurrent", "password"]);
    assert_shown(&t, waiting[0], "stale", Some("max-concurrent"));
    assert_shown(&t, rolling[0], "restarting", Some("rollout"));
    eventually("status shows the queue", || {
        let table = run(&t, "status -A").out;
        (table.matches("restarting").count(), table.matches("max-concurrent").count()) == (2, 4)
    });

    lull.kill();
    lull.start();
    lull.wait_metric("lull_held_workloads", &[("hold", "max-concurrent")], 4.0);
    lull.wait_metric("lull_rollouts_in_progress", &[], 2.0);
    drop(gates);
    all.iter().for_each(|workload| drop(t.wait_fresh(workload)));
    assert_eq!(most_at_once(&all.iter().map(|workload| rollout(&t, workload)).collect::<Vec<_>>()), 2);
    eventually("each has been patched once", || begun().len() == 6);
}
