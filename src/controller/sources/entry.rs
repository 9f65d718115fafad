//! All that the controller keeps of one source.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::controller::watch_health::Epoch;
use crate::model::{ChangeSeq, History, Name, Pack, Provenance, SourceRecord, Time};
use crate::policy::recording::Sighting;

/// How long a deleted source that nothing follows is remembered, in case it comes back or gets a reader.
pub const TOMBSTONE: Duration = Duration::from_secs(3600);

/// The [marks](Pack::marks) of an entry. Most have none but the first, and so cost no time in a pass over all.
pub const ANY: u8 = 1;
pub const HAS_PAST: u8 = 2;
pub const FOLLOWED: u8 = 4;
/// It is deleted, has yet to be claimed or seen, or exists only while a pod mounts it.
pub const IN_DOUBT: u8 = 8;

/// What the last sighting showed beside the data.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Seen {
    pub created: Time,
    pub writer: Option<Name>,
    pub provenance: Provenance,
}

#[derive(Clone, Debug, Default)]
pub struct Entry {
    pub record: SourceRecord,
    /// `None` while it is known only from the ledger.
    pub seen: Option<Seen>,
    pub is_class: bool,
    pub epoch: Epoch,
    pub readers: u32,
    /// It came from the ledger, and stays there until every workload has had the chance to claim it.
    pub inherited: bool,
    /// The ledger is ahead of this replica's watch, whose events up to here are old news.
    pub floor: Option<u64>,
    /// Every change up to here that the ledger needs has been handed to it.
    pub stored: ChangeSeq,
}

impl Entry {
    pub fn is_old_news(&self, sighting: Sighting, version: Option<u64>) -> bool {
        sighting == Sighting::Live && version.is_some() && version <= self.floor
    }

    pub fn is_stored(&self, keep_all: bool) -> bool {
        self.readers > 0 || self.inherited || keep_all
    }

    pub fn is_long_gone(&self, now: Time) -> bool {
        let History { deleted, past, .. } = &self.record.history;
        *deleted && past.last().is_none_or(|last| last.end.bounds.latest + TOMBSTONE < now)
    }
}

impl Pack for Entry {
    type Wire = (<SourceRecord as Pack>::Wire, Option<Seen>, bool, Epoch, u32, bool, Option<u64>, ChangeSeq);

    fn to_wire(&self) -> Self::Wire {
        let &Self { ref record, ref seen, is_class, epoch, readers, inherited, floor, stored } = self;
        (record.to_wire(), seen.clone(), is_class, epoch, readers, inherited, floor, stored)
    }

    fn from_wire((record, seen, is_class, epoch, readers, inherited, floor, stored): Self::Wire) -> Self {
        Self { record: Pack::from_wire(record), seen, is_class, epoch, readers, inherited, floor, stored }
    }

    fn marks(&self) -> u8 {
        let History { past, first, deleted, .. } = &self.record.history;
        let marks = [
            (HAS_PAST, !past.is_empty() || first.is_some()),
            (FOLLOWED, self.readers > 0),
            (IN_DOUBT, *deleted || self.is_class || self.inherited || self.seen.is_none()),
        ];
        marks.into_iter().filter(|(_, has)| *has).fold(ANY, |all, (mark, _)| all | mark)
    }
}
