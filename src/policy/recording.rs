//! How what lull sees of a source becomes versions in its history, and how closely each write can be placed.

use std::time::Duration;

use crate::model::{
    Bounds, Change, ChangeSeq, Content, Event, History, ManagerTime, Outage, Source, Time, Version, Watermark,
};

/// A write this shortly before an outage may not have reached the kubelets.
const BEFORE_OUTAGE: Duration = Duration::from_secs(2);
/// How late a live watch can deliver an event: a dead connection takes about a minute to notice.
pub const WATCH_LAG: Duration = Duration::from_secs(70);

/// How lull came to see a source.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sighting {
    /// A watch event: nothing happened to the object in between.
    Live,
    /// A list, after a gap that began at the watermark. Without one, lull has never watched.
    Listed(Option<Watermark>),
}

/// One sighting, with its circumstances.
#[derive(Clone, Copy, Debug)]
pub struct Recording {
    pub sighting: Sighting,
    pub now: Time,
    /// The number that a change gets.
    pub seq: ChangeSeq,
    /// lull has a label selector, so a source that seems deleted may only have lost its label.
    pub selective: bool,
}

impl Recording {
    /// The history of a source that lull has not seen before.
    pub fn first(&self, source: &Source) -> History {
        let &Source { written, version, immutable, created, .. } = source;
        let uid = self.selective.then_some(source.uid);
        let mut history =
            History { data: source.data.clone(), uid, written, version, immutable, ..History::default() };
        let is_labelled_late = self.selective && written.latest_commit() < self.now;
        if self.sighting != Sighting::Live || is_labelled_late {
            history.known_from = Some(written.settled(written == ManagerTime(created)));
        }
        match self.sighting {
            // It has only got its label now, so the time and order of this event are not those of its creation.
            Sighting::Live if is_labelled_late => {
                let creation =
                    Self { sighting: Sighting::Listed(None), ..*self }.change(source, written, false);
                history.push(Content::Absent, Change { event: Event::Creation, ..creation });
            }
            Sighting::Live => history.push(
                Content::Absent,
                Change { event: Event::Creation, ..self.change(source, written, false) },
            ),
            // Another watch can have taken the mark past this resourceVersion, so only the time counts.
            Sighting::Listed(Some(mark)) if is_recent(mark, written) => {
                if is_recent(mark, ManagerTime(created)) {
                    let mut creation = self.change(source, ManagerTime(created), false);
                    // Only the last write is known to have come after the mark.
                    creation.bounds.after = None;
                    history.push(Content::Unseen, Change { event: Event::Creation, ..creation });
                }
                if written > ManagerTime(created) {
                    history.push(Content::Unknown, self.change(source, written, false));
                }
            }
            Sighting::Listed(_) => {}
        }
        history
    }

    /// Takes in a newer sighting. Returns whether it added a change.
    pub fn observe(&self, history: &mut History, source: &Source) -> bool {
        forget_lost_versions(history, source);
        history.known_from = history.known_from();
        let returns = std::mem::take(&mut history.deleted);
        let is_same_object = (returns && never_left(history, source)) || history.uid == Some(source.uid);
        history.uid = self.selective.then_some(source.uid);
        let summarised = std::mem::take(&mut history.summarised);
        let replaced = Some(history.replace_data(&source.data)).filter(|_| !summarised).unwrap_or_default();
        let moved = source.written > history.written;
        // A summary has no digests to compare, so any write counts.
        let differs = !replaced.is_empty() || (summarised && moved);
        let removes = replaced.iter().any(|(key, _)| source.data.get(key).is_none());
        let created = returns && source.written == ManagerTime(source.created);
        // A removal need not move any field manager's time, and a very large object has no field managers.
        let is_live = self.sighting == Sighting::Live;
        let timed = (created && moved)
            || (source.writer.is_some() && if removes { is_live && moved } else { is_live || moved });
        // A removal can take the latest manager's entry away with it, and time must not run backwards.
        let mut end = self.change(source, history.written.max(source.written), !timed);
        end.writer.take_if(|_| removes && !moved);
        end.replaced_immutable = history.immutable && differs;
        end.event = if created || (returns && is_live) { Event::Creation } else { Event::Edit };

        let gap = self.gap(history).filter(|mark| match history.version {
            Some(seen) => {
                source.version != Some(seen)
                    && (returns || differs || moved || is_recent(*mark, source.written))
            }
            // The ledger's copy lacks the writes that changed nothing that is read, so only the watermark can tell.
            None => {
                is_after(*mark, source)
                    && (source.version.is_none() || source.version != history.stored_version)
                    && (returns || differs || summarised || is_recent(*mark, source.written))
            }
        });
        let content = match () {
            // Pods go on reading a source that has lost its label, and it was written while lull could not see it.
            () if returns && self.selective && (differs || moved) => Content::Unknown,
            () if returns && !is_same_object => Content::Absent,
            () if summarised => Content::Unknown,
            () => Content::Known(replaced),
        };
        if returns {
            place_departure(history, source);
        }
        if let Some(mark) = gap {
            // What lull knew lasted for an unknown part of the gap, and anything may have followed it.
            // The watch may have lagged, and a write time before the gap then shows by how much.
            let is_dated = moved || is_recent(mark, source.written);
            let earliest = if is_dated { end.bounds.earliest.min(mark.at.floor()) } else { mark.at.floor() };
            let bounds = Bounds { earliest, ..end.bounds };
            history.push(content, Change { bounds, event: Event::Edit, ..end.clone() });
            history.push(Content::Unknown, end.clone());
        } else if returns || differs {
            history.push(content, end.clone());
        }
        (history.written, history.version, history.immutable) =
            (end.written, source.version, source.immutable);
        gap.is_some() || returns || differs
    }

