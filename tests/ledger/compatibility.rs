//! The upgrade promise. `format-1.json` and `format-2.json` have every field of their formats, and only ever gain
//! new ones. If a test here fails, the change needs a default, or a new format version.

use std::sync::Arc;

use lull::cluster::decode::Decoder;
use lull::cluster::ledger::format::{Contents, StoredShard};
use lull::cluster::ledger::shards::ShardSet;
use lull::model::{Digest, History, SourceId, SourceKind, SourceRecord, Time, Updates};
use serde_json::{Value, json};

use crate::generate::sized;
use crate::shelf::{Shelf, key, mark};

const FORMATS: [&str; 2] = [include_str!("format-1.json"), include_str!("format-2.json")];
const DB: &str = "source/shop/Secret/db";

fn shard(format: usize) -> StoredShard {
    StoredShard { format: format.to_string(), json: FORMATS[format - 1].into(), ..StoredShard::default() }
}

fn open(format: usize) -> Contents {
    Contents::read(&[shard(format)]).unwrap().check_key(&key()).unwrap()
}

/// `new` may have more fields.
fn assert_kept(old: &Value, new: &Value, path: &str) {
    match (old, new) {
        (Value::Object(fields), _) => {
            fields.iter().for_each(|(name, old)| assert_kept(old, &new[name], &format!("{path}.{name}")));
        }
        (Value::Array(old), Value::Array(new)) if old.len() == new.len() => {
            old.iter().zip(new).for_each(|(old, new)| assert_kept(old, new, path));
        }
        _ => assert_eq!(old, new, "{path}"),
    }
}

/// A fixture, and what is written afresh from its decoded records, in which a field that was skipped shows.
fn rewritten(format: usize) -> (Value, Value) {
    fn all<K, V>(entries: impl IntoIterator<Item = (K, V)>) -> Vec<(K, Option<V>)> {
        entries.into_iter().map(|(id, record)| (id, Some(record))).collect()
    }
    let Contents { ledger, settings, .. } = open(format);
    let old: Value = serde_json::from_str(FORMATS[format - 1]).unwrap();
    let (mut book, _) = ShardSet::open(&[], None, &key(), &settings);
    book.apply(Updates {
        sources: all(ledger.sources.into_entries()),
        workloads: all(ledger.workloads),
        jobs: all(ledger.jobs),
    });
    let saved_at = Time(old["savedAt"].as_i64().unwrap());
    let (_, _, new) = book.next_write(ledger.watched.unwrap(), saved_at).unwrap();
    (old, serde_json::from_str(&new).unwrap())
}

#[test]
fn a_ledger_of_format_2_opens_whole() {
    let (old, new) = rewritten(2);
    assert_kept(&old, &new, "");
}

#[test]
fn a_ledger_of_format_1_opens_whole_with_a_version_for_each_change() {
    let (mut old, new) = rewritten(1);
    let changes = old["entries"][DB]["history"].as_object_mut().unwrap().remove("changes").unwrap();
    assert_kept(&old, &new, "");

    let history = &new["entries"][DB]["history"];
    let (changes, past) = (changes.as_array().unwrap(), history["past"].as_array().unwrap());
    assert_eq!((past.len(), &history["first"]), (changes.len(), &changes[0]["serial"]));
    for (change, version) in changes.iter().zip(past) {
        // The key `user`, which was missing before the last change, is missing today too, so it is no difference.
        let (at, known) = (&change["at"], json!({"known": [change["before"][0]]}));
        let expected = json!({
            "content": change.get("was").unwrap_or(&known),
            "end": {
                "seq": change["serial"],
                "bounds": {"earliest": at["earliest"], "latest": at["latest"], "after": at["after"], "by": at["by"]},
                "written": at["written"],
                "writer": change["writer"],
                "replaced_immutable": change["replaced_immutable"],
            },
        });
        assert_kept(&expected, version, DB);
    }
    assert_eq!(past.last().unwrap()["end"]["event"], "deletion");
}

#[test]
fn an_entry_of_format_1_is_still_read_from_a_shard_that_has_been_written_again() {
    let mut shelf = Shelf::default();
    shelf.shards.push(shard(1));
    let mut book = shelf.open();
    book.apply(sized([(0, 1)]));
    assert_eq!(shelf.save(&mut book, mark(2)), 1);
    let (before, after) = (open(1).ledger, shelf.read().unwrap());
    assert_eq!(shelf.shards[0].format, "2");
    assert_eq!((after.sources, after.workloads), (before.sources, before.workloads));
}

#[test]
fn a_key_that_is_named_like_format_1_s_log_is_not_taken_for_it() {
    let id = SourceId::new("shop", SourceKind::Secret, "db");
    let stored = open(2).ledger.sources.remove(&id).unwrap();
    let data = [("changes".into(), Digest(1))].into_iter().collect();
    let record = SourceRecord { history: History { data, ..stored.history }, ..stored };
    let shelf =
        Shelf::holding(Updates { sources: vec![(id.clone(), Some(record.clone()))], ..Updates::default() });
    assert_eq!(shelf.read().unwrap().sources.get(&id), Some(&record));
}

/// Otherwise an upgrade of lull would look like a change to every source.
#[test]
fn unchanged_values_have_the_digests_that_format_1_stored() {
    let contents = open(1);
    let decoder = Decoder { key: key(), settings: Arc::new(contents.settings.clone()) };
    for (kind, name, data) in [
        (SourceKind::Secret, "db", json!({"password": "b25l"})),
        (SourceKind::ConfigMap, "settings", json!({"level": "debug"})),
    ] {
        let object = json!({"metadata": {"namespace": "shop", "name": name}, "data": data});
        let source = decoder.source(kind, &object.to_string(), Time(0)).unwrap().unwrap();
        assert_eq!(source.data, contents.ledger.sources.get(&source.id).unwrap().history.data);
    }
}
