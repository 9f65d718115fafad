//! Workloads. Where a kind's fields stand is in its row.

use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::Selector;
use serde::Deserialize;
use serde_json::{Value, json};

use super::decoder::{Decoder, Error};
use super::meta::{self, Fields, Meta};
use super::template::{items, layout, text};
use super::{authors, canonical, operated, steps};
use crate::cluster::FIELD_MANAGER;
use crate::deployers::Labelled;
use crate::model::{
    CHANGE_CAUSE, CurrentRevision, CustomKind, Digest, Exemption, KindRow, Name, PodsRow, Replacement,
    Sequence, Spec, Status, Template, Time, UpdateStyle, Workload, WorkloadId, WorkloadKind,
};
use crate::policy::annotation::IN_PLACE;

#[derive(Deserialize, Default)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Wire<'a> {
    metadata: Meta<'a>,
    spec: Value,
    status: Value,
}

fn number(value: &Value) -> Option<u32> {
    value.as_u64().map(|number| number.try_into().unwrap_or(u32::MAX))
}

fn is_on(object: &Value, pointer: &str) -> bool {
    object.pointer(pointer) == Some(&Value::Bool(true))
}

/// Argo Rollouts writes its generations as text.
fn generation(value: &Value) -> Option<i64> {
    value.as_i64().or_else(|| text(value).parse().ok())
}

impl Decoder {
    pub fn workload(&self, kind: WorkloadKind, json: &str, now: Time) -> Result<Workload, Error> {
        let Wire { metadata: meta, mut spec, status } = serde_json::from_str(json)?;
        if let Some(row) = kind.operated {
            let base = self.key.hasher("spec").part(spec.to_string()).finish();
            let template = Template { base, written: meta.created(), from_pods: true, ..Template::default() };
            let selector = selector(&spec["selector"]);
            let (spec, status) =
                operated::read(row, &meta, &json!({ "spec": spec, "status": status }), selector);
            return Ok(self.assemble(kind, &meta, (template, spec, status), now));
        }
        // A new spelling is no new template.
        let writers =
            meta.managers(Fields::has_template).filter(|manager| Some(manager.name()) != kind.rewriter);
        let written = writers.filter_map(|manager| manager.time(now)).fold(meta.created(), Time::max);
        let own = spec.pointer_mut(kind.template).map(Value::take).unwrap_or_default();
        let by_lull = meta.managers(Fields::has_template).filter(|manager| manager.name() == FIELD_MANAGER);
        let (fragility, needs_label) = authors::fragility(&meta, &spec["selector"]);
        let reloads =
            meta.annotation(IN_PLACE).is_some() || own["metadata"]["annotations"][IN_PLACE].is_string();
        let mut template = Template {
            layout: reloads.then(|| layout(&own).into()),
            written,
            needs_label: needs_label && kind.pods.is_some(),
            claimed: authors::lull_claims_containers(&meta),
            marked: by_lull.filter_map(|manager| manager.time(now)).max(),
            canonical: kind.rewriter.map(|_| self.template(canonical::of(&own)).base),
            ..self.template(own)
        };
        // Only Deployments are watched, so the template of any other lender shows in the pods alone.
        if spec["workloadRef"]["kind"].as_str().is_some_and(|kind| kind != "Deployment") {
            template = Template { written: meta.created(), from_pods: true, ..Template::default() };
        }
        if kind.pods.is_none() {
            // A Job or CronJob is judged by its creation, so later writes to its template count for nothing.
            (template.written, template.digest, template.marked) = (meta.created(), Digest::default(), None);
        }
        let generation = meta.generation.unwrap_or_default();
        let (wanted, usual) =
            (read_spec(kind, &spec, &status), read_status(kind, meta.name(), generation, &status));
        let has_cause = meta.annotation(CHANGE_CAUSE).is_some();
        let marked = template.marked.filter(|_| kind == WorkloadKind::DEPLOYMENT && !has_cause);
        let usual = Status { marked_set: marked.and_then(|since| progressing_set(&status, since)), ..usual };
        let status = if kind.has_steps { steps::read(usual, wanted.replicas, &spec, &status) } else { usual };
        Ok(Workload { fragility, ..self.assemble(kind, &meta, (template, wanted, status), now) })
    }

