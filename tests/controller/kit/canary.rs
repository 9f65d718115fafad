//! What the controllers of Argo Rollouts and DeploymentConfigs do beyond a Deployment's.

use lull::model::{Template, Time};
use serde_json::{Value, json};

use super::Kit;
use super::cluster::Cluster;
use super::manifest::{Ref, merge};
use super::pods::{Pods, revision_name};

impl Cluster {
    pub fn add_steps(&self, id: Ref, pods: &Pods, status: &mut Value) {
        let (object, is_aborted) = (&self.objects[&id], pods.aborted.is_some());
        if id.kind().name == "DeploymentConfig" {
            status["conditions"] =
                json!([{"type": "Progressing", "status": if is_aborted { "False" } else { "True" }}]);
        } else if id.kind().name == "Rollout" {
            // A new template starts the steps afresh, and ends a restart wherever that has got to.
            if object["status"]["currentPodHash"] == status["currentPodHash"] {
                for field in ["pauseConditions", "currentStepIndex", "canary", "blueGreen", "restartedAt"] {
                    status[field] = object["status"][field].clone();
                }
            } else {
                status["restartedAt"] = object["spec"]["restartAt"].clone();
            }
            merge(status, json!({"stableRS": revision_name(id, pods.stable), "abort": is_aborted}));
        }
    }

    fn edit_pods(&mut self, id: Ref, edit: impl FnOnce(&mut Self, &mut Pods)) {
        let mut pods = self.pods.remove(&id).expect("a workload with pods");
        edit(self, &mut pods);
        self.write_status(id, &pods);
        self.pods.insert(id, pods);
    }

    /// Replaces a pod by a new one of the same revision.
    fn renew(&mut self, id: Ref, pods: &mut Pods, index: usize, ready: bool) {
        let current = std::mem::replace(&mut pods.revision, pods.all[index].revision);
        let mut pod = self.new_pod(id, pods);
        self.report(&mut pod, ready);
        (pods.all[index], pods.revision) = (pod, current);
    }
}

impl Kit {
    /// The controller gives up the current revision, whose pods go.
    #[track_caller]
    pub fn abort(&mut self, workload: Ref) {
        let abort = |_: &mut Cluster, pods: &mut Pods| {
            pods.aborted = Some(pods.revision);
            pods.all.retain(|pod| pod.revision != pods.revision);
        };
        self.change(|cluster| cluster.edit_pods(workload, abort));
    }

    /// The new revision becomes the stable one, and the old pods stay for their scale-down delay.
    #[track_caller]
    pub fn promote(&mut self, workload: Ref) {
        self.change(|cluster| cluster.edit_pods(workload, |_, pods| pods.stable = pods.revision));
    }

    /// Replaces the workload's oldest pod by one of the same revision.
    #[track_caller]
    pub fn renew_pod(&mut self, workload: Ref, ready: bool) {
        self.change(|cluster| {
            cluster.edit_pods(workload, |cluster, pods| cluster.renew(workload, pods, 0, ready))
        });
    }

    /// Argo's controller replaces up to `most` of the pods that are older than `restartAt`. Returns how many.
    #[track_caller]
    pub fn obey_restart_at(&mut self, rollout: Ref, most: usize) -> usize {
        self.change(|cluster| {
            let (at, all) =
                (cluster.objects[&rollout]["spec"]["restartAt"].clone(), &cluster.pods[&rollout].all);
            let time = |value: &Value| value.as_str().and_then(Time::parse);
            let is_old = |index: &usize| time(&all[*index].json["metadata"]["creationTimestamp"]) < time(&at);
            let old: Vec<_> = (0..all.len()).filter(is_old).collect();
            cluster.edit_pods(rollout, |cluster, pods| {
                old.iter().take(most).for_each(|index| cluster.renew(rollout, pods, *index, true));
            });
            if old.len() <= most {
                cluster.write(rollout, "rollouts-controller", |object| object["status"]["restartedAt"] = at);
            }
            old.len().min(most)
        })
    }

    /// Argo's controller writes the template back with these fields on its container. That makes no new revision.
    #[track_caller]
    pub fn respell(&mut self, rollout: Ref, fields: Value) {
        let respell = |template: &mut Value| merge(&mut template["spec"]["containers"][0], fields.clone());
        self.change(|cluster| {
            cluster.pods.get_mut(&rollout).unwrap().templates.iter_mut().for_each(respell);
            cluster.update(rollout, "rollouts-controller", |object| respell(&mut object["spec"]["template"]));
        });
    }

    /// What the workload's newest pod reads.
    pub(super) fn template_of_pods(&self, workload: Ref) -> Template {
        let decoder = &self.process.as_ref().expect("lull runs").decoder;
        let newest = self.cluster.pods[&workload].all.last();
        newest
            .map(|pod| decoder.pod_template(workload.kind(), &pod.json.to_string()).unwrap())
            .unwrap_or_default()
    }
}
