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

/// Two programs fight over the password: every ten seconds it is `other` for one.
fn flap(kit: &mut Kit, db: Ref, usual: &str, times: usize) {
    for _ in 0..times {
        kit.set(db, "password", "other");
        kit.pass_and_set(1, db, "password", usual);
        kit.pass(9);
    }
}

#[test]
fn a_value_that_keeps_coming_and_going_restarts_nothing() {
    for app in each_way() {
        let (mut kit, db, [app]) = started(no_hold_events(), [app]);
        kit.pass(10);
        flap(&mut kit, db, "one", 60);
        kit.expect_nothing();
        kit.pass(6);
        kit.expect_fresh(app);
    }
}

#[test]
fn a_restart_that_is_reported_late_is_found_while_the_value_keeps_coming_and_going() {
    for times in 1..8 {
        let (mut kit, db, [web]) = started(no_hold_events(), [deployment("web")]);
        kit.pass(10);
        flap(&mut kit, db, "one", times);
        kit.set(db, "password", "other");
        kit.pass_and_set(1, db, "password", "one");
        kit.pass(3);
        // The status dates the start at the last `other` but one.
        kit.skew_nodes(-14);
        kit.restart_container(web);
        kit.skew_nodes(0);
        kit.pass(2);
        kit.expect_restart(web);
    }
}

#[test]
fn a_restart_ends_and_the_next_in_order_begins_while_the_value_keeps_coming_and_going() {
    let mut kit = Kit::new();
    kit.settings = no_hold_events();
    let [db, flags] = ["db", "flags"].map(|name| kit.create(secret(name, &[("password", "one")])));
    let first =
        kit.deploy(deployment("first").replicas(2).annotate("lull.dev/strategy", "evict").env_from(db));
    let last = kit.deploy(deployment("last").annotate("lull.dev/after", "deployment/first").env_from(flags));
    kit.start();
    kit.set(db, "password", "two");
    kit.pass(5);
    kit.expect_begin(first);
    // One new pod is up before the fight begins, so from then on its kubelet may always have something to report.
    kit.roll_out(first);
    kit.pass(1);
    kit.take_writes();
    kit.set(flags, "password", "two");
    kit.pass(5);
    kit.expect_hold(last, "after");
    let mut written = Vec::new();
    for second in 0..60 {
        match second % 10 {
            0 => kit.set(db, "password", "other"),
            1 => kit.set(db, "password", "two"),
            7 | 8 => kit.roll_out(first),
            9 => kit.roll_out(last),
            _ => {}
        }
        written.extend(kit.take_writes());
        kit.pass(1);
        written.extend(kit.take_writes());
    }
    assert_eq!(written.last(), Some(&last));
    flap(&mut kit, db, "two", 70);
    kit.expect_nothing();
    assert!(kit.runs_on(first, db, "password", "two") && kit.runs_on(last, flags, "password", "two"));
}
