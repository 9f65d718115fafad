//! For `lull doctor`: pods that ask for restarts while lull cannot restart their owner, and listed kinds that the
//! cluster does not have.

use std::collections::BTreeMap;

use serde_json::Value;

use super::findings::{Finding, Grade, warnings};
use super::instance::Instance;
use super::session::Error;
use crate::cli::kinds;
use crate::cluster::api::{self, Api, allowed, found};
use crate::cluster::decode::{self, Identity, OwnerReference};
use crate::cluster::lineage;
use crate::cluster::resources::{Path, is_api_version};
use crate::model::{Annotations, CustomKind, Settings, WorkloadId, WorkloadKind, api_group, list};
use crate::policy::interest::Interest;

const CHECK: &str = "owners";

/// An annotated pod.
struct Asker {
    namespace: String,
    name: String,
    /// Its owner, that one's owner, and so on.
    chain: Vec<OwnerReference>,
}

pub async fn check(api: &Api, instance: &Instance, only: Option<&str>) -> Result<Vec<Finding>, Error> {
    let scope = &instance.settings.scope;
    let mut details = Vec::new();
    for CustomKind { api_version, kind, resource, .. } in &scope.custom_kinds {
        let fault = match discover(api, api_version, kind).await.map_err(Error::during("discover the API"))? {
            None => "the cluster does not serve; check its apiVersion, or install its operator".into(),
            Some((_, false)) => "is in no namespace, so lull leaves it alone".into(),
            Some((plural, _)) if plural != *resource => format!("has the resource {plural}, not {resource}"),
            Some(_) => continue,
        };
        details.push(format!("{instance} is set to restart {kind} of {api_version}, which {fault}"));
    }
    let namespaces: Vec<_> = match only {
        None if !scope.is_global() => scope.namespaces.iter().map(|name| Some(name.as_str())).collect(),
        only => vec![only],
    };
    let mut findings = Vec::new();
    for namespace in namespaces {
        match allowed(unreached(api, instance, namespace).await).map_err(Error::during("list pods"))? {
            Some(found) => details.extend(found),
            None => {
                let place = namespace.unwrap_or("all namespaces");
                let detail = format!("you may not list pods and their owners in {place}");
                findings.push(Finding { check: CHECK, grade: Grade::Unknown, detail });
            }
        }
    }
    findings.extend(warnings(CHECK, details.into_iter()));
    Ok(findings)
}

/// A kind's plural and whether it is namespaced, if the cluster serves it.
async fn discover(api: &Api, api_version: &str, kind: &str) -> Result<Option<(String, bool)>, api::Error> {
    if !is_api_version(api_version) {
        return Ok(None);
    }
    let document = found(api.get_value(&Path::api(api_version)).await)?.unwrap_or_default();
    let plural = |it: &Value| it["name"].as_str().filter(|name| !name.contains('/')).map(String::from);
    let mut resources =
        document["resources"].as_array().into_iter().flatten().filter(|it| it["kind"] == kind);
    Ok(resources.find_map(|it| Some((plural(it)?, it["namespaced"] == true))))
}

