//! One record for each change that is spreading in waves: how many of its readers stand where, and which wait for their
//! turn. So a reader's decision looks at no other reader, and the end of a wave wakes only the next.

use std::collections::{BTreeMap, BTreeSet};

use super::state::WorkloadState;
use super::workloads::Workloads;
use crate::model::{ChangeSeq, Name, SourceId, WorkloadId};
use crate::policy::pacing::{Reader, Turn, turn};

/// A source, and its latest change to what some of its readers read.
pub(super) type SpreadId = (SourceId, ChangeSeq);

/// Where one reader stands with a change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Part {
    pub reader: Reader,
    /// It waits for something else, perhaps for long, so it counts only for those that it has to go before.
    pub only_if_first: bool,
    /// It is reading its pods, and may begin when they come.
    pub is_looking: bool,
}

/// Finds a follower's part, if it has one.
pub(super) type PartOf = fn(&WorkloadState, &SpreadId) -> Option<Part>;

/// All about a reader that its turn depends on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Asker {
    pub reader: Reader,
    /// A deploy may be waiting for it.
    pub is_awaited: bool,
}

impl Asker {
    fn minds(self, other: Part) -> bool {
        // A deploy may be waiting for a workload that is unwell, which therefore must not wait for that deploy in turn.
        let goes_first = other.reader < self.reader && self.reader != Reader::Unhealthy;
        // Those that have yet to begin may be waiting for a deploy, if only behind each other.
        (goes_first || !other.only_if_first) && (!self.is_awaited || other.reader >= Reader::Restarting)
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Member {
    part: Option<Part>,
    /// It has pods that are stale on the source, so the record is kept for it.
    needs_it: bool,
    /// It is held, and was given this answer.
    waits: Option<(Asker, Turn)>,
}

/// A question, its last answer, and the part of those that asked it.
type Group = ((Asker, Turn), Option<Part>);

#[derive(Default)]
struct Spread {
    members: BTreeMap<WorkloadId, Member>,
    needed_by: usize,
    parts: BTreeMap<Part, usize>,
    failed: BTreeSet<WorkloadId>,
    /// The held readers, in groups that get the same answer.
    waiting: BTreeMap<Group, BTreeSet<WorkloadId>>,
}

impl Spread {
    fn member(&self, id: &WorkloadId) -> Member {
        self.members.get(id).copied().unwrap_or_default()
    }

    fn remove(&mut self, id: &WorkloadId) {
        let Some(Member { part, needs_it, waits }) = self.members.remove(id) else { return };
        self.needed_by -= usize::from(needs_it);
        part.and_then(|part| self.parts.get_mut(&part)).into_iter().for_each(|count| *count -= 1);
        self.failed.remove(id);
        if let Some(group) = waits.map(|waits| (waits, part))
            && self.waiting.get_mut(&group).is_some_and(|ids| ids.remove(id) && ids.is_empty())
        {
            self.waiting.remove(&group);
        }
    }

    fn insert(&mut self, id: &WorkloadId, member @ Member { part, needs_it, waits }: Member) {
        self.members.insert(id.clone(), member);
        self.needed_by += usize::from(needs_it);
        part.into_iter().for_each(|part| *self.parts.entry(part).or_default() += 1);
        self.failed.extend(part.filter(|part| part.reader == Reader::Failed).map(|_| id.clone()));
        if let Some(waits) = waits {
            self.waiting.entry((waits, part)).or_default().insert(id.clone());
        }
    }

    /// `own` is the asker's part, which does not count.
    fn turn(&self, asker: Asker, own: Option<Part>) -> Turn {
        let minded = self.parts.iter().filter(|(part, _)| asker.minds(**part));
        let others = minded.map(|(part, count)| (part.reader, count - usize::from(own == Some(*part))));
        turn(asker.reader, &Vec::from_iter(others))
    }

    /// The held readers whose answer has changed. Of those that may go, only as many as the wave has room for.
    fn to_wake(&self) -> Vec<WorkloadId> {
        let mut woken = Vec::new();
        for (&((asker, told), own), ids) in &self.waiting {
            let is_ahead = |it: &Part| it.is_looking && !it.only_if_first && it.reader == asker.reader;
            let ahead = self.parts.iter().filter(|(part, _)| is_ahead(part)).map(|(_, count)| count);
            let number = match self.turn(asker, own) {
                Turn::Go { room } => room.saturating_sub(ahead.sum()),
                answer if answer != told => ids.len(),
                _ => 0,
            };
            woken.extend(ids.iter().take(number).cloned());
        }
        woken
    }
}

#[derive(Default)]
pub(super) struct Spreads {
    all: BTreeMap<SpreadId, Spread>,
    /// The spreads that each workload is a member of.
    joined: BTreeMap<WorkloadId, Vec<SpreadId>>,
    /// Those in which a held reader's answer may have changed.
    moved: BTreeSet<SpreadId>,
}

impl Spreads {
    /// Whether a reader may restart. It has to have [joined](Self::join).
    pub fn turn(&self, spread: &SpreadId, id: &WorkloadId, asker: Asker) -> Option<Turn> {
        self.all.get(spread).map(|spread| spread.turn(asker, spread.member(id).part))
    }

    /// A reader other than `id` that has failed to come up.
    pub fn failed(&self, spread: &SpreadId, id: &WorkloadId) -> Option<&WorkloadId> {
        self.all.get(spread)?.failed.iter().find(|other| *other != id)
    }

    fn of(&self, id: &WorkloadId) -> Vec<SpreadId> {
        self.joined.get(id).cloned().unwrap_or_default()
    }

    fn edit(&mut self, key: &SpreadId, id: &WorkloadId, change: impl FnOnce(&mut Member)) {
        let Some(spread) = self.all.get_mut(key) else { return };
        let (old, mut new) = (spread.member(id), spread.member(id));
        change(&mut new);
        if new == old {
            return;
        }
        if old == Member::default() {
            self.joined.entry(id.clone()).or_insert_with(|| Vec::with_capacity(1)).push(key.clone());
        }
        spread.remove(id);
        self.moved.insert(key.clone());
        let mut left = Vec::new();
        if new == Member::default() {
            left.push(id.clone());
        } else {
            spread.insert(id, new);
        }
        if old.needs_it && spread.needed_by == 0 {
            left.extend(self.all.remove(key).into_iter().flat_map(|spread| spread.members.into_keys()));
        }
        for id in left {
            self.joined.entry(id.clone()).and_modify(|keys| keys.retain(|other| other != key));
            if self.joined.get(&id).is_some_and(Vec::is_empty) {
                self.joined.remove(&id);
            }
        }
    }

    /// Notes the spreads that a workload's stale pods put it in. The first reader to join one has the others counted.
    pub fn join(&mut self, id: &WorkloadId, wanted: &[SpreadId], workloads: &Workloads, part_of: PartOf) {
        for key in self.of(id).iter().filter(|key| !wanted.contains(key)) {
            self.edit(key, id, |member| member.needs_it = false);
        }
        for key in wanted {
            if !self.all.contains_key(key) {
                self.all.insert(key.clone(), Spread::default());
                for state in workloads.followers(&key.0) {
                    self.edit(key, state.id(), |member| member.part = part_of(state, key));
                }
            }
            self.edit(key, id, |member| member.needs_it = true);
        }
    }

    /// Notes that a workload is held, so that it is woken when a spread that bars it moves on. With `None`, it is not.
    pub fn hold(&mut self, id: &WorkloadId, asker_in: impl Fn(&SpreadId) -> Option<Asker>) {
        for key in self.of(id) {
            let answer = asker_in(&key).and_then(|asker| Some((asker, self.turn(&key, id, asker)?)));
            let barred = answer.filter(|(_, turn)| !matches!(turn, Turn::Go { .. }));
            self.edit(&key, id, |member| member.waits = barred.filter(|_| member.needs_it));
        }
    }

    /// Takes in any change to a workload, or its removal.
    pub fn update(&mut self, id: &WorkloadId, workloads: &Workloads, part_of: PartOf) {
        if self.all.is_empty() {
            return;
        }
        let state = workloads.get(id);
        let mut keys = BTreeSet::from_iter(self.of(id));
        for source in state.iter().flat_map(|state| &state.follows) {
            let changes = (source.clone(), ChangeSeq(0))..=(source.clone(), ChangeSeq(u64::MAX));
            keys.extend(self.all.range(changes).map(|(key, _)| key.clone()));
        }
        for key in keys {
            let follower = state.filter(|state| Workloads::is_follower(state, &key.0));
            self.edit(&key, id, |member| {
                if state.is_none_or(|state| state.record.pending.is_none()) {
                    *member = Member::default();
                }
                member.part = follower.and_then(|state| part_of(state, &key));
            });
        }
    }

    /// The held readers to decide on again. `is_settled` tells the namespaces in which no decision is due.
    pub fn release(&mut self, is_settled: impl Fn(&Name) -> bool) -> Vec<WorkloadId> {
        let mut released = Vec::new();
        for key in Vec::from_iter(self.moved.extract_if(.., |(source, _)| is_settled(&source.namespace))) {
            for id in self.all.get(&key).map(Spread::to_wake).unwrap_or_default() {
                // This moves the spread again, so if that reader cannot use its turn, another gets it.
                self.edit(&key, &id, |member| member.waits = None);
                released.push(id);
            }
        }
        released
    }
}
