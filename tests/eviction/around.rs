//! `evict` replaces the healthy pods wherever the kind's own rolling update would, and stays within that update's bounds.

use std::time::Duration;

use lull::model::Symptom;
use serde_json::{Value, json};

use crate::fleet::Place::*;
use crate::fleet::{Fleet, Place};

const BROKEN: [Place; 6] = [Dead, DeadAndDeleted, JustDied, Sick, Full, Refused];

/// Six places, of which one is as given.
fn one(place: Place, at: usize) -> [Place; 6] {
    std::array::from_fn(|index| if index == at { place } else { Sound })
}

fn rolling(surge: impl Into<Value>, unavailable: impl Into<Value>) -> Value {
    json!({"updateStrategy": {"rollingUpdate": {"maxSurge": surge.into(), "maxUnavailable": unavailable.into()}}})
}

fn parallel(mut spec: Value) -> Value {
    spec["podManagementPolicy"] = "Parallel".into();
    spec
}

#[test]
fn one_broken_place_uses_up_one_of_max_unavailable() {
    // Of six pods, a DaemonSet rounds 34% up to three, and the other kinds round it down to two.
    let cases = [
        ("DaemonSet", rolling(0, 3), 3),
        ("DaemonSet", rolling(0, 2), 4),
        ("DaemonSet", rolling(0, "34%"), 3),
        ("StatefulSet", parallel(rolling(0, 2)), 4),
        ("StatefulSet", parallel(rolling(0, "34%")), 4),
        ("Deployment", rolling(0, "34%"), 4),
    ];
    for (kind, spec, least) in cases {
        for (place, at) in BROKEN.into_iter().flat_map(|place| [(place, 0), (place, 5)]) {
            let fleet = Fleet::new(kind, spec.clone(), &one(place, at)).run();
            let case = format!("{kind} {spec} with {place:?} at {at}");
            assert_eq!((fleet.stale(), fleet.least_available), (0, least), "{case}");
            assert!(fleet.most_live <= 6, "{case}");
        }
    }
}

#[test]
fn no_healthy_pod_goes_once_broken_places_have_used_up_max_unavailable() {
    for place in [Dead, DeadAndDeleted, Sick, Full, Refused] {
        for (kind, spec) in [("DaemonSet", rolling(0, 1)), ("StatefulSet", parallel(rolling(0, 1)))] {
            assert_eq!(Fleet::new(kind, spec, &one(place, 2)).run().risked, 0, "{kind} with {place:?}");
        }
        let two = [Sound, place, Sound, place, Sound];
        assert_eq!(Fleet::new("DaemonSet", rolling(0, 2), &two).run().risked, 0, "{place:?}");
        assert_eq!(Fleet::new("DaemonSet", rolling(0, 3), &two).run().stale(), 0, "{place:?}");
    }
}

#[test]
fn a_parallel_stateful_set_with_no_max_unavailable_waits_only_for_higher_ordinals() {
    for place in [Dead, DeadAndDeleted, Sick, Full, Refused] {
        let fleet = Fleet::new("StatefulSet", parallel(json!({})), &one(place, 0)).run();
        assert_eq!((fleet.stale(), fleet.least_available), (0, 4), "{place:?}");
        assert_eq!(
            Fleet::new("StatefulSet", parallel(json!({})), &one(place, 3)).run().stale(),
            3,
            "{place:?}"
        );
    }
}

#[test]
fn an_ordered_stateful_set_loses_no_pod_that_its_controller_would_not_create_again() {
    for place in [Dead, DeadAndDeleted, Sick, Full, Refused] {
        assert_eq!(
            Fleet::new("StatefulSet", rolling(0, 3), &one(place, 0)).run().least_available,
            5,
            "{place:?}"
        );
    }
    assert_eq!(Fleet::new("StatefulSet", rolling(0, 3), &[Sound; 6]).run().stale(), 0);
}

#[test]
fn a_percentage_that_rounds_down_to_nothing_allows_one_pod() {
    for kind in ["Deployment", "StatefulSet"] {
        let fleet = Fleet::new(kind, rolling(0, "10%"), &[Sound; 6]).run();
        assert_eq!((fleet.stale(), fleet.least_available), (0, 5), "{kind}");
    }
}

#[test]
fn a_surging_deployment_gets_past_a_pod_that_has_no_place() {
    for (surge, unavailable) in [(1, 2), (2, 2), (3, 3)] {
        for place in [Dead, DeadAndDeleted, JustDied, Full, Refused] {
            let fleet = Fleet::new("Deployment", rolling(surge, unavailable), &one(place, 0)).run();
            let case = format!("surge {surge}, unavailable {unavailable}, {place:?}");
            assert_eq!(fleet.stale(), 0, "{case}");
            assert!(fleet.least_available >= 6 - unavailable && fleet.most_live <= 6 + surge, "{case}");
        }
    }
}

#[test]
fn a_surging_deployment_with_no_room_and_no_pod_to_spare_keeps_them_all() {
    for place in [Full, Refused] {
        assert_eq!(
            Fleet::new("Deployment", rolling(2, 1), &one(place, 0)).run().least_available,
            5,
            "{place:?}"
        );
    }
}

#[test]
fn a_recreate_deployment_goes_one_by_one_past_pods_that_are_down() {
    for place in [Dead, Full, Refused] {
        let fleet = Fleet::new("Deployment", json!({"strategy": {"type": "Recreate"}}), &one(place, 0)).run();
        assert_eq!((fleet.stale(), fleet.least_available), (0, 4), "{place:?}");
    }
}

#[test]
fn a_daemon_set_that_may_only_surge_loses_a_pod_only_if_evict_is_asked_for_by_name() {
    for place in [Dead, DeadAndDeleted, Sick] {
        let mut fleet = Fleet::new("DaemonSet", rolling("10%", 0), &one(place, 0));
        fleet.by_name = true;
        let fleet = fleet.run();
        assert_eq!((fleet.stale(), fleet.least_available), (0, 4), "{place:?}");
        assert_eq!(Fleet::new("DaemonSet", rolling("10%", 0), &one(place, 0)).run().risked, 0, "{place:?}");
    }
}

#[test]
fn bad_config_costs_one_healthy_pod_whatever_else_is_broken_and_however_long_pods_take_to_stop() {
    let symptoms = [
        Symptom::NotReady,
        Symptom::CrashLoopBackOff,
        Symptom::CreateContainerConfigError,
        Symptom::ImagePullBackOff,
    ];
    let kinds = [
        ("DaemonSet", rolling(0, 4)),
        ("StatefulSet", parallel(rolling(0, 4))),
        ("Deployment", rolling(3, 3)),
    ];
    for (kind, spec) in kinds {
        for (symptom, place) in
            symptoms.into_iter().flat_map(|it| [Sound, DeadAndDeleted, Dead].map(|at| (it, at)))
        {
            let mut fleet = Fleet::new(kind, spec.clone(), &one(place, 0));
            (fleet.new_config, fleet.stop) = (Some(symptom), Duration::from_secs(600));
            // A Deployment tries the config on the successor of its dead pod.
            let expected = usize::from(kind != "Deployment" || place == Sound);
            assert_eq!(fleet.run().risked, expected, "{kind} with {symptom} and {place:?}");
        }
    }
}
