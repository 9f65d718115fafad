//! Running a Job again.

use http::Method;
use serde_json::{Value, json};

use super::template::put_marker;
use crate::cluster::FIELD_MANAGER;
use crate::cluster::api::{Api, Error, JSON, MERGE_PATCH, found};
use crate::cluster::resources::Path;
use crate::model::{CONFIG_HASH, JobRecord, Name, WorkloadId, limits};
use crate::policy::annotation;
use crate::protocol::{Failure, Marker};

/// The labels that the API server gives a Job, which tie it to one UID.
const GENERATED_LABELS: [&str; 4] =
    ["controller-uid", "job-name", "batch.kubernetes.io/controller-uid", "batch.kubernetes.io/job-name"];

pub(super) fn jobs(id: &WorkloadId) -> Path {
    Path::collection("batch/v1", "jobs", Some(&id.namespace))
}

pub(super) async fn read(api: &Api, id: &WorkloadId, uid: &str) -> Result<Value, Failure> {
    let object = api.get_value(&Path::workload(id)).await?;
    if object["metadata"]["uid"] == uid && object["metadata"]["deletionTimestamp"].is_null() {
        Ok(object)
    } else {
        Err(Failure::Gone)
    }
}

/// Whether a Job may still have a pod that runs. Like Kubernetes, this counts one that is suspended or has yet to start.
pub(super) fn is_active(job: &Value) -> bool {
    let ends = |it: &Value| (it["type"] == "Complete" || it["type"] == "Failed") && it["status"] == "True";
    let status = &job["status"];
    // Before Kubernetes 1.31 a Job fails while its pods are still stopping.
    !status["conditions"].as_array().is_some_and(|all| all.iter().any(ends))
        || status["terminating"].as_u64() > Some(0)
}

/// Deletes a Job. An active one stays until its pods have gone, so its absence shows that they have.
pub(super) async fn delete(api: &Api, path: &Path, uid: &str, is_active: bool) -> Result<(), Failure> {
    let policy = if is_active { "Foreground" } else { "Background" };
    let options = json!({ "apiVersion": "v1", "kind": "DeleteOptions", "propagationPolicy": policy, "preconditions": { "uid": uid } });
    found(api.write(Method::DELETE, path, JSON, &options).await)?;
    Ok(())
}

fn remove(object: &mut Value, pointer: &str, keys: &[&str]) {
    if let Some(map) = object.pointer_mut(pointer).and_then(Value::as_object_mut) {
        map.retain(|key, _| !keys.contains(&key.as_str()));
    }
}

/// A Job named `name`, from the labels, annotations and spec of `from`.
pub(super) fn job(name: &str, from: &Value, owners: &Value, marker: &Marker) -> Value {
    let metadata = &from["metadata"];
    let metadata = json!({ "name": name, "labels": metadata["labels"], "annotations": metadata["annotations"], "ownerReferences": owners });
    let mut job =
        json!({ "apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": from["spec"] });
    // A Job's template is immutable, so a deploy that tried to take lull's own marker off again would fail.
    if !matches!(marker, Marker::Annotation { key: CONFIG_HASH, .. }) {
        job.pointer_mut("/spec/template").into_iter().for_each(|template| put_marker(template, marker));
    }
    job
}

