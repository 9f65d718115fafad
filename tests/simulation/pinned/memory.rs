//! Runs that turn on what the ledger and the watermark keep, and on a source that leaves the selector and returns.

use super::*;
use crate::allowances::Allowance;

fn reading(reads: [Read; SOURCES]) -> Setup {
    Setup { helm: true, lull_first: true, apps: vec![app(1, rolling(1, 0), reads)], ..default() }
}

#[test]
fn a_broken_watch_does_not_set_the_watermark_back() {
    let steps = [
        (4466, Label { source: 0 }, 1),
        (33, Break { process: 0, kind: ConfigMaps, silent_ms: 0, down_ms: 92 }, 2),
        (2333, Crash { down_ms: 4000 }, 3),
        (100, RestartContainer { pod: 0 }, 4),
    ];
    assert_eq!(keeps(Script::of(1, reading([Everything, A]), &steps)).patches, 0);
}

/// A deploy that stops reading a key never comes up. The key changes, lull dies, and an undo brings back the old pod.
#[test]
fn the_ledger_keeps_a_key_that_only_pods_of_an_older_revision_read() {
    let deploy = Deploy { value: Some((0, 0, Some(BROKEN))), read: Some((0, A)), ..default() };
    let steps = [
        (100, Deploy(deploy), 1),
        (8000, Set { source: 0, key: 1, value: Some(1) }, 2),
        (1000, Set { source: 0, key: 0, value: Some(0) }, 3),
        (2500, Crash { down_ms: 3000 }, 4),
        (100, Undo { app: 0 }, 5),
    ];
    let setup = Setup { debounce_ms: 5000, ..reading([AAndOptionalB, A]) };
    assert!(keeps(Script::of(2, setup, &steps)).patches > 0);
}

fn selective(reads: [Read; SOURCES]) -> Setup {
    Setup { source_selector: true, ..reading(reads) }
}

#[test]
fn regaining_its_label_is_no_creation_of_a_source() {
    let steps = [(1000, Select { source: 0, selected: false }, 1), (3000, DeletePod { pod: 0 }, 2)];
    let setup = Setup { reload_on_create: true, ..selective([Named, Nothing]) };
    assert_eq!(keeps(Script::of(3, setup, &steps)).patches, 0);
}

#[test]
fn the_ledger_learns_that_a_source_is_back_in_the_selector() {
    let steps = [
        (14298, Select { source: 0, selected: false }, 1),
        (75555, DeletePod { pod: 0 }, 2),
        (18413, Select { source: 0, selected: true }, 3),
        (8037, Crash { down_ms: 721 }, 4),
        (30, Deploy(Deploy { relabel: true, ..default() }), 5),
    ];
    assert_eq!(keeps(Script::of(4, selective([Everything, Nothing]), &steps)).patches, 0);
}

#[test]
fn a_source_that_leaves_the_selector_in_a_gap_casts_no_doubt_on_older_pods() {
    keeps(Script::of(
        19445,
        Setup {
            evict: true,
            lull_first: true,
            debounce_ms: 1000,
            source_selector: true,
            apps: vec![app(1, rolling(0, 1), [Named, Nothing])],
            ..default()
        },
        &[
            (8383, Label { source: 0 }, 304036),
            (4904, Crash { down_ms: 10754 }, 489293),
            (42, Select { source: 0, selected: false }, 207061),
            (15837, Scale { app: 0, replicas: 2 }, 854580),
        ],
    ));
}

#[test]
fn a_leader_stores_a_new_source_while_one_of_its_watches_is_down() {
    keeps(Script::of(
        188419,
        Setup {
            helm: true,
            standby: true,
            debounce_ms: 1000,
            late_source: Some(0),
            namespace_selector: true,
            apps: vec![app(1, rolling(1, 0), [Optional, Optional])],
            ..default()
        },
        &[
            (42, Deploy(Deploy { value: Some((0, 1, None)), image: true, ..default() }), 627044),
            (33, RefuseNamespaces { ms: 16287 }, 667866),
            (366, Set { source: 0, key: 1, value: Some(9) }, 943124),
            (29, Crash { down_ms: 1205 }, 220840),
            (25, Break { process: 0, kind: Secrets, silent_ms: 0, down_ms: 6879 }, 128059),
            (6130, Crash { down_ms: 175 }, 945347),
            (2330, Revert { source: 0 }, 836556),
        ],
    ));
}

