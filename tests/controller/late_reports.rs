//! A value comes and goes, and a container that restarted on it may not show in its pod's status yet.

use crate::kit::*;

/// The password is `two` from 12:00:10 until 12:00:12.
fn there_and_back(app: Manifest) -> (Kit, Ref) {
    let (mut kit, db, [app]) = started(Settings::default(), [app]);
    kit.pass(10);
    kit.set(db, "password", "two");
    kit.pass(2);
    kit.set(db, "password", "one");
    (kit, app)
}

#[test]
fn the_pods_are_fresh_once_their_kubelets_have_had_time_to_report() {
    let (mut kit, web) = there_and_back(deployment("web"));
    kit.pass(14);
    kit.expect_hold(web, "kubelet");
    kit.pass(1);
    kit.expect_fresh(web);
    kit.pass(HOUR);
    assert_eq!(kit.pod_reads, 2);
}

#[test]
fn a_restart_that_is_reported_late_costs_one_restart_even_by_a_new_lull() {
    for (app, is_new) in [false, true].into_iter().flat_map(|is_new| each_way().map(move |app| (app, is_new)))
    {
        let (mut kit, app) = there_and_back(app);
        kit.pass(7);
        if is_new {
            kit.restart();
        }
        kit.pass(4);
        // The status dates the start at 12:00:11.
        kit.skew_nodes(-12);
        kit.restart_container(app);
        kit.skew_nodes(0);
        assert!(kit.pass_until_write() <= seconds(4));
        kit.expect_begin(app);
        kit.finish(app);
        kit.pass(HOUR);
        kit.expect_fresh(app);
    }
}

#[test]
fn no_report_is_awaited_for_a_cron_job_or_for_pods_that_are_younger_than_the_change() {
    let (mut kit, nightly) = there_and_back(workload("CronJob", "nightly"));
    kit.pass(5);
    kit.expect_fresh(nightly);

    let (mut kit, web) = there_and_back(deployment("web"));
    kit.pass(1);
    kit.delete_pod(web);
    kit.roll_out(web);
    kit.pass(4);
    kit.expect_fresh(web);
}
