//! Makes a [`SourceView`] from what a survey has read. No I/O.

use std::collections::{BTreeMap, BTreeSet};

use super::super::fleet_report::FleetReport;
use super::super::instance::{self, Instance};
use super::super::report::{Moment, Read, Report, State};
use super::effect::{Standing, nothing, read_of};
use super::judge::{self, Judgement, Knowledge, Lists, Sighted, Stored, Vouched};
use super::owners::{Owner, Owners};
use super::view::{Action, Effect, Group, LastWrite, ReaderState, SourceView, Tally};
use crate::cluster::decode::reader::{OwnerRef, Reader};
use crate::controller::holds::sources::IMMUTABLE;
use crate::model::{Name, SourceId, SourceRecord, Time, WorkloadId};

pub struct Assembly<'a> {
    pub id: &'a SourceId,
    pub key: Option<&'a Name>,
    pub sighted: &'a Sighted,
    pub readers: &'a [Reader],
    pub fleet: Option<&'a FleetReport>,
    pub owners: &'a Owners,
    /// The time that a history has to reach.
    pub since: Option<Time>,
}

fn keys_of(read: &Read) -> Option<BTreeSet<Name>> {
    read.keys.as_ref().map(|keys| keys.iter().cloned().collect())
}

impl<'a> Assembly<'a> {
    /// Also returns the resourceVersions as of which lists of pods could still clear some pod.
    pub fn view(&self, lists: &Lists) -> (SourceView, BTreeSet<u64>) {
        let in_charge = self.fleet.map(|fleet| instance::in_charge(&fleet.instances, &self.id.namespace));
        let idle = self.idle(in_charge.as_deref());
        let keeper =
            in_charge.into_iter().flatten().find_map(|it| Some((it, it.ledger.sources.get(self.id)?)));
        let stored = keeper.zip(self.fleet).map(|((own, record), fleet)| self.stored(own, record, fleet.now));
        let knowledge = Knowledge { sighted: self.sighted, stored, lists };
        let ignored = keeper.map_or(&[][..], |(_, record)| &record.annotations.ignore_keys);
        let reports: BTreeMap<_, _> =
            (self.fleet.iter().flat_map(|it| it.unwatched.iter().chain(&it.reports)))
                .filter(|report| report.namespace == self.id.namespace)
                .map(|report| (report.id(), report))
                .collect();

        let (mut groups, mut ties) = (BTreeMap::new(), BTreeSet::new());
        let blank = |kind: &str, name: &str, standing: Standing<'_>| Group {
            kind: kind.into(),
            name: name.into(),
            state: State::Fresh,
            counts: Tally::default(),
            on_change: standing.effect(self.id, self.key, ignored),
            hold: standing.report.and_then(|report| report.hold.clone()),
            stuck: (standing.report.filter(|report| report.state == State::Stuck))
                .and_then(|report| report.failure.as_ref().map(ToString::to_string)),
            pods: Vec::new(),
        };
        for reader @ Reader { pod, .. } in self.readers {
            let (owner, report) = self.owner_of(reader, &reports);
            let standing = Standing { owner: owner.as_ref(), report, idle: idle.as_ref() };
            let is_keepers = |report: &&Report| report.instance == keeper.map(|(it, _)| it.to_string());
            let vouched = report
                .filter(is_keepers)
                .filter(|_| !outlasts_reload(reader, owner.as_ref()))
                .map_or(Vouched::No, |report| vouches(report, reader, ignored));
            let Judgement { state, why, open_ties } = knowledge.judge(reader, vouched);
            ties.extend(open_ties);
            let (kind, name) =
                owner.as_ref().map_or(("Pod", &*pod.name), |it| (&it.reference.kind, &it.reference.name));
            let group = groups
                .entry((kind.to_owned(), name.to_owned()))
                .or_insert_with(|| blank(kind, name, standing));
            group.pods.push(ReaderState {
                name: pod.name.clone(),
                state,
                why,
                terminating: pod.terminating,
                created: Moment(pod.created),
                reads: reader.accesses.clone(),
                replace: standing.replacement(reader).filter(|_| state != State::Fresh),
            });
        }
        // A change also reaches a workload that has no pod at present, or that names the source without reading it.
        for report in
            reports.values().filter(|report| read_of(report, self.id).is_some_and(|read| read.followed))
        {
            let (kind, name) = (report.kind.api_kind(), &*report.name);
            let owner =
                Owner { reference: OwnerRef { kind: kind.into(), ..OwnerRef::default() }, workload: None };
            let group = blank(
                kind,
                name,
                Standing { owner: Some(&owner), report: Some(report), idle: idle.as_ref() },
            );
            if self.key.is_none() || group.on_change.action != Action::Nothing {
                groups.entry((kind.to_owned(), name.to_owned())).or_insert(group);
            }
        }
        let counted = |group: Group| {
            let counts = Tally::of(&group.pods);
            Group { state: counts.state(), counts, ..group }
        };
        let owners: Vec<_> = groups.into_values().map(counted).collect();
        let counts = Tally::of(owners.iter().flat_map(|group| &group.pods));
        let view = SourceView {
            id: self.id.clone(),
            key: self.key.cloned(),
            exists: match self.sighted {
                Sighted::Hidden => None,
                sighted => Some(matches!(sighted, Sighted::Present(..))),
            },
            last_write: self.last_write(),
            instance: keeper.map(|(instance, _)| instance.to_string()),
            state: counts.state(),
            counts,
            owners,
        };
        (view, ties)
    }

    /// Why lull would do nothing for any reader.
    fn idle(&self, in_charge: Option<&[&Instance]>) -> Option<Effect> {
        match in_charge {
            None => {
                Some(Effect { action: Action::Unknown, detail: "lull's ledger could not be read".into() })
            }
            Some([]) => Some(nothing(format!("no lull has namespace {} in its scope", self.id.namespace))),
            Some(all) => {
                all.iter().all(|it| it.settings.dry_run).then(|| nothing("lull runs with --dry-run"))
            }
        }
    }

    fn last_write(&self) -> Option<LastWrite> {
        let Sighted::Present(writes, _) = self.sighted else { return None };
        let (at, writer) = writes.last(self.key.map(|key| [key.clone()].into()).as_ref())?;
        Some(LastWrite { at: Moment(at.0), writer: writer.clone() })
    }

    fn stored(&self, instance: &'a Instance, record: &'a SourceRecord, now: Time) -> Stored<'a> {
        let name = Some(instance.to_string());
        let own = self
            .fleet
            .iter()
            .flat_map(|fleet| &fleet.reports)
            .filter(|report| report.instance == name && report.namespace == self.id.namespace);
        let followers: Vec<_> = own
            .filter_map(|report| Some((report, read_of(report, self.id).filter(|read| read.followed)?)))
            .collect();
        let followed =
            followers.iter().try_fold(BTreeSet::new(), |all, (_, read)| Some(&all | &keys_of(read)?));
        let history = &record.history;
        // The ledger leaves out a write that changes no followed key, so then only the watermark shows that it was seen.
        let has_last_write = |watched: Time| match self.sighted {
            Sighted::Present(writes, _) => {
                let is_seen = |(at, _)| history.written >= at || watched > at.settled(false).next_second();
                !history.deleted && writes.last(None).is_none_or(is_seen)
            }
            Sighted::Absent(_) => history.deleted,
            Sighted::Hidden => true,
        };
        let is_held =
            |report: &Report| report.hold.as_ref().is_some_and(|hold| *hold.name == *IMMUTABLE.name);
        Stored {
            record,
            settings: &instance.settings,
            followed,
            is_current: instance.doubt().is_none()
                // Under a selector it may only have lost its label, so its deletion makes no pod stale, and clears none.
                && (!history.deleted || instance.settings.scope.sees_all(self.id.kind, &self.id.name))
                && history.unwatched_since.is_none()
                && instance
                    .watched
                    .is_some_and(|watched| Some(watched) >= self.since && has_last_write(watched)),
            lingers: history.past.iter().any(|version| version.end.replaced_immutable)
                && followers.iter().any(|(report, _)| is_held(report)),
            now,
        }
    }

    /// The nearest owner that lull watches, or else the highest of lull's kinds, or else the highest of all.
    fn owner_of(
        &self,
        reader: &Reader,
        reports: &BTreeMap<WorkloadId, &'a Report>,
    ) -> (Option<Owner>, Option<&'a Report>) {
        let chain = self.owners.chain(reader.owner.as_ref());
        let report =
            |owner: &Owner| reports.get(&self.id.sibling(owner.kind()?, &*owner.reference.name)).copied();
        let watched = chain.iter().find(|owner| report(owner).is_some_and(|report| report.ignored.is_none()));
        let owner = watched.or(chain.iter().rfind(|owner| owner.kind().is_some())).or(chain.last());
        (owner.cloned(), owner.and_then(report))
    }
}

