//! Runs in which lull decides on what it knew some time ago: an old list of pods, or a ledger that has been pruned.

use super::*;

#[test]
fn a_container_restarts_on_a_cached_value_after_the_pods_were_read() {
    keeps(Script::of(
        314502,
        Setup {
            helm: true,
            evict: true,
            debounce_ms: 1000,
            apps: vec![app(1, rolling(2, 1), [Everything, Nothing])],
            ..default()
        },
        &[
            (938, Set { source: 0, key: 0, value: Some(1) }, 96352),
            (82, Outage { ms: 6590, lags_ms: [23753, 0] }, 811732),
            (40, Deploy(Deploy { rollback: true, ..default() }), 930598),
            (8973, Delete { source: 0 }, 836334),
            (1310, RestartContainer { pod: 2 }, 963825),
            (17028, Revert { source: 0 }, 98004),
        ],
    ));
}

#[test]
fn the_oldest_version_in_the_ledger_is_one_that_no_pod_could_start_on() {
    keeps(Script::of(
        423859,
        Setup { helm: true, standby: true, apps: vec![app(1, rolling(1, 0), [A, Everything])], ..default() },
        &[
            (2990, Set { source: 0, key: 0, value: None }, 722703),
            (2016, Revert { source: 0 }, 945209),
            (448, Revert { source: 0 }, 51053),
            (22, Revert { source: 0 }, 451921),
            (484, Depose { down_ms: 1307 }, 806489),
            (1388, Set { source: 0, key: 0, value: Some(2) }, 993109),
        ],
    ));
}

#[test]
fn the_oldest_version_in_the_ledger_is_an_absence() {
    keeps(Script::of(
        445616,
        Setup {
            helm: true,
            debounce_ms: 1000,
            apps: vec![app(1, rolling(1, 0), [Everything, Nothing]), app(1, rolling(1, 0), [A, Everything])],
            ..default()
        },
        &[
            (15967, Delete { source: 0 }, 96327),
            (277, Set { source: 0, key: 1, value: None }, 307122),
            (275, Arm(CrashOnWrite), 30486),
            (201, Revert { source: 0 }, 801049),
            (1864, Revert { source: 0 }, 118675),
            (1182, Set { source: 0, key: 0, value: Some(1) }, 321613),
        ],
    ));
}

#[test]
fn a_standby_whose_watch_is_down_takes_over_twice() {
    keeps(Script::of(
        570536,
        Setup {
            helm: true,
            standby: true,
            lull_first: true,
            debounce_ms: 1000,
            apps: vec![app(1, rolling(0, 1), [Everything, Nothing])],
            ..default()
        },
        &[
            (9716, Set { source: 0, key: 0, value: Some(2) }, 137800),
            (1155, Break { process: 1, kind: Secrets, silent_ms: 0, down_ms: 18847 }, 617261),
            (11268, Deploy(Deploy { force: true, ..default() }), 702118),
            (1314, Crash { down_ms: 291 }, 466664),
            (1285, Depose { down_ms: 338 }, 13577),
        ],
    ));
}

#[test]
fn a_source_gets_its_label_long_after_its_creation() {
    keeps(Script::of(
        355329,
        Setup {
            helm: true,
            debounce_ms: 1000,
            reload_on_create: true,
            late_source: Some(0),
            source_selector: true,
            apps: vec![app(1, rolling(0, 1), [Optional, Nothing])],
            ..default()
        },
        &[
            (456, Crash { down_ms: 2940 }, 595651),
            (309, Set { source: 0, key: 0, value: Some(2) }, 480828),
            (1551, Select { source: 0, selected: false }, 654181),
            (56478, Deploy(Deploy { image: true, hook_ms: 14581, ..default() }), 916014),
        ],
    ));
}

#[test]
fn a_finding_from_while_a_source_was_gone_lets_nothing_be_pruned() {
    keeps(Script::of(
        385869,
        Setup {
            helm: true,
            evict: true,
            debounce_ms: 1000,
            source_selector: true,
            apps: vec![
                app(1, rolling(1, 0), [Everything, AAndOptionalB]),
                app(1, rolling(0, 1), [A, Nothing]),
            ],
            ..default()
        },
        &[
            (447, Deploy(Deploy { value: Some((0, 1, Some(9))), ..default() }), 110795),
            (
                1659,
                Deploy(Deploy { value: Some((0, 0, Some(1))), image: true, hook_ms: 7569, ..default() }),
                646793,
            ),
            (20790, Crash { down_ms: 5728 }, 232275),
            (430, Arm(CrashOnWrite), 470480),
            (336, Deploy(Deploy { rollback: true, relabel: true, ..default() }), 158039),
            (455, Set { source: 0, key: 1, value: Some(9) }, 258144),
            (2774, Select { source: 0, selected: false }, 868317),
        ],
    ));
}

