//! Names for kinds and objects, and the API paths that follow from them.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Mutex;

use serde_json::Value;

/// A kind of object. Any custom resource with a regular plural works: `Kind::new("argoproj.io/v1alpha1", "Rollout")`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Kind {
    pub api_version: &'static str,
    pub name: &'static str,
}

pub const CONFIG_MAP: Kind = Kind::new("v1", "ConfigMap");
pub const SECRET: Kind = Kind::new("v1", "Secret");
pub const POD: Kind = Kind::new("v1", "Pod");
pub const EVENT: Kind = Kind::new("v1", "Event");
pub const NAMESPACE: Kind = Kind::new("v1", "Namespace");
pub const NODE: Kind = Kind::new("v1", "Node");
pub const DEPLOYMENT: Kind = Kind::new("apps/v1", "Deployment");
pub const STATEFUL_SET: Kind = Kind::new("apps/v1", "StatefulSet");
pub const DAEMON_SET: Kind = Kind::new("apps/v1", "DaemonSet");
pub const REPLICA_SET: Kind = Kind::new("apps/v1", "ReplicaSet");
pub const JOB: Kind = Kind::new("batch/v1", "Job");
pub const CRON_JOB: Kind = Kind::new("batch/v1", "CronJob");
pub const LEASE: Kind = Kind::new("coordination.k8s.io/v1", "Lease");
pub const CONFIG_STATUS: Kind = Kind::new("lull.dev/v1alpha1", "ConfigStatus");
pub const CRD: Kind = Kind::new("apiextensions.k8s.io/v1", "CustomResourceDefinition");

const CLUSTER_SCOPED: [&str; 9] = [
    "Namespace",
    "Node",
    "ClusterRole",
    "ClusterRoleBinding",
    "CustomResourceDefinition",
    "SubjectAccessReview",
    "ValidatingAdmissionPolicy",
    "ValidatingAdmissionPolicyBinding",
    "ValidatingWebhookConfiguration",
];

impl Kind {
    pub const fn new(api_version: &'static str, name: &'static str) -> Self {
        Self { api_version, name }
    }

    /// The kind that a manifest declares.
    pub fn of(manifest: &Value) -> Self {
        Self::new(intern(text(&manifest["apiVersion"])), intern(text(&manifest["kind"])))
    }

    /// The name in paths, RBAC rules and the audit log: `deployments`.
    pub fn plural(&self) -> String {
        let name = self.name.to_lowercase();
        match name.strip_suffix('y') {
            Some(stem) => format!("{stem}ies"),
            None if name.ends_with('s') || name.ends_with("ch") => format!("{name}es"),
            None => format!("{name}s"),
        }
    }

    pub fn is_namespaced(&self) -> bool {
        !CLUSTER_SCOPED.contains(&self.name)
    }

    /// The collection's path. An empty namespace means all of them.
    pub fn path(&self, namespace: &str) -> String {
        let root = if self.api_version.contains('/') { "apis" } else { "api" };
        if namespace.is_empty() || !self.is_namespaced() {
            format!("/{root}/{}/{}", self.api_version, self.plural())
        } else {
            format!("/{root}/{}/namespaces/{namespace}/{}", self.api_version, self.plural())
        }
    }
}

/// Lets [`Kind`] be `Copy` and `const`, at the price of keeping each distinct name for good.
fn intern(name: &str) -> &'static str {
    static NAMES: Mutex<BTreeSet<&'static str>> = Mutex::new(BTreeSet::new());
    let mut names = NAMES.lock().unwrap();
    let interned = names.get(name).copied().unwrap_or_else(|| name.to_owned().leak());
    names.insert(interned);
    interned
}

/// Names one object, which need not exist. It displays as `deployment/web`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Object {
    pub kind: Kind,
    pub namespace: String,
    pub name: String,
}

impl Object {
    pub fn new(kind: Kind, namespace: &str, name: &str) -> Self {
        Self { kind, namespace: namespace.to_owned(), name: name.to_owned() }
    }

    pub fn of(manifest: &Value) -> Self {
        let metadata = &manifest["metadata"];
        Self::new(Kind::of(manifest), text(&metadata["namespace"]), text(&metadata["name"]))
    }

    pub fn path(&self) -> String {
        format!("{}/{}", self.kind.path(&self.namespace), self.name)
    }
}

impl fmt::Display for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.kind.name.to_lowercase(), self.name)
    }
}

/// A JSON string, or "" for anything else.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// A JSON array's items, or none for anything else.
pub fn items(value: &Value) -> &[Value] {
    value.as_array().map(Vec::as_slice).unwrap_or_default()
}
