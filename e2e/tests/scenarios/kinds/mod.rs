//! Kinds whose controllers are not Kubernetes's own.

pub mod argo;
mod configs;
pub mod openshift;
mod operators;
mod real;
mod rollouts;

use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use lull_e2e::{api::Verb, *};

/// One pass of a controller over one object. After a conflict, the next pass starts from what is there by then.
type Reconcile = fn(&Api, &Value) -> Result<(), ApiError>;

/// A stand-in for the controller of one kind in one namespace. It runs until it is dropped.
struct StandIn(Option<(mpsc::Sender<()>, JoinHandle<()>)>);

impl StandIn {
    fn start(api: &Api, kind: Kind, reconcile: Reconcile) -> Self {
        let (api, (stop, stopped)) = (api.clone(), mpsc::channel());
        let run = move || {
            while stopped.recv_timeout(Duration::from_millis(200)) == Err(RecvTimeoutError::Timeout) {
                for object in api.list(kind, "") {
                    if let Err(error) = reconcile(&api, &object) {
                        assert!(matches!(error.code, 404 | 409 | 429), "{error}");
                    }
                }
            }
        };
        Self(Some((stop, thread::spawn(run))))
    }
}

impl Drop for StandIn {
    fn drop(&mut self) {
        let (stop, thread) = self.0.take().unwrap();
        drop(stop);
        assert!(thread.join().is_ok() || thread::panicking(), "the stand-in has failed");
    }
}

fn number(value: &Value) -> u64 {
    value.as_u64().unwrap_or_default()
}

/// The objects of a kind that `owner` controls, the oldest first.
fn owned(api: &Api, kind: Kind, owner: &Value) -> Vec<Value> {
    let mut all = api.list(kind, "");
    all.retain(|it| it["metadata"]["ownerReferences"][0]["uid"] == owner["metadata"]["uid"]);
    all.sort_by_key(|it| text(&it["metadata"]["creationTimestamp"]).to_owned());
    all
}

fn create_owned(api: &Api, owner: &Value, object: Manifest) -> Result<Value, ApiError> {
    let (name, uid) = (&owner["metadata"]["name"], &owner["metadata"]["uid"]);
    let reference = json!({"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": name, "uid": uid, "controller": true});
    let object = object.merge(json!({"metadata": {"ownerReferences": [reference]}})).0;
    api.try_request(Verb::Post, &Kind::of(&object).path(&api.namespace), &object)
}

fn scale(api: &Api, set: &Value, replicas: u64) -> Result<(), ApiError> {
    if set["spec"]["replicas"] != replicas {
        api.try_request(Verb::MergePatch, &Object::of(set).path(), &json!({"spec": {"replicas": replicas}}))?;
    }
    Ok(())
}

fn write_status(api: &Api, object: &Value, status: Value) -> Result<(), ApiError> {
    if object["status"] != status {
        let mut new = object.clone();
        new["status"] = status;
        api.try_request(Verb::Put, &format!("{}/status", Object::of(object).path()), &new)?;
    }
    Ok(())
}

/// Whether a Rollout or DeploymentConfig is well by its controller's word, and has just its pods, fresh and ready.
pub fn is_settled(t: &Scenario, workload: &Object) -> Result<(), String> {
    let (object, pods) = (t.get(workload), t.pods(workload));
    let status = &object["status"];
    let is_well = status["phase"] == "Healthy"
        || items(&status["conditions"]).iter().any(|it| it["reason"] == "NewReplicationControllerAvailable");
    let is_observed = status["observedGeneration"].to_string().trim_matches('"').parse().ok()
        == object["metadata"]["generation"].as_u64();
    let is_whole = object["spec"]["replicas"] == pods.len() && pods.iter().all(|pod| pod.ready);
    let is_settled = is_well && is_observed && is_whole && t.stale_pods(workload).is_empty();
    is_settled.then_some(()).ok_or_else(|| format!("its status: {status}; its pods: {pods:#?}"))
}

#[track_caller]
fn settle<'a>(t: &Scenario, workloads: impl IntoIterator<Item = &'a Object>) {
    for workload in workloads {
        eventually(&format!("{workload} is well, fresh and ready"), || is_settled(t, workload));
    }
}

fn uids(t: &Scenario, workload: &Object) -> Vec<String> {
    t.pods(workload).into_iter().map(|pod| pod.uid).collect()
}

fn is_ready(pod: &Value) -> bool {
    let is_up = |it: &Value| it["type"] == "Ready" && it["status"] == "True";
    pod["metadata"]["deletionTimestamp"].is_null() && items(&pod["status"]["conditions"]).iter().any(is_up)
}
