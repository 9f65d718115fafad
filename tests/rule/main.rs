//! The rule, case by case: what a source's history records, which pods that makes stale, and when they restart.

mod digest;
mod history;
mod pacing;
mod staleness;
mod window;

use lull::model::{ChangeSeq, Digest, History, Sighting, Source, SourceId, SourceKind, Time, Watermark};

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
        version: Some(version(second)),
        created: at(100),
        written: at(second),
        writer: Some("helm".into()),
        immutable: false,
        data: data.iter().map(|(key, value)| ((*key).into(), Digest(*value))).collect(),
        annotations: Default::default(),
        provenance: Default::default(),
    }
}

/// The history of a Secret that was created and then written in these seconds, all of it watched.
fn watched(writes: &[(i64, &[(&str, u64)])]) -> History {
    let mut history = History::first(&secret(writes[0].0, writes[0].1), Sighting::Live, ChangeSeq(1));
    for (second, data) in &writes[1..] {
        history.observe(&secret(*second, data), Sighting::Live, at(*second), ChangeSeq(version(*second)));
    }
    history
}

/// A list after lull has not watched since `second`.
fn after_gap_from(second: i64) -> Sighting {
    Sighting::Listed(Some(Watermark { at: at(second), version: Some(version(second)) }))
}
