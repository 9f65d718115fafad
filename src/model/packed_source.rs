//! A source's record in a [`PackedMap`](super::packed_map::PackedMap). The ledger's form of it leaves fields out, so this
//! one lists them all again. It is never stored, and may change freely.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::common::Name;
use super::digest::Digest;
use super::history::{Bounds, Change, ChangeSeq, Content, Event, History, LeftOut, Version};
use super::ledger::SourceRecord;
use super::packed_map::Pack;
use super::source::{Data, SourceAnnotations};
use super::time::{ManagerTime, Time};

/// Declares the wire form of a struct, with the conversions. It does not compile if a field is missing.
macro_rules! mirror {
    ($wire:ident of $own:ident { $($field:ident: $type:ty),* $(; $nested:ident: $inner:ty)* }) => {
        #[derive(Serialize, Deserialize)]
        pub struct $wire {
            $($field: $type,)*
            $($nested: <$inner as Pack>::Wire,)*
        }

        impl Pack for $own {
            type Wire = $wire;

            fn to_wire(&self) -> $wire {
                $wire { $($field: Clone::clone(&self.$field),)* $($nested: self.$nested.to_wire(),)* }
            }

            fn from_wire($wire { $($field,)* $($nested,)* }: $wire) -> Self {
                Self { $($field,)* $($nested: Pack::from_wire($nested),)* }
            }
        }
    };
}

mirror!(PackedBounds of Bounds { earliest: Time, latest: Time, after: Option<u64>, by: Option<u64> });
mirror!(PackedChange of Change {
    seq: ChangeSeq, event: Event, written: ManagerTime, untimed: bool, writer: Option<Name>,
    cached: Option<(Time, ChangeSeq)>, replaced_immutable: bool, pods_ahead: Box<[Name]>;
    bounds: Bounds
});
mirror!(PackedVersion of Version { content: Content; end: Change });
mirror!(PackedHistory of History {
    data: Data, written: ManagerTime, version: Option<u64>, stored_version: Option<u64>, unwatched_since: Option<Time>,
    uid: Option<Digest>, deleted: bool, immutable: bool, summarised: bool, first: Option<ChangeSeq>,
    known_from: Option<Time>, left_out: Option<Box<LeftOut>>;
    past: Vec<Version>
});
mirror!(PackedAnnotations of SourceAnnotations {
    ignored: bool, matched: bool, staged: bool, soak: Option<Duration>, ignore_keys: Box<[Name]>, synced: bool,
    problems: Box<[String]>
});
mirror!(PackedRecord of SourceRecord { ; history: History; annotations: SourceAnnotations });

impl<T: Pack> Pack for Vec<T> {
    type Wire = Vec<T::Wire>;

    fn to_wire(&self) -> Self::Wire {
        self.iter().map(T::to_wire).collect()
    }

    fn from_wire(wire: Self::Wire) -> Self {
        wire.into_iter().map(T::from_wire).collect()
    }
}
