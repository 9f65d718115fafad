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
    let message = text(state, "/message");
    let (stage, detail) = if !running {
        (Stage::Writing, "is about to sync")
    } else if state.get("finishedAt").is_some_and(|at| !at.is_null()) {
        (Stage::Waiting { applied: applied(state) }, "is waiting to retry a sync")
    } else if message.starts_with("waiting for healthy state of") && !is_running_hook(state) {
        (Stage::Waiting { applied: applied(state) }, "is syncing, and waits for a wave to turn healthy")
    } else {
        (Stage::Writing, "is syncing")
    };
    let started = time(state, "/startedAt").filter(|_| running).or_else(|| last_write(app)).unwrap_or(now);
    let key = format!("{}/{}", text(app, "/operation/sync/revision"), text(state, "/startedAt"));
    Some(Operation { key, started, stage, detail: detail.into() })
}

fn is_running_hook(state: &Value) -> bool {
    let mut resources = items(state, "/syncResult/resources").iter();
    resources
        .any(|resource| text(resource, "/hookType") == "PreSync" && text(resource, "/hookPhase") == "Running")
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
