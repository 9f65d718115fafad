//! Deploy tools, their objects that own a workload or a source, and what such an owner is doing.

use std::fmt;

use serde::{Deserialize, Serialize};
use strum::{Display, IntoStaticStr};

use super::common::Name;
use super::id::WorkloadId;
use super::time::Time;

/// A deploy tool, as recognised from a field manager's name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr, Display, Serialize, Deserialize)]
pub enum Tool {
    Helm,
    #[strum(to_string = "kustomize-controller")]
    FluxKustomize,
    #[strum(to_string = "helm-controller")]
    FluxHelm,
    #[strum(to_string = "Argo CD")]
    ArgoCd,
    Terraform,
    #[strum(to_string = "kapp")]
    Kapp,
    Pulumi,
    Fleet,
    #[strum(to_string = "flux-operator")]
    FluxOperator,
}

impl Tool {
    pub fn of_manager(manager: &str) -> Option<Self> {
        match manager {
            "helm" => Some(Self::Helm),
            "kustomize-controller" => Some(Self::FluxKustomize),
            "helm-controller" => Some(Self::FluxHelm),
            "argocd-controller" | "argocd-application-controller" => Some(Self::ArgoCd),
            "Terraform" | "HashiCorp" | "OpenTofu" => Some(Self::Terraform),
            "kapp" => Some(Self::Kapp),
            "fleetagent" => Some(Self::Fleet),
            "flux-operator" => Some(Self::FluxOperator),
            // Its Helm releases are written under the name of its binary.
            "pulumi-kubernetes" | "pulumi-resource-kubernetes" | "pulumi-resource-kubernetes.exe" => {
                Some(Self::Pulumi)
            }
            // A server-side apply has a random suffix for each resource.
            _ if manager.starts_with("pulumi-kubernetes-") && !manager.contains(' ') => Some(Self::Pulumi),
            // The provider writes under the name of its binary, which holds its version.
            _ if manager.starts_with("terraform-provider-helm") && !manager.contains(' ') => Some(Self::Helm),
            _ => None,
        }
    }
}

/// The latest write to an object by a deploy tool.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ToolWrite {
    pub tool: Tool,
    pub at: Time,
}

/// A namespace and a name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Address {
    pub namespace: Name,
    pub name: Name,
}

impl Address {
    pub fn new(namespace: &str, name: &str) -> Self {
        Self { namespace: namespace.into(), name: name.into() }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

/// A deploy tool's object that an object's labels or annotations lead to.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum DeployOwner {
    Helm(Address),
    Kustomization(Address),
    /// `release` is the Helm release behind it, for when the HelmRelease is out of sight.
    HelmRelease {
        at: Address,
        release: Option<Address>,
    },
    /// Argo CD does not record its own namespace on what it writes.
    Application {
        namespace: Option<Name>,
        name: Name,
    },
}

impl DeployOwner {
    /// Empty if it is not known.
    pub fn namespace(&self) -> Name {
        match self {
            Self::Helm(at) | Self::Kustomization(at) | Self::HelmRelease { at, .. } => at.namespace.clone(),
            Self::Application { namespace, .. } => namespace.clone().unwrap_or_default(),
        }
    }

    /// Whether this owner's state accounts for writes by `tool`.
    pub fn speaks_for(&self, tool: Tool) -> bool {
        matches!(
            (self, tool),
            (Self::Helm(_), Tool::Helm | Tool::Fleet)
                | (Self::Helm(_) | Self::HelmRelease { .. }, Tool::FluxHelm)
                | (Self::Kustomization(_), Tool::FluxKustomize)
                | (Self::Application { .. }, Tool::ArgoCd)
        )
    }
}

impl fmt::Display for DeployOwner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Helm(at) => write!(f, "Helm release {at}"),
            Self::Kustomization(at) => write!(f, "Kustomization {at}"),
            Self::HelmRelease { at, .. } => write!(f, "HelmRelease {at}"),
            Self::Application { namespace: Some(namespace), name } => {
                write!(f, "Application {namespace}/{name}")
            }
            Self::Application { namespace: None, name } => write!(f, "Application {name}"),
        }
    }
}

/// Who deploys an object, as far as the object itself tells.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Provenance {
    pub owners: Box<[DeployOwner]>,
    pub last_write: Option<ToolWrite>,
}

/// What an owner is doing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Activity {
    /// Its state cannot be read: it is absent, forbidden, out of scope or in another cluster.
    Hidden,
    Idle,
    Busy(Operation),
}

/// One deploy, from its start to its end.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Operation {
    /// The same for every reading of one operation.
    pub key: String,
    pub started: Time,
    pub stage: Stage,
    /// Completes "Helm release shop/web ...".
    pub detail: String,
}

/// How far an operation has got.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Stage {
    /// It is writing, or will be shortly.
    Writing,
    /// A periodic run over manifests that have not changed.
    Routine,
    /// It may be writing or waiting for health, and does not say which.
    Opaque,
    /// It waits for health, having applied these workloads.
    Waiting { applied: Vec<WorkloadId> },
    /// It has made all its writes, and runs the hooks that come after them.
    Written,
    /// It has just ended, and another often follows at once.
    Ended { quiet_at: Time },
}

/// The result of reading an owner.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reading {
    pub activity: Activity,
    /// The API server's words, if it refused one of the reads.
    pub forbidden: Option<String>,
}
