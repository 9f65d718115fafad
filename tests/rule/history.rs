//! What a history records of each sighting.

use lull::model::{Bounds, ChangeSeq, Content, Digest, History, ManagerTime, Source, limits};
use lull::policy::recording::{Recording, Sighting};

use crate::{after_gap, at, live, recording, secret, version, watched};

#[test]
fn without_a_watermark_todays_data_is_the_baseline() {
    assert_eq!(recording(Sighting::Listed(None), 700).first(&secret(500, &[("a", 1)])).past, []);
}

#[test]
fn a_source_first_seen_after_a_gap_is_judged_by_when_it_was_written() {
    let past = |gap| {
        let history = after_gap(gap, 700).first(&secret(500, &[("a", 1)]));
        history
            .past
            .into_iter()
            .map(|it| (it.content, it.end.bounds.earliest, it.end.bounds.latest))
            .collect::<Vec<_>>()
    };
    assert_eq!(past(600), []);
    // A write that nobody watched may have taken as long as the API server allows.
    assert_eq!(past(400), [(Content::Unknown, at(500), at(534))]);
    assert_eq!(past(50), [(Content::Unseen, at(100), at(134)), (Content::Unknown, at(500), at(534))]);
}

#[test]
fn a_change_keeps_the_former_digests_of_the_keys_that_it_touched() {
    let history = watched(&[(100, &[("a", 1), ("b", 1)]), (200, &[("a", 2), ("b", 1), ("c", 1)])]);
    let (content, bounds) = (&history.past[1].content, history.past[1].end.bounds);
    assert_eq!(*content, Content::Known(vec![("a".into(), Some(Digest(1))), ("c".into(), None)]));
    assert_eq!((bounds.earliest, bounds.latest), (at(200), at(200)));
}

#[test]
fn a_watched_write_that_leaves_the_data_alone_is_no_change() {
    let mut history = watched(&[(100, &[("a", 1)])]);
    assert!(!live(200).observe(&mut history, &secret(200, &[("a", 1)])));
    assert!(!after_gap(300, 400).observe(&mut history, &secret(200, &[("a", 1)])));
}

#[test]
fn a_removal_that_moves_no_time_is_dated_by_its_arrival() {
    let mut history = watched(&[(100, &[("a", 1), ("b", 1)])]);
    let removal = Source { written: ManagerTime(at(100)), ..secret(900, &[("a", 1)]) };
    live(900).observe(&mut history, &removal);
    // No time bounds how late the event was, but its resourceVersion places it exactly.
    let (after, by) = (Some(version(900) - 1), Some(version(900)));
    assert_eq!(history.past[1].end.bounds, Bounds { earliest: at(100), latest: at(900), after, by });
    assert_eq!(history.past[1].end.at(), at(900));
}

#[test]
fn a_change_to_a_source_without_field_managers_is_dated_by_its_arrival() {
    for recording in [live(103), after_gap(101, 103)] {
        let mut history = watched(&[(100, &[("a", 1)])]);
        let untracked = Source { written: ManagerTime(at(100)), writer: None, ..secret(103, &[("a", 2)]) };
        recording.observe(&mut history, &untracked);
        assert_eq!(history.past.last().unwrap().end.bounds.latest, at(103), "{recording:?}");
    }
}

#[test]
fn a_source_is_deleted_only_once() {
    let mut history = watched(&[(100, &[("a", 1)])]);
    assert!(live(200).delete(&mut history, None));
    assert!(!after_gap(300, 400).delete(&mut history, None));
}

#[test]
fn a_noisy_key_neither_grows_the_history_nor_spoils_a_quiet_one() {
    let mut history = watched(&[(100, &[("noisy", 100), ("quiet", 1)])]);
    for value in 101..300 {
        let second = value as i64;
        live(second).observe(&mut history, &secret(second, &[("noisy", value), ("quiet", 1)]));
    }
    assert_eq!(history.past.len(), limits::CHANGES);
    assert_eq!(history.past[1].content, Content::Known(vec![("noisy".into(), Some(Digest::UNKNOWN))]));
    assert!(
        (0..limits::CHANGES).all(|index| history.changed_keys(index).iter().all(|key| &***key == "noisy"))
    );
}

#[test]
fn a_removal_has_a_writer_only_if_it_moved_a_time() {
    for (written, writer) in [(100, None), (200, Some("helm"))] {
        let mut history = watched(&[(100, &[("a", 1), ("b", 1)])]);
        live(200).observe(&mut history, &secret(written, &[("a", 1)]));
        assert_eq!(history.past.last().unwrap().end.writer.as_deref(), writer);
    }
}

