//! helm-controller's writes, for the chart `e2e/charts/app`. No action times out. An upgrade that fails is
//! rolled back and not tried again, as under `remediateLastFailure` with no retries.

use lull_e2e::{helm::APP_CHART, process::scratch_path};

use super::*;

const CHART_VERSION: &str = "1.0.0";

pub(super) fn reconcile(run: &mut Run<'_>) -> Option<()> {
    let spec = run.seen["spec"].clone();
    if condition(&run.seen, "Stalled")["observedGeneration"] == run.seen["metadata"]["generation"] {
        return Some(());
    }
    if spec["chartRef"].is_null() {
        build_chart(run);
    }
    let (version, digest) = attempt(run);
    run.remove("Stalled").progress("Fulfilling prerequisites").report()?;
    run.seen["status"]["lastAttemptedRevisionDigest"] = json!(digest);
    let status = &run.seen["status"];
    if status["lastAttemptedGeneration"] == run.seen["metadata"]["generation"]
        && status["lastAttemptedRevision"] == version
    {
        if spec["driftDetection"]["mode"] == "enabled" {
            run.apply_all(&render(run, &spec).1)?;
        }
        let reason = text(&condition(&run.seen, "Released")["reason"]).to_owned();
        return run.succeed(&reason);
    }

    let deployed = records(run, ",status=deployed").pop();
    let action = if deployed.is_none() { "install" } else { "upgrade" };
    run.seen["status"]["lastAttemptedGeneration"] = run.seen["metadata"]["generation"].clone();
    run.seen["status"]["lastAttemptedRevision"] = json!(version);
    run.seen["status"]["storageNamespace"] = json!(run.object.namespace);
    run.progress(&running(action)).set("Ready", "Unknown", "Progressing", &running(action)).report()?;
    let began = now();
    let succeeded = release(run, action, &spec)?;
    let (number, status) = (records(run, "").len(), if succeeded { "deployed" } else { "failed" });
    run.seen["status"]["history"] = json!([{
        "name": spec["releaseName"], "namespace": spec["targetNamespace"], "version": number, "status": status,
        "chartName": "app", "chartVersion": version, "digest": "sha256:0", "configDigest": "sha256:0",
        "firstDeployed": began, "lastDeployed": began,
    }]);
    let outcome = format!("Helm {action} of release v{number}");
    if succeeded {
        let reason = if deployed.is_none() { "InstallSucceeded" } else { "UpgradeSucceeded" };
        return run.remove("Remediated").set("Released", "True", reason, &outcome).succeed(reason);
    }

    run.set("Released", "False", "UpgradeFailed", &outcome);
    run.set("Ready", "False", "UpgradeFailed", "Helm upgrade failed").report()?;
    // Only an action that makes a release sets `Ready` to unknown.
    run.progress(&running("rollback")).report()?;
    let previous = kubelet::data(SECRET, &deployed.expect("no install fails"));
    let (status, reason) = if release(run, "rollback", &serde_json::from_str(&previous["release"]).unwrap())?
    {
        ("True", "RollbackSucceeded")
    } else {
        ("False", "RollbackFailed")
    };
    run.set("Remediated", status, reason, "Helm rollback").set("Ready", "False", reason, "Helm rollback");
    run.remove("Reconciling").set(
        "Stalled",
        "True",
        "RetriesExceeded",
        "Failed to upgrade after 1 attempt(s)",
    );
    run.seen["status"]["observedGeneration"] = run.seen["metadata"]["generation"].clone();
    run.report()
}

/// The chart's version and digest, as helm-controller records them. The version is the one in Chart.yaml, whatever the
/// artifact is called.
fn attempt(run: &Run<'_>) -> (String, Option<String>) {
    let revision = run.world.chart_revision(&run.seen);
    let Some((_, hex)) = revision.split_once(':') else { return (CHART_VERSION.into(), None) };
    // A tag that is a version has to be the chart's, and is then left out. Any other tag stays.
    let digest = revision.strip_prefix(&format!("{CHART_VERSION}@")).unwrap_or(&revision);
    (format!("{CHART_VERSION}+{}", &hex[..12]), Some(digest.into()))
}

fn running(action: &str) -> String {
    format!("Running '{action}' action with timeout of 5m0s")
}

