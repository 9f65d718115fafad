//! Every write to a workload or a pod. Each carries a precondition, so none lands on an object that has moved on.

mod claims;
mod cron_jobs;
mod jobs;
mod mark;
mod revisions;
mod template;
mod timeout;
mod unmark;

use http::Method;
use serde_json::json;

use self::mark::mark;
use super::api::{Api, Error, JSON, JSON_PATCH, MERGE_PATCH};
use super::decode::{Decoder, Identity};
use super::reload;
use super::resources::Path;
use crate::model::{RELEASED_FROM, RELEASED_LABEL, Step, Way, WorkloadId, WorkloadKind};
use crate::protocol::{Action, Done, Failure};

pub async fn perform(
    api: &Api,
    decoder: &Decoder,
    id: &WorkloadId,
    uid: &str,
    action: &Action,
) -> Result<Done, Failure> {
    match action {
        Action::Mark { target, version, marker, hash } => {
            let written = mark(api, target, (target == id).then_some(uid), version, marker).await?;
            let generation = Identity::of(&written).map_err(Error::from)?.generation;
            return Ok(Done::Marked { generation, kept: written.contains(&**hash) });
        }
        Action::Unmark { target, version, stable } => {
            let stable = unmark::revision(api, id, uid, stable.as_deref()).await?;
            unmark::write(api, target, version, &stable).await?
        }
        Action::Merge { version, patch } => {
            let mut patch = patch.clone();
            if let Some(metadata) = template::child(&mut patch, "metadata") {
                metadata["resourceVersion"] = json!(version);
            }
            api.write(Method::PATCH, &Path::workload(id), MERGE_PATCH, &patch).await?;
        }
        Action::Pod(step) => take_step(api, id, uid, step).await?,
        Action::Reload(visits) => return reload::perform(api, decoder, id, visits).await,
        Action::CopyJob(marker) => return jobs::copy(api, id, uid, marker).await.map(Done::Copied),
        Action::ReplaceJob(record) => jobs::replace(api, id, record).await?,
        Action::DisownContainers => claims::disown(api, id).await?,
        Action::RunCronJob(run) => return cron_jobs::run(api, id, uid, run).await,
        Action::LabelRevision { known: Some(name), cause, .. } => {
            revisions::write(api, id, name, None, cause).await?
        }
        Action::LabelRevision { known: None, selector, hash, cause } => {
            revisions::label(api, id, uid, selector, hash, cause).await?
        }
        Action::RewordTimeout { version } => timeout::reword(api, id, version).await?,
        Action::ClearAnnotation { key, value } => {
            let path = format!("/metadata/annotations/{}", key.replace('/', "~1"));
            let patch =
                json!([{ "op": "test", "path": path, "value": value }, { "op": "remove", "path": path }]);
            api.write(Method::PATCH, &Path::workload(id), JSON_PATCH, &patch).await?;
        }
    }
    Ok(Done::Other)
}

async fn take_step(api: &Api, id: &WorkloadId, uid: &str, step: &Step) -> Result<(), Failure> {
    let pod = step.pod();
    let path = Path::collection("v1", "pods", Some(&id.namespace)).join(&pod.name);
    let options = json!({ "apiVersion": "v1", "kind": "DeleteOptions", "preconditions": { "uid": pod.uid } });
    let result = match step {
        Step::Detach(_, release) => {
            // One write marks the pod and hands it to the Deployment, so that no crash leaves it unowned.
            let owner = json!({ "apiVersion": "apps/v1", "kind": WorkloadKind::DEPLOYMENT, "name": id.name, "uid": uid, "controller": true });
            let patch = json!({ "metadata": {
                "uid": pod.uid,
                "resourceVersion": pod.version.map(|version| version.to_string()),
                "labels": { "pod-template-hash": null, RELEASED_LABEL: uid },
                "annotations": { RELEASED_FROM: format!("{}/{}", release.revision, release.replicas) },
                "ownerReferences": [owner],
            } });
            api.write(Method::PATCH, &path, MERGE_PATCH, &patch).await
        }
        Step::Evict(_) => {
            let metadata = json!({ "name": pod.name, "namespace": id.namespace });
            let eviction = json!({ "apiVersion": "policy/v1", "kind": "Eviction", "metadata": metadata, "deleteOptions": options });
            api.write(Method::POST, &path.join("eviction"), JSON, &eviction).await
        }
        Step::Mark(_) => {
            let Some(row) = id.kind.operated else { return Ok(()) };
            let map = if row.way == Way::LabelPod { "labels" } else { "annotations" };
            // With its version, the mark cannot land on a new pod of the same name.
            let version = pod.version.map(|version| version.to_string());
            let patch = json!({ "metadata": { "uid": pod.uid, "resourceVersion": version, map: { row.key: row.value } } });
            api.write(Method::PATCH, &path, MERGE_PATCH, &patch).await
        }
        Step::Delete(_) => api.write(Method::DELETE, &path, JSON, &options).await,
    };
    match result {
        Err(Error::Status { code: 429 | 500, message, .. })
            if message.to_lowercase().contains("disruption") =>
        {
            Err(Failure::Blocked(message.trim_end_matches('.').into()))
        }
        other => other.map(drop).map_err(Failure::from),
    }
}
