//! A source's recent past: today's digests, and a log that undoes each change.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::common::{Name, is_default};
use super::digest::Digest;
use super::limits;
use super::source::{Data, Source};
use super::time::Time;

/// How late a live watch can deliver an event: a dead connection takes about a minute to notice.
const WATCH_LAG: Duration = Duration::from_secs(70);
/// A write time that has not moved is believed only this long before lull could have seen it.
const RECENT: Duration = Duration::from_secs(5);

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

/// Up to when a kind had been watched.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Watermark {
    pub at: Time,
    /// The highest resourceVersion seen by then.
    #[serde(default, skip_serializing_if = "is_default")]
    pub version: Option<u64>,
}

/// How an observation was come by.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sighting {
    /// A watch event: nothing happened to the object in between.
    Live,
    /// A list, after a gap that began at the watermark. Without one, lull has never watched.
    Listed(Option<Watermark>),
}

/// When a change took effect, as bounds in whole seconds and in resourceVersions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stamp {
    pub earliest: Time,
    pub latest: Time,
    /// The source's recorded write time afterwards, which a removal may not have moved.
    pub written: Time,
    /// The change came after the write with this resourceVersion...
    #[serde(default, skip_serializing_if = "is_default")]
    pub after: Option<u64>,
    /// ...and no later than the write with this one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub by: Option<u64>,
    /// Nobody was watching when it happened.
    #[serde(default, skip_serializing_if = "is_default")]
    pub missed: bool,
}

/// What a source was for a while.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Presence {
    #[default]
    Present,
    Absent,
    /// Nobody was watching, so it may have held anything.
    Unknown,
    /// Absent for all that lull knows; but a pod that needs it and was running proves a predecessor.
    Unseen,
}

/// One change, with what it replaced.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Change {
    #[serde(rename = "serial")]
    pub seq: ChangeSeq,
    pub at: Stamp,
    #[serde(default, skip_serializing_if = "is_default")]
    pub writer: Option<Name>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub was: Presence,
    /// The former digest of each key that it touched.
    #[serde(default, skip_serializing_if = "is_default")]
    pub before: Vec<(Name, Option<Digest>)>,
    /// It replaced an immutable source, of which kubelets may keep their copy.
    #[serde(default, skip_serializing_if = "is_default")]
    pub replaced_immutable: bool,
}

/// A source now, and the changes that led here, oldest first.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct History {
    /// The last data seen, also while the source is deleted.
    pub data: Data,
    pub written: Time,
    #[serde(default, skip_serializing_if = "is_default")]
    pub deleted: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub immutable: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub changes: Vec<Change>,
}

impl History {
    /// The history of a source that lull has not seen before.
    pub fn first(source: &Source, sighting: Sighting, seq: ChangeSeq) -> Self {
        let mut history = Self {
            data: source.data.clone(),
            written: source.written,
            immutable: source.immutable,
            ..Self::default()
        };
        let change = |at, was| Change::new(seq, at, was, source);
        match sighting {
            Sighting::Live => {
                history.push(change(Stamp::live(source.written, source.version), Presence::Absent))
            }
            Sighting::Listed(Some(mark)) if source.written >= mark.at.floor() => {
                if source.created >= mark.at.floor() {
                    history.push(change(Stamp::missed(source.created, mark, source), Presence::Unseen));
                }
                if source.written > source.created {
                    history.push(change(Stamp::missed(source.written, mark, source), Presence::Unknown));
                }
            }
            Sighting::Listed(_) => {}
        }
        history
    }

    /// Takes in a newer sighting. Returns whether it added a change.
    pub fn observe(&mut self, source: &Source, sighting: Sighting, now: Time, seq: ChangeSeq) -> bool {
        let before = self.data.replaced_by(&source.data);
        let changed = self.deleted || !before.is_empty();
        let removals = before.iter().filter(|(key, _)| source.data.get(key).is_none()).count();
        let only_removes = !self.deleted && removals > 0 && removals == before.len();
        let was = if self.deleted { Presence::Absent } else { Presence::Present };
        let replaced_immutable = self.immutable && !before.is_empty();
        // Without field managers, which the API server drops from a very large object, only a creation has a time.
        let tracked = source.writer.is_some() || (self.deleted && sighting == Sighting::Live);
        let timed =
            |since: Time| tracked && (source.written > self.written || source.written >= since - RECENT);
        let mut added = Vec::new();
        match sighting {
            Sighting::Live if changed => {
                // A write that only removes keys need not move any field manager's time.
                let at = if timed(now) && !only_removes {
                    Stamp::live(source.written, source.version)
                } else {
                    self.untimed(now - WATCH_LAG, now, source.version)
                };
                added.push(Change { before, replaced_immutable, ..Change::new(seq, at, was, source) });
            }
            Sighting::Live => {}
            Sighting::Listed(mark) => {
                let mark = mark.unwrap_or(Watermark { at: self.written, version: None });
                let rewritten = source.written > self.written && source.written >= mark.at.floor();
                let created_only = tracked && self.deleted && source.written == source.created;
                let mut end = Stamp::missed(source.written, mark, source);
                let mut unknown_from = mark.at.floor().min(end.earliest);
                if changed && (!timed(mark.at) || (removals > 0 && !created_only)) {
                    end.latest = now.floor();
                    if source.written <= self.written {
                        // The write time is that of an earlier change. This one came in the gap, or was on its way.
                        end.earliest = end.earliest.max((mark.at - WATCH_LAG).floor());
                        unknown_from = mark.at.floor();
                    }
                }
                if created_only {
                    // It may have come and gone once more since it was seen to be deleted.
                    let deletion = self.changes.last().map_or(end, |change| change.at);
                    // Not in the second of the deletion, though, if all of that second was watched.
                    let earliest = mark.at.floor().max(deletion.latest).min(deletion.latest.next_second());
                    let start = Stamp { earliest: earliest.min(end.earliest), after: deletion.after, ..end };
                    added.push(Change { before, replaced_immutable, ..Change::new(seq, start, was, source) });
                    added.push(Change::new(seq, end, Presence::Unseen, source));
                } else if changed || rewritten {
                    // The known version lasted for an unknown part of the gap, and anything may have followed it.
                    let start = Stamp { earliest: unknown_from, ..end };
                    added.push(Change { before, replaced_immutable, ..Change::new(seq, start, was, source) });
                    added.push(Change::new(seq, end, Presence::Unknown, source));
                }
            }
        }
        // A removal that moves no time leaves an earlier writer's name on show.
        let anonymous = only_removes && source.written <= self.written;
        self.data = source.data.clone();
        // A removal can take the latest manager's entry away with it, and time must not run backwards.
        self.written = self.written.max(source.written);
        self.immutable = source.immutable;
        self.deleted = false;
        let any = !added.is_empty();
        for change in added {
            let writer = change.writer.filter(|_| !anonymous);
            self.push(Change { at: Stamp { written: self.written, ..change.at }, writer, ..change });
        }
        any
    }

