//! What a test can make happen in the cluster.

use std::time::Duration;

use lull::model::{Activity, Operation, Stage};
use lull::protocol::{Failure, Input};
use serde_json::{Value, json};

use super::cluster::Cluster;
use super::manifest::{Manifest, RELEASE, Ref, merge, template};
use super::{Fault, Kit, seconds};

impl Kit {
    /// Makes a change, and lets the controller react. What came before must have been expected by now.
    #[track_caller]
    pub(super) fn change<T>(&mut self, change: impl FnOnce(&mut Cluster) -> T) -> T {
        self.expect_nothing();
        let result = change(&mut self.cluster);
        self.deliver_changes();
        self.run();
        result
    }

    /// Creates and deletes each object in turn. The controller takes all of that in before it next runs.
    #[track_caller]
    pub fn come_and_go(&mut self, manifests: impl IntoIterator<Item = Manifest>) {
        self.expect_nothing();
        for manifest in manifests {
            let object = self.cluster.create(manifest, "kubectl");
            self.cluster.delete(object);
        }
        self.deliver_changes();
        let controller = &mut self.process.as_mut().expect("lull runs").controller;
        self.inputs.drain(..).for_each(|input| controller.handle(input, self.cluster.now));
        self.run();
    }

    /// Creates an object. A workload's pods start, and stay unready.
    #[track_caller]
    pub fn create(&mut self, manifest: Manifest) -> Ref {
        self.change(|cluster| cluster.create(manifest, "kubectl"))
    }

    /// Creates a workload whose pods are ready.
    #[track_caller]
    pub fn deploy(&mut self, manifest: Manifest) -> Ref {
        let workload = self.create(manifest);
        self.roll_out(workload);
        workload
    }

    #[track_caller]
    pub fn delete(&mut self, object: Ref) {
        self.change(|cluster| cluster.delete(object));
    }

    #[track_caller]
    pub fn set(&mut self, source: Ref, key: &str, value: &str) {
        self.set_as("kubectl", source, &[(key, value)]);
    }

    /// Sets keys of a source in one write, as the field manager `manager`.
    #[track_caller]
    pub fn set_as(&mut self, manager: &str, source: Ref, data: &[(&str, &str)]) {
        let data: Value = data.iter().map(|(key, value)| (*key, source.encode(value))).collect();
        self.change(|cluster| cluster.update(source, manager, |object| merge(&mut object["data"], data)));
    }

    /// Moves the clock and sets a key, so that lull sees the edit before it acts on a timer of that instant.
    #[track_caller]
    pub fn pass_and_set(&mut self, number: u64, source: Ref, key: &str, value: &str) {
        let end = self.now() + seconds(number);
        self.pass_to(end - Duration::from_millis(1));
        self.cluster.now = end;
        self.set(source, key, value);
    }

    /// Applies a JSON merge patch.
    #[track_caller]
    pub fn patch(&mut self, object: Ref, patch: Value) {
        self.change(|cluster| cluster.update(object, "kubectl-patch", |object| merge(object, patch)));
    }

    /// The workload's controller writes these fields of the status.
    #[track_caller]
    pub fn report_status(&mut self, workload: Ref, status: Value) {
        let edit = |object: &mut Value| merge(&mut object["status"], status);
        self.change(|cluster| cluster.write(workload, "kube-controller-manager", edit));
    }

