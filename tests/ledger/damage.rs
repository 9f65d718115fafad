//! A ledger that cannot be trusted whole is refused, with the reason.

use lull::cluster::ledger::format::{Contents, Flaw};
use lull::model::Key;
use proptest::prelude::*;
use proptest::sample::Index;

use crate::generate::{sized, updates};
use crate::seeded;
use crate::shelf::{Shelf, mark};

proptest! {
    #![proptest_config(seeded(256))]

    #[test]
    fn a_truncated_shard_is_damaged(entries in updates(), cut in any::<Index>()) {
        let mut shelf = Shelf::holding(entries);
        let json = &mut shelf.shards[0].json;
        json.truncate(json.floor_char_boundary(cut.index(json.len())));
        prop_assert_eq!(shelf.read(), Err(Flaw::Damaged(0)));
    }

    #[test]
    fn garbage_is_damaged_and_can_be_written_over(garbage in ".*", entries in updates()) {
        let mut shelf = Shelf::holding(sized([(0, 1)]));
        shelf.shards[0].json = garbage;
        prop_assert_eq!(shelf.read(), Err(Flaw::Damaged(0)));

        let mut book = shelf.open();
        book.apply(entries.clone());
        shelf.save(&mut book, mark(1));
        prop_assert_eq!(shelf.read(), Shelf::holding(entries).read());
    }

    /// A changed digit can leave a valid ledger, so this asks only that lull can go on from whatever it finds.
    #[test]
    fn a_shard_with_a_stretch_replaced_never_stops_lull_from_storing(
        entries in updates(),
        (start, length) in (any::<Index>(), 0..8usize),
        noise in r#"[\[\]{}",:0-9a-z\\-]{0,4}"#,
    ) {
        let mut shelf = Shelf::holding(entries);
        let json = &mut shelf.shards[0].json;
        let start = json.floor_char_boundary(start.index(json.len()));
        json.replace_range(start..json.floor_char_boundary(start + length), &noise);

        let mut book = shelf.open();
        book.apply(sized([(0, 1)]));
        shelf.save(&mut book, mark(2));
        prop_assert!(shelf.read().unwrap().jobs.keys().any(|id| &*id.name == "job-0"));
    }

    #[test]
    fn any_later_format_is_newer_whatever_it_holds(format in prop_oneof![Just(3), 3..u64::MAX], json in ".*") {
        let mut shelf = Shelf::holding(sized([(0, 1)]));
        (shelf.shards[0].format, shelf.shards[0].json) = (format.to_string(), json);
        prop_assert_eq!(shelf.read(), Err(Flaw::Newer(format.to_string())));
    }
}

#[test]
fn any_missing_shard_is_noticed_the_last_one_too() {
    let mut whole = Shelf::holding(sized([(0, 100)]));
    let mut book = whole.open();
    book.apply(sized([(1, 100), (2, 100)]));
    whole.save(&mut book, mark(2));
    for missing in 0..3 {
        let mut shelf = whole.clone();
        shelf.shards.retain(|shard| shard.index != missing);
        assert_eq!(shelf.read(), Err(Flaw::Damaged(missing)));
    }
    assert_eq!(Shelf::default().read(), Err(Flaw::Absent));
}

#[test]
fn a_ledger_is_never_read_with_another_key() {
    let contents = Contents::read(&Shelf::holding(sized([(0, 1)])).shards).unwrap();
    assert_eq!(contents.check_key(&Key::new(&[8; Key::LENGTH])).err(), Some(Flaw::OtherKey));
}

#[test]
fn a_format_that_no_lull_has_written_is_damage() {
    for format in ["", "0", "-1", "two", "2.0"] {
        let mut shelf = Shelf::holding(sized([(0, 1)]));
        shelf.shards[0].format = format.into();
        assert_eq!(shelf.read(), Err(Flaw::Damaged(0)), "{format:?}");
    }
}

#[test]
fn a_history_of_the_wrong_shape_is_damage_in_either_format() {
    for history in
        [r#"{"past":[{"content":"known"}]}"#, r#"{"changes":[{"serial":"one"}]}"#, r#"{"changes":7}"#]
    {
        let mut shelf = Shelf::holding(sized([(0, 1)]));
        let entry = format!(r#""entries":{{"source/shop/Secret/db":{{"history":{history}}},"#);
        shelf.shards[0].json = shelf.shards[0].json.replace(r#""entries":{"#, &entry);
        assert_eq!(shelf.read(), Err(Flaw::Damaged(0)), "{history}");
    }
}
