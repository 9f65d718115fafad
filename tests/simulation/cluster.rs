//! The model API server: objects, one resourceVersion counter, and field managers' times in whole seconds. It forgets
//! nothing, so that the promises can be judged from what really happened.

use std::ops::Range;
use std::time::Duration;

use lull::model::{Detached, Name, Note, Status, Time, UpdateStyle, Workload};

use crate::agenda::Agenda;
use crate::kubelet::Node;
use crate::script::{App, NODES, Read, Reload, SOURCES, Setup};
use crate::sources::Edition;

/// How long the API server can list as of a write. It compacts every five minutes, up to the version of the time before.
const COMPACTION: Duration = Duration::from_secs(300);

/// When a write happened, exactly.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Moment {
    pub version: u64,
    pub time: Time,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Template {
    pub image: u32,
    pub reads: [Read; SOURCES],
    pub marker: Option<Name>,
}

pub struct ReplicaSet {
    pub template: Template,
    pub wanted: u32,
}

pub struct Deployment {
    pub created: Time,
    pub version: u64,
    pub generation: i64,
    pub replicas: u32,
    pub style: UpdateStyle,
    pub template: Template,
    /// Every template that it has had, and from when.
    pub templates: Vec<(Moment, Template)>,
    /// The time of its deployer's field manager.
    pub deployed: Time,
    /// The times of the other managers that own part of the template: someone's kubectl, and lull.
    pub edited: Option<Time>,
    pub marked: Option<Time>,
    pub sets: Vec<ReplicaSet>,
    /// Indexes into `sets`, the latest revision last.
    pub revisions: Vec<usize>,
    /// The time in the annotation of `lull restart`, while that is there.
    pub request: Option<Time>,
    pub status: Status,
    pub reconciling: bool,
}

/// One start of a container, with the edition of each source that it really read.
#[derive(Clone, Copy, Debug)]
pub struct Start {
    pub at: Moment,
    pub editions: [usize; SOURCES],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Starting,
    /// It waits for a source or a key.
    Blocked,
    Running,
    /// Since this second, on its node's clock.
    Ready(Time),
    Terminating,
    Gone,
}

#[derive(Clone, Debug)]
pub struct Pod {
    pub number: usize,
    pub app: usize,
    pub set: usize,
    pub node: usize,
    pub created: Moment,
    pub version: u64,
    /// The time of the kubelet's field manager: the second of its last status write, on the API server's clock.
    pub reported: Option<Time>,
    pub phase: Phase,
    /// What the first start read stays in use, as it does with an init container or a `subPath`, unless the app
    /// reloads it.
    pub first: Option<Start>,
    pub last: Option<Start>,
    /// The start that its status still shows, while the kubelet has yet to report the last.
    pub shown: Option<Start>,
    /// What its volumes hold, and what they held when the app last read them.
    pub files: Option<Start>,
    pub loaded: Option<Start>,
    pub note: Option<Note>,
    pub detached: Option<Detached>,
}

impl Pod {
    pub fn is_live(&self) -> bool {
        !matches!(self.phase, Phase::Terminating | Phase::Gone)
    }

    pub fn is_ready(&self) -> bool {
        matches!(self.phase, Phase::Ready(_))
    }
}

/// What a watch would deliver.
#[derive(Clone)]
pub enum Event {
    Source {
        source: usize,
        edition: usize,
    },
    /// A Secret that no pod reads, named after its creation. With the version of its deletion.
    Passing {
        created: Moment,
        gone: Option<u64>,
    },
    Deployment(Box<Workload>),
    Released {
        pod: usize,
        gone: bool,
    },
}

pub struct Cluster {
    pub agenda: Agenda,
    pub helm: bool,
    pub immutable: bool,
    pub source_selector: bool,
    pub reload_on_create: bool,
    pub crash_loops: bool,
    pub in_place: Option<Reload>,
    pub patterns: bool,
    pub notifies: bool,
    /// Some pod has been on a dead node, or unable to start.
    pub had_absent_pod: bool,
    pub window_is_closed: bool,
    writes: Vec<Moment>,
    /// Each source's editions. The first is the time before it existed.
    pub sources: [Vec<Edition>; SOURCES],
    /// How long a write to a source takes to commit, and how many are on their way.
    pub admission_ms: u64,
    pub admitting: usize,
    pub outages: Vec<Range<Time>>,
    pub nodes: [Node; NODES],
    pub apps: Vec<Deployment>,
    pub pods: Vec<Pod>,
    /// Events that have yet to be handed to the watches.
    pub events: Vec<Event>,
}

