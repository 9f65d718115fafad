//! Several replicas and one Lease.

use std::sync::Arc;

use lull_e2e::{
    audit::Request,
    chaos::wait_remembered,
    fault_proxy::{Fault, FaultProxy},
    *,
};

use super::{Reader, is_ready, state};

/// A leader, which connects through a proxy, and a standby.
struct Pair {
    leader: Lull,
    standby: Lull,
    proxy: FaultProxy,
    web: Reader,
    t: Scenario,
}

impl Pair {
    fn new(flags: &[&str]) -> Self {
        let t = Scenario::new();
        let web = Reader::deploy(&t, "web");
        let proxy = FaultProxy::start(&t.cluster);
        let lull = t.lull().set("reloader.enableHA=true").server(&proxy.url);
        let leader = flags.iter().fold(lull, |lull, flag| lull.flag(flag)).start();
        wait_remembered(&t, &leader, &web.source);
        let mut standby = leader.replica_through(&t.cluster.url());
        standby.flags.clear();
        standby.start();
        Self { leader, standby, proxy, web, t }
    }

    /// The standby's first write, which must be the one that takes the Lease.
    fn takeover(&self) -> Option<Arc<Request>> {
        let first = writes(&self.standby).into_iter().find(|write| write.succeeded());
        first.inspect(|write| assert_eq!(write.resource, "leases"))
    }

    /// The standby takes over within so many seconds, and the change costs one rollout, which is the standby's.
    #[track_caller]
    fn assert_hand_over(&self, since: Timestamp, seconds: i64) {
        let took = eventually("the standby takes over", || self.takeover()).answered.duration_since(since);
        println!("hand-over after {took:#}");
        assert!(took <= SignedDuration::from_secs(seconds), "the hand-over took {took:#}");
        self.web.assert_settles_after(&self.t, 1);
        assert!(!writes(&self.leader).iter().any(|write| write.is_workload_write()));
    }
}

fn writes(lull: &Lull) -> Vec<Arc<Request>> {
    lull.requests().into_iter().filter(|request| request.is_write()).collect()
}

fn holder(t: &Scenario, lull: &Lull) -> Value {
    t.get(&state(t, lull, LEASE, ""))["spec"]["holderIdentity"].take()
}

#[test]
fn a_standby_is_ready_and_writes_nothing() {
    let Pair { leader, standby, web, t, .. } = &Pair::new(&[]);
    web.edit(t);
    web.assert_settles_after(t, 1);

    assert_eq!(holder(t, leader), leader.pod_name);
    assert!(is_ready(standby));
    assert_eq!([leader, standby].map(|lull| lull.metrics().sum("lull_leader", &[])), [1.0, 0.0]);
    assert_eq!(format!("{:?}", writes(standby)), "[]");
}

#[test]
fn a_change_made_just_after_the_leader_is_killed_rolls_once() {
    let mut pair = Pair::new(&[]);
    pair.leader.kill();
    let killed = Timestamp::now();
    pair.web.edit(&pair.t);
    pair.assert_hand_over(killed, 20);
}

#[test]
fn a_leader_that_is_sent_sigterm_hands_over_at_once_with_the_restart_that_it_owed() {
    let mut pair = Pair::new(&["--debounce=1m"]);
    pair.web.edit(&pair.t);
    pair.leader.wait_hold(&pair.web.workload, "debounce");
    let signalled = Timestamp::now();
    assert!(pair.leader.stop().success());
    pair.assert_hand_over(signalled, 3);
}

#[test]
fn a_leader_that_is_frozen_adds_nothing_when_it_wakes() {
    let pair = Pair::new(&["--debounce=10s"]);
    let Pair { leader, standby, web, t, .. } = &pair;
    web.edit(t);
    leader.wait_hold(&web.workload, "debounce");
    leader.signal("STOP");
    pair.assert_hand_over(Timestamp::now(), 20);

    let woken = Timestamp::now();
    leader.signal("CONT");
    leader.wait_metric("lull_leader", &[], 0.0);
    web.edit(t);
    web.assert_settles_after(t, 2);
    assert_eq!(holder(t, leader), standby.pod_name);
    let mut added = writes(leader);
    added.retain(|write| write.received > woken && (write.succeeded() || write.resource != "leases"));
    assert_eq!(format!("{added:?}"), "[]");
}

#[test]
fn a_leader_that_cannot_renew_stops_before_another_takes_over_and_may_lead_again() {
    let mut pair = Pair::new(&["--loop-limit=0"]);
    // It still sees changes and could still patch, so only its own deadline stops it.
    pair.proxy.inject(|call| call.path.contains("/leases").then_some(Fault::Status(500)));
    let cut_off = Timestamp::now();
    let takeover = eventually("the standby takes over", || {
        pair.web.edit(&pair.t);
        next_second();
        pair.takeover()
    });
    pair.web.edit(&pair.t);
    pair.t.wait_fresh(&pair.web.workload);
    pair.t.barrier();
    let last = writes(&pair.leader).pop().unwrap();
    assert!(cut_off < last.received && last.received < takeover.received, "{last:?}, then {takeover:?}");
    assert!(is_ready(&pair.leader));
    assert_eq!(pair.leader.metrics().sum("lull_leader", &[]), 0.0);

    pair.proxy.heal();
    assert!(pair.standby.stop().success());
    let restarts = pair.t.writes_to(&pair.web.workload).len();
    pair.web.edit(&pair.t);
    pair.web.assert_settles_after(&pair.t, restarts + 1);
    assert_eq!(holder(&pair.t, &pair.leader), pair.leader.pod_name);
}

#[test]
fn two_instances_with_different_scopes_share_a_namespace() {
    let t = Scenario::new();
    let other = t.add_namespace("other");
    let instances = [(&*t, "first"), (&other, "second")].map(|(namespace, release)| {
        let web = Reader::deploy_in(&t, namespace, "web");
        let lull = t.lull().namespaces(&[&namespace.namespace]).release(release);
        (lull.set("reloader.enableHA=true").start(), web)
    });
    for (lull, web) in &instances {
        wait_remembered(&t, lull, &web.source);
        web.edit(&t);
    }
    for (lull, web) in &instances {
        t.wait_fresh(&web.workload);
        t.barrier_with(|sentinel| sentinel.auto().in_namespace(&web.workload.namespace));
        t.assert_restarts(&web.workload, 1);
        assert_eq!(t.wait_write(&web.workload, 1).user, lull.install.user);
        assert_eq!(holder(&t, lull), lull.pod_name);
    }
}
