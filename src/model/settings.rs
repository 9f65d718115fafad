//! What the flags decide, in the form that decisions use.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use strum::{Display, VariantArray};

use super::custom::CustomKind;
use super::id::SourceKind;
use super::kind::WorkloadKind;

/// How a user asks for restarts to be made.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Default, Serialize, Deserialize, Display, VariantArray)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Strategy {
    #[default]
    Auto,
    Template,
    Evict,
    EnvVars,
    Annotations,
}

/// Whether a restart needs a person.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Default, Serialize, Display, VariantArray)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Mode {
    #[default]
    Auto,
    Notify,
    Approve,
}

/// Reloader's annotation keys that a flag can rename.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct AnnotationKeys {
    pub auto: String,
    pub configmap_auto: String,
    pub secret_auto: String,
    pub configmap_reload: String,
    pub secret_reload: String,
    pub search: String,
    pub matched: String,
    pub ignore: String,
    pub pause_period: String,
    pub paused_at: String,
}

impl Default for AnnotationKeys {
    fn default() -> Self {
        Self {
            auto: "reloader.stakater.com/auto".into(),
            configmap_auto: "configmap.reloader.stakater.com/auto".into(),
            secret_auto: "secret.reloader.stakater.com/auto".into(),
            configmap_reload: "configmap.reloader.stakater.com/reload".into(),
            secret_reload: "secret.reloader.stakater.com/reload".into(),
            search: "reloader.stakater.com/search".into(),
            matched: "reloader.stakater.com/match".into(),
            ignore: "reloader.stakater.com/ignore".into(),
            pause_period: "deployment.reloader.stakater.com/pause-period".into(),
            paused_at: "deployment.reloader.stakater.com/paused-at".into(),
        }
    }
}

impl AnnotationKeys {
    pub fn typed_auto(&self, kind: SourceKind) -> &str {
        match kind {
            SourceKind::ConfigMap => &self.configmap_auto,
            SourceKind::Secret => &self.secret_auto,
            SourceKind::SecretProviderClass => "secretproviderclass.reloader.stakater.com/auto",
        }
    }

    pub fn reload(&self, kind: SourceKind) -> &str {
        match kind {
            SourceKind::ConfigMap => &self.configmap_reload,
            SourceKind::Secret => &self.secret_reload,
            SourceKind::SecretProviderClass => "secretproviderclass.reloader.stakater.com/reload",
        }
    }

    pub fn exclude(&self, kind: SourceKind) -> &'static str {
        match kind {
            SourceKind::ConfigMap => "configmaps.exclude.reloader.stakater.com/reload",
            SourceKind::Secret => "secrets.exclude.reloader.stakater.com/reload",
            SourceKind::SecretProviderClass => "secretproviderclasses.exclude.reloader.stakater.com/reload",
        }
    }

    /// The ten keys, in a fixed order.
    pub fn all(&self) -> [&str; 10] {
        [
            &self.auto,
            &self.configmap_auto,
            &self.secret_auto,
            &self.configmap_reload,
            &self.secret_reload,
            &self.search,
            &self.matched,
            &self.ignore,
            &self.pause_period,
            &self.paused_at,
        ]
    }

    /// Whether an annotation could be meant for lull, misspelt or not. No other is kept.
    pub fn concerns(&self, key: &str) -> bool {
        let domain = key.split('/').next().unwrap_or(key).to_ascii_lowercase();
        domain.contains("reloader")
            || domain.contains("stakater")
            || domain.ends_with("lull.dev")
            || domain.split('.').next() == Some("lull")
            || (domain.len().abs_diff(8) <= 2 && strsim::osa_distance(&domain, "lull.dev") <= 2)
            || self.all().contains(&key)
    }
}

