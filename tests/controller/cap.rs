//! `--max-concurrent`.

use std::collections::VecDeque;

use crate::kit::*;

fn capped(max_concurrent: usize) -> Settings {
    Settings { max_concurrent, ..no_hold_events() }
}

/// Workloads that each read a Secret of their own, as pairs of the two.
fn pairs<const N: usize>(settings: Settings, names: [&str; N]) -> (Kit, [(Ref, Ref); N]) {
    let mut kit = Kit::new();
    kit.settings = settings;
    let pairs = names.map(|name| {
        let source = kit.create(secret(name, &[("password", "one")]));
        (source, kit.deploy(deployment(name).env_from(source)))
    });
    kit.start();
    (kit, pairs)
}

#[test]
fn of_60_workloads_5_roll_at_once_fairly_between_namespaces_and_across_a_restart_of_lull() {
    let mut kit = Kit::new();
    kit.settings = capped(5);
    let sources = [("big", 50), ("small", 10)].map(|(namespace, number)| {
        let db = kit.create(secret("db", &[("password", "one")]).namespace(namespace));
        for app in 0..number {
            kit.deploy(deployment(&format!("app{app}")).namespace(namespace).env_from(db));
        }
        db
    });
    kit.start();
    kit.set(sources[0], "password", "two");
    kit.pass(5);
    let mut rolling = VecDeque::from(kit.expect_restarts(5));
    kit.set(sources[1], "password", "two");
    kit.pass(5);

    let mut small = 0;
    for waiting in (1..=55).rev() {
        if waiting == 30 {
            assert_eq!(small, 10, "first come, first served would have given it none yet");
            kit.restart();
            kit.pass(5);
        }
        assert_eq!((kit.held("max-concurrent"), kit.status().rolling), (waiting, 5));
        kit.roll_out(rolling.pop_front().unwrap());
        let next = kit.expect_restarts(1)[0];
        small += usize::from(next.namespace == "small");
        rolling.push_back(next);
    }
    rolling.into_iter().for_each(|workload| kit.roll_out(workload));
    kit.pass(HOUR);
    assert!(kit.status().stale.is_empty());
}

#[test]
fn a_stuck_rollout_gives_up_its_place_at_its_progress_deadline() {
    let settings = Settings { max_concurrent: 1, ..Settings::default() };
    let (mut kit, [(bad, broken), (good, web)]) = pairs(settings, ["broken", "web"]);
    kit.set(bad, "password", "bad");
    kit.pass(5);
    kit.expect_restart(broken);
    kit.set(good, "password", "two");
    kit.pass(35);
    kit.expect_event(web, "RestartHeld").says(&["(max-concurrent)", "password"]);
    kit.expect_hold(broken, "rollout");
    kit.expect_hold(web, "max-concurrent");

    kit.patch(broken, json!({"spec": {"progressDeadlineSeconds": 100}}));
    kit.pass(65);
    kit.expect_event(broken, "RolloutStuck");
    kit.expect_restart(web);
    kit.roll_out(web);
    kit.pass(HOUR);
    assert!(!kit.runs_on(broken, bad, "password", "bad"), "its old pod still serves");
}

#[test]
fn the_longest_stale_goes_next_and_a_deleted_workload_frees_its_place() {
    let (mut kit, [a, b, c]) = pairs(capped(1), ["a", "b", "c"]);
    kit.set(b.0, "password", "two");
    kit.pass(5);
    kit.expect_restart(b.1);
    for (source, _) in [c, a] {
        kit.set(source, "password", "two");
        kit.pass(10);
    }
    kit.delete(b.1);
    kit.expect_restart(c.1);
    kit.roll_out(c.1);
    kit.expect_restart(a.1);
}

#[test]
fn a_rollout_that_lull_died_before_storing_keeps_its_place() {
    let (mut kit, db, _) = started(capped(1), [deployment("a"), deployment("b")]);
    kit.set(db, "password", "two");
    kit.pass(5);
    let first = kit.expect_restarts(1)[0];
    kit.kill();
    kit.start();
    kit.pass(MINUTE);
    kit.roll_out(first);
    assert_ne!(kit.expect_restarts(1), [first]);
}

#[test]
fn a_workload_that_is_held_or_deployed_by_someone_else_takes_no_place() {
    let readers =
        [deployment("a").annotate("lull.dev/window", "22:00-23:00"), deployment("b"), deployment("web")];
    let (mut kit, db, [_, deployed, web]) = started(capped(1), readers);
    kit.set(db, "password", "two");
    kit.set_image(deployed, "app:2");
    kit.pass(5);
    kit.expect_restart(web);
}

#[test]
fn a_cron_job_runs_though_every_place_is_taken() {
    let (mut kit, db, [web, nightly]) =
        started(capped(1), [deployment("web"), workload("CronJob", "nightly")]);
    kit.set(db, "password", "two");
    kit.pass(5);
    kit.expect_restart(web);
    kit.expect_write(nightly, "run-cron-job");
    kit.expect_event(nightly, "Reloaded");
    assert_eq!(kit.status().rolling, 1);
}