/// The release's records. They are kept beside the HelmRelease, whatever the target namespace.
fn records(run: &Run<'_>, more_labels: &str) -> Vec<Value> {
    run.api()
        .list(SECRET, &format!("owner=helm,name={}{more_labels}", text(&run.seen["spec"]["releaseName"])))
}

/// Helm's part of an install, upgrade or rollback to this spec. Says whether it succeeded.
fn release(run: &Run<'_>, action: &str, spec: &Value) -> Option<bool> {
    let (api, name, version) = (run.api(), text(&spec["releaseName"]), records(run, "").len() + 1);
    let (hooks, manifests) = render(run, spec);
    let record = |status: &str| {
        let labels = json!({"owner": "helm", "name": name, "version": version.to_string(), "status": status});
        let record =
            secret(&format!("sh.helm.release.v1.{name}.v{version}"), &[("release", &spec.to_string())]);
        api.apply(record.merge(json!({"type": "helm.sh/release.v1", "metadata": {"labels": labels}})));
    };
    record(&format!("pending-{action}"));
    let mut succeeded = run_hooks(run, &hooks, &format!("pre-{action}"))?;
    if succeeded {
        run.apply_all(&manifests)?;
        succeeded = (spec[action]["disableWait"] == true || run.wait_healthy(&manifests)?)
            && run_hooks(run, &hooks, &format!("post-{action}"))?;
    }
    if succeeded {
        for earlier in records(run, ",status=deployed") {
            api.label(&Object::of(&earlier), "status", "superseded");
        }
    }
    record(if succeeded { "deployed" } else { "failed" });
    Some(succeeded)
}

/// Makes each hook of this event anew, and waits for each Job. Says whether all succeeded.
fn run_hooks(run: &Run<'_>, hooks: &[Manifest], event: &str) -> Option<bool> {
    let mut hooks: Vec<_> = hooks.iter().filter(|it| hook(it).contains(event)).collect();
    hooks.sort_by_key(|it| it.0["kind"] == "Job");
    for hook in hooks {
        let (api, object) = (run.api(), Object::of(&hook.0));
        if api.find(&object).is_some() {
            api.delete(&object);
        }
        run.apply_all(std::slice::from_ref(hook))?;
        let has = |name| condition(&api.get(&object), name)["status"] == "True";
        run.world.until(|| object.kind != JOB || has("Complete") || has("Failed"))?;
        if has("Failed") {
            return Some(false);
        }
    }
    Some(true)
}

/// Makes the HelmChart, and has it follow its source as source-controller would.
fn build_chart(run: &mut Run<'_>) {
    let Object { namespace, name, .. } = run.object;
    let chart =
        manifest(HELM_CHART, &format!("{namespace}-{name}")).merge(json!({"spec": {"interval": "1h"}}));
    let chart = run.api().apply(chart.merge(json!({"spec": run.seen["spec"]["chart"]["spec"]})));
    let status = json!({"artifact": artifact(CHART_VERSION), "observedSourceArtifactRevision": run.world.head().revision});
    run.world.publish(&chart, status);
    run.seen["status"]["helmChart"] = json!(format!("{namespace}/{}", chart.name));
}

/// The hooks, and the release's own objects.
fn render(run: &Run<'_>, spec: &Value) -> (Vec<Manifest>, Vec<Manifest>) {
    let (name, target) = (text(&spec["releaseName"]), text(&spec["targetNamespace"]));
    let values = scratch_path("values.json");
    std::fs::write(&values, spec["values"].to_string()).unwrap();
    let rendered = run.world.helm.run(&["template", name, APP_CHART, "--values", values.to_str().unwrap()]);
    let place = |object: Value| {
        let namespace = object["metadata"]["namespace"].as_str().unwrap_or(target).to_owned();
        Manifest(object).in_namespace(&namespace)
    };
    let (hooks, manifests): (Vec<_>, Vec<_>) =
        parse_yaml(&rendered).into_iter().map(place).partition(|it| !hook(it).is_empty());
    let claim = |manifest| {
        run.claim(manifest)
            .annotate("meta.helm.sh/release-name", name)
            .annotate("meta.helm.sh/release-namespace", target)
    };
    (hooks, manifests.into_iter().map(claim).collect())
}

fn hook(manifest: &Manifest) -> &str {
    text(&manifest.0["metadata"]["annotations"]["helm.sh/hook"])
}
