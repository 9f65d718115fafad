//! A source's past, as a list of versions from the oldest to today's. `Secret db` after two edits:
//!
//! ```text
//! past[0]: Absent --created--> past[1]: Known(password was A) --edited--> past[2]: Known(was B) --edited--> today
//! ```
//!
//! Nobody knows exactly when a write took effect, so each change has [`Bounds`]. `policy::recording` adds versions,
//! and `policy::staleness` compares pods with them.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::common::{Name, is_default};
use super::digest::Digest;
use super::limits;
use super::source::Data;
use super::time::{ManagerTime, Time};

/// Orders changes, across sources, by when lull learned of them. The default comes before every change.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ChangeSeq(pub u64);

impl ChangeSeq {
    /// The numbers follow the clock, so that they also rise past those of a ledger that was lost.
    #[must_use]
    pub fn next(self, now: Time) -> Self {
        Self(self.0.saturating_add(1)).max(Self::at(now))
    }

    pub fn at(time: Time) -> Self {
        Self(time.0.try_into().unwrap_or(0))
    }
}

/// Up to when every change had been seen.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Watermark {
    pub at: Time,
    /// The highest resourceVersion seen by then.
    #[serde(default, skip_serializing_if = "is_default")]
    pub version: Option<u64>,
    /// The latest outage, for a successor that has not seen it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub outage: Option<Outage>,
}

/// From the moment at which the API server went away until the kubelets can be taken to have caught up with it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Outage {
    pub from: Time,
    pub until: Time,
}

/// When a write took effect, in whole seconds of the API server's clock and in resourceVersions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Bounds {
    pub earliest: Time,
    pub latest: Time,
    /// It came after the write with this resourceVersion...
    #[serde(default, skip_serializing_if = "is_default")]
    pub after: Option<u64>,
    /// ...and no later than the write with this one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub by: Option<u64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Event {
    #[default]
    Edit,
    Creation,
    Deletion,
}

/// The write that ended one version and began the next.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Change {
    pub seq: ChangeSeq,
    #[serde(skip_serializing_if = "is_default")]
    pub event: Event,
    pub bounds: Bounds,
    /// The source's write time afterwards.
    pub written: ManagerTime,
    /// That time is an earlier write's, as it is after the removal of a key or a deletion.
    #[serde(skip_serializing_if = "is_default")]
    pub untimed: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub writer: Option<Name>,
    /// Because of an outage, kubelets may serve the version before it until this time. With it, when lull learned that.
    #[serde(skip_serializing_if = "is_default")]
    pub cached: Option<(Time, ChangeSeq)>,
    /// It replaced an immutable source, of which kubelets may keep their copy for as long as a pod uses it.
    #[serde(skip_serializing_if = "is_default")]
    pub replaced_immutable: bool,
    /// The UIDs of pods that had the next version from their start. The CSI driver gives a new pod the latest version,
    /// and rotates the running pods later.
    #[serde(skip_serializing_if = "is_default")]
    pub pods_ahead: Box<[Name]>,
}

impl Change {
    /// The one time that people are shown.
    pub fn at(&self) -> Time {
        if self.untimed { self.bounds.latest } else { self.written.earliest_commit() }
    }

    /// When lull last learned something about it.
    pub fn latest_seq(&self) -> ChangeSeq {
        self.cached.map_or(self.seq, |(_, seq)| seq.max(self.seq))
    }
}

/// The keys in which a version differs from the source's latest data, sorted, each with the digest that it had.
pub type Differences = Vec<(Name, Option<Digest>)>;

/// What a source held for a while.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Content {
    Known(Differences),
    Absent,
    /// Nobody was watching, so it may have held anything.
    Unknown,
    /// It was created while nobody watched. Before that it was absent, unless a pod that needs it was running already.
    Unseen,
}

/// One version of a source. It began when the one before it ended, and the first reaches back for ever.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Version {
    pub content: Content,
    pub end: Change,
}

impl Version {
    fn known(&self) -> Option<&Differences> {
        if let Content::Known(differences) = &self.content { Some(differences) } else { None }
    }

    /// A deletion has to stay in the history even if the source came back unchanged: see [`History::held_since`].
    fn ends_in_deletion(&self) -> bool {
        self.end.event == Event::Deletion
    }
}

