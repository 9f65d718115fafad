//! After an outage of the API server, a kubelet goes on serving its copy of a source until its watch is back.

use std::time::{Duration, Instant};

use lull_e2e::fault_proxy::{FaultProxy, Link};
use lull_e2e::lull::OUTAGE_GRACE;
use lull_e2e::*;

use crate::faults::Reader;

/// Long enough for lull to list again and for a deploy, on a busy machine too.
const GRACE: SignedDuration = SignedDuration::from_secs(25);
/// lull takes five seconds of failing requests for an outage.
const OUTAGE: Duration = Duration::from_secs(6);

/// Starts lull, and cuts it off until it has tried in vain for a whole [`OUTAGE`]. Also returns when that ended.
fn after_an_outage(t: &Scenario) -> (Lull, FaultProxy, Timestamp) {
    let proxy = FaultProxy::start(&t.cluster);
    let lull = t.lull().server(&proxy.url).env(OUTAGE_GRACE, &format!("{}s", GRACE.as_secs())).start();
    t.barrier();

    let cut = Instant::now();
    proxy.set_link(Link::Down);
    eventually("a request has failed", || proxy.attempts(cut) > 0);
    let long_enough = Instant::now() + OUTAGE;
    eventually("requests have failed for long enough", || proxy.attempts(long_enough) > 0);
    let back = Timestamp::now();
    proxy.heal();
    (lull, proxy, back)
}

#[track_caller]
fn assert_restarted_once_after_the_grace(t: &Scenario, workload: &Object, back: Timestamp) {
    t.wait_fresh(workload);
    t.barrier();
    let waits: Vec<_> =
        t.writes_to(workload).iter().map(|write| write.received.duration_since(back)).collect();
    // lull knows the API server's time to a second.
    let least = GRACE - SignedDuration::from_secs(1);
    assert!(matches!(waits[..], [only] if only >= least), "lull's writes came after {waits:?}");
}

#[test]
fn a_restart_waits_until_kubelets_have_had_time_to_catch_up() {
    let t = Scenario::new();
    let web = Reader::deploy(&t, "web");
    let (lull, _proxy, back) = after_an_outage(&t);

    let lag = t.cluster.kubelet.lag_behind(&web.source);
    web.edit(&t);
    eventually("lull holds the restart back, or a new pod has started", || {
        lull.metrics().sum("lull_held_workloads", &[("hold", "outage")]) == 1.0
            || t.all_pods(&web.workload).iter().skip(1).any(|pod| pod.started.is_some())
    });
    drop(lag);
    assert_restarted_once_after_the_grace(&t, &web.workload, back);
    assert_eq!(t.rollouts(&web.workload), 1);
}

#[test]
fn a_pod_that_starts_within_the_grace_is_replaced_only_if_its_source_has_changed() {
    let t = Scenario::new();
    let [changed, quiet] = ["changed", "quiet"].map(|name| Reader::deploy(&t, name));
    let (_lull, _proxy, back) = after_an_outage(&t);

    let lag = t.cluster.kubelet.lag_behind(&changed.source);
    changed.edit(&t);
    next_second();
    [&changed, &quiet].iter().for_each(|reader| t.set_image(&reader.workload, "app:2"));
    assert_eq!(t.wait_ready(&changed.workload)[0].value("password"), Some("first"));
    t.wait_ready(&quiet.workload);
    drop(lag);

    assert_restarted_once_after_the_grace(&t, &changed.workload, back);
    assert_eq!((t.rollouts(&changed.workload), t.rollouts(&quiet.workload)), (2, 1));
}
