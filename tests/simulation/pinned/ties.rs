//! Runs that are too rare for the seeds that CI draws. Each turns on the order of writes within a second or a gap.

use super::*;

#[test]
fn lull_dies_in_the_second_in_which_a_source_is_created_and_edited() {
    keeps(Script::of(
        1064980,
        Setup {
            helm: true,
            lull_first: true,
            apps: vec![app(1, rolling(1, 0), [Everything, Nothing])],
            ..default()
        },
        &[
            (
                2007,
                Break { process: 0, kind: Deployments, silent_ms: 1916, down_ms: 19867 },
                2157493517606083984,
            ),
            (12247, Delete { source: 0 }, 10728405226890947480),
            (1024, Set { source: 0, key: 1, value: Some(1) }, 10109307316366294889),
            (25, Scale { app: 0, replicas: 2 }, 14234424602250699967),
            (190, Deploy(Deploy { rollback: true, ..default() }), 14634312759875631866),
            (465, Crash { down_ms: 537 }, 3248382869674814207),
        ],
    ));
}

#[test]
fn lull_dies_in_the_second_of_its_patch_and_the_source_is_written_again() {
    keeps(Script::of(
        1736274,
        Setup {
            helm: true,
            standby: true,
            lull_first: true,
            apps: vec![app(1, rolling(2, 1), [A, Nothing]), app(2, rolling(2, 1), [Everything, Everything])],
            ..default()
        },
        &[
            (342, Deploy(Deploy { value: Some((0, 0, Some(2))), ..default() }), 15870099917431164949),
            (18469, Set { source: 0, key: 0, value: Some(0) }, 10541296148833241922),
            (436, Revert { source: 1 }, 13416156569407228523),
            (282, Crash { down_ms: 1854 }, 5379869774188805316),
            (350, Deploy(Deploy { relabel: true, ..default() }), 5854041884026391075),
        ],
    ));
}

#[test]
fn a_read_overtakes_a_stalled_watch_while_helm_only_relabels() {
    keeps(Script::of(
        1339300,
        Setup {
            helm: true,
            evict: true,
            lull_first: true,
            debounce_ms: 1000,
            apps: vec![app(1, rolling(1, 0), [Everything, Nothing])],
            ..default()
        },
        &[
            (10450, Stall { process: 0, kind: Deployments, ms: 16242 }, 18021783634366357475),
            (
                45,
                Deploy(Deploy { rollback: true, relabel: true, hook_ms: 2941, ..default() }),
                4379877123033135466,
            ),
            (96, Set { source: 0, key: 1, value: Some(2) }, 5229927262629640226),
            (1628, Scale { app: 1, replicas: 0 }, 15002225080625381898),
            (885, Scale { app: 1, replicas: 4 }, 10595981428955755604),
        ],
    ));
}

#[test]
fn a_pod_starts_in_the_second_of_a_deletion_and_the_source_returns_in_a_gap() {
    keeps(Script::of(
        4379,
        Setup {
            lull_first: true,
            debounce_ms: 5000,
            apps: vec![app(1, rolling(2, 1), [Everything, Nothing])],
            ..default()
        },
        &[
            (15220, Set { source: 0, key: 0, value: Some(2) }, 2298443622007455550),
            (41, SetImage { app: 0 }, 1267877475032417628),
            (51, RestartContainer { pod: 7 }, 7939571349063762849),
            (138, RestartContainer { pod: 5 }, 14831990185394291416),
            (489, Delete { source: 0 }, 3185948698075417195),
            (4872, Set { source: 0, key: 0, value: Some(2) }, 6342445221362208114),
            (111, Crash { down_ms: 291 }, 17329821598679798359),
        ],
    ));
}

#[test]
fn a_key_that_nothing_reads_is_removed_in_a_gap() {
    keeps(Script::of(
        7783,
        Setup { helm: true, apps: vec![app(1, rolling(2, 1), [A, A])], ..default() },
        &[
            (21182, Break { process: 0, kind: Secrets, silent_ms: 560, down_ms: 1455 }, 6917282535339013683),
            (41, Set { source: 0, key: 1, value: None }, 4454386743864154806),
        ],
    ));
}

#[test]
fn a_list_brings_a_change_that_the_watch_was_late_with() {
    keeps(Script::of(
        102922,
        Setup {
            helm: true,
            lull_first: true,
            debounce_ms: 5000,
            apps: vec![app(1, Recreate, [Everything, A])],
            ..default()
        },
        &[
            (50242, Set { source: 0, key: 1, value: Some(1) }, 2881379864449845690),
            (11, Stall { process: 0, kind: Secrets, ms: 19643 }, 13375885154801583895),
            (6, Scale { app: 0, replicas: 2 }, 17250536943685835869),
            (
                13,
                Deploy(Deploy { value: Some((0, 1, Some(9))), image: true, wait: true, ..default() }),
                16859927791657750475,
            ),
            (5386, Break { process: 1, kind: Secrets, silent_ms: 0, down_ms: 3 }, 619711712105662222),
            (149, Revert { source: 0 }, 1115064317198033510),
        ],
    ));
}

