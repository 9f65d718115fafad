//! helm-controller's writes, for the chart `e2e/charts/app`. No action times out, so none is ever remediated.

use lull_e2e::{helm::APP_CHART, process::scratch_path};

use super::*;

const HELM_CHART: Kind = Kind::new("source.toolkit.fluxcd.io/v1", "HelmChart");
const CHART_VERSION: &str = "0.1.0";

pub(super) fn reconcile(run: &mut Run<'_>) -> Option<()> {
    let spec = run.seen["spec"].clone();
    build_chart(run);
    run.progress("Fulfilling prerequisites").report()?;

    let (hooks, manifests): (Vec<_>, Vec<_>) =
        render(run, &spec).into_iter().partition(|it| !hook(it).is_empty());
    let (name, target) = (text(&spec["releaseName"]), text(&spec["targetNamespace"]));
    let claim = |manifest| {
        run.claim(manifest)
            .annotate("meta.helm.sh/release-name", name)
            .annotate("meta.helm.sh/release-namespace", target)
    };
    let manifests: Vec<_> = manifests.into_iter().map(claim).collect();
    if run.seen["status"]["lastAttemptedGeneration"] == run.seen["metadata"]["generation"] {
        if spec["driftDetection"]["mode"] == "enabled" {
            run.apply_all(&manifests)?;
        }
        return run.succeed("UpgradeSucceeded");
    }

    // Records are kept beside the HelmRelease, whatever the target namespace.
    let version = run.api().list(SECRET, &format!("owner=helm,name={name}")).len() + 1;
    let action = if version == 1 { "install" } else { "upgrade" };
    let api = run.api();
    let record = |version: usize, status: &str| {
        let labels = json!({"owner": "helm", "name": name, "version": version.to_string(), "status": status});
        let record = manifest(SECRET, &format!("sh.helm.release.v1.{name}.v{version}"));
        api.apply(record.merge(json!({"type": "helm.sh/release.v1", "metadata": {"labels": labels}})));
    };
    run.seen["status"]["lastAttemptedGeneration"] = run.seen["metadata"]["generation"].clone();
    run.seen["status"]["lastAttemptedRevision"] = json!(CHART_VERSION);
    run.seen["status"]["storageNamespace"] = json!(run.object.namespace);
    let running = format!("Running '{action}' action with timeout of 5m0s");
    run.progress(&running).set("Ready", "Unknown", "Progressing", &running).report()?;
    record(version, &format!("pending-{action}"));

    let mut hooks: Vec<_> =
        hooks.into_iter().filter(|it| hook(it).contains(&format!("pre-{action}"))).collect();
    hooks.sort_by_key(|it| it.0["kind"] == "Job");
    for hook in hooks {
        let object = Object::of(&hook.0);
        if api.find(&object).is_some() {
            api.delete(&object);
        }
        run.apply_all(std::slice::from_ref(&hook))?;
        run.wait_healthy(&[hook])?;
    }
    run.apply_all(&manifests)?;
    if spec[action]["disableWait"] != true {
        run.wait_healthy(&manifests)?;
    }
    if version > 1 {
        record(version - 1, "superseded");
    }
    record(version, "deployed");
    run.succeed(if version == 1 { "InstallSucceeded" } else { "UpgradeSucceeded" })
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

fn render(run: &Run<'_>, spec: &Value) -> Vec<Manifest> {
    let values = scratch_path("values.json");
    std::fs::write(&values, spec["values"].to_string()).unwrap();
    let rendered = run.world.helm.run(&[
        "template",
        text(&spec["releaseName"]),
        APP_CHART,
        "--values",
        values.to_str().unwrap(),
    ]);
    parse_yaml(&rendered)
        .into_iter()
        .map(|it| Manifest(it).in_namespace(text(&spec["targetNamespace"])))
        .collect()
}

fn hook(manifest: &Manifest) -> &str {
    text(&manifest.0["metadata"]["annotations"]["helm.sh/hook"])
}