#[test]
fn a_listed_change_that_moved_no_time_may_be_older_than_the_gap() {
    let mut history = watched(&[(100, &[("a", 1)])]);
    after_gap(110, 120)
        .observe(&mut history, &Source { version: Some(version(105)), ..secret(100, &[("a", 2)]) });
    let bounds = history.past.last().unwrap().end.bounds;
    assert_eq!((bounds.earliest, bounds.latest), (at(100), at(120)));
}

#[test]
fn the_ledger_keeps_the_versions_that_a_pod_may_hold_and_the_last_three() {
    let data: Vec<_> = (0..8).map(|value| [("a", value)]).collect();
    let writes: Vec<_> = (1..).zip(&data).map(|(step, data)| (step * 100, &data[..])).collect();
    let ends = |verified| {
        let stored = watched(&writes).stored(|_| true, ChangeSeq(version(verified)));
        assert_eq!(stored.first, Some(ChangeSeq(version(100))));
        // One version stands for all that is dropped, and is like none that could come.
        assert_eq!(stored.past[0].content, Content::Known(vec![("a".into(), Some(Digest::UNKNOWN))]));
        Vec::from_iter(stored.past[1..].iter().map(|it| it.end.at()))
    };
    assert_eq!(ends(800), [600, 700, 800].map(at));
    assert_eq!(ends(300), [400, 500, 600, 700, 800].map(at));
}

#[test]
fn the_ledger_keeps_no_change_to_a_key_that_nobody_reads() {
    let history = watched(&[
        (100, &[("a", 1), ("noisy", 1)]),
        (200, &[("a", 1), ("noisy", 2)]),
        (300, &[("a", 2), ("noisy", 2)]),
        (400, &[("a", 2), ("noisy", 3)]),
    ]);
    let past = history.stored(|key| &**key == "a", ChangeSeq(0)).past;
    let edited = Content::Known(vec![("a".into(), Some(Digest(1)))]);
    assert_eq!(
        Vec::from_iter(past.into_iter().map(|it| (it.content, it.end.at()))),
        [(Content::Absent, at(100)), (edited, at(300))]
    );
}

#[test]
fn any_write_to_a_summary_is_a_change_even_behind_the_watermark() {
    let mut summary = watched(&[(100, &[("a", 1)])]).summary();
    summary.version = None;
    assert!(after_gap(300, 400).observe(&mut summary, &secret(299, &[("a", 2)])));
    assert_eq!(summary.past.last().unwrap().content, Content::Unknown);
}

/// The label went in second 201, just after an edit, and came back in 300.
fn out_of_the_selector_and_back() -> History {
    let selective = |second| Recording { selective: true, ..live(second) };
    let mut history = selective(100).first(&secret(100, &[("a", 1)]));
    selective(200).observe(&mut history, &secret(200, &[("a", 2)]));
    selective(201).delete(&mut history, Some(version(201)));
    selective(300).observe(&mut history, &Source { version: Some(version(300)), ..secret(200, &[("a", 2)]) });
    history
}

#[test]
fn pods_that_were_passed_while_a_source_was_away_are_judged_again_by_the_ledger_s_copy_too() {
    let (history, passed) = (out_of_the_selector_and_back(), ChangeSeq(version(250)));
    assert_eq!(history.held_since(passed), 0);
    assert_eq!(history.stored(|_| true, passed).held_since(passed), 0);
}

#[test]
fn pods_that_were_passed_while_a_source_was_away_are_judged_again_after_any_number_of_edits() {
    let mut history = out_of_the_selector_and_back();
    for second in 400..500 {
        live(second).observe(&mut history, &secret(second, &[("a", 2), (&format!("key-{second}"), 1)]));
        assert_eq!(history.held_since(ChangeSeq(version(250))), 0, "after second {second}");
    }
}

#[test]
fn a_history_remembers_the_last_write_from_before_it_began() {
    let data = [("password", 1)];
    let listed = |second| recording(Sighting::Listed(None), 900).first(&secret(second, &data));
    // A container cannot start before a source that it needs, but it can in the second of an edit.
    assert_eq!([listed(100).known_from(), listed(500).known_from()], [Some(at(100)), Some(at(501))]);
    assert_eq!(watched(&[(100, &data), (500, &[("password", 2)])]).known_from(), None);

    let released = History { known_from: None, ..listed(500) };
    for (mut history, from) in [(listed(500), 501), (released, 500)] {
        live(1000).observe(&mut history, &secret(1000, &data));
        live(1100).observe(&mut history, &secret(1100, &[("password", 2)]));
        let stored = history.stored(|_| false, ChangeSeq(u64::MAX));
        assert_eq!([stored.known_from(), stored.summary().known_from()], [Some(at(from)); 2]);
        history.forget_before(ChangeSeq(u64::MAX));
        assert_eq!(history.known_from(), Some(at(1101)));
    }
}