    fn assemble(
        &self,
        kind: WorkloadKind,
        meta: &Meta<'_>,
        (template, spec, status): (Template, Spec, Status),
        now: Time,
    ) -> Workload {
        Workload {
            id: WorkloadId::new(meta.namespace(), kind, meta.name()),
            uid: meta::text(&meta.uid).into(),
            version: meta::text(&meta.resource_version).into(),
            generation: meta.generation.unwrap_or_default(),
            created: meta.created(),
            annotations: meta.annotations(&self.settings.keys),
            provenance: meta.provenance(kind.api_kind(), now),
            fragility: None,
            exemption: exemption(kind, meta, &self.settings.scope.custom_kinds),
            template,
            spec,
            status,
        }
    }

    /// A pod as the template that it was made from.
    pub fn pod_template(&self, kind: WorkloadKind, json: &str) -> Result<Template, Error> {
        let mut pod: Value = serde_json::from_str(json)?;
        // Admission gives every pod this volume, with the cluster's CA. Clients read that again by themselves.
        if let Some(volumes) = pod.pointer_mut("/spec/volumes").and_then(Value::as_array_mut) {
            volumes.retain(|volume| !text(&volume["name"]).starts_with("kube-api-access-"));
        }
        kind.operated.into_iter().for_each(|row| operated::drop_own_mounts(row, &mut pod));
        Ok(self.template(pod))
    }
}

fn exemption(kind: WorkloadKind, meta: &Meta<'_>, custom_kinds: &[CustomKind]) -> Option<Exemption> {
    // Its pods count as that owner's, and would otherwise be restarted for both.
    let reaching = || custom_kinds.iter().filter(|it| it.habits().via.contains(&kind.plural));
    let is_operated = kind.api == KindRow::USUAL.api
        && (meta.owner_references.iter().flatten())
            .any(|owner| reaching().any(|it| it.is(&owner.api_version, &owner.kind)));
    match meta.controller().map(|owner| owner.kind.as_str()) {
        _ if meta.deletion_timestamp.is_some() => Some(Exemption::Deleting),
        _ if is_operated => Some(Exemption::Operated),
        _ if kind.operated.is_some() && meta.namespace().is_empty() => Some(Exemption::ClusterScoped),
        Some("Canary") => Some(Exemption::Flagger),
        Some("CronJob") => Some(Exemption::CronJobRun),
        _ => None,
    }
}

fn read_spec(kind: WorkloadKind, spec: &Value, status: &Value) -> Spec {
    let row = kind.pods.unwrap_or(PodsRow::USUAL);
    // `spec.replicas` defaults to one, and a count in the status to none.
    let replicas = match row.wanted.strip_prefix("/status") {
        _ if kind.pods.is_none() => 0,
        Some(pointer) => status.pointer(pointer).and_then(number).unwrap_or(0),
        None => spec.pointer(row.wanted.trim_start_matches("/spec")).and_then(number).unwrap_or(1),
    };
    let strategy = spec.get("updateStrategy").unwrap_or(&spec["strategy"]);
    let rolling = [&strategy["rollingUpdate"], &strategy["rollingParams"], &strategy["canary"]]
        .into_iter()
        .find(|bounds| !bounds.is_null());
    let rolling = rolling.unwrap_or(&Value::Null);
    // A count, or a percentage of the replicas.
    let pods = |bound: &Value, round_up: bool| {
        let Some(percent) = text(bound).strip_suffix('%') else {
            return number(bound).or_else(|| text(bound).parse().ok());
        };
        let scaled = u64::from(replicas) * u64::from(percent.parse::<u32>().ok()?);
        if round_up { scaled.div_ceil(100) } else { scaled / 100 }.try_into().ok()
    };
    // A blue-green rollout keeps every old pod until the new ones are up, so it has none to spare.
    let default_unavailable = if strategy["blueGreen"].is_null() { row.default_unavailable } else { "0" };
    let untriggered = row
        .trigger
        .zip(spec["triggers"].as_array())
        .is_some_and(|(wanted, all)| all.iter().all(|one| one["type"] != wanted));
    let style = match text(&strategy["type"]) {
        _ if untriggered => UpdateStyle::OnDelete,
        "OnDelete" => UpdateStyle::OnDelete,
        "Recreate" => UpdateStyle::Recreate,
        _ => UpdateStyle::Rolling {
            surge: pods(&rolling["maxSurge"], true).unwrap_or(0),
            unavailable: [&rolling["maxUnavailable"], &default_unavailable.into()]
                .into_iter()
                .find_map(|bound| pods(bound, row.unavailable_rounds_up))
                .unwrap_or(0),
        },
    };
    let seconds = |value: &Value| number(value).map(|seconds| Duration::from_secs(seconds.into()));
    let lender = &spec["workloadRef"];
    Spec {
        replicas,
        style,
        first_ordinal: number(&spec["ordinals"]["start"]).unwrap_or(0),
        partition: number(&rolling["partition"]).unwrap_or(0),
        sequence: match text(&spec["podManagementPolicy"]) {
            _ if !kind.replaces(Replacement::Ordered) => Sequence::Any,
            "Parallel" if rolling["maxUnavailable"].is_null() && style != UpdateStyle::OnDelete => {
                Sequence::Downwards
            }
            "Parallel" => Sequence::Any,
            _ => Sequence::Strict,
        },
        min_ready: seconds(&spec["minReadySeconds"]).unwrap_or_default(),
        // The largest 32-bit number is how a Deployment says "none".
        progress_deadline: seconds(&spec["progressDeadlineSeconds"])
            .filter(|deadline| deadline.as_secs() < i32::MAX as u64),
        paused: is_on(spec, kind.paused),
        selector: match &spec["selector"] {
            // The selector is the lender's. Every pod of a Rollout has this label, and its owner tells whose it is.
            Value::Null if lender["kind"] == "ReplicaSet" => row.revision_label.into(),
            own => selector(own),
        },
        restart_at: Time::parse(text(&spec["restartAt"])),
        template_from: (lender["kind"] == "Deployment").then(|| text(&lender["name"]).into()),
    }
}

