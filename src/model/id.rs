//! What identifies a source and a workload. Both sort by namespace first, so a namespace is one range of a map.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Name, named_enum};

named_enum! {
    /// The kinds that hold config.
    SourceKind {
        ConfigMap = "ConfigMap",
        Secret = "Secret",
        /// The versions of the objects that the Secrets Store CSI driver has mounted for a class.
        SecretProviderClass = "SecretProviderClass",
    }
}

named_enum! {
    /// The kinds that lull restarts.
    WorkloadKind {
        Deployment = "Deployment",
        StatefulSet = "StatefulSet",
        DaemonSet = "DaemonSet",
        Job = "Job",
        CronJob = "CronJob",
        Rollout = "Rollout",
        DeploymentConfig = "DeploymentConfig",
    }
}

impl SourceKind {
    /// The kind as Reloader spells it in markers and alerts.
    pub fn token(self) -> String {
        self.name().to_ascii_uppercase()
    }
}

impl WorkloadKind {
    /// Jobs and CronJobs are judged without pods.
    pub fn is_batch(self) -> bool {
        matches!(self, Self::Job | Self::CronJob)
    }

    /// Reads a kind as kubectl does: any case, singular, plural or short, with or without its group.
    pub fn parse(text: &str) -> Option<Self> {
        let text = text.split('.').next().unwrap_or(text).to_ascii_lowercase();
        Self::ALL.iter().copied().find(|kind| {
            let name = kind.name().to_ascii_lowercase();
            text == name || text.strip_suffix('s') == Some(&name) || text == kind.short_name()
        })
    }

    fn short_name(self) -> &'static str {
        match self {
            Self::Deployment => "deploy",
            Self::StatefulSet => "sts",
            Self::DaemonSet => "ds",
            Self::Job => "job",
            Self::CronJob => "cj",
            Self::Rollout => "ro",
            Self::DeploymentConfig => "dc",
        }
    }
}

/// A namespaced object of kind `K`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Id<K> {
    pub namespace: Name,
    pub kind: K,
    pub name: Name,
}

pub type SourceId = Id<SourceKind>;
pub type WorkloadId = Id<WorkloadKind>;

impl<K> Id<K> {
    pub fn new(namespace: impl Into<Name>, kind: K, name: impl Into<Name>) -> Self {
        Self { namespace: namespace.into(), kind, name: name.into() }
    }

    /// Another object in the same namespace.
    pub fn sibling<L>(&self, kind: L, name: impl Into<Name>) -> Id<L> {
        Id::new(self.namespace.clone(), kind, name)
    }
}

impl<K: fmt::Display> Id<K> {
    /// `deployment/web`, as kubectl writes it.
    pub fn short(&self) -> String {
        format!("{}/{}", self.kind.to_string().to_ascii_lowercase(), self.name)
    }
}

/// `shop/deployment/web`.
impl<K: fmt::Display> fmt::Display for Id<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.short())
    }
}
