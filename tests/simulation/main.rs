//! A deterministic simulation: the real controller against a model cluster. `docs/simulation.md` describes it.
//!
//! ```text
//! script --> world --+--> cluster (rollout, kubelet), deployer <-- api --> process: the real Controller
//!                    +--> promises (rule): the referee                       ^ sabotage
//! ```

// A panic is how a test fails.
#![allow(clippy::expect_used, clippy::panic)]

mod agenda;
mod api;
mod cases;
mod cluster;
mod deployer;
mod kubelet;
mod process;
mod promises;
mod rollout;
mod rule;
mod sabotage;
mod script;
mod shrink;
mod world;

use std::collections::BTreeMap;

use self::promises::{Promise, Tally};
use self::sabotage::Sabotage;
use self::script::Script;
use self::shrink::{narrate, shrink};
use self::world::play;

const SEEDS: u64 = 2_000;

fn variable(name: &str) -> Option<u64> {
    std::env::var(name)
        .ok()
        .map(|text| text.parse().unwrap_or_else(|_| panic!("{name} must be a whole number")))
}

#[test]
fn every_promise_holds() {
    let first = variable("LULL_SIM_FROM").unwrap_or(0);
    let count = variable("LULL_SIM_SEEDS").unwrap_or(SEEDS);
    let (mut tally, mut failures) = (Tally::default(), BTreeMap::<Promise, Vec<u64>>::new());
    for seed in first..first + count {
        let report = play(&Script::new(seed), None, false);
        tally += report.tally;
        report.breach.into_iter().for_each(|breach| failures.entry(breach.promise).or_default().push(seed));
    }
    println!("{count} seeds from {first}: {tally:?}");
    for (promise, seeds) in &failures {
        println!("\n{promise:?} is broken by {} seeds: {:?}", seeds.len(), &seeds[..seeds.len().min(20)]);
        println!("{}", narrate(&shrink(Script::new(seeds[0]), None, *promise), None));
    }
    assert!(failures.is_empty(), "to see one seed again, set LULL_SIM_FROM to it and LULL_SIM_SEEDS to 1");
    if count >= SEEDS {
        assert!(
            tally.patches > count / 4 && tally.pods_replaced > count / 4,
            "the scripts hardly make lull act"
        );
        assert!(tally.untraceable < count / 100, "the allowance for untraceable changes excuses too much");
    }
}

#[test]
fn a_seed_always_gives_the_same_run() {
    let run = |seed| play(&Script::new(seed), None, true);
    for seed in 0..50 {
        assert_eq!(run(seed), run(seed), "seed {seed}");
        assert_ne!(run(seed).trace, run(seed + 1).trace);
    }
}

/// The sabotage breaks the promise, in a script that shrinks to a few steps and passes without it.
fn assert_caught(sabotage: Sabotage, promise: Promise) {
    let breaks = |script: &Script| {
        play(script, Some(sabotage), false).breach.is_some_and(|breach| breach.promise == promise)
    };
    let script = (0..SEEDS).map(Script::new).find(breaks).expect("no seed catches the sabotage");
    let script = shrink(script, Some(sabotage), promise);
    let story = narrate(&script, Some(sabotage));
    println!("{story}");
    assert!(script.steps.len() <= 5 && story.contains(&format!("{promise:?}: ")));
    assert_eq!(play(&script, None, false).breach, None);
}

#[test]
fn hiding_container_starts_is_caught_as_stale() {
    assert_caught(Sabotage::HideContainerStarts, Promise::NeverStale);
}

#[test]
fn calling_ties_fresh_is_caught_as_stale() {
    assert_caught(Sabotage::CallTiesFresh, Promise::NeverStale);
}

#[test]
fn dropping_the_ledger_is_caught_as_stale() {
    assert_caught(Sabotage::DropLedger, Promise::NeverStale);
}

#[test]
fn ignoring_revisions_is_caught_as_a_spare_restart() {
    assert_caught(Sabotage::IgnoreRevisions, Promise::NeverTwice);
}

#[test]
fn calling_every_owner_idle_is_caught_as_in_the_way() {
    assert_caught(Sabotage::CallOwnersIdle, Promise::NeverInTheWay);
}

#[test]
fn hiding_released_pods_is_caught_as_a_leak() {
    assert_caught(Sabotage::HideReleasedPods, Promise::NoPodLeaked);
}
