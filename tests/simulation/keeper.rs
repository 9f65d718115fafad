//! The ledger: when a leader stores it, what it really covers, and what becomes of it when it has little room.

use std::time::Duration;

use lull::cluster::ledger::format::{Contents, StoredShard, VERSION};
use lull::cluster::ledger::shards::ShardSet;
use lull::model::{Ledger, Refused, Settings, Time, Updates, Watermark};
use lull::protocol::Input;

use crate::agenda::Task;
use crate::api::source_id;
use crate::process::{Chore, key};
use crate::script::SOURCES;
use crate::sources::Edition;
use crate::watches::Coverage;
use crate::world::World;

/// One small ConfigMap, which lull's own code fills, writes and reads.
pub struct Shelf {
    bytes: usize,
    stored: Option<StoredShard>,
    /// The leader's copy, and the resourceVersion with which it last handed over each source.
    book: Option<ShardSet>,
    handed: [Option<Option<u64>>; SOURCES],
}

impl Shelf {
    pub fn new(bytes: usize) -> Self {
        Self { bytes, stored: None, book: None, handed: Default::default() }
    }

    fn open(&self, settings: &Settings) -> (ShardSet, Ledger) {
        let stored = self.stored.as_slice();
        let contents =
            self.stored.is_some().then(|| Contents::read(stored).expect("lull reads what it wrote"));
        ShardSet::open(stored, contents, &key(), settings)
    }

    fn write(&mut self, updates: Updates, mark: Watermark, now: Time) -> Refused {
        for (id, record) in &updates.sources {
            if let Some(source) = (0..SOURCES).find(|source| source_id(*source) == *id) {
                self.handed[source] = record.as_ref().map(|record| record.history.stored_version);
            }
        }
        let book = self.book.as_mut().expect("only a leader writes");
        let refused = book.apply(updates);
        while let Some((index, _, json)) = book.next_write(mark, now) {
            let version = now.to_string();
            book.written(index, Some(version.clone()));
            self.stored = Some(StoredShard { index, version, format: VERSION.to_string(), json });
        }
        refused
    }
}

impl World<'_> {
    pub fn read_ledger(&mut self, process: usize) {
        if let Some(shelf) = self.shelf.as_mut().filter(|_| self.leader == Some(process)) {
            shelf.book = Some(shelf.open(&self.settings).0.within(1, shelf.bytes));
        }
        self.inherit_gaps(process);
        self.tell(process, Input::Lead(Box::new(self.ledger.clone())));
    }

    pub fn tick(&mut self, process: usize) {
        let now = self.cluster.agenda.now;
        self.cluster.agenda.after(1_000, Task::Lull { process, chore: Chore::Tick });
        let own = &mut self.processes[process];
        let leads = self.leader == Some(process) && own.away.is_none();
        let Some(controller) = own.controller.as_mut().filter(|_| leads) else { return };
        let (updates, mark) = controller.take_updates(now);
        self.staged.sources.extend(updates.sources);
        self.staged.workloads.extend(updates.workloads);
        let Some(mark) = mark else { return };
        let coverage = Coverage {
            taken: now,
            editions: std::array::from_fn(|source| {
                own.grounds.editions[source].max(self.stored.editions[source])
            }),
            trusted: std::array::from_fn(|source| own.watches[source].trusted(now)),
            unordered: own.watches.iter().any(|watch| watch.died_silently),
            partial: false,
        };
        // With nothing to store, the watermark travels on the Lease, which is renewed every two seconds.
        let renews = self.ledger.watched.is_none_or(|stored| now.since(stored.at) >= Duration::from_secs(2));
        if self.staged != Updates::default() {
            let updates = std::mem::take(&mut self.staged);
            self.later(process, Chore::Save(Box::new((updates, mark, coverage))));
        } else if renews {
            self.shelf.iter_mut().for_each(|shelf| drop(shelf.write(Updates::default(), mark, now)));
            self.store(process, mark, coverage);
        }
    }

    pub fn save(&mut self, process: usize, (updates, mark, coverage): (Updates, Watermark, Coverage)) {
        if self.leader != Some(process) {
            return;
        }
        if let Some(shelf) = &mut self.shelf {
            let refused = shelf.write(updates, mark, self.cluster.agenda.now);
            self.ledger = Ledger { watched: self.ledger.watched, ..shelf.open(&self.settings).1 };
            if refused != Refused::default() {
                self.tell(process, Input::NoRoom(refused));
                self.run_controller(process);
            }
        } else {
            self.ledger.apply(updates);
        }
        self.store(process, mark, coverage);
        self.tell(process, Input::Saved);
    }

    fn store(&mut self, process: usize, mut mark: Watermark, mut coverage: Coverage) {
        let mut is_whole = true;
        if let Some(Shelf { book: Some(book), handed, .. }) = &self.shelf {
            (mark, coverage.partial) = (book.covered(mark), !book.is_complete());
            for (source, handed) in handed.iter().enumerate() {
                let stored = self.ledger.sources.get(&source_id(source)).map(|it| it.history.stored_version);
                if handed.is_some() && stored != *handed {
                    let is_stored = |edition: &Edition| stored == Some(Some(edition.at.version));
                    coverage.editions[source] =
                        self.cluster.sources[source].iter().position(is_stored).unwrap_or(0);
                    (coverage.trusted[source], is_whole) = (self.stored.trusted[source], false);
                }
            }
        }
        (self.ledger.watched, self.stored) = (Some(mark), coverage);
        if is_whole {
            self.referee.record_outages(process, coverage.taken);
        }
    }
}
