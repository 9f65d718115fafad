//! The kinds of fault that a real cluster has shown, each in several variants. No allowance may excuse a pod here.

use super::*;
use crate::script::{BROKEN, NODES, Op};

fn one_app(read: Read) -> Setup {
    Setup {
        lull_first: true,
        debounce_ms: 1000,
        apps: vec![app(1, rolling(1, 0), [read, Nothing])],
        ..default()
    }
}

const fn set(value: u8) -> Op {
    Set { source: 0, key: 0, value: Some(value) }
}

const fn scale(replicas: u32) -> Op {
    Scale { app: 0, replicas }
}

/// Plays the steps with a template patch and with evictions, and says how often the first was patched.
#[track_caller]
fn patches(setup: Setup, steps: &[(u64, Op)]) -> u64 {
    let steps: Vec<_> = steps.iter().map(|&(after_ms, op)| (after_ms, op, 1)).collect();
    let [patched, evicted] =
        [false, true].map(|evict| keeps(Script::of(1, Setup { evict, ..setup.clone() }, &steps)));
    assert_eq!((patched.allowances, evicted.allowances), default());
    patched.patches
}

fn late(read: Read) -> Setup {
    Setup { late_source: Some(0), ..one_app(read) }
}

#[test]
fn a_source_that_arrives_after_the_pods_restarts_them_only_if_creations_are_to() {
    for read in [Named, Optional] {
        assert_eq!(patches(late(read), &[(0, set(0))]), 0);
        assert_eq!(patches(Setup { reload_on_create: true, ..late(read) }, &[(0, set(0))]), 1);
    }
}

#[test]
fn the_first_edit_of_a_named_source_that_arrived_late_restarts() {
    assert_eq!(patches(late(Named), &[(0, set(0)), (10_000, set(1))]), 1);
}

#[test]
fn the_first_edit_of_an_optional_source_that_arrived_late_restarts() {
    assert_eq!(patches(late(Optional), &[(0, set(0)), (10_000, set(1))]), 1);
}

#[test]
fn a_source_that_arrived_late_is_edited_while_lull_is_down() {
    let steps = [(0, set(0)), (5_000, Crash { down_ms: 10_000 }), (5_000, set(1))];
    assert_eq!(patches(late(Named), &steps), 1);
}

#[test]
fn a_source_arrives_and_is_edited_while_lull_is_down() {
    let steps = [(0, Crash { down_ms: 20_000 }), (5_000, set(0)), (5_000, set(1))];
    assert_eq!(patches(late(Optional), &steps), 1);
}

fn skewed(ms: i64) -> Setup {
    Setup { skews_ms: [ms; NODES], ..one_app(Everything) }
}

#[test]
fn an_edit_after_an_install_restarts_on_a_node_whose_clock_is_seconds_slow() {
    assert_eq!(patches(skewed(-5_000), &[(0, set(1))]), 1);
}

#[test]
fn an_edit_after_an_install_restarts_once_whatever_the_skew() {
    for ms in [-600_000, -60_000, 5_000, 600_000] {
        assert_eq!(patches(skewed(ms), &[(0, set(1))]), 1, "{ms} ms ahead");
    }
}

#[test]
fn a_container_restarts_on_a_passing_value_on_a_node_whose_clock_is_slow() {
    let steps = [
        (0, Crash { down_ms: 20_000 }),
        (2_000, set(1)),
        (500, RestartContainer { pod: 0 }),
        (6_000, set(0)),
    ];
    assert_eq!(patches(skewed(-60_000), &steps), 1);
}

#[test]
fn a_passing_value_that_nothing_read_costs_no_restart_on_a_node_whose_clock_is_fast() {
    assert_eq!(patches(Setup { debounce_ms: 5_000, ..skewed(600_000) }, &[(0, set(1)), (1_000, set(0))]), 0);
}

#[test]
fn a_pod_created_before_a_slow_write_commits_is_stale() {
    let steps = [(0, SlowAdmission { ms: 3_000 }), (0, set(1)), (1_100, DeletePod { pod: 0 })];
    assert_eq!(patches(one_app(Everything), &steps), 1);
}

#[test]
fn a_rollout_that_ends_before_a_very_slow_write_commits_is_stale() {
    let steps = [(0, SlowAdmission { ms: 30_000 }), (0, set(1)), (15_000, SetImage { app: 0 })];
    assert_eq!(patches(one_app(A), &steps), 1);
}

#[test]
fn a_slow_write_commits_while_lull_is_down_for_longer_than_versions_are_kept() {
    let steps = [
        (0, SlowAdmission { ms: 20_000 }),
        (0, set(1)),
        (5_000, DeletePod { pod: 0 }),
        (10_000, Crash { down_ms: 400_000 }),
    ];
    assert_eq!(patches(one_app(Everything), &steps), 1);
}

const OUTAGE: Op = Outage { ms: 15_000, lags_ms: [60_000; NODES] };

#[test]
fn a_restart_for_an_edit_after_an_outage_waits_for_the_kubelets() {
    assert_eq!(patches(one_app(Everything), &[(0, OUTAGE), (25_000, set(1))]), 1);
}

#[test]
fn a_deploy_after_an_outage_starts_its_pods_on_the_old_value() {
    let deploy = Deploy(Deploy { value: Some((0, 0, Some(1))), image: true, ..default() });
    assert_eq!(patches(Setup { helm: true, ..one_app(A) }, &[(0, OUTAGE), (25_000, deploy)]), 1);
}