/// A selector that cannot be read gives the empty text, for which no pod is listed.
fn selector(selector: &Value) -> String {
    // A DeploymentConfig's selector is a plain map of labels.
    let plain = || {
        Some(LabelSelector {
            match_labels: Some(Deserialize::deserialize(selector).ok()?),
            match_expressions: None,
        })
    };
    let parsed = plain().or_else(|| LabelSelector::deserialize(selector).ok());
    parsed
        .and_then(|parsed| Selector::try_from(parsed).ok())
        .map(|selector| selector.to_string())
        .unwrap_or_default()
}

/// The ReplicaSet that the Progressing condition quotes, as in `ReplicaSet "web-7d9c5b6f4" is progressing`.
fn progressing_set(status: &Value, since: Time) -> Option<Name> {
    let condition = items(&status["conditions"]).iter().find(|it| it["type"] == "Progressing")?;
    let is_new = Time::parse(text(&condition["lastUpdateTime"])) >= Some(since);
    let is_under_way = matches!(text(&condition["reason"]), "NewReplicaSetCreated" | "ReplicaSetUpdated");
    text(&condition["message"]).split('"').nth(1).filter(|_| is_new && is_under_way).map(Name::from)
}

fn read_status(kind: WorkloadKind, name: &str, own_generation: i64, status: &Value) -> Status {
    // No controller has to see a Job's or CronJob's template before it can be judged.
    let Some(row) = kind.pods else { return Status { observed: own_generation, ..Status::default() } };
    let [total, updated, available] = row.counts.map(|field| number(&status[field]).unwrap_or(0));
    let revision = match row.current_revision {
        CurrentRevision::Status(field) => match &status[field] {
            Value::Number(number) => Some(format!("{name}-{number}").into()),
            other => other.as_str().map(Into::into),
        },
        CurrentRevision::Latest(_) => None,
    };
    let has_condition = |name: &str, value: &str| {
        items(&status["conditions"]).iter().any(|it| it["type"] == name && it["status"] == value)
    };
    // Old releases of Argo Rollouts put a hash in `observedGeneration`, which tells nothing.
    let unknown = if row.exact_status { 0 } else { own_generation };
    Status {
        observed: generation(&status["observedGeneration"])
            .filter(|seen| *seen <= own_generation)
            .unwrap_or(unknown),
        observed_template: generation(&status["workloadObservedGeneration"]),
        total,
        updated,
        available,
        revision,
        timed_out: kind == WorkloadKind::DEPLOYMENT
            && items(&status["conditions"]).iter().any(|it| it["reason"] == "ProgressDeadlineExceeded"),
        pods_refused: has_condition("ReplicaFailure", "True"),
        aborted: kind.failed.is_some_and(|pointer| is_on(status, pointer))
            || (kind.fails_by_condition && has_condition("Progressing", "False")),
        ..Status::default()
    }
}
