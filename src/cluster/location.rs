//! The names of the objects in which lull keeps its state.

use std::fmt;

use serde_json::{Value, json};

use super::resources::Path;

/// The label on every state object. Its value is the instance's name.
pub const INSTANCE_LABEL: &str = "lull.dev/instance";
/// Beside that on a ConfigStatus, which is in another namespace than its instance.
pub const NAMESPACE_LABEL: &str = "lull.dev/instance-namespace";
pub const LEASE_API: &str = "coordination.k8s.io/v1";

/// Where one instance of lull keeps its state.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct StateLocation {
    pub namespace: String,
    pub instance: String,
}

impl fmt::Display for StateLocation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.instance)
    }
}

impl StateLocation {
    pub(super) fn collection(&self, api: &str, plural: &str) -> Path {
        Path::collection(api, plural, Some(&self.namespace))
    }

    pub fn leases(&self) -> Path {
        self.collection(LEASE_API, "leases")
    }

    pub fn lease(&self) -> Path {
        self.leases().join(&self.instance)
    }

    /// With a hyphen it could be the name of another instance, and so of that one's Lease.
    pub fn heartbeat_name(&self) -> String {
        format!("{}.heartbeat", self.instance)
    }

    pub fn key_name(&self) -> String {
        format!("{}-key", self.instance)
    }

    pub fn shard_name(&self, index: usize) -> String {
        format!("{}-ledger-{index}", self.instance)
    }

    /// The metadata of a new state object.
    pub(super) fn metadata(&self, name: &str) -> Value {
        // Nobody's pattern or flag is to restart anything for lull's own writes.
        let annotations = json!({ "reloader.stakater.com/ignore": "true" });
        json!({ "name": name, "labels": { INSTANCE_LABEL: self.instance, "app.kubernetes.io/managed-by": "lull" }, "annotations": annotations })
    }
}