#[test]
fn an_outage_outlives_the_process_that_saw_it() {
    let steps = [(0, OUTAGE), (25_000, Crash { down_ms: 1_000 }), (5_000, set(1))];
    assert_eq!(patches(one_app(Everything), &steps), 1);
}

#[test]
fn a_cache_stays_behind_through_a_second_outage() {
    let steps = [(0, scale(0)), (5_000, OUTAGE), (25_000, set(1)), (45_000, OUTAGE), (60_000, scale(1))];
    assert_eq!(patches(one_app(Everything), &steps), 1);
}

#[test]
fn an_outage_with_no_edit_costs_no_restart() {
    assert_eq!(patches(one_app(Everything), &[(0, OUTAGE), (25_000, scale(2))]), 0);
}

/// lull starts again while Namespaces cannot be listed, and a pod starts on a value that then goes.
const UNLISTED: [(u64, Op); 5] = [
    (0, RefuseNamespaces { ms: 20_000 }),
    (0, Crash { down_ms: 100 }),
    (2_000, set(1)),
    (500, scale(2)),
    (6_000, set(0)),
];

#[test]
fn a_value_comes_and_goes_while_namespaces_cannot_be_listed() {
    assert_eq!(patches(Setup { namespace_selector: true, ..one_app(Everything) }, &UNLISTED), 1);
}

#[test]
fn a_process_that_could_never_list_namespaces_leaves_the_watermark_alone() {
    let steps = [&UNLISTED[..], &[(6_000, Crash { down_ms: 10_000 })]].concat();
    assert_eq!(patches(Setup { namespace_selector: true, ..one_app(Everything) }, &steps), 1);
}

#[test]
fn a_container_restarts_on_a_passing_value_while_namespaces_cannot_be_listed() {
    let mut steps = [&UNLISTED[..], &[(6_000, Crash { down_ms: 10_000 })]].concat();
    steps[3].1 = RestartContainer { pod: 0 };
    assert_eq!(patches(Setup { namespace_selector: true, ..one_app(A) }, &steps), 1);
}

fn select(selected: bool) -> Op {
    Select { source: 0, selected }
}

#[test]
fn a_source_that_loses_and_regains_its_label_costs_no_restart() {
    let steps = [(0, select(false)), (2_000, scale(2)), (10_000, select(true))];
    assert_eq!(patches(Setup { source_selector: true, ..one_app(Everything) }, &steps), 0);
}

#[test]
fn a_pod_starts_on_a_value_that_passes_outside_the_selector() {
    let steps =
        [(0, select(false)), (2_000, set(1)), (500, scale(2)), (6_000, set(0)), (2_000, select(true))];
    assert_eq!(patches(Setup { source_selector: true, ..one_app(Everything) }, &steps), 1);
}

#[test]
fn a_pod_is_replaced_outside_the_selector_before_the_source_is_edited() {
    let steps = [(0, select(false)), (2_000, DeletePod { pod: 0 }), (8_000, set(1)), (2_000, select(true))];
    assert_eq!(patches(Setup { source_selector: true, ..one_app(Everything) }, &steps), 1);
}

#[test]
fn an_edit_reaches_the_pods_of_a_dead_node() {
    for (node, style) in [(0, rolling(1, 0)), (1, rolling(0, 1)), (0, Recreate), (1, Recreate)] {
        let setup = Setup { apps: vec![app(3, style, [A, Nothing])], ..one_app(A) };
        assert_eq!(patches(setup, &[(0, NodeDown { node }), (2_000, set(1)), (60_000, NodeUp)]), 1);
    }
}

#[test]
fn a_deploy_of_a_bad_value_waits_for_health_and_is_rolled_back() {
    let deploy = Deploy(Deploy {
        value: Some((0, 0, Some(BROKEN))),
        image: true,
        wait: true,
        atomic: true,
        ..default()
    });
    let setup = Setup { helm: true, ..one_app(A) };
    assert_eq!(patches(setup, &[(0, deploy)]), 0);
}

#[test]
fn a_change_that_waits_for_a_window_outlives_lull_whatever_room_the_ledger_has() {
    let steps = [(40_000, CloseWindow), (1_000, set(1)), (60_000, Crash { down_ms: 1_000 })];
    for bytes in (0..1_500).step_by(100) {
        assert_eq!(patches(Setup { ledger_bytes: Some(bytes), ..one_app(A) }, &steps), 1, "{bytes} bytes");
    }
}

#[test]
fn an_edit_restarts_after_more_sources_have_come_and_gone_than_a_workload_may_follow() {
    let steps = [(0, Churn { count: 1_001 }), (5_000, set(1))];
    assert_eq!(patches(Setup { patterns: true, ..one_app(Named) }, &steps), 1);
}

#[test]
fn a_burst_of_edits_after_a_long_hold_gets_one_notice() {
    let burst = (2..9).chain([1]).map(|value| (if value == 2 { 60_000 } else { 1_000 }, set(value)));
    let steps = Vec::from_iter([(0, set(1))].into_iter().chain(burst));
    assert_eq!(patches(Setup { notifies: true, debounce_ms: 5_000, ..one_app(A) }, &steps), 1);
}
