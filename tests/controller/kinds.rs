//! One restart for each kind of workload.

use lull::model::{KindRow, PodsRow, WorkloadKind};

use crate::kit::*;

#[test]
fn each_kind_that_keeps_pods_running_is_patched_once_and_followed_to_the_end() {
    for kind in ["Deployment", "StatefulSet", "DaemonSet", "Rollout", "DeploymentConfig"] {
        let mut settings = Settings::default();
        settings.scope.workloads = WorkloadKind::all().collect();
        let (mut kit, db, [app]) = started(settings, [workload(kind, "app").spec(json!({"replicas": 3}))]);
        kit.set(db, "password", "two");
        kit.pass(5);
        kit.expect_restart(app).says(&["3 pods stale"]);
        kit.pass(MINUTE);
        kit.expect_hold(app, "rollout");
        kit.roll_out(app);
        kit.pass(HOUR);
        kit.expect_fresh(app);
        assert_eq!(kit.tallies, ["restart template", "ended succeeded"], "{kind}");
    }
}

#[test]
fn a_kind_that_is_not_compiled_in_needs_only_its_row() {
    let pods = Some(PodsRow { exact_status: false, ..PodsRow::USUAL });
    let row = KindRow {
        name: "Queue",
        api: "example.com/v1",
        plural: "queues",
        paused: "/halted",
        // Rows are shared by the whole process, so the tests that run beside this one would begin to watch the kind.
        by_default: false,
        pods,
        ..KindRow::USUAL
    };
    let queue = WorkloadKind::register(row).unwrap();
    assert_eq!(
        (WorkloadKind::register(row), WorkloadKind::parse("queues.example.com")),
        (Some(queue), Some(queue))
    );
    assert_eq!(WorkloadKind::register(KindRow { name: "Deployment", ..row }), None);

    let mut settings = no_hold_events();
    settings.scope.workloads = vec![queue];
    let (mut kit, db, [orders]) =
        started(settings, [workload("Queue", "orders").spec(json!({"halted": true}))]);
    kit.set(db, "password", "two");
    kit.pass(5);
    kit.restart();
    kit.pass(5);
    kit.expect_hold(orders, "paused");
    kit.patch(orders, json!({"spec": {"halted": false}}));
    kit.expect_restart(orders);
    kit.roll_out(orders);
    kit.pass(1);
    kit.expect_fresh(orders);
    assert!(kit.runs_on(orders, db, "password", "two"));
}

#[test]
fn a_job_is_replaced_only_once_its_copy_is_in_the_ledger() {
    let (mut kit, db, [job]) = started(Settings::default(), [workload("Job", "migrate")]);
    kit.set(db, "password", "two");
    kit.pass(5);
    kit.expect_write(job, "copy-job");
    kit.expect_event(job, "Reloaded");
    kit.expect_hold(job, "ledger");
    kit.expect_nothing();
    kit.pass(1);
    kit.expect_write(job, "replace-job");
    kit.pass(HOUR);
    kit.expect_fresh(job);
}

#[test]
fn a_cron_job_runs_once_for_a_change_and_a_suspended_one_not_at_all() {
    let readers = [workload("CronJob", "nightly"), workload("CronJob", "off").spec(json!({"suspend": true}))];
    let (mut kit, db, [nightly, _]) = started(Settings::default(), readers);
    kit.set(db, "password", "two");
    kit.pass(5);
    kit.expect_write(nightly, "run-cron-job");
    kit.expect_event(nightly, "Reloaded");
    kit.restart();
    kit.pass(HOUR);
    assert!(kit.status().stale.is_empty());
}
