//! Workloads. The kinds differ only in where their fields stand.

use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;

use super::{
    Decoder, Error,
    meta::{self, Fields, Meta},
    template::{items, text},
};
use crate::{
    cluster::FIELD_MANAGER,
    deployers::Labelled,
    model::{
        id::{WorkloadId, WorkloadKind},
        owner::Tool,
        time::Time,
        workload::{Exemption, Fragility, Spec, Status, Template, UpdateStyle, Workload},
    },
};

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

/// Argo Rollouts writes its generations as text.
fn generation(value: &Value) -> Option<i64> {
    value.as_i64().or_else(|| text(value).parse().ok())
}

impl Decoder {
    pub fn workload(&self, kind: WorkloadKind, json: &str, now: Time) -> Result<Workload, Error> {
        let Wire { metadata: meta, mut spec, status } = serde_json::from_str(json)?;
        let place = if kind == WorkloadKind::CronJob { "/jobTemplate/spec/template" } else { "/template" };
        let (written, writer) = meta.last_write(Fields::has_template, now);
        let by_lull = meta.managers(Fields::has_template).filter(|manager| manager.name() == FIELD_MANAGER);
        let template = Template {
            written,
            writer: writer.as_deref().and_then(Tool::of_manager),
            marked: by_lull.filter_map(|manager| manager.time(now)).max(),
            ..self.template(spec.pointer_mut(place).map(Value::take).unwrap_or_default())
        };
        let generation = meta.generation.unwrap_or_default();
        Ok(Workload {
            id: WorkloadId::new(meta.namespace(), kind, meta.name()),
            uid: meta::text(&meta.uid).into(),
            version: meta::text(&meta.resource_version).into(),
            generation,
            created: meta.created(),
            annotations: meta.annotations(&self.settings.keys),
            provenance: meta.provenance(kind.name(), now),
            fragility: fragility(&meta),
            exemption: exemption(&meta),
            template,
            spec: read_spec(kind, &spec, &status),
            status: read_status(kind, meta.name(), generation, &status),
        })
    }
}

fn exemption(meta: &Meta<'_>) -> Option<Exemption> {
    match meta.controller().map(|owner| owner.kind.as_str()) {
        _ if meta.deletion_timestamp.is_some() => Some(Exemption::Deleting),
        Some("Canary") => Some(Exemption::Flagger),
        Some("CronJob") => Some(Exemption::CronJobRun),
        _ => None,
    }
}

fn fragility(meta: &Meta<'_>) -> Option<Fragility> {
    let manager =
        |tool| meta.managers(Fields::has_template).filter(move |manager| manager.tool() == Some(tool));
    let last_applied = meta.annotation("kubectl.kubernetes.io/last-applied-configuration");
    let server_side = manager(Tool::ArgoCd).any(|manager| manager.applies());
    let by_argo = manager(Tool::ArgoCd).next().is_some() && !server_side;
    // A client-side apply deletes every annotation of a map that is null, and Argo CD's diff does so for an empty one.
    let empties_annotations = || {
        let manifest: Value = serde_json::from_str(last_applied?).ok()?;
        let annotations = manifest.pointer("/spec/template/metadata/annotations")?;
        Some(annotations.is_null() || (by_argo && annotations.as_object()?.is_empty()))
    };
    if manager(Tool::Terraform).next().is_some() {
        Some(Fragility::Terraform)
    } else if manager(Tool::Kapp).next().is_some() || meta.label("kapp.k14s.io/app").is_some() {
        Some(Fragility::Kapp)
    } else if meta.controller().is_some() {
        Some(Fragility::Operator)
    } else if !server_side && empties_annotations() == Some(true) {
        Some(Fragility::EmptyAnnotations)
    } else {
        (by_argo && last_applied.is_none()).then_some(Fragility::Replaced)
    }
}

