//! kustomize-controller's writes.

use super::*;

const RETRY: Duration = Duration::from_secs(2);

/// Returns how long to wait before a retry, if one is needed.
pub(super) fn reconcile(run: &mut Run<'_>) -> Option<Option<Duration>> {
    let (Commit { revision, folders }, spec) = (run.world.head(), run.seen["spec"].clone());
    let is_pending = |link: &Value| {
        let dependency = run.world.api.get(&run.world.api.object(KUSTOMIZATION, text(&link["name"])));
        !is_ready(&dependency) || dependency["status"]["lastAppliedRevision"] != revision
    };
    if items(&spec["dependsOn"]).iter().any(is_pending) {
        run.set("Ready", "False", "DependencyNotReady", "dependency is not ready").report()?;
        return Some(Some(Duration::from_secs(REQUEUE_SECONDS)));
    }

    let stage = |what: &str| format!("{what} for revision {revision} with a timeout of 5m0s");
    run.set("Ready", "Unknown", "Progressing", "Reconciliation in progress");
    run.progress(&stage("Fetching manifests")).report()?;
    run.progress(&stage("Building manifests")).report()?;
    run.seen["status"]["lastAttemptedRevision"] = json!(revision);
    run.progress(&stage("Detecting drift")).report()?;

    let manifests: Vec<_> = folders[text(&spec["path"])].iter().map(|it| run.claim(it.clone())).collect();
    for manifest in &manifests {
        if let Err(error) = run.apply(manifest, true)? {
            run.set("Reconciling", "True", "ProgressingWithRetry", &stage("Detecting drift"));
            run.set("Ready", "False", "ReconciliationFailed", &error.message).report()?;
            return Some(Some(RETRY));
        }
    }
    manifests.iter().for_each(|manifest| absorb_kubectl(run, &Object::of(&manifest.0)));
    run.apply_all(&manifests)?;

    if spec["wait"] == true {
        let checking = stage("Running health checks");
        run.progress(&checking).set("Healthy", "Unknown", "Progressing", &checking).report()?;
        if !run.wait_healthy(&manifests)? {
            run.set("Reconciling", "True", "ProgressingWithRetry", &checking);
            run.set("Healthy", "False", "HealthCheckFailed", "health check failed");
            run.set("Ready", "False", "HealthCheckFailed", "health check failed").report()?;
            return Some(Some(RETRY));
        }
        run.set("Healthy", "True", "Succeeded", "Health check passed").report()?;
    }
    run.seen["status"]["lastAppliedRevision"] = json!(revision);
    run.succeed("ReconciliationSucceeded").map(|()| None)
}

/// Takes over the fields of some managers, which the next apply then removes. It undoes `kubectl rollout restart`.
fn absorb_kubectl(run: &Run<'_>, object: &Object) {
    let Some(seen) = run.world.api.find(object) else { return };
    let is_absorbed = |entry: &&Value| {
        ["kubectl", "before-first-apply"].iter().any(|prefix| text(&entry["manager"]).starts_with(prefix))
    };
    let (absorbed, mut kept): (Vec<_>, Vec<_>) =
        items(&seen["metadata"]["managedFields"]).iter().partition(is_absorbed);
    let own = kept.iter().position(|entry| entry["manager"] == "kustomize-controller");
    let Some(own) = own.filter(|_| !absorbed.is_empty()) else { return };
    let merge = |own: Manifest, entry: &Value| own.merge(json!({"fieldsV1": entry["fieldsV1"]}));
    let merged = absorbed.into_iter().fold(Manifest(kept[own].clone()), merge);
    kept[own] = &merged.0;
    run.api().patch(object, json!({"metadata": {"managedFields": kept}}));
}
