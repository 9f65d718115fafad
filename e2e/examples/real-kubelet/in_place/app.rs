//! A Deployment of real containers: what its pods serve, and what the audit log says that lull did to them.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Result, ensure};
use lull_e2e::audit::Request;
use lull_e2e::*;

pub const IN_PLACE: &str = "lull.dev/in-place";

/// Asks the pod at this address what config it has loaded.
pub type Ask = fn(&str) -> Result<String>;

pub struct App {
    pub workload: Object,
    cluster: Arc<Cluster>,
    ask: Ask,
    /// Those that ran when it was first ready.
    containers: BTreeSet<String>,
}

impl App {
    /// Creates it, and waits until each pod serves `first`.
    #[track_caller]
    pub fn deploy(t: &Scenario, manifest: Manifest, ask: Ask, first: &str) -> Self {
        Self::adopt(t, t.create(manifest), ask, first)
    }

    /// [`App::deploy`] for one that has been created.
    #[track_caller]
    pub fn adopt(t: &Scenario, workload: Object, ask: Ask, first: &str) -> Self {
        let app = Self { workload, cluster: t.cluster.clone(), ask, containers: BTreeSet::new() };
        app.wait_serves(first);
        // A change in the second of a container's start would leave open which came first.
        next_second();
        Self { containers: app.containers(), ..app }
    }

    pub fn pods(&self) -> Vec<Value> {
        self.cluster
            .api
            .in_namespace(&self.workload.namespace)
            .list(POD, &format!("app={}", self.workload.name))
    }

    /// The address of its first pod.
    pub fn address(&self) -> String {
        text(&self.pods()[0]["status"]["podIP"]).to_owned()
    }

    /// Succeeds if it has all its pods and no more, and each is ready and serves this.
    pub fn serves(&self, expected: &str) -> Result<()> {
        let pods = self.pods();
        for pod in &pods {
            let (name, status) = (&pod["metadata"]["name"], &pod["status"]);
            ensure!(pod["metadata"]["deletionTimestamp"].is_null(), "pod {name} is on its way out");
            let is_ready =
                items(&status["conditions"]).iter().any(|it| it["type"] == "Ready" && it["status"] == "True");
            ensure!(is_ready, "pod {name} is not ready: {status}");
            let served = (self.ask)(text(&status["podIP"]))?;
            ensure!(served == expected, "pod {name} serves {served:?}");
        }
        ensure!(
            self.cluster.api.get(&self.workload)["spec"]["replicas"] == pods.len(),
            "it has {} pods",
            pods.len()
        );
        Ok(())
    }

    #[track_caller]
    pub fn wait_serves(&self, expected: &str) {
        eventually(&format!("{} serves {expected:?}", self.workload), || self.serves(expected));
    }

    /// lull's requests through `pods/proxy`, refused ones included.
    pub fn calls(&self) -> Vec<Arc<Request>> {
        self.requests("proxy")
    }

    /// lull's requests through `pods/exec`, refused ones included.
    pub fn execs(&self) -> Vec<Arc<Request>> {
        self.requests("exec")
    }

    /// lull's writes to the pods themselves.
    pub fn pod_writes(&self) -> Vec<Arc<Request>> {
        self.requests("").into_iter().filter(|it| it.is_write()).collect()
    }

    /// The same containers still run, and lull has written nothing but its note on their pods.
    #[track_caller]
    pub fn assert_never_restarted(&self) {
        assert_eq!(self.containers(), self.containers, "the containers of {}", self.workload);
        let writes = self.workload_writes();
        assert!(writes.is_empty(), "lull has written {}: {writes:#?}", self.workload);
        for write in self.pod_writes() {
            let keys = write.body["metadata"]["annotations"].as_object().into_iter().flat_map(|it| it.keys());
            assert!(write.verb == "patch" && keys.eq(["lull.dev/reload-state"]), "{write:?}: {}", write.body);
        }
    }

    /// Every container is new, after one rollout that lull has caused.
    #[track_caller]
    pub fn assert_restarted_once(&self) {
        assert!(self.containers().is_disjoint(&self.containers), "{} has kept a container", self.workload);
        let writes = self.workload_writes();
        assert_eq!(writes.iter().filter(|it| it.succeeded()).count(), 1, "{writes:#?}");
    }

    fn containers(&self) -> BTreeSet<String> {
        let pods = self.pods();
        let statuses = pods.iter().flat_map(|pod| items(&pod["status"]["containerStatuses"]));
        statuses.map(|status| text(&status["containerID"]).to_owned()).collect()
    }

    fn workload_writes(&self) -> Vec<Arc<Request>> {
        self.cluster.audit.requests(|it| it.is_by_lull() && it.is_write() && it.is_about(&self.workload))
    }

    fn requests(&self, subresource: &str) -> Vec<Arc<Request>> {
        let prefix = format!("{}-", self.workload.name);
        self.cluster.audit.requests(|it| {
            it.is_by_lull()
                && (&*it.resource, &*it.subresource) == ("pods", subresource)
                && it.namespace == self.workload.namespace
                && it.name.starts_with(&prefix)
        })
    }
}

/// An opted-in Deployment of this image, with more for its container.
pub fn of_image(name: &str, image: &str, how: &str, container: Value) -> Manifest {
    let app = deployment(name).auto().annotate(IN_PLACE, how).image(image);
    with_container(with_pod(app, json!({"terminationGracePeriodSeconds": 1})), container)
}

pub fn with_pod(app: Manifest, spec: Value) -> Manifest {
    app.merge(json!({"spec": {"template": {"spec": spec}}}))
}

pub fn with_container(mut app: Manifest, more: Value) -> Manifest {
    let container = &mut app.template()["spec"]["containers"][0];
    *container = Manifest(container.take()).merge(more).0;
    app
}
