//! Objects as a user would write them.

use std::fmt;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use lull::model::{SourceKind, WorkloadKind};
use lull::protocol::Resource;
use serde_json::{Value, json};

/// The namespace of every object that names no other.
pub const SHOP: Ref = Ref::namespace("shop");

/// The owner of a workload that is [`Manifest::released`].
pub const RELEASE: &str = "Helm release shop/web";

/// Names an object.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ref {
    pub resource: Resource,
    pub namespace: &'static str,
    pub name: &'static str,
}

impl Ref {
    pub const fn namespace(name: &'static str) -> Self {
        Self { resource: Resource::Namespaces, namespace: name, name }
    }

    pub(super) fn is_secret(self) -> bool {
        self.resource == Resource::Source(SourceKind::Secret)
    }

    /// A value as it stands in this source's `data`.
    pub(super) fn encode(self, value: &str) -> String {
        if self.is_secret() { STANDARD.encode(value) } else { value.into() }
    }

    pub(super) fn kind(self) -> WorkloadKind {
        let Resource::Workload(kind) = self.resource else { panic!("{self:?} is no workload") };
        kind
    }
}

impl fmt::Debug for Ref {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}/{}", self.namespace, self.resource, self.name)
    }
}

pub struct Manifest {
    pub(super) id: Ref,
    pub(super) json: Value,
}

fn manifest(resource: Resource, name: &str) -> Manifest {
    Manifest { id: Ref { resource, namespace: SHOP.name, name: name.to_owned().leak() }, json: json!({}) }
}

fn source(kind: SourceKind, name: &str, data: &[(&str, &str)]) -> Manifest {
    let mut source = manifest(Resource::Source(kind), name);
    source.json["data"] = data.iter().map(|(key, value)| (*key, source.id.encode(value))).collect();
    source
}

pub fn secret(name: &str, data: &[(&str, &str)]) -> Manifest {
    source(SourceKind::Secret, name, data)
}

pub fn config_map(name: &str, data: &[(&str, &str)]) -> Manifest {
    source(SourceKind::ConfigMap, name, data)
}

/// A workload with one pod that has opted in with `auto`.
pub fn workload(kind: &str, name: &str) -> Manifest {
    let mut workload = manifest(Resource::Workload(WorkloadKind::parse(kind).expect("a kind")), name)
        .annotate("reloader.stakater.com/auto", "true")
        .spec(json!({"selector": {"matchLabels": {"app": name}}}));
    *template(workload.id, &mut workload.json) = json!({
        "metadata": {"labels": {"app": name}},
        "spec": {"containers": [{"name": "app", "image": "app:1", "env": [], "envFrom": []}]},
    });
    workload
}

pub fn deployment(name: &str) -> Manifest {
    let bounds = json!({"maxSurge": "25%", "maxUnavailable": "25%"});
    workload("Deployment", name).spec(json!({"strategy": {"type": "RollingUpdate", "rollingUpdate": bounds}}))
}

impl Manifest {
    pub fn namespace(mut self, namespace: &'static str) -> Self {
        self.id.namespace = namespace;
        self
    }

    pub fn annotate(mut self, key: &str, value: &str) -> Self {
        self.json["metadata"]["annotations"][key] = value.into();
        self
    }

    pub fn annotate_template(mut self, key: &str, value: &str) -> Self {
        template(self.id, &mut self.json)["metadata"]["annotations"][key] = value.into();
        self
    }

    /// Makes it part of the Helm release `shop/web`.
    pub fn released(self) -> Self {
        self.annotate("meta.helm.sh/release-name", "web").annotate("meta.helm.sh/release-namespace", "shop")
    }

    pub fn label(mut self, key: &str, value: &str) -> Self {
        self.json["metadata"]["labels"][key] = value.into();
        self
    }

    pub fn replicas(self, number: u32) -> Self {
        self.spec(json!({"replicas": number}))
    }

    /// Gives a Deployment the `Recreate` strategy.
    pub fn recreate(self) -> Self {
        self.spec(json!({"strategy": {"type": "Recreate", "rollingUpdate": null}}))
    }

    /// Merges fields into `spec`.
    pub fn spec(mut self, spec: Value) -> Self {
        merge(&mut self.json["spec"], spec);
        self
    }

    /// Reads every key of a source.
    pub fn env_from(self, source: Ref) -> Self {
        let field = if source.is_secret() { "secretRef" } else { "configMapRef" };
        self.add("envFrom", json!({field: {"name": source.name}}))
    }

    /// Mounts a Secret that need not exist.
    pub fn optional_volume(mut self, secret: &str) -> Self {
        let spec = &mut template(self.id, &mut self.json)["spec"];
        spec["volumes"] = json!([{"name": "extra", "secret": {"secretName": secret, "optional": true}}]);
        spec["containers"][0]["volumeMounts"] = json!([{"name": "extra", "mountPath": "/extra"}]);
        self
    }

    /// Mounts a source under `/etc`, as a volume of its own name.
    pub fn volume(mut self, source: Ref) -> Self {
        let spec = &mut template(self.id, &mut self.json)["spec"];
        let volume = match source.is_secret() {
            true => json!({"name": source.name, "secret": {"secretName": source.name}}),
            false => json!({"name": source.name, "configMap": {"name": source.name}}),
        };
        let push = |list: &mut Value, item| {
            *list = list.as_array().into_iter().flatten().cloned().chain([item]).collect()
        };
        push(&mut spec["volumes"], volume);
        let mount = json!({"name": source.name, "mountPath": format!("/etc/{}", source.name)});
        push(&mut spec["containers"][0]["volumeMounts"], mount);
        self
    }

    /// Changes the `spec` of the pod template.
    pub fn pod(mut self, edit: impl FnOnce(&mut Value)) -> Self {
        edit(&mut template(self.id, &mut self.json)["spec"]);
        self
    }

    /// Reads one key of a source.
    pub fn env(self, source: Ref, key: &str) -> Self {
        let field = if source.is_secret() { "secretKeyRef" } else { "configMapKeyRef" };
        self.add("env", json!({"name": key, "valueFrom": {field: {"name": source.name, "key": key}}}))
    }

    fn add(mut self, list: &str, item: Value) -> Self {
        template(self.id, &mut self.json)["spec"]["containers"][0][list].as_array_mut().unwrap().push(item);
        self
    }
}

/// A workload's pod template.
pub(super) fn template(id: Ref, object: &mut Value) -> &mut Value {
    let spec = &mut object["spec"];
    let holder = if id.kind().name == "CronJob" { &mut spec["jobTemplate"]["spec"] } else { spec };
    &mut holder["template"]
}

/// A JSON merge patch, in which null removes a field.
pub(super) fn merge(target: &mut Value, patch: Value) {
    let Value::Object(fields) = patch else { return *target = patch };
    if !target.is_object() {
        *target = json!({});
    }
    for (key, value) in fields {
        if value.is_null() {
            target.as_object_mut().unwrap().remove(&key);
        } else {
            merge(&mut target[&key], value);
        }
    }
}