/// A source now, and the versions that led here.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct History {
    /// The latest data, also while the source is deleted.
    pub data: Data,
    pub written: ManagerTime,
    /// The resourceVersion last seen. It is not stored, since every write would then rewrite the ledger.
    #[serde(skip)]
    pub version: Option<u64>,
    /// In the ledger's copy, the resourceVersion of the time when that was made.
    #[serde(rename = "version", skip_serializing_if = "is_default")]
    pub stored_version: Option<u64>,
    /// Its namespace's watch has been down since then, and the watermark may have gone on without it.
    #[serde(skip_serializing_if = "is_default")]
    pub unwatched_since: Option<Time>,
    /// Tells a source that had only lost its label from a new one of its name. It is kept only under a selector.
    #[serde(skip_serializing_if = "is_default")]
    pub uid: Option<Digest>,
    #[serde(skip_serializing_if = "is_default")]
    pub deleted: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub immutable: bool,
    /// The ledger had no room for `data`, so this is only a [`Self::summary`].
    #[serde(skip_serializing_if = "is_default")]
    pub summarised: bool,
    /// The first change that lull saw, whether or not it is still in `past`.
    #[serde(skip_serializing_if = "is_default")]
    pub first: Option<ChangeSeq>,
    /// Read it through [`Self::known_from`].
    #[serde(skip_serializing_if = "is_default")]
    pub known_from: Option<Time>,
    #[serde(skip_serializing_if = "is_default")]
    pub left_out: Option<Box<LeftOut>>,
    #[serde(skip_serializing_if = "is_default")]
    pub past: Vec<Version>,
}

/// The changes that the ledger has left out, since no follower read their keys. A later follower may, and the history
/// is then no proof for those keys. Only the view by source looks at this.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct LeftOut {
    /// A pod that was created from then on has them all.
    pub until: Time,
    /// `None` if they are too many to name.
    pub keys: Option<BTreeSet<Name>>,
}

impl LeftOut {
    fn add(this: &mut Option<Box<Self>>, key: &Name, end: &Change) {
        let this =
            this.get_or_insert_with(|| Box::new(Self { keys: Some(BTreeSet::new()), ..Self::default() }));
        let last = end.cached.map_or(end.bounds.latest, |(until, _)| until.max(end.bounds.latest));
        this.until = this.until.max(last.next_second());
        this.keys.take_if(|keys| keys.insert(key.clone()) && keys.len() > limits::KEYS_LEFT_OUT);
    }

    /// Whether one of them may be to one of these keys, or with `None` to any.
    pub fn touches(&self, keys: Option<&BTreeSet<Name>>) -> bool {
        self.keys.as_ref().zip(keys).is_none_or(|(own, keys)| !own.is_disjoint(keys))
    }
}

impl History {
    /// A container that started before this time may hold a value of which the history says nothing, since the source
    /// was written before lull first saw it. `None` if lull saw its creation.
    pub fn known_from(&self) -> Option<Time> {
        // A ledger without the field still has the time of that write, for as long as no change has followed it.
        self.known_from.or(self.first.is_none().then_some(self.written.earliest_commit()))
    }

    /// Drops the versions that ended before `seq`. Pods that may hold one become unknown.
    pub fn forget_before(&mut self, seq: ChangeSeq) {
        let dropped = self.past.extract_if(.., |version| version.end.seq < seq);
        let last = dropped.map(|Version { end, .. }| end.written.settled(end.event == Event::Creation)).max();
        self.known_from = self.known_from.max(last);
    }

    /// The latest change, or the default.
    pub fn seq(&self) -> ChangeSeq {
        self.past.iter().map(|version| version.end.latest_seq()).max().unwrap_or_default()
    }

    /// The keys that the end of a version changed. A creation is compared with what the source was before its deletion.
    pub fn changed_keys(&self, index: usize) -> BTreeSet<&Name> {
        let (earlier, later) = self.past.split_at(self.past.len().min(index + 1));
        let before = match earlier {
            [.., last] if last.ends_in_deletion() => None,
            [.., previous, _] if previous.ends_in_deletion() => earlier.iter().rev().find_map(Version::known),
            _ => earlier.last().and_then(Version::known),
        };
        let Some(before) = before else { return BTreeSet::new() };
        let after = later.iter().find_map(Version::known).map_or(&[][..], Vec::as_slice);
        // A key that merging has made unknown may have changed between any two versions.
        let changed =
            before.iter().filter(|it| it.1 == Some(Digest::UNKNOWN) || after.binary_search(it).is_err());
        let differing = changed.chain(after.iter().filter(|it| before.binary_search(it).is_err()));
        differing.map(|(key, _)| key).collect()
    }

    /// The version that pods hold if they were found fresh as of `verified`: the first that can matter to them.
    pub fn held_since(&self, verified: ChangeSeq) -> usize {
        let first = self.past.partition_point(|version| version.end.seq <= verified);
        // While a source is deleted nothing is compared with it, so a finding from that time says nothing about it.
        let was_deleted = self.past[..first].last().is_some_and(Version::ends_in_deletion);
        if was_deleted && !self.deleted { 0 } else { first }
    }

    /// Takes in new data. Returns how the data so far differs from it.
    pub fn replace_data(&mut self, data: &Data) -> Differences {
        let replaced = self.data.replaced_by(data);
        for version in self.past.iter_mut().filter(|_| !replaced.is_empty()) {
            if let Content::Known(differences) = &mut version.content {
                let all: BTreeMap<_, _> = replaced.iter().cloned().chain(differences.drain(..)).collect();
                *differences = all.into_iter().filter(|(key, digest)| data.get(key) != *digest).collect();
            }
        }
        self.data = data.clone();
        replaced
    }

