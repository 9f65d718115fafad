//! Writes and deletes ConfigStatus objects. A workload's usual name goes to the first instance that wants it, and
//! any other takes a spare one.

use std::time::Duration;

use http::Method;
use serde_json::{Value, json};

use super::api::{Api, Error, JSON, found};
use super::decode;
use super::heartbeat::{self, Reading};
use super::location::{INSTANCE_LABEL, NAMESPACE_LABEL, StateLocation};
use super::resources::{Path, api_version};
use crate::model::{ConfigStatus, Name, WorkloadId};
use crate::protocol::{Resource, StatusWrite, StatusWritten};

/// An instance whose heartbeat is this old has been removed, for all that anyone can tell.
const ABANDONED: Duration = Duration::from_secs(120);

/// The instance that has written a ConfigStatus.
pub fn author(object: &Value) -> Option<StateLocation> {
    let label = |key| object["metadata"]["labels"][key].as_str().map(String::from);
    Some(StateLocation { namespace: label(NAMESPACE_LABEL)?, instance: label(INSTANCE_LABEL)? })
}

pub async fn perform(api: &Api, own: &StateLocation, write: &StatusWrite) -> Result<StatusWritten, Error> {
    let all = Path::of(Resource::Statuses, Some(&write.workload().namespace));
    match write {
        StatusWrite::Delete(posted) => {
            let options = json!({ "preconditions": { "resourceVersion": posted.version } });
            found(api.write(Method::DELETE, &all.join(&posted.name), JSON, &options).await)?;
            Ok(StatusWritten::Deleted(posted.name.clone()))
        }
        StatusWrite::Put { workload, status, over, may_take_over } => {
            let (json, took_over) =
                Writer { api, own, all, workload, status }.put(over, *may_take_over).await?;
            let posted = decode::posted(&json)?.filter(|posted| !status.gist().is_news_after(&posted.gist));
            // Writing it again at once would never end.
            let altered = || Error::Undecodable("admission or an older CRD has altered the status".into());
            Ok(StatusWritten::Posted { posted: Box::new(posted.ok_or_else(altered)?), took_over })
        }
    }
}

struct Writer<'a> {
    api: &'a Api,
    own: &'a StateLocation,
    all: Path,
    workload: &'a WorkloadId,
    status: &'a ConfigStatus,
}

impl Writer<'_> {
    /// Returns the object as written, and whether it had been another instance's.
    async fn put(&self, over: &Option<(Name, Name)>, may_take_over: bool) -> Result<(String, bool), Error> {
        let usual = ConfigStatus::usual_name(self.workload);
        if over.as_ref().is_none_or(|(name, _)| *name == usual) {
            match self.send(&usual, over.as_ref().map(|(_, version)| &**version)).await {
                Err(error) if matches!(error.code(), Some(404 | 409)) => {}
                other => return Ok((other?, false)),
            }
        }
        let read = async |name| found(self.api.get_value(&self.all.join(name)).await);
        let (mut name, mut existing) = (&usual, read(&usual).await?);
        let holder = existing.as_ref().and_then(author).filter(|holder| holder != self.own);
        let spare = ConfigStatus::spare_name(self.workload, &self.own.to_string());
        if let Some(holder) = &holder
            && !(may_take_over && self.is_gone(holder).await?)
        {
            (name, existing) = (&spare, read(&spare).await?);
        }
        let version = existing.as_ref().and_then(|it| it["metadata"]["resourceVersion"].as_str());
        Ok((self.send(name, version).await?, holder.is_some() && *name == usual))
    }

    /// An uninstalled release takes the right to read its heartbeat with it.
    async fn is_gone(&self, holder: &StateLocation) -> Result<bool, Error> {
        Ok(match heartbeat::read(self.api, holder).await? {
            Reading::Beat { renewed, .. } => self.api.now().since(renewed) > ABANDONED,
            Reading::Absent | Reading::Forbidden => true,
        })
    }

    /// It has none of the workload's labels, by which a deploy tool would take it for its own.
    async fn send(&self, name: &str, version: Option<&str>) -> Result<String, Error> {
        let (Self { api, own, all, workload, status }, kind) = (self, self.workload.kind);
        let owner = json!({ "apiVersion": kind.api, "kind": kind.api_kind(), "name": workload.name, "uid": status.spec.uid });
        let labels = json!({ INSTANCE_LABEL: own.instance, NAMESPACE_LABEL: own.namespace });
        let object = json!({
            "apiVersion": api_version(Resource::Statuses),
            "kind": "ConfigStatus",
            "metadata": { "name": name, "resourceVersion": version, "labels": labels, "ownerReferences": [owner] },
            "spec": status.spec,
            "status": status.status,
        });
        match version {
            Some(_) => api.write(Method::PUT, &all.join(name), JSON, &object).await,
            None => api.write(Method::POST, all, JSON, &object).await,
        }
    }
}
