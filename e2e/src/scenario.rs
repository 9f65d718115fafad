//! One test's share of a cluster, and the questions that it asks about pods, writes and Events.

use std::{
    ops::Deref,
    sync::{
        Arc, Mutex,
        atomic::{AtomicUsize, Ordering},
    },
};

use serde_json::Value;

use crate::{audit::Request, cluster::Loan, kubelet::Gate, *};

const SENTINEL: &str = "sentinel";

/// A namespace for the test's objects and another for lull's state. It is also an [`Api`] for the first.
///
/// If the test fails, dropping it prints the pods, writes and Events of its namespaces.
pub struct Scenario {
    pub cluster: Arc<Cluster>,
    pub state_namespace: String,
    api: Api,
    namespaces: Mutex<Vec<String>>,
    scope: Scope,
    loan: Option<Loan>,
}

/// An Event about a workload.
#[derive(Clone, Debug)]
pub struct Event {
    /// `Normal` or `Warning`.
    pub severity: String,
    pub reason: String,
    pub message: String,
    pub object: Value,
}

impl Deref for Scenario {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.api
    }
}

impl Scenario {
    /// On the shared cluster.
    #[expect(clippy::new_without_default, reason = "starting a cluster is no default value")]
    pub fn new() -> Self {
        Self::on(Cluster::shared())
    }

    /// With a lull of this scope. A cluster-wide one would disturb other tests, so it borrows a whole cluster. The next
    /// test gets that cluster too: change nothing outside the test's namespaces.
    pub fn in_scope(scope: Scope) -> Self {
        let loan = (scope == Scope::ClusterWide).then(Loan::take);
        let mut scenario = Self::on(loan.as_ref().map_or_else(Cluster::shared, |loan| loan.cluster.clone()));
        (scenario.scope, scenario.loan) = (scope, loan);
        scenario
    }

    /// On a cluster of its own: for a test that breaks the control plane, or changes more than its namespaces.
    pub fn private() -> Self {
        Self::on(Cluster::private(ClusterOptions::default()))
    }

    /// [`Scenario::private`], with a lull of this scope.
    pub fn private_in_scope(scope: Scope) -> Self {
        let mut scenario = Self::private();
        scenario.scope = scope;
        scenario
    }

    pub fn on(cluster: Arc<Cluster>) -> Self {
        static NEXT: AtomicUsize = AtomicUsize::new(1);
        Self::named(cluster, &format!("t{}", NEXT.fetch_add(1, Ordering::Relaxed)))
    }

    /// With a namespace of this name.
    pub fn named(cluster: Arc<Cluster>, namespace: &str) -> Self {
        let state_namespace = format!("{namespace}-lull");
        for name in [namespace, &state_namespace] {
            cluster.api.create(manifest(NAMESPACE, name));
        }
        let api = cluster.api.in_namespace(namespace);
        let namespaces = Mutex::new(vec![namespace.to_owned()]);
        Self { cluster, state_namespace, api, namespaces, scope: Scope::Namespaced, loan: None }
    }

    /// Creates a further namespace, and returns a client for it. A later [`Scenario::lull`] watches it too.
    pub fn add_namespace(&self, suffix: &str) -> Api {
        let name = self.create(manifest(NAMESPACE, &format!("{}-{suffix}", self.namespace))).name;
        self.namespaces.lock().unwrap().push(name.clone());
        self.in_namespace(&name)
    }

    /// A lull of the scenario's [`Scope`], with `--debounce=500ms` and JSON logs.
    pub fn lull(&self) -> LullBuilder {
        let namespaces = self.namespaces();
        let namespaces: Vec<_> = namespaces.iter().map(String::as_str).collect();
        let lull = LullBuilder::new(&self.cluster, &self.state_namespace);
        match self.scope {
            Scope::Namespaced => lull.namespaces(&namespaces),
            Scope::ClusterWide => lull,
        }
    }

    pub fn helm(&self, version: HelmVersion) -> Helm {
        Helm::new(&self.cluster, version, &self.namespace)
    }

    /// Runs kubectl in the test's namespace, and returns its standard output.
    #[track_caller]
    pub fn kubectl(&self, args: &[&str]) -> String {
        let mut kubectl = self.cluster.command(tools::KUBECTL.path());
        process::run(kubectl.args(["--namespace", &self.namespace]).args(args)).expect("kubectl")
    }

    /// Creates a workload, and waits until its pods are ready.
    #[track_caller]
    pub fn deploy(&self, workload: impl Into<Value>) -> Object {
        let workload = self.create(workload);
        self.wait_ready(&workload);
        workload
    }

    /// The workload's live pods, oldest first.
    pub fn pods(&self, workload: &Object) -> Vec<Pod> {
        self.all_pods(workload).into_iter().filter(Pod::is_live).collect()
    }

