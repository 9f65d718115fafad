//! Reads a workload's pods, and tells which of them its present template made.

use std::sync::Arc;

use serde_json::Value;

use super::api::{Api, Error};
use super::decode::{self, Decoder, OwnedPod};
use super::lineage;
use super::pod_feed::PodFeed;
use super::resources::Path;
use super::shared_pod_list::SharedPodList;
use crate::model::{
    Annotations, CurrentRevision, Name, Parent, Pod, PodsAtWrite, PodsRow, Template, Time, Workload,
    WorkloadId,
};
use crate::protocol::{Inspection, Object, Resource};

/// Where the pods come from, if not from a list of their own.
pub enum Shortcut {
    Shared(Arc<SharedPodList>),
    Feed(Arc<PodFeed>),
}

/// With `reread`, that object is read last, so that its resourceVersion is as young as it can be.
pub async fn inspect(
    api: &Api,
    decoder: &Decoder,
    workload: &Workload,
    reread: Option<&WorkloadId>,
    as_of: &[u64],
    shortcut: Option<Shortcut>,
) -> Result<Inspection, Error> {
    let namespace = async {
        if decoder.settings.scope.is_global() {
            return Ok((None, None));
        }
        namespace(api, decoder, &workload.id.namespace).await
    };
    let pods = async {
        if workload.template.from_pods {
            return survey(api, decoder, workload).await.map(|(pods, template)| (pods, Some(template)));
        }
        let picked = match shortcut {
            Some(Shortcut::Shared(shared)) => pick(workload, shared.pods(api).await?),
            Some(Shortcut::Feed(feed)) => {
                let found = feed.read(api, &selected(workload, "v1", "pods"), workload.id.kind).await?;
                Some(with_revisions(api, workload, found).await?)
            }
            None => None,
        };
        Ok((if let Some(pods) = picked { pods } else { pods(api, workload).await? }, None))
    };
    let earlier = futures::future::try_join_all(as_of.iter().map(|version| pods_at(api, workload, *version)));
    let ((pods, template), (namespace, namespace_refused), earlier_pods) =
        futures::try_join!(pods, namespace, earlier)?;
    let workload = match reread {
        Some(id) => {
            Some(Box::new(decoder.workload(id.kind, &api.get(&Path::workload(id)).await?, api.now())?))
        }
        None => None,
    };
    Ok(Inspection { pods, template, workload, namespace, namespace_refused, earlier_pods })
}

/// A Namespace's annotations, or else the words with which the API server has refused them.
pub async fn namespace(
    api: &Api,
    decoder: &Decoder,
    name: &str,
) -> Result<(Option<Annotations>, Option<String>), Error> {
    match api.get(&Path::of(Resource::Namespaces, None).join(name)).await {
        Ok(json) => Ok(match decoder.object(Resource::Namespaces, &json, api.now())? {
            Some(Object::Namespace(_, annotations)) => (Some(annotations), None),
            _ => (None, None),
        }),
        Err(error) if error.code() == Some(403) => Ok((None, Some(error.to_string()))),
        Err(error) => Err(error),
    }
}

/// The workload's pods that have not finished. Jobs and CronJobs are judged without any.
pub async fn pods(api: &Api, workload: &Workload) -> Result<Vec<Pod>, Error> {
    let kind = workload.id.kind;
    if kind.pods.is_none() || workload.spec.selector.is_empty() {
        return Ok(Vec::new());
    }
    let found =
        api.list(&selected(workload, "v1", "pods"), false, |json| Ok(decode::pod(kind, json)?)).await?;
    with_revisions(api, workload, found).await
}

