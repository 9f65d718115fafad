//! The model cluster as lull's cluster layer would present it: decoded objects out, writes with preconditions in.

use lull::model::{
    Address, Annotations, DeployOwner, Digest, Fault, Layout, ManagerTime, Name, NodeTime, PodsAtWrite, Port,
    Provenance, Reach, Reference, Route, Source, SourceAnnotations, SourceId, SourceKind, Spec, Step,
    Symptom, Template, Time, Tool, ToolWrite, Use, Via, Workload, WorkloadId, WorkloadKind,
};
use lull::protocol::{Action, Done, Failure, Inspection, Object, WatchEvent};

use crate::cluster::{Cluster, Event, Moment, Phase, Pod};
use crate::script::{Kind, Read, Reload, SOURCES};
use crate::sources::Manager;

pub const NAMESPACE: &str = "shop";
/// Every run is on a Friday.
const CLOSED_WINDOW: &str = "Mon 01:00-02:00 UTC";
pub const KEYS: [&str; 2] = ["a", "b"];
pub const SOURCE_KINDS: [SourceKind; SOURCES] = [SourceKind::Secret, SourceKind::ConfigMap];
const SOURCE_NAME: &str = "settings";
const SOURCE_PATTERN: &str = "settings.*";
const RELOAD_ANNOTATIONS: [&str; SOURCES] =
    ["secret.reloader.stakater.com/reload", "configmap.reloader.stakater.com/reload"];

/// Apps and pods are named by their numbers.
pub fn number(name: &str) -> usize {
    name.parse().expect("lull names only objects that it was shown")
}

pub fn source_id(source: usize) -> SourceId {
    SourceId::new(NAMESPACE, SOURCE_KINDS[source], SOURCE_NAME)
}

fn app_id(app: usize) -> WorkloadId {
    WorkloadId::new(NAMESPACE, WorkloadKind::DEPLOYMENT, app.to_string())
}

fn provenance(helm_wrote: Option<Time>) -> Provenance {
    Provenance {
        owners: helm_wrote.iter().map(|_| DeployOwner::Helm(Address::new(NAMESPACE, "release"))).collect(),
        last_write: helm_wrote.map(|at| ToolWrite { tool: Tool::Helm, at }),
    }
}

fn reference(kind: SourceKind, read: Read) -> Option<Reference> {
    let keys = |count: usize| KEYS[..count].iter().map(|key| Name::from(*key)).collect();
    let usage = match read {
        Read::Nothing | Read::Named => return None,
        Read::Optional => Use { all: true, ..Use::default() },
        Read::Everything => Use { all: true, required: true, ..Use::default() },
        Read::A => Use { all: false, keys: keys(1), needs: keys(1), required: true },
        Read::AAndOptionalB => Use { all: false, keys: keys(2), needs: keys(1), required: true },
    };
    Some(Reference { kind, name: SOURCE_NAME.into(), uses: vec![usage], container: "main".into() })
}

fn route(kind: SourceKind, read: Read) -> Option<Route> {
    let keys = reference(kind, read)?.uses.remove(0).keys;
    let volume = Via::Volume {
        name: kind.to_string().into(),
        container: "main".into(),
        mount_path: format!("/{kind}").into(),
    };
    let items = keys.into_iter().map(|key| (key, Name::default())).collect();
    Some(Route {
        kind,
        source: SOURCE_NAME.into(),
        items,
        via: if read.is_volume() { volume } else { Via::Env },
    })
}

fn reach(running: bool) -> Reach {
    let ports = vec![Port { container: "main".into(), name: None, number: 80 }];
    Reach { placed: true, running, containers: vec!["main".into()], ports, ..Reach::default() }
}

impl Event {
    pub fn kind(&self) -> Kind {
        match self {
            Self::Source { source, .. } => Kind::ALL[*source],
            Self::Passing { .. } => Kind::Secrets,
            Self::Deployment(_) => Kind::Deployments,
            Self::Released { .. } => Kind::DetachedPods,
        }
    }
}

