//! The ConfigStatus objects in the kit's cluster.

use std::collections::BTreeMap;

use lull::model::{ConfigStatus, Heartbeat, Lag, Posted, Time};
use lull::protocol::{Failure, Input, Object, Resource, StatusWrite, StatusWritten, WatchEvent};
use serde_json::{Value, json};

use super::{Kit, Ref};

#[derive(Default)]
pub struct Statuses {
    /// The cluster has the kind, for a lull that starts from now on.
    pub is_served: bool,
    pub objects: BTreeMap<Ref, Value>,
    /// Every attempt so far, with the state that it wrote, or `deleted`.
    pub writes: Vec<(Time, Ref, String)>,
    /// The API server refuses writes for these workloads.
    pub refused: Vec<Ref>,
}

impl Kit {
    fn posted(&self, object: &Value) -> Box<Posted> {
        let decoder = &self.process.as_ref().expect("lull runs").decoder;
        match decoder.object(Resource::Statuses, &object.to_string(), self.now()) {
            Ok(Some(Object::Status(posted))) => posted,
            other => panic!("{other:?}"),
        }
    }

    pub(super) fn list_statuses(&mut self) {
        for watch in self.watches(Resource::Statuses) {
            let own = self.statuses.objects.iter().filter(|(id, _)| watch.covers(id.namespace));
            let mut events = vec![WatchEvent::Added, WatchEvent::Listing];
            events.extend(own.map(|(_, object)| WatchEvent::Listed(Object::Status(self.posted(object)))));
            events.push(WatchEvent::Synced);
            self.inputs.extend(events.into_iter().map(|event| Input::Watch(watch.clone(), event)));
        }
    }

    pub(super) fn write_status(&mut self, write: StatusWrite) {
        let id = write.workload().clone();
        let known = self.statuses.objects.keys().copied().find(|it| it.name == &*id.name);
        let workload = self.cluster.find(&id).or(known).expect("a workload");
        let (what, result) = match write {
            _ if self.statuses.refused.contains(&workload) => {
                ("refused".into(), Err(Failure::Refused("no".into())))
            }
            StatusWrite::Delete(posted) => {
                self.statuses.objects.remove(&workload);
                ("deleted".into(), Ok(StatusWritten::Deleted(posted.name)))
            }
            StatusWrite::Put { status, .. } => {
                let mut object = json!(status);
                object["metadata"] = json!({
                    "namespace": id.namespace,
                    "name": ConfigStatus::usual_name(&id),
                    "resourceVersion": self.now().0.to_string(),
                });
                let posted = self.posted(&object);
                self.statuses.objects.insert(workload, object);
                (
                    status.status.state.to_string().to_lowercase(),
                    Ok(StatusWritten::Posted { posted, took_over: false }),
                )
            }
        };
        self.statuses.writes.push((self.now(), workload, what));
        self.inputs.push_back(Input::Published(id, result));
    }

    /// The states that have been written since the last call.
    pub fn published(&mut self) -> Vec<String> {
        self.statuses.writes.drain(..).map(|(.., what)| what).collect()
    }

    pub fn heartbeat(&mut self) -> Heartbeat {
        let now = self.now();
        self.process.as_mut().expect("lull runs").controller.heartbeat(now, now).expect("a heartbeat")
    }

    /// What the heartbeat says against a workload's status.
    pub fn lag(&mut self, workload: Ref) -> Option<Lag> {
        let status: ConfigStatus = serde_json::from_value(self.statuses.objects[&workload].clone()).unwrap();
        self.heartbeat().lag_of(&status.spec)
    }
}
