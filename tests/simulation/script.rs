//! What happens in one run. Every step is valid in any state, so any part of a script is a script.

use lull::model::UpdateStyle;

/// A Secret and a ConfigMap, in the order in which Helm writes them.
pub const SOURCES: usize = 2;
pub const NODES: usize = 2;
/// The values of a source's two keys, `a` and `b`.
pub type Values = [Option<u8>; 2];
/// A container that reads this value never turns ready.
pub const BROKEN: u8 = 9;

/// What a pod reads of one source.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Read {
    Nothing,
    /// Every key of a volume.
    Everything,
    /// Key `a`, which it needs, as a variable.
    A,
    /// Key `a`, and `b` if it is there.
    AAndOptionalB,
    /// Every key of a volume with `optional: true`.
    Optional,
    /// The source is only named in a `reload` annotation. The app asks the API server for it at start.
    Named,
}

/// How the apps take new files while they run. With `proof`, lull can look at the files.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reload {
    Watch {
        proof: bool,
    },
    /// The app refuses the broken value, and keeps its config.
    Http {
        proof: bool,
    },
    Signal {
        proof: bool,
    },
}

impl Reload {
    pub fn has_proof(self) -> bool {
        let (Self::Watch { proof } | Self::Http { proof } | Self::Signal { proof }) = self;
        proof
    }
}

impl Read {
    pub fn is_volume(self) -> bool {
        matches!(self, Self::Everything | Self::Optional)
    }

    /// Whether a container reads the source if it exists, and starts without it otherwise.
    pub fn is_optional(self) -> bool {
        matches!(self, Self::Optional | Self::Named)
    }

    /// What a container that starts now gets, or `None` if it cannot start.
    pub fn of(self, source: Option<Values>) -> Option<Values> {
        match self {
            Self::Nothing => Some([None, None]),
            Self::Everything => source,
            Self::A => Some([Some(source?[0]?), None]),
            Self::AAndOptionalB => Some([Some(source?[0]?), source?[1]]),
            Self::Optional | Self::Named => Some(source.unwrap_or_default()),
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

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct App {
    pub replicas: u32,
    pub style: UpdateStyle,
    pub reads: [Read; SOURCES],
}

#[derive(Clone, Debug, Default, PartialEq)]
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
    pub reload_on_create: bool,
    /// How far each node's clock is ahead of the API server's.
    pub skews_ms: [i64; NODES],
    /// The install leaves this source out.
    pub late_source: Option<usize>,
    /// lull sees only the sources that have a label.
    pub source_selector: bool,
    /// lull watches selected namespaces, so its other watches begin only after its list of Namespaces.
    pub namespace_selector: bool,
    pub soak_ms: u64,
    /// A container that reads the broken value crash-loops, and is not merely unready.
    pub crash_loops: bool,
    pub in_place: Option<Reload>,
    /// A `reload` annotation names its source by a pattern.
    pub patterns: bool,
    /// lull only tells people of stale pods, and they run `lull restart` in the end.
    pub notifies: bool,
    /// The ledger has room for only so many bytes of entries.
    pub ledger_bytes: Option<usize>,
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
    /// If the wait fails, the deploy is rolled back.
    pub atomic: bool,
    /// After its writes and its wait, a hook waits for every pod to be fresh and ready, as `lull wait` does.
    pub post_hook: bool,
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

/// Sources, keys, apps and nodes are indexes.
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
    /// So many other Secrets come and go, one at a time. The patterns match their names.
    Churn {
        count: usize,
    },
    /// Gives or takes the label that the source selector asks for.
    Select {
        source: usize,
        selected: bool,
    },
    /// From now on a write to a source commits this long after its field manager's time is taken.
    SlowAdmission {
        ms: u64,
    },
    /// The API server is away. Afterwards each node's cache of sources stands still for its lag.
    Outage {
        ms: u64,
        lags_ms: [u64; NODES],
    },
    /// A node dies, unless another is dead already.
    NodeDown {
        node: usize,
    },
    NodeUp,
    /// Lists of Namespaces fail for this long.
    RefuseNamespaces {
        ms: u64,
    },
    Deploy(Deploy),
    SetImage {
        app: usize,
    },
    Undo {
        app: usize,
    },
    /// `lull restart`.
    Request {
        app: usize,
    },
    /// Every app's window closes, until the end of the run.
    CloseWindow,
    Scale {
        app: usize,
        replicas: u32,
    },
    RestartContainer {
        pod: usize,
    },
    /// A container exits and starts again, and the pod's status shows neither for this long.
    RestartUnreported {
        pod: usize,
        ms: u64,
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
    /// Each step is the pause before it, what happens, and its salt.
    pub fn of(seed: u64, setup: Setup, steps: &[(u64, Op, u64)]) -> Self {
        let steps = steps.iter().map(|&(after_ms, op, salt)| Step { after_ms, op, salt }).collect();
        Self { seed, setup, steps }
    }
}
