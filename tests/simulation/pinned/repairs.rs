//! Bad days: a value keeps pods from turning ready, and someone puts it right.

use super::*;

fn bad(atomic: bool) -> crate::script::Op {
    Deploy(Deploy { value: Some((0, 0, Some(BROKEN))), wait: atomic, atomic, post_hook: atomic, ..default() })
}

fn two_replicas(evict: bool) -> Setup {
    let apps = vec![app(2, rolling(1, 0), [Everything, Nothing])];
    Setup { helm: true, evict, lull_first: true, debounce_ms: 5000, apps, ..default() }
}

#[test]
fn a_deploy_that_waits_repairs_a_rollout_whose_old_pods_still_serve() {
    let repair = Deploy(Deploy { value: Some((0, 0, Some(1))), wait: true, atomic: true, ..default() });
    for evict in [false, true] {
        let steps = [(100, bad(false), 1), (20_000, repair, 2)];
        assert_eq!(keeps(Script::of(1, two_replicas(evict), &steps)).timeouts, 0);
    }
}

#[test]
fn a_hook_fails_the_deploy_of_a_bad_value_and_its_rollback_succeeds() {
    let tally = keeps(Script::of(2, two_replicas(false), &[(100, bad(true), 1)]));
    assert_eq!((tally.timeouts, tally.patches), (1, 2));
}

#[test]
fn a_pod_that_started_on_a_bad_value_is_replaced_outside_the_window() {
    let steps = [(100, CloseWindow, 1), (100, bad(false), 2), (9000, Scale { app: 0, replicas: 3 }, 3)];
    assert_eq!(keeps(Script::of(3, two_replicas(false), &steps)).patches, 1);
}

#[test]
fn a_request_outlives_a_crash_just_after_its_first_eviction() {
    let steps = [(100, Arm(CrashOnWrite), 1), (100, Request { app: 0 }, 2)];
    assert!(keeps(Script::of(4, two_replicas(true), &steps)).pods_replaced >= 2);
}

#[test]
fn a_ready_pod_that_started_without_the_source_does_not_vouch_for_its_value() {
    keeps(Script::of(
        138791,
        Setup {
            lull_first: true,
            debounce_ms: 1000,
            late_source: Some(0),
            apps: vec![app(1, rolling(1, 0), [Optional, Nothing])],
            ..default()
        },
        &[
            (2423, Deploy(Deploy { value: Some((0, 0, Some(9))), ..default() }), 993241),
            (1931, Set { source: 0, key: 0, value: Some(0) }, 339192),
            (10, CloseWindow, 439583),
            (15821, Scale { app: 0, replicas: 4 }, 889660),
            (16, Set { source: 0, key: 0, value: Some(9) }, 988017),
        ],
    ));
}

#[test]
fn a_ready_pod_that_started_on_a_cached_copy_does_not_vouch_for_the_new_value() {
    keeps(Script::of(
        473259,
        Setup { apps: vec![app(3, Recreate, [Everything, Nothing])], ..default() },
        &[
            (5059, CloseWindow, 435157),
            (34, SetImage { app: 1 }, 807938),
            (190, Outage { ms: 5024, lags_ms: [8072, 52916] }, 776540),
            (16122, Deploy(Deploy { value: Some((0, 0, Some(9))), ..default() }), 569937),
        ],
    ));
}

#[test]
fn a_rollback_revives_a_broken_pod_beside_a_released_one() {
    keeps(Script::of(
        40092683,
        Setup {
            helm: true,
            evict: true,
            debounce_ms: 1000,
            apps: vec![
                app(1, rolling(1, 0), [Everything, A]),
                app(1, rolling(2, 1), [Everything, AAndOptionalB]),
            ],
            ..default()
        },
        &[
            (1901, Scale { app: 1, replicas: 0 }, 681359),
            (11871, Set { source: 0, key: 0, value: Some(9) }, 495163),
            (3188, Arm(AnswerLost), 188015),
            (1413, Deploy(Deploy { image: true, wait: true, atomic: true, ..default() }), 995589),
            (39, Set { source: 0, key: 1, value: Some(9) }, 545010),
            (33, Break { process: 0, kind: Deployments, silent_ms: 4494, down_ms: 2001 }, 21854),
            (16689, Revert { source: 0 }, 789703),
            (956, Revert { source: 0 }, 996888),
            (381, Set { source: 0, key: 0, value: Some(1) }, 539999),
        ],
    ));
}

#[test]
fn a_ready_pod_does_not_vouch_for_the_first_version_that_a_list_showed() {
    keeps(Script::of(
        52785594,
        Setup {
            helm: true,
            late_source: Some(0),
            apps: vec![app(2, rolling(1, 0), [A, Nothing])],
            ..default()
        },
        &[
            (2375, Crash { down_ms: 11871 }, 188673),
            (1373, CloseWindow, 336496),
            (814, Deploy(Deploy { value: Some((0, 1, Some(1))), ..default() }), 200808),
            (424, Deploy(Deploy { value: Some((0, 0, Some(9))), ..default() }), 348661),
        ],
    ));
}

#[test]
fn pods_are_read_again_if_they_came_up_while_the_release_was_read_and_a_window_then_holds() {
    keeps(Script::of(
        114116681,
        Setup {
            helm: true,
            evict: true,
            namespace_selector: true,
            crash_loops: true,
            in_place: Some(Watch { proof: true }),
            apps: vec![app(1, Recreate, [Everything, Everything])],
            ..default()
        },
        &[
            (543, SlowAdmission { ms: 5866 }, 920651),
            (218, RefuseNamespaces { ms: 29725 }, 971711),
            (1762, CloseWindow, 827886),
            (1078, Set { source: 0, key: 0, value: Some(9) }, 562951),
            (1329, Crash { down_ms: 130 }, 903863),
            (396, Set { source: 0, key: 0, value: Some(2) }, 382428),
            (15188, Set { source: 0, key: 0, value: Some(1) }, 283553),
            (886, Deploy(Deploy { value: Some((0, 0, Some(9))), post_hook: true, ..default() }), 422999),
        ],
    ));
}
