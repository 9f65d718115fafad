//! Argo CD. An Application is syncing while it has an `operation`, across all its waves and hooks.

use serde_json::Value;

use super::reader::{Kind, Labelled, Query, Reader, is_name, items, last_write, text, time};
use crate::model::{Activity, DeployOwner, Operation, Stage, Time, Tool, WorkloadId, WorkloadKind};
use crate::protocol::Failure;

const APPLICATION: Kind = ("argoproj.io/v1alpha1", "applications");

pub(super) fn link(object: &impl Labelled, identity: &str) -> Option<DeployOwner> {
    // `<instance>:<group>/<Kind>:<namespace>/<name>`. Operators copy this annotation to the objects that they make, so
    // it counts only on the object that it names.
    let tracked = object.annotation("argocd.argoproj.io/tracking-id").and_then(|id| id.split_once(':'));
    let by_annotation =
        tracked.filter(|(_, rest)| rest.split_once('/').is_some_and(|(_, named)| named == identity));
    // Charts set the instance label too, so it counts only on what Argo CD has written.
    let label = object.label("argocd.argoproj.io/instance").or(object.label("app.kubernetes.io/instance"));
    let by_label = label.filter(|_| object.is_managed_by(Tool::ArgoCd));
    let instance = by_annotation.map(|(instance, _)| instance).or(by_label)?;
    let (namespace, name) =
        instance.split_once('_').map_or((None, instance), |(namespace, name)| (Some(namespace), name));
    (is_name(name) && namespace.is_none_or(is_name))
        .then(|| DeployOwner::Application { namespace: namespace.map(Into::into), name: name.into() })
}

pub(super) async fn read(
    reader: &Reader<'_>,
    namespace: Option<&str>,
    name: &str,
) -> Result<Activity, Failure> {
    let mut found = Vec::new();
    if let Some(namespace) = namespace {
        found.extend(reader.get(APPLICATION, namespace, name).await?);
    } else if reader.scope.is_global() {
        let fields = Some(format!("metadata.name={name}"));
        found = reader.list(Query { fields, ..Query::new(APPLICATION, None) }).await?;
    } else {
        for namespace in reader.scope.owner_namespaces.iter().chain(&reader.scope.namespaces) {
            found.extend(reader.get(APPLICATION, namespace, name).await?);
            if !found.is_empty() {
                break;
            }
        }
    }
    // A bare name means an Application in Argo CD's own namespace.
    let lives_with_argo = |app: &Value| {
        [text(app, "/metadata/namespace"), ""].contains(&text(app, "/status/controllerNamespace"))
    };
    found.retain(|app| namespace.is_some() || lives_with_argo(app));
    let busy = found.iter().find_map(|app| operation(app, reader.now));
    Ok(busy.map_or(if found.is_empty() { Activity::Hidden } else { Activity::Idle }, Activity::Busy))
}

fn operation(app: &Value, now: Time) -> Option<Operation> {
    let state = app.pointer("/status/operationState").unwrap_or(&Value::Null);
    let running = matches!(text(state, "/phase"), "Running" | "Terminating");
    if !running && app.get("operation").is_none_or(Value::is_null) {
        return None;
    }
    let (stage, detail) = if !running {
        (Stage::Writing, "is about to sync")
    } else if state.get("finishedAt").is_some_and(|at| !at.is_null()) {
        (Stage::Waiting { applied: applied(state) }, "is waiting to retry a sync")
    } else if tasks(state, "PostSync").any(|hook| text(hook, "/status") != "SyncFailed") {
        (Stage::Written, "is running its PostSync hooks")
    } else if waits_for_health(state) {
        (Stage::Waiting { applied: applied(state) }, "is syncing, and waits for a wave to turn healthy")
    } else {
        (Stage::Writing, "is syncing")
    };
    let started = time(state, "/startedAt").filter(|_| running).or_else(|| last_write(app)).unwrap_or(now);
    let key = format!("{}/{}", text(app, "/operation/sync/revision"), text(state, "/startedAt"));
    Some(Operation { key, started, stage, detail: detail.into() })
}

/// The hooks of this type that the attempt has begun. With no type, the resources that are not hooks.
fn tasks<'a>(state: &'a Value, hook_type: &'a str) -> impl Iterator<Item = &'a Value> {
    items(state, "/syncResult/resources").iter().filter(move |task| text(task, "/hookType") == hook_type)
}

/// The message names only the first thing that a wave waits for, which may be a hook beside an unhealthy workload.
fn waits_for_health(state: &Value) -> bool {
    let is_unhealthy = |task: &Value| {
        WorkloadKind::from_name(text(task, "/kind")).is_some()
            && text(task, "/status") == "Synced"
            && matches!(text(task, "/hookPhase"), "Running" | "Failed")
    };
    let is_before_waves = tasks(state, "PreSync").any(|hook| text(hook, "/hookPhase") == "Running");
    let says_so = text(state, "/message").starts_with("waiting for healthy state of");
    !is_before_waves && (says_so || tasks(state, "").any(is_unhealthy))
}

/// The workloads that this attempt has written already.
fn applied(state: &Value) -> Vec<WorkloadId> {
    let synced =
        items(state, "/syncResult/resources").iter().filter(|resource| text(resource, "/status") == "Synced");
    let id = |resource| {
        let kind = WorkloadKind::from_name(text(resource, "/kind"))?;
        Some(WorkloadId::new(text(resource, "/namespace"), kind, text(resource, "/name")))
    };
    synced.filter_map(id).collect()
}