    /// Takes in that the source is gone. Returns whether that is news.
    pub fn delete(&self, history: &mut History, version: Option<u64>) -> bool {
        if std::mem::replace(&mut history.deleted, true) {
            return false;
        }
        history.known_from = history.known_from();
        let History { written, summarised, .. } = *history;
        let bounds = self.bounds(written, version, true);
        let end = Change {
            seq: self.seq,
            event: Event::Deletion,
            bounds,
            written,
            untimed: true,
            ..Change::default()
        };
        let content = if summarised { Content::Unknown } else { Content::Known(Vec::new()) };
        if let Some(mark) = self.gap(history) {
            // It may have been changed before it was deleted.
            let bounds = Bounds { earliest: mark.at.floor(), after: mark.version, ..bounds };
            history.push(content, Change { bounds, event: Event::Edit, ..end.clone() });
            history.push(Content::Unknown, Change { bounds, ..end });
        } else {
            history.push(content, end);
        }
        history.version = version;
        true
    }

    /// Where the gap began that this sighting closes.
    fn gap(&self, history: &mut History) -> Option<Watermark> {
        let Sighting::Listed(mark) = self.sighting else { return None };
        let since = |at| Watermark { at, ..Watermark::default() };
        let own = history.unwatched_since.take().filter(|own| mark.is_none_or(|mark| *own < mark.at));
        Some(own.map(since).or(mark).unwrap_or(since(history.written.earliest_commit())))
    }

    fn change(&self, source: &Source, written: ManagerTime, untimed: bool) -> Change {
        let (bounds, writer) = (self.bounds(written, source.version, untimed), source.writer.clone());
        Change { seq: self.seq, bounds, written, untimed, writer, ..Change::default() }
    }

    /// A write took effect no earlier than the source's write time, and no later than lull saw it.
    fn bounds(&self, written: ManagerTime, by: Option<u64>, untimed: bool) -> Bounds {
        let seen = self.now.floor();
        let earliest = written.earliest_commit().min(seen);
        match self.sighting {
            Sighting::Live => Bounds {
                earliest,
                latest: seen.max(written.earliest_commit()),
                after: by.map(|by| by.saturating_sub(1)),
                by,
            },
            Sighting::Listed(mark) => {
                // Watches are not ordered with each other, so the mark can be ahead of a write that was on its way.
                let after =
                    mark.and_then(|mark| mark.version).filter(|after| by.is_some_and(|by| *after < by));
                Bounds {
                    earliest,
                    latest: if untimed { seen } else { seen.min(written.latest_commit()) },
                    after,
                    by,
                }
            }
        }
    }
}

/// A source that a list found missing is back. It may have left behind a watch that lagged, and pods may have started
/// without it from then on, or on other values if it had only lost its label. It left before this write of it.
fn place_departure(history: &mut History, source: &Source) {
    let Some(Version { end: Change { bounds, written, .. }, .. }) = history.past.last_mut() else { return };
    if bounds.by.is_none() && source.written.earliest_commit() >= bounds.earliest {
        let earliest = written.earliest_commit().max(bounds.earliest - WATCH_LAG);
        (bounds.earliest, bounds.after) = (earliest.min(bounds.earliest), None);
    }
    let unordered = history.past.iter_mut().rev().take_while(|version| version.end.bounds.by.is_none());
    unordered.for_each(|version| version.end.bounds.by = source.version);
}

