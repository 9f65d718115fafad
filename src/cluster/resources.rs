//! Where each kind lives in the API, and how requests for it are spelt.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::model::{SourceKind, WorkloadId};
use crate::protocol::Resource;

const CSI: &str = "secrets-store.csi.x-k8s.io/v1";
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

/// `v1`, or `<group>/<version>`.
pub fn api_version(resource: Resource) -> &'static str {
    match resource {
        Resource::Source(SourceKind::SecretProviderClass) | Resource::Mounts => CSI,
        Resource::Source(_) | Resource::Namespaces | Resource::DetachedPods => "v1",
        Resource::Workload(kind) => kind.api,
        Resource::Statuses => "lull.dev/v1alpha1",
    }
}

/// Its name in a path.
pub fn plural(resource: Resource) -> String {
    if let Resource::Workload(kind) = resource { kind.plural.into() } else { resource.to_string() }
}

/// Whether a cluster may lack it, or gain or lose it while lull runs.
pub fn is_optional(resource: Resource) -> bool {
    api_version(resource).contains('.')
}

/// Whoever writes a pod chooses its owner's `apiVersion`, and that becomes part of a request's path.
pub fn is_api_version(text: &str) -> bool {
    let is_plain = |part: &str| {
        part.starts_with(|c: char| c.is_ascii_alphanumeric())
            && part.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '.' | '-'))
    };
    text.split('/').count() <= 2 && text.split('/').all(is_plain)
}

/// A request's path and query.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Path(String);

impl Path {
    /// The discovery document that lists every group but the core one.
    pub fn groups() -> Self {
        Self("/apis".into())
    }

    /// The discovery document of an API.
    pub fn api(api: &str) -> Self {
        Self(format!("/{}/{api}", if api.contains('/') { "apis" } else { "api" }))
    }

    pub fn collection(api: &str, plural: &str, namespace: Option<&str>) -> Self {
        let api = Self::api(api);
        namespace.map(|namespace| api.join("namespaces").join(namespace)).unwrap_or(api).join(plural)
    }

    pub fn of(resource: Resource, namespace: Option<&str>) -> Self {
        Self::collection(api_version(resource), &plural(resource), namespace)
    }

    pub fn workload(id: &WorkloadId) -> Self {
        Self::of(Resource::Workload(id.kind), Some(&id.namespace)).join(&id.name)
    }

    pub fn join(&self, segment: &str) -> Self {
        Self(format!("{}/{}", self.0, utf8_percent_encode(segment, ESCAPED)))
    }

    pub fn with(&self, name: &str, value: &str) -> Self {
        let separator = if self.0.contains('?') { '&' } else { '?' };
        Self(format!("{}{separator}{name}={}", self.0, utf8_percent_encode(value, ESCAPED)))
    }

    pub fn with_some(&self, name: &str, value: Option<&str>) -> Self {
        value.map_or_else(|| self.clone(), |value| self.with(name, value))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}
