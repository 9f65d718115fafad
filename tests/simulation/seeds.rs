//! Draws a script from a seed.

use fastrand::Rng;
use lull::model::UpdateStyle;

use crate::script::{
    App, BROKEN, Deploy, Kind, Mishap, NODES, Op, Read, Reload, SOURCES, Script, Setup, Step,
};

/// What may go wrong in one run. Each is drawn for a share of the runs, so that most have few and their steps meet.
struct Faults {
    /// How many sources the steps touch.
    sources: usize,
    late_commits: bool,
    outages: bool,
    dead_nodes: bool,
    late_reports: bool,
    long_crashes: bool,
    /// Bad values are common, and so are their repairs, people's commands and closed windows.
    bad_day: bool,
    source_selector: bool,
    namespace_selector: bool,
    churn: bool,
}

impl Script {
    pub fn new(seed: u64) -> Self {
        let rng = &mut Rng::with_seed(seed);
        let sources = rng.usize(1..=SOURCES);
        let (skewed, optional) = (one_in(rng, 3), one_in(rng, 3));
        let mut setup = Setup {
            helm: !one_in(rng, 3),
            standby: one_in(rng, 3),
            evict: one_in(rng, 3),
            lull_first: rng.bool(),
            immutable: false,
            debounce_ms: pick(rng, &[0, 1000, 5000]),
            reload_on_create: optional && one_in(rng, 4),
            skews_ms: [(); NODES].map(|()| if skewed { skew(rng) } else { 0 }),
            late_source: one_in(rng, if optional { 2 } else { 10 }).then(|| rng.usize(..sources)),
            source_selector: one_in(rng, 6),
            namespace_selector: one_in(rng, 6),
            soak_ms: pick(rng, &[0, 0, 0, 0, 0, 8_000]),
            crash_loops: rng.bool(),
            in_place: None,
            patterns: optional && rng.bool(),
            notifies: one_in(rng, 20),
            ledger_bytes: one_in(rng, 10).then(|| rng.usize(..3_000)),
            apps: (0..pick(rng, &[1, 1, 2])).map(|_| app(rng, optional)).collect(),
        };
        let faults = Faults {
            sources,
            late_commits: one_in(rng, 5),
            outages: one_in(rng, 5),
            dead_nodes: one_in(rng, 6),
            late_reports: one_in(rng, 4),
            long_crashes: one_in(rng, 6),
            bad_day: one_in(rng, 4),
            source_selector: setup.source_selector,
            namespace_selector: setup.namespace_selector,
            // With that flag, each passing Secret would be a reason to restart.
            churn: setup.patterns && !setup.reload_on_create,
        };
        let step = |index| {
            let op = match fault(rng, &faults) {
                _ if index == 0 && faults.late_commits => slow_admission(rng),
                _ if index == 1 && faults.namespace_selector => {
                    Op::RefuseNamespaces { ms: rng.u64(..30_000) }
                }
                Some(op) => op,
                None if faults.bad_day && rng.bool() => bad_day(rng),
                None => op(rng, &faults),
            };
            // Now and then a pause outlasts a slow write or a kubelet's lag.
            let after_ms = if one_in(rng, 50) { rng.u64(20_000..100_000) } else { pause(rng) };
            Step { after_ms, op, salt: rng.u64(..1_000_000) }
        };
        let steps = (0..3 + seed % 12).map(step).collect();
        setup.in_place = one_in(rng, 5).then(|| reload(rng));
        Self { seed, setup, steps }
    }
}

fn one_in(rng: &mut Rng, times: u8) -> bool {
    rng.u8(..times) == 0
}

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

/// Often within one second, where timestamps tie.
fn pause(rng: &mut Rng) -> u64 {
    let most = pick(rng, &[50, 500, 500, 2_000, 2_000, 7_000, 20_000]);
    rng.u64(1..most)
}

fn read(rng: &mut Rng) -> Read {
    pick(rng, &[Read::Everything, Read::Everything, Read::A, Read::AAndOptionalB])
}

fn reload(rng: &mut Rng) -> Reload {
    let proof = !one_in(rng, 4);
    pick(rng, &[Reload::Watch { proof }, Reload::Http { proof }, Reload::Signal { proof }])
}

fn skew(rng: &mut Rng) -> i64 {
    let most = pick(rng, &[2_000, 10_000, 60_000, 600_000]);
    if one_in(rng, 10) { pick(rng, &[-most, most]) } else { rng.i64(-most..=most) }
}

fn slow_admission(rng: &mut Rng) -> Op {
    let most = pick(rng, &[1_000, 4_000, 10_000, 30_000]);
    Op::SlowAdmission { ms: rng.u64(..=most) }
}