/// The workload's own among the pods that its selector has found.
async fn with_revisions(api: &Api, workload: &Workload, found: Vec<OwnedPod>) -> Result<Vec<Pod>, Error> {
    let Some(row) = workload.id.kind.pods else { return Ok(Vec::new()) };
    let mut revisions = Revisions { owned: Vec::new(), current: workload.status.revision.clone() };
    if let CurrentRevision::Latest(plural) = row.current_revision
        && !found.is_empty()
    {
        revisions = match only_revision(workload, &found) {
            Some(revision) => Revisions { owned: Vec::new(), current: Some(revision) },
            None => read_revisions(api, workload, &row, plural).await?,
        };
    }
    Ok(own_pods(workload, found, &revisions))
}

/// The pods of a workload that holds no template, and what they read between them.
pub async fn survey(
    api: &Api,
    decoder: &Decoder,
    workload: &Workload,
) -> Result<(Vec<Pod>, Template), Error> {
    let (kind, revision) = (workload.id.kind, &workload.status.revision);
    let parents = lineage::parents(api, workload, kind.operated.map_or(&[], |row| row.habits.via)).await?;
    let own = |json: &str| {
        let is_child = decode::lineage(json)?.is_owned_by(&parents);
        let found = decode::pod(kind, json)?.filter(|found| is_child || belongs(workload, found, &[]));
        let Some(OwnedPod { pod, .. }) = found else { return Ok(None) };
        let current = revision.is_none() || pod.revision == *revision;
        Ok(Some((Pod { current, ..pod }, decoder.pod_template(kind, json)?)))
    };
    let (pods, templates): (Vec<_>, Vec<_>) =
        api.list(&selected(workload, "v1", "pods"), false, own).await?.into_iter().unzip();
    // An operator may make several sorts of pod, of which only some have the annotations.
    let annotated = pods.iter().zip(&templates).filter(|(_, template)| !template.annotations.is_empty());
    let newest = annotated.max_by_key(|(pod, _)| (pod.current, pod.created));
    let annotations = newest.map(|(_, template)| template.annotations.clone()).unwrap_or_default();
    let mut all = Template { annotations, references: Vec::new(), ..workload.template.clone() };
    templates.iter().for_each(|template| all.read_also(&template.references));
    Ok((pods, all))
}

/// The pods that existed as of a resourceVersion. A Job or CronJob is judged by its own creation, so it is listed itself.
async fn pods_at(api: &Api, workload: &Workload, version: u64) -> Result<PodsAtWrite, Error> {
    let WorkloadId { namespace, kind, name } = &workload.id;
    let path = match kind.pods {
        Some(_) => selected(workload, "v1", "pods"),
        None => Path::collection(kind.api, kind.plural, Some(namespace))
            .with("fieldSelector", &format!("metadata.name={name}")),
    };
    Ok(PodsAtWrite::new(version, births_as_of(api, &path, version).await?))
}

/// The creation time and UID of each object in a list as of a resourceVersion. `None` if the API server has compacted
/// that version, or cannot serve old ones. A tie then stays undecided.
pub async fn births_as_of(api: &Api, path: &Path, version: u64) -> Result<Option<Vec<(Time, Name)>>, Error> {
    match api.list_as_of(path, Some(version), true, |json| Ok(Some(decode::birth(json)?))).await {
        Err(error) if error.code().is_some_and(|code| code != 429) => Ok(None),
        other => other.map(Some),
    }
}

/// A workload's pods out of many workloads', if it is at rest and so needs no further request.
fn pick(workload: &Workload, all: &[OwnedPod]) -> Option<Vec<Pod>> {
    let found: Vec<_> = all.iter().filter(|found| belongs(workload, found, &[])).cloned().collect();
    let current = match workload.id.kind.pods?.current_revision {
        CurrentRevision::Status(_) => workload.status.revision.clone(),
        CurrentRevision::Latest(_) => Some(only_revision(workload, &found)?),
    };
    Some(own_pods(workload, found, &Revisions { owned: Vec::new(), current }))
}

