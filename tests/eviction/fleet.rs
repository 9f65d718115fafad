//! One workload's controller and nodes, second by second, with lull's eviction run against them.

use std::time::Duration;

use lull::model::{
    Bounds, Change, Fault, NodeTime, Pod, Sequence, SourceId, SourceKind, Step, Symptom, Time, Workload,
    WorkloadKind,
};
use lull::policy::intervals::{StaleInterval, Taken};
use lull::policy::remedy::evict::{self, Eviction};
use lull::policy::staleness::{Evidence, Verdict};
use serde_json::{Value, json};

const CHANGE: Time = Time::from_seconds(1000);

fn seconds(number: u64) -> Duration {
    Duration::from_secs(number)
}

/// What is wrong with a place for a pod: a node, an ordinal's volume, or a share of the cluster's room.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    Sound,
    /// Its pod is unready, and never goes once it is deleted.
    Dead,
    /// The same, and its pod was deleted long ago.
    DeadAndDeleted,
    /// Its pod still looks ready.
    JustDied,
    /// Its pods start, and never turn ready.
    Sick,
    /// Its pods stay Pending.
    Full,
    /// Its pods are not created.
    Refused,
}

pub struct Fleet {
    workload: Workload,
    places: Vec<Place>,
    /// Each pod, with its place.
    pods: Vec<(usize, Pod)>,
    now: Time,
    /// What a pod that reads the new config does instead of turning ready.
    pub new_config: Option<Symptom>,
    pub by_name: bool,
    /// How long a pod takes to stop, and its grace period.
    pub stop: Duration,
    /// The fewest pods that have been available, and the most that have been live.
    pub least_available: usize,
    pub most_live: usize,
    /// How many ready pods lull has released or removed.
    pub risked: usize,
}

impl Fleet {
    pub fn new(kind: &str, mut spec: Value, places: &[Place]) -> Self {
        spec["replicas"] = places.len().into();
        let object = json!({"spec": spec, "status": {"desiredNumberScheduled": places.len()}});
        let mut fleet = Self {
            workload: super::decode(WorkloadKind::parse(kind).unwrap(), object).unwrap(),
            places: places.into(),
            pods: Vec::new(),
            now: Time::from_seconds(100),
            new_config: None,
            by_name: false,
            stop: seconds(5),
            least_available: usize::MAX,
            most_live: 0,
            risked: 0,
        };
        for (place, state) in places.iter().enumerate().filter(|(_, it)| **it != Place::Refused) {
            fleet.create(place);
            let (now, pod) = (fleet.now, &mut fleet.pods.last_mut().unwrap().1);
            let start = Some(NodeTime(now)).filter(|_| *state != Place::Full);
            (pod.first_start, pod.last_start) = (start, start);
            pod.ready_since = start.filter(|_| matches!(state, Place::Sound | Place::JustDied));
            pod.terminating = *state == Place::DeadAndDeleted;
            pod.deletion = pod.terminating.then(|| (now, now).into());
        }
        fleet
    }

    fn is_deployment(&self) -> bool {
        self.workload.id.kind == WorkloadKind::DEPLOYMENT
    }

    fn create(&mut self, place: usize) {
        let (name, uid) = (format!("app-{place}").into(), format!("{place} at {}", self.now).into());
        let revision = Some("a".into());
        self.pods
            .push((place, Pod { name, uid, created: self.now, revision, current: true, ..Pod::default() }));
    }

    /// What the kubelets do in one second.
    fn run_nodes(&mut self) {
        let (now, places) = (self.now, &self.places);
        let is_alive = |place: usize| matches!(places.get(place), None | Some(Place::Sound | Place::Sick));
        self.pods.retain(|(place, pod)| {
            pod.deletion
                .as_deref()
                .is_none_or(|&(_, due)| now < due || !(is_alive(*place) || pod.first_start.is_none()))
        });
        for (place, pod) in self.pods.iter_mut().filter(|(_, pod)| pod.created > CHANGE && !pod.terminating) {
            let fault = |symptom| Some(Fault { symptom, container: None });
            match (places.get(*place).unwrap_or(&Place::Sound), self.new_config) {
                (Place::Full, _) => pod.fault = fault(Symptom::Unschedulable),
                _ if !is_alive(*place) || now != pod.created + seconds(3) => {}
                (_, Some(symptom @ (Symptom::CreateContainerConfigError | Symptom::ImagePullBackOff))) => {
                    pod.fault = fault(symptom);
                }
                (state, symptom) => {
                    (pod.first_start, pod.last_start) = (Some(NodeTime(now)), Some(NodeTime(now)));
                    pod.fault =
                        symptom.or((*state == Place::Sick).then_some(Symptom::NotReady)).and_then(fault);
                    pod.ready_since = pod.last_start.filter(|_| pod.fault.is_none());
                }
            }
        }
    }