#[test]
fn an_eviction_is_due_while_the_watch_hides_a_new_template() {
    keeps(Script::of(
        104229,
        Setup {
            evict: true,
            debounce_ms: 1000,
            apps: vec![
                app(1, rolling(1, 0), [AAndOptionalB, A]),
                app(1, rolling(2, 1), [AAndOptionalB, Everything]),
            ],
            ..default()
        },
        &[
            (26, Stall { process: 1, kind: Deployments, ms: 12149 }, 6610692005787320208),
            (292, Delete { source: 0 }, 17094661215177335837),
            (
                76,
                Deploy(Deploy {
                    value: Some((0, 1, None)),
                    image: true,
                    read: Some((0, A)),
                    wait: true,
                    ..default()
                }),
                3962965797849140025,
            ),
            (7547, Delete { source: 0 }, 16157341976708779224),
            (97, Deploy(Deploy { relabel: true, force: true, wait: true, ..default() }), 1898347825098077623),
            (2599, Revert { source: 0 }, 16372720887721820104),
        ],
    ));
}

#[test]
fn a_standby_takes_over_before_it_has_seen_a_deleted_source_return() {
    keeps(Script::of(
        200384,
        Setup {
            standby: true,
            debounce_ms: 1000,
            apps: vec![app(2, Recreate, [Everything, Nothing]), app(1, rolling(0, 1), [Everything, Nothing])],
            ..default()
        },
        &[
            (15801, Set { source: 0, key: 1, value: Some(1) }, 2124471172793153962),
            (
                19501,
                Deploy(Deploy { value: Some((1, 0, Some(1))), hook_ms: 12784, wait: true, ..default() }),
                1095054321417374744,
            ),
            (422, Delete { source: 0 }, 16298099147819716238),
            (6249, Break { process: 1, kind: Secrets, silent_ms: 10383, down_ms: 249 }, 6424978394652501060),
            (9135, Crash { down_ms: 215 }, 11405438831073479270),
        ],
    ));
}

#[test]
fn a_tie_with_a_deletion_is_judged_again_after_a_crash() {
    keeps(Script::of(
        243134,
        Setup {
            helm: true,
            lull_first: true,
            debounce_ms: 1000,
            apps: vec![app(1, Recreate, [Everything, A]), app(1, rolling(2, 1), [Everything, Everything])],
            ..default()
        },
        &[
            (
                28,
                Deploy(Deploy {
                    value: Some((0, 1, Some(0))),
                    image: true,
                    relabel: true,
                    wait: true,
                    ..default()
                }),
                3442649381250694269,
            ),
            (385, Delete { source: 0 }, 7608943522125390543),
            (12760, Crash { down_ms: 14061 }, 16932913710400891564),
        ],
    ));
}

#[test]
fn a_marked_template_comes_back_with_a_pod_that_read_other_config() {
    keeps(Script::of(
        303703,
        Setup {
            helm: true,
            standby: true,
            apps: vec![app(3, rolling(1, 0), [AAndOptionalB, Nothing])],
            ..default()
        },
        &[
            (3138, SetImage { app: 0 }, 8000578439931162596),
            (1865, Set { source: 0, key: 1, value: None }, 989268821088128761),
            (850, Stall { process: 0, kind: Secrets, ms: 3746 }, 14312536481986633585),
            (
                25,
                Deploy(Deploy { value: Some((1, 0, Some(1))), read: Some((0, Everything)), ..default() }),
                5275091170742091497,
            ),
            (
                926,
                Deploy(Deploy { value: Some((1, 1, Some(9))), wait: true, ..default() }),
                16662204209978374720,
            ),
            (44, SetImage { app: 1 }, 3695763721831320172),
            (460, Revert { source: 0 }, 15191091414334723602),
        ],
    ));
}

#[test]
fn helm_writes_a_source_before_and_after_the_template_in_one_second_of_a_gap() {
    keeps(Script::of(
        421578,
        Setup {
            helm: true,
            debounce_ms: 1000,
            apps: vec![app(1, rolling(0, 1), [AAndOptionalB, A])],
            ..default()
        },
        &[
            (1875, Break { process: 1, kind: Secrets, silent_ms: 0, down_ms: 16507 }, 8715196259618801406),
            (
                348,
                Deploy(Deploy {
                    value: Some((0, 0, Some(2))),
                    read: Some((1, AAndOptionalB)),
                    relabel: true,
                    ..default()
                }),
                7628795391016328476,
            ),
            (
                400,
                Deploy(Deploy { value: Some((0, 1, Some(2))), relabel: true, wait: true, ..default() }),
                785144745686403305,
            ),
        ],
    ));
}

