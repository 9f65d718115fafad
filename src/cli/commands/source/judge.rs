//! Whether a pod may hold an older value of one source. No I/O.
//!
//! lull's history can show that a pod is stale, by the controller's own rule. A pod is fresh if it started after the last
//! write of its keys, or if the history is complete for them and shows no change. Any other pod is unknown.

use std::collections::{BTreeMap, BTreeSet};

use super::super::report::State;
use crate::cluster::decode::reader::{Reader, Way};
use crate::cluster::decode::writes::Writes;
use crate::model::{ChangeSeq, Name, Settings, SourceAnnotations, SourceRecord, Time};
use crate::policy::intervals::{self, StaleInterval};
use crate::policy::staleness::{Evidence, Proof};
use crate::policy::subscription::Subscription;

/// What the API server shows of the source now.
#[derive(Clone, Debug)]
pub enum Sighted {
    /// With the time since which this command has seen it unchanged.
    Present(Writes, Time),
    /// With the time since which this command has seen it gone.
    Absent(Time),
    /// The user may not get it.
    Hidden,
}

/// What an instance of lull has stored of the source.
pub struct Stored<'a> {
    pub record: &'a SourceRecord,
    pub settings: &'a Settings,
    /// The keys that some workload follows, or `None` for all. The ledger leaves out changes to any other.
    pub followed: Option<BTreeSet<Name>>,
    /// The ledger has every write that matters to the command.
    pub is_current: bool,
    /// It replaced an immutable source, and lull is waiting for the nodes to drop their copies of that.
    pub lingers: bool,
    pub now: Time,
}

/// The UIDs of the pods that existed as of a resourceVersion. `None` if the API server no longer has that list.
pub type Lists = BTreeMap<u64, Option<BTreeSet<Name>>>;

pub struct Knowledge<'a> {
    pub sighted: &'a Sighted,
    pub stored: Option<Stored<'a>>,
    pub lists: &'a Lists,
}

/// What the report on a pod's workload says of it. The controller has proofs that a pod alone does not give, such as its marker.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Vouched {
    No,
    /// lull follows these keys for the workload, and finds the pod fresh.
    Fresh,
    /// And the pod has been reloaded in place on all of them, with proof.
    Reloaded,
}

#[derive(Debug)]
pub struct Judgement {
    pub state: State,
    pub why: String,
    /// The resourceVersions as of which a list of pods might show that it is fresh after all.
    pub open_ties: Vec<u64>,
}

fn judged(state: State, why: impl ToString) -> Judgement {
    Judgement { state, why: why.to_string(), open_ties: Vec::new() }
}

/// Whether a set of keys, in which `None` is every key, holds another.
pub fn holds(these: Option<&BTreeSet<Name>>, those: Option<&BTreeSet<Name>>, ignored: &[Name]) -> bool {
    match those {
        Some(those) => {
            these.is_none_or(|these| these.is_superset(those)) && !ignored.iter().any(|it| those.contains(it))
        }
        None => these.is_none() && ignored.is_empty(),
    }
}