    /// A ReplicaSet replaces a pod at once, on a node that lives. It finds room for a surge unless some place is full or
    /// refused, and a pod that waits for room takes the first that is freed.
    fn run_replica_set(&mut self) {
        let is_tight = |it: &Place| matches!(it, Place::Full | Place::Refused);
        let tight = self.places.iter().position(is_tight);
        let free = |fleet: &Self| {
            let is_free = |place: &usize| {
                matches!(fleet.places.get(*place), Some(Place::Sound | Place::Sick))
                    && fleet.pods.iter().all(|(own, _)| own != place)
            };
            (0..fleet.places.len()).find(is_free)
        };
        let waiting = self
            .pods
            .iter()
            .position(|(at, pod)| self.places.get(*at).is_some_and(is_tight) && pod.created > CHANGE);
        if let Some((index, place)) = waiting.zip(free(self)) {
            self.pods.remove(index);
            self.create(place);
        }
        let owned = self.pods.iter().filter(|(_, pod)| !pod.terminating && pod.detached.is_none()).count();
        self.workload.status.pods_refused = false;
        for _ in owned..self.places.len() {
            let spare =
                self.pods.iter().map(|(place, _)| place + 1).max().unwrap_or(0).max(self.places.len());
            match free(self).or(tight).unwrap_or(spare) {
                place if self.places.get(place) == Some(&Place::Refused) => {
                    self.workload.status.pods_refused = true
                }
                place => self.create(place),
            }
        }
    }

    /// A DaemonSet or StatefulSet fills a place once its pod has gone.
    fn fill_places(&mut self) {
        for place in 0..self.places.len() {
            if self.places[place] != Place::Refused && self.pods.iter().all(|(own, _)| *own != place) {
                self.create(place);
            }
            if self.workload.spec.sequence == Sequence::Strict
                && !self.pods.iter().any(|(own, pod)| *own == place && self.is_up(pod))
            {
                return;
            }
        }
    }

    fn is_up(&self, pod: &Pod) -> bool {
        pod.is_available(Duration::ZERO, self.now)
    }

    fn verdict(&self) -> Verdict {
        let interval = StaleInterval {
            source: SourceId::new("shop", SourceKind::Secret, "db"),
            from: None,
            until: Bounds { earliest: CHANGE, latest: CHANGE, after: None, by: None },
            cached_until: None,
            immutable: false,
            needs_start: false,
            is_certain: true,
            is_blind: false,
            mounted_later: Vec::new(),
            mounted_early: Vec::new(),
            change: Change { seq: lull::model::ChangeSeq(1), ..Change::default() },
            keys: ["password".into()].into(),
            taken: Taken::AT_START,
        };
        Verdict::judge(
            self.pods.iter().map(|(_, pod)| pod.clone()).collect(),
            &[interval],
            &Evidence::default(),
        )
    }

    /// Runs until lull has long been idle. It takes every step that it can before the controller reacts to any.
    pub fn run(mut self) -> Self {
        let mut last_step = None;
        self.now = CHANGE;
        while self.now < last_step.unwrap_or(CHANGE) + self.stop + seconds(120) {
            self.now = self.now + seconds(1);
            self.run_nodes();
            if self.is_deployment() {
                self.run_replica_set()
            } else {
                self.fill_places()
            }
            while let Some(step) = self.next(last_step) {
                let pod = &mut self.pods.iter_mut().find(|(_, pod)| pod.uid == step.pod().uid).unwrap().1;
                self.risked += usize::from(pod.ready_since.is_some() && pod.detached.is_none());
                match step {
                    Step::Detach(_, from) => (pod.detached, pod.current) = (Some(from), false),
                    _ => {
                        (pod.terminating, pod.deletion) =
                            (true, Some((self.now, self.now + self.stop).into()))
                    }
                }
                last_step = Some(self.now);
            }
            let available = self.pods.iter().filter(|(_, pod)| self.is_up(pod)).count();
            self.least_available = self.least_available.min(available);
            self.most_live = self.most_live.max(self.pods.iter().filter(|(_, pod)| !pod.terminating).count());
        }
        self
    }

    fn next(&self, last_step: Option<Time>) -> Option<Step> {
        let (workload, verdict, now) = (&self.workload, &self.verdict(), self.now);
        let targets: &Vec<_> = &verdict.stale().filter(|pod| pod.detached.is_none()).collect();
        let eviction =
            Eviction { workload, verdict, targets, by_name: self.by_name, requested: None, last_step, now };
        evict::surplus(workload, verdict, now).or_else(|| eviction.next().ok())
    }

    /// How many pods still serve on the old config.
    pub fn stale(&self) -> usize {
        self.verdict().stale().filter(|pod| pod.ready_since.is_some()).count()
    }
}
