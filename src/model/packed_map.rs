//! A sorted map for very many entries that are seldom looked at. It keeps them in compressed blocks, and unpacks a block
//! when one of its entries is asked for. A block stays unpacked until the owner lets the map [rest](PackedMap::rest).

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Bound;
use std::sync::{Mutex, OnceLock, PoisonError};

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::id::WorkloadId;

/// A block is split beyond either of these, so that no entry makes its neighbours slow to unpack.
const BLOCK_ENTRIES: usize = 64;
const BLOCK_BYTES: usize = 32 * 1024;
/// The unpacked blocks that [`PackedMap::relieve`] tolerates.
const UNPACKED: usize = 32;

/// A value of a [`PackedMap`].
pub trait Pack {
    /// All of the value. Its serde form may leave no field out, since the bytes do not name them.
    type Wire: Serialize + DeserializeOwned;

    fn to_wire(&self) -> Self::Wire;
    fn from_wire(wire: Self::Wire) -> Self;

    /// Bits by which [`PackedMap::retain_marked`] can pass over whole blocks.
    fn marks(&self) -> u8 {
        0
    }
}

pub trait PackKey: Ord + Clone + Serialize + DeserializeOwned {}

impl<K: Ord + Clone + Serialize + DeserializeOwned> PackKey for K {}

#[derive(Clone)]
struct Block<K, V> {
    /// `None` once the unpacked entries may have changed. With the marks of all its entries.
    packed: Option<(Box<[u8]>, u8)>,
    unpacked: OnceLock<Vec<(K, V)>>,
}

impl<K: PackKey, V: Pack> Block<K, V> {
    fn unpack(&self) -> Vec<(K, V)> {
        let bytes =
            self.packed.as_ref().and_then(|(bytes, _)| lz4_flex::decompress_size_prepended(bytes).ok());
        let mut rest = bytes.as_deref().unwrap_or_default();
        let next = || {
            let (key, wire);
            ((key, wire), rest) = postcard::take_from_bytes(rest).ok()?;
            Some((key, V::from_wire(wire)))
        };
        let entries = std::iter::from_fn(next).collect();
        debug_assert!(rest.is_empty(), "an entry does not come back as it was packed");
        entries
    }

    /// Blocks of about equal size, each with its first key.
    fn pack(entries: &[(K, V)]) -> Option<Vec<(K, Self)>> {
        let Some((first, _)) = entries.first() else { return Some(Vec::new()) };
        let append = |bytes, (key, value): &(K, V)| postcard::to_extend(&(key, value.to_wire()), bytes).ok();
        let bytes = if entries.len() > BLOCK_ENTRIES {
            None
        } else {
            Some(entries.iter().try_fold(Vec::new(), append)?)
        };
        let Some(bytes) = bytes.filter(|bytes| bytes.len() <= BLOCK_BYTES || entries.len() == 1) else {
            let (front, back) = entries.split_at(entries.len() / 2);
            return Some(Self::pack(front)?.into_iter().chain(Self::pack(back)?).collect());
        };
        let marks = entries.iter().fold(0, |marks, (_, value)| marks | value.marks());
        // A copy, since shrinking in place would leave a hole behind each block.
        let packed = Some((Box::from(&lz4_flex::compress_prepend_size(&bytes)[..]), marks));
        Some(vec![(first.clone(), Self { packed, unpacked: OnceLock::new() })])
    }
}

pub struct PackedMap<K, V> {
    /// Each under a key that none of its entries comes before.
    blocks: BTreeMap<K, Block<K, V>>,
    unpacked: Mutex<Vec<K>>,
    len: usize,
}

