//! Builders for the sources and workloads that tests create.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::{CONFIG_MAP, CRON_JOB, DAEMON_SET, DEPLOYMENT, JOB, Kind, Object, SECRET, STATEFUL_SET, items};

/// An object on its way to [`Api::create`](crate::Api::create) or [`Api::apply`](crate::Api::apply).
#[derive(Clone, Debug)]
pub struct Manifest(pub Value);

impl From<Manifest> for Value {
    fn from(manifest: Manifest) -> Self {
        manifest.0
    }
}

/// An object of any kind, with nothing but a name.
pub fn manifest(kind: Kind, name: &str) -> Manifest {
    Manifest(json!({"apiVersion": kind.api_version, "kind": kind.name, "metadata": {"name": name}}))
}

/// The objects in a YAML stream.
pub fn parse_yaml(yaml: &str) -> Vec<Value> {
    let documents: Vec<Value> = serde_saphyr::from_multiple(yaml).expect("valid YAML");
    documents.into_iter().filter(Value::is_object).collect()
}

pub fn secret(name: &str, data: &[(&str, &str)]) -> Manifest {
    source(SECRET, name, data)
}

pub fn config_map(name: &str, data: &[(&str, &str)]) -> Manifest {
    source(CONFIG_MAP, name, data)
}

pub fn source(kind: Kind, name: &str, data: &[(&str, &str)]) -> Manifest {
    let data: Value = data.iter().map(|(key, value)| (*key, encoded(kind, value))).collect();
    manifest(kind, name).merge(json!({"data": data}))
}

/// A value as it stands in a source's `data`.
pub(crate) fn encoded(kind: Kind, value: &str) -> String {
    if kind == SECRET { BASE64_STANDARD.encode(value) } else { value.to_owned() }
}

pub fn deployment(name: &str) -> Manifest {
    workload(DEPLOYMENT, name)
}

pub fn stateful_set(name: &str) -> Manifest {
    workload(STATEFUL_SET, name)
}

/// It gets one pod on each of the cluster's two Nodes.
pub fn daemon_set(name: &str) -> Manifest {
    workload(DAEMON_SET, name)
}

pub fn job(name: &str) -> Manifest {
    workload(JOB, name)
}

/// Its schedule is 29 February.
pub fn cron_job(name: &str) -> Manifest {
    workload(CRON_JOB, name)
}

/// A workload with one replica and one container, `app`. It reads nothing and is not opted in.
/// A kind that is not built in gets a Deployment's shape.
pub fn workload(kind: Kind, name: &str) -> Manifest {
    let labels = json!({"app": name});
    let mut template =
        json!({"metadata": {"labels": labels}, "spec": {"containers": [{"name": "app", "image": "app:1"}]}});
    if kind == JOB || kind == CRON_JOB {
        template["spec"]["restartPolicy"] = json!("Never");
    }
    let selector = json!({"matchLabels": labels});
    let spec = match kind.name {
        "Job" => json!({"template": template, "backoffLimit": 0}),
        "CronJob" => {
            json!({"schedule": "0 0 29 2 *", "jobTemplate": {"spec": {"template": template, "backoffLimit": 0}}})
        }
        "DaemonSet" => json!({"template": template, "selector": selector}),
        "StatefulSet" => {
            json!({"template": template, "selector": selector, "replicas": 1, "serviceName": name})
        }
        _ => json!({"template": template, "selector": selector, "replicas": 1}),
    };
    manifest(kind, name).merge(json!({"spec": spec}))
}

impl Manifest {
    /// Merges JSON in: objects key by key, and anything else by replacing it.
    pub fn merge(mut self, patch: Value) -> Self {
        merge(&mut self.0, patch);
        self
    }

    pub fn in_namespace(self, namespace: &str) -> Self {
        self.merge(json!({"metadata": {"namespace": namespace}}))
    }

    pub fn annotate(self, key: &str, value: &str) -> Self {
        self.merge(json!({"metadata": {"annotations": {key: value}}}))
    }

    pub fn label(self, key: &str, value: &str) -> Self {
        self.merge(json!({"metadata": {"labels": {key: value}}}))
    }

    pub fn immutable(self) -> Self {
        self.merge(json!({"immutable": true}))
    }

    /// Opts in with `reloader.stakater.com/auto`.
    pub fn auto(self) -> Self {
        self.annotate("reloader.stakater.com/auto", "true")
    }

