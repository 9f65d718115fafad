//! Scripts that are too long or too particular for a seed to draw.

use lull::model::{limits, workload::UpdateStyle};

use crate::{
    script::{App, Op, Read, Script, Setup, Step},
    world::{Report, play},
};

/// One app that reads one key, under `evict`, with ten seconds between steps.
fn run(immutable: bool, ops: impl Iterator<Item = Op>) -> Report {
    let style = UpdateStyle::Rolling { surge: 1, unavailable: 0 };
    let apps = vec![App { replicas: 1, style, reads: [Read::A, Read::Nothing] }];
    let setup =
        Setup { helm: false, standby: false, evict: true, lull_first: true, immutable, debounce_ms: 0, apps };
    let steps = ops.map(|op| Step { after_ms: 10_000, op, salt: 0 }).collect();
    play(&Script { seed: 0, setup, steps }, None, true)
}

#[test]
fn a_noisy_key_that_nothing_reads_does_not_bring_back_an_old_change() {
    let set = |key, value| Op::Set { source: 0, key, value: Some(value) };
    let noise = (1..3 * limits::CHANGES).map(|turn| set(1, u8::from(turn % 2 == 1)));
    let report = run(false, std::iter::once(set(0, 1)).chain(noise));
    assert_eq!((report.breach, report.tally.pods_replaced), (None, 1));
}

#[test]
fn replacing_the_pods_of_a_recreated_immutable_source_is_not_called_stuck() {
    let ops = [Op::Delete { source: 0 }, Op::Set { source: 0, key: 0, value: Some(1) }];
    let report = run(true, ops.into_iter());
    let told = |reason| report.trace.iter().any(|line| line.contains(reason));
    assert_eq!(report.tally.pods_replaced, 1);
    assert!(told("ImmutableSourceRecreated") && !told("RolloutStuck"));
}
