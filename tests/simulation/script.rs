//! What happens in one run, drawn from a seed. Every step is valid in any state, so any part of a script is a script.

use fastrand::Rng;
use lull::model::UpdateStyle;

/// A Secret and a ConfigMap, in the order in which Helm writes them.
pub const SOURCES: usize = 2;
/// The values of a source's two keys, `a` and `b`.
pub type Values = [Option<u8>; 2];
/// A container that reads this value never turns ready.
pub const BROKEN: u8 = 9;

/// What a pod reads of one source. It cannot start without a source that it reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Read {
    Nothing,
    Everything,
    /// Key `a`, which it needs.
    A,
    /// Key `a`, and `b` if it is there.
    AAndOptionalB,
}

impl Read {
    /// What a container that starts now gets, or `None` if it cannot start.
    pub fn of(self, source: Option<Values>) -> Option<Values> {
        match self {
            Self::Nothing => Some([None, None]),
            Self::Everything => source,
            Self::A => Some([Some(source?[0]?), None]),
            Self::AAndOptionalB => Some([Some(source?[0]?), source?[1]]),
        }
    }
}

/// One of lull's watches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Secrets,
    ConfigMaps,
    Deployments,
    DetachedPods,
}

impl Kind {
    pub const ALL: [Self; 4] = [Self::Secrets, Self::ConfigMaps, Self::Deployments, Self::DetachedPods];
}

#[derive(Clone, Copy, Debug)]
pub struct App {
    pub replicas: u32,
    pub style: UpdateStyle,
    pub reads: [Read; SOURCES],
}

#[derive(Clone, Debug)]
pub struct Setup {
    /// A Helm release owns everything. Without one, deploys are `kubectl apply`, which writes workloads first.
    pub helm: bool,
    pub standby: bool,
    pub evict: bool,
    /// lull is installed before the apps.
    pub lull_first: bool,
    /// Sources say that they are immutable. No seed draws it, since no promise holds for a recreated one.
    pub immutable: bool,
    pub debounce_ms: u64,
    pub apps: Vec<App>,
}

/// How one deploy differs from the last.
#[derive(Clone, Copy, Debug, Default)]
pub struct Deploy {
    /// Go back to the manifest before the last.
    pub rollback: bool,
    /// A source, a key and its new value.
    pub value: Option<(usize, usize, Option<u8>)>,
    pub image: bool,
    /// A source, and what the first app now reads of it.
    pub read: Option<(usize, Read)>,
    /// Every object gets a new label, as with a new chart version.
    pub relabel: bool,
    pub hook_ms: u64,
    /// Workloads are replaced whole, which drops lull's marker.
    pub force: bool,
    pub wait: bool,
}

/// What goes wrong with one request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mishap {
    Conflict,
    WriteFails,
    /// The write lands, and lull is told that it failed.
    AnswerLost,
    /// lull dies as the write lands.
    CrashOnWrite,
    ReadFails,
}

/// Sources, keys and apps are indexes.
#[derive(Clone, Copy, Debug)]
pub enum Op {
    /// Sets or removes a key. A deleted source is created again.
    Set {
        source: usize,
        key: usize,
        value: Option<u8>,
    },
    /// Puts back the data before the last change.
    Revert {
        source: usize,
    },
    Label {
        source: usize,
    },
    Delete {
        source: usize,
    },
    Deploy(Deploy),
    SetImage {
        app: usize,
    },
    Undo {
        app: usize,
    },
    Scale {
        app: usize,
        replicas: u32,
    },
    RestartContainer {
        pod: usize,
    },
    DeletePod {
        pod: usize,
    },
    /// Events are held up, and then all arrive.
    Stall {
        process: usize,
        kind: Kind,
        ms: u64,
    },
    /// A watch dies, is noticed after `silent_ms`, and lists again after `down_ms` more.
    Break {
        process: usize,
        kind: Kind,
        silent_ms: u64,
        down_ms: u64,
    },
    /// It befalls the next request that it can.
    Arm(Mishap),
    /// The leader dies. After `down_ms` the standby leads, or a new process.
    Crash {
        down_ms: u64,
    },
    /// The leader loses the Lease and lives on.
    Depose {
        down_ms: u64,
    },
}

#[derive(Clone, Copy, Debug)]
pub struct Step {
    pub after_ms: u64,
    pub op: Op,
    /// Seeds the delays from here on, so that taking an earlier step out disturbs little.
    pub salt: u64,
}

#[derive(Clone, Debug)]
pub struct Script {
    pub seed: u64,
    pub setup: Setup,
    pub steps: Vec<Step>,
}

impl Script {
    pub fn new(seed: u64) -> Self {
        let rng = &mut Rng::with_seed(seed);
        let setup = Setup {
            helm: rng.u8(..3) > 0,
            standby: rng.u8(..3) == 0,
            evict: rng.u8(..3) == 0,
            lull_first: rng.bool(),
            immutable: false,
            debounce_ms: pick(rng, &[0, 1000, 5000]),
            apps: (0..pick(rng, &[1, 1, 2])).map(|_| app(rng)).collect(),
        };
        // Half the runs keep to one source, so that their steps meet.
        let sources = rng.usize(1..=SOURCES);
        let step = |_| Step { after_ms: pause(rng), op: op(rng, sources), salt: rng.u64(..) };
        let steps = (0..3 + seed % 12).map(step).collect();
        Self { seed, setup, steps }
    }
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

fn app(rng: &mut Rng) -> App {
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

fn op(rng: &mut Rng, sources: usize) -> Op {
    let (source, key, app) = (rng.usize(..sources), rng.usize(..2), rng.usize(..2));
    let value = pick(rng, &[Some(0), Some(0), Some(1), Some(1), Some(2), Some(2), Some(BROKEN), None]);
    let (process, kind) = (rng.usize(..2), pick(rng, &Kind::ALL));
    match rng.u8(..40) {
        0..8 => Op::Set { source, key, value },
        8..13 => Op::Revert { source },
        13 => Op::Label { source },
        14 => Op::Delete { source },
        15..21 => Op::Deploy(Deploy {
            rollback: rng.u8(..5) == 0,
            value: (rng.u8(..4) > 0).then_some((source, key, value)),
            image: rng.bool(),
            read: (rng.u8(..8) == 0).then(|| (rng.usize(..SOURCES), read(rng))),
            relabel: rng.u8(..3) == 0,
            hook_ms: if rng.u8(..4) == 0 { rng.u64(..15_000) } else { 0 },
            force: rng.u8(..5) == 0,
            wait: rng.bool(),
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
