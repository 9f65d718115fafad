//! Pods.

use serde::Deserialize;

use super::decoder::Error;
use super::meta::{self, Fields, Meta};
use super::reach;
use crate::deployers::Labelled;
use crate::model::{
    Detached, Fault, Name, NodeTime, Note, Pod, RELEASED_FROM, RELEASED_LABEL, RELOAD_NOTE, Symptom, Time,
    Way, WorkloadKind,
};

#[derive(Deserialize, Default)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Wire<'a> {
    metadata: Meta<'a>,
    spec: reach::Spec,
    status: Status,
}

#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    phase: String,
    start_time: Option<String>,
    conditions: Option<Vec<Condition>>,
    container_statuses: Option<Vec<Container>>,
    init_container_statuses: Option<Vec<Container>>,
}

#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase")]
struct Condition {
    r#type: String,
    status: String,
    reason: Option<String>,
    last_transition_time: Option<String>,
}

#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase")]
struct Container {
    name: String,
    ready: bool,
    restart_count: u32,
    state: State,
    last_state: State,
}

#[derive(Deserialize, Default)]
#[serde(default)]
struct State {
    waiting: Option<Waiting>,
    running: Option<Started>,
    terminated: Option<Started>,
}

#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase")]
struct Started {
    started_at: Option<String>,
}

/// Its `message` can quote a container's output or a key's value, and is never read.
#[derive(Deserialize, Default)]
#[serde(default)]
struct Waiting {
    reason: Option<String>,
}

impl Container {
    fn fault(&self) -> Option<Fault> {
        let named = self.state.waiting.as_ref().and_then(|waiting| waiting.reason.as_deref()?.parse().ok());
        // A kubelet names the back-off only for part of it. The first restart is immediate, and any further one has had it.
        let has_backed_off = self.restart_count >= if self.state.terminated.is_some() { 1 } else { 2 };
        let symptom =
            named.unwrap_or(if has_backed_off { Symptom::CrashLoopBackOff } else { Symptom::NotReady });
        (!self.ready).then(|| Fault { symptom, container: Some(self.name.as_str().into()) })
    }

    fn starts(&self) -> impl Iterator<Item = Time> {
        let runs = [&self.state, &self.last_state]
            .into_iter()
            .flat_map(|state| [&state.running, &state.terminated])
            .flatten();
        // A container that failed to start shows the epoch.
        runs.filter_map(|run| Time::parse(run.started_at.as_deref()?))
            .filter(|start| *start > Time::default())
    }
}

/// A pod, with its controller's kind, name and UID.
#[derive(Clone)]
pub struct OwnedPod {
    pub pod: Pod,
    pub owner: Option<(String, String, String)>,
}

/// Any object's creation time and UID.
pub(crate) fn birth(json: &str) -> Result<(Time, Name), Error> {
    let meta = meta::of(json)?;
    Ok((meta.created(), meta::text(&meta.uid).into()))
}

/// `kind` is the workload's, which decides the label that names the revision. `None` is a pod that has finished.
pub fn pod(kind: WorkloadKind, json: &str) -> Result<Option<OwnedPod>, Error> {
    let Wire { metadata: meta, spec, status } = serde_json::from_str(json)?;
    if matches!(status.phase.as_str(), "Succeeded" | "Failed") && meta.label(RELEASED_LABEL).is_none() {
        return Ok(None);
    }
    let revision = kind.pods.and_then(|row| {
        row.revision_annotation
            .and_then(|key| meta.annotation(key))
            .or_else(|| meta.label(row.revision_label))
    });
    let detached = meta.label(RELEASED_LABEL).map(|_| {
        let (revision, replicas) =
            meta.annotation(RELEASED_FROM).and_then(|from| from.split_once('/')).unwrap_or_default();
        Detached { revision: revision.into(), replicas: replicas.parse().unwrap_or(0) }
    });
    let containers = || status.container_statuses.iter().chain(&status.init_container_statuses).flatten();
    let all_started = status.container_statuses.is_some()
        && containers().all(|container| container.starts().next().is_some());
    let ready = status
        .conditions
        .iter()
        .flatten()
        .find(|condition| condition.r#type == "Ready" && condition.status == "True");
    let unschedulable =
        status.conditions.iter().flatten().any(|it| it.reason.as_deref() == Some("Unschedulable"));
    let unschedulable = unschedulable.then_some(Fault { symptom: Symptom::Unschedulable, container: None });
    // Of containers that are merely unready, an init container is what the others wait for.
    let in_order = status.init_container_statuses.iter().chain(&status.container_statuses).flatten();
    let fault = in_order.filter_map(Container::fault).chain(unschedulable).min_by_key(|fault| fault.symptom);
    let restarts = containers().filter(|container| container.restart_count > 0);
    let restarted = restarts.filter_map(|it| Some((it.starts().max()?, &it.name))).max();
    let running = status.container_statuses.iter().flatten().filter(|it| it.state.running.is_some()).count();
    let pod = Pod {
        name: meta.name().into(),
        uid: meta::text(&meta.uid).into(),
        version: meta.version(),
        created: meta.created(),
        accepted: status.start_time.as_deref().and_then(Time::parse).map(NodeTime),
        first_start: containers().flat_map(Container::starts).min().map(NodeTime),
        last_start: containers().flat_map(Container::starts).max().filter(|_| all_started).map(NodeTime),
        reported: meta.managers(Fields::has_status).filter_map(|manager| manager.time(Time(i64::MAX))).max(),
        ready_since: ready.map(|ready| {
            NodeTime(ready.last_transition_time.as_deref().and_then(Time::parse).unwrap_or(meta.created()))
        }),
        fault: fault.filter(|_| ready.is_none()),
        restarted: restarted.map(|(start, name)| (name.as_str().into(), NodeTime(start))),
        terminating: meta.deletion_timestamp.is_some(),
        deletion: meta.deletion().map(Box::new),
        revision: revision.map(Into::into),
        current: false,
        detached,
        marked: kind.operated.is_some_and(|row| match row.way {
            Way::AnnotatePod => meta.annotation(row.key) == Some(row.value),
            Way::LabelPod => meta.label(row.key) == Some(row.value),
            _ => false,
        }),
        // One that cannot be read proves nothing, and says that the app may have been called at any time.
        note: meta.annotation(RELOAD_NOTE).map(|text| {
            Box::new(serde_json::from_str(text).unwrap_or(Note { at: Time(i64::MAX), ..Note::default() }))
        }),
        reach: spec.reach(meta.annotation(reach::DEFAULT_CONTAINER), running).into(),
    };
    let owner = meta.controller().map(|owner| (owner.kind.clone(), owner.name.clone(), owner.uid.clone()));
    Ok(Some(OwnedPod { pod, owner }))
}