/// What lull may look at.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Scope {
    /// Empty means all.
    pub namespaces: Vec<String>,
    pub ignored_namespaces: Vec<String>,
    pub namespace_selector: Option<String>,
    /// Applies to sources, never to workloads.
    pub source_selector: Option<String>,
    /// With `namespaces`: where else the deploy tools' objects may be read.
    pub owner_namespaces: Vec<String>,
    pub sources: Vec<SourceKind>,
    pub workloads: Vec<WorkloadKind>,
    /// The rows of those `workloads` that are not compiled in.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub custom_kinds: Vec<CustomKind>,
}

impl Default for Scope {
    fn default() -> Self {
        Self {
            namespaces: Vec::new(),
            ignored_namespaces: Vec::new(),
            namespace_selector: None,
            source_selector: None,
            owner_namespaces: Vec::new(),
            sources: vec![SourceKind::ConfigMap, SourceKind::Secret],
            workloads: WorkloadKind::all().filter(|kind| kind.by_default).collect(),
            custom_kinds: Vec::new(),
        }
    }
}

impl Scope {
    /// Whether lull has cluster-wide rights, as opposed to a Role in each listed namespace.
    pub fn is_global(&self) -> bool {
        self.namespaces.is_empty()
    }

    /// Whether a deploy tool's objects in `namespace` may be read.
    pub fn reaches_owners_in(&self, namespace: &str) -> bool {
        self.is_global()
            || self.namespaces.iter().chain(&self.owner_namespaces).any(|listed| listed == namespace)
    }

    /// Whether a source that lull does not see is known not to exist.
    pub fn sees_all(&self, kind: SourceKind, name: &str) -> bool {
        kind != SourceKind::SecretProviderClass
            && self.source_selector.is_none()
            && self.sources.contains(&kind)
            && !name.starts_with(HELM_RECORD_PREFIX)
    }
}

/// How the names of Helm's release records begin. They are never sources.
pub const HELM_RECORD_PREFIX: &str = "sh.helm.release.v1.";

/// Everything that decisions depend on. The ledger holds a copy, so that the CLI judges as the controller does.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Settings {
    pub debounce: Duration,
    pub debounce_max: Duration,
    pub settle: Duration,
    pub max_hold: Duration,
    pub hold_notice: Duration,
    pub progress_deadline: Duration,
    pub outage_grace: Duration,
    pub soak: Duration,
    pub strategy: Strategy,
    /// Zero is no cap.
    pub max_concurrent: usize,
    pub dry_run: bool,
    pub staged: bool,
    /// Zero turns the loop breaker off.
    pub loop_limit: usize,
    pub loop_window: Duration,
    pub loop_delay: Duration,
    pub auto_reload_all: bool,
    pub reload_on_create: bool,
    pub reload_on_delete: bool,
    /// Changes are announced to a webhook, and no workload is looked at.
    pub webhook_only: bool,
    /// Read it through [`Self::publishes`]. A lull that does not know the field publishes nothing.
    #[serde(default)]
    pub config_status: bool,
    /// A reload in place may go through `pods/proxy`, and through `pods/exec`.
    pub in_place_http: bool,
    pub in_place_exec: bool,
    pub keys: AnnotationKeys,
    pub scope: Scope,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            debounce: Duration::from_secs(5),
            debounce_max: Duration::from_secs(60),
            settle: Duration::from_secs(15),
            max_hold: Duration::from_secs(15 * 60),
            hold_notice: Duration::from_secs(30),
            progress_deadline: Duration::from_secs(10 * 60),
            outage_grace: Duration::from_secs(90),
            soak: Duration::ZERO,
            strategy: Strategy::Auto,
            max_concurrent: 0,
            dry_run: false,
            staged: false,
            loop_limit: 5,
            loop_window: Duration::from_secs(10 * 60),
            loop_delay: Duration::from_secs(30),
            auto_reload_all: false,
            reload_on_create: false,
            reload_on_delete: false,
            webhook_only: false,
            config_status: true,
            in_place_http: false,
            in_place_exec: false,
            keys: AnnotationKeys::default(),
            scope: Scope::default(),
        }
    }
}
