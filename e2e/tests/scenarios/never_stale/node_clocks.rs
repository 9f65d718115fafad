//! A container's start is told by its node's clock, which need not agree with the API server's.

use lull_e2e::kubelet::CLOCK_SKEW;
use lull_e2e::*;

/// Installs a Secret and its reader together, on a node whose clock is off by `skew`.
fn install(t: &Scenario, skew: &str, mode: &str) -> (Object, Object) {
    let db = t.create(secret("db", &[("password", "a")]));
    let web = deployment("web").auto().env_from(&db).annotate("lull.dev/mode", mode);
    let web = t.deploy(web.annotate_pods(CLOCK_SKEW, skew));
    next_second();
    (db, web)
}

fn an_edit_after_an_install_costs_one_rollout(skew: &str) {
    let t = Scenario::new();
    let _lull = t.lull().start();
    let (db, web) = install(&t, skew, "auto");

    t.set(&db, "password", "b");
    t.wait_fresh(&web);
    t.barrier();
    t.assert_restarts(&web, 1);
}

/// The value goes from A to B and back, with `between` in between. Only then may lull restart anything.
fn there_and_back(skew: &str, between: fn(&Scenario, &Object), restarts: usize) {
    let t = Scenario::new();
    let mut lull = t.lull().install();
    let (db, web) = install(&t, skew, "notify");
    lull.start();

    t.set(&db, "password", "b");
    next_second();
    between(&t, &web);
    next_second();
    t.set(&db, "password", "a");
    assert_eq!(t.stale_pods(&web).len(), restarts);
    t.barrier();

    t.annotate(&web, "lull.dev/mode", "auto");
    t.barrier();
    t.wait_fresh(&web);
    t.barrier();
    t.assert_restarts(&web, restarts);
}

fn a_restart_in_place_between_a_change_and_its_reversal_costs_one_rollout(skew: &str) {
    there_and_back(skew, |t, web| t.cluster.kubelet.restart_containers(&t.pods(web)[0]), 1);
}

fn a_change_and_its_reversal_with_no_start_between_cost_no_rollout(skew: &str) {
    there_and_back(skew, |_, _| (), 0);
}

macro_rules! for_each_skew {
    ($($case:ident,)*) => {$(
        mod $case {
            #[test] fn slow_by_5_seconds() { super::$case("-5s") }
            #[test] fn slow_by_10_minutes() { super::$case("-10m") }
            #[test] fn fast_by_5_seconds() { super::$case("5s") }
            #[test] fn fast_by_10_minutes() { super::$case("10m") }
        }
    )*};
}

for_each_skew! {
    an_edit_after_an_install_costs_one_rollout,
    a_restart_in_place_between_a_change_and_its_reversal_costs_one_rollout,
    a_change_and_its_reversal_with_no_start_between_cost_no_rollout,
}