impl Knowledge<'_> {
    pub fn judge(&self, reader: &Reader, vouched: Vouched) -> Judgement {
        let judgement = self.by_history(reader, vouched);
        let has_files = reader.accesses.iter().any(|access| access.way == Way::Volume);
        let lacks_proof = has_files && reader.pod.note.as_ref().is_some_and(|note| note.is_unverified());
        // It is only the reload that has made it fresh, if its own times would not.
        let rests_on_reload = || self.by_history(reader, Vouched::No).state != State::Fresh;
        if judgement.state == State::Fresh && lacks_proof && rests_on_reload() {
            return judged(State::Unverified, "it was reloaded without proof of the new files");
        }
        judgement
    }

    fn by_history(&self, reader: &Reader, vouched: Vouched) -> Judgement {
        if !reader.placed {
            return judged(State::Fresh, "it is not on a node yet");
        }
        let Some(stored) = &self.stored else { return self.by_last_write(reader) };
        let SourceRecord { history, annotations } = stored.record;
        // The deletion of an optional source is worth no restart, so its workload is fresh while the pods keep the value.
        let (rule, intervals) = (Evidence::default(), intervals_of(reader, stored));
        let overlap = |it: &&StaleInterval| {
            (vouched == Vouched::No || history.deleted) && rule.clears(&reader.pod, it).is_none()
        };
        let mut overlaps: Vec<_> = intervals.iter().filter(overlap).cloned().collect();
        let tie = |it: &StaleInterval| {
            let created = reader.pod.created;
            it.until.by.filter(|_| {
                !it.needs_start && created >= it.until.earliest && Some(created) > it.cached_until
            })
        };
        overlaps.retain(|interval| !self.came_after(reader, tie(interval)));
        if let Some(cause) = intervals::causes(&overlaps).first() {
            let why = format!("it may have read the value from before {}", cause.at);
            let ties: Option<Vec<_>> = overlaps.iter().map(tie).collect();
            return Judgement { open_ties: ties.unwrap_or_default(), ..judged(State::Stale, why) };
        }
        if stored.lingers {
            return judged(State::Unknown, "its node may have kept the immutable source that was replaced");
        }
        let keys = reader.keys();
        let left_out = history.left_out.as_ref().filter(|it| it.touches(keys.as_ref())).map(|it| it.until);
        if vouched == Vouched::Reloaded && stored.is_current {
            return judged(State::Fresh, Proof::Reloaded);
        }
        if intervals.iter().any(|it| rule.report_due(&reader.pod, it) > Some(stored.now)) {
            return judged(State::Unknown, "its kubelet may have yet to report a restart");
        }
        let is_complete = stored.is_current
            && holds(stored.followed.as_ref(), keys.as_ref(), &annotations.ignore_keys)
            && !history
                .known_from()
                .max(left_out)
                .is_some_and(|from| self.may_have_read_before(reader, from));
        match self.by_last_write(reader) {
            Judgement { state: State::Unknown, .. } if is_complete => {
                judged(State::Fresh, "lull's history shows that it has today's value")
            }
            other => other,
        }
    }

    fn by_last_write(&self, reader @ Reader { pod, .. }: &Reader) -> Judgement {
        let (writes, seen_since) = match self.sighted {
            Sighted::Present(writes, seen_since) => (writes, *seen_since),
            Sighted::Absent(_) if pod.first_start.is_none() => {
                return judged(State::Fresh, "it has not started");
            }
            Sighted::Absent(since) if pod.created > *since => {
                return judged(State::Fresh, "it was created after the source had gone");
            }
            Sighted::Absent(_) => {
                return judged(State::Unknown, "the source is gone, and it may have read it before");
            }
            Sighted::Hidden => {
                return judged(State::Unknown, "you may not get the source, to see when it was written");
            }
        };
        let last = writes.last(reader.keys().as_ref()).map(|(at, _)| at);
        let from = last.map_or(seen_since.next_second(), |at| at.settled(at.0 == writes.created));
        // A container may be starting on the old value, with its status yet to show that.
        let is_starting = pod.first_start.is_none() && pod.created < from;
        let tie = writes.version.filter(|_| pod.created.next_second() >= from);
        let why = match last {
            _ if !is_starting && !self.may_have_read_before(reader, from) => {
                return judged(State::Fresh, "it started after the last write");
            }
            _ if self.came_after(reader, tie) => return judged(State::Fresh, Proof::NotYetListed),
            None => "the source has no managedFields, which would say when it was written",
            Some(_) if is_starting => "it was created before the last write, and has yet to start",
            Some(_) if !pod.may_have_started_before(from) => {
                "it was created before the last write, and may have mounted the source by then"
            }
            Some(_) => "it started before the last write, and lull has no history of that",
        };
        Judgement { open_ties: Vec::from_iter(tie), ..judged(State::Unknown, why) }
    }

    /// A variable is read when its container starts. A volume is filled before the images are pulled, and not again until
    /// the containers have started. Before the source's creation it can only have waited.
    fn may_have_read_before(&self, Reader { pod, accesses, .. }: &Reader, time: Time) -> bool {
        let has_waited = matches!(self.sighted, Sighted::Present(writes, _) if time <= writes.created);
        let mounts = accesses.iter().any(|access| access.way != Way::Env);
        pod.may_have_started_before(time) || (mounts && !has_waited && pod.created < time)
    }

    /// Whether the list as of a write lacks the pod.
    fn came_after(&self, reader: &Reader, write: Option<u64>) -> bool {
        write
            .and_then(|write| self.lists.get(&write)?.as_ref())
            .is_some_and(|uids| !uids.contains(&reader.pod.uid))
    }
}

/// The times in which the pod would have read something other than today's data.
fn intervals_of(reader: &Reader, Stored { record, settings, .. }: &Stored<'_>) -> Vec<StaleInterval> {
    // The question is what a pod holds, so the settings that say which changes are worth a restart do not count.
    let settings = Settings { reload_on_delete: true, reload_on_create: false, ..(*settings).clone() };
    let subscription = Subscription {
        id: reader.source.clone(),
        history: &record.history,
        annotations: &SourceAnnotations::default(),
        uses: reader.uses.clone(),
        ignored: Default::default(),
    };
    intervals::of(&subscription, ChangeSeq::default(), &settings)
}