#[test]
fn a_standby_whose_watch_has_died_takes_over_just_after_a_creation() {
    keeps(Script::of(
        467996,
        Setup {
            helm: true,
            standby: true,
            debounce_ms: 1000,
            late_source: Some(0),
            source_selector: true,
            apps: vec![app(2, Recreate, [AAndOptionalB, A])],
            ..default()
        },
        &[
            (33646, Break { process: 1, kind: Secrets, silent_ms: 4002, down_ms: 6261 }, 370172),
            (2994, Set { source: 0, key: 1, value: Some(1) }, 595394),
            (479, Crash { down_ms: 295 }, 739033),
        ],
    ));
}

#[test]
fn a_standby_takes_over_from_a_ledger_that_ends_between_two_writes_of_one_second() {
    keeps(Script::of(
        705696,
        Setup {
            helm: true,
            standby: true,
            lull_first: true,
            apps: vec![app(1, rolling(0, 1), [Optional, Named]), app(1, rolling(2, 1), [Named, Nothing])],
            ..default()
        },
        &[
            (1696, Set { source: 0, key: 1, value: Some(9) }, 332371),
            (200, Set { source: 0, key: 0, value: Some(2) }, 79549),
            (951, Depose { down_ms: 44 }, 939218),
        ],
    ));
}

#[test]
fn a_pod_starts_on_a_cached_value_while_a_required_key_is_gone() {
    keeps(Script::of(
        956855,
        Setup {
            evict: true,
            debounce_ms: 5000,
            apps: vec![app(1, rolling(0, 1), [A, Nothing])],
            ..default()
        },
        &[
            (1595, Outage { ms: 5224, lags_ms: [55157, 21049] }, 194903),
            (1087, Outage { ms: 20300, lags_ms: [23891, 44243] }, 9491),
            (1973, Outage { ms: 5458, lags_ms: [8889, 21504] }, 601905),
            (261, Deploy(Deploy { image: true, hook_ms: 4742, ..default() }), 768950),
            (149, DeletePod { pod: 6 }, 186741),
            (22228, Set { source: 0, key: 0, value: None }, 831580),
            (1981, Crash { down_ms: 670 }, 394426),
            (53722, Set { source: 0, key: 0, value: Some(2) }, 194082),
            (31501, Revert { source: 0 }, 367292),
        ],
    ));
}

#[test]
fn a_source_is_created_behind_a_stalled_watch_just_before_a_crash() {
    keeps(Script::of(
        953487,
        Setup {
            helm: true,
            lull_first: true,
            debounce_ms: 5000,
            reload_on_create: true,
            late_source: Some(0),
            apps: vec![app(1, rolling(1, 0), [A, Nothing]), app(1, rolling(2, 1), [Named, Nothing])],
            ..default()
        },
        &[
            (10, Stall { process: 0, kind: Secrets, ms: 13651 }, 750038),
            (659, Set { source: 0, key: 0, value: Some(2) }, 4223),
            (6119, Crash { down_ms: 16673 }, 514809),
        ],
    ));
}

#[test]
fn an_undo_revives_an_old_pod_while_the_watch_of_deployments_is_silent() {
    keeps(Script::of(
        1523913,
        Setup {
            helm: true,
            debounce_ms: 1000,
            apps: vec![app(2, rolling(2, 1), [Everything, Nothing]), app(3, Recreate, [Everything, A])],
            ..default()
        },
        &[
            (2157, Scale { app: 0, replicas: 3 }, 850362),
            (1160, NodeDown { node: 1 }, 272633),
            (1341, Set { source: 0, key: 0, value: None }, 592454),
            (3833, Break { process: 0, kind: Deployments, silent_ms: 13217, down_ms: 3103 }, 742186),
            (46, Set { source: 0, key: 0, value: Some(2) }, 173513),
            (172, Undo { app: 0 }, 478880),
        ],
    ));
}

#[test]
fn a_replica_takes_over_twice_before_its_watch_has_listed() {
    keeps(Script::of(
        10169226,
        Setup {
            helm: true,
            standby: true,
            evict: true,
            debounce_ms: 5000,
            source_selector: true,
            apps: vec![
                app(1, rolling(1, 0), [AAndOptionalB, A]),
                app(1, rolling(1, 0), [Everything, Nothing]),
            ],
            ..default()
        },
        &[
            (1818, Select { source: 0, selected: false }, 906333),
            (723, Outage { ms: 13026, lags_ms: [4835, 11036] }, 909952),
            (15381, Depose { down_ms: 830 }, 120514),
        ],
    ));
}

