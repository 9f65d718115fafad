//! Pods that started before a write of which lull has no history.

use lull_e2e::{kubelet::CLOCK_SKEW, *};

use super::cli::{assert_shown, run, times_out};

#[test]
fn a_change_from_before_the_installation_is_unknown_until_the_pods_are_replaced() {
    let t = Scenario::new();
    let db = t.create(secret("db", &[("password", "one"), ("user", "shop")]));
    let flags = t.create(config_map("flags", &[("colour", "red")]));
    let web = t.deploy(deployment("web").auto().replicas(2).env(&db, "password"));
    let ahead = t.deploy(deployment("ahead").auto().env(&db, "password").annotate_pods(CLOCK_SKEW, "10m"));
    let untouched = t.deploy(deployment("untouched").auto().env_from(&flags));
    // The pod on the fast node must be older than the write by more than the rounding of its times.
    (0..3).for_each(|_| next_second());
    t.set(&db, "password", "two");
    next_second();
    let later = t.deploy(deployment("later").auto().env(&db, "password"));
    let mut lull = t.lull().start();

    let state =
        |workload: &Object| run(&t, "status").row(&workload.to_string()).get(1).map(|it| it.to_string());
    let expect = |states: [&str; 4]| {
        let states = states.map(|state| Some(state.to_owned()));
        eventually(&format!("the states are {states:?}"), || {
            [&web, &ahead, &untouched, &later].map(state) == states
        });
    };
    expect(["unknown", "unknown", "fresh", "fresh"]);
    assert_eq!([&web, &ahead, &untouched, &later].map(|it| t.stale_pods(it).len()), [2, 1, 0, 0]);
    run(&t, "explain deployment/web")
        .expect(0, &["unknown (2 of 2 pods unknown, 2/2 ready)", "lull restart"]);
    run(&t, "wait --all")
        .expect(0, &["warning: ", "deployment/web has 2 pods", "lull restart deployment/web"]);
    run(&t, "doctor").expect(0, &["3 pods in 2 workloads may have missed a change"]);
    times_out(&t, "wait secret/db", &["3 of 4 pods may hold an older value"]);

    // Neither a write that lull does see nor its own restart makes it forget, or doubt a further pod.
    t.set(&db, "user", "other");
    t.barrier();
    lull.stop();
    lull.start();
    t.barrier();
    expect(["unknown", "unknown", "fresh", "fresh"]);
    [&web, &ahead, &untouched, &later].into_iter().for_each(|workload| t.assert_restarts(workload, 0));

    run(&t, "restart deployment/web").expect(0, &[]);
    t.wait_fresh(&web);
    assert_shown(&t, &web, "fresh", None);
    run(&t, "doctor").expect(0, &["1 pod in 1 workload may have missed"]);
}
