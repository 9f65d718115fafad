//! The rule, case by case: what a source's history records, which pods that makes stale, and when they restart.

mod clocks;
mod digest;
mod history;
mod judging;
mod pacing;
mod proofs;
mod staleness;
mod window;

use lull::model::{ChangeSeq, Digest, History, ManagerTime, Source, SourceId, SourceKind, Time, Watermark};
use lull::policy::recording::{Recording, Sighting};

fn at(second: i64) -> Time {
    Time::from_seconds(second)
}

/// A write's resourceVersion, with room on both sides for others in the same second.
fn version(second: i64) -> u64 {
    second.unsigned_abs() * 10
}

/// A Secret created in second 100, as Helm wrote it in `second`.
fn secret(second: i64, data: &[(&str, u64)]) -> Source {
    Source {
        id: SourceId::new("shop", SourceKind::Secret, "db"),
        uid: Digest(1),
        version: Some(version(second)),
        created: at(100),
        written: ManagerTime(at(second)),
        writer: Some("helm".into()),
        immutable: false,
        data: data.iter().map(|(key, value)| ((*key).into(), Digest(*value))).collect(),
        annotations: Default::default(),
        provenance: Default::default(),
    }
}

fn recording(sighting: Sighting, second: i64) -> Recording {
    Recording { sighting, now: at(second), seq: ChangeSeq(version(second)), selective: false }
}

/// A watch event in this second.
fn live(second: i64) -> Recording {
    recording(Sighting::Live, second)
}

/// A list in `second`, after lull has not watched `since` an earlier one.
fn after_gap(since: i64, second: i64) -> Recording {
    let mark = Watermark { at: at(since), version: Some(version(since)), outage: None };
    recording(Sighting::Listed(Some(mark)), second)
}

/// The history of a Secret that was created and then written in these seconds, all of it watched.
fn watched(writes: &[(i64, &[(&str, u64)])]) -> History {
    let mut history = live(writes[0].0).first(&secret(writes[0].0, writes[0].1));
    for (second, data) in &writes[1..] {
        live(*second).observe(&mut history, &secret(*second, data));
    }
    history
}