/// A sentence for each owner that lull cannot restart, and for each namespace's pods that have none.
async fn unreached(
    api: &Api,
    instance: &Instance,
    namespace: Option<&str>,
) -> Result<Vec<String>, api::Error> {
    let operators = kinds::operators().unwrap_or_default();
    let operator_of = |owner: &OwnerReference| {
        let mut all = operators.iter().flat_map(|(name, kinds)| kinds.iter().map(move |kind| (name, kind)));
        all.find(|(_, kind)| kind.is(&owner.api_version, &owner.kind)).map(|(name, _)| name)
    };
    let kind_of = |owner: &OwnerReference| WorkloadKind::of(&owner.api_version, &owner.kind);
    let mut groups: BTreeMap<_, (Option<OwnerReference>, Vec<String>)> = BTreeMap::new();
    for Asker { namespace, name, mut chain } in askers(api, instance, namespace).await? {
        let watched = &instance.settings.scope.workloads;
        let is_watched = |owner: &OwnerReference| kind_of(owner).is_some_and(|kind| watched.contains(&kind));
        // A known operator's StatefulSet is watched, but its pods are the operator's to replace.
        let is_reached = match chain.last() {
            Some(top) if operator_of(top).is_some() => is_watched(top),
            // A DeploymentConfig's pods belong to a ReplicationController, whose owner lull has no need to read.
            Some(top) if top.kind == "ReplicationController" => {
                watched.contains(&WorkloadKind::DEPLOYMENT_CONFIG)
            }
            Some(top) if top.kind == "Job" => true,
            _ => chain.iter().any(is_watched),
        };
        if !is_reached {
            let top = chain.pop();
            let key = (namespace, top.as_ref().map(|top| (top.kind.clone(), top.name.clone())));
            groups.entry(key).or_insert((top, Vec::new())).1.push(name);
        }
    }
    let mut details = Vec::new();
    for ((namespace, _), (top, pods)) in groups {
        let annotated = format!("annotated for restarts in {namespace}: pod {}", list(&pods));
        let Some(top) = top else {
            details.push(format!("{annotated}, with no owner to replace it; use a Deployment"));
            continue;
        };
        let OwnerReference { api_version, kind, name, .. } = &top;
        let add = "add to the chart's values:";
        let fix = match (operator_of(&top), discover(api, api_version, kind).await?) {
            (Some(operator), _) => format!("{add} operators: [{operator}]"),
            _ if kind_of(&top) == Some(WorkloadKind::ROLLOUT) => {
                format!("{add} reloader: {{isArgoRollouts: true}}")
            }
            (_, Some((plural, true))) if api_group(api_version).contains('.') => format!(
                "if its pods may be evicted one at a time, {add} customKinds: [{{apiVersion: {api_version}, \
                 kind: {kind}, resource: {plural}, restart: evict}}]"
            ),
            _ => "restart them by hand".into(),
        };
        details.push(format!("{annotated}, but {instance} cannot restart their owner, {kind} {name}; {fix}"));
    }
    Ok(details)
}

async fn askers(api: &Api, instance: &Instance, namespace: Option<&str>) -> Result<Vec<Asker>, api::Error> {
    // Only a pod's own annotations count here.
    let settings = Settings { auto_reload_all: false, ..(*instance.settings).clone() };
    let asker = |json: &str| {
        let Identity { namespace, name, .. } = Identity::of(json)?;
        let (id, template) = (
            WorkloadId::new(&*namespace, WorkloadKind::DEPLOYMENT, &*name),
            instance.decoder().pod_template(WorkloadKind::DEPLOYMENT, json)?,
        );
        let asks =
            Interest::parse(&id, &Annotations::default(), &template.annotations, &settings).is_opted_in();
        let chain = Vec::from_iter(decode::lineage(json)?.into_owner());
        Ok((asks && instance.covers(&namespace)).then_some(Asker { namespace, name, chain }))
    };
    let running = Path::collection("v1", "pods", namespace)
        .with("fieldSelector", "status.phase!=Succeeded,status.phase!=Failed");
    let mut askers = api.list(&running, true, asker).await?;
    for (kind, plural) in [("ReplicaSet", "replicasets"), ("StatefulSet", "statefulsets")] {
        if askers.iter().any(|it| it.chain.last().is_some_and(|owner| owner.kind == kind)) {
            let owned = lineage::owned(api, namespace, plural).await?.into_iter();
            let owners: BTreeMap<_, _> = owned.map(|it| (it.uid.clone(), it.into_owner())).collect();
            for Asker { chain, .. } in &mut askers {
                let next = chain.last().and_then(|owner| owners.get(&owner.uid)).cloned().flatten();
                chain.extend(next);
            }
        }
    }
    Ok(askers)
}