impl<K: PackKey, V: Pack> PackedMap<K, V> {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    fn read<'a>(&'a self, (first, block): (&'a K, &'a Block<K, V>)) -> &'a [(K, V)] {
        block.unpacked.get_or_init(|| {
            self.unpacked.lock().unwrap_or_else(PoisonError::into_inner).push(first.clone());
            block.unpack()
        })
    }

    /// The entries of the block in which a key is, or would be, for a change.
    fn write(&mut self, key: &K) -> Option<&mut Vec<(K, V)>> {
        self.read(self.blocks.range(..=key).next_back()?);
        let (_, block) = self.blocks.range_mut(..=key).next_back()?;
        block.packed = None;
        block.unpacked.get_mut()
    }

    pub fn get(&self, key: &K) -> Option<&V> {
        let entries = self.read(self.blocks.range(..=key).next_back()?);
        entries.get(place(entries, key).ok()?).map(|(_, value)| value)
    }

    pub fn contains_key(&self, key: &K) -> bool {
        self.get(key).is_some()
    }

    pub fn get_mut(&mut self, key: &K) -> Option<&mut V> {
        self.get(key)?;
        let entries = self.write(key)?;
        let at = place(entries, key).ok()?;
        entries.get_mut(at).map(|(_, value)| value)
    }

    pub fn insert(&mut self, key: K, value: V) -> Option<V> {
        if self.blocks.range(..=&key).next_back().is_none() {
            let empty = Block { packed: None, unpacked: OnceLock::new() };
            let first = self.blocks.pop_first().map_or(empty, |(_, block)| block);
            self.unpacked_mut().push(key.clone());
            self.blocks.insert(key.clone(), first);
        }
        let entries = self.write(&key)?;
        match place(entries, &key) {
            Ok(at) => return entries.get_mut(at).map(|(_, old)| std::mem::replace(old, value)),
            Err(at) => entries.insert(at, (key, value)),
        }
        let is_overfull = entries.len() >= 4 * BLOCK_ENTRIES;
        self.len += 1;
        if is_overfull {
            self.rest();
        }
        None
    }

    pub fn remove(&mut self, key: &K) -> Option<V> {
        self.get(key)?;
        self.len -= 1;
        let entries = self.write(key)?;
        let at = place(entries, key).ok()?;
        Some(entries.remove(at).1)
    }

    /// The blocks that can hold a key from `first` on.
    fn blocks_from(&self, first: &K) -> impl Iterator<Item = (&K, &Block<K, V>)> + use<'_, K, V> {
        let start = self.blocks.range(..=first).next_back().map(|(key, _)| Bound::Included(key));
        self.blocks.range::<K, _>((start.unwrap_or(Bound::Unbounded), Bound::Unbounded))
    }

    pub fn starting_at(&self, first: K) -> impl Iterator<Item = (&K, &V)> {
        let later = move |entries: &[(K, V)], first: &K| entries.partition_point(|(key, _)| key < first);
        let blocks = self.blocks_from(&first).map(|block| self.read(block));
        blocks
            .flat_map(move |entries| entries.iter().skip(later(entries, &first)))
            .map(|(key, value)| (key, value))
    }

    pub fn iter(&self) -> impl Iterator<Item = (&K, &V)> {
        self.blocks.iter().flat_map(|block| self.read(block)).map(|(key, value)| (key, value))
    }

    /// Shows `visit` the entries from `first` on for as long as `goes_on`. It leaves no block unpacked.
    /// With `marks`, it passes over the blocks in which no entry has one of them.
    pub fn scan(
        &self,
        first: Option<&K>,
        marks: Option<u8>,
        goes_on: impl Fn(&K) -> bool,
        mut visit: impl FnMut(&K, &V),
    ) {
        let Some(first) = first.or(self.blocks.keys().next()) else { return };
        for (_, block) in self.blocks_from(first).take_while(|(key, _)| *key <= first || goes_on(key)) {
            if block.packed.as_ref().zip(marks).is_some_and(|((_, own), wanted)| own & wanted == 0) {
                continue;
            }
            let copy = if block.unpacked.get().is_none() { block.unpack() } else { Vec::new() };
            let entries = block.unpacked.get().unwrap_or(&copy).iter();
            entries
                .filter(|(key, _)| key >= first && goes_on(key))
                .for_each(|(key, value)| visit(key, value));
        }
    }

    /// Lets `keep` change or drop each entry that has one of these marks.
    pub fn retain_marked(&mut self, marks: u8, mut keep: impl FnMut(&K, &mut V) -> bool) {
        let may_have = |block: &Block<K, V>| block.packed.as_ref().is_none_or(|(_, own)| own & marks != 0);
        // Packed first, so that no block is split while they are gone through.
        self.rest();
        for first in
            Vec::from_iter(self.blocks.iter().filter(|(_, it)| may_have(it)).map(|(key, _)| key.clone()))
        {
            let Some(entries) = self.write(&first) else { continue };
            let before = entries.len();
            entries.retain_mut(|(key, value)| value.marks() & marks == 0 || keep(key, value));
            self.len -= before - entries.len();
            self.rest();
        }
    }

    fn unpacked_mut(&mut self) -> &mut Vec<K> {
        self.unpacked.get_mut().unwrap_or_else(PoisonError::into_inner)
    }

    /// Packs every block.
    pub fn rest(&mut self) {
        for first in std::mem::take(self.unpacked_mut()) {
            let Some(block) = self.blocks.get_mut(&first) else { continue };
            if block.packed.is_some() {
                block.unpacked.take();
            } else if let Some(parts) = Block::pack(block.unpacked.get().map_or(&[], Vec::as_slice)) {
                self.blocks.remove(&first);
                self.blocks.extend(parts);
            }
        }
    }

    /// The same, but only if many are unpacked. It is cheap enough to call after each use.
    pub fn relieve(&mut self) {
        if self.unpacked_mut().len() > UNPACKED {
            self.rest();
        }
    }

    /// Unpacks one block at a time.
    pub fn into_entries(self) -> impl Iterator<Item = (K, V)> {
        self.blocks
            .into_values()
            .flat_map(|mut block| block.unpacked.take().unwrap_or_else(|| block.unpack()))
    }
}

