//! The API server: objects as JSON, with one resourceVersion that rises across kinds, and `managedFields`.

use std::collections::BTreeMap;

use lull::model::{Annotations, CONFIG_HASH, Time, WorkloadId};
use lull::protocol::{Action, Done, Failure, Marker, Resource};
use serde_json::{Value, json};

use super::manifest::{Manifest, Ref, merge, template};
use super::pods::Pods;
use super::visits::Visits;

#[derive(Default)]
pub(super) struct Cluster {
    pub now: Time,
    /// By how many seconds the nodes' clocks are ahead.
    pub skew: i64,
    /// Admission takes lull's marker out of every write.
    pub strips_markers: bool,
    /// The annotations of the instance's Lease.
    pub instance: Annotations,
    /// When each resourceVersion was reached.
    pub versions: Vec<Time>,
    pub objects: BTreeMap<Ref, Value>,
    pub pods: BTreeMap<Ref, Pods>,
    pub visits: Visits,
    /// What the watches have yet to bring: each object as written, and whether that write deleted it.
    pub changes: Vec<(Ref, Value, bool)>,
}

impl Cluster {
    pub fn next_version(&mut self) -> u64 {
        self.versions.push(self.now);
        self.version()
    }

    pub fn version(&self) -> u64 {
        self.versions.len() as u64
    }

    pub fn find(&self, id: &WorkloadId) -> Option<Ref> {
        let (namespace, name) = (id.namespace.to_string().leak(), id.name.to_string().leak());
        Some(Ref { resource: Resource::Workload(id.kind), namespace, name })
            .filter(|it| self.objects.contains_key(it))
    }

    pub fn create(&mut self, Manifest { id, mut json }: Manifest, manager: &str) -> Ref {
        let namespace = Ref::namespace(id.namespace);
        if id != namespace && !self.objects.contains_key(&namespace) {
            self.create(Manifest { id: namespace, json: json!({}) }, "kubectl");
        }
        let metadata = json!({
            "name": id.name,
            "namespace": (id != namespace).then_some(id.namespace),
            "uid": format!("uid-{}", self.version()),
            "creationTimestamp": self.now.to_string(),
            "managedFields": [],
        });
        merge(&mut json["metadata"], metadata);
        assert!(self.objects.insert(id, json!({})).is_none(), "{id:?} exists");
        self.update(id, manager, |object| *object = json);
        id
    }

    /// One write, and then what the workload's controller does about it.
    pub fn update(&mut self, id: Ref, manager: &str, edit: impl FnOnce(&mut Value)) {
        self.write(id, manager, edit);
        if matches!(id.resource, Resource::Workload(_)) {
            self.reconcile(id);
        }
    }

    /// One write. As on a real API server, one that changes nothing leaves no trace.
    pub fn write(&mut self, id: Ref, manager: &str, edit: impl FnOnce(&mut Value)) {
        let mut old = self.objects[&id].clone();
        let mut new = old.clone();
        edit(&mut new);
        if new == old {
            return;
        }
        let mut entry = json!({
            "manager": manager,
            "operation": if manager == "lull" { "Apply" } else { "Update" },
            "time": self.now.to_string(),
            "fieldsV1": {},
        });
        let mut managers = new["metadata"]["managedFields"].as_array().cloned().unwrap_or_default();
        for earlier in managers.extract_if(.., |it| it["manager"] == manager) {
            entry["fieldsV1"] = earlier["fieldsV1"].clone();
        }
        for part in ["metadata", "data", "spec", "status"].into_iter().filter(|part| new[part] != old[part]) {
            merge(&mut entry["fieldsV1"], json!({format!("f:{part}"): {}}));
        }
        if new["status"] != old["status"] {
            entry["subresource"] = "status".into();
        }
        if new["spec"] != old["spec"] {
            new["metadata"]["generation"] = (old["metadata"]["generation"].as_i64().unwrap_or(0) + 1).into();
            if template(id, &mut new) != template(id, &mut old) {
                let field = if id.kind().name == "CronJob" { "f:jobTemplate" } else { "f:template" };
                entry["fieldsV1"]["f:spec"][field] = json!({});
            }
        }
        managers.push(entry);
        new["metadata"]["managedFields"] = managers.into();
        new["metadata"]["resourceVersion"] = self.next_version().to_string().into();
        self.changes.push((id, new.clone(), false));
        self.objects.insert(id, new);
    }