#[test]
fn a_source_is_stored_before_it_leaves_the_selector_while_another_watch_is_down() {
    keeps(Script::of(
        248651,
        Setup {
            helm: true,
            evict: true,
            lull_first: true,
            debounce_ms: 5000,
            late_source: Some(0),
            source_selector: true,
            apps: vec![app(1, rolling(1, 0), [AAndOptionalB, Optional])],
            ..default()
        },
        &[
            (5490, Break { process: 1, kind: ConfigMaps, silent_ms: 0, down_ms: 5839 }, 462909),
            (329, Deploy(Deploy { value: Some((0, 0, Some(2))), ..default() }), 568712),
            (1861, Select { source: 0, selected: false }, 525497),
            (184, Set { source: 0, key: 1, value: None }, 626543),
            (337, Set { source: 0, key: 1, value: Some(0) }, 688561),
            (274, Crash { down_ms: 23 }, 727723),
            (2940, Revert { source: 0 }, 600629),
        ],
    ));
}

#[test]
fn a_list_brings_a_write_that_a_stalled_watch_had_kept_from_before_its_break() {
    keeps(Script::of(
        231902,
        Setup {
            helm: true,
            evict: true,
            apps: vec![app(1, rolling(1, 0), [Everything, Named])],
            ..default()
        },
        &[
            (13, Stall { process: 0, kind: ConfigMaps, ms: 17282 }, 324917),
            (621, Set { source: 0, key: 0, value: Some(2) }, 727762),
            (309, Revert { source: 1 }, 828092),
            (338, Deploy(Deploy { value: Some((1, 0, Some(1))), ..default() }), 986611),
            (4050, Break { process: 1, kind: ConfigMaps, silent_ms: 0, down_ms: 120 }, 39867),
        ],
    ));
}

#[test]
fn a_standby_takes_over_before_its_watch_has_shown_a_creation() {
    keeps(Script::of(
        266048,
        Setup {
            standby: true,
            lull_first: true,
            late_source: Some(0),
            apps: vec![app(1, Recreate, [Everything, Nothing])],
            ..default()
        },
        &[
            (157, Stall { process: 1, kind: Secrets, ms: 6616 }, 861446),
            (2176, Deploy(Deploy { value: Some((0, 0, Some(0))), ..default() }), 174250),
            (1130, Crash { down_ms: 1805 }, 53699),
        ],
    ));
}

#[test]
fn a_source_that_only_old_pods_read_is_remembered_until_a_rollback_revives_them() {
    keeps(Script::of(
        40425454,
        Setup {
            helm: true,
            evict: true,
            lull_first: true,
            late_source: Some(0),
            apps: vec![app(1, rolling(1, 0), [Everything, Nothing])],
            ..default()
        },
        &[
            (1960, Set { source: 1, key: 1, value: Some(9) }, 67820),
            (
                3506,
                Deploy(Deploy {
                    value: Some((0, 0, Some(9))),
                    read: Some((1, AAndOptionalB)),
                    hook_ms: 1873,
                    ..default()
                }),
                871278,
            ),
            (23635, Deploy(Deploy { rollback: true, wait: true, atomic: true, ..default() }), 469246),
            (16089, Revert { source: 1 }, 72002),
            (679, Crash { down_ms: 480 }, 999664),
        ],
    ));
}

#[test]
fn a_source_leaves_the_selector_behind_a_silent_watch_and_lull_dies() {
    keeps(Script::of(
        50114505,
        Setup {
            helm: true,
            evict: true,
            source_selector: true,
            apps: vec![app(1, Recreate, [A, Everything]), app(1, rolling(1, 0), [AAndOptionalB, Everything])],
            ..default()
        },
        &[
            (6, Break { process: 1, kind: Secrets, silent_ms: 14361, down_ms: 296 }, 135743),
            (87, Set { source: 0, key: 0, value: Some(9) }, 931990),
            (1542, Set { source: 0, key: 0, value: Some(0) }, 623628),
            (218, Select { source: 0, selected: false }, 765288),
            (1672, Revert { source: 0 }, 411319),
            (2715, Scale { app: 1, replicas: 3 }, 971202),
            (1379, Crash { down_ms: 43 }, 790859),
        ],
    ));
}

