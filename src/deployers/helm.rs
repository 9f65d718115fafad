//! Helm 3 and 4. A release is in flight while its highest-numbered record is `pending-*`.

use std::time::Duration;

use serde_json::Value;

use super::reader::{Labelled, Query, Reader, condition, is_name, last_write, text, time};
use crate::model::{Activity, Address, Operation, SourceKind, Stage, Time, WorkloadKind};
use crate::protocol::Failure;

/// Scripts run one Helm command after another, and a restart should not fall between two of them.
const AFTER_SUCCESS: Duration = Duration::from_secs(2);
/// `--atomic` marks the upgrade failed, and only then begins the rollback.
const AFTER_FAILURE: Duration = Duration::from_secs(10);

/// Charts print the `managed-by` label themselves, so only the annotations count.
pub(super) fn link(object: &impl Labelled) -> Option<Address> {
    let name = object.annotation("meta.helm.sh/release-name").filter(|name| is_name(name))?;
    let namespace =
        object.annotation("meta.helm.sh/release-namespace").filter(|namespace| is_name(namespace))?;
    Some(Address::new(namespace, name))
}

/// `storage` is the namespace of the records, which Flux keeps apart from the release's own.
pub(super) async fn read(reader: &Reader<'_>, release: &Address, storage: &str) -> Result<Activity, Failure> {
    let Some(record) = latest_record(reader, &release.name, storage).await? else {
        return Ok(Activity::Hidden);
    };
    let (status, revision) =
        (text(&record, "/metadata/labels/status"), text(&record, "/metadata/labels/version"));
    // The record's own `modifiedAt` label is carried over from the revision before.
    let created = time(&record, "/metadata/creationTimestamp").unwrap_or(reader.now);
    let written = last_write(&record).unwrap_or(created);
    let (started, stage) = match status {
        "pending-install" | "pending-upgrade" | "pending-rollback" => {
            let hook = reader.hooks && is_running_hook(reader, &release.namespace, created).await?;
            (created, if hook { Stage::Writing } else { Stage::Opaque })
        }
        "uninstalling" => (written, Stage::Writing),
        _ => {
            let quiet_at =
                written.next_second() + if status == "failed" { AFTER_FAILURE } else { AFTER_SUCCESS };
            if quiet_at <= reader.now || written > reader.now.next_second() {
                return Ok(Activity::Idle);
            }
            (written, Stage::Ended { quiet_at })
        }
    };
    let detail = match stage {
        Stage::Ended { .. } => format!("has just ended revision {revision} as {status}"),
        _ => format!("is {status} at revision {revision}"),
    };
    Ok(Activity::Busy(Operation { key: format!("{revision}/{status}"), started, stage, detail }))
}

/// A rollback out of a stuck revision leaves that one pending for good, so only the highest counts.
async fn latest_record(reader: &Reader<'_>, name: &str, storage: &str) -> Result<Option<Value>, Failure> {
    let drivers = [(SourceKind::Secret, "secrets"), (SourceKind::ConfigMap, "configmaps")];
    let is_readable = |kind| reader.scope.sources.contains(kind) && is_name(name) && is_name(storage);
    for (_, plural) in drivers.iter().filter(|(kind, _)| is_readable(kind)) {
        let labels = Some(format!("owner=helm,name={name}"));
        let query = Query { labels, metadata_only: true, ..Query::new(("v1", plural), Some(storage)) };
        let revision = |record: &Value| text(record, "/metadata/labels/version").parse::<u64>().ok();
        if let Some(record) = reader.list(query).await?.into_iter().max_by_key(revision) {
            return Ok(Some(record));
        }
    }
    Ok(None)
}

/// Whether a hook that comes before the release's writes has been made since `since`, and has not finished.
async fn is_running_hook(reader: &Reader<'_>, namespace: &str, since: Time) -> Result<bool, Failure> {
    let recent =
        |object: &&Value| time(object, "/metadata/creationTimestamp").is_some_and(|created| created >= since);
    let comes_first = |object: &&Value| text(object, "/metadata/annotations/helm.sh~1hook").contains("pre-");
    let fields = Some("status.phase!=Succeeded,status.phase!=Failed".into());
    let pods = Query { fields, metadata_only: true, ..Query::new(("v1", "pods"), Some(namespace)) };
    let pods = reader.list(pods).await?;
    if pods.iter().filter(recent).any(|pod| comes_first(&pod)) {
        return Ok(true);
    }
    if !reader.scope.workloads.contains(&WorkloadKind::JOB) {
        // A hook Job's pods do not say that they are a hook's, so any new Job's pod is taken for one.
        let is_of_job = |pod| text(pod, "/metadata/ownerReferences/0/kind") == "Job";
        return Ok(pods.iter().filter(recent).any(is_of_job));
    }
    let ended = |job| condition(job, "Complete", "True").or(condition(job, "Failed", "True")).is_some();
    let jobs = reader.list(Query::new(("batch/v1", "jobs"), Some(namespace))).await?;
    Ok(jobs.iter().filter(recent).filter(comes_first).any(|job| !ended(job)))
}
