//! How far a pending Helm operation has got. Its record does not say, so its hooks have to: Helm runs the `pre-` hooks
//! one by one, writes the release's objects, may wait for them, and then runs the `post-` hooks.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::reader::{Kind, Query, Reader, condition, last_write, text, time};
use crate::model::{Address, Stage, Time, WorkloadKind};
use crate::protocol::Failure;

const POD: Kind = ("v1", "pods");
const JOB: Kind = ("batch/v1", "jobs");
/// The most hooks of one phase that are looked at, newest first. Helm runs one at a time.
const MOST_HOOKS: usize = 4;

/// An operation under way.
pub(super) struct Pending<'a> {
    pub reader: &'a Reader<'a>,
    pub release: &'a Address,
    /// The kind and the namespace of its record.
    pub driver: Kind,
    pub storage: &'a str,
    /// `install`, `upgrade` or `rollback`.
    pub operation: &'a str,
    pub since: Time,
}

/// The metadata of a Job or pod that was made since the operation began.
struct Hook {
    kind: Kind,
    object: Value,
    created: Time,
}

impl Hook {
    /// The values of `helm.sh/hook`, as Helm reads them.
    fn events(&self) -> impl Iterator<Item = String> {
        let events = text(&self.object, "/metadata/annotations/helm.sh~1hook").split(',');
        events.map(|event| event.trim().to_ascii_lowercase()).filter(|event| !event.is_empty())
    }

    /// Helm does not link a hook to its release, but most charts label it.
    fn releases(&self) -> impl Iterator<Item = &str> {
        let labels = &self.object["metadata"]["labels"];
        ["app.kubernetes.io/instance", "release"].into_iter().filter_map(|key| labels[key].as_str())
    }

    fn names(&self, release: &str) -> bool {
        self.releases().any(|name| name == release)
    }
}

impl Pending<'_> {
    pub async fn stage(&self) -> Result<Stage, Failure> {
        let (before, after) = self.hooks().await?;
        let is_own = |hook: &Hook| hook.names(&self.release.name);
        let others =
            if before.iter().chain(&after).all(is_own) { BTreeSet::new() } else { self.others().await? };
        let is_surely_own =
            |hook: &&Hook| is_own(hook) || (hook.releases().next().is_none() && others.is_empty());
        for hook in after.iter().filter(is_surely_own).take(MOST_HOOKS) {
            // One that ended within the record's own second may be from the upgrade that this rollback undoes.
            if hook.created > self.since || self.is_running(hook).await? {
                return Ok(Stage::Written);
            }
        }
        let may_be_own = |hook: &&Hook| is_own(hook) || !others.iter().any(|other| hook.names(other));
        for hook in before.iter().filter(may_be_own).take(MOST_HOOKS) {
            if self.is_running(hook).await? {
                return Ok(Stage::Writing);
            }
        }
        Ok(Stage::Opaque)
    }

    /// The hooks that may come before this operation's writes, and those that can only come after them.
    async fn hooks(&self) -> Result<(Vec<Hook>, Vec<Hook>), Failure> {
        // Helm waits for a hook to end, so a pod that restarts for ever is none.
        let mut made = self.made(POD, Some("spec.restartPolicy!=Always")).await?;
        let sees_jobs = self.reader.scope.workloads.contains(&WorkloadKind::JOB);
        if sees_jobs {
            made.extend(self.made(JOB, None).await?);
        }
        made.sort_by_key(|hook| std::cmp::Reverse(hook.created));
        let runs = |hook: &Hook, phase| hook.events().any(|it| it == format!("{phase}-{}", self.operation));
        // A hook Job's pods seldom say that they are a hook's, so without the Jobs any new one is taken for a hook.
        let may_be_one = |hook: &Hook| {
            !sees_jobs
                && hook.events().next().is_none()
                && text(&hook.object, "/metadata/ownerReferences/0/kind") == "Job"
        };
        made.retain(|hook| runs(hook, "pre") || runs(hook, "post") || may_be_one(hook));
        // A hook for both phases looks the same in each.
        Ok(made.into_iter().partition(|hook| runs(hook, "pre") || may_be_one(hook)))
    }

    async fn made(&self, kind: Kind, fields: Option<&str>) -> Result<Vec<Hook>, Failure> {
        let query = Query::new(kind, Some(&self.release.namespace));
        let objects =
            self.reader.list(Query { fields: fields.map(Into::into), metadata_only: true, ..query });
        let hook = |object| {
            let created = time(&object, "/metadata/creationTimestamp").filter(|at| *at >= self.since)?;
            Some(Hook { kind, object, created })
        };
        Ok(objects.await?.into_iter().filter_map(hook).collect())
    }

    /// It is listed by name, since lull may list pods but not get them.
    async fn is_running(&self, hook: &Hook) -> Result<bool, Failure> {
        let fields = Some(format!("metadata.name={}", text(&hook.object, "/metadata/name")));
        let query = Query { fields, ..Query::new(hook.kind, Some(&self.release.namespace)) };
        let has_ended = |object: &Value| {
            matches!(text(object, "/status/phase"), "Succeeded" | "Failed")
                || ["Complete", "Failed"].iter().any(|end| condition(object, end, "True").is_some())
        };
        Ok(self.reader.list(query).await?.iter().any(|object| !has_ended(object)))
    }

    /// The other releases that may have made a hook since this operation began: they are pending, or have been since.
    async fn others(&self) -> Result<BTreeSet<String>, Failure> {
        let labels = Some(format!("owner=helm,name!={},status!=superseded", self.release.name));
        let query = Query { labels, metadata_only: true, ..Query::new(self.driver, Some(self.storage)) };
        let mut records = self.reader.list(query).await?;
        records.sort_by_key(revision);
        let latest: BTreeMap<_, _> =
            records.iter().map(|record| (text(record, "/metadata/labels/name"), record)).collect();
        let was_busy = |record: &Value| {
            text(record, "/metadata/labels/status").starts_with("pending-")
                || last_write(record) >= Some(self.since)
        };
        Ok(latest.into_iter().filter(|(_, record)| was_busy(record)).map(|(name, _)| name.into()).collect())
    }
}

/// The number of a release's record.
pub(super) fn revision(record: &Value) -> Option<u64> {
    text(record, "/metadata/labels/version").parse().ok()
}
