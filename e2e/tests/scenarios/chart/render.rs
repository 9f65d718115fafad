//! Renders the chart, and looks things up in the result.

use std::fs;

use lull_e2e::{
    process::{run, scratch_path},
    *,
};

pub const HELMS: [HelmVersion; 2] = [HelmVersion::V3, HelmVersion::V4];

/// A path in the repository, as an argument.
pub fn path(relative: &str) -> String {
    repository().join(relative).display().to_string()
}

/// The argument that gives Helm these values.
pub fn values(yaml: &str) -> String {
    let file = scratch_path("values.yaml");
    fs::write(&file, yaml).unwrap();
    format!("--values={}", file.display())
}

/// Helm, for the namespace `ops`.
pub fn helm(version: HelmVersion) -> Helm {
    Helm::new(&Cluster::shared(), version, "ops")
}

/// What `helm install` tells the user.
pub fn notes(yaml: &str) -> String {
    let args = ["install", "prod", &path("deploy/chart"), "--dry-run=client", &values(yaml)];
    helm(HelmVersion::V4).run(&args).split_once("\nNOTES:").expect("notes").1.to_owned()
}

/// The objects of the release `prod`.
#[derive(Debug, PartialEq)]
pub struct Rendered(pub Vec<Value>);

#[track_caller]
pub fn render(yaml: &str) -> Rendered {
    Rendered::by(HelmVersion::V4, &path("deploy/chart"), yaml).unwrap()
}

impl Rendered {
    pub fn by(version: HelmVersion, chart: &str, yaml: &str) -> anyhow::Result<Self> {
        Self::with(&helm(version), chart, yaml)
    }

    pub fn with(helm: &Helm, chart: &str, yaml: &str) -> anyhow::Result<Self> {
        Ok(Self(parse_yaml(&run(&mut helm.command(&["template", "prod", chart, &values(yaml)]))?)))
    }

    pub fn all(&self, kind: &str) -> Vec<&Value> {
        self.0.iter().filter(|object| object["kind"] == kind).collect()
    }

    /// The ClusterRole that is added to `view` is the tenants', and does not count.
    #[track_caller]
    pub fn one(&self, kind: &str) -> &Value {
        let mut own = self.all(kind);
        own.retain(|it| it["metadata"]["labels"]["rbac.authorization.k8s.io/aggregate-to-view"].is_null());
        let [only] = own[..] else { panic!("there should be one {kind}: {self:#?}") };
        only
    }

    pub fn pod(&self) -> &Value {
        &self.one("Deployment")["spec"]["template"]
    }

    pub fn container(&self) -> &Value {
        &self.pod()["spec"]["containers"][0]
    }

    pub fn args(&self) -> Vec<&str> {
        items(&self.container()["args"]).iter().map(text).collect()
    }

    /// The verbs allowed on a resource, by roles in a namespace or, for `None`, in the whole cluster.
    pub fn verbs(&self, namespace: Option<&str>, resource: &str) -> Vec<&str> {
        let roles = self.0.iter().filter(|role| role["metadata"]["namespace"].as_str() == namespace);
        let rules = roles.flat_map(|role| items(&role["rules"]));
        let rules = rules.filter(|rule| items(&rule["resources"]).iter().any(|it| it == resource));
        rules.flat_map(|rule| items(&rule["verbs"])).map(text).collect()
    }
}