    pub fn replicas(self, replicas: u32) -> Self {
        self.merge(json!({"spec": {"replicas": replicas}}))
    }

    pub fn image(mut self, image: &str) -> Self {
        self.container()["image"] = json!(image);
        self
    }

    /// Annotates the pod template. The [`kubelet`](crate::kubelet) stand-in obeys some annotations.
    pub fn annotate_pods(mut self, key: &str, value: &str) -> Self {
        self.template()["metadata"]["annotations"][key] = json!(value);
        self
    }

    /// Reads one key through `env`.
    pub fn env(self, source: &Object, key: &str) -> Self {
        self.add_env(source, key, false)
    }

    pub fn optional_env(self, source: &Object, key: &str) -> Self {
        self.add_env(source, key, true)
    }

    /// Reads every key through `envFrom`.
    pub fn env_from(self, source: &Object) -> Self {
        self.add_env_from(source, false)
    }

    pub fn optional_env_from(self, source: &Object) -> Self {
        self.add_env_from(source, true)
    }

    /// Mounts some keys, or all if `keys` is empty.
    pub fn volume(self, source: &Object, keys: &[&str]) -> Self {
        let name = by_kind(source, "secretName", "name");
        self.mount(json!({by_kind(source, "secret", "configMap"): {name: source.name, "items": paths(keys)}}))
    }

    /// Mounts some keys, or all if `keys` is empty, through a projected volume.
    pub fn projected(self, source: &Object, keys: &[&str]) -> Self {
        let projection =
            json!({by_kind(source, "secret", "configMap"): {"name": source.name, "items": paths(keys)}});
        self.mount(json!({"projected": {"sources": [projection]}}))
    }

    /// Mounts a volume, given without its name.
    pub fn mount(mut self, mut volume: Value) -> Self {
        let name = format!("volume-{}", items(&self.template()["spec"]["volumes"]).len());
        volume["name"] = json!(name);
        push(&mut self.template()["spec"]["volumes"], volume);
        push(&mut self.container()["volumeMounts"], json!({"name": name, "mountPath": format!("/{name}")}));
        self
    }

    /// Moves the references made so far to a new init container.
    pub fn in_init_container(mut self) -> Self {
        let plain = json!({"name": "app", "image": self.container()["image"]});
        let mut init = std::mem::replace(self.container(), plain);
        let all = &mut self.template()["spec"]["initContainers"];
        init["name"] = json!(format!("init-{}", items(all).len()));
        push(all, init);
        self
    }

    /// The pod template, for changes that have no method.
    pub fn template(&mut self) -> &mut Value {
        let is_cron_job = self.0["kind"] == "CronJob";
        let spec = &mut self.0["spec"];
        if is_cron_job { &mut spec["jobTemplate"]["spec"]["template"] } else { &mut spec["template"] }
    }

    fn container(&mut self) -> &mut Value {
        &mut self.template()["spec"]["containers"][0]
    }

    fn add_env(mut self, source: &Object, key: &str, optional: bool) -> Self {
        let env = &mut self.container()["env"];
        let reference = json!({"name": source.name, "key": key, "optional": optional.then_some(true)});
        let from = json!({by_kind(source, "secretKeyRef", "configMapKeyRef"): reference});
        push(env, json!({"name": format!("VALUE_{}", items(env).len()), "valueFrom": from}));
        self
    }

    fn add_env_from(mut self, source: &Object, optional: bool) -> Self {
        let reference = json!({"name": source.name, "optional": optional.then_some(true)});
        push(
            &mut self.container()["envFrom"],
            json!({by_kind(source, "secretRef", "configMapRef"): reference}),
        );
        self
    }
}

fn by_kind(source: &Object, secret: &'static str, config_map: &'static str) -> &'static str {
    if source.kind == SECRET { secret } else { config_map }
}

fn paths(keys: &[&str]) -> Value {
    keys.iter().map(|key| json!({"key": key, "path": key})).collect()
}

fn push(list: &mut Value, item: Value) {
    match list {
        Value::Array(list) => list.push(item),
        other => *other = json!([item]),
    }
}

fn merge(target: &mut Value, patch: Value) {
    match (target, patch) {
        (Value::Object(target), Value::Object(patch)) => {
            patch.into_iter().for_each(|(key, value)| merge(target.entry(key).or_insert(Value::Null), value));
        }
        (target, patch) => *target = patch,
    }
}
