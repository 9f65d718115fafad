//! Scripts that are too long or too particular for a seed to draw.

use std::time::Duration;

use lull::model::{UpdateStyle, limits};

use crate::agenda::{Agenda, START};
use crate::cluster::{Cluster, Template};
use crate::script::{App, Op, Read, Script, Setup, Step};
use crate::world::{Report, play};

/// One app that reads one key, under `evict`.
fn one_app() -> Setup {
    let style = UpdateStyle::Rolling { surge: 1, unavailable: 0 };
    let apps = vec![App { replicas: 1, style, reads: [Read::A, Read::Nothing] }];
    Setup { evict: true, lull_first: true, apps, ..Setup::default() }
}

/// With ten seconds between steps.
fn run(setup: Setup, ops: impl Iterator<Item = Op>) -> Report {
    let steps = ops.map(|op| Step { after_ms: 10_000, op, salt: 0 }).collect();
    play(&Script { seed: 0, setup, steps }, None, true)
}

#[test]
fn a_noisy_key_that_nothing_reads_does_not_bring_back_an_old_change() {
    let set = |key, value| Op::Set { source: 0, key, value: Some(value) };
    let noise = (1..3 * limits::CHANGES).map(|turn| set(1, u8::from(turn % 2 == 1)));
    let report = run(one_app(), std::iter::once(set(0, 1)).chain(noise));
    assert_eq!((report.breaches, report.tally.pods_replaced), (vec![], 1));
}

#[test]
fn replacing_the_pods_of_a_recreated_immutable_source_is_not_called_stuck() {
    let ops = [Op::Delete { source: 0 }, Op::Set { source: 0, key: 0, value: Some(1) }];
    let report = run(Setup { immutable: true, ..one_app() }, ops.into_iter());
    let told = |reason| report.trace.iter().any(|line| line.contains(reason));
    assert_eq!(report.tally.pods_replaced, 1);
    assert!(told("ImmutableSourceRecreated") && !told("RolloutStuck"));
}

#[test]
fn pods_are_listed_as_of_a_version_until_it_is_compacted() {
    let setup = one_app();
    let mut cluster = Cluster::new(Agenda::new(0, false), &setup);
    cluster.create_app(&setup.apps[0], Template { image: 0, reads: setup.apps[0].reads, marker: None });
    cluster.reconcile(0);
    let first = cluster.write().version;
    cluster.delete_pod(0);
    cluster.advance_pod(0);
    cluster.reconcile(0);
    let second = cluster.write().version;
    let as_of = |cluster: &Cluster, version| {
        cluster.pods_as_of(0, version).map(|pods| pods.iter().map(|pod| pod.number).collect::<Vec<_>>())
    };
    cluster.agenda.now = START + Duration::from_secs(300);
    assert_eq!((as_of(&cluster, first), as_of(&cluster, second)), (Some(vec![0]), Some(vec![1])));
    cluster.agenda.now = START + Duration::from_secs(301);
    assert_eq!(as_of(&cluster, first), None);
}
