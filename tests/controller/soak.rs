//! A soak: the time for which new pods have to stay ready before a restart counts as good.

use lull::protocol::Failure;

use crate::kit::*;

const SOAK: &str = "lull.dev/soak";

/// `app`, whose pods have come up within the last 10 seconds, and soak for a minute.
fn soaking(app: Manifest, skew: i64) -> (Kit, Ref) {
    let (mut kit, db, [app]) = started(Settings::default(), [app.annotate(SOAK, "1m")]);
    kit.skew_nodes(skew);
    kit.set(db, "password", "two");
    kit.pass(5);
    kit.expect_begin(app);
    kit.pass(2);
    kit.finish(app);
    (kit, app)
}

fn outcomes(kit: &Kit) -> &[String] {
    &kit.tallies[1..]
}

#[test]
fn the_longest_of_the_workload_s_and_the_changed_source_s_counts_and_else_the_flag() {
    let cases = [
        (None, None, 40),
        (Some("10s"), None, 10),
        (None, Some("20s"), 20),
        (Some("10s"), Some("20s"), 20),
        (Some("90s"), Some("20s"), 90),
        (Some("0s"), None, 0),
    ];
    for (own, of_source, expected) in cases {
        let mut kit = Kit::new();
        kit.settings.soak = seconds(40);
        let [db, tls] = ["db", "tls"].map(|name| kit.create(secret(name, &[("key", "one")])));
        let web = kit.deploy(deployment("web").env_from(db).env_from(tls));
        kit.annotate(web, SOAK, own);
        kit.annotate(db, SOAK, of_source);
        kit.annotate(tls, SOAK, "1h");
        kit.start();
        kit.set(db, "key", "two");
        kit.pass(5);
        kit.expect_restart(web);
        kit.roll_out(web);
        for _ in 0..expected {
            assert_eq!(kit.status().rolling, 1, "{own:?} {of_source:?}");
            kit.pass(1);
        }
        assert_eq!(outcomes(&kit), ["ended succeeded"], "{own:?} {of_source:?}");
        kit.expect_fresh(web);
    }
}

#[test]
fn pods_that_stay_up_pass_it_across_a_failover_whatever_their_node_s_clock_says() {
    for skew in [0, -300, 300] {
        for app in each_way() {
            let (mut kit, app) = soaking(app, skew);
            kit.pass(20);
            kit.kill();
            kit.start();
            kit.pass(25);
            assert!(outcomes(&kit).is_empty());
            kit.pass(15);
            assert_eq!(outcomes(&kit), ["ended succeeded"], "skew {skew}");
            kit.expect_fresh(app);
        }
    }
}

#[test]
fn a_pod_that_turns_unready_fails_it_and_has_to_soak_again_to_recover() {
    for app in each_way() {
        let (mut kit, app) = soaking(app, 0);
        let pod = kit.set_ready(app, false);
        kit.pass(5);
        kit.expect_event(app, "RolloutStuck").says(&[&pod, "is not ready"]);
        kit.set_ready(app, true);
        kit.pass(59);
        kit.expect_nothing();
        kit.pass(1);
        kit.expect_event(app, "Recovered");
    }
}

#[test]
fn a_container_that_restarts_unseen_in_the_status_fails_it_whatever_its_node_s_clock_says() {
    for skew in [0, -300, 300] {
        for app in each_way() {
            let (mut kit, app) = soaking(app, skew);
            kit.pass(20);
            kit.restart_container(app);
            kit.pass(15);
            kit.expect_event(app, "RolloutStuck").says(&["container app", "has restarted"]);
            assert_eq!(kit.stuck(app).as_deref(), Some("Restarted"), "skew {skew}");
            kit.pass(59);
            kit.expect_nothing();
            kit.pass(16);
            kit.expect_event(app, "Recovered");
        }
    }
}