fn place<K: Ord, V>(entries: &[(K, V)], key: &K) -> Result<usize, usize> {
    entries.binary_search_by(|(own, _)| own.cmp(key))
}

impl<K, V> Default for PackedMap<K, V> {
    fn default() -> Self {
        Self { blocks: BTreeMap::new(), unpacked: Mutex::default(), len: 0 }
    }
}

impl<K: Clone, V: Clone> Clone for PackedMap<K, V> {
    fn clone(&self) -> Self {
        let unpacked = self.unpacked.lock().unwrap_or_else(PoisonError::into_inner).clone();
        Self { blocks: self.blocks.clone(), unpacked: unpacked.into(), len: self.len }
    }
}

impl<K: PackKey, V: Pack + PartialEq> PartialEq for PackedMap<K, V> {
    fn eq(&self, other: &Self) -> bool {
        self.iter().eq(other.iter())
    }
}

impl<K: PackKey, V: Pack + Eq> Eq for PackedMap<K, V> {}

impl<K: PackKey + fmt::Debug, V: Pack + fmt::Debug> fmt::Debug for PackedMap<K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.iter()).finish()
    }
}

impl<K: PackKey, V: Pack> FromIterator<(K, V)> for PackedMap<K, V> {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(entries: I) -> Self {
        let mut map = Self::default();
        entries.into_iter().for_each(|(key, value)| drop(map.insert(key, value)));
        map
    }
}

/// A value whose own serde form leaves no field out.
pub trait PacksAsItIs: Clone + Serialize + DeserializeOwned {}

impl PacksAsItIs for Box<str> {}
impl PacksAsItIs for usize {}
impl PacksAsItIs for WorkloadId {}

impl<T: PacksAsItIs> Pack for T {
    type Wire = Self;

    fn to_wire(&self) -> Self {
        self.clone()
    }

    fn from_wire(wire: Self) -> Self {
        wire
    }
}