    /// Every pod that the workload has had, oldest first.
    pub fn all_pods(&self, workload: &Object) -> Vec<Pod> {
        self.cluster.kubelet.pods_of(workload)
    }

    /// The live pods that have read anything else than they would read now.
    pub fn stale_pods(&self, workload: &Object) -> Vec<Pod> {
        self.cluster.kubelet.stale(self.pods(workload))
    }

    /// How often the workload's new pods have come from another template than the pod before, whoever caused it.
    pub fn rollouts(&self, workload: &Object) -> usize {
        self.all_pods(workload).windows(2).filter(|pair| pair[0].revision != pair[1].revision).count()
    }

    /// The fewest ready pods that the workload has had at any moment since then.
    pub fn min_ready(&self, workload: &Object, since: Timestamp) -> usize {
        self.cluster.kubelet.ready_counts(workload, since).into_iter().min().unwrap_or_default()
    }

    /// Keeps the workload's pods from reaching `stage` until the gate is dropped.
    pub fn gate(&self, workload: &Object, stage: Stage) -> Gate {
        self.cluster.kubelet.gate(workload, stage)
    }

    /// Waits until the workload has all its pods, ready and of its current template, and no others.
    #[track_caller]
    pub fn wait_ready(&self, workload: &Object) -> Vec<Pod> {
        eventually(&format!("{workload} is ready"), || self.rolled_out(workload))
    }

    /// Like [`Scenario::wait_ready`], and every pod has read today's config.
    #[track_caller]
    pub fn wait_fresh(&self, workload: &Object) -> Vec<Pod> {
        eventually(&format!("{workload} is fresh and ready"), || {
            let fresh = |pods: Vec<Pod>| match self.cluster.kubelet.stale(pods.clone()) {
                stale if stale.is_empty() => Ok(pods),
                stale => Err(format!("stale pods: {stale:#?}")),
            };
            fresh(self.rolled_out(workload)?)
        })
    }

    fn rolled_out(&self, workload: &Object) -> Result<Vec<Pod>, String> {
        let all_ready = || {
            let pods = self.pods(workload);
            if pods.iter().all(|pod| pod.ready) { Ok(pods) } else { Err(format!("its pods: {pods:#?}")) }
        };
        // The stand-in's records cost no request, so they are asked first.
        all_ready()?;
        let object = self.find(workload).ok_or("it does not exist")?;
        let (spec, status) = (&object["spec"], &object["status"]);
        let (wanted, counts) = match workload.kind.name {
            "DaemonSet" => {
                (&status["desiredNumberScheduled"], ["updatedNumberScheduled", "numberReady"].as_slice())
            }
            "Deployment" | "StatefulSet" => {
                (&spec["replicas"], ["updatedReplicas", "readyReplicas"].as_slice())
            }
            _ => (&spec["replicas"], [].as_slice()),
        };
        let number = |value: &Value| value.as_u64().unwrap_or_default();
        let is_observed =
            counts.is_empty() || status["observedGeneration"] == object["metadata"]["generation"];
        let pods = all_ready()?;
        let is_complete = counts.iter().all(|count| number(&status[count]) == number(wanted));
        if is_observed && is_complete && pods.len() as u64 == number(wanted) {
            Ok(pods)
        } else {
            Err(format!("its status: {status}; its pods: {pods:#?}"))
        }
    }

    /// Returns once lull has dealt with all that happened before the call: the way to show that it did nothing.
    ///
    /// It changes the config of a sentinel Deployment and waits for that rollout, which goes through the same
    /// watches and the same debounce. It says nothing about a restart that a longer hold keeps back.
    #[track_caller]
    pub fn barrier(&self) {
        self.barrier_with(|sentinel| sentinel.auto());
    }

    /// [`Scenario::barrier`] for a lull that needs other labels, annotations or another namespace to act.
    /// `adapt` is applied to the sentinel and to its sources.
    #[track_caller]
    pub fn barrier_with(&self, adapt: impl Fn(Manifest) -> Manifest) {
        let write =
            |kind| self.apply(adapt(source(kind, SENTINEL, &[("n", &fastrand::u64(..).to_string())])));
        // However often a test needs a barrier, the sentinel must not look like a restart loop: each is a new one.
        let [secret, config_map] = [SECRET, CONFIG_MAP].map(write);
        let name = format!("{SENTINEL}-{:04x}", fastrand::u16(..));
        let sentinel = self.deploy(adapt(deployment(&name).env_from(&secret).env_from(&config_map)));
        for kind in [SECRET, CONFIG_MAP] {
            write(kind);
        }
        self.wait_fresh(&sentinel);
        self.delete(&sentinel);
    }

    /// Every logged request in the test's namespaces, by anyone.
    pub fn requests(&self) -> Vec<Arc<Request>> {
        let namespaces = self.namespaces();
        self.cluster.audit.requests(|request| namespaces.contains(&request.namespace))
    }

