//! What a history records of each sighting.

use lull::model::{ChangeSeq, Digest, History, Presence, Sighting, Source, limits};

use crate::{after_gap_from, at, secret, watched};

#[test]
fn without_a_watermark_todays_data_is_the_baseline() {
    assert_eq!(History::first(&secret(500, &[("a", 1)]), Sighting::Listed(None), ChangeSeq(1)).changes, []);
}

#[test]
fn a_source_first_seen_after_a_gap_is_judged_by_when_it_was_written() {
    let past = |gap| {
        let history = History::first(&secret(500, &[("a", 1)]), after_gap_from(gap), ChangeSeq(1));
        history.changes.iter().map(|change| (change.was, change.at.latest)).collect::<Vec<_>>()
    };
    assert_eq!(past(600), []);
    assert_eq!(past(400), [(Presence::Unknown, at(500))]);
    assert_eq!(past(50), [(Presence::Unseen, at(100)), (Presence::Unknown, at(500))]);
}

#[test]
fn a_change_keeps_the_former_digests_of_the_keys_that_it_touched() {
    let history = watched(&[(100, &[("a", 1), ("b", 1)]), (200, &[("a", 2), ("b", 1), ("c", 1)])]);
    let change = &history.changes[1];
    assert_eq!(change.before, [("a".into(), Some(Digest(1))), ("c".into(), None)]);
    assert_eq!((change.at.earliest, change.at.latest), (at(200), at(200)));
}

#[test]
fn a_watched_write_that_leaves_the_data_alone_is_no_change() {
    let mut history = watched(&[(100, &[("a", 1)])]);
    assert!(!history.observe(&secret(200, &[("a", 1)]), Sighting::Live, at(200), ChangeSeq(2)));
    assert!(!history.observe(&secret(200, &[("a", 1)]), after_gap_from(300), at(400), ChangeSeq(3)));
}

#[test]
fn a_removal_that_moves_no_time_is_dated_by_its_arrival() {
    let mut history = watched(&[(100, &[("a", 1), ("b", 1)])]);
    let removal = Source { written: at(100), ..secret(900, &[("a", 1)]) };
    history.observe(&removal, Sighting::Live, at(900), ChangeSeq(2));
    let stamp = history.changes[1].at;
    assert!(at(100) < stamp.earliest && stamp.earliest < at(900));
    assert_eq!(stamp.latest, at(900));
}

#[test]
fn a_change_to_a_source_without_field_managers_is_dated_by_its_arrival() {
    for sighting in [Sighting::Live, after_gap_from(101)] {
        let mut history = watched(&[(100, &[("a", 1)])]);
        let untracked = Source { written: at(100), writer: None, ..secret(103, &[("a", 2)]) };
        history.observe(&untracked, sighting, at(103), ChangeSeq(2));
        assert_eq!(history.changes.last().unwrap().at.latest, at(103), "{sighting:?}");
    }
}

#[test]
fn a_source_is_deleted_only_once() {
    let mut history = watched(&[(100, &[("a", 1)])]);
    assert!(history.delete(None, Sighting::Live, at(200), ChangeSeq(2)));
    assert!(!history.delete(None, after_gap_from(300), at(400), ChangeSeq(3)));
}

#[test]
fn a_noisy_key_neither_grows_the_history_nor_spoils_a_quiet_one() {
    let mut history = watched(&[(100, &[("noisy", 100), ("quiet", 1)])]);
    for value in 101..300 {
        let second = value as i64;
        history.observe(
            &secret(second, &[("noisy", value), ("quiet", 1)]),
            Sighting::Live,
            at(second),
            ChangeSeq(value),
        );
    }
    assert_eq!(history.changes.len(), limits::CHANGES);
    assert_eq!(history.changes[0].before, [("noisy".into(), Some(Digest::UNKNOWN))]);
}

#[test]
fn a_removal_has_a_writer_only_if_it_moved_a_time() {
    for (written, writer) in [(100, None), (200, Some("helm"))] {
        let mut history = watched(&[(100, &[("a", 1), ("b", 1)])]);
        history.observe(&secret(written, &[("a", 1)]), Sighting::Live, at(200), ChangeSeq(2));
        assert_eq!(history.changes.last().unwrap().writer.as_deref(), writer);
    }
}

#[test]
fn a_listed_change_that_moved_no_time_may_be_older_than_the_gap() {
    let mut history = watched(&[(100, &[("a", 1)])]);
    history.observe(&secret(100, &[("a", 2)]), after_gap_from(110), at(120), ChangeSeq(2));
    let stamp = history.changes.last().unwrap().at;
    assert_eq!((stamp.earliest, stamp.latest), (at(100), at(120)));
}