/// A store that has been restored hands out its resourceVersions again, so those beyond the source's own order nothing.
fn forget_lost_versions(history: &mut History, source: &Source) {
    let Some(own) = source.version else { return };
    for Bounds { after, by, .. } in history.past.iter_mut().map(|version| &mut version.end.bounds) {
        if *by > Some(own) || (by.is_none() && *after > Some(own)) {
            (*after, *by) = (None, None);
        }
    }
}

/// Whether a source that seemed deleted still has the resourceVersion of its last change, as when a standby takes over
/// before its watch has shown the creation. What was recorded since that change is then known to be today's data.
fn never_left(history: &mut History, source: &Source) -> bool {
    let last = history.past.iter().rposition(|version| version.end.bounds.by.is_some());
    let Some(last) = last.filter(|last| history.past[*last].end.bounds.by == source.version) else {
        return false;
    };
    let bounds = history.past[last].end.bounds;
    for version in &mut history.past[last + 1..] {
        (version.content, version.end.bounds) = (Content::Known(Vec::new()), bounds);
    }
    true
}

/// Whether the source's resourceVersion allows that it was written after the mark.
fn is_after(mark: Watermark, source: &Source) -> bool {
    source.version.is_none() || source.version > mark.version
}

/// Whether a write with this time may have taken effect after the mark.
fn is_recent(mark: Watermark, written: ManagerTime) -> bool {
    written.latest_commit() >= mark.at.floor()
}

/// A list cannot show a write that only removed a key, or one in the second of the creation. If the ledger lacks a source,
/// and a standby has seen it written since the mark, then what that standby first listed may hide a passing value. A leader
/// that began now would doubt it too.
pub fn doubt_first_listing(history: &mut History, mark: Watermark) {
    if let [Version { content: Content::Unseen, end }] = &history.past[..]
        && history.written > end.written
        && is_recent(mark, history.written)
    {
        // That write changed no data, so whatever the list has hidden was over by then.
        return history.push(Content::Unknown, Change { event: Event::Edit, ..end.clone() });
    }
    let first = history.past.iter_mut().find(|version| version.content != Content::Unseen);
    if let Some(Version { content: content @ Content::Known(_), end }) = first
        && end.event == Event::Edit
        && end.bounds.earliest >= mark.at.floor()
    {
        *content = Content::Unknown;
    }
}

/// A list dates the end of a gap by the last write that has a time, and one that only removed a key has none. Adds the
/// versions that a standby has `seen` to last for longer, to a history that such a list has just ended.
pub fn add_undated(history: &mut History, seen: Vec<Version>) {
    let Some(Version { content: Content::Unknown, end: gap }) = history.past.last().cloned() else { return };
    for Version { content, end } in seen {
        let outlasts = end.untimed && end.written >= gap.written && end.bounds.latest > gap.bounds.latest;
        if outlasts && end.event == Event::Edit && matches!(content, Content::Known(_) | Content::Unknown) {
            history.push(content, Change { seq: gap.seq, cached: None, ..end });
        }
    }
}

/// No list shows a deleted source that has come back and gone again. Adds what a standby has `seen` of that since the
/// mark. Returns whether there was any.
pub fn add_passing_return(history: &mut History, seen: &History, mark: Watermark, seq: ChangeSeq) -> bool {
    let known = history.past.last().and_then(|version| version.end.bounds.by);
    let is_news = |Version { end: Change { bounds, .. }, .. }: &Version| {
        bounds.latest >= mark.at.floor()
            && bounds.by.map_or(seen.written > history.written, |by| Some(by) > known)
    };
    let Some(first) = seen.past.iter().position(is_news) else { return false };
    history.replace_data(&seen.data);
    for Version { content, end } in seen.past[first..].iter().cloned() {
        history.push(content, Change { seq, cached: None, ..end });
    }
    (history.written, history.version, history.uid) = (seen.written, seen.version, seen.uid);
    (history.immutable, history.summarised) = (seen.immutable, false);
    true
}

/// Notes which versions the kubelets may go on serving because of an outage. Returns whether that is news.
pub fn note_outage(history: &mut History, outage: Outage, seq: ChangeSeq) -> bool {
    let is_affected = |Change { bounds, cached, .. }: &Change| {
        bounds.latest + BEFORE_OUTAGE >= outage.from.floor()
            && bounds.earliest <= outage.until
            && cached.is_none_or(|(until, _)| until < outage.until)
    };
    let affected = history.past.iter_mut().filter(|version| is_affected(&version.end));
    affected.map(|version| version.end.cached = Some((outage.until, seq))).count() > 0
}
