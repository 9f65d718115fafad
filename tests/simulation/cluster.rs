//! The model API server: objects, one resourceVersion counter, and field managers' times in whole seconds. It forgets
//! nothing, so that the promises can be judged from what really happened.

use lull::model::{Detached, Name, Status, Time, UpdateStyle, Workload};

use crate::agenda::{Agenda, Task};
use crate::script::{App, Read, SOURCES, Setup, Values};

/// When a write happened, exactly.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Moment {
    pub version: u64,
    pub time: Time,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Manager {
    Helm,
    Kubectl,
}

/// A source after one write.
#[derive(Clone, Copy, Debug, Default)]
pub struct Edition {
    pub at: Moment,
    /// `None` while the source does not exist.
    pub values: Option<Values>,
    pub created: Time,
    key_owners: [Option<Manager>; 2],
    /// Each manager's time. A write that only removes keys does not move it.
    pub times: [Option<Time>; 2],
}

impl Edition {
    /// The managers that own data, with their times.
    pub fn writers(&self) -> impl Iterator<Item = (Manager, Time)> {
        let owns = |manager: &Manager| self.key_owners.contains(&Some(*manager));
        let owners = [Manager::Helm, Manager::Kubectl].into_iter().filter(owns);
        owners.filter_map(|manager| Some((manager, self.times[manager as usize]?)))
    }

    /// When the data was written, as far as the object shows.
    pub fn written(&self) -> Time {
        self.writers().map(|(_, time)| time).fold(self.created, Time::max)
    }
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
    /// When each generation after the first began.
    pub generations: Vec<Time>,
    pub replicas: u32,
    pub style: UpdateStyle,
    pub template: Template,
    /// Every template that it has had, and from when.
    pub templates: Vec<(Moment, Template)>,
    /// Each time that its deployer's field manager has had.
    pub deploys: Vec<Time>,
    /// The times of the other managers that own part of the template: someone's kubectl, and lull.
    pub edited: Option<Time>,
    pub marked: Option<Time>,
    pub sets: Vec<ReplicaSet>,
    /// Indexes into `sets`, the latest revision last.
    pub revisions: Vec<usize>,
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
    Ready(Time),
    Terminating,
    Gone,
}

#[derive(Clone, Debug)]
pub struct Pod {
    pub number: usize,
    pub app: usize,
    pub set: usize,
    pub created: Moment,
    pub version: u64,
    pub phase: Phase,
    /// What the first start read stays in use, as it does with an init container or a `subPath`.
    pub first: Option<Start>,
    pub last: Option<Start>,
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
    Source { source: usize, edition: usize },
    Deployment(Box<Workload>),
    Released { pod: usize, gone: bool },
}

pub struct Cluster {
    pub agenda: Agenda,
    pub helm: bool,
    pub immutable: bool,
    version: u64,
    /// Each source's editions. The first is the time before it existed.
    pub sources: [Vec<Edition>; SOURCES],
    pub apps: Vec<Deployment>,
    pub pods: Vec<Pod>,
    /// Events that have yet to be handed to the watches.
    pub events: Vec<Event>,
}

impl Cluster {
    pub fn new(agenda: Agenda, &Setup { helm, immutable, .. }: &Setup) -> Self {
        let sources = [(); SOURCES].map(|()| vec![Edition::default()]);
        Self {
            agenda,
            helm,
            immutable,
            version: 100,
            sources,
            apps: Vec::new(),
            pods: Vec::new(),
            events: Vec::new(),
        }
    }

    /// Takes the next resourceVersion.
    pub fn write(&mut self) -> Moment {
        // Other objects are written in between.
        self.version += self.agenda.rng.u64(1..3);
        Moment { version: self.version, time: self.agenda.now }
    }

    pub fn editions(&self) -> [usize; SOURCES] {
        self.sources.each_ref().map(|editions| editions.len() - 1)
    }

    pub fn source(&self, source: usize) -> Edition {
        self.sources[source][self.editions()[source]]
    }

    /// Creates, updates or with `None` deletes a source. `relabel` also changes a label.
    pub fn put_source(&mut self, source: usize, values: Option<Values>, manager: Manager, relabel: bool) {
        let (old, second) = (self.source(source), self.agenda.now.floor());
        if values == old.values && !(relabel && values.is_some()) {
            return;
        }
        let base = if old.values.is_some() { old } else { Edition { created: second, ..Edition::default() } };
        let mut new = Edition { at: self.write(), values, ..base };
        let mut moves = relabel || old.values.is_none();
        for (key, value) in values.unwrap_or_default().into_iter().enumerate() {
            if value != old.values.unwrap_or_default()[key] {
                new.key_owners[key] = value.map(|_| manager);
                moves |= value.is_some();
            }
        }
        if moves {
            new.times[manager as usize] = Some(second);
        }
        self.agenda
            .note(format_args!("source {source} is {values:?}, by {manager:?} (rv {})", new.at.version));
        self.sources[source].push(new);
        self.events.push(Event::Source { source, edition: self.editions()[source] });
        for pod in self.pods.iter_mut().filter(|pod| pod.phase == Phase::Blocked) {
            pod.phase = Phase::Starting;
            self.agenda.soon(10..8_000, Task::Kubelet { pod: pod.number });
        }
    }

    pub fn create_app(&mut self, app: &App, template: Template) {
        let (at, second) = (self.write(), self.agenda.now.floor());
        self.apps.push(Deployment {
            created: second,
            version: at.version,
            generation: 1,
            generations: Vec::new(),
            replicas: app.replicas,
            style: app.style,
            templates: vec![(at, template.clone())],
            template,
            deploys: vec![second],
            edited: None,
            marked: None,
            sets: Vec::new(),
            revisions: Vec::new(),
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
            deployment.generations.push(at.time);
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

    fn publish(&mut self, app: usize) {
        self.events.push(Event::Deployment(Box::new(self.workload(app))));
        self.nudge(app);
    }

    pub fn template_of(&self, pod: &Pod) -> &Template {
        &self.apps[pod.app].sets[pod.set].template
    }
}
