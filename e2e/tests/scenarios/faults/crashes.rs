//! lull dies, and what happened meanwhile is judged when it is back.

use std::{
    thread::{self, sleep},
    time::Duration,
};

use lull_e2e::{
    chaos::{App, wait_remembered},
    *,
};

use super::Reader;

#[test]
fn a_hundred_kills_under_steady_edits_leave_no_stale_pod_and_repeat_no_rollout() {
    let t = Scenario::new();
    let mut apps = ["a", "b", "c"].map(|name| App::plain(&t, name));
    let quiet = Reader::deploy(&t, "quiet");
    let mut lull = t.lull().flag("--debounce=100ms").flag("--loop-limit=0").start();
    apps.iter().for_each(|app| wait_remembered(&t, &lull, &app.source));

    thread::scope(|scope| {
        let killer = scope.spawn(|| {
            let mut rng = fastrand::Rng::with_seed(9);
            for _ in 0..100 {
                // Some lives end during the start, some around a patch, and some outlast a save of the ledger.
                let longest = [100, 400, 1500][rng.usize(..3)];
                if longest > 100 {
                    lull.wait_ready();
                }
                sleep(Duration::from_millis(rng.u64(..longest)));
                lull.kill();
                lull.spawn();
            }
        });
        while !killer.is_finished() {
            for app in &mut apps {
                // A stale app is left alone, so that no later change can cover up a lost one.
                if app.is_fresh(&t) {
                    app.edit(&t);
                }
                sleep(Duration::from_millis(600));
            }
        }
    });

    apps.iter().for_each(|app| drop(t.wait_fresh(&app.workload)));
    t.barrier();
    for app in &apps {
        let changes = app.changes(&t).len();
        println!("{}: {changes} changes, {} restarts", app.workload, t.writes_to(&app.workload).len());
        assert!(changes > 3, "lull should have got work done between the kills");
        assert_eq!(format!("{:?}", app.spare_restarts(&t)), "[]");
    }
    t.assert_restarts(&quiet.workload, 0);
}

#[test]
fn pods_that_read_a_value_which_came_and_went_while_lull_was_down_are_replaced() {
    let t = Scenario::new();
    let web = Reader::deploy(&t, "web");
    let bystander = t.deploy(deployment("bystander").auto().env_from(&web.source));
    next_second();
    let mut lull = t.lull().start();
    wait_remembered(&t, &lull, &web.source);
    lull.kill();

    web.read_a_passing_value(&t);
    lull.start();
    web.assert_settles_after(&t, 1);
    t.assert_restarts(&bystander, 0);
}

#[test]
fn a_pod_that_read_a_short_lived_successor_of_a_deleted_source_while_lull_was_down_is_replaced() {
    let t = Scenario::new();
    let web = Reader::deploy(&t, "web");
    let mut lull = t.lull().start();
    t.delete(&web.source);
    t.wait_event(&web.workload, "SourceMissing");
    assert!(lull.stop().success());

    next_second();
    t.create(secret("web", &[("password", "second")]));
    t.set_image(&web.workload, "app:2");
    t.wait_fresh(&web.workload);
    next_second();
    t.delete(&web.source);
    t.create(secret("web", &[("password", "third")]));
    lull.start();
    t.wait_fresh(&web.workload);
    t.barrier();
    assert_eq!(t.writes_to(&web.workload).len(), 1);
}

/// Does `write` at the start of a second, again and again, until a new pod's timestamp ties with its Secret's.
fn tie(t: &Scenario, name: &str, write: impl Fn(&str) -> Reader) {
    let mut attempt = 0;
    eventually("a pod is created in the second of its config", || {
        attempt += 1;
        let Reader { workload, source } = write(&format!("{name}{attempt}"));
        let written = t.get(&source)["metadata"]["managedFields"][0]["time"].take();
        t.wait_fresh(&workload)[0].metadata["creationTimestamp"] == written
    });
}

#[test]
fn restarting_lull_over_pods_from_the_second_of_their_config_rolls_nothing() {
    let t = Scenario::new();
    let install = |name: &str| {
        next_second();
        Reader::deploy(&t, name)
    };
    tie(&t, "before", install);
    let mut lull = t.lull().flag("--debounce=2s").start();
    tie(&t, "watched", install);
    // A rollout takes more steps than an install, so this pod ties only if the machine is quick enough.
    let upgraded = Reader::deploy(&t, "upgraded");
    upgraded.edit(&t);
    t.set_image(&upgraded.workload, "app:2");
    t.wait_fresh(&upgraded.workload);
    t.barrier();

    assert!(lull.stop().success());
    tie(&t, "unwatched", install);
    lull.flags.clear();
    lull.start();
    t.barrier();
    lull.kill();
    lull.start();
    t.barrier();
    t.assert_no_writes();
}