    /// Takes in that the source is gone. Returns whether that is news.
    pub fn delete(&mut self, version: Option<u64>, sighting: Sighting, now: Time, seq: ChangeSeq) -> bool {
        if self.deleted {
            return false;
        }
        let at = match sighting {
            Sighting::Live => self.untimed(now - WATCH_LAG, now, version),
            Sighting::Listed(mark) => {
                let stamp = self.untimed(mark.map_or(self.written, |mark| mark.at), now, None);
                Stamp { after: mark.and_then(|mark| mark.version), missed: true, ..stamp }
            }
        };
        self.deleted = true;
        let end = |was| Change { seq, at, writer: None, was, before: Vec::new(), replaced_immutable: false };
        self.push(end(Presence::Present));
        if at.missed {
            // It may have been changed before it was deleted.
            self.push(end(Presence::Unknown));
        }
        true
    }

    /// The serial of the latest change, or zero.
    pub fn seq(&self) -> ChangeSeq {
        self.changes.last().map_or(ChangeSeq(0), |change| change.seq)
    }

    /// A change for which the object gives no time.
    fn untimed(&self, earliest: Time, now: Time, version: Option<u64>) -> Stamp {
        let latest = now.floor().max(self.written);
        Stamp { earliest: earliest.floor().max(self.written), latest, ..Stamp::live(self.written, version) }
    }

    /// Appends a change, keeping within the limits.
    pub fn push(&mut self, change: Change) {
        self.changes.reserve_exact(1);
        self.changes.push(change);
        let former_keys =
            |changes: &[Change]| changes.iter().map(|change| change.before.len()).sum::<usize>();
        while self.changes.len() > limits::CHANGES
            || (self.changes.len() > 2 && former_keys(&self.changes) > limits::FORMER_KEYS)
        {
            let oldest = self.changes.remove(0);
            if let Some(next) = self.changes.first_mut() {
                next.absorb(oldest);
            }
        }
    }
}

impl Stamp {
    fn live(written: Time, version: Option<u64>) -> Self {
        let after = version.map(|version| version.saturating_sub(1));
        Self { earliest: written, latest: written, written, after, by: version, missed: false }
    }

    fn missed(at: Time, mark: Watermark, source: &Source) -> Self {
        // Watches are not ordered with each other, so the mark can be ahead of a change that was still on its way.
        let after = mark.version.filter(|after| source.version.is_some_and(|version| *after < version));
        Self { earliest: at, latest: at, written: source.written, after, by: source.version, missed: true }
    }
}

impl Change {
    fn new(seq: ChangeSeq, at: Stamp, was: Presence, source: &Source) -> Self {
        Self { seq, at, writer: source.writer.clone(), was, before: Vec::new(), replaced_immutable: false }
    }

    /// Makes one version of the two before this change. A key on which they disagree becomes unknown; other keys
    /// stay exact, so a noisy key does not spoil the history of a quiet one.
    fn absorb(&mut self, older: Self) {
        let exists = |presence| matches!(presence, Presence::Present | Presence::Unknown);
        let mut before: BTreeMap<_, _> = std::mem::take(&mut self.before).into_iter().collect();
        if exists(older.was) {
            let both = exists(self.was);
            before.extend(
                older
                    .before
                    .into_iter()
                    .map(|(key, old)| (key, if both { Some(Digest::UNKNOWN) } else { old })),
            );
            if self.was != Presence::Unknown {
                self.was = older.was;
            }
        }
        self.before = before.into_iter().collect();
        self.replaced_immutable |= older.replaced_immutable;
    }
}