    /// Annotates a source, a workload or a namespace. `None` takes the annotation off.
    #[track_caller]
    pub fn annotate<'a>(&mut self, object: Ref, key: &str, value: impl Into<Option<&'a str>>) {
        self.patch(object, json!({"metadata": {"annotations": {key: value.into()}}}));
    }

    /// Begins a deploy. Like any rollout, it ends at [`Self::roll_out`].
    #[track_caller]
    pub fn set_image(&mut self, workload: Ref, image: &str) {
        let edit = |it: &mut Value| template(workload, it)["spec"]["containers"][0]["image"] = image.into();
        self.change(|cluster| cluster.update(workload, "kubectl-set", edit));
    }

    /// Takes lull's marker off the pod template, as `kubectl rollout undo` does after a first restart.
    #[track_caller]
    pub fn revert(&mut self, workload: Ref) {
        self.revert_as("kubectl-rollout", workload);
    }

    /// The same, as the field manager `manager`.
    #[track_caller]
    pub fn revert_as(&mut self, manager: &str, workload: Ref) {
        let edit = |object: &mut Value| {
            let unmarked = json!({"annotations": null, "labels": {"lull.dev/config-hash": null}});
            merge(&mut template(workload, object)["metadata"], unmarked);
            let managers = object["metadata"]["managedFields"].as_array_mut().unwrap();
            managers.retain(|entry| entry["manager"] != "lull");
        };
        self.change(|cluster| cluster.update(workload, manager, edit));
    }

    /// Ends a rollout: old pods go, and new ones turn ready.
    #[track_caller]
    pub fn roll_out(&mut self, workload: Ref) {
        self.change(|cluster| cluster.roll_out(workload));
    }

    /// Deletes the workload's oldest pod. Its replacement stays unready.
    #[track_caller]
    pub fn delete_pod(&mut self, workload: Ref) {
        self.change(|cluster| {
            cluster.pods.get_mut(&workload).unwrap().all.remove(0);
            cluster.reconcile(workload);
        });
    }

    /// Restarts the container of the workload's oldest pod, which reads its config again.
    #[track_caller]
    pub fn restart_container(&mut self, workload: Ref) {
        self.change(|it| {
            it.edit_pod(workload, false, |cluster, pod| cluster.restart_container(workload, pod))
        });
    }

    /// The container of the workload's newest pod stops, and waits with this reason. Returns the pod's name.
    #[track_caller]
    pub fn fail_pod(&mut self, workload: Ref, reason: &str) -> String {
        self.change(|it| it.edit_pod(workload, true, |cluster, pod| cluster.fail(pod, reason)))
    }

    /// The workload's newest pod begins to pass or fail its readiness probe. Returns the pod's name.
    #[track_caller]
    pub fn set_ready(&mut self, workload: Ref, ready: bool) -> String {
        let edit = |cluster: &mut Cluster, pod: &mut _| {
            if ready { cluster.recover(workload, pod) } else { cluster.report(pod, false) }
        };
        self.change(|it| it.edit_pod(workload, true, edit))
    }

    /// An operator replaces the pods that lull has marked.
    #[track_caller]
    pub fn replace_marked(&mut self, owner: Ref) {
        let key = owner.kind().operated.expect("an operator's kind").key;
        self.change(|cluster| {
            let pods = &mut cluster.pods.get_mut(&owner).unwrap().all;
            pods.retain(|pod| {
                ["labels", "annotations"].iter().all(|map| pod.json["metadata"][map][key].is_null())
            });
            cluster.reconcile(owner);
        });
    }

    /// Puts the nodes' clocks ahead of the API server's by a number of seconds.
    pub fn skew_nodes(&mut self, number: i64) {
        self.cluster.skew = number;
    }

    /// From now on admission takes lull's marker out of every write.
    pub fn strip_markers(&mut self) {
        self.cluster.strips_markers = true;
    }

    /// Gives the instance's Lease exactly these annotations.
    #[track_caller]
    pub fn annotate_instance(&mut self, annotations: &[(&str, &str)]) {
        self.cluster.instance = annotations.iter().copied().collect();
        self.inputs.extend(self.process.is_some().then(|| Input::Instance(self.cluster.instance.clone())));
        self.change(|_| ());
    }

    /// Writes what `lull restart` does, and returns the request's time.
    #[track_caller]
    pub fn request_restart(&mut self, workload: Ref) -> String {
        let token = self.now().timestamp().to_string();
        let patch = json!({"metadata": {"annotations": {"lull.dev/restart": token}}});
        self.change(|cluster| cluster.update(workload, "lull-restart", |object| merge(object, patch)));
        token
    }

    /// Sets what reading a deploy owner gives, such as `Helm release shop/web`. Any other is idle.
    pub fn set_owner(&mut self, owner: &str, reading: Result<Activity, Failure>) {
        self.owners.insert(owner.into(), reading);
    }

    /// An upgrade of [`RELEASE`] begins, or goes on, at this stage.
    pub fn upgrade(&mut self, stage: Stage) {
        let (key, detail) = ("2/pending-upgrade".into(), "is pending-upgrade at revision 2".into());
        self.set_owner(RELEASE, Ok(Activity::Busy(Operation { key, started: self.now(), stage, detail })));
    }

    /// The API server turns lull's next write down.
    pub fn fail_next_write(&mut self, failure: Failure) {
        self.faults.push_back(Fault::Fail(failure));
    }

    /// The API server carries out lull's next write, and the answer is lost.
    pub fn lose_next_answer(&mut self) {
        self.faults.push_back(Fault::LoseAnswer);
    }
}