    pub fn delete(&mut self, id: Ref) {
        let mut object = self.objects.remove(&id).expect("an object to delete");
        object["metadata"]["resourceVersion"] = self.next_version().to_string().into();
        self.changes.push((id, object, true));
        self.pods.remove(&id);
    }

    /// Carries out one of lull's writes, with the preconditions that the real one has.
    pub fn perform(&mut self, id: Ref, action: &Action) -> Result<Done, Failure> {
        let require = |object: &Value, version: &str| {
            if object["metadata"]["resourceVersion"] == version { Ok(()) } else { Err(Failure::Conflict) }
        };
        match action {
            Action::Mark { target, version, marker, .. } => {
                let target = self.find(target).ok_or(Failure::Gone)?;
                require(&self.objects[&target], version)?;
                let kept = !self.strips_markers;
                if kept {
                    self.update(target, "lull", |object| mark(template(target, object), marker));
                }
                let generation = self.objects[&target]["metadata"]["generation"].as_i64().unwrap();
                return Ok(Done::Marked { generation, kept });
            }
            Action::Unmark { target, version, .. } => {
                let target = self.find(target).ok_or(Failure::Gone)?;
                require(&self.objects[&target], version)?;
                let stable = self.pods[&id].templates[self.pods[&id].stable]["metadata"].clone();
                self.update(target, "lull", |object| template(target, object)["metadata"] = stable);
            }
            Action::Merge { version, patch } => {
                require(&self.objects[&id], version)?;
                self.update(id, "lull", |object| merge(object, patch.clone()));
            }
            Action::Pod(step) => self.take_step(id, step)?,
            Action::Reload(visits) => visits.iter().try_for_each(|visit| self.visit(id, visit))?,
            Action::CopyJob(marker) => {
                let mut job = self.objects[&id].clone();
                job["metadata"] = json!({"annotations": job["metadata"]["annotations"]});
                let used = json!({"lull.dev/approved": null, "lull.dev/restart": null});
                merge(&mut job["metadata"]["annotations"], used);
                mark(template(id, &mut job), marker);
                return Ok(Done::Copied(job.to_string().into()));
            }
            Action::ReplaceJob(record) => {
                self.delete(id);
                self.create(Manifest { id, json: serde_json::from_str(&record.manifest).unwrap() }, "lull");
            }
            // The Job belongs to the CronJob, so lull would take no notice of it.
            Action::RunCronJob(_) | Action::LabelRevision { .. } => {}
            Action::RewordTimeout { version } => {
                require(&self.objects[&id], version)?;
                self.write(id, "lull-status", |object| {
                    object["status"]["conditions"][0]["reason"] = "Reworded".into()
                });
            }
            Action::DisownContainers => self.write(id, "lull-disown", |object| {
                for entry in object["metadata"]["managedFields"].as_array_mut().unwrap() {
                    if entry["manager"] == "lull" {
                        entry["fieldsV1"]["f:spec"]["f:template"] = json!({});
                    }
                }
            }),
            Action::ClearAnnotation { key, value } => {
                if self.objects[&id]["metadata"]["annotations"][key] != **value {
                    return Err(Failure::Refused("the patch's test failed".into()));
                }
                self.update(id, "lull-approval", |object| {
                    merge(&mut object["metadata"]["annotations"], json!({*key: null}));
                });
            }
        }
        Ok(Done::Other)
    }
}

fn mark(template: &mut Value, marker: &Marker) {
    match marker {
        Marker::Annotation { key, value } => template["metadata"]["annotations"][key] = value.as_str().into(),
        Marker::Label(value) => template["metadata"]["labels"][CONFIG_HASH] = value.as_str().into(),
        Marker::Variable { name, value, .. } => {
            let env = template["spec"]["containers"][0]["env"].as_array_mut().unwrap();
            env.retain(|variable| variable["name"] != *name);
            env.push(json!({"name": name, "value": value}));
        }
    }
}
