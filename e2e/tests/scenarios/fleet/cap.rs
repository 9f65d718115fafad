//! `--max-concurrent`.

use lull_e2e::*;

use super::{assert_names, most_at_once, rollout};
use crate::commands::cli::{assert_shown, run};

#[test]
fn of_60_workloads_5_roll_at_once_fairly_between_namespaces_and_across_a_crash() {
    let t = Scenario::new();
    let small = t.add_namespace("small");
    let [(big_db, many), (small_db, few)] = [(&*t, 50), (&small, 10)].map(|(api, number)| {
        let db = api.create(secret("db", &[("password", "one")]));
        let workloads = (0..number).map(|n| api.create(deployment(&format!("app{n}")).auto().env_from(&db)));
        (db.clone(), workloads.collect::<Vec<_>>())
    });
    let all = [many, few].concat();
    all.iter().for_each(|workload| drop(t.wait_ready(workload)));
    let mut gates: Vec<_> = all.iter().map(|workload| (workload, t.gate(workload, Stage::Ready))).collect();
    let mut lull = t.lull().flag("--max-concurrent=5").start();
    let begun = |number: usize| {
        eventually(&format!("{number} rollouts have begun"), || {
            Some(t.writes().into_iter().filter(|write| write.succeeded()).collect::<Vec<_>>())
                .filter(|it| it.len() >= number)
        })
    };

    t.set(&big_db, "password", "two");
    begun(5);
    t.set(&small_db, "password", "two");
    lull.wait_metric("lull_held_workloads", &[("hold", "max-concurrent")], 55.0);
    lull.wait_metric("lull_rollouts_in_progress", &[], 5.0);
    eventually("status shows the line", || {
        let table = run(&t, "status -A").out;
        (table.matches("restarting").count(), table.matches("max-concurrent").count()) == (5, 55)
    });
    for number in [5, 10, 15, 20, 25] {
        let writes = begun(number);
        gates.retain(|(workload, _)| !writes.iter().any(|write| write.is_about(workload)));
    }
    let midway = begun(30);
    assert_eq!(midway.len(), 30);
    // First come, first served would have given it none yet.
    assert!(midway.iter().filter(|write| write.namespace == small.namespace).count() >= 8, "{midway:#?}");

    lull.kill();
    lull.start();
    lull.wait_metric("lull_held_workloads", &[("hold", "max-concurrent")], 30.0);
    lull.wait_metric("lull_rollouts_in_progress", &[], 5.0);
    drop(gates);
    all.iter().for_each(|workload| drop(t.wait_fresh(workload)));
    assert_eq!(most_at_once(&all.iter().map(|workload| rollout(&t, workload)).collect::<Vec<_>>()), 5);
    assert_eq!(begun(60).len(), 60);
}

#[test]
fn a_stuck_rollout_gives_up_its_place_at_its_progress_deadline() {
    let t = Scenario::new();
    let [(bad, broken), (good, web)] = ["broken", "web"].map(|name| {
        let source = t.create(secret(name, &[("password", "one")]));
        (source.clone(), t.deploy(deployment(name).auto().env_from(&source)))
    });
    let _lull = t.lull().flag("--max-concurrent=1").flag("--hold-notice=0s").start();

    t.set(&bad, "password", "bad");
    t.wait_write(&broken, 1);
    t.set(&good, "password", "two");
    assert_names(&t.wait_event(&web, "RestartHeld").message, &["max-concurrent", "password"]);
    assert_shown(&t, &web, "stale", Some("max-concurrent"));
    assert_shown(&t, &broken, "restarting", Some("rollout"));
    t.assert_restarts(&web, 0);

    t.patch(&broken, json!({"spec": {"progressDeadlineSeconds": 10}}));
    t.wait_fresh(&web);
    t.wait_event(&broken, "RolloutStuck");
    let waited = t.wait_write(&web, 1).received.duration_since(t.wait_write(&broken, 1).received);
    assert!(waited >= SignedDuration::from_secs(9), "{waited:?}");
    assert_eq!(t.stale_pods(&broken).len(), 1);
}
