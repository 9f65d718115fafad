//! The ledger's ConfigMaps, in their real stored form.

use lull::cluster::ledger::format::{Contents, StoredShard, VERSION};
use lull::cluster::ledger::shards::ShardSet;
use lull::controller::Controller;
use lull::model::{Key, Ledger, Refused, Settings, Time, Watermark};
use serde_json::Value;

#[derive(Default)]
pub struct StoredLedger {
    shards: Vec<StoredShard>,
    /// The watermark on the Lease, which moves on without a write to the ledger.
    pub watermark: Option<Watermark>,
    /// How many ConfigMaps have been written so far, and how many bytes that was.
    pub writes: usize,
    pub bytes_written: usize,
}

impl StoredLedger {
    /// Its size as stored now.
    pub fn bytes(&self) -> usize {
        self.shards.iter().map(|shard| shard.json.len()).sum()
    }

    /// The names of its entries, sorted.
    pub fn entries(&self) -> Vec<String> {
        let shards = self.shards.iter().map(|shard| serde_json::from_str::<Value>(&shard.json).unwrap());
        let mut names = Vec::new();
        shards.for_each(|shard| names.extend(shard["entries"].as_object().unwrap().keys().cloned()));
        names.sort();
        names
    }

    /// Puts one ConfigMap in its place, as another lull would have left it.
    pub fn replace(&mut self, format: u32, json: &str) {
        self.shards =
            vec![StoredShard { format: format.to_string(), json: json.into(), ..StoredShard::default() }];
    }

    pub(super) fn open(&self, key: &Key, settings: &Settings) -> (ShardSet, Ledger) {
        let read = || Contents::read(&self.shards).expect("lull can read what it stored");
        let (open, mut ledger) =
            ShardSet::open(&self.shards, (!self.shards.is_empty()).then(read), key, settings);
        ledger.watched = ledger.watched.into_iter().chain(self.watermark).max_by_key(|mark| mark.at);
        (open, ledger)
    }

    /// Returns what has newly found no room, and whether the rest is stored, which it is not until every watch has listed.
    pub(super) fn save(
        &mut self,
        controller: &mut Controller,
        open: &mut ShardSet,
        now: Time,
    ) -> (Refused, bool) {
        let (updates, mark) = controller.take_updates(now);
        let refused = open.apply(updates);
        let Some(mark) = mark else { return (refused, false) };
        while let Some((index, _, json)) = open.next_write(mark, now) {
            self.writes += 1;
            self.bytes_written += json.len();
            let version = self.writes.to_string();
            open.written(index, Some(version.clone()));
            self.shards.retain(|shard| shard.index != index);
            self.shards.push(StoredShard { index, version, format: VERSION.to_string(), json });
        }
        self.watermark = Some(open.covered(mark));
        (refused, open.has_every_job())
    }
}
