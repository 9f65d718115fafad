//! A reload in place, from the pod's side: the kubelet brings the files, and the app takes or refuses them.

use std::collections::BTreeMap;

use lull::model::{Call, File, Name, Note, RELOAD_NOTE, Time, Visit, Visited};
use lull::protocol::{Failure, Resource};
use serde_json::Value;

use super::cluster::Cluster;
use super::manifest::Ref;
use super::pods::Pod;

/// Values on which an app answers HTTP 500 and keeps its config, and on which it turns unready.
pub const REFUSED: &str = "refused";
pub const HARMFUL: &str = "harmful";

/// How the pods behave, and what has been done to them. Visits need not be expected.
#[derive(Default)]
pub struct Visits {
    /// The kubelets go on serving the old files.
    pub withheld: bool,
    /// The images have no `sha256sum`.
    pub distroless: bool,
    /// The apps have no handler for a signal yet.
    pub is_starting: bool,
    /// No call gets to the app, and each ends like this.
    pub obstacle: Option<Visited>,
    /// The API server turns every touch down.
    pub touch_failure: Option<Failure>,
    /// A visit stops after its call, as if lull had died there.
    pub cut_short: bool,
    pub touches: usize,
    pub last: Option<Visit>,
    /// Each call that an app has got.
    pub calls: Vec<(Time, Name)>,
}

impl Cluster {
    pub fn visit(&mut self, id: Ref, visit: &Visit) -> Result<(), Failure> {
        self.visits.touch_failure.clone().map_or(Ok(()), Err)?;
        let mut pods = self.pods.remove(&id).ok_or(Failure::Gone)?;
        let pod = pods.all.iter_mut().find(|pod| pod.json["metadata"]["uid"] == *visit.uid);
        let result = pod.ok_or(Failure::Gone).and_then(|pod| self.visit_pod(id, pod, visit));
        self.write_status(id, &pods);
        self.pods.insert(id, pods);
        result
    }

    fn visit_pod(&mut self, id: Ref, pod: &mut Pod, visit: &Visit) -> Result<(), Failure> {
        self.write_note(pod, visit.note);
        (self.visits.touches, self.visits.last) = (self.visits.touches + 1, Some(visit.clone()));
        let today = self.config(id);
        let files = if self.visits.withheld { &pod.read } else { &today }.clone();
        let holds = |value| {
            let has = |(source, data): (&Ref, &Value)| {
                data.as_object().unwrap().values().any(|own| *own == source.encode(value))
            };
            files.iter().any(has)
        };
        let (is_refused, is_harmful) = (holds(REFUSED), holds(HARMFUL));
        let looks = visit.proof.is_some() && !self.visits.distroless;
        let is_right = |file: &File| {
            let value = |config: &BTreeMap<Ref, Value>| {
                let is_source = |id: &Ref| {
                    (id.resource, id.name) == (Resource::Source(file.source.kind), &*file.source.name)
                };
                config
                    .iter()
                    .find(|(id, _)| is_source(id))
                    .and_then(|(_, data)| data.get(&*file.key).cloned())
            };
            value(&files) == value(&today)
        };
        let (has_arrived, proves) =
            (visit.proof.iter().flatten().all(is_right), looks && visit.is_conclusive);
        let visited = match self.visits.obstacle {
            _ if looks && !has_arrived => Visited::Undelivered,
            Some(obstacle) => obstacle,
            None if self.visits.is_starting => Visited::of_call(Ok(()), proves),
            None => {
                self.visits.calls.push((self.now, visit.pod.clone()));
                if is_refused && matches!(visit.call, Some(Call::Http { .. })) {
                    Visited::of_call(Err(Visited::Refused(500)), proves)
                } else {
                    pod.read = files;
                    if pod.ready == is_harmful {
                        self.report(pod, !is_harmful);
                    }
                    Visited::of_call(Ok(()), proves)
                }
            }
        };
        if std::mem::take(&mut self.visits.cut_short) {
            return Err(Failure::Unavailable { detail: "timed out".into(), retry_after: None });
        }
        self.write_note(pod, visit.note.after(visited, self.now));
        Ok(())
    }

    fn write_note(&mut self, pod: &mut Pod, note: Note) {
        pod.json["metadata"]["annotations"][RELOAD_NOTE] = serde_json::to_string(&note).unwrap().into();
        pod.json["metadata"]["resourceVersion"] = self.next_version().to_string().into();
    }
}
