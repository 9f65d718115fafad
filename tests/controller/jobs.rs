//! Jobs and CronJobs have no pods to be judged by, so only lull's own record keeps them to one run for a change.

use lull::protocol::Failure;

use crate::kit::*;

#[track_caller]
fn expect_one_run(kit: &mut Kit, cron_job: Ref) {
    kit.pass(5);
    kit.expect_write(cron_job, "run-cron-job");
    kit.expect_event(cron_job, "Reloaded");
    kit.pass(HOUR);
    kit.restart();
    kit.pass(HOUR);
    kit.expect_nothing();
}

#[test]
fn the_first_edit_of_a_required_source_or_key_that_arrived_late_costs_one_run() {
    for key_is_late in [false, true] {
        let mut kit = Kit::new();
        let db = kit.create(secret("db", &[("user", "app")]));
        let nightly = kit.deploy(workload("CronJob", "nightly").env(db, "password"));
        if !key_is_late {
            kit.delete(db);
        }
        kit.start();
        kit.pass(MINUTE);
        if key_is_late {
            kit.set(db, "password", "one");
        } else {
            kit.create(secret("db", &[("password", "one")]));
        }
        kit.pass(HOUR);
        kit.expect_nothing();
        kit.set(db, "password", "two");
        expect_one_run(&mut kit, nightly);
    }
}

#[test]
fn a_deletion_costs_one_run_under_reload_on_delete() {
    let mut kit = Kit::new();
    kit.settings.reload_on_delete = true;
    let db = kit.create(secret("db", &[("password", "one")]));
    let nightly = kit.deploy(workload("CronJob", "nightly").optional_volume("db"));
    kit.start();
    kit.pass(MINUTE);
    kit.delete(db);
    expect_one_run(&mut kit, nightly);
}

#[test]
fn an_outage_of_long_ago_does_not_repeat_the_run_for_a_removed_key() {
    let mut kit = Kit::new();
    let db = kit.create(secret("db", &[("password", "one"), ("hint", "none")]));
    let nightly = kit.deploy(workload("CronJob", "nightly").env_from(db));
    kit.start();
    kit.pass(HOUR);
    kit.outage(15);
    kit.pass(HOUR);
    kit.patch(db, json!({"data": {"hint": null}}));
    expect_one_run(&mut kit, nightly);
}

#[test]
fn a_wait_for_an_earlier_run_is_a_hold_and_no_failure() {
    let (mut kit, db, [nightly]) = started(no_hold_events(), [workload("CronJob", "nightly")]);
    kit.set(db, "password", "two");
    for _ in 0..3 {
        kit.fail_next_write(Failure::Running("Job nightly-1 has not ended".into()));
        kit.pass_until_write();
        kit.expect_write(nightly, "failed run-cron-job");
        kit.expect_hold(nightly, "earlier-run");
    }
    assert_eq!(kit.tallies, [""; 0]);
    kit.restart();
    expect_one_run(&mut kit, nightly);
}