fn own_pods(workload: &Workload, found: Vec<OwnedPod>, revisions: &Revisions) -> Vec<Pod> {
    // A controller that is not Kubernetes's own may name no revision at all. Then every pod counts as current.
    let names_none =
        workload.id.kind.pods.is_some_and(|row| !row.exact_status) && revisions.current.is_none();
    let own = found.into_iter().filter(|found| belongs(workload, found, &revisions.owned));
    let current = |pod: &Pod| {
        pod.detached.is_none()
            && (names_none || (pod.revision.is_some() && pod.revision == revisions.current))
    };
    own.map(|OwnedPod { pod, .. }| Pod { current: current(&pod), ..pod }).collect()
}

fn selected(workload: &Workload, api: &str, plural: &str) -> Path {
    Path::collection(api, plural, Some(&workload.id.namespace)).with("labelSelector", &workload.spec.selector)
}

/// Selectors may overlap, so a pod must also lead back to the workload. `owned` holds the UIDs of its ReplicaSets.
fn belongs(workload: &Workload, found: &OwnedPod, owned: &[String]) -> bool {
    let (kind, name, uid) = found.owner.as_ref().map_or(("", "", ""), |(kind, name, uid)| (kind, name, uid));
    let revision = found.pod.revision.as_deref();
    let own_set = || {
        name.strip_prefix(&*workload.id.name).and_then(|rest| rest.strip_prefix('-')) == revision
            && revision.is_some()
    };
    uid == &*workload.uid
        || match workload.id.kind.pods.map(|row| row.parent) {
            Some(Parent::ReplicaSet) => {
                kind == "ReplicaSet" && (own_set() || owned.iter().any(|own| own == uid))
            }
            Some(Parent::Revision) => revision
                .and_then(|revision| revision.rsplit_once('-'))
                .is_some_and(|(own, _)| own == &*workload.id.name),
            Some(Parent::Workload) | None => false,
        }
}

/// The current revision of a workload at rest, which saves a request: all its pods are up to date, and agree.
fn only_revision(workload: &Workload, found: &[OwnedPod]) -> Option<Name> {
    let live: Vec<_> =
        found.iter().filter(|found| !found.pod.terminating && found.pod.detached.is_none()).collect();
    let revision = live.first()?.pod.revision.clone()?;
    let status = &workload.status;
    let at_rest = status.updated == status.total && live.len() == status.total as usize;
    (at_rest
        && live
            .iter()
            .all(|found| found.pod.revision.as_ref() == Some(&revision) && belongs(workload, found, &[])))
    .then_some(revision)
}

struct Revisions {
    owned: Vec<String>,
    current: Option<Name>,
}

async fn read_revisions(
    api: &Api,
    workload: &Workload,
    row: &PodsRow,
    plural: &str,
) -> Result<Revisions, Error> {
    // A ReplicaSet has its number in an annotation, and a ControllerRevision in its body.
    let metadata_only = row.parent == Parent::ReplicaSet;
    let mut sets = api.list_values(&selected(workload, "apps/v1", plural), metadata_only).await?;
    let is_own = |owner: &Value| owner["uid"] == *workload.uid;
    sets.retain(|set| {
        set["metadata"]["ownerReferences"].as_array().is_some_and(|owners| owners.iter().any(is_own))
    });
    let number = |set: &&Value| {
        set["revision"].as_i64().or_else(|| {
            set["metadata"]["annotations"]["deployment.kubernetes.io/revision"].as_str()?.parse().ok()
        })
    };
    // Under Recreate, or while paused, a new template has no ReplicaSet yet, and the latest is an old one.
    // A DaemonSet's revision is there at once, while its count leaves out a new pod that surges beside an old one.
    let is_made = row.parent != Parent::ReplicaSet || workload.status.updated > 0;
    let latest = sets.iter().max_by_key(number).filter(|_| is_made);
    Ok(Revisions {
        current: latest
            .and_then(|set| set["metadata"]["labels"][row.revision_label].as_str())
            .map(Into::into),
        owned: sets.iter().filter_map(|set| set["metadata"]["uid"].as_str().map(Into::into)).collect(),
    })
}
