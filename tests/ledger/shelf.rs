//! The ledger's ConfigMaps, in memory.

use lull::cluster::ledger::format::{Contents, Flaw, StoredShard, VERSION};
use lull::cluster::ledger::shards::ShardSet;
use lull::model::{Key, Ledger, Refused, Settings, Time, Updates, Watermark, limits};

pub fn key() -> Key {
    Key::new(&[7; Key::LENGTH])
}

pub fn mark(at: i64) -> Watermark {
    Watermark { at: Time(at), version: Some(at.unsigned_abs()), outage: None }
}

#[derive(Clone, Default)]
pub struct Shelf {
    pub shards: Vec<StoredShard>,
    writes: usize,
}

impl Shelf {
    pub fn holding(updates: Updates) -> Self {
        let mut shelf = Self::default();
        let mut book = shelf.open();
        assert_eq!(book.apply(updates), Refused::default());
        shelf.save(&mut book, mark(1));
        shelf
    }

    pub fn read(&self) -> Result<Ledger, Flaw> {
        Ok(Contents::read(&self.shards)?.check_key(&key())?.ledger)
    }

    /// What a lull that starts now would write with.
    pub fn open(&self) -> ShardSet {
        ShardSet::open(&self.shards, Contents::read(&self.shards).ok(), &key(), &Settings::default())
            .0
            .within(limits::FIRST_SHARDS, limits::SHARD_BYTES)
    }

    /// Makes one write, and says whether there was one to make. The clock stands still, as a bad one might.
    pub fn write(&mut self, book: &mut ShardSet, mark: Watermark) -> bool {
        let Some((index, replaces, json)) = book.next_write(mark, Time(0)) else { return false };
        assert!(json.len() < 1 << 20, "the API server would refuse {} bytes", json.len());
        let standing = self.shards.extract_if(.., |shard| shard.index == index).next();
        assert_eq!(replaces, standing.map(|shard| shard.version), "the write would conflict");
        self.writes += 1;
        let version = self.writes.to_string();
        book.written(index, Some(version.clone()));
        self.shards.push(StoredShard { index, version, format: VERSION.to_string(), json });
        true
    }

    /// Returns the number of writes.
    pub fn save(&mut self, book: &mut ShardSet, mark: Watermark) -> usize {
        std::iter::from_fn(|| self.write(book, mark).then_some(())).count()
    }
}