    /// lull's writes to workloads and pods in the test's namespaces, failed ones included, the sentinel's not.
    /// The cause that lull puts on a revision after a restart replaces no pod, and is left out.
    pub fn writes(&self) -> Vec<Arc<Request>> {
        self.all_writes().into_iter().filter(|write| !write.is_revision_cause()).collect()
    }

    /// [`Scenario::writes`], with the causes on revisions.
    pub fn all_writes(&self) -> Vec<Arc<Request>> {
        let mut writes = self.requests();
        writes.retain(|it| it.is_by_lull() && it.is_workload_write() && !it.name.starts_with(SENTINEL));
        writes
    }

    /// lull's successful writes to one object.
    pub fn writes_to(&self, object: &Object) -> Vec<Arc<Request>> {
        self.writes().into_iter().filter(|write| write.is_about(object) && write.succeeded()).collect()
    }

    /// Waits for lull's `nth` successful write to the object, counting from 1.
    #[track_caller]
    pub fn wait_write(&self, object: &Object, nth: usize) -> Arc<Request> {
        eventually(&format!("lull has written {object} {nth} times"), || {
            self.writes_to(object).get(nth - 1).cloned()
        })
    }

    /// lull has written the workload exactly this often, and its pods show just as many rollouts.
    #[track_caller]
    pub fn assert_restarts(&self, workload: &Object, expected: usize) {
        let writes = self.writes_to(workload).into_iter().filter(|write| write.subresource != "status");
        let actual = (writes.count(), self.rollouts(workload));
        assert_eq!(actual, (expected, expected), "lull's writes to {workload}, and its rollouts");
    }

    /// lull has not even tried to write a workload or a pod.
    #[track_caller]
    pub fn assert_no_writes(&self) {
        let writes = self.all_writes();
        assert!(writes.is_empty(), "lull should have written nothing: {writes:#?}");
    }

    /// The Events about an object, except those of Kubernetes's own controllers, oldest first.
    pub fn events(&self, object: &Object) -> Vec<Event> {
        let mut events = self.events_in(&object.namespace, &format!("involvedObject.name={}", object.name));
        events.retain(|event| event.object["involvedObject"]["kind"] == object.kind.name);
        events
    }

    pub fn events_with_reason(&self, object: &Object, reason: &str) -> Vec<Event> {
        self.events(object).into_iter().filter(|event| event.reason == reason).collect()
    }

    /// Waits for the first Event about the object with this reason.
    #[track_caller]
    pub fn wait_event(&self, object: &Object, reason: &str) -> Event {
        eventually(&format!("{object} has an Event {reason}"), || {
            self.events_with_reason(object, reason).into_iter().next()
        })
    }

    fn events_in(&self, namespace: &str, fields: &str) -> Vec<Event> {
        let path = format!("{}?fieldSelector={fields}", EVENT.path(namespace));
        // This also runs while a failed test unwinds, when the API server may be down.
        let list = self.try_request(api::Verb::Get, &path, &Value::Null);
        assert!(list.is_ok() || std::thread::panicking(), "list Events: {list:?}");
        let mut events = items(&list.unwrap_or_default()["items"]).to_vec();
        events.retain(|event| event["metadata"]["managedFields"][0]["manager"] != "kube-controller-manager");
        events.sort_by_key(|event| text(&event["metadata"]["resourceVersion"]).parse::<u64>().ok());
        let event = |object: Value| Event {
            severity: text(&object["type"]).to_owned(),
            reason: text(&object["reason"]).to_owned(),
            message: text(&object["message"]).to_owned(),
            object,
        };
        events.into_iter().map(event).collect()
    }

    fn namespaces(&self) -> Vec<String> {
        self.namespaces.lock().unwrap().clone()
    }
}

impl Drop for Scenario {
    fn drop(&mut self) {
        // Deleting a namespace costs hundreds of requests. What is left behind just lies still.
        for namespace in self.namespaces() {
            self.cluster.kubelet.abandon(&namespace);
            if std::thread::panicking() {
                eprintln!("--- the pods of {namespace}\n{:#?}", self.cluster.kubelet.pods(&namespace));
                for Event { reason, message, object, .. } in self.events_in(&namespace, "") {
                    eprintln!("Event on {}: {reason}: {message}", object["involvedObject"]["name"]);
                }
            }
        }
        if std::thread::panicking() {
            let writes: Vec<_> = self.requests().into_iter().filter(|request| request.is_write()).collect();
            eprintln!("--- the latest writes\n{:#?}", &writes[writes.len().saturating_sub(100)..]);
        } else if let Some(loan) = self.loan.take() {
            loan.give_back(&[self.namespaces(), vec![self.state_namespace.clone()]].concat());
        }
    }
}