fn app(rng: &mut Rng, optional: bool) -> App {
    let read = |rng: &mut Rng| {
        if optional && !one_in(rng, 4) { pick(rng, &[Read::Optional, Read::Named]) } else { read(rng) }
    };
    let rolling = |surge, unavailable| UpdateStyle::Rolling { surge, unavailable };
    App {
        replicas: rng.u32(1..=3),
        style: pick(
            rng,
            &[rolling(1, 0), rolling(1, 0), rolling(2, 1), rolling(0, 1), UpdateStyle::Recreate],
        ),
        reads: [read(rng), if rng.bool() { read(rng) } else { Read::Nothing }],
    }
}

/// A step that only some runs have.
fn fault(rng: &mut Rng, faults: &Faults) -> Option<Op> {
    let lag = |rng: &mut Rng| pick(rng, &[0, 1, 1, 1]) * rng.u64(..=60_000);
    Some(match rng.u8(..34) {
        0 if faults.late_commits => slow_admission(rng),
        1..6 if faults.outages => {
            Op::Outage { ms: 5_000 + pause(rng), lags_ms: [(); NODES].map(|()| lag(rng)) }
        }
        6..10 if faults.dead_nodes => Op::NodeDown { node: rng.usize(..NODES) },
        10 if faults.dead_nodes => Op::NodeUp,
        11..18 if faults.source_selector => {
            Op::Select { source: rng.usize(..faults.sources), selected: one_in(rng, 3) }
        }
        18..21 if faults.long_crashes => Op::Crash { down_ms: rng.u64(280_000..400_000) },
        21..25 if faults.namespace_selector => Op::Crash { down_ms: pause(rng) },
        25..28 if faults.churn => Op::Churn { count: rng.usize(1..=3) },
        // A kubelet looks at its containers each second, and tries a failed status write again within ten.
        28..34 if faults.late_reports => {
            Op::RestartUnreported { pod: rng.usize(..8), ms: rng.u64(..=11_000) }
        }
        _ => return None,
    })
}

fn bad_day(rng: &mut Rng) -> Op {
    let (app, value) = (rng.usize(..2), pick(rng, &[Some(0), Some(1), Some(BROKEN), Some(BROKEN)]));
    match rng.u8(..12) {
        0..3 => Op::Set { source: 0, key: 0, value },
        3..8 => Op::Deploy(Deploy {
            value: Some((0, 0, value)),
            image: one_in(rng, 4),
            wait: !one_in(rng, 3),
            atomic: rng.bool(),
            post_hook: one_in(rng, 3),
            ..Deploy::default()
        }),
        8 => Op::Undo { app },
        9 => Op::Request { app },
        _ => Op::CloseWindow,
    }
}

fn op(rng: &mut Rng, faults: &Faults) -> Op {
    let (source, key, app) = (rng.usize(..faults.sources), rng.usize(..2), rng.usize(..2));
    let value = pick(rng, &[Some(0), Some(0), Some(1), Some(1), Some(2), Some(2), Some(BROKEN), None]);
    let (process, kind) = (rng.usize(..2), pick(rng, &Kind::ALL));
    match rng.u8(..40) {
        0..8 => Op::Set { source, key, value },
        8..13 => Op::Revert { source },
        13 => Op::Label { source },
        14 => Op::Delete { source },
        15 => Op::Deploy(Deploy {
            value: Some((source, key, Some(BROKEN))),
            image: rng.bool(),
            wait: true,
            atomic: rng.bool(),
            ..Deploy::default()
        }),
        16..21 => Op::Deploy(Deploy {
            rollback: rng.u8(..5) == 0,
            value: (rng.u8(..4) > 0).then_some((source, key, value)),
            image: rng.bool(),
            read: (rng.u8(..8) == 0).then(|| (rng.usize(..SOURCES), read(rng))),
            relabel: rng.u8(..3) == 0,
            hook_ms: if rng.u8(..4) == 0 { rng.u64(..15_000) } else { 0 },
            force: rng.u8(..5) == 0,
            wait: rng.bool(),
            atomic: one_in(rng, 3),
            post_hook: one_in(rng, 8),
        }),
        21 => Op::SetImage { app },
        22 => Op::Undo { app },
        23..26 => Op::Scale { app, replicas: rng.u32(..=4) },
        26..28 => Op::RestartContainer { pod: rng.usize(..8) },
        28 => Op::DeletePod { pod: rng.usize(..8) },
        29..31 => Op::Stall { process, kind, ms: pause(rng) },
        31..34 => Op::Break {
            process,
            kind,
            silent_ms: if rng.bool() { 0 } else { pause(rng) },
            down_ms: pause(rng),
        },
        34..36 => {
            use Mishap::*;
            Op::Arm(pick(rng, &[Conflict, WriteFails, AnswerLost, CrashOnWrite, ReadFails]))
        }
        36..39 => Op::Crash { down_ms: pause(rng) },
        _ => Op::Depose { down_ms: pause(rng) },
    }
}
