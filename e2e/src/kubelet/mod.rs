//! A stand-in for the kubelet. It runs no app, but records what each pod would have read.
//!
//! A pod starts once its required sources and keys exist. It then turns ready, unless it read one of the values in
//! [`faults`] or its image's tag is `bad`. A pod whose `restartPolicy` is not `Always` finishes instead, and fails if
//! it is bad. If such a pod has lull's image, its command is really run.
//! The annotations below, and [`Kubelet::gate`], slow a pod down. As on a real node, an immutable source is not
//! read again while a pod that has read it remains.

pub mod faults;
mod history;
mod program;
mod reading;
mod status;

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex};
use std::time::Duration;

pub use history::Pod;
pub use reading::{Reading, data};
use serde_json::{Value, json};

use self::history::History;
use self::reading::Sources;
use self::status::{Starts, State};
use crate::api::{Task, Verb};
use crate::cluster::Server;
use crate::{Api, ApiError, Change, NODE, Object, POD, Timestamp, block_on, manifest, text};

/// A pod annotation: how long the pod takes to start and read its config, as if pulling an image. Like `1.5s`.
pub const START_AFTER: &str = "stand-in.test/start-after";
/// A pod annotation: how long the pod runs before it turns ready or, in a Job or hook, finishes.
pub const READY_AFTER: &str = "stand-in.test/ready-after";
/// A pod annotation: how long the pod is terminating. Without it a pod has no Node, and so vanishes at once.
pub const STOP_AFTER: &str = "stand-in.test/stop-after";
/// A pod annotation: the exit code of a pod that finishes.
pub const EXIT_CODE: &str = "stand-in.test/exit-code";
/// A pod annotation: how far its node's clock is ahead of the API server's. Like `10m` or `-5s`.
pub const CLOCK_SKEW: &str = "stand-in.test/clock-skew";

const NODES: [&str; 2] = ["node-1", "node-2"];

/// A step in a pod's life that a [`Gate`] can hold back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// Reading its config.
    Start,
    /// Turning ready or, in a Job or hook, finishing.
    Ready,
    /// Starting again at the end of a crash loop's back-off.
    Restart,
}

/// Holds back a workload's pods until it is dropped.
pub struct Gate {
    node: Arc<Node>,
    namespace: String,
    closed: (String, Stage),
}

impl Drop for Gate {
    fn drop(&mut self) {
        self.node.with(&self.namespace, |namespace| namespace.gates.retain(|gate| *gate != self.closed));
    }
}

/// Keeps the node's copy of a source as it was, until it is dropped.
pub struct Lag {
    node: Arc<Node>,
    source: Object,
}

impl Drop for Lag {
    fn drop(&mut self) {
        self.node
            .with(&self.source.namespace, |namespace| namespace.lagging.remove(&self.source.to_string()));
    }
}

#[derive(Default)]
struct Namespace {
    history: History,
    gates: Vec<(String, Stage)>,
    /// Copies that containers get in place of the sources.
    lagging: Sources,
    abandoned: bool,
}

struct Node {
    api: Api,
    server: Server,
    namespaces: Mutex<HashMap<String, Namespace>>,
}

pub struct Kubelet {
    node: Arc<Node>,
    _watch: Option<Task>,
}

impl Kubelet {
    pub(crate) fn start(api: Api, server: Server) -> Self {
        for name in NODES {
            api.create(manifest(NODE, name));
        }
        let node = Self::absent(api, server).node;
        let watcher = node.clone();
        let watch = node.api.watch(POD, move |change, pod| watcher.observe(change, pod));
        Self { node, _watch: Some(watch) }
    }

    /// One that does nothing and knows no pod.
    pub(crate) fn absent(api: Api, server: Server) -> Self {
        Self { node: Arc::new(Node { api, server, namespaces: Mutex::default() }), _watch: None }
    }

    /// Every pod that the namespace has had, oldest first.
    pub fn pods(&self, namespace: &str) -> Vec<Pod> {
        self.node.with(namespace, |namespace| namespace.history.pods.clone())
    }

    /// Every pod that the workload has had, oldest first. Workloads are told apart by name alone.
    pub fn pods_of(&self, workload: &Object) -> Vec<Pod> {
        self.node.with(&workload.namespace, |namespace| {
            namespace.history.pods.iter().filter(|pod| pod.workload == workload.name).cloned().collect()
        })
    }

    /// The number of the workload's ready pods at `since`, and after each later change.
    pub fn ready_counts(&self, workload: &Object, since: Timestamp) -> Vec<usize> {
        self.node.with(&workload.namespace, |namespace| namespace.history.ready_counts(&workload.name, since))
    }

    /// Those of one namespace's `pods` that have read anything else than they would read now.
    pub fn stale(&self, mut pods: Vec<Pod>) -> Vec<Pod> {
        let mut sources = Sources::new();
        pods.retain(|pod| {
            block_on(reading::fetch(&self.node.api, &pod.references, &mut sources))
                .expect("read the sources");
            pod.started.is_some() && reading::read(&pod.references, &sources).as_ref() != Ok(&pod.read)
        });
        pods
    }

