//! "Never twice": whether a pod read other config than today's, or the cluster's own evidence cannot exclude that.

use std::time::Duration;

use lull::model::Time;

use crate::cluster::{Cluster, Pod};
use crate::promises::{Grounds, Referee};
use crate::script::{Read, Reload, SOURCES};
use crate::sources::Edition;
use crate::watches::Gap;

/// The API server gives up on a write after this long, so no commit follows its field manager's time by more.
pub const WRITE_LIMIT: Duration = Duration::from_secs(34);
/// How far a node's clock may be from the API server's.
const SKEW: Duration = Duration::from_secs(600);
/// How long after an outage a kubelet's cache may be behind: its longest backoff, and half as much again.
pub const OUTAGE_GRACE: Duration = Duration::from_secs(90);
/// A write this long before an outage may have missed the kubelets.
const JUST_BEFORE: Duration = Duration::from_secs(5);

/// What shows that an edition had not begun: a time, and the resourceVersion of its write if that was watched.
#[derive(Clone, Copy)]
struct Beginning {
    earliest: Time,
    version: Option<u64>,
}

/// What shows that an edition had ended: a time, and the resourceVersion of a later edition. A deletion that only a
/// list shows has none.
#[derive(Clone, Copy)]
struct End {
    latest: Time,
    version: Option<u64>,
}

/// The evidence about one pod and one source.
struct Evidence<'a> {
    referee: &'a Referee,
    cluster: &'a Cluster,
    pod: &'a Pod,
    source: usize,
    read: Read,
    editions: &'a [Edition],
}

impl Referee {
    /// Whether a pod may hold config that differs from today's, as far as lull has been shown today's.
    pub fn may_be_stale(&self, cluster: &Cluster, pod: &Pod, grounds: &Grounds) -> bool {
        Some(pod.created.time.floor()) <= self.request_seen[pod.app]
            || (0..SOURCES).any(|source| {
                let (editions, read) = (&cluster.sources[source][..], cluster.template_of(pod).reads[source]);
                let evidence = Evidence { referee: self, cluster, pod, source, read, editions };
                read != Read::Nothing
                    && (evidence.allows_other_edition(grounds.editions[source])
                        || evidence.allows_unknown_edition()
                        || evidence.allows_edit_outside_selector()
                        || evidence.allows_unknown_creation()
                        || evidence.allows_predecessor()
                        || evidence.allows_what_had_no_room())
            })
    }
}

