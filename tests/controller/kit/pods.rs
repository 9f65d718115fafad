//! The workload controllers. A new pod starts at once, and turns ready only when the test says so.

use std::collections::BTreeMap;

use lull::model::{Name, PodsAtWrite, Step, Time, Way};
use lull::protocol::{Failure, Resource};
use serde_json::{Value, json};

use super::cluster::Cluster;
use super::manifest::{Ref, merge};
use super::{MINUTE, seconds};

/// One workload's pods.
#[derive(Default)]
pub(super) struct Pods {
    pub all: Vec<Pod>,
    /// Every template that the workload has had. A revision is a position in this list.
    pub templates: Vec<Value>,
    pub revision: usize,
    /// The last revision that was rolled out, and one that the controller has given up.
    pub stable: usize,
    pub aborted: Option<usize>,
    /// The creation time and UID of each pod that existed, from each of these resourceVersions on.
    lists: BTreeMap<u64, Vec<(Time, Name)>>,
}

pub(super) struct Pod {
    pub json: Value,
    /// The data of each source in its namespace when its container last started.
    pub read: BTreeMap<Ref, Value>,
    pub revision: usize,
    pub ready: bool,
    detached: bool,
}

impl Pod {
    pub fn name(&self) -> &str {
        self.json["metadata"]["name"].as_str().unwrap()
    }
}

impl Pods {
    /// Whether the workload's present template made this pod.
    pub fn is_current(&self, pod: &Pod) -> bool {
        pod.revision == self.revision && !pod.detached
    }

    fn count(&self, test: impl Fn(&Pod) -> bool) -> usize {
        self.all.iter().filter(|pod| !pod.detached && test(pod)).count()
    }
}

impl Cluster {
    /// Takes a rollout as far as it goes while no new pod is ready.
    pub fn reconcile(&mut self, id: Ref) {
        self.step(id, false);
    }

    /// Takes a rollout to its end.
    pub fn roll_out(&mut self, id: Ref) {
        self.step(id, true);
    }

    fn step(&mut self, id: Ref, finish: bool) {
        if id.kind().pods.is_none() {
            // A Job or CronJob is listed in place of its pods.
            let list = (self.version(), vec![birth(&self.objects[&id])]);
            return self.pods.entry(id).or_default().lists.extend([list]);
        }
        let spec = self.objects[&id]["spec"].clone();
        let wanted = spec["replicas"].as_u64().unwrap_or(1) as usize;
        let style = spec.get("updateStrategy").unwrap_or(&spec["strategy"])["type"].as_str();
        let mut pods = self.pods.remove(&id).unwrap_or_default();
        if !pods.templates.contains(&spec["template"]) {
            pods.templates.push(spec["template"].clone());
        }
        let revision = pods.templates.iter().position(|it| *it == spec["template"]).unwrap();
        pods.revision = revision;
        pods.aborted.take_if(|aborted| *aborted != revision);
        if finish {
            (pods.stable, pods.aborted) = (revision, None);
        }

        let is_old = |pod: &Pod| pod.revision != revision && !pod.detached;
        let mut surge = 0;
        if spec["paused"] == true || pods.aborted.is_some() || style == Some("OnDelete") {
            // No pod is replaced.
        } else if finish || style == Some("Recreate") {
            pods.all.retain(|pod| !is_old(pod));
        } else if matches!(id.kind().name, "StatefulSet" | "DaemonSet") {
            // A DaemonSet replaces its unready old pods, where a StatefulSet waits for them.
            let waits = id.kind().name == "StatefulSet";
            if pods.all.iter().all(|pod| pod.ready) {
                pods.all.iter().rposition(is_old).map(|last| pods.all.remove(last));
            }
            pods.all.retain(|pod| waits || pod.ready || !is_old(pod));
        } else {
            // A canary leaves the stable pods alone, ready or not.
            let is_stable = |pod: &Pod| id.kind().name == "Rollout" && pod.revision == pods.stable;
            pods.all.retain(|pod| pod.ready || !is_old(pod) || is_stable(pod));
            surge = usize::from(pods.count(is_old) > 0);
        }
        pods.all.retain(|_| wanted > 0);
        while pods.count(|_| true) < wanted + surge {
            let pod = self.new_pod(id, &pods);
            pods.all.push(pod);
        }
        for pod in pods.all.iter_mut().filter(|pod| finish && !pod.ready) {
            self.recover(id, pod);
        }
        self.write_status(id, &pods);
        pods.lists.insert(self.version(), pods.all.iter().map(|pod| birth(&pod.json)).collect());
        self.pods.insert(id, pods);
    }

    /// A list as of an earlier resourceVersion, which the API server has for five minutes.
    pub fn pods_at(&self, id: Ref, version: u64) -> PodsAtWrite {
        let is_kept =
            self.versions.get(version as usize).is_none_or(|next| self.now < *next + seconds(5 * MINUTE));
        let list = self.pods[&id].lists.range(..=version).next_back().map(|(_, list)| list.clone());
        PodsAtWrite::new(version, is_kept.then(|| list.unwrap_or_default()))
    }

