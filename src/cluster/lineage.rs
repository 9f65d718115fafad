//! Who owns whom, between an operator's object and its pods.

use super::api::{Api, Error};
use super::decode::{self, Lineage};
use super::resources::Path;
use crate::model::Workload;

/// Each object of a resource in `apps/v1` that has an owner.
pub async fn owned(api: &Api, namespace: Option<&str>, plural: &str) -> Result<Vec<Lineage>, Error> {
    let path = Path::collection("apps/v1", plural, namespace);
    api.list(&path, true, |json| Ok(Some(decode::lineage(json)?).filter(|it| !it.owners.is_empty()))).await
}

/// The UIDs that can own an operator's object's pods: its own, and those of the workloads that it has made.
pub(super) async fn parents(api: &Api, workload: &Workload, via: &[&str]) -> Result<Vec<String>, Error> {
    let (namespace, mut uids) = (Some(&*workload.id.namespace), vec![workload.uid.to_string()]);
    for plural in via {
        let mut found = children(owned(api, namespace, plural).await?, &uids);
        if *plural == "deployments" && !found.is_empty() {
            found = children(owned(api, namespace, "replicasets").await?, &found);
        }
        uids.extend(found);
    }
    Ok(uids)
}

fn children(all: Vec<Lineage>, parents: &[String]) -> Vec<String> {
    all.into_iter().filter(|it| it.is_owned_by(parents)).map(|it| it.uid).collect()
}
