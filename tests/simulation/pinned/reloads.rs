//! Apps that reload in place.

use super::*;

#[test]
fn a_refusal_of_the_old_file_does_not_stop_the_correction_for_good() {
    keeps(Script::of(
        2535,
        Setup {
            evict: true,
            debounce_ms: 5000,
            in_place: Some(Http { proof: false }),
            apps: vec![app(2, Recreate, [Everything, A])],
            ..default()
        },
        &[(15293, Deploy(Deploy { value: Some((0, 0, Some(9))), image: true, ..default() }), 670462)],
    ));
}

#[test]
fn a_pod_that_a_signal_on_the_old_file_has_broken_still_gets_its_repeats() {
    keeps(Script::of(
        9980,
        Setup {
            helm: true,
            debounce_ms: 5000,
            in_place: Some(Signal { proof: false }),
            apps: vec![
                app(1, rolling(1, 0), [Everything, Nothing]),
                app(1, rolling(1, 0), [AAndOptionalB, Named]),
            ],
            ..default()
        },
        &[
            (3174, Deploy(Deploy { value: Some((0, 0, Some(9))), ..default() }), 570424),
            (2696, Set { source: 0, key: 0, value: Some(1) }, 294586),
            (16845, Revert { source: 0 }, 689150),
            (39, SetImage { app: 1 }, 971124),
            (2141, Deploy(Deploy { hook_ms: 10798, ..default() }), 632329),
            (954, Undo { app: 0 }, 441014),
        ],
    ));
}

#[test]
fn a_broken_pod_whose_node_was_away_for_its_correction_gets_it_afterwards() {
    keeps(Script::of(
        56168370,
        Setup {
            in_place: Some(Signal { proof: true }),
            apps: vec![app(1, rolling(2, 1), [Optional, Nothing]), app(1, Recreate, [Named, Nothing])],
            ..default()
        },
        &[
            (
                27,
                Deploy(Deploy { value: Some((0, 0, Some(9))), wait: true, atomic: true, ..default() }),
                699459,
            ),
            (9715, NodeDown { node: 1 }, 18679),
        ],
    ));
}

#[test]
fn a_pod_that_has_refused_is_asked_again_when_a_source_returns_to_the_selector() {
    keeps(Script::of(
        57051525,
        Setup {
            source_selector: true,
            in_place: Some(Http { proof: false }),
            apps: vec![
                app(1, rolling(0, 1), [AAndOptionalB, Everything]),
                app(1, rolling(2, 1), [Everything, Everything]),
            ],
            ..default()
        },
        &[
            (89089, Set { source: 0, key: 0, value: Some(1) }, 668895),
            (15288, Select { source: 1, selected: false }, 914896),
            (1362, Deploy(Deploy { value: Some((0, 0, Some(9))), ..default() }), 863067),
            (525, Set { source: 0, key: 0, value: Some(0) }, 344577),
        ],
    ));
}

#[test]
fn a_crash_during_a_repeated_call_does_not_bring_back_an_earlier_refusal() {
    keeps(Script::of(
        59958618,
        Setup {
            lull_first: true,
            reload_on_create: true,
            late_source: Some(0),
            in_place: Some(Http { proof: false }),
            apps: vec![app(2, rolling(1, 0), [Optional, Nothing])],
            ..default()
        },
        &[
            (3810, Deploy(Deploy { value: Some((0, 1, Some(9))), ..default() }), 856967),
            (15675, Set { source: 0, key: 1, value: Some(0) }, 741233),
            (24557, Crash { down_ms: 1 }, 565944),
        ],
    ));
}

#[test]
fn a_visit_does_not_go_by_a_template_that_a_stalled_watch_has_left_old() {
    keeps(Script::of(
        59963549,
        Setup {
            lull_first: true,
            debounce_ms: 5000,
            in_place: Some(Watch { proof: true }),
            apps: vec![app(1, rolling(1, 0), [Optional, Optional])],
            ..default()
        },
        &[
            (19618, Stall { process: 1, kind: Deployments, ms: 9961 }, 501893),
            (40, Set { source: 0, key: 0, value: Some(2) }, 505334),
            (1705, Deploy(Deploy { read: Some((1, A)), ..default() }), 517255),
        ],
    ));
}

