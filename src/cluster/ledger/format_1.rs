//! Ledger format 1 kept a source's past as `changes`, a log that undid each write. This turns it into versions.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::model::{
    Bounds, Change, ChangeSeq, Content, Differences, Event, History, ManagerTime, Name, SourceAnnotations,
    SourceRecord, Version,
};

#[derive(Deserialize)]
struct Record {
    history: Log,
    #[serde(default)]
    marks: SourceAnnotations,
}

#[derive(Deserialize)]
struct Log {
    #[serde(flatten)]
    today: History,
    #[serde(default)]
    changes: Vec<Undo>,
}

#[derive(Deserialize, Default)]
#[serde(default)]
struct Undo {
    serial: ChangeSeq,
    at: Stamp,
    writer: Option<Name>,
    /// What the source was before: `present`, which is left out, `absent`, `unknown` or `unseen`.
    was: String,
    /// The former digest of each key that the change touched.
    before: Differences,
    replaced_immutable: bool,
}

#[derive(Deserialize, Default)]
struct Stamp {
    #[serde(flatten)]
    bounds: Bounds,
    written: ManagerTime,
}

/// Reads a source's entry in either format.
pub(super) fn source(json: &str) -> Option<SourceRecord> {
    if !json.contains(r#""changes""#) {
        return serde_json::from_str(json).ok();
    }
    let Record { history: Log { today: mut history, changes }, marks } = serde_json::from_str(json).ok()?;
    let (mut differences, mut next_is_absent) = (BTreeMap::new(), history.deleted);
    for Undo { serial, at: Stamp { bounds, written }, writer, was, before, replaced_immutable } in
        changes.into_iter().rev()
    {
        differences.extend(before);
        differences.retain(|key, digest| history.data.get(key) != *digest);
        let (content, event) = match was.as_str() {
            "absent" => (Content::Absent, Event::Creation),
            "unseen" => (Content::Unseen, Event::Creation),
            "unknown" => (Content::Unknown, Event::Edit),
            _ => (Content::Known(differences.clone().into_iter().collect()), Event::Edit),
        };
        let event = if std::mem::replace(&mut next_is_absent, content == Content::Absent) {
            Event::Deletion
        } else {
            event
        };
        let untimed = bounds.latest != written.earliest_commit();
        let end = Change {
            seq: serial,
            event,
            bounds,
            written,
            untimed,
            writer,
            replaced_immutable,
            ..Change::default()
        };
        history.past.insert(0, Version { content, end });
        history.first = Some(serial);
    }
    Some(SourceRecord { history, annotations: marks })
}
