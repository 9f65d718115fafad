//! Watches that expire, fail, deliver nonsense, or wait for a version that will not come.

use std::time::Instant;

use lull_e2e::{
    chaos::wait_remembered,
    fault_proxy::{Call, Fault, FaultProxy, Link},
    *,
};

use super::{Reader, assert_pauses, is_ready, wait_log};

/// Breaks the watch on Secrets until lull has made this many requests for them, and returns those. One Secret
/// changes meanwhile, and only its reader rolls.
fn break_secrets(on_watch: Fault, on_list: Fault, requests: usize) -> Vec<Call> {
    let t = Scenario::new();
    let [changed, quiet] = ["changed", "quiet"].map(|name| Reader::deploy(&t, name));
    let path = SECRET.path(&t.namespace);
    let is_for_secrets = |call: &Call| call.path == path;
    let (proxy, start) = (FaultProxy::start(&t.cluster), Instant::now());
    let mut lull = t.lull().server(&proxy.url).start();
    wait_remembered(&t, &lull, &changed.source);
    eventually("the watch is open", || proxy.calls(start, is_for_secrets).iter().any(|call| call.is_watch));

    let (broken, target) = (Instant::now(), path.clone());
    proxy.inject(move |call| (call.path == target).then_some(if call.is_watch { on_watch } else { on_list }));
    proxy.end_watches();
    eventually("lull is not ready", || !is_ready(&lull));
    changed.edit(&t);
    // The watermark stays behind, whatever the other watches see.
    t.label(&quiet.workload, "seen", "true");
    let calls = eventually("lull has tried again", || {
        Some(proxy.calls(broken, is_for_secrets)).filter(|calls| calls.len() >= requests)
    });
    let behind =
        |lull: &Lull, resource| lull.metrics().sum("lull_watch_behind_seconds", &[("resource", resource)]);
    assert!(behind(&lull, "secrets") > 0.0 && behind(&lull, "deployments") == 0.0);
    assert!(lull.get("/readyz").unwrap().1.contains("secrets"));
    let renewals = proxy.calls(broken, |call| call.path.contains("/leases")).len();
    assert!(renewals as u64 <= 2 * broken.elapsed().as_secs() + 2, "{renewals} requests for the Lease");

    proxy.heal();
    lull.wait_ready();
    assert_eq!(behind(&lull, "secrets"), 0.0);
    changed.assert_settles_after(&t, 1);
    t.assert_restarts(&quiet.workload, 0);
    calls
}

#[test]
fn a_410_inside_a_watch_or_in_place_of_one_leads_to_a_new_list() {
    for expiry in [Fault::Expire, Fault::Status(410)] {
        let calls = break_secrets(expiry, Fault::Status(500), 2);
        assert!(calls[0].is_watch && !calls[1].is_watch, "{calls:#?}");
    }
}

#[test]
fn a_watch_that_meets_server_errors_shows_as_behind_and_backs_off() {
    assert_pauses(&break_secrets(Fault::Status(500), Fault::Status(500), 5), &[0.5, 1.0, 2.0, 4.0]);
}

#[test]
fn a_throttled_watch_waits_as_long_as_it_is_asked_to() {
    assert_pauses(&break_secrets(Fault::Throttle(3), Fault::Throttle(3), 3), &[3.0, 3.0]);
}

#[test]
fn a_value_that_came_and_went_while_a_watch_was_silent_counts_when_the_connection_breaks() {
    let t = Scenario::new();
    let web = Reader::deploy(&t, "web");
    let proxy = FaultProxy::start(&t.cluster);
    let lull = t.lull().server(&proxy.url).start();
    t.barrier();

    proxy.set_link(Link::Silent);
    web.read_a_passing_value(&t);
    next_second();
    proxy.set_link(Link::Down);
    eventually("lull is not ready", || !is_ready(&lull));
    proxy.heal();
    web.assert_settles_after(&t, 1);
}

#[test]
fn the_watches_of_all_namespaces_ask_once_whether_the_cluster_has_a_kind() {
    let t = Scenario::new();
    let (proxy, start) = (FaultProxy::start(&t.cluster), Instant::now());
    let is_discovery = |call: &Call| call.path == "/apis/argoproj.io/v1alpha1";
    proxy.inject(move |call| is_discovery(call).then_some(Fault::Status(404)));
    let _lull = t.lull().set("reloader.isArgoRollouts=true").server(&proxy.url).start();

    let asked = proxy.calls(start, is_discovery);
    assert_pauses(&asked, &vec![15.0; asked.len() - 1]);
}

#[test]
fn an_undecodable_object_in_a_list_or_a_watch_is_named_and_hides_no_other() {
    let t = Scenario::new();
    let web = Reader::deploy(&t, "web");
    let odd = |name| t.create(config_map(name, &[("odd", "do-not-log")]));
    odd("listed-oddity");
    let proxy = FaultProxy::start(&t.cluster);
    proxy.inject(|_| Some(Fault::Rewrite(r#""odd":"do-not-log""#, r#""odd":["do-not-log"]"#)));
    let lull = t.lull().server(&proxy.url).start();
    odd("watched-oddity");

    wait_log(&lull, "listed-oddity");
    wait_log(&lull, "watched-oddity");
    let settings = t.create(config_map("settings", &[("level", "1")]));
    let reader = t.deploy(deployment("reader").auto().env_from(&settings));
    t.set(&settings, "level", "2");
    t.wait_fresh(&reader);
    web.assert_settles_after(&t, 0);
    assert!(is_ready(&lull) && !lull.log().contains("do-not-log"));
}

#[test]
fn after_etcd_is_restored_nothing_rolls_by_itself_and_the_next_change_is_seen() {
    let t = Scenario::private();
    let web = Reader::deploy(&t, "web");
    let noise = t.create(secret("noise", &[("round", "0")]));
    let proxy = FaultProxy::start(&t.cluster);
    let mut lull = t.lull().server(&proxy.url).start();
    wait_remembered(&t, &lull, &web.source);

    let backup = t.cluster.back_up();
    (1..=300).for_each(|round| t.set(&noise, "round", &round.to_string()));
    t.label(&web.workload, "lost", "true");
    t.label(&web.source, "lost", "true");
    t.barrier();
    // The worst case: lull sees no failure, and resumes from versions that the restored store has yet to reach.
    lull.signal("STOP");
    proxy.end_watches();
    let _control_plane = t.cluster.restore(&backup);
    lull.signal("CONT");
    assert!(t.get(&web.source)["metadata"]["labels"].is_null());

    wait_log(&lull, "the cluster's store has been restored");
    lull.wait_ready();
    web.assert_settles_after(&t, 0);
    web.edit(&t);
    web.assert_settles_after(&t, 1);
}