impl Cluster {
    pub fn new(agenda: Agenda, setup: &Setup) -> Self {
        Self {
            agenda,
            helm: setup.helm,
            immutable: setup.immutable,
            source_selector: setup.source_selector,
            reload_on_create: setup.reload_on_create,
            crash_loops: setup.crash_loops,
            in_place: setup.in_place,
            patterns: setup.patterns,
            notifies: setup.notifies,
            had_absent_pod: false,
            window_is_closed: false,
            writes: Vec::new(),
            sources: [(); SOURCES].map(|()| vec![Edition::default()]),
            admission_ms: 0,
            admitting: 0,
            outages: Vec::new(),
            nodes: setup.skews_ms.map(Node::new),
            apps: Vec::new(),
            pods: Vec::new(),
            events: Vec::new(),
        }
    }

    /// If the API server is away, when it will be back.
    pub fn away_until(&self) -> Option<Time> {
        self.outages.last().map(|outage| outage.end).filter(|end| self.agenda.now < *end)
    }

    /// Takes the next resourceVersion.
    pub fn write(&mut self) -> Moment {
        // Other objects are written in between.
        let version = self.writes.last().map_or(100, |last| last.version) + self.agenda.rng.u64(1..3);
        let at = Moment { version, time: self.agenda.now };
        self.writes.push(at);
        at
    }

    /// This instant, in the order of writes.
    pub fn moment(&self) -> Moment {
        Moment { time: self.agenda.now, ..self.writes.last().copied().unwrap_or_default() }
    }

    /// The pods of an app that existed at a resourceVersion, as a list with `resourceVersionMatch=Exact` names them,
    /// or `None` once that version is compacted. Their fields are today's.
    pub fn pods_as_of(&self, app: usize, version: u64) -> Option<Vec<&Pod>> {
        let existed = |pod: &&Pod| {
            pod.app == app
                && pod.created.version <= version
                && (pod.phase != Phase::Gone || pod.version > version)
        };
        (!self.is_compacted(version)).then(|| self.pods.iter().filter(existed).collect())
    }

    pub fn is_compacted(&self, version: u64) -> bool {
        let write = self.writes.get(self.writes.partition_point(|write| write.version < version));
        write.is_some_and(|write| write.time + COMPACTION < self.agenda.now)
    }

    pub fn create_app(&mut self, app: &App, template: Template) {
        let (at, second) = (self.write(), self.agenda.now.floor());
        self.apps.push(Deployment {
            created: second,
            version: at.version,
            generation: 1,
            replicas: app.replicas,
            style: app.style,
            templates: vec![(at, template.clone())],
            template,
            deployed: second,
            edited: None,
            marked: None,
            sets: Vec::new(),
            revisions: Vec::new(),
            request: None,
            status: Status::default(),
            reconciling: false,
        });
        self.publish(self.apps.len() - 1);
    }

    /// One write to a Deployment. `change` is given the second for a manager's time.
    pub fn update_app(&mut self, app: usize, change: impl FnOnce(&mut Deployment, Time)) {
        let at = self.write();
        let deployment = &mut self.apps[app];
        let (template, replicas) = (deployment.template.clone(), deployment.replicas);
        change(deployment, at.time.floor());
        deployment.version = at.version;
        if deployment.template != template || deployment.replicas != replicas {
            deployment.generation += 1;
        }
        if deployment.template != template {
            deployment.templates.push((at, deployment.template.clone()));
            let Template { image, reads, marker } = &deployment.template;
            let (marker, version) = (marker.as_ref().map_or("none", |marker| &marker[..4]), at.version);
            self.agenda
                .note(format_args!("app {app} has image {image}, {reads:?}, marker {marker} (rv {version})"));
        }
        self.publish(app);
    }

    pub fn set_window(&mut self, closed: bool) {
        self.window_is_closed = closed;
        (0..self.apps.len()).for_each(|app| self.update_app(app, |_, _| {}));
    }

    pub fn has_rolled_out(&self, app: usize) -> bool {
        self.workload(app).has_rolled_out(self.apps[app].generation)
    }

    fn publish(&mut self, app: usize) {
        self.events.push(Event::Deployment(Box::new(self.workload(app))));
        self.nudge(app);
    }

    pub fn template_of(&self, pod: &Pod) -> &Template {
        &self.apps[pod.app].sets[pod.set].template
    }
}
