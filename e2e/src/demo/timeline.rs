//! Merges the audit log, Helm's records, the pods' history and lull's log into one timeline.

use crate::{audit::Request, *};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Actor {
    Helm,
    Pod,
    Lull,
}

pub struct Entry {
    pub time: Timestamp,
    pub actor: Actor,
    pub text: String,
}

/// All that has happened to a workload and to the release of the same name, oldest first.
pub fn collect(t: &Scenario, helm: &Helm, lull: &Lull, workload: &Object) -> Vec<Entry> {
    let mut entries = Vec::new();
    let mut add = |time, actor, text| entries.push(Entry { time, actor, text });

    let mut records = helm.records(&workload.name);
    records.dedup_by(|a, b| (a.revision, &a.status) == (b.revision, &b.status));
    for record in records.iter().filter(|record| record.status != "superseded") {
        add(record.received, Actor::Helm, format!("revision {} is {}", record.revision, record.status));
    }
    for request in
        t.requests().iter().filter(|request| request.succeeded() && request.name.starts_with(&workload.name))
    {
        if request.user == "deployer" {
            let verb = if request.verb == "delete" { "deletes" } else { "applies" };
            add(request.received, Actor::Helm, format!("{verb} {}", target(request)));
        } else if request.is_revision_cause() {
            add(request.received, Actor::Lull, format!("notes the cause on {}", target(request)));
        } else if request.is_by_lull() && request.is_workload_write() {
            add(request.received, Actor::Lull, format!("patches {}", target(request)));
        }
    }

    for pod in t
        .cluster
        .kubelet
        .pods(&workload.namespace)
        .iter()
        .filter(|pod| pod.workload.starts_with(&workload.name))
    {
        let name = &pod.object.name;
        let read: String =
            pod.read.iter().map(|read| format!(", reads {}={}", read.key, read.value)).collect();
        let end = if pod.workload == workload.name { "stops" } else { "finishes" };
        let start = if pod.restarts > 0 { "has crashed, and again starts" } else { "starts" };
        for (time, what) in
            [(pod.started, format!("{start} {}{read}", pod.image)), (pod.ended, end.to_owned())]
        {
            if let Some(time) = time {
                add(time, Actor::Pod, format!("{name} {what}"));
            }
        }
    }

    let name = format!("{}/{workload}", workload.namespace);
    for line in lull.log_lines().iter().filter(|line| line["workload"] == name) {
        if let Ok(time) = text(&line["time"]).parse() {
            add(time, Actor::Lull, reason(line));
        }
    }
    entries.sort_by_key(|entry| entry.time);
    entries
}

fn target(request: &Request) -> String {
    format!("{}/{}", request.resource.trim_end_matches('s'), request.name)
}

/// A log line's message, with the fields that say why.
fn reason(line: &Value) -> String {
    let hold = line["hold"].as_str().map(|hold| format!(" ({hold})")).unwrap_or_default();
    let why = ["detail", "changes", "outcome"]
        .iter()
        .find_map(|field| line[field].as_str().filter(|why| !why.is_empty()));
    format!("{}{hold}{}", text(&line["msg"]), why.map(|why| format!(": {why}")).unwrap_or_default())
}
