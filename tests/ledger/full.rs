//! A source for which there is no room is stored as a summary. Without room for that, the watermark stays behind it.

use lull::cluster::ledger::shards::ShardSet;
use lull::model::{
    Change, ChangeSeq, Content, Digest, History, JobRecord, Outage, Refused, SourceId, SourceKind,
    SourceRecord, Time, Updates, Watermark, WorkloadId, WorkloadKind, limits,
};

use crate::generate::sized;
use crate::shelf::{Shelf, mark};

fn db() -> SourceId {
    SourceId::new("shop", SourceKind::Secret, "db")
}

/// Secret `db` with this many keys, one of which has changed.
fn changed(keys: usize, seq: u64) -> Updates {
    let data = (0..keys).map(|key| (format!("key-{key}").into(), Digest(seq))).collect();
    let mut history = History { data, ..History::default() };
    let end = Change { seq: ChangeSeq(seq), ..Change::default() };
    history.push(Content::Known(vec![("key-0".into(), None)]), end);
    let record = SourceRecord { history, ..SourceRecord::default() };
    Updates { sources: vec![(db(), Some(record))], ..Updates::default() }
}

/// Every shard holds one Job that leaves `spare` bytes. It has been saved with `mark(1)`.
fn filled(spare: usize) -> (Shelf, ShardSet) {
    let job = |number| {
        let frame = r#""job/shop/Job/job-00":{"uid":"","manifest":""},"#.len();
        let manifest = "x".repeat(limits::SHARD_BYTES - frame - spare).into();
        let id = WorkloadId::new("shop", WorkloadKind::JOB, format!("job-{number}"));
        (id, Some(JobRecord { uid: "".into(), manifest }))
    };
    let mut shelf = Shelf::default();
    let mut book = shelf.open();
    let jobs = (10..).take(limits::FIRST_SHARDS).map(job).collect();
    assert_eq!(book.apply(Updates { jobs, ..Updates::default() }), Refused::default());
    shelf.save(&mut book, mark(1));
    (shelf, book)
}

#[test]
fn a_source_without_room_is_stored_as_a_summary_that_keeps_its_latest_change() {
    let (mut shelf, mut book) = filled(500);
    assert_eq!(book.apply(changed(100, 7)).sources, [db()]);
    assert_eq!(book.apply(changed(100, 8)), Refused::default(), "it is news only once");
    shelf.save(&mut book, mark(2));
    let ledger = shelf.read().unwrap();
    let History { summarised, data, past, .. } = &ledger.sources.get(&db()).unwrap().history;
    assert_eq!((*summarised, data.iter().count(), ledger.watched), (true, 0, Some(mark(2))));
    assert_eq!(
        Vec::from_iter(past.iter().map(|it| (&it.content, it.end.seq))),
        [(&Content::Unknown, ChangeSeq(8))]
    );
    assert!(!book.is_complete());

    assert_eq!(book.apply(changed(1, 9)), Refused::default());
    shelf.save(&mut book, mark(3));
    assert!(book.is_complete() && !shelf.read().unwrap().sources.get(&db()).unwrap().history.summarised);
}

#[test]
fn the_watermark_stays_behind_a_change_that_cannot_be_stored_until_there_is_room() {
    let (mut shelf, mut book) = filled(50);
    assert_eq!(book.apply(changed(100, 7)).sources, [db()]);
    assert_eq!(shelf.save(&mut book, mark(2)), 0);
    assert_eq!(book.covered(mark(2)), mark(1));

    // Another entry is written, in the room that it had before. An outage is passed on all the same.
    let mut other = sized([(10, 0)]);
    let (id, record) = &mut other.jobs[0];
    let manifest = shelf.read().unwrap().jobs[id].manifest.replace('x', "y").into();
    *record = Some(JobRecord { uid: "".into(), manifest });
    book.apply(other);
    let outage = Some(Outage { from: Time(2), until: Time(9) });
    assert_eq!(shelf.save(&mut book, Watermark { outage, ..mark(3) }), 1);
    assert_eq!(shelf.read().unwrap().watched, Some(Watermark { outage, ..mark(1) }));

    book.apply(sized([(10, 1)]));
    shelf.save(&mut book, mark(4));
    let ledger = shelf.read().unwrap();
    assert_eq!(
        (ledger.sources.get(&db()).unwrap().history.seq(), ledger.watched),
        (ChangeSeq(7), Some(mark(4)))
    );
    assert!(!book.is_complete(), "only its summary is stored");
}

#[test]
fn a_source_that_is_dropped_no_longer_holds_the_watermark_back() {
    let (_, mut book) = filled(50);
    book.apply(changed(100, 7));
    book.apply(Updates { sources: vec![(db(), None)], ..Updates::default() });
    assert_eq!((book.covered(mark(2)), book.is_complete()), (mark(2), true));
}