#[test]
fn a_reload_goes_on_when_the_pod_that_refused_it_without_proof_is_scaled_away() {
    keeps(Script::of(
        61089778,
        Setup {
            helm: true,
            lull_first: true,
            debounce_ms: 1000,
            late_source: Some(0),
            in_place: Some(Http { proof: false }),
            apps: vec![
                app(2, rolling(1, 0), [Everything, Nothing]),
                app(2, rolling(1, 0), [Named, Optional]),
            ],
            ..default()
        },
        &[
            (2477, Set { source: 0, key: 1, value: Some(9) }, 394199),
            (13575, Set { source: 0, key: 1, value: None }, 63521),
            (6999, Scale { app: 0, replicas: 1 }, 439080),
        ],
    ));
}

#[test]
fn a_look_at_the_files_is_no_proof_that_a_key_is_gone_which_the_ledger_had_no_room_for() {
    keeps(Script::of(
        113002031,
        Setup {
            source_selector: true,
            in_place: Some(Signal { proof: true }),
            ledger_bytes: Some(473),
            apps: vec![app(2, rolling(1, 0), [A, Nothing]), app(2, rolling(2, 1), [Everything, Nothing])],
            ..default()
        },
        &[
            (268, Crash { down_ms: 40 }, 988880),
            (15024, Arm(CrashOnWrite), 471324),
            (49156, Delete { source: 0 }, 289813),
        ],
    ));
}

#[test]
fn a_reload_goes_on_when_a_pod_whose_node_died_during_it_is_scaled_away() {
    keeps(Script::of(
        114044240,
        Setup {
            helm: true,
            in_place: Some(Signal { proof: false }),
            apps: vec![app(1, Recreate, [Optional, Optional])],
            ..default()
        },
        &[
            (390, Deploy(Deploy { value: Some((1, 1, Some(1))), ..default() }), 679703),
            (494, Scale { app: 0, replicas: 4 }, 993444),
            (102803, NodeDown { node: 0 }, 432220),
            (1694, Scale { app: 1, replicas: 1 }, 206994),
        ],
    ));
}

#[test]
fn a_refusal_by_a_pod_of_an_older_revision_does_not_hold_the_restart_that_repairs_the_new_one() {
    keeps(Script::of(
        114114474,
        Setup {
            lull_first: true,
            debounce_ms: 1000,
            in_place: Some(Http { proof: false }),
            apps: vec![
                app(2, rolling(1, 0), [Everything, Everything]),
                app(2, rolling(1, 0), [Everything, AAndOptionalB]),
            ],
            ..default()
        },
        &[
            (866, Set { source: 0, key: 0, value: Some(9) }, 429076),
            (5665, Deploy(Deploy { ..default() }), 835486),
            (4251, Set { source: 1, key: 0, value: Some(9) }, 578048),
            (1594, Outage { ms: 5035, lags_ms: [33258, 41528] }, 264783),
            (5268, Deploy(Deploy { image: true, ..default() }), 117397),
        ],
    ));
}

#[test]
fn a_pod_that_an_unfinished_visit_has_repaired_does_not_vouch_for_the_bad_value() {
    keeps(Script::of(
        121187073,
        Setup {
            lull_first: true,
            debounce_ms: 5000,
            skews_ms: [-600000, -49727],
            late_source: Some(0),
            in_place: Some(Http { proof: true }),
            apps: vec![app(2, Recreate, [Everything, Nothing])],
            ..default()
        },
        &[
            (1294, Arm(AnswerLost), 240241),
            (1842, Set { source: 0, key: 0, value: Some(9) }, 672958),
            (658, Deploy(Deploy { image: true, ..default() }), 814916),
            (7179, CloseWindow, 268830),
            (387, Break { process: 0, kind: Secrets, silent_ms: 0, down_ms: 342 }, 91144),
        ],
    ));
}

#[test]
fn a_key_comes_and_goes_while_lull_is_down_and_its_file_is_still_there() {
    keeps(Script::of(
        130000118,
        Setup {
            evict: true,
            lull_first: true,
            in_place: Some(Signal { proof: true }),
            apps: vec![app(2, rolling(2, 1), [Everything, Nothing])],
            ..default()
        },
        &[
            (25269, Set { source: 0, key: 1, value: None }, 518561),
            (29940, Crash { down_ms: 119115 }, 726548),
            (100, Set { source: 0, key: 1, value: Some(1) }, 855877),
            (94533, Set { source: 0, key: 1, value: None }, 633041),
        ],
    ));
}
