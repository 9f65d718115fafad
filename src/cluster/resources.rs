//! Where each kind lives in the API, and how requests for it are spelt.

use std::fmt::Write;

use crate::{
    model::id::{SourceKind, WorkloadId},
    protocol::Resource,
};

const CSI: &str = "secrets-store.csi.x-k8s.io/v1";

/// `v1`, or `<group>/<version>`.
pub fn api_version(resource: Resource) -> &'static str {
    match resource {
        Resource::Source(SourceKind::SecretProviderClass) | Resource::Mounts => CSI,
        Resource::Source(_) | Resource::Namespaces | Resource::DetachedPods => "v1",
        Resource::Workload(kind) => kind.api,
    }
}

/// Whether a cluster may lack it, or gain or lose it while lull runs.
pub fn is_optional(resource: Resource) -> bool {
    api_version(resource).contains('.')
}

/// A request's path and query.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Path(String);

impl Path {
    /// The discovery document of an API.
    pub fn api(api: &str) -> Self {
        Self(format!("/{}/{api}", if api.contains('/') { "apis" } else { "api" }))
    }

    pub fn collection(api: &str, plural: &str, namespace: Option<&str>) -> Self {
        namespace
            .map_or_else(|| Self::api(api), |namespace| Self::api(api).join("namespaces").join(namespace))
            .join(plural)
    }

    pub fn of(resource: Resource, namespace: Option<&str>) -> Self {
        Self::collection(api_version(resource), &resource.to_string(), namespace)
    }

    pub fn workload(id: &WorkloadId) -> Self {
        Self::of(Resource::Workload(id.kind), Some(&id.namespace)).join(&id.name)
    }

    #[must_use]
    pub fn join(mut self, segment: &str) -> Self {
        self.0.push('/');
        self.escaped(segment)
    }

    #[must_use]
    pub fn with(mut self, name: &str, value: &str) -> Self {
        self.0.push(if self.0.contains('?') { '&' } else { '?' });
        self.0.push_str(name);
        self.0.push('=');
        self.escaped(value)
    }

    #[must_use]
    pub fn with_some(self, name: &str, value: Option<&str>) -> Self {
        value.into_iter().fold(self, |path, value| path.with(name, value))
    }

    fn escaped(mut self, text: &str) -> Self {
        for byte in text.bytes() {
            if byte.is_ascii_alphanumeric() || b"-._".contains(&byte) {
                self.0.push(byte.into());
            } else {
                let _ = write!(self.0, "%{byte:02X}");
            }
        }
        self
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}
