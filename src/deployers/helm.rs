//! Helm 3 and 4. A release is in flight while its highest-numbered record is `pending-*`.

use std::time::Duration;

use serde_json::Value;

use super::helm_hooks::{self, Pending};
use super::reader::{Kind, Labelled, Query, Reader, is_name, last_write, text, time};
use crate::model::{Activity, Address, Operation, SourceKind, Stage};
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
    let Some((driver, record)) = latest_record(reader, &release.name, storage).await? else {
        return Ok(Activity::Hidden);
    };
    let (status, revision) =
        (text(&record, "/metadata/labels/status"), text(&record, "/metadata/labels/version"));
    // The record's own `modifiedAt` label is carried over from the revision before.
    let created = time(&record, "/metadata/creationTimestamp").unwrap_or(reader.now);
    let written = last_write(&record).unwrap_or(created);
    let (started, stage) = match status {
        "pending-install" | "pending-upgrade" | "pending-rollback" => {
            let operation = status.trim_start_matches("pending-");
            let pending = Pending { reader, release, driver, storage, operation, since: created };
            (created, pending.stage().await?)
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
async fn latest_record(
    reader: &Reader<'_>,
    name: &str,
    storage: &str,
) -> Result<Option<(Kind, Value)>, Failure> {
    let drivers = [(SourceKind::Secret, "secrets"), (SourceKind::ConfigMap, "configmaps")];
    let is_readable = |kind| reader.scope.sources.contains(kind) && is_name(name) && is_name(storage);
    for (_, plural) in drivers.iter().filter(|(kind, _)| is_readable(kind)) {
        let (driver, labels) = (("v1", *plural), Some(format!("owner=helm,name={name}")));
        let query = Query { labels, metadata_only: true, ..Query::new(driver, Some(storage)) };
        if let Some(record) = reader.list(query).await?.into_iter().max_by_key(helm_hooks::revision) {
            return Ok(Some((driver, record)));
        }
    }
    Ok(None)
}
