//! The kubelet: what becomes of a pod's one container, and the status that says so.

use std::collections::BTreeMap;

use lull::model::{SourceKind, Time};
use lull::protocol::Resource;
use serde_json::{Value, json};

use super::cluster::Cluster;
use super::manifest::Ref;
use super::pods::Pod;

/// What a failing container has printed, which its status quotes.
pub const OUTPUT: &str = "cannot log in with hunter2";

fn container(pod: &mut Pod) -> &mut Value {
    &mut pod.json["status"]["containerStatuses"][0]
}

impl Cluster {
    pub fn node_time(&self) -> String {
        Time(self.now.0 + self.skew * 1000).to_string()
    }

    /// The data of each source that a container would read if it started now.
    pub fn config(&self, reader: Ref) -> BTreeMap<Ref, Value> {
        let near = [SourceKind::ConfigMap, SourceKind::Secret].into_iter().flat_map(|kind| {
            let first = Ref { resource: Resource::Source(kind), name: "", ..reader };
            self.objects.range(first..).take_while(move |(id, _)| Ref { name: "", ..**id } == first)
        });
        near.filter_map(|(id, object)| Some((*id, object.get("data")?.clone()))).collect()
    }

    /// The kubelet's write of the status.
    pub fn report(&mut self, pod: &mut Pod, ready: bool) {
        if ready != pod.ready || pod.json["status"]["conditions"].is_null() {
            let status = if ready { "True" } else { "False" };
            pod.json["status"]["conditions"] =
                json!([{"type": "Ready", "status": status, "lastTransitionTime": self.node_time()}]);
        }
        (pod.ready, container(pod)["ready"]) = (ready, ready.into());
        pod.json["metadata"]["resourceVersion"] = self.next_version().to_string().into();
        pod.json["metadata"]["managedFields"][1]["time"] = self.now.to_string().into();
    }

    /// The pod turns ready. A container that was waiting starts first.
    pub fn recover(&mut self, id: Ref, pod: &mut Pod) {
        if container(pod)["state"]["running"].is_null() {
            self.start_again(id, pod);
        }
        self.report(pod, true);
    }

    fn exit(&self, pod: &mut Pod) {
        let container = container(pod);
        if let Some(started) = container["state"]["running"].get("startedAt").cloned() {
            let run = json!({"startedAt": started, "finishedAt": self.node_time(), "message": OUTPUT});
            container["lastState"] = json!({"terminated": run});
        }
    }

    fn start_again(&self, id: Ref, pod: &mut Pod) {
        pod.read = self.config(id);
        let container = container(pod);
        container["state"] = json!({"running": {"startedAt": self.node_time()}});
        container["restartCount"] = (container["restartCount"].as_u64().unwrap() + 1).into();
    }

    /// The container exits and starts again, too fast for its readiness to change.
    pub fn restart_container(&mut self, id: Ref, pod: &mut Pod) {
        self.exit(pod);
        self.start_again(id, pod);
        self.report(pod, pod.ready);
    }

    /// The container stops, and waits with this reason.
    pub fn fail(&mut self, pod: &mut Pod, reason: &str) {
        self.exit(pod);
        container(pod)["state"] = json!({"waiting": {"reason": reason, "message": OUTPUT}});
        self.report(pod, false);
    }

    /// Changes the workload's oldest or newest pod, and has its status follow. Returns the pod's name.
    pub fn edit_pod(&mut self, id: Ref, newest: bool, edit: impl FnOnce(&mut Self, &mut Pod)) -> String {
        let mut pods = self.pods.remove(&id).expect("a workload with pods");
        let pod = if newest { pods.all.last_mut() } else { pods.all.first_mut() }.expect("a pod");
        edit(self, pod);
        let name = pod.name().into();
        self.write_status(id, &pods);
        self.pods.insert(id, pods);
        name
    }
}