/// The Job as it is to be created again. Nothing is deleted until the API server has shown that it would take it.
pub(super) async fn copy(api: &Api, id: &WorkloadId, uid: &str, marker: &Marker) -> Result<Name, Failure> {
    let original = read(api, id, uid).await?;
    let mut copy = job(&id.name, &original, &original["metadata"]["ownerReferences"], marker);
    remove(&mut copy, "/metadata/annotations", &[annotation::APPROVED, annotation::RESTART]);
    if original["spec"]["manualSelector"] != true {
        remove(&mut copy, "/spec", &["selector"]);
        remove(&mut copy, "/metadata/labels", &GENERATED_LABELS);
        remove(&mut copy, "/spec/template/metadata/labels", &GENERATED_LABELS);
    }
    copy["metadata"]["managedFields"] = original["metadata"]["managedFields"].clone();
    let manifest = copy.to_string();
    if manifest.len() > limits::JOB_BYTES {
        return Err(Failure::Refused(format!(
            "the Job is larger than the {} bytes that the ledger keeps of one",
            limits::JOB_BYTES
        )));
    }
    match api.write(Method::POST, &jobs(id).with("dryRun", "All"), JSON, &copy).await {
        // The name is checked after admission, and the original's share of a quota is freed by its deletion.
        Err(error) if error.code() != Some(409) && !error.to_string().contains("exceeded quota") => {
            Err(error.into())
        }
        _ => Ok(manifest.into()),
    }
}

pub(super) async fn replace(api: &Api, id: &WorkloadId, record: &JobRecord) -> Result<(), Failure> {
    let path = Path::workload(id);
    let manifest = serde_json::from_str(&record.manifest).map_err(Error::from)?;
    let stopping = || Failure::Running("the old Job's pods are still stopping".into());
    match found(api.get_value(&path).await)? {
        Some(standing) if standing["metadata"]["uid"] != *record.uid => {
            return hand_back(api, &path, &standing, &manifest).await;
        }
        Some(standing) if !standing["metadata"]["deletionTimestamp"].is_null() => {
            let finalizers = standing["metadata"]["finalizers"].as_array().into_iter().flatten();
            return Err(match finalizers.filter_map(Value::as_str).find(|it| *it != "foregroundDeletion") {
                Some(finalizer) => Failure::Running(format!("the old Job has the finalizer {finalizer}")),
                None => stopping(),
            });
        }
        Some(standing) if is_active(&standing) => {
            delete(api, &path, &record.uid, true).await?;
            return Err(stopping());
        }
        Some(_) => delete(api, &path, &record.uid, false).await?,
        None if has_running_pod(api, id, &record.uid).await? => {
            // lull's own deletion keeps the Job until its pods have gone. That of kubectl or `helm uninstall` does not.
            tracing::info!(workload = %id, "someone else has deleted the Job, so it is not created again");
            return Err(Failure::Gone);
        }
        None => {}
    }
    // A 409 is the original, still held by a finalizer, or the copy from an earlier attempt; the next attempt tells.
    let created = api.write(Method::POST, &jobs(id), JSON, &manifest).await?;
    hand_back(api, &path, &serde_json::from_str(&created).map_err(Error::from)?, &manifest).await
}

async fn has_running_pod(api: &Api, id: &WorkloadId, uid: &str) -> Result<bool, Error> {
    let pods = Path::collection("v1", "pods", Some(&id.namespace))
        .with("labelSelector", &format!("batch.kubernetes.io/controller-uid={uid}"))
        .with("fieldSelector", "status.phase=Running");
    Ok(!api.list_values(&pods, true).await?.is_empty())
}

/// Whoever creates an object owns all its fields, and its deploy tool's next server-side apply would conflict with
/// lull over them. So they go back to the original's managers.
async fn hand_back(api: &Api, path: &Path, job: &Value, manifest: &Value) -> Result<(), Failure> {
    let managers = |job: &Value| job["metadata"]["managedFields"].as_array().cloned().unwrap_or_default();
    let former = managers(manifest);
    if former.is_empty() || managers(job).iter().all(|entry| entry["manager"] != FIELD_MANAGER) {
        return Ok(());
    }
    let patch = json!({ "metadata": { "uid": job["metadata"]["uid"], "managedFields": former } });
    match api.write(Method::PATCH, path, MERGE_PATCH, &patch).await.map_err(Failure::from) {
        // The Job has run. Keeping its copy for this would run it again once it is cleaned up.
        Err(Failure::Refused(error)) => {
            tracing::warn!(job = path.as_str(), %error, "the new Job's fields stay lull's, so a server-side apply may conflict");
            Ok(())
        }
        other => other.map(drop),
    }
}
