//! An API server that is away for minutes. These tests mostly wait, and the module's name makes them start first.

use std::{
    thread::sleep,
    time::{Duration, Instant},
};

use lull_e2e::{
    fault_proxy::{FaultProxy, Link},
    *,
};

use crate::faults::{Reader, is_ready};

fn two_minutes_without_an_api_server_or_its_history_cause_no_storm_and_roll_only_what_changed(scope: Scope) {
    const DOWN: Duration = Duration::from_secs(120);
    let t = Scenario::private_in_scope(scope);
    let [changed, quiet] = ["changed", "quiet"].map(|name| Reader::deploy(&t, name));
    let proxy = FaultProxy::start(&t.cluster);
    let mut lull = t.lull().server(&proxy.url).start();

    // At first a load balancer answers 502 for it, and then nothing answers at all.
    t.cluster.stop_api_server();
    let down = Instant::now();
    sleep(DOWN / 2);
    proxy.set_link(Link::Down);
    sleep(DOWN / 2);
    let attempts = proxy.attempts(down);
    println!("{attempts} requests in {DOWN:?}");
    assert!((1..DOWN.as_secs() as usize).contains(&attempts), "{attempts} requests");
    assert!(!is_ready(&lull));
    assert_eq!(lull.get("/healthz").unwrap().0, 200);

    t.cluster.start_api_server(&[]);
    changed.edit(&t);
    t.cluster.compact();
    let back = Instant::now();
    proxy.heal();
    lull.wait_ready();
    let deployments = DEPLOYMENT.path(if scope == Scope::Namespaced { &t.namespace } else { "" });
    let lists = proxy.calls(back, |call| !call.is_watch && call.path == deployments);
    assert_eq!(lists.len(), 1, "{lists:#?}");
    changed.assert_settles_after(&t, 1);
    t.assert_restarts(&quiet.workload, 0);
}

fn connections_that_accept_and_never_answer_are_given_up_without_a_restart_of_lull(scope: Scope) {
    let t = Scenario::in_scope(scope);
    let [changed, quiet] = ["changed", "quiet"].map(|name| Reader::deploy(&t, name));
    let proxy = FaultProxy::start(&t.cluster);
    let lull = t.lull().server(&proxy.url).start();
    changed.edit(&t);
    t.wait_fresh(&changed.workload);

    proxy.set_link(Link::Silent);
    changed.edit(&t);
    eventually_within(Duration::from_secs(75), "lull notices, in about a minute", || !is_ready(&lull));
    proxy.heal();
    changed.assert_settles_after(&t, 2);
    t.assert_restarts(&quiet.workload, 0);
}

in_both_scopes! {
    two_minutes_without_an_api_server_or_its_history_cause_no_storm_and_roll_only_what_changed,
    connections_that_accept_and_never_answer_are_given_up_without_a_restart_of_lull,
}
