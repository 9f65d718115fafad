//! The writes of the Secrets Store CSI driver, as its node server and its status controller make them.

use lull_e2e::*;

use super::stand_ins::MOUNT;

const MANAGER: &str = "secrets-store-csi";

/// Says which version a pod has mounted. The status is named after the pod, so the driver may find one there already: the
/// pod's own at a rotation, or that of an earlier pod of that name. It then replaces the owner and the status.
pub fn report_mount(t: &Scenario, pod: &Pod, class: &Object, version: &str) -> Object {
    let name = format!("{}-{}-{}", pod.object.name, pod.object.namespace, class.name);
    let fields = json!({
        "metadata": {
            "labels": {"internal.secrets-store.csi.k8s.io/node-name": "node-1"},
            "ownerReferences": [{"apiVersion": "v1", "kind": "Pod", "name": pod.object.name, "uid": pod.uid}],
        },
        "status": {
            "podName": pod.object.name,
            "targetPath": format!("/var/lib/kubelet/pods/{}/volumes/kubernetes.io~csi/secrets/mount", pod.uid),
            "mounted": true,
            "secretProviderClassName": class.name,
            "objects": [{"id": "secret/db", "version": version}],
        },
    });
    let driver = t.as_manager(MANAGER);
    match t.find(&t.object(MOUNT, &name)) {
        Some(found) => driver.replace(Manifest(found).merge(fields)),
        None => driver.create(manifest(MOUNT, &name).merge(fields)),
    }
}

/// Creates or updates the Secret `db` from a pod's mount. A second write gives it the pod's owner, with which it goes.
pub fn sync_secret(t: &Scenario, pod: &Pod, password: &str) -> Object {
    let driver = t.as_manager(MANAGER);
    let synced = secret("db", &[("password", password)]).label("secrets-store.csi.k8s.io/managed", "true");
    let db = match t.find(&t.object(SECRET, "db")) {
        Some(found) => driver.replace(Manifest(found).merge(synced.0)),
        None => driver.create(synced),
    };
    let owner = &pod.metadata["ownerReferences"][0];
    let owner = json!({"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": owner["name"], "uid": owner["uid"]});
    driver.patch(&db, json!({"metadata": {"ownerReferences": [owner]}}));
    db
}