#[test]
fn a_patch_and_its_undo_both_fall_into_a_gap() {
    keeps(Script::of(
        10627974,
        Setup {
            helm: true,
            debounce_ms: 1000,
            apps: vec![app(1, Recreate, [Everything, Nothing])],
            ..default()
        },
        &[
            (15140, Set { source: 0, key: 0, value: Some(9) }, 74221),
            (1225, Break { process: 0, kind: Deployments, silent_ms: 3108, down_ms: 148 }, 352917),
            (426, Revert { source: 0 }, 907954),
            (2427, Undo { app: 1 }, 3122),
        ],
    ));
}

#[test]
fn pods_are_passed_while_their_source_is_outside_the_selector_and_lull_dies_after_its_return() {
    keeps(Script::of(
        20978692,
        Setup {
            helm: true,
            evict: true,
            lull_first: true,
            source_selector: true,
            apps: vec![
                app(2, rolling(2, 1), [Everything, AAndOptionalB]),
                app(2, rolling(2, 1), [Everything, Nothing]),
            ],
            ..default()
        },
        &[
            (14692, Set { source: 0, key: 1, value: None }, 894642),
            (6657, Set { source: 0, key: 0, value: Some(9) }, 462538),
            (47, Select { source: 0, selected: false }, 585125),
            (49941, Select { source: 0, selected: true }, 876456),
            (464, Arm(CrashOnWrite), 61570),
        ],
    ));
}

#[test]
fn a_standby_has_first_listed_a_source_that_the_leader_did_not_live_to_store() {
    keeps(Script::of(
        40950705,
        Setup {
            helm: true,
            standby: true,
            lull_first: true,
            debounce_ms: 1000,
            late_source: Some(0),
            apps: vec![app(1, rolling(1, 0), [Everything, Nothing]), app(1, Recreate, [A, Nothing])],
            ..default()
        },
        &[
            (32615, Set { source: 0, key: 0, value: Some(9) }, 130558),
            (46, Crash { down_ms: 290864 }, 69454),
            (488, Deploy(Deploy { value: Some((0, 0, None)), ..default() }), 72047),
        ],
    ));
}

#[test]
fn an_undo_in_a_gap_has_left_only_a_pod_of_the_undone_revision() {
    keeps(Script::of(
        53236377,
        Setup { lull_first: true, apps: vec![app(1, rolling(0, 1), [AAndOptionalB, Nothing])], ..default() },
        &[
            (1777, Set { source: 0, key: 0, value: Some(2) }, 876989),
            (408, Set { source: 0, key: 0, value: Some(1) }, 13703),
            (394, Crash { down_ms: 632 }, 893678),
            (317, Crash { down_ms: 1705 }, 142188),
            (361, Undo { app: 1 }, 312123),
            (162, Label { source: 0 }, 695363),
        ],
    ));
}

#[test]
fn a_pod_that_started_without_a_source_that_left_behind_a_silent_watch_gets_its_first_edit() {
    keeps(Script::of(
        55435079,
        Setup {
            evict: true,
            lull_first: true,
            apps: vec![app(2, Recreate, [Optional, Nothing])],
            ..default()
        },
        &[
            (40, Stall { process: 1, kind: Secrets, ms: 15601 }, 504124),
            (1481, Delete { source: 0 }, 933253),
            (186, Scale { app: 1, replicas: 4 }, 636537),
            (1391, Crash { down_ms: 1099 }, 30291),
            (5218, Set { source: 0, key: 0, value: Some(9) }, 675128),
        ],
    ));
}

#[test]
fn a_tie_with_a_deletion_that_a_lagging_standby_imagined_is_settled_by_a_list() {
    keeps(Script::of(
        55009566,
        Setup {
            helm: true,
            standby: true,
            evict: true,
            lull_first: true,
            debounce_ms: 1000,
            late_source: Some(0),
            apps: vec![app(3, rolling(1, 0), [Optional, Nothing])],
            ..default()
        },
        &[
            (651, Break { process: 1, kind: Secrets, silent_ms: 17838, down_ms: 1063 }, 131582),
            (15, Deploy(Deploy { image: true, wait: true, ..default() }), 606358),
            (92, Set { source: 0, key: 1, value: None }, 323937),
            (11, Arm(CrashOnWrite), 158319),
            (282, Stall { process: 1, kind: Secrets, ms: 2092 }, 599882),
            (390, Set { source: 0, key: 1, value: Some(0) }, 927786),
            (6740, Revert { source: 0 }, 936234),
        ],
    ));
}