/// Whether a pod that was reloaded in place reads the source in a way that its template does not show, as a container
/// that admission has added can. The reload has not reached that.
fn outlasts_reload(reader: &Reader, owner: Option<&Owner>) -> bool {
    let layout = owner.and_then(|it| it.workload.as_ref()?.template.layout.as_ref());
    reader.pod.note.is_some()
        && !reader.routes.iter().all(|route| layout.is_some_and(|it| it.routes.contains(route)))
}

/// Whether the report on a pod's workload finds the pod fresh in all the keys that it reads of this source.
fn vouches(report: &Report, reader @ Reader { source, pod, .. }: &Reader, ignored: &[Name]) -> Vouched {
    let follows =
        |read: &Read| read.followed && judge::holds(keys_of(read).as_ref(), reader.keys().as_ref(), ignored);
    // A StatefulSet's pods share their names.
    let judged = report.pods.iter().find(|it| it.name == pod.name && it.created.0 == pod.created);
    let is_fresh = judged.map_or(report.pods.is_empty() && report.state == State::Fresh, |it| !it.stale);
    let is_fixed =
        |except: &[Name]| except.iter().any(|key| reader.keys().is_none_or(|keys| keys.contains(key)));
    let is_reloaded = |read: &Read| {
        judged.is_some_and(|it| it.reloaded) && read.in_place.as_ref().is_some_and(|it| !is_fixed(&it.except))
    };
    match read_of(report, source)
        .filter(|read| is_fresh && !pod.terminating && report.counts.is_some() && follows(read))
    {
        None => Vouched::No,
        Some(read) if is_reloaded(read) => Vouched::Reloaded,
        Some(_) => Vouched::Fresh,
    }
}
