//! Every pod that a namespace has had, and how many of each workload's were ready when.

use std::{collections::BTreeSet, fmt};

use serde_json::Value;

use super::reading::{Reading, Reference, Sources, references};
use crate::{Change, Object, POD, Timestamp, items, text};

/// What the stand-in knows about one pod, living or gone. Its times are the harness's, and finer than a second.
#[derive(Clone)]
pub struct Pod {
    pub object: Object,
    pub uid: String,
    /// The name of the workload that the pod was made for, even if it has been released since. A bare pod's own.
    pub workload: String,
    /// The hash of the template that it was made from.
    pub revision: String,
    pub image: String,
    /// Its latest `metadata`.
    pub metadata: Value,
    pub created: Timestamp,
    /// The latest start of its containers.
    pub started: Option<Timestamp>,
    pub first_ready: Option<Timestamp>,
    /// When it finished, began to terminate or vanished.
    pub ended: Option<Timestamp>,
    pub gone: bool,
    pub ready: bool,
    pub restarts: u32,
    pub read: BTreeSet<Reading>,
    /// What its program has printed, if the stand-in runs one for it.
    pub output: String,
    pub exit_code: Option<i64>,
    pub(super) references: Vec<Reference>,
    pub(super) immutable_sources: Sources,
}

impl Pod {
    /// Neither finished, terminating nor gone.
    pub fn is_live(&self) -> bool {
        self.ended.is_none()
    }

    /// The value that the pod has read under this key, from whichever source.
    pub fn value(&self, key: &str) -> Option<&str> {
        self.read.iter().find(|reading| reading.key == key).map(|reading| reading.value.as_str())
    }

    fn new(pod: &Value) -> Self {
        let metadata = &pod["metadata"];
        let owner = items(&metadata["ownerReferences"]).first().unwrap_or(metadata);
        let (workload, revision) = match (text(&owner["kind"]), text(&owner["name"])) {
            ("ReplicaSet" | "ReplicationController", name) => name.rsplit_once('-').unwrap_or((name, "")),
            ("Job", name) => (name, text(&owner["uid"])),
            (_, name) => (name, text(&metadata["labels"]["controller-revision-hash"])),
        };
        Self {
            object: Object::new(POD, text(&metadata["namespace"]), text(&metadata["name"])),
            uid: text(&metadata["uid"]).to_owned(),
            workload: workload.to_owned(),
            revision: revision.to_owned(),
            image: text(&pod["spec"]["containers"][0]["image"]).to_owned(),
            metadata: Value::Null,
            created: Timestamp::now(),
            started: None,
            first_ready: None,
            ended: None,
            gone: false,
            ready: false,
            restarts: 0,
            read: BTreeSet::new(),
            output: String::new(),
            exit_code: None,
            references: references(pod),
            immutable_sources: Sources::new(),
        }
    }
}

impl fmt::Debug for Pod {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let state = match self {
            Self { ended: Some(_), .. } => "ended",
            Self { ready: true, .. } => "ready",
            Self { started: Some(_), .. } => "unready",
            _ => "waiting",
        };
        write!(f, "{:.3} {} ({state}, {})", self.created, self.object.name, self.image)?;
        self.read
            .iter()
            .take(8)
            .try_for_each(|read| write!(f, " {}:{}={:.40}", read.source, read.key, read.value))?;
        self.output.lines().try_for_each(|line| write!(f, "\n    {line}"))
    }
}

#[derive(Default)]
pub(super) struct History {
    /// In order of creation.
    pub pods: Vec<Pod>,
    /// Each change in the number of a workload's ready pods.
    ready_counts: Vec<(Timestamp, String, usize)>,
}

impl History {
    pub fn pod(&mut self, uid: &str) -> Option<&mut Pod> {
        self.pods.iter_mut().rfind(|pod| pod.uid == uid)
    }

    /// Takes in a watch event, and says whether the pod is new.
    pub fn observe(&mut self, change: Change, object: &Value) -> bool {
        let uid = text(&object["metadata"]["uid"]);
        let is_new = self.pod(uid).is_none();
        if is_new {
            self.pods.push(Pod::new(object));
        }
        let now = Timestamp::now();
        let pod = self.pod(uid).expect("it was just added");
        pod.metadata = object["metadata"].clone();
        pod.metadata["managedFields"].take();
        pod.gone = change == Change::Deleted;
        let finished = matches!(text(&object["status"]["phase"]), "Succeeded" | "Failed");
        if pod.gone || finished || pod.metadata["deletionTimestamp"].is_string() {
            pod.ended.get_or_insert(now);
        }

        let mut conditions = items(&object["status"]["conditions"]).iter();
        let ready = pod.is_live() && conditions.any(|it| it["type"] == "Ready" && it["status"] == "True");
        if std::mem::replace(&mut pod.ready, ready) != ready {
            pod.first_ready.get_or_insert(now);
            let workload = pod.workload.clone();
            let count = self.pods.iter().filter(|pod| pod.workload == workload && pod.ready).count();
            self.ready_counts.push((now, workload, count));
        }
        is_new
    }

    /// The number of ready pods at `since`, and after each later change.
    pub fn ready_counts(&self, workload: &str, since: Timestamp) -> Vec<usize> {
        let mut counts = vec![0];
        for (time, _, count) in self.ready_counts.iter().filter(|(_, name, _)| name == workload) {
            if *time <= since {
                counts.clear();
            }
            counts.push(*count);
        }
        counts
    }
}
