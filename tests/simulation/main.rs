//! A deterministic simulation: the real controller against a model cluster. `docs/simulation.md` describes it.
//!
//! ```text
//! seeds --> script --> world --+--> cluster (sources, rollout, kubelet, volumes), deployer, healing
//!                              +--> process (watches, keeper, outage, visits): the real Controller, through api and sabotage
//!                              +--> promises (evidence, allowances, recovery, reloads): the referee
//! ```

// A panic is how a test fails.
#![allow(clippy::expect_used, clippy::panic)]

mod agenda;
mod allowances;
mod api;
mod cases;
mod cluster;
mod deployer;
mod evidence;
mod healing;
mod keeper;
mod kubelet;
mod outage;
mod pinned;
mod printing;
mod process;
mod promises;
mod recovery;
mod reloads;
mod rollout;
mod sabotage;
mod script;
mod seeds;
mod shrink;
mod sources;
mod visits;
mod volumes;
mod watches;
mod world;

use std::collections::BTreeMap;

use self::allowances::Allowance;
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

/// What these seeds add up to, and each promise that one of them breaks.
fn play_all(seeds: impl Iterator<Item = u64>) -> (Tally, Vec<(Promise, u64)>) {
    let (mut tally, mut broken) = (Tally::default(), Vec::new());
    for seed in seeds {
        let report = play(&Script::new(seed), None, false);
        tally += report.tally;
        broken.extend(report.breaches.iter().map(|breach| (breach.promise, seed)));
    }
    (tally, broken)
}

/// How many runs in a million need an allowance. A referee that excuses more has grown too kind.
fn usual_rate(allowance: Allowance) -> u64 {
    match allowance {
        Allowance::BeforeFirstSight => 670,
        Allowance::NoTimeLeft => 550,
        Allowance::SilentLag => 7,
        Allowance::UnrecordedOutage => 2_600,
        Allowance::OutsideSelector => 3,
    }
}

/// The same for writes during a deploy.
const RACED: u64 = 1_050;
const STALLED: u64 = 870;

#[test]
fn every_promise_holds() {
    let first = variable("LULL_SIM_FROM").unwrap_or(0);
    let count = variable("LULL_SIM_SEEDS").unwrap_or(SEEDS);
    let threads = variable("LULL_SIM_THREADS").unwrap_or(1).max(1);
    let (mut tally, mut failures) = (Tally::default(), BTreeMap::<Promise, Vec<u64>>::new());
    std::thread::scope(|scope| {
        // Runs of neighbouring seeds, since a script's length follows its seed in a short cycle.
        let share = |thread| first + count * thread / threads..first + count * (thread + 1) / threads;
        let workers: Vec<_> = (0..threads).map(share).map(|seeds| scope.spawn(|| play_all(seeds))).collect();
        for worker in workers {
            let (own, broken) = worker.join().expect("a run has panicked");
            tally += own;
            broken.into_iter().for_each(|(promise, seed)| failures.entry(promise).or_default().push(seed));
        }
    });
    let allowed = Allowance::ALL.map(|allowance| (allowance, tally.allowances[allowance as usize]));
    let Tally {
        patches,
        pods_replaced,
        visits,
        raced_deploys,
        stalled_deploys,
        timeouts,
        left_to_people,
        ..
    } = tally;
    println!("{count} seeds from {first}: {patches} patches, {pods_replaced} pods replaced, {visits} visits");
    println!(
        "{raced_deploys} writes met a deploy that had just begun, and {stalled_deploys} one that was stalled"
    );
    println!("{timeouts} deploys timed out, and {left_to_people} restarts were left to people");
    println!("runs with an allowance: {allowed:?}");
    for (promise, seeds) in &failures {
        println!("\n{promise:?} is broken by {} seeds: {:?}", seeds.len(), &seeds[..seeds.len().min(20)]);
        let script = shrink(Script::new(seeds[0]), |script| play(script, None, false).breaks(*promise));
        println!("{}", narrate(&script, None));
    }
    assert!(failures.is_empty(), "to see one seed again, set LULL_SIM_FROM to it and LULL_SIM_SEEDS to 1");
    if count >= SEEDS {
        assert!(patches.min(pods_replaced).min(visits) > count / 4, "the scripts hardly make lull act");
        let for_stale_pods =
            allowed.map(|(allowance, runs)| (format!("{allowance:?}"), runs, usual_rate(allowance)));
        let for_writes = [
            ("a raced deploy".into(), raced_deploys, RACED),
            ("a stalled deploy".into(), stalled_deploys, STALLED),
        ];
        for (allowance, uses, rate) in for_stale_pods.into_iter().chain(for_writes) {
            // A count of rare events strays from its mean by about the mean's root.
            let mean = (rate * count) as f64 / 1e6;
            let most = 1.25 * mean + 4.0 * mean.sqrt() + 1.0;
            assert!(uses as f64 <= most, "{allowance} is the excuse {uses} times, where {mean} are usual");
        }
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
    let caught = |script: &Script| {
        play(script, Some(sabotage), false).breaks(promise) && play(script, None, false).breaches.is_empty()
    };
    let mut shrunk = (0..SEEDS).map(Script::new).filter(caught).map(|script| shrink(script, caught));
    let script = shrunk.find(|script| script.steps.len() <= 5).expect("no short script catches the sabotage");
    let story = narrate(&script, Some(sabotage));
    println!("{story}");
    assert!(story.contains(&format!("{promise:?}: ")));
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

#[test]
fn waiting_for_a_deploy_that_waits_for_lull_is_caught_as_a_deploy_that_times_out() {
    assert_caught(Sabotage::CallOwnersWriting, Promise::ComesUp);
}
