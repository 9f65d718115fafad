//! The cause that `kubectl rollout history` shows. It goes on the revision itself: on the workload it would be drift, and
//! every later revision would inherit it.

use http::Method;
use serde_json::{Value, json};

use crate::cluster::api::{Api, Error, MERGE_PATCH};
use crate::cluster::resources::Path;
use crate::model::{CHANGE_CAUSE, WorkloadId};

pub(super) async fn label(
    api: &Api,
    id: &WorkloadId,
    uid: &str,
    selector: &str,
    hash: &str,
    cause: &str,
) -> Result<(), Error> {
    let Some(plural) = id.kind.revisions() else { return Ok(()) };
    let collection = || Path::collection(id.kind.api, plural, Some(&id.namespace));
    let marked =
        |json: &str| Ok(json.contains(hash).then(|| serde_json::from_str::<Value>(json).ok()).flatten());
    let mut revisions = api.list(&collection().with("labelSelector", selector), false, marked).await?;
    revisions.retain(|revision| revision["metadata"]["ownerReferences"][0]["uid"] == uid);
    // A deploy keeps the marker, so a second revision that has it shows that one has come since.
    let [revision] = &revisions[..] else { return Ok(()) };
    let metadata = &revision["metadata"];
    // A cause that is there was copied from the workload, and its controller would put it back.
    if let Some(name) = metadata["name"].as_str().filter(|_| metadata["annotations"][CHANGE_CAUSE].is_null())
    {
        write(api, id, name, metadata["uid"].as_str(), cause).await?;
    }
    Ok(())
}

pub(super) async fn write(
    api: &Api,
    id: &WorkloadId,
    name: &str,
    uid: Option<&str>,
    cause: &str,
) -> Result<(), Error> {
    let Some(plural) = id.kind.revisions() else { return Ok(()) };
    let mut metadata = json!({ "annotations": { CHANGE_CAUSE: cause } });
    uid.into_iter().for_each(|uid| metadata["uid"] = uid.into());
    let path = Path::collection(id.kind.api, plural, Some(&id.namespace)).join(name);
    api.write(Method::PATCH, &path, MERGE_PATCH, &json!({ "metadata": metadata })).await.map(drop)
}