fn read_spec(kind: WorkloadKind, spec: &Value, status: &Value) -> Spec {
    let replicas = match kind {
        WorkloadKind::DaemonSet => number(&status["desiredNumberScheduled"]).unwrap_or(0),
        WorkloadKind::Job | WorkloadKind::CronJob => 0,
        _ => number(&spec["replicas"]).unwrap_or(1),
    };
    let strategy = spec.get("updateStrategy").unwrap_or(&spec["strategy"]);
    let rolling = [&strategy["rollingUpdate"], &strategy["rollingParams"], &strategy["canary"]]
        .into_iter()
        .find(|bounds| !bounds.is_null());
    let rolling = rolling.unwrap_or(&Value::Null);
    // A count, or a percentage of the replicas.
    let pods = |bound: &Value, round_up: bool| {
        let scaled =
            || Some(u64::from(replicas) * u64::from(text(bound).strip_suffix('%')?.parse::<u32>().ok()?));
        number(bound).or_else(|| {
            scaled().map(|scaled| if round_up { scaled.div_ceil(100) } else { scaled / 100 })?.try_into().ok()
        })
    };
    // The API server fills in no defaults for an Argo Rollout: a canary's is 25%, and blue-green has none to spare.
    let default_unavailable = match kind {
        WorkloadKind::Rollout if strategy["blueGreen"].is_null() => replicas / 4,
        WorkloadKind::Rollout => 0,
        _ => 1,
    };
    let triggers = spec["triggers"].as_array();
    let untriggered = kind == WorkloadKind::DeploymentConfig
        && triggers.is_some_and(|all| all.iter().all(|one| one["type"] != "ConfigChange"));
    let style = match text(&strategy["type"]) {
        _ if untriggered => UpdateStyle::OnDelete,
        "OnDelete" => UpdateStyle::OnDelete,
        "Recreate" => UpdateStyle::Recreate,
        _ => UpdateStyle::Rolling {
            surge: pods(&rolling["maxSurge"], true).unwrap_or(0),
            unavailable: pods(&rolling["maxUnavailable"], kind == WorkloadKind::DaemonSet)
                .unwrap_or(default_unavailable),
        },
    };
    let seconds = |value: &Value| number(value).map(|seconds| Duration::from_secs(seconds.into()));
    let lender = &spec["workloadRef"];
    Spec {
        replicas,
        style,
        first_ordinal: number(&spec["ordinals"]["start"]).unwrap_or(0),
        partition: number(&rolling["partition"]).unwrap_or(0),
        min_ready: seconds(&spec["minReadySeconds"]).unwrap_or_default(),
        // The largest 32-bit number is how a Deployment says "none".
        progress_deadline: seconds(&spec["progressDeadlineSeconds"])
            .filter(|deadline| deadline.as_secs() < i32::MAX as u64),
        paused: spec["paused"] == true || spec["suspend"] == true,
        selector: selector(kind, &spec["selector"]),
        restart_at: Time::parse(text(&spec["restartAt"])),
        template_from: (lender["kind"] == "Deployment").then(|| text(&lender["name"]).into()),
    }
}

fn selector(kind: WorkloadKind, selector: &Value) -> String {
    let labels = if kind == WorkloadKind::DeploymentConfig { selector } else { &selector["matchLabels"] };
    let equalities =
        labels.as_object().into_iter().flatten().map(|(key, value)| format!("{key}={}", text(value)));
    let expressions = items(&selector["matchExpressions"]).iter().map(|expression| {
        let (key, values) = (
            text(&expression["key"]),
            items(&expression["values"]).iter().map(text).collect::<Vec<_>>().join(","),
        );
        match text(&expression["operator"]) {
            "In" => format!("{key} in ({values})"),
            "NotIn" => format!("{key} notin ({values})"),
            "DoesNotExist" => format!("!{key}"),
            _ => key.to_owned(),
        }
    });
    equalities.chain(expressions).collect::<Vec<_>>().join(",")
}

fn read_status(kind: WorkloadKind, name: &str, own_generation: i64, status: &Value) -> Status {
    let counts = match kind {
        WorkloadKind::DaemonSet => ["currentNumberScheduled", "updatedNumberScheduled", "numberAvailable"],
        _ => ["replicas", "updatedReplicas", "availableReplicas"],
    };
    let [total, updated, available] = counts.map(|field| number(&status[field]).unwrap_or(0));
    let revision = match kind {
        WorkloadKind::StatefulSet => status["updateRevision"].as_str().map(Into::into),
        WorkloadKind::Rollout => status["currentPodHash"].as_str().map(Into::into),
        WorkloadKind::DeploymentConfig => {
            status["latestVersion"].as_i64().map(|version| format!("{name}-{version}").into())
        }
        _ => None,
    };
    // Old releases of Argo Rollouts put a hash here, which tells nothing.
    let unknown = if matches!(kind, WorkloadKind::Rollout | WorkloadKind::DeploymentConfig) {
        own_generation
    } else {
        0
    };
    Status {
        observed: generation(&status["observedGeneration"])
            .filter(|seen| *seen <= own_generation)
            .unwrap_or(unknown),
        observed_template: generation(&status["workloadObservedGeneration"]),
        total,
        updated,
        available,
        revision,
        pods_refused: items(&status["conditions"])
            .iter()
            .any(|condition| condition["type"] == "ReplicaFailure" && condition["status"] == "True"),
        aborted: status["abort"] == true,
    }
}