impl Cluster {
    pub fn workload(&self, app: usize) -> Workload {
        let deployment = &self.apps[app];
        let template = &deployment.template;
        let base =
            template.reads.iter().fold(u64::from(template.image) + 1, |sum, read| sum * 8 + *read as u64);
        let marker = template.marker.as_ref().and_then(|marker| u64::from_str_radix(&marker[..12], 16).ok());
        let deployed = deployment.deployed;
        let named = (0..SOURCES).filter(|source| template.reads[*source] == Read::Named);
        let name = if self.patterns { SOURCE_PATTERN } else { SOURCE_NAME };
        let named = named.map(|source| (RELOAD_ANNOTATIONS[source], name));
        let window = self.window_is_closed.then_some(("lull.dev/window", CLOSED_WINDOW));
        let token = deployment.request.map(|token| token.timestamp().to_string());
        let request = token.as_deref().map(|token| ("lull.dev/restart", token));
        let in_place = self.in_place.map(|how| match how {
            Reload::Watch { .. } => "watch",
            Reload::Http { .. } => "POST :80/reload",
            Reload::Signal { .. } => "SIGHUP",
        });
        let routes = || (0..SOURCES).filter_map(|at| route(SOURCE_KINDS[at], template.reads[at])).collect();
        let others = deployment.edited.max(deployment.marked);
        Workload {
            id: app_id(app),
            uid: app.to_string().into(),
            version: deployment.version.to_string().into(),
            generation: deployment.generation,
            created: deployment.created,
            annotations: named
                .chain([("reloader.stakater.com/auto", "true")])
                .chain(window)
                .chain(self.notifies.then_some(("lull.dev/mode", "notify")))
                .chain(request)
                .chain(in_place.map(|how| ("lull.dev/in-place", how)))
                .collect::<Annotations>(),
            provenance: provenance(self.helm.then_some(deployed)),
            fragility: None,
            exemption: None,
            template: Template {
                references: (0..SOURCES)
                    .filter_map(|at| reference(SOURCE_KINDS[at], template.reads[at]))
                    .collect(),
                digest: Digest(base + (marker.unwrap_or(0) << 16)),
                layout: in_place.map(|_| Layout { routes: routes(), reach: reach(false) }.into()),
                base: Digest(base),
                markers: template.marker.iter().cloned().collect(),
                written: others.unwrap_or_default().max(deployed),
                marked: deployment.marked,
                ..Template::default()
            },
            spec: Spec {
                replicas: deployment.replicas,
                style: deployment.style,
                first_ordinal: 0,
                partition: 0,
                sequence: lull::model::Sequence::Any,
                min_ready: std::time::Duration::ZERO,
                progress_deadline: None,
                paused: false,
                selector: String::new(),
                restart_at: None,
                template_from: None,
            },
            status: deployment.status.clone(),
        }
    }

    /// Every object of a kind, as events.
    pub fn list(&self, kind: Kind) -> Vec<Event> {
        match kind {
            Kind::Secrets | Kind::ConfigMaps => {
                vec![Event::Source { source: kind as usize, edition: self.editions()[kind as usize] }]
            }
            Kind::Deployments => {
                (0..self.apps.len()).map(|app| Event::Deployment(Box::new(self.workload(app)))).collect()
            }
            Kind::DetachedPods => {
                let detached = self.pods.iter().filter(|pod| pod.detached.is_some() && pod.is_live());
                detached.map(|pod| Event::Released { pod: pod.number, gone: false }).collect()
            }
        }
    }

    pub fn decode(&self, event: Event) -> WatchEvent {
        let deleted = |name: Name, version| WatchEvent::Deleted {
            namespace: NAMESPACE.into(),
            name,
            version: Some(version),
        };
        let passing = |created: Moment| Name::from(format!("{SOURCE_NAME}-{}", created.version));
        WatchEvent::Applied(match event {
            Event::Source { source, edition } => {
                let edition = &self.sources[source][edition];
                let Some(values) = edition.visible() else {
                    return deleted(SOURCE_NAME.into(), edition.at.version);
                };
                let digest =
                    |(key, value): (&str, Option<u8>)| Some((key.into(), Digest(u64::from(value?) + 1)));
                let latest = edition.writers().filter(|(_, time)| *time == edition.written());
                let names: Vec<_> = latest
                    .map(|(manager, _)| if manager == Manager::Helm { "helm" } else { "kubectl" })
                    .collect();
                Object::Source(Box::new(Source {
                    id: source_id(source),
                    uid: Digest(edition.uid),
                    version: Some(edition.at.version),
                    created: edition.created,
                    written: ManagerTime(edition.written()),
                    writer: (!names.is_empty()).then(|| names.join(" or ").into()),
                    immutable: self.immutable,
                    data: KEYS.into_iter().zip(values).filter_map(digest).collect(),
                    annotations: SourceAnnotations::default(),
                    provenance: provenance(edition.times[Manager::Helm as usize]),
                }))
            }
            Event::Passing { created, gone: Some(version) } => return deleted(passing(created), version),
            Event::Passing { created, gone: None } => Object::Source(Box::new(Source {
                id: SourceId::new(NAMESPACE, SourceKind::Secret, passing(created)),
                uid: Digest(created.version),
                version: Some(created.version),
                created: created.time.floor(),
                written: ManagerTime(created.time.floor()),
                writer: Some("kubectl".into()),
                immutable: false,
                data: [(KEYS[0].into(), Digest(1))].into_iter().collect(),
                annotations: SourceAnnotations::default(),
                provenance: provenance(None),
            })),
            Event::Deployment(workload) => Object::Workload(workload),
            Event::Released { pod, gone: true } => {
                return deleted(pod.to_string().into(), self.pods[pod].version);
            }
            Event::Released { pod, .. } => {
                Object::DetachedPod(pod.to_string().into(), app_id(self.pods[pod].app))
            }
        })
    }