#[test]
fn someone_removes_a_key_from_helms_source() {
    keeps(Script::of(
        624243,
        Setup { helm: true, evict: true, apps: vec![app(2, rolling(1, 0), [A, Nothing])], ..default() },
        &[
            (992, Break { process: 0, kind: Deployments, silent_ms: 0, down_ms: 11024 }, 1259219379309737794),
            (
                3542,
                Deploy(Deploy {
                    value: Some((0, 0, Some(1))),
                    image: true,
                    relabel: true,
                    wait: true,
                    ..default()
                }),
                16626859654591035350,
            ),
            (1352, Set { source: 0, key: 0, value: None }, 7552861332232132915),
        ],
    ));
}

#[test]
fn an_unready_pod_of_an_older_revision_is_there_when_an_eviction_is_due() {
    keeps(Script::of(
        662315,
        Setup {
            helm: true,
            evict: true,
            debounce_ms: 1000,
            apps: vec![
                app(1, rolling(1, 0), [Everything, Nothing]),
                app(1, Recreate, [Everything, Everything]),
            ],
            ..default()
        },
        &[
            (4219, Set { source: 0, key: 1, value: Some(9) }, 9410129060647972438),
            (
                4648,
                Deploy(Deploy { read: Some((0, A)), force: true, wait: true, ..default() }),
                10513573079238742876,
            ),
            (45, Set { source: 0, key: 0, value: Some(9) }, 3068148841151862416),
            (977, Crash { down_ms: 14 }, 759038072888985175),
            (320, Crash { down_ms: 721 }, 14407807091476689012),
            (391, Revert { source: 0 }, 14562300046388552235),
        ],
    ));
}

#[test]
fn a_replacement_could_be_created_in_the_second_of_a_later_change() {
    keeps(Script::of(
        794920,
        Setup {
            helm: true,
            standby: true,
            evict: true,
            apps: vec![app(1, rolling(0, 1), [Everything, Everything])],
            ..default()
        },
        &[
            (691, Set { source: 0, key: 1, value: None }, 7110928987943151952),
            (
                36,
                Deploy(Deploy {
                    value: Some((0, 0, None)),
                    relabel: true,
                    force: true,
                    wait: true,
                    ..default()
                }),
                4194300116213386652,
            ),
            (1139, Delete { source: 0 }, 8025892007983996356),
            (7015, Crash { down_ms: 15 }, 16254977531846141982),
            (3, Set { source: 0, key: 1, value: None }, 17788729826773451493),
        ],
    ));
}

#[test]
fn config_leaves_and_comes_back_under_a_marker() {
    keeps(Script::of(
        922238,
        Setup {
            helm: true,
            lull_first: true,
            apps: vec![app(3, Recreate, [Everything, Everything])],
            ..default()
        },
        &[
            (228, Set { source: 0, key: 1, value: None }, 9898796778270134983),
            (511, Set { source: 0, key: 1, value: Some(0) }, 2295532762964160105),
            (1763, Crash { down_ms: 4640 }, 12949536561271813546),
            (2414, Delete { source: 0 }, 12532651659148231011),
        ],
    ));
}

#[test]
fn pods_that_were_read_before_a_request_do_not_show_it_to_be_done() {
    keeps(Script::of(
        54275885,
        Setup {
            helm: true,
            lull_first: true,
            apps: vec![app(1, rolling(0, 1), [Everything, Nothing])],
            ..default()
        },
        &[
            (1593, Set { source: 0, key: 0, value: None }, 808146),
            (40165, Deploy(Deploy { ..default() }), 260457),
            (2094, Undo { app: 0 }, 896099),
            (61, Request { app: 0 }, 796199),
        ],
    ));
}

#[test]
fn a_restart_on_a_value_that_is_undone_is_reported_after_the_debounce() {
    keeps(Script::of(
        130000001,
        Setup {
            evict: true,
            debounce_ms: 1000,
            apps: vec![app(1, rolling(1, 0), [AAndOptionalB, Nothing])],
            ..default()
        },
        &[
            (2056, Set { source: 0, key: 1, value: Some(1) }, 224188),
            (304, RestartUnreported { pod: 7, ms: 9106 }, 982946),
            (375, Deploy(Deploy { rollback: true, ..default() }), 391670),
        ],
    ));
}
