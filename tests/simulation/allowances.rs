//! "Never stale": the stale pods that no controller could know of. Each is stated by what happened in the cluster.

use crate::cluster::{Cluster, Pod, Start};
use crate::evidence::WRITE_LIMIT;
use crate::promises::Referee;
use crate::sources::Edition;
use crate::watches::Gap;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Allowance {
    /// The value was gone when lull first saw the source: at its installation, or as the source entered the selector.
    BeforeFirstSight,
    /// The value came and went while no leader kept a record, unseen by the next, and left no field manager's time behind.
    NoTimeLeft,
    /// The value came, and the container started, while a watch lagged without a sign. The watch then broke or lull
    /// died, and the value was gone by the next list.
    SilentLag,
    /// The value came from a node's cache, after an outage that no leader both saw and stored.
    UnrecordedOutage,
    /// The value came and went while the source was outside the selector, and left no time behind.
    OutsideSelector,
}

impl Allowance {
    pub const ALL: [Self; 5] = [
        Self::BeforeFirstSight,
        Self::NoTimeLeft,
        Self::SilentLag,
        Self::UnrecordedOutage,
        Self::OutsideSelector,
    ];
}

/// One container's read of one source.
struct Reading<'a> {
    pod: &'a Pod,
    editions: &'a [Edition],
    /// The edition that it read, and the one that stands for it.
    edition: usize,
    counted: usize,
    /// Its node's cache served an edition that had been replaced.
    cached: bool,
    /// The first edition of the source that a watch or a list showed to any process.
    first_shown: Option<usize>,
}

impl Referee {
    /// What excuses a container that holds other config than today's.
    pub fn allowance(&self, cluster: &Cluster, pod: &Pod, start: &Start, source: usize) -> Option<Allowance> {
        let (editions, edition) = (&cluster.sources[source][..], start.editions[source]);
        let (counted, replaced) = (cluster.counted_edition(pod, source, edition), editions[edition + 1].at);
        let is_shown = |edition: &usize| {
            let is_listed = self.gaps.iter().any(|gap| (gap.source, gap.listed) == (source, *edition));
            is_listed || self.deliveries[source].get(*edition).is_some_and(Option::is_some)
        };
        let visible = |edition: &usize| editions[*edition].visible().is_some();
        let first_shown = (0..editions.len()).filter(visible).find(is_shown);
        let reading = Reading { pod, editions, edition, counted, cached: replaced < start.at, first_shown };
        let gaps = || self.gaps.iter().filter(|gap| gap.source == source && gap.leading);
        let recorded = |gap: &Gap| !gap.inherited || cluster.was_read(source, gap.from);
        let known = |gap: &Gap| recorded(gap).then_some(gap.known);

        let at_install = gaps().next().is_some_and(|first| counted < first.listed);
        let labelled_later = |gap: &Gap| {
            let first =
                (gap.listed..editions.len()).filter(visible).find(is_shown).filter(|first| counted < *first);
            known(gap).is_none_or(|known| !(0..=known).any(|edition| visible(&edition)))
                && first.is_some_and(|first| editions[..first].iter().any(|edition| edition.unselected))
        };
        if at_install || gaps().any(labelled_later) {
            return Some(Allowance::BeforeFirstSight);
        }
        let was_seen = |gap: &Gap| self.shown.contains(&(gap.process, source, edition));
        if gaps()
            .any(|gap| (edition != counted || !was_seen(gap)) && reading.left_no_time(known(gap), gap.listed))
        {
            return Some(Allowance::NoTimeLeft);
        }
        if gaps().any(|gap| gap.known < edition && edition < gap.listed && start.at.time < gap.trusted) {
            return Some(Allowance::SilentLag);
        }
        // The cache has stood still since the last outage before the edition was replaced.
        let first = cluster.outages.iter().rposition(|outage| outage.start <= replaced.time).unwrap_or(0);
        let mut outages = cluster.outages[first..].iter().filter(|outage| outage.start <= start.at.time);
        let on_record = |time| self.outages.iter().any(|seen| seen.recorded && seen.span.contains(&time));
        if reading.cached && outages.any(|outage| !on_record(outage.start)) {
            return Some(Allowance::UnrecordedOutage);
        }
        // A time outside the selector hides as much as a gap does, and widens a gap that it touches.
        let outside = |(known, listed): (Option<usize>, usize)| {
            let known = known.map(|known| (0..=known).rev().find(visible).unwrap_or(0));
            let Some(listed) = (listed..editions.len()).find(visible) else { return false };
            editions[..listed].iter().skip(known.unwrap_or(0)).any(|edition| edition.unselected)
                && reading.left_no_time(known, listed)
        };
        let alone = [edition, counted].map(|edition| (Some(edition), edition));
        gaps()
            .map(|gap| (known(gap), gap.listed))
            .chain(alone)
            .any(outside)
            .then_some(Allowance::OutsideSelector)
    }
}

impl Reading<'_> {
    /// Whether the value lies between two editions that lull was shown, and nothing in the second points to it.
    /// `known` is `None` for a source that lull had never recorded.
    fn left_no_time(&self, known: Option<usize>, listed: usize) -> bool {
        let between = |edition: usize| known.is_none_or(|known| known < edition) && edition < listed;
        if !between(self.edition) && !between(self.counted) {
            return false;
        }
        let before = known.map(|known| &self.editions[known]).filter(|before| before.visible().is_some());
        let after = &self.editions[listed];
        if after.visible().is_none() {
            // It was created and deleted.
            return before.is_none();
        }
        // The last write that has a time was over before the pod existed, so a removal ended the value.
        let ended_by_removal = !self.cached && self.pod.created.time.floor() > after.written() + WRITE_LIMIT;
        let never_recorded = known.zip(self.first_shown).is_none_or(|(known, first)| known < first);
        match before {
            // It was replaced, or edited in the second of its creation, and so looks like a plain creation. Of a
            // source that lull knew, only a container that started without it has no more to go by.
            None => {
                ended_by_removal
                    || (after.written() == after.created && (never_recorded || self.edition != self.counted))
            }
            Some(before) if after.written() <= before.written() => after.values == before.values,
            Some(before) => ended_by_removal && !after.lacks_key_of(before),
        }
    }
}