    pub fn pods_of(&self, app: usize) -> impl Iterator<Item = &Pod> {
        self.pods.iter().filter(move |pod| pod.app == app && pod.phase != Phase::Gone)
    }

    /// `known` is lull's copy of the workload, whose status helps to tell the current revision.
    pub fn inspect(&self, known: &Workload, reread: bool, as_of: &[u64]) -> Inspection {
        let app = number(&known.id.name);
        let owned = self.pods_of(app).filter(|pod| pod.is_live() && pod.detached.is_none());
        let sets: Vec<_> = owned.map(|pod| pod.set).collect();
        let at_rest = known.status.updated == known.status.total && sets.len() == known.status.total as usize;
        let only = sets.first().filter(|first| at_rest && sets.iter().all(|set| set == *first));
        let current = only.or(self.apps[app].revisions.last().filter(|_| known.status.updated > 0));
        let show = |pod: &Pod| lull::model::Pod {
            marked: false,
            name: pod.number.to_string().into(),
            uid: pod.number.to_string().into(),
            version: Some(pod.version),
            created: pod.created.time.floor(),
            accepted: None,
            first_start: pod.first.map(|start| NodeTime(self.node_time(pod, start.at.time))),
            last_start: pod.shown.or(pod.last).map(|start| NodeTime(self.node_time(pod, start.at.time))),
            ready_since: if let Phase::Ready(since) = pod.phase { Some(NodeTime(since)) } else { None },
            reported: pod.reported,
            fault: self
                .is_crash_looping(pod)
                .then(|| Fault { symptom: Symptom::CrashLoopBackOff, container: Some("main".into()) }),
            restarted: None,
            terminating: !pod.is_live(),
            deletion: None,
            revision: pod.detached.is_none().then(|| pod.set.to_string().into()),
            current: pod.detached.is_none() && current == Some(&pod.set),
            detached: pod.detached.clone(),
            note: pod.note.map(Box::new),
            reach: reach(self.is_running(pod)).into(),
        };
        let workload = reread.then(|| Box::new(self.workload(app)));
        let birth = |pod: &Pod| (pod.created.time.floor(), pod.number.to_string().into());
        let list = |version: &u64| {
            PodsAtWrite::new(
                *version,
                self.pods_as_of(app, *version).map(|pods| pods.into_iter().map(birth).collect()),
            )
        };
        let earlier_pods = as_of.iter().map(list).collect();
        Inspection {
            pods: self.pods_of(app).map(show).collect(),
            workload,
            earlier_pods,
            ..Inspection::default()
        }
    }

    /// Whether the API server would accept a write.
    pub fn admit(&self, app: usize, action: &Action) -> Result<(), Failure> {
        let holds = match action {
            Action::Mark { version, .. } => **version == self.apps[app].version.to_string(),
            Action::Pod(step) => {
                let pod = &self.pods[number(&step.pod().name)];
                if pod.phase == Phase::Gone {
                    return Err(Failure::Gone);
                }
                !matches!(step, Step::Detach(..)) || step.pod().version == Some(pod.version)
            }
            Action::Reload(visits) => {
                return visits.iter().map(|it| self.admit_visit(it)).reduce(Result::or).expect("a visit");
            }
            Action::ClearAnnotation { value, .. } => Time::parse(value) == self.apps[app].request,
            other => panic!("lull has no reason for {other:?} on a Deployment"),
        };
        if holds { Ok(()) } else { Err(Failure::Conflict) }
    }

    pub fn perform(&mut self, app: usize, action: &Action) -> Done {
        match action {
            Action::Mark { hash, .. } => {
                self.update_app(app, |deployment, second| {
                    (deployment.template.marker, deployment.marked) = (Some(hash.clone()), Some(second));
                });
                return Done::Marked { generation: self.apps[app].generation, kept: true };
            }
            Action::Pod(Step::Detach(pod, release)) => self.release_pod(number(&pod.name), release.clone()),
            Action::Pod(step) => self.delete_pod(number(&step.pod().name)),
            Action::ClearAnnotation { .. } => self.update_app(app, |deployment, _| deployment.request = None),
            _ => {}
        }
        Done::Other
    }
}