    /// Keeps the workload's pods from reaching `stage` until the gate is dropped.
    pub fn gate(&self, workload: &Object, stage: Stage) -> Gate {
        let closed = (workload.name.clone(), stage);
        self.node.with(&workload.namespace, |namespace| namespace.gates.push(closed.clone()));
        Gate { node: self.node.clone(), namespace: workload.namespace.clone(), closed }
    }

    /// Gives containers the source as it is now, whatever becomes of it, as a kubelet does whose watch on it is down.
    pub fn lag_behind(&self, source: &Object) -> Lag {
        let copy = self.node.api.get(source);
        self.node.with(&source.namespace, |namespace| namespace.lagging.insert(source.to_string(), copy));
        Lag { node: self.node.clone(), source: source.clone() }
    }

    /// Restarts a running pod's containers in place, as after a crash. They read their config again.
    pub fn restart_containers(&self, pod: &Pod) {
        self.restart_unreported(pod, || ());
    }

    /// The same, but the pod's status shows nothing of it until `meanwhile` has run.
    pub fn restart_unreported(&self, pod: &Pod, meanwhile: impl FnOnce()) {
        let run = Run { node: self.node.clone(), pod: self.node.api.get(&pod.object) };
        let first = pod.started.expect("the pod has started");
        let read = block_on(run.read_again()).expect("the pod is still there");
        let latest = Timestamp::now();
        let last_run = Some((first, latest));
        let starts = Starts { latest, restarts: pod.restarts + 1, last_run, ..Starts::once(first) };
        run.record_start(read, starts);
        meanwhile();
        block_on(async { run.report(State::Running { ready: !run.is_bad()? }, starts).await })
            .expect("the pod is still there");
    }

    /// Stops working for the pods of a namespace whose test is over.
    pub(crate) fn abandon(&self, namespace: &str) {
        self.node.with(namespace, |namespace| namespace.abandoned = true);
    }
}

impl Node {
    fn with<T>(&self, namespace: &str, action: impl FnOnce(&mut Namespace) -> T) -> T {
        action(self.namespaces.lock().unwrap().entry(namespace.to_owned()).or_default())
    }

    fn observe(self: &Arc<Self>, change: Change, pod: &Value) {
        let metadata = &pod["metadata"];
        let is_new =
            self.with(text(&metadata["namespace"]), |namespace| namespace.history.observe(change, pod));
        let is_terminating = metadata["deletionGracePeriodSeconds"].as_u64().is_some_and(|grace| grace > 0);
        if change == Change::Applied && (is_new || is_terminating) {
            let run = Run { node: self.clone(), pod: pod.clone() };
            tokio::spawn(
                async move { if is_terminating { run.terminate().await } else { run.live().await } },
            );
        }
    }
}

/// The life of one pod. Each step returns `None` if the pod, or its test, has ended meanwhile.
struct Run {
    node: Arc<Node>,
    pod: Value,
}

impl Run {
    async fn live(&self) -> Option<()> {
        if self.annotation(STOP_AFTER).is_some() && self.pod["spec"]["nodeName"].is_null() {
            self.bind().await;
        }
        self.pause(START_AFTER, Stage::Start).await?;
        let read = self.read().await?;
        let starts = Starts::once(Timestamp::now());
        self.record_start(read, starts);

        let finishes = self.pod["spec"]["restartPolicy"] != "Always";
        let starts = if finishes { starts } else { self.outlast_crashes(starts).await? };
        let is_bad = self.is_bad()?;
        let is_slow = self.annotation(READY_AFTER).is_some() || self.is_gated(Stage::Ready)?;
        if is_slow {
            self.report(State::Running { ready: finishes }, starts).await?;
            self.pause(READY_AFTER, Stage::Ready).await?;
        }
        if finishes {
            let exit_code = if self.is_lull() {
                self.report(State::Running { ready: true }, starts).await?;
                self.run_lull().await?
            } else {
                self.annotation(EXIT_CODE).and_then(|code| code.parse().ok()).unwrap_or(is_bad.into())
            };
            self.with_pod(|pod| pod.exit_code = Some(exit_code))?;
            self.report(State::Finished { exit_code }, starts).await
        } else {
            self.report(State::Running { ready: !is_bad }, starts).await?;
            self.fail_later(starts).await
        }
    }

