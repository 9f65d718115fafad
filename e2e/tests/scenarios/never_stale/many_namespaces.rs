//! Past 16 selected namespaces, they share one watch for each kind. They still come, go and fall behind one by one.

use std::collections::BTreeSet;
use std::time::Instant;

use lull_e2e::chaos::wait_remembered;
use lull_e2e::fault_proxy::{Call, Fault, FaultProxy};
use lull_e2e::*;

use crate::faults::{Reader, is_ready};

/// Selects the scenario's namespace and 16 empty ones.
fn seventeen(t: &Scenario, proxy: &FaultProxy) -> LullBuilder {
    select(t, &t.namespace, true);
    (0..16).for_each(|number| select(t, &t.add_namespace(&number.to_string()).namespace, true));
    t.lull()
        .cluster_wide()
        .set(&format!("reloader.namespaceSelector=lull={}", t.namespace))
        .server(&proxy.url)
}

fn select(t: &Scenario, namespace: &str, is_in: bool) {
    t.label(&Object::new(NAMESPACE, "", namespace), "lull", if is_in { &t.namespace } else { "no" });
}

#[test]
fn namespaces_enter_and_leave_a_shared_watch_and_the_others_are_left_alone() {
    let t = Scenario::new();
    let other = t.add_namespace("other");
    let [web, outside] = [&*t, &other].map(|namespace| Reader::deploy_in(&t, namespace, "web"));
    let (proxy, start) = (FaultProxy::start(&t.cluster), Instant::now());
    let mut lull = seventeen(&t, &proxy).start();
    outside.edit(&t);
    web.edit(&t);
    web.assert_settles_after(&t, 1);
    assert!(!lull.log().contains(&other.namespace) && !lull.metrics().0.contains(&other.namespace));

    // The newcomer's list fails at first, and that is its own trouble.
    let path = SECRET.path(&other.namespace);
    proxy.inject(move |call| (call.path == path).then_some(Fault::Status(500)));
    select(&t, &other.namespace, true);
    let line = format!("the watch on secrets in {} is behind", other.namespace);
    eventually("only that watch is behind", || {
        let (_, behind) = lull.get("/readyz").unwrap();
        behind.starts_with(&line) && behind.lines().count() == 1
    });
    web.edit(&t);
    web.assert_settles_after(&t, 2);
    proxy.heal();
    lull.wait_ready();
    t.barrier();
    t.assert_restarts(&outside.workload, 0);
    outside.edit(&t);
    outside.assert_settles_after(&t, 1);

    select(&t, &other.namespace, false);
    eventually("it has left", || !lull.metrics().0.contains(&other.namespace));
    outside.edit(&t);
    t.barrier();
    t.assert_restarts(&outside.workload, 1);
    let unshared = proxy.calls(start, |call| call.is_watch && call.path.contains("/namespaces/"));
    assert!(unshared.is_empty(), "{unshared:#?}");
}

#[test]
fn a_value_that_came_and_went_while_a_shared_watch_or_lull_was_down_costs_one_rollout() {
    let t = Scenario::new();
    let [first, second] = ["first", "second"].map(|name| Reader::deploy(&t, name));
    let proxy = FaultProxy::start(&t.cluster);
    let mut lull = seventeen(&t, &proxy).start();
    wait_remembered(&t, &lull, &second.source);
    let break_secrets = |lull: &Lull| {
        proxy.inject(|call| (call.path == SECRET.path("")).then_some(Fault::Status(500)));
        eventually("lull is not ready", || {
            proxy.end_watches();
            !is_ready(lull)
        });
    };

    break_secrets(&lull);
    first.read_a_passing_value(&t);
    proxy.heal();
    first.assert_settles_after(&t, 1);

    // A lull that stops stores its watermark, which must not be past the change.
    break_secrets(&lull);
    second.read_a_passing_value(&t);
    t.label(&first.workload, "seen", "true");
    next_second();
    assert!(lull.stop().success());
    proxy.heal();
    lull.start();
    second.assert_settles_after(&t, 1);
    t.assert_restarts(&first.workload, 1);
}

#[test]
fn a_kind_that_may_be_listed_only_in_single_namespaces_gets_a_watch_in_each() {
    let t = Scenario::new();
    let web = Reader::deploy(&t, "web");
    let (proxy, start) = (FaultProxy::start(&t.cluster), Instant::now());
    proxy.inject(|call| (call.path == SECRET.path("")).then_some(Fault::Status(403)));
    let _lull = seventeen(&t, &proxy).start();
    web.edit(&t);
    web.assert_settles_after(&t, 1);

    let is_unshared = |call: &Call| call.is_watch && call.path.contains("/namespaces/");
    let unshared = BTreeSet::from_iter(proxy.calls(start, is_unshared).into_iter().map(|it| it.path));
    assert!(unshared.len() == 17 && unshared.iter().all(|path| path.ends_with("/secrets")), "{unshared:#?}");
}
