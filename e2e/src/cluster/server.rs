//! Where an API server is, and kubeconfigs that lead there.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use serde_json::json;

use crate::process::scratch_path;

pub(crate) struct Server {
    pub url: String,
    pub certificate_authority: PathBuf,
}

impl Server {
    pub fn kubeconfig(&self, token: Option<&str>, namespace: &str) -> PathBuf {
        let cluster = json!({"server": self.url, "certificate-authority": self.certificate_authority});
        let config = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "e2e",
            "contexts": [{"name": "e2e", "context": {"cluster": "e2e", "user": "e2e", "namespace": namespace}}],
            "clusters": [{"name": "e2e", "cluster": cluster}],
            "users": [{"name": "e2e", "user": {"token": token}}],
        });
        let path = scratch_path("kubeconfig");
        fs::write(&path, config.to_string()).expect("write a kubeconfig");
        // Helm warns about a kubeconfig that others can read.
        fs::set_permissions(&path, fs::Permissions::from_mode(0o600)).expect("protect it");
        path
    }
}
