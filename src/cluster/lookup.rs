//! Reads a deploy tool's objects, in whichever version the cluster serves them.

use futures::future::BoxFuture;
use serde_json::Value;

use super::api::{Api, Error, found};
use super::resources::Path;
use crate::deployers::{Found, Lookup, Query};
use crate::protocol::Failure;

impl Lookup for Api {
    fn find(&self, query: Query) -> BoxFuture<'_, Result<Found, Failure>> {
        Box::pin(async move {
            match read_as_served(self, &query).await {
                Ok(objects) => Ok(Found::Objects(objects)),
                Err(error) if error.code() == Some(403) => Ok(Found::Forbidden(error.to_string())),
                Err(error) if matches!(error.code(), Some(400 | 404)) => Ok(Found::Nothing),
                Err(error) => Err(error.into()),
            }
        })
    }
}

/// Discovery is asked only after a 404, so an upgrade of the tool is noticed at once, and a read that works costs one request.
async fn read_as_served(api: &Api, query: &Query) -> Result<Vec<Value>, Error> {
    let key = (query.api, query.plural);
    let known = api.versions().get(&key).cloned().unwrap_or_else(|| query.api.into());
    let result = read(api, &known, query).await;
    let is_absent = result.as_ref().is_err_and(|error| error.code() == Some(404));
    let Some((group, _)) = query.api.split_once('/').filter(|_| is_absent) else { return result };
    match discover(api, group, query.plural).await?.filter(|served| *served != known) {
        Some(served) => {
            api.versions().insert(key, served.clone());
            read(api, &served, query).await
        }
        None => result,
    }
}

/// The first of a group's versions that has this resource. The API server lists the best version first.
async fn discover(api: &Api, group: &str, plural: &str) -> Result<Option<String>, Error> {
    let group = found(api.get_value(&Path::groups().join(group)).await)?.unwrap_or_default();
    for version in group["versions"].as_array().into_iter().flatten() {
        let version = version["groupVersion"].as_str().unwrap_or_default();
        let document = found(api.get_value(&Path::api(version)).await)?.unwrap_or_default();
        if document["resources"].as_array().into_iter().flatten().any(|it| it["name"] == plural) {
            return Ok(Some(version.into()));
        }
    }
    Ok(None)
}

async fn read(api: &Api, version: &str, query: &Query) -> Result<Vec<Value>, Error> {
    let path = Path::collection(version, query.plural, query.namespace.as_deref());
    if let Some(name) = &query.name {
        return Ok(vec![api.get_value(&path.join(name)).await?]);
    }
    let path = path.with_some("labelSelector", query.labels.as_deref());
    api.list_values(&path.with_some("fieldSelector", query.fields.as_deref()), query.metadata_only).await
}
