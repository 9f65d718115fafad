//! Follows a pod's `ownerReferences` up to the object that people know it by.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use serde_json::Value;

use super::super::session::PARALLEL;
use crate::cluster::api::{Api, Error, allowed, found};
use crate::cluster::decode::Decoder;
use crate::cluster::decode::reader::OwnerRef;
use crate::cluster::resources::{Path, is_api_version};
use crate::model::{Key, Workload, WorkloadKind};

/// Ends a cycle. A pod, a ReplicaSet, a Deployment and two operators' objects make the longest chain in use.
const DEPTH: usize = 5;

#[derive(Clone, Debug, Default)]
pub struct Owner {
    pub reference: OwnerRef,
    /// The object itself, if it is of a kind that `kubectl rollout restart` takes.
    pub workload: Option<Arc<Workload>>,
}

/// The owners that have been read, by UID, each with its own owner. They are kept from one poll to the next.
#[derive(Default)]
pub struct Owners(BTreeMap<String, (Owner, Option<OwnerRef>)>);

impl Owner {
    /// Its kind, if that is one of lull's.
    pub fn kind(&self) -> Option<WorkloadKind> {
        let OwnerRef { api_version, kind, .. } = &self.reference;
        WorkloadKind::of(api_version, kind)
    }
}

impl Owners {
    /// Reads those of these owners, each with its namespace, that are not known yet, and then theirs.
    pub async fn learn(&mut self, api: &Api, mut wanted: Vec<(&str, OwnerRef)>) -> Result<(), Error> {
        let mut resources = BTreeMap::new();
        for _ in 0..DEPTH {
            wanted.retain(|(_, owner)| !self.0.contains_key(&owner.uid));
            wanted.sort();
            wanted.dedup();
            for (_, OwnerRef { api_version, .. }) in &wanted {
                if !resources.contains_key(api_version) && is_api_version(api_version) {
                    let document = unless_refused(api.get_value(&Path::api(api_version)).await)?;
                    resources.insert(api_version.clone(), document.unwrap_or_default());
                }
            }
            let reads = wanted.iter().map(|(namespace, owner)| {
                read(api, namespace, owner, resources.get(&owner.api_version).unwrap_or(&Value::Null))
            });
            let read: Vec<_> = stream::iter(reads).buffered(PARALLEL).try_collect().await?;
            let above = wanted
                .iter()
                .zip(&read)
                .filter_map(|((namespace, _), (_, above))| Some((*namespace, above.clone()?)));
            wanted = above.collect();
            self.0.extend(read.into_iter().map(|entry| (entry.0.reference.uid.clone(), entry)));
        }
        Ok(())
    }

    /// An owner and all above it, the nearest first.
    pub fn chain(&self, nearest: Option<&OwnerRef>) -> Vec<Owner> {
        let entry = |owner: Option<&OwnerRef>| self.0.get(&owner?.uid);
        let entries = std::iter::successors(entry(nearest), |(_, above)| entry(above.as_ref()));
        entries.take(DEPTH).map(|(owner, _)| owner.clone()).collect()
    }
}

/// An owner that is gone, hidden or served by a broken aggregated API ends its chain, and no more.
fn unless_refused<T>(result: Result<T, Error>) -> Result<Option<T>, Error> {
    match result {
        Err(error) if matches!(error.code(), Some(400 | 405 | 406 | 503)) => Ok(None),
        other => Ok(allowed(found(other))?.flatten()),
    }
}

async fn read(
    api: &Api,
    namespace: &str,
    reference: &OwnerRef,
    discovery: &Value,
) -> Result<(Owner, Option<OwnerRef>), Error> {
    let mut owner = Owner { reference: reference.clone(), workload: None };
    let resources = discovery["resources"].as_array().into_iter().flatten();
    let own = resources.filter(|it| it["kind"] == *reference.kind && it["namespaced"] == true);
    let Some(plural) = own.filter_map(|it| it["name"].as_str()).find(|name| !name.contains('/')) else {
        return Ok((owner, None));
    };
    let path = Path::collection(&reference.api_version, plural, Some(namespace)).join(&reference.name);
    let kind = owner.kind().filter(|kind| kind.revisions().is_some());
    let object = if kind.is_some() { api.get_value(&path).await } else { api.get_metadata(&path).await };
    let Some(object) = unless_refused(object)?.filter(|it| it["metadata"]["uid"] == *reference.uid) else {
        return Ok((owner, None));
    };
    let decoder = Decoder { key: Key::new(&[0; Key::LENGTH]), settings: Arc::default() };
    owner.workload =
        kind.and_then(|kind| decoder.workload(kind, &object.to_string(), api.now()).ok()).map(Arc::new);
    Ok((owner, OwnerRef::of(&object)))
}
