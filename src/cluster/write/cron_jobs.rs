//! Running a CronJob once, within its `concurrencyPolicy`.
//!
//! Kubernetes's controller takes `status.active` for the runs under way, and lists only the Jobs that it has created
//! there. So lull adds its own, or the next scheduled run would overlap it.

use http::Method;
use serde_json::{Value, json};

use super::jobs::{self, is_active, jobs};
use super::template::child;
use crate::cluster::api::{Api, Error, JSON, MERGE_PATCH};
use crate::cluster::decode::{items, text};
use crate::cluster::resources::Path;
use crate::model::{Time, WorkloadId};
use crate::protocol::{Done, Failure, Run};

/// How often the list of active runs is written, if the CronJob's controller keeps getting there first.
const ATTEMPTS: usize = 5;

fn listed_as_active(cron_job: &Value) -> &[Value] {
    items(&cron_job["status"]["active"])
}

pub(super) async fn run(api: &Api, id: &WorkloadId, uid: &str, run: &Run) -> Result<Done, Failure> {
    let cron_job = jobs::read(api, id, uid).await?;
    if cron_job["spec"]["suspend"] == true {
        return Err(Failure::Conflict);
    }
    let policy = text(&cron_job["spec"]["concurrencyPolicy"]);
    if !matches!(policy, "Forbid" | "Replace") {
        return create(api, id, &cron_job, run).await.map(|_| Done::Other);
    }
    let wait_for = |job: &Value| {
        Failure::Running(format!("Job {} has not ended, and the concurrencyPolicy is {policy}", text(job)))
    };
    // Where one scheduled run follows another without a break, there would never be room for one of lull's.
    let is_fresh = |time: &Value| Time::parse(text(time)) > Some(run.fresh_after);
    let listed = listed_as_active(&cron_job);
    if listed.iter().any(|it| it["name"] == run.job) {
        return Ok(Done::Other);
    } else if is_fresh(&cron_job["status"]["lastScheduleTime"]) {
        return Ok(Done::AlreadyRun);
    } else if let Some(first) = listed.first().filter(|_| policy == "Forbid" || !run.manages_jobs) {
        return Err(wait_for(&first["name"]));
    }

    // The status lacks a run that a person has started, or that lull did just before it died.
    let owned = if run.manages_jobs { owned_jobs(api, id, uid).await? } else { Vec::new() };
    if let Some(own) = owned.iter().find(|job| job["metadata"]["name"] == run.job) {
        return list_as_active(api, id, cron_job, own).await;
    } else if owned.iter().any(|job| is_fresh(&job["metadata"]["creationTimestamp"])) {
        return Ok(Done::AlreadyRun);
    }
    let active: Vec<_> = owned.iter().filter(|job| is_active(job)).map(|job| &job["metadata"]).collect();
    for job in active.iter().filter(|job| policy == "Replace" && job["deletionTimestamp"].is_null()) {
        jobs::delete(api, &jobs(id).join(text(&job["name"])), text(&job["uid"]), true).await?;
    }
    if let Some(first) = active.first() {
        return Err(wait_for(&first["name"]));
    }
    match create(api, id, &cron_job, run).await? {
        Some(job) => list_as_active(api, id, cron_job, &job).await,
        None => Ok(Done::Other),
    }
}

async fn owned_jobs(api: &Api, id: &WorkloadId, uid: &str) -> Result<Vec<Value>, Error> {
    let keep = |json: &str| {
        let job: Value = serde_json::from_str(json)?;
        let owners = job["metadata"]["ownerReferences"].as_array();
        let is_own = owners.is_some_and(|all| all.iter().any(|owner| owner["uid"] == uid));
        Ok(is_own.then_some(job))
    };
    api.list(&jobs(id), false, keep).await
}

/// `None` if a Job has the name already. That is this change's run, from an attempt whose answer was lost.
async fn create(api: &Api, id: &WorkloadId, cron_job: &Value, run: &Run) -> Result<Option<Value>, Failure> {
    let uid = &cron_job["metadata"]["uid"];
    let owners = json!([{ "apiVersion": "batch/v1", "kind": "CronJob", "name": id.name, "uid": uid, "controller": true }]);
    let mut job = jobs::job(&run.job, &cron_job["spec"]["jobTemplate"], &owners, &run.marker);
    if let Some(annotations) = child(&mut job["metadata"], "annotations").and_then(Value::as_object_mut) {
        annotations.entry("cronjob.kubernetes.io/instantiate").or_insert("manual".into());
    }
    match api.write(Method::POST, &jobs(id), JSON, &job).await {
        Err(error) if error.code() == Some(409) => Ok(None),
        created => Ok(Some(serde_json::from_str(&created?).map_err(Error::from)?)),
    }
}

/// Adds a Job to `status.active`. The CronJob's controller takes it off again when it has ended.
async fn list_as_active(
    api: &Api,
    id: &WorkloadId,
    mut cron_job: Value,
    job: &Value,
) -> Result<Done, Failure> {
    let entry = json!({
        "apiVersion": "batch/v1",
        "kind": "Job",
        "namespace": id.namespace,
        "name": job["metadata"]["name"],
        "uid": job["metadata"]["uid"],
    });
    for _ in 0..ATTEMPTS {
        let listed = listed_as_active(&cron_job);
        if !is_active(job) || listed.iter().any(|it| it["uid"] == entry["uid"]) {
            return Ok(Done::Other);
        }
        let active: Vec<_> = listed.iter().chain([&entry]).collect();
        let version = &cron_job["metadata"]["resourceVersion"];
        let patch = json!({ "metadata": { "resourceVersion": version }, "status": { "active": active } });
        let status = Path::workload(id).join("status");
        match api.write(Method::PATCH, &status, MERGE_PATCH, &patch).await.map_err(Failure::from) {
            Err(Failure::Conflict) => {
                cron_job = jobs::read(api, id, text(&cron_job["metadata"]["uid"])).await?
            }
            Err(Failure::Refused(error)) => {
                tracing::warn!(workload = %id, %error, "a scheduled run may overlap lull's, since lull may not patch cronjobs/status");
                return Ok(Done::Other);
            }
            other => return other.map(|_| Done::Other),
        }
    }
    Err(Failure::Conflict)
}
