//! The upgrade promise. `format-1.json` has every field of format 1, and is never edited: if a test here fails, the
//! change needs a default, or a new format version.

use std::sync::Arc;

use lull::cluster::decode::Decoder;
use lull::cluster::ledger::format::{Contents, ShardSet, StoredShard};
use lull::model::{SourceKind, Time, Updates};
use serde_json::{Value, json};

use crate::shelf::key;

const FORMAT_1: &str = include_str!("format-1.json");

fn open() -> Contents {
    let shard = StoredShard { format: "1".into(), json: FORMAT_1.into(), ..StoredShard::default() };
    Contents::read(&[shard]).unwrap().check_key(&key()).unwrap()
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

#[test]
fn a_ledger_of_format_1_opens_whole() {
    fn all<K, V>(entries: impl IntoIterator<Item = (K, V)>) -> Vec<(K, Option<V>)> {
        entries.into_iter().map(|(id, record)| (id, Some(record))).collect()
    }
    let Contents { ledger, settings, .. } = open();
    let old: Value = serde_json::from_str(FORMAT_1).unwrap();

    // It is written afresh from the decoded records, so a field that was skipped shows.
    let (mut book, _) = ShardSet::open(&[], None, &key(), &settings);
    book.apply(Updates {
        sources: all(ledger.sources),
        workloads: all(ledger.workloads),
        jobs: all(ledger.jobs),
    });
    let saved_at = Time(old["savedAt"].as_i64().unwrap());
    let (_, _, new) = book.next_write(ledger.watched.unwrap(), saved_at).unwrap();
    assert_kept(&old, &serde_json::from_str(&new).unwrap(), "");
}

/// Otherwise an upgrade of lull would look like a change to every source.
#[test]
fn unchanged_values_have_the_digests_that_format_1_stored() {
    let contents = open();
    let decoder = Decoder { key: key(), settings: Arc::new(contents.settings.clone()) };
    for (kind, name, data) in [
        (SourceKind::Secret, "db", json!({"password": "b25l"})),
        (SourceKind::ConfigMap, "settings", json!({"level": "debug"})),
    ] {
        let object = json!({"metadata": {"namespace": "shop", "name": name}, "data": data});
        let source = decoder.source(kind, &object.to_string(), Time(0)).unwrap().unwrap();
        assert_eq!(source.data, contents.ledger.sources[&source.id].history.data);
    }
}