#[test]
fn a_source_that_only_old_pods_read_stays_in_the_ledger_through_two_takeovers() {
    keeps(Script::of(
        59911571,
        Setup {
            helm: true,
            lull_first: true,
            debounce_ms: 1000,
            apps: vec![app(1, rolling(1, 0), [Everything, Nothing])],
            ..default()
        },
        &[
            (163, Deploy(Deploy { read: Some((1, Everything)), ..default() }), 583093),
            (
                25106,
                Deploy(Deploy { rollback: true, relabel: true, wait: true, atomic: true, ..default() }),
                66479,
            ),
            (358, NodeDown { node: 1 }, 143565),
            (5397, Crash { down_ms: 249 }, 73934),
            (9939, Crash { down_ms: 19827 }, 234086),
        ],
    ));
}

#[test]
fn a_standby_has_first_listed_a_source_that_was_edited_in_the_second_of_its_creation() {
    keeps(Script::of(
        101116709,
        Setup {
            helm: true,
            standby: true,
            debounce_ms: 5000,
            late_source: Some(0),
            apps: vec![app(1, rolling(0, 1), [Named, Everything])],
            ..default()
        },
        &[
            (5205, Deploy(Deploy { value: Some((0, 1, None)), ..default() }), 537743),
            (167, Crash { down_ms: 16963 }, 461732),
            (42, Set { source: 0, key: 0, value: Some(2) }, 522728),
            (5069, Scale { app: 1, replicas: 2 }, 889366),
            (1251, Label { source: 0 }, 148651),
        ],
    ));
}

#[test]
fn a_source_on_which_no_pod_can_start_leaves_the_selector_in_a_gap() {
    keeps(Script::of(
        130008119,
        Setup {
            helm: true,
            evict: true,
            debounce_ms: 5000,
            source_selector: true,
            apps: vec![app(1, rolling(2, 1), [Everything, A]), app(1, rolling(0, 1), [A, Everything])],
            ..default()
        },
        &[
            (41367, Crash { down_ms: 86338 }, 655106),
            (100, Set { source: 0, key: 1, value: Some(1) }, 845148),
            (79792, Set { source: 0, key: 0, value: None }, 194606),
            (6405, Break { process: 1, kind: ConfigMaps, silent_ms: 0, down_ms: 71 }, 979664),
            (1173, Select { source: 0, selected: false }, 766684),
        ],
    ));
}

#[test]
fn a_standby_has_seen_the_removal_of_a_key_that_came_after_the_watermark() {
    keeps(Script::of(
        133041500,
        Setup {
            standby: true,
            evict: true,
            debounce_ms: 1000,
            apps: vec![app(1, rolling(1, 0), [Everything, Nothing])],
            ..default()
        },
        &[
            (5430, SlowAdmission { ms: 576 }, 59424),
            (2127, Set { source: 0, key: 1, value: None }, 803205),
            (49132, Crash { down_ms: 111924 }, 788738),
            (100, Set { source: 0, key: 1, value: Some(1) }, 516135),
            (89396, Set { source: 0, key: 1, value: None }, 421112),
            (370, Outage { ms: 5044, lags_ms: [0, 20685] }, 832194),
            (22178, SetImage { app: 1 }, 450949),
        ],
    ));
}

#[test]
fn a_pod_starts_on_a_key_that_only_a_standby_sees_come_and_go() {
    let tally = keeps(Script::of(
        1,
        Setup { standby: true, apps: vec![app(1, rolling(1, 0), [Everything, Nothing])], ..default() },
        &[
            (1000, Set { source: 0, key: 1, value: None }, 1),
            (50000, Crash { down_ms: 100000 }, 2),
            (1000, Set { source: 0, key: 1, value: Some(1) }, 3),
            (60000, DeletePod { pod: 0 }, 4),
            (20000, Set { source: 0, key: 1, value: None }, 5),
        ],
    ));
    assert_eq!((tally.patches, tally.allowances), (2, default()));
}

#[test]
fn a_standby_has_seen_a_deleted_source_come_back_and_go_again() {
    keeps(Script::of(
        133034126,
        Setup {
            helm: true,
            standby: true,
            evict: true,
            lull_first: true,
            debounce_ms: 5000,
            apps: vec![
                app(3, Recreate, [Everything, Everything]),
                app(1, rolling(2, 1), [Everything, Nothing]),
            ],
            ..default()
        },
        &[
            (1762, Crash { down_ms: 3192 }, 119124),
            (4, SetImage { app: 0 }, 151977),
            (1416, Delete { source: 1 }, 161002),
            (22032, Crash { down_ms: 79499 }, 863229),
            (61492, Deploy(Deploy { rollback: true, relabel: true, wait: true, ..default() }), 39246),
            (1908, Delete { source: 1 }, 15350),
        ],
    ));
}
