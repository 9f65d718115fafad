//! A stand-in for OpenShift's controller of DeploymentConfigs with a `ConfigChange` trigger, and for its deployer pods.
//! A rollout fails only when a test says so.

use super::*;

pub const CONTROLLER: Kind = Kind::new("v1", "ReplicationController");
pub const PHASE: &str = "openshift.io/deployment.phase";
pub const CANCELLED: &str = "openshift.io/deployment.cancelled";
const TEMPLATE: &str = "openshift.io/encoded-deployment-config";

fn note<'a>(controller: &'a Value, key: &str) -> &'a str {
    text(&controller["metadata"]["annotations"][key])
}

fn annotate(api: &Api, controller: &Value, key: &str, value: &str) -> Result<(), ApiError> {
    let patch = json!({"metadata": {"annotations": {key: value}}});
    api.try_request(Verb::MergePatch, &Object::of(controller).path(), &patch).map(drop)
}

pub fn reconcile(api: &Api, config: &Value) -> Result<(), ApiError> {
    let (spec, version) = (&config["spec"], number(&config["status"]["latestVersion"]));
    let named = |version: u64| format!("{}-{version}", text(&config["metadata"]["name"]));
    let (all, name) = (owned(api, CONTROLLER, config), named(version));
    let find = |name: &str| all.iter().find(|it| it["metadata"]["name"] == name);
    let latest = find(&name);
    let mut status = Value::from(config["status"].as_object().cloned().unwrap_or_default());

    // The number rises first, alone. The condition of the rollout before stays until the next one is created.
    if version == 0
        || latest.is_some_and(|it| note(it, TEMPLATE).parse().ok() != Some(spec["template"].clone()))
    {
        status["latestVersion"] = (version + 1).into();
        return write_status(api, config, status);
    }
    if let Some(running) = all.iter().find(|it| note(it, PHASE) == "Running") {
        if note(running, CANCELLED) == "true" {
            return annotate(api, running, PHASE, "Failed");
        } else if latest.is_none() {
            return annotate(api, running, CANCELLED, "true");
        }
    }
    let replicas = number(&spec["replicas"]);
    let (progressing, reason) = match latest.map(|it| (it, note(it, PHASE))) {
        None => {
            let (labels, annotations) =
                (json!({"deployment": name}), json!({"openshift.io/deployment.name": name}));
            let controller = manifest(CONTROLLER, &name)
                .annotate(PHASE, "Running")
                .annotate(TEMPLATE, &spec["template"].to_string())
                .merge(json!({"spec": {"replicas": replicas, "selector": spec["selector"], "template": spec["template"]}}))
                .merge(json!({"spec": {"selector": labels, "template": {"metadata": {"labels": labels, "annotations": annotations}}}}));
            create_owned(api, config, controller)?;
            ("True", "NewReplicationControllerCreated")
        }
        Some((it, "Running")) if it["status"]["availableReplicas"] == replicas => {
            return annotate(api, it, PHASE, "Complete");
        }
        Some((_, "Running")) => ("True", "ReplicationControllerUpdated"),
        Some((_, "Complete")) => ("True", "NewReplicationControllerAvailable"),
        Some((it, _)) if note(it, CANCELLED) == "true" => ("False", "RolloutCancelled"),
        Some(_) => ("False", "ProgressDeadlineExceeded"),
    };
    // While a deployer runs, the controller scales nothing and does not report a new generation as observed.
    if latest.is_none_or(|it| note(it, PHASE) != "Running") {
        status["observedGeneration"] = config["metadata"]["generation"].clone();
        let active =
            (1..=version).rev().filter_map(|it| find(&named(it))).find(|it| note(it, PHASE) == "Complete");
        all.iter().try_for_each(|it| scale(api, it, if Some(it) == active { replicas } else { 0 }))?;
    }
    for field in ["replicas", "availableReplicas"] {
        status[field] = all.iter().map(|it| number(&it["status"][field])).sum::<u64>().into();
    }
    status["updatedReplicas"] = latest.map_or(0, |it| number(&it["status"]["replicas"])).into();
    status["conditions"] = json!([{"type": "Progressing", "status": progressing, "reason": reason}]);
    write_status(api, config, status)
}