    /// Adds a version that has just ended, keeping within the limits.
    pub fn push(&mut self, content: Content, end: Change) {
        self.first.get_or_insert(end.seq);
        self.past.reserve_exact(1);
        self.past.push(Version { content, end });
        let former_keys =
            |past: &[Version]| past.iter().filter_map(Version::known).map(Vec::len).sum::<usize>();
        while self.past.len() > limits::CHANGES
            || (self.past.len() > 2 && former_keys(&self.past) > limits::FORMER_KEYS)
        {
            self.merge_with_next(self.noisiest_change());
        }
    }

    /// The oldest change among those that touch only the keys that change most often. Merging across it leaves the
    /// history of quiet keys exact.
    fn noisiest_change(&self) -> usize {
        let is_edit = |pair: &[Version]| {
            pair.iter().all(|version| version.known().is_some() && !version.ends_in_deletion())
        };
        let edits = self.past.windows(2).enumerate().filter(|(_, pair)| is_edit(pair));
        let edits: Vec<_> = edits.map(|(index, _)| (index, self.changed_keys(index))).collect();
        let mut counts = BTreeMap::<_, usize>::new();
        edits.iter().flat_map(|(_, keys)| keys).for_each(|key| *counts.entry(*key).or_default() += 1);
        let noise = |keys: &BTreeSet<&Name>| keys.iter().filter_map(|key| counts.get(key)).min().copied();
        edits.iter().rev().max_by_key(|(_, keys)| noise(keys)).map_or(0, |(index, _)| *index)
    }

    /// Makes one version of two. What they disagree on becomes unknown, so a pod can only look staler for it.
    fn merge_with_next(&mut self, index: usize) {
        let unknown: Vec<_> =
            self.changed_keys(index).into_iter().map(|key| (key.clone(), Some(Digest::UNKNOWN))).collect();
        let older = self.past.remove(index);
        let Some(Version { content, end }) = self.past.get_mut(index) else { return };
        end.replaced_immutable |= older.end.replaced_immutable;
        end.cached = end.cached.max(older.end.cached);
        *content = match (older.content, content.clone()) {
            (Content::Known(_), Content::Known(own)) => {
                Content::Known(BTreeMap::from_iter(own.into_iter().chain(unknown)).into_iter().collect())
            }
            (Content::Absent | Content::Unseen, own) => own,
            _ => Content::Unknown,
        };
    }

    /// What the ledger keeps. It leaves out changes to keys that no follower `reads`, and versions that every follower's
    /// pods had passed as of `verified`, apart from the last few, which `lull explain` shows.
    pub fn stored(&self, reads: impl Fn(&Name) -> bool, verified: ChangeSeq) -> Self {
        let mut past: Vec<Version> = Vec::new();
        let mut left_out = self.left_out.clone();
        let today = (!self.deleted).then(|| Content::Known(Vec::new()));
        for (index, mut version) in self.past.iter().cloned().enumerate().rev() {
            if let Content::Known(differences) = &mut version.content {
                for (key, _) in differences.extract_if(.., |(key, _)| !reads(key)) {
                    LeftOut::add(&mut left_out, &key, &version.end);
                }
            }
            let next = past.last().map(|next| &next.content).or(today.as_ref());
            let is_exact =
                version.known().is_some_and(|it| it.iter().all(|(_, old)| *old != Some(Digest::UNKNOWN)));
            let returns = self.past[..index].last().is_some_and(Version::ends_in_deletion);
            if returns || version.ends_in_deletion() || !is_exact || next != Some(&version.content) {
                past.push(version);
            }
        }
        past.reverse();
        let mut stored = Self { past, left_out, data: self.data.clone(), ..*self };
        let cached = stored.past.iter().position(|version| version.end.latest_seq() > verified);
        let needed =
            if self.deleted { 0 } else { stored.held_since(verified).min(cached.unwrap_or(usize::MAX)) };
        // Pods may be older than all that is kept, so the versions that go are merged into one that stands for them.
        let dropped = needed.min(stored.past.len().saturating_sub(limits::CHANGES_SHOWN));
        (1..dropped).for_each(|_| stored.merge_with_next(0));
        stored
    }

    /// A few bytes that never call a stale pod fresh: the source held something else until its latest change.
    pub fn summary(&self) -> Self {
        let unknown = |last: &Version| Version { content: Content::Unknown, end: last.end.clone() };
        Self {
            data: Data::default(),
            summarised: true,
            left_out: self.left_out.as_ref().map(|it| Box::new(LeftOut { until: it.until, keys: None })),
            past: self.past.last().map(unknown).into_iter().collect(),
            ..*self
        }
    }
}