    async fn terminate(&self) -> Option<()> {
        tokio::time::sleep(self.delay(STOP_AFTER)).await;
        let options = json!({"gracePeriodSeconds": 0, "preconditions": {"uid": self.pod["metadata"]["uid"]}});
        while self.send(Verb::Delete, "", &options).await.is_err_and(|error| !matches!(error.code, 404 | 409))
        {
            self.with(|_| ())?;
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
        Some(())
    }

    async fn bind(&self) {
        // A DaemonSet's pod names its Node in an affinity.
        let affinity = self.pod["spec"]["affinity"].to_string();
        let node = NODES.into_iter().find(|node| affinity.contains(node)).unwrap_or(NODES[0]);
        let binding = json!({"metadata": {"name": self.pod["metadata"]["name"]}, "target": {"name": node}});
        // If this fails the pod is gone, which the next step finds out.
        let _ = self.send(Verb::Post, "/binding", &binding).await;
    }

    /// Reads the pod's config, waiting for whatever is missing or unusable.
    async fn read(&self) -> Option<BTreeSet<Reading>> {
        let references = reading::references(&self.pod);
        let mut reported = false;
        loop {
            let mut sources: Sources = self.with(|namespace| {
                let remaining = namespace.history.pods.iter().filter(|pod| !pod.gone);
                remaining
                    .flat_map(|pod| pod.immutable_sources.clone())
                    .chain(namespace.lagging.clone())
                    .collect()
            })?;
            if reading::fetch(&self.node.api, &references, &mut sources).await.is_ok() {
                match reading::read(&references, &sources).and_then(faults::usable) {
                    Ok(read) => {
                        reading::keep_referenced(&references, &mut sources);
                        sources.retain(|_, source| source["immutable"] == true);
                        self.with_pod(|pod| pod.immutable_sources = sources)?;
                        return Some(read);
                    }
                    Err(missing) if !reported => {
                        reported = true;
                        self.report(State::Waiting(&missing), Starts::once(Timestamp::now())).await?;
                    }
                    Err(_) => {}
                }
            }
            self.nap(Duration::from_millis(300)).await?;
        }
    }

    /// What the pod holds once its containers have restarted. Its init containers do not run again.
    async fn read_again(&self) -> Option<BTreeSet<Reading>> {
        let mut read = self.read().await?;
        read.retain(|reading| !reading.by_init_container);
        self.with_pod(|pod| read.extend(pod.read.iter().filter(|it| it.by_init_container).cloned()))?;
        Some(read)
    }

    fn record_start(&self, read: BTreeSet<Reading>, starts: Starts) {
        self.with_pod(|pod| {
            (pod.read, pod.started, pod.restarts) = (read, Some(starts.latest), starts.restarts);
        });
    }

    fn is_bad(&self) -> Option<bool> {
        Some(self.has_read(faults::NEVER_READY)? || self.with_pod(|pod| pod.image.ends_with(":bad"))?)
    }

    async fn report(&self, state: State<'_>, starts: Starts) -> Option<()> {
        let skew = self.annotation(CLOCK_SKEW).map(|text| text.parse().expect("a duration like -5s"));
        let patch = || status::patch(&self.pod, &state, starts, skew.unwrap_or_default());
        while let Err(error) = self.send(Verb::MergePatch, "/status", &patch()).await {
            if error.code == 404 {
                return None;
            }
            self.nap(Duration::from_millis(300)).await?;
        }
        Some(())
    }

    async fn pause(&self, annotation: &str, stage: Stage) -> Option<()> {
        self.nap(self.delay(annotation)).await?;
        self.pass(stage).await
    }

    async fn pass(&self, stage: Stage) -> Option<()> {
        while self.is_gated(stage)? {
            self.nap(Duration::from_millis(50)).await?;
        }
        Some(())
    }

    async fn nap(&self, time: Duration) -> Option<()> {
        if !time.is_zero() {
            tokio::time::sleep(time).await;
        }
        self.with_pod(|pod| pod.is_live())?.then_some(())
    }

    async fn send(&self, verb: Verb, subresource: &str, body: &Value) -> Result<Value, ApiError> {
        let metadata = &self.pod["metadata"];
        let pod = Object::new(POD, text(&metadata["namespace"]), text(&metadata["name"]));
        self.node.api.as_manager("kubelet").send(verb, &format!("{}{subresource}", pod.path()), body).await
    }

    fn is_gated(&self, stage: Stage) -> Option<bool> {
        let workload = self.with_pod(|pod| pod.workload.clone())?;
        self.with(|namespace| namespace.gates.contains(&(workload, stage)))
    }

    fn annotation(&self, key: &str) -> Option<&str> {
        self.pod["metadata"]["annotations"][key].as_str()
    }

    fn delay(&self, annotation: &str) -> Duration {
        let parse = |text: &str| text.parse::<kube::core::Duration>().expect("a duration like 1.5s").into();
        self.annotation(annotation).map(parse).unwrap_or_default()
    }

    fn with<T>(&self, action: impl FnOnce(&mut Namespace) -> T) -> Option<T> {
        let name = text(&self.pod["metadata"]["namespace"]);
        self.node.with(name, |namespace| (!namespace.abandoned).then(|| action(namespace)))
    }

    fn with_pod<T>(&self, action: impl FnOnce(&mut Pod) -> T) -> Option<T> {
        self.with(|namespace| namespace.history.pod(text(&self.pod["metadata"]["uid"])).map(action))?
    }
}