#[test]
fn a_pod_that_was_unready_only_while_lull_was_down_fails_it() {
    for app in each_way() {
        let (mut kit, app) = soaking(app, 0);
        kit.stop();
        kit.set_ready(app, false);
        kit.pass(3);
        kit.set_ready(app, true);
        kit.pass(2 * MINUTE);
        kit.start();
        kit.expect_event(app, "RolloutStuck");
    }
}

#[test]
fn a_container_that_restarted_before_all_were_up_does_not_fail_it() {
    let web = deployment("web").recreate().annotate(SOAK, "1m");
    let (mut kit, _, web) = restarting(Settings::default(), web, "two");
    kit.pass(3);
    kit.restart_container(web);
    // The pods are read at this very instant, and are not ready yet.
    kit.pass(2);
    kit.roll_out(web);
    kit.pass(MINUTE);
    assert_eq!(outcomes(&kit), ["ended succeeded"]);
}

#[test]
fn a_scale_up_is_no_failure_but_its_pod_has_to_come_up() {
    for app in each_way() {
        let (mut kit, app) = soaking(app, 0);
        kit.patch(app, json!({"spec": {"replicas": 3}}));
        kit.pass(2 * MINUTE);
        assert!(outcomes(&kit).is_empty());
        kit.roll_out(app);
        kit.pass(1);
        assert_eq!(outcomes(&kit), ["ended succeeded"]);
    }
}

#[test]
fn pods_that_cannot_be_read_never_pass_it() {
    for app in each_way() {
        let (mut kit, _) = soaking(app, 0);
        kit.pass(20);
        kit.pod_read_failure = Some(Failure::Refused("forbidden".into()));
        kit.pass(15 * MINUTE);
        assert!(outcomes(&kit).is_empty());
        kit.pod_read_failure = None;
        kit.pass(5);
        assert_eq!(outcomes(&kit), ["ended succeeded"]);
    }
}

#[test]
fn the_next_wave_the_next_in_order_and_the_next_place_all_wait_for_it() {
    let soak = Settings { soak: seconds(MINUTE), ..no_hold_events() };
    let cases = [
        (Settings { staged: true, ..soak.clone() }, deployment("b"), "staged"),
        (Settings { max_concurrent: 1, ..soak.clone() }, deployment("b"), "max-concurrent"),
        (soak, deployment("b").annotate("lull.dev/after", "deployment/a"), "after"),
    ];
    for (settings, b, hold) in cases {
        let (mut kit, db, [a, b]) = started(settings, [deployment("a"), b]);
        kit.set(db, "password", "two");
        kit.pass(5);
        kit.expect_restart(a);
        kit.roll_out(a);
        kit.pass(59);
        kit.expect_hold(b, hold);
        kit.pass(1);
        kit.expect_restart(b);
    }
}

#[test]
fn a_staged_value_that_fails_10_seconds_after_readiness_reaches_only_the_first() {
    let readers = ["a", "b", "c"].map(|name| deployment(name).recreate());
    let (mut kit, db, [a, b, c]) = started(Settings { staged: true, ..no_hold_events() }, readers);
    kit.annotate(db, SOAK, "30s");
    kit.set(db, "password", "bad");
    kit.pass(5);
    kit.expect_restart(a);
    kit.roll_out(a);
    kit.pass(10);
    crash(&mut kit, a);
    kit.expect_event(a, "SpreadHalted");
    kit.pass(HOUR);
    assert!(kit.runs_on(b, db, "password", "one") && kit.runs_on(c, db, "password", "one"));
}

#[test]
fn a_deploy_ends_it_and_the_deploy_s_pods_are_not_held_against_the_restart() {
    for app in each_way() {
        let (mut kit, app) = soaking(app, 0);
        kit.set_image(app, "app:2");
        kit.fail_pod(app, "CrashLoopBackOff");
        kit.pass(5 * MINUTE);
        assert_eq!(outcomes(&kit), ["ended superseded"]);
    }
}