    pub fn write_status(&mut self, id: Ref, pods: &Pods) {
        let wanted = self.objects[&id]["spec"]["replicas"].as_u64().unwrap_or(1);
        let (total, updated) = (pods.count(|_| true), pods.count(|pod| pods.is_current(pod)));
        let (available, revision) = (pods.count(|pod| pod.ready), revision_name(id, pods.revision));
        let mut status = match id.kind().name {
            "DaemonSet" => json!({
                "desiredNumberScheduled": wanted,
                "currentNumberScheduled": total,
                "updatedNumberScheduled": updated,
                "numberAvailable": available,
            }),
            _ => json!({"replicas": total, "updatedReplicas": updated, "availableReplicas": available}),
        };
        match id.kind().name {
            "StatefulSet" => status["updateRevision"] = revision.into(),
            "Rollout" => status["currentPodHash"] = revision.into(),
            "DeploymentConfig" => status["latestVersion"] = (pods.revision + 1).into(),
            _ => {}
        }
        self.add_steps(id, pods, &mut status);
        status["observedGeneration"] = self.objects[&id]["metadata"]["generation"].clone();
        self.write(id, "kube-controller-manager", |object| object["status"] = status);
    }

    pub fn new_pod(&mut self, id: Ref, pods: &Pods) -> Pod {
        let (version, now) = (self.next_version(), self.now.to_string());
        let first = if id.kind().name == "StatefulSet" { 0 } else { version };
        let mut names = (first..).map(|number| format!("{}-{number}", id.name));
        let mut json = pods.templates[pods.revision].clone();
        let running = |it: &Value| json!({"name": it["name"], "restartCount": 0, "state": {"running": {"startedAt": self.node_time()}}});
        let fields = json!({
            "metadata": {
                "name": names.find(|name| pods.all.iter().all(|pod| pod.name() != name)),
                "namespace": id.namespace,
                "uid": format!("pod-{version}"),
                "creationTimestamp": now,
                "labels": {id.kind().pods.unwrap().revision_label: revision_name(id, pods.revision)},
                "managedFields": [
                    {"manager": "kube-controller-manager", "operation": "Update", "time": now, "fieldsV1": {"f:spec": {}}},
                    {"manager": "kubelet", "operation": "Update", "subresource": "status", "fieldsV1": {"f:status": {}}},
                ],
            },
            "spec": {"nodeName": "node"},
            "status": {
                "phase": "Running",
                "startTime": self.node_time(),
                "containerStatuses": Value::from_iter(json["spec"]["containers"].as_array().unwrap().iter().map(running)),
            },
        });
        merge(&mut json, fields);
        let mut pod =
            Pod { json, read: self.config(id), revision: pods.revision, ready: false, detached: false };
        self.report(&mut pod, false);
        pod
    }

    pub fn take_step(&mut self, id: Ref, step: &Step) -> Result<(), Failure> {
        let (version, uid) = (self.next_version(), self.objects[&id]["metadata"]["uid"].clone());
        let pods = &mut self.pods.get_mut(&id).ok_or(Failure::Gone)?.all;
        let index = pods.iter().position(|pod| pod.name() == &*step.pod().name).ok_or(Failure::Gone)?;
        let pod = &mut pods[index];
        pod.json["metadata"]["resourceVersion"] = version.to_string().into();
        if let Step::Detach(_, from) = step {
            let metadata = json!({
                "labels": {"pod-template-hash": null, "lull.dev/released": uid},
                "annotations": {"lull.dev/released-from": format!("{}/{}", from.revision, from.replicas)},
                "ownerReferences": [{"kind": "Deployment", "name": id.name, "uid": uid, "controller": true}],
            });
            merge(&mut pod.json["metadata"], metadata);
            pod.detached = true;
        }
        if let (Step::Mark(_), Some(row)) = (step, id.kind().operated) {
            let map = if row.way == Way::LabelPod { "labels" } else { "annotations" };
            pod.json["metadata"][map][row.key] = row.value.into();
        }
        let removed = !matches!(step, Step::Detach(..) | Step::Mark(_));
        if pod.detached {
            self.changes.push((detached_ref(id, pod), pod.json.clone(), removed));
        }
        if removed {
            pods.remove(index);
        }
        self.reconcile(id);
        Ok(())
    }

    /// The pods that lull has taken out of their ReplicaSets.
    pub fn detached_pods(&self) -> impl Iterator<Item = (Ref, &Value)> {
        let all = self.pods.iter().flat_map(|(id, pods)| pods.all.iter().map(move |pod| (*id, pod)));
        all.filter(|(_, pod)| pod.detached).map(|(id, pod)| (detached_ref(id, pod), &pod.json))
    }
}

fn birth(object: &Value) -> (Time, Name) {
    let field = |name: &str| object["metadata"][name].as_str().unwrap();
    (Time::parse(field("creationTimestamp")).unwrap(), field("uid").into())
}

fn detached_ref(owner: Ref, pod: &Pod) -> Ref {
    Ref { resource: Resource::DetachedPods, name: pod.name().to_owned().leak(), ..owner }
}

pub(super) fn revision_name(id: Ref, revision: usize) -> String {
    format!("{}-{}", id.name, revision + 1)
}