#[test]
fn the_ledger_drops_no_version_while_a_rollback_could_undo_the_finding() {
    keeps(Script::of(
        106066842,
        Setup {
            helm: true,
            evict: true,
            debounce_ms: 1000,
            apps: vec![app(1, rolling(1, 0), [AAndOptionalB, Nothing])],
            ..default()
        },
        &[
            (6945, Crash { down_ms: 1774 }, 954455),
            (
                15011,
                Deploy(Deploy {
                    value: Some((0, 0, Some(9))),
                    read: Some((1, A)),
                    wait: true,
                    atomic: true,
                    ..default()
                }),
                86737,
            ),
            (126, Set { source: 0, key: 0, value: Some(0) }, 527080),
            (22, Set { source: 0, key: 0, value: Some(9) }, 275556),
            (4618, Revert { source: 0 }, 767877),
            (12578, Arm(CrashOnWrite), 282566),
            (262, Revert { source: 0 }, 744307),
        ],
    ));
}

#[test]
fn a_request_that_the_ledger_has_no_room_for_outlives_a_crash() {
    keeps(Script::of(
        110005415,
        Setup {
            helm: true,
            evict: true,
            ledger_bytes: Some(449),
            apps: vec![app(3, rolling(0, 1), [AAndOptionalB, Nothing])],
            ..default()
        },
        &[
            (14720, Crash { down_ms: 11425 }, 67537),
            (2908, Request { app: 0 }, 8164),
            (12636, Crash { down_ms: 2 }, 581189),
        ],
    ));
}

#[test]
fn a_source_that_the_ledger_never_had_room_for_is_edited_while_lull_is_down() {
    keeps(Script::of(
        110019914,
        Setup {
            helm: true,
            lull_first: true,
            debounce_ms: 5000,
            namespace_selector: true,
            ledger_bytes: Some(1),
            apps: vec![app(1, Recreate, [Everything, Everything])],
            ..default()
        },
        &[
            (283, Crash { down_ms: 3219 }, 144144),
            (3204, RefuseNamespaces { ms: 19630 }, 303389),
            (821, Set { source: 0, key: 0, value: Some(1) }, 453813),
        ],
    ));
}

#[test]
fn a_source_that_came_and_went_unseen_is_still_one_that_lull_has_not_recorded() {
    let tally = keeps(Script::of(
        110091575,
        Setup {
            debounce_ms: 1000,
            late_source: Some(0),
            apps: vec![app(1, rolling(1, 0), [Named, Nothing]), app(1, rolling(0, 1), [Named, A])],
            ..default()
        },
        &[
            (166, Crash { down_ms: 2761 }, 590835),
            (30, Set { source: 0, key: 1, value: Some(1) }, 631413),
            (1744, Delete { source: 0 }, 111721),
            (11106, Deploy(Deploy { value: Some((0, 0, Some(1))), image: true, ..default() }), 565500),
            (228, Crash { down_ms: 1117 }, 62115),
            (248, Set { source: 0, key: 1, value: Some(2) }, 760964),
        ],
    ));
    assert_eq!(tally.allowances[Allowance::NoTimeLeft as usize], 1);
}

#[test]
fn a_source_that_had_its_label_only_during_an_outage_has_not_been_seen() {
    let tally = keeps(Script::of(
        116095451,
        Setup {
            helm: true,
            lull_first: true,
            debounce_ms: 1000,
            source_selector: true,
            ledger_bytes: Some(405),
            apps: vec![app(1, rolling(0, 1), [A, Everything])],
            ..default()
        },
        &[
            (27306, Crash { down_ms: 1681 }, 411801),
            (21, Select { source: 0, selected: false }, 889876),
            (9605, Outage { ms: 5043, lags_ms: [49600, 41297] }, 145024),
            (414, Select { source: 0, selected: true }, 969537),
            (4859, Select { source: 0, selected: false }, 95609),
            (76886, Deploy(Deploy { value: Some((0, 0, Some(9))), image: true, ..default() }), 579375),
        ],
    ));
    assert_eq!(tally.allowances[Allowance::BeforeFirstSight as usize], 1);
}
