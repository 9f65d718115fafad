//! Scripts that are too long or too particular for a seed to draw.

use lull::model::{UpdateStyle, limits};

use crate::script::{App, Op, Read, Script, Setup, Step};
use crate::world::{Report, play};

/// One app that reads one key, under `evict`.
fn one_app() -> Setup {
    let style = UpdateStyle::Rolling { surge: 1, unavailable: 0 };
    let apps = vec![App { replicas: 1, style, reads: [Read::A, Read::Nothing] }];
    Setup {
        helm: false,
        standby: false,
        evict: true,
        lull_first: true,
        immutable: false,
        debounce_ms: 0,
        apps,
    }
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
    assert_eq!((report.breach, report.tally.pods_replaced), (None, 1));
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
fn a_patch_costs_one_read_of_the_pods_whatever_the_debounce() {
    for debounce_ms in [0, 1000] {
        let edit = Op::Set { source: 0, key: 0, value: Some(1) };
        let Report { breach, tally, .. } =
            run(Setup { evict: false, lull_first: false, debounce_ms, ..one_app() }, [edit].into_iter());
        assert_eq!((breach, tally.patches, tally.inspections), (None, 1, 1), "at {debounce_ms} ms");
    }
}

/// Runs that are too rare for the seeds that CI draws.
#[test]
fn rare_runs_keep_every_promise() {
    let seeds = [
        (4_379, "a pod starts in the second of a deletion, and the source returns in a gap"),
        (7_783, "a key that nothing reads is removed in a gap"),
        (102_922, "a list brings a change that the watch was late with"),
        (104_229, "an eviction is due while the watch hides a new template"),
        (200_384, "a standby takes over before it has seen a deleted source return"),
        (243_134, "a tie with a deletion is judged again after a crash"),
        (303_703, "a marked template comes back, with a pod that read other config"),
        (421_578, "Helm writes a source before and after the template, in one second of a gap"),
        (624_243, "someone removes a key from Helm's source"),
        (662_315, "an unready pod of an older revision is there when an eviction is due"),
        (794_920, "a replacement could be created in the second of a later change"),
        (922_238, "config leaves and comes back under a marker"),
    ];
    for (seed, point) in seeds {
        assert_eq!(play(&Script::new(seed), None, false).breach, None, "seed {seed}: {point}");
    }
}
