//! What is written is what is read, however it is spread over shards and wherever the writer dies.

use lull::model::{Ledger, Refused, Updates, limits};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use crate::generate::{sized, updates};
use crate::seeded;
use crate::shelf::{Shelf, mark};

/// Each Job's size in KiB, which tells its versions apart and prints well.
fn sizes(ledger: &Ledger) -> Vec<(String, usize)> {
    ledger.jobs.iter().map(|(id, job)| (id.name.to_string(), job.manifest.len() / 1024)).collect()
}

/// Stores each batch of sizes in turn. After every single write, a lull that started then would find each entry as it
/// was before the batch or after it, and the new watermark only with all of the batch.
fn assert_no_crash_loses_anything(batches: &[Vec<(usize, usize)>]) {
    let (mut shelf, mut expected) = (Shelf::holding(Updates::default()), Ledger::default());
    let mut book = shelf.open();
    for (round, batch) in (2..).zip(batches) {
        let before = sizes(&expected);
        expected.apply(sized(batch.iter().copied()));
        let after = sizes(&expected);
        assert_eq!(book.apply(sized(batch.iter().copied())), Refused::default());
        while shelf.write(&mut book, mark(round)) {
            let ledger = shelf.read().unwrap();
            let found = sizes(&ledger);
            assert!(found.iter().all(|job| before.contains(job) || after.contains(job)), "{found:?}");
            assert!(before.iter().all(|(name, _)| found.iter().any(|job| job.0 == *name)), "{found:?}");
            assert!(
                ledger.watched != Some(mark(round)) || found == after,
                "the watermark is ahead: {found:?}"
            );
        }
        assert_eq!(sizes(&shelf.read().unwrap()), after);
    }
}

proptest! {
    #![proptest_config(seeded(128))]

    #[test]
    fn every_update_comes_back_whether_or_not_lull_restarts_in_between(
        batches in vec((updates(), any::<bool>()), 1..5),
    ) {
        let (mut shelf, mut expected) = (Shelf::default(), Ledger::default());
        let mut book = shelf.open();
        for (round, (batch, restarts)) in (1..).zip(batches) {
            expected.apply(batch.clone());
            prop_assert_eq!(book.apply(batch), Refused::default());
            if shelf.save(&mut book, mark(round)) > 0 {
                expected.watched = Some(mark(round));
            }
            prop_assert_eq!(&shelf.read().unwrap(), &expected);
            if restarts {
                book = shelf.open();
            }
            prop_assert_eq!(shelf.save(&mut book, mark(round)), 0);
        }
    }
}

proptest! {
    #![proptest_config(seeded(12))]

    #[test]
    fn a_crash_between_two_writes_loses_nothing(
        batches in vec(vec((0..5usize, select(&[1, 60, 120, 450, 850][..])), 1..5), 2..4),
    ) {
        assert_no_crash_loses_anything(&batches);
    }
}

#[test]
fn a_shard_that_takes_one_entry_and_gives_up_another_is_written_after_the_one_that_it_gives_to() {
    // The shards hold jobs 0 and 1, 2 and 3, and 4. Then job 1 moves to the second, and job 3 to the third.
    let filled = vec![(0, 90), (1, 90), (2, 90), (3, 90), (4, 90)];
    let grown = vec![(0, 800), (2, 1), (3, 1), (4, 1)];
    let moved = vec![(1, 150), (2, 700), (3, 100)];
    assert_no_crash_loses_anything(&[filled, grown, moved]);
}

#[test]
fn a_lull_that_finds_an_entry_in_two_shards_keeps_the_later_and_drops_the_other() {
    let mut shelf = Shelf::holding(sized([(0, 90), (1, 90)]));
    let mut book = shelf.open();
    book.apply(sized([(1, 850)]));
    assert!(shelf.write(&mut book, mark(2)));

    let mut book = shelf.open();
    assert_eq!(sizes(&shelf.read().unwrap())[1].1, 850);
    shelf.save(&mut book, mark(3));
    assert_eq!(shelf.shards.iter().filter(|shard| shard.json.contains("job-1")).count(), 1);
    assert_eq!(sizes(&shelf.read().unwrap())[1].1, 850);
}

#[test]
fn a_change_to_one_entry_rewrites_one_shard() {
    let mut shelf = Shelf::holding(sized((0..12).map(|number| (number, 60))));
    assert_eq!(shelf.shards.len(), 4);
    let mut book = shelf.open();
    book.apply(sized([(7, 61)]));
    assert_eq!(shelf.save(&mut book, mark(2)), 1);
}

#[test]
fn a_full_ledger_refuses_only_the_entries_that_do_not_fit() {
    let mut book = Shelf::default().open();
    let refused =
        book.apply(sized((0..=limits::FIRST_SHARDS).map(|number| (number, 460)).chain([(98, 901), (99, 1)])));
    assert_eq!(Vec::from_iter(refused.workloads.iter().map(|id| &*id.name)), ["job-32", "job-98"]);
    assert!(!book.is_complete() && !book.has_every_job());

    assert_eq!(book.apply(sized([(32, 1), (98, 1)])), Refused::default());
    assert!(book.is_complete());
}

#[test]
fn shards_beyond_the_first_are_opened_only_when_those_are_full() {
    let mut shelf = Shelf::default();
    let mut book = shelf.open().within(limits::SHARDS, limits::SHARD_BYTES);
    for (jobs, shards) in [(0..33, 32), (33..34, 33)] {
        let size = |number| (number, if number == 33 { 800 } else { 193 });
        assert_eq!(book.apply(sized(jobs.map(size))), Refused::default());
        shelf.save(&mut book, mark(1));
        assert_eq!(shelf.shards.len(), shards);
    }
    assert_eq!(shelf.read().unwrap().jobs.len(), 34);
}