impl Evidence<'_> {
    fn gaps(&self) -> impl Iterator<Item = &Gap> {
        self.referee.gaps.iter().filter(|gap| gap.source == self.source)
    }

    /// The gaps in which a write may have been made. Where the ledger need not hold the write, or its watermark
    /// orders nothing, the field manager's time alone has to show that the write came before the gap.
    fn gaps_around(&self, write: usize) -> impl Iterator<Item = &Gap> {
        let edition = &self.editions[write];
        self.gaps().filter(move |gap| {
            let unrecorded = gap.unordered
                || (gap.inherited
                    && !(self.cluster.was_read(self.source, gap.from) && self.changed_what_was_read(write)));
            let recent =
                edition.at.time + if unrecorded { WRITE_LIMIT } else { Duration::ZERO } >= gap.from.floor();
            write <= gap.listed
                && (write > gap.shown.map_or(gap.known, |shown| shown.min(gap.known)) || recent)
        })
    }

    fn changed_what_was_read(&self, write: usize) -> bool {
        let (before, own) = (&self.editions[write.saturating_sub(1)], &self.editions[write]);
        before.visible().is_some() != own.visible().is_some()
            || self
                .cluster
                .reads_at(self.source, own.at.time)
                .any(|read| read.of(before.values) != read.of(own.values))
    }

    fn beginning(&self, write: usize) -> Beginning {
        let Some(before) = write.checked_sub(1).map(|before| &self.editions[before]) else {
            return Beginning { earliest: Time::default(), version: None };
        };
        let own = &self.editions[write];
        // Where no manager's time has moved, the previous write's is all there is.
        let earliest = if own.visible().is_some() { own.written() } else { before.written() };
        // A watch may have lagged before the gap, so a list shows no more than a watch would have about how early.
        // The ledger need not hold the last write before a deletion, or before the loss of a label.
        let known = |gap: &Gap| match gap.inherited {
            true => {
                (2..=gap.known).rfind(|write| self.changed_what_was_read(*write)).unwrap_or(gap.known.min(1))
            }
            false => gap.known,
        };
        let deleted_since =
            |gap: &Gap| if own.visible().is_some() { gap.from } else { self.editions[known(gap)].written() };
        match self.gaps_around(write).map(|gap| gap.from.min(deleted_since(gap))).min() {
            Some(from) => Beginning { earliest: earliest.min(from), version: None },
            None => Beginning { earliest, version: Some(own.at.version) },
        }
    }

    /// How late a write may have committed, for each way in which lull learned of it.
    fn ends(&self, write: usize) -> impl Iterator<Item = End> {
        let delivered = self.referee.deliveries[self.source].get(write).copied().flatten();
        let watched = delivered.map(|latest| End { latest, version: Some(self.editions[write].at.version) });
        watched.into_iter().chain(self.gaps_around(write).map(|gap| self.end_of(gap)))
    }

    fn end_of(&self, gap: &Gap) -> End {
        let listed = &self.editions[gap.listed];
        if listed.visible().is_none() {
            return End { latest: gap.until, version: None };
        }
        let known = self.editions[..=gap.known].iter().rev().find(|edition| edition.visible().is_some());
        let latest_known = self.editions[..=gap.known].iter().map(Edition::written).max();
        // A ledger need not hold a write that changed nothing that is read, so its data may be any earlier edition's.
        let mut stored = self.editions[..=gap.known].iter().filter(|_| gap.inherited);
        let untimed = known.is_some_and(|known| listed.lacks_key_of(known))
            || stored.any(|it| listed.lacks_key_of(it))
            || Some(listed.written()) <= latest_known;
        let latest =
            if untimed { gap.until } else { gap.until.min(listed.written().next_second() + WRITE_LIMIT) };
        End { latest, version: Some(listed.at.version) }
    }

    /// Whether the pod's containers have all been running since before an edition began, and read nothing since.
    fn started_before(&self, Beginning { earliest, version }: Beginning) -> bool {
        let reads_again =
            self.pod.note.is_some() || matches!(self.cluster.in_place, Some(Reload::Watch { .. }));
        if reads_again && self.cluster.reloads(self.pod, self.source) {
            return false;
        }
        let Some((start, reported)) = self.pod.last.zip(self.pod.reported) else { return false };
        let latest_read = reported.min(self.cluster.node_time(self.pod, start.at.time) + SKEW);
        version.is_some_and(|version| self.pod.version < version) || latest_read < earliest.floor()
    }

    /// Whether the pod is too young to have got an edition, from the API server or from its node's cache.
    fn created_after(&self, End { latest, version }: End) -> bool {
        let created = self.pod.created;
        // A list of pods as of the write settles a tie, until that version is compacted.
        let listed_later =
            version.is_some_and(|version| created.version > version && !self.cluster.is_compacted(version));
        (created.time.floor() > latest || listed_later) && !self.may_be_cached(latest)
    }

    /// Whether an edition that lasted until then may have been in the cache of the pod's node.
    fn may_be_cached(&self, until: Time) -> bool {
        // A cache that has yet to catch up when the next outage begins stays where it is.
        let mut reach = None;
        for span in self.referee.outages.iter().map(|outage| &outage.span) {
            if span.start.floor() <= until + JUST_BEFORE || reach.is_some_and(|reach| span.start <= reach) {
                reach = reach.max(Some(span.end + OUTAGE_GRACE));
            }
        }
        reach.is_some_and(|reach| self.pod.created.time.floor() <= reach)
    }

    /// A start while none was possible shows a node's old copy, and counts for the edition that came next.
    fn counts_from(&self, edition: usize) -> usize {
        let could_start = |edition: &usize| self.cluster.content(self.pod, self.source, *edition).is_some();
        (0..edition).rfind(could_start).map_or(0, |before| before + 1)
    }

    /// Whether the pod may have read what was in effect from one write until another.
    fn overlaps(&self, began: usize, ended: usize) -> bool {
        // A departure that a list found is dated less closely than the writes before it.
        let is_older =
            [self.counts_from(began), began].iter().all(|it| self.started_before(self.beginning(*it)));
        !is_older && self.ends(ended).any(|end| !self.created_after(end))
    }

    /// Whether the pod read, or may have read, an edition that differs from one that lull may take for today's. The
    /// ledger can have told a new leader more than its own watch has shown.
    fn allows_other_edition(&self, shown: usize) -> bool {
        let content = |edition| self.cluster.content(self.pod, self.source, edition);
        let exists = |edition: &usize| self.editions[*edition].values.is_some();
        // The deletion of an optional source is no change, and nor is the loss of a label.
        let counts = |edition: &usize| !self.read.is_optional() || exists(edition);
        let today = (0..=shown).rev().find(|edition| counts(edition) && self.is_shown(*edition)).unwrap_or(0);
        // With `--reload-on-create` a creation counts, even that of an empty source.
        let appears = |edition, today| self.cluster.reload_on_create && !exists(&edition) && exists(&today);
        (0..self.editions.len() - 1).any(|edition| {
            let mut todays = (today.max(edition + 1)..self.editions.len()).filter(counts);
            let mut starts = self.pod.first.iter().chain(&self.pod.last);
            content(edition).is_some()
                && todays.any(|today| content(today) != content(edition) || appears(edition, today))
                && (starts.any(|start| start.editions[self.source] == edition)
                    || self.overlaps(edition, self.next_shown(edition)))
        })
    }

    /// Under a source selector, an absence may be no more than the loss of a label.
    fn is_shown(&self, edition: usize) -> bool {
        !self.cluster.source_selector || self.editions[edition].visible().is_some()
    }

    /// The write by which an edition is known to have ended.
    fn next_shown(&self, edition: usize) -> usize {
        (edition + 1..self.editions.len()).find(|next| self.is_shown(*next)).unwrap_or(edition + 1)
    }

    /// Whether the pod may have read its config in a gap, before the last write in it. Anything may have been in effect.
    fn allows_unknown_edition(&self) -> bool {
        // A source that was created and never written again shows that.
        (2..self.editions.len()).any(|write| {
            self.gaps_around(write).any(|gap| {
                let earliest = gap
                    .from
                    .min(self.beginning(write).earliest.max(gap.from - WRITE_LIMIT))
                    .min(self.editions[write].at.time);
                let first = self.counts_from(gap.known + 1);
                let earliest = if first <= gap.known { self.beginning(first).earliest } else { earliest };
                !self.started_before(Beginning { earliest, version: None })
                    && !self.created_after(self.end_of(gap))
            })
        })
    }

    /// Whether the pod may have read a source that was out of lull's sight, and came back with a sign of a write.
    fn allows_edit_outside_selector(&self) -> bool {
        let face = |edition: usize| {
            let own = &self.editions[edition];
            (own.values, own.created, own.written())
        };
        let last_shown = |edition: usize| (0..=edition).rev().find(|own| self.is_shown(*own)).unwrap_or(0);
        let mut departures =
            (2..self.editions.len()).filter(|write| self.is_shown(write - 1) && !self.is_shown(*write));
        departures.any(|left| {
            let Some(back) = (left..self.editions.len()).find(|edition| self.is_shown(*edition)) else {
                return false;
            };
            // A gap at either end widens the time. A ledger need not hold a write that changed nothing that is read.
            let known = |gap: &Gap| if gap.inherited { 1 } else { last_shown(gap.known) };
            let befores = || self.gaps_around(left).map(known).chain([left - 1]);
            let afters = self.gaps_around(back).map(|gap| self.next_shown(gap.listed - 1)).chain([back]);
            afters.filter(|after| self.is_shown(*after)).any(|after| {
                befores().any(|before| face(before) != face(after)) && self.overlaps(left, after)
            })
        })
    }

    /// Whether the pod may have started without an optional source, and lull missed what that was created with.
    fn allows_unknown_creation(&self) -> bool {
        let mut absences =
            (0..self.editions.len() - 1).filter(|edition| self.editions[*edition].values.is_none());
        self.read.is_optional()
            && absences.any(|absent| {
                // If it was outside the selector by the end of the gap, lull saw it first when it got its label.
                self.gaps_around(absent + 1).filter(|gap| gap.listed > absent + 1).any(|gap| {
                    self.overlaps(absent, absent + 1)
                        || self.overlaps(absent, self.next_shown(gap.listed - 1))
                })
            })
    }

    /// Whether the pod was there when a leader took over from a ledger that lacked entries, or had only their summaries.
    fn allows_what_had_no_room(&self) -> bool {
        let is_older = |gap: &Gap| {
            // A source outside the selector can be compared only when it is back.
            let back = (gap.listed..self.editions.len()).find(|edition| self.is_shown(*edition));
            let mut ends = back.into_iter().flat_map(|back| self.ends(back));
            !self.created_after(End { latest: gap.until, version: None })
                || ends.any(|end| !self.created_after(end))
        };
        self.gaps().any(|gap| gap.partial && gap.leading && is_older(gap))
    }

    /// Whether a required source first appeared where lull could have missed an earlier one of its name, and the pod's
    /// node says that the pod was running by then.
    fn allows_predecessor(&self) -> bool {
        let (Some(first), Some(start)) = (self.editions.get(1), self.pod.first) else { return false };
        !self.read.is_optional()
            && (self.cluster.source_selector || self.gaps_around(1).next().is_some())
            && self.pod.created.time.floor() <= first.created
            && self.cluster.node_time(self.pod, start.at.time) < first.created
    }
}

impl Cluster {
    /// Whether any workload read a source at some time.
    pub fn was_read(&self, source: usize, time: Time) -> bool {
        self.reads_at(source, time).any(|read| read != Read::Nothing)
    }

    fn reads_at(&self, source: usize, time: Time) -> impl Iterator<Item = Read> {
        let templates = self
            .apps
            .iter()
            .filter_map(move |app| app.templates.iter().rev().find(|(at, _)| at.time <= time));
        templates.map(move |(_, template)| template.reads[source])
    }
}
