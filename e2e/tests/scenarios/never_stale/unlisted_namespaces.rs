//! Under a namespace selector, lull watches nothing until it has listed the Namespaces, and must not claim otherwise.

use std::time::Instant;

use lull_e2e::chaos::wait_remembered;
use lull_e2e::fault_proxy::{Fault, FaultProxy};
use lull_e2e::*;

use crate::commands::cli::run;
use crate::faults::{Reader, state};

/// A lull whose first list of Namespaces keeps failing, and a pod that has read a passing value meanwhile.
struct Unlisted {
    lull: Lull,
    proxy: FaultProxy,
    web: Reader,
    /// Where the lull before it left the watermark.
    watched: i64,
    t: Scenario,
}

impl Unlisted {
    fn new() -> Self {
        let t = Scenario::new();
        let web = Reader::deploy(&t, "web");
        let proxy = FaultProxy::start(&t.cluster);
        let selector = format!("reloader.namespaceSelector=kubernetes.io/metadata.name={}", t.namespace);
        let mut lull = t.lull().cluster_wide().set(&selector).server(&proxy.url).start();
        wait_remembered(&t, &lull, &web.source);
        lull.stop();
        let watched = watermark(&t, &lull);

        let start = Instant::now();
        proxy.inject(|call| (call.path == NAMESPACE.path("")).then_some(Fault::Status(500)));
        lull.spawn();
        eventually("the list has failed", || {
            proxy.calls(start, |call| call.path == NAMESPACE.path("")).len() > 1
        });
        web.read_a_passing_value(&t);
        Self { lull, proxy, web, watched, t }
    }
}

/// Up to when the Lease says that lull has watched.
fn watermark(t: &Scenario, lull: &Lull) -> i64 {
    let lease = t.get(&state(t, lull, LEASE, ""));
    let mark: Value =
        serde_json::from_str(text(&lease["metadata"]["annotations"]["lull.dev/watched"])).unwrap();
    mark["at"].as_i64().expect("a time")
}

#[test]
fn the_watermark_stays_and_wait_does_not_succeed() {
    let u = Unlisted::new();
    let wait = run(&u.t, "wait deployment/web --timeout=6s");
    assert_eq!((watermark(&u.t, &u.lull), wait.code), (u.watched, 3), "{wait:#?}");
}

#[test]
fn a_value_that_came_and_went_meanwhile_costs_one_rollout() {
    let u = Unlisted::new();
    u.proxy.heal();
    u.web.assert_settles_after(&u.t, 1);
    run(&u.t, "wait deployment/web").expect(0, &[]);
}

#[test]
fn a_value_that_came_and_went_meanwhile_costs_one_rollout_under_the_next_lull() {
    let mut u = Unlisted::new();
    // A lull that stops stores its watermark, which must not be past the change.
    next_second();
    next_second();
    assert!(u.lull.stop().success());
    u.proxy.heal();
    u.lull.start();
    u.web.assert_settles_after(&u.t, 1);
}
