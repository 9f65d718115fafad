//! Reads what the view by source needs: first lull's reports, then the sources' metadata, and last the pods. In that
//! order a pod that is live in the list was live, or not yet made, when its workload was judged.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};

use super::super::fleet_report::{Depth, FleetReport};
use super::super::report::Report;
use super::super::selection::{Selection, Target};
use super::super::session::{Error, Session};
use super::assemble::Assembly;
use super::effect::read_of;
use super::judge::{Lists, Sighted};
use super::owners::Owners;
use super::view::SourceView;
use super::wanted::Wanted;
use crate::cluster::api::{self, Api, allowed, found};
use crate::cluster::decode::reader::Reader;
use crate::cluster::decode::writes::Writes;
use crate::cluster::inspect;
use crate::cluster::location::StateLocation;
use crate::cluster::resources::Path;
use crate::model::{Name, SourceId, SourceKind, Time, list, quote};
use crate::protocol::Resource;

/// The most earlier lists of pods that are read for one source at a time.
const TIES_AT_ONCE: usize = 4;

/// The wanted sources at one moment.
pub struct Findings {
    pub views: Vec<SourceView>,
    /// `None` if lull's ledger could not be read.
    pub fleet: Option<FleetReport>,
    pub warnings: Vec<String>,
    pub now: Time,
}

/// Takes findings, again and again if need be, and keeps what cannot change in between.
pub struct Survey<'a> {
    session: &'a Session,
    wanted: &'a Wanted,
    /// Where the ledgers are, once that is known.
    locations: Option<Vec<StateLocation>>,
    owners: Owners,
    lists: BTreeMap<Name, Lists>,
    /// `None` until the first findings have been taken.
    sighted: Option<BTreeMap<SourceId, Sighted>>,
}

impl<'a> Survey<'a> {
    pub fn new(session: &'a Session, wanted: &'a Wanted) -> Self {
        Self {
            session,
            wanted,
            locations: None,
            owners: Owners::default(),
            lists: BTreeMap::new(),
            sighted: None,
        }
    }

    /// A history counts as complete only if it reaches `since`. Without that time, the findings are for people to read,
    /// and take in the freezes, modes and windows of the namespaces.
    pub async fn take(&mut self, since: Option<Time>) -> Result<Findings, Error> {
        let (api, wanted) = (&self.session.api, self.wanted);
        let mut warnings = Vec::new();
        let fleet = match self.fleet(since.is_none()).await {
            Err(error @ Error::Api { .. }) if error.may_pass() => return Err(error),
            Err(error) => {
                warnings.push(format!("{error}; going by the times of the last writes alone"));
                None
            }
            Ok(fleet) => Some(fleet),
        };
        warnings.extend(fleet.iter().flat_map(FleetReport::warnings));
        let mut writes = BTreeMap::new();
        for (kind, name) in &wanted.sources {
            let read = self.writes(*kind, name).await;
            writes.insert((*kind, name), read.map_err(Error::during(format!("get {kind} {name}")))?);
        }
        let mut readers = self.readers().await.map_err(Error::during("list pods"))?;

        let mut sighted = BTreeMap::new();
        for (&(kind, name), found) in &writes {
            let id = |namespace: &str| SourceId::new(namespace, kind, name.clone());
            let read_in =
                readers.keys().filter(|it| (it.kind, &it.name) == (kind, name)).map(|it| &*it.namespace);
            for namespace in wanted.namespace.as_deref().into_iter().chain(read_in) {
                let id = id(namespace);
                let unseen = match self.sighted.as_ref().and_then(|before| before.get(&id)) {
                    _ if found.is_none() => Sighted::Hidden,
                    Some(Sighted::Absent(since)) => Sighted::Absent(*since),
                    _ => Sighted::Absent(api.now()),
                };
                sighted.insert(id, unseen);
            }
            for writes in found.iter().flatten() {
                let id = id(&writes.namespace);
                let seen_since = match self.sighted.as_ref().and_then(|before| before.get(&id)) {
                    Some(Sighted::Present(before, since)) if before.version == writes.version => *since,
                    _ => api.now(),
                };
                sighted.insert(id, Sighted::Present(writes.clone(), seen_since));
            }
        }
        if self.sighted.is_none() {
            refuse_misspelt(wanted, &sighted, &readers, fleet.as_ref())?;
        }
        if let Some(key) = &wanted.key {
            readers
                .values_mut()
                .for_each(|all| *all = all.drain(..).filter_map(|it| it.narrowed(key)).collect());
        }
        let parents =
            readers.values().flatten().filter_map(|it| Some((&*it.source.namespace, it.owner.clone()?)));
        self.owners.learn(api, parents.collect()).await.map_err(Error::during("get the pods' owners"))?;

        let mut views = Vec::new();
        for (id, sighted) in &sighted {
            let readers = readers.get(id).map_or(&[][..], Vec::as_slice);
            let key = wanted.key.as_ref();
            let assembly =
                Assembly { id, key, sighted, readers, fleet: fleet.as_ref(), owners: &self.owners, since };
            let lists = self.lists.entry(id.namespace.clone()).or_default();
            let (view, ties) = assembly.view(lists);
            let known = lists.len();
            for version in ties.into_iter().rev().take(TIES_AT_ONCE) {
                if let Entry::Vacant(entry) = lists.entry(version) {
                    entry.insert(
                        pods_as_of(api, &id.namespace, version).await.map_err(Error::during("list pods"))?,
                    );
                }
            }
            views.push(if lists.len() > known { assembly.view(lists).0 } else { view });
        }
        self.sighted = Some(sighted);
        Ok(Findings { views, fleet, warnings, now: api.now() })
    }

    /// With `in_full`, the reports on the sources' followers are taken again, with all that their plans depend on.
    async fn fleet(&mut self, in_full: bool) -> Result<FleetReport, Error> {
        let Self { session, wanted, .. } = *self;
        let selection = Selection::Listed { namespace: wanted.namespace.clone(), kind: None, labels: None };
        let (mut fleet, locations) = match self.locations.clone() {
            Some(known) => (FleetReport::take(&session.api, &known, &selection, Depth::Needed).await?, known),
            None => FleetReport::first(session, &selection, Depth::Needed).await?,
        };
        let follows = |report: &&Report| {
            let read = |(kind, name): &(SourceKind, Name)| {
                read_of(report, &report.id().sibling(*kind, name.clone()))
            };
            wanted.sources.iter().filter_map(read).any(|read| read.followed)
        };
        let target = |it: &Report| Target {
            namespace: it.namespace.to_string(),
            kind: Some(it.kind),
            name: it.name.to_string(),
        };
        let targets: Vec<_> = fleet.reports.iter().filter(follows).map(target).collect();
        if in_full && !targets.is_empty() {
            let full =
                FleetReport::take(&session.api, &locations, &Selection::Named { targets }, Depth::Full)
                    .await?;
            let mut plans: BTreeMap<_, _> =
                full.reports.into_iter().map(|it| ((it.id(), it.instance), it.plan)).collect();
            for report in &mut fleet.reports {
                report.plan =
                    plans.remove(&(report.id(), report.instance.clone())).flatten().or(report.plan.take());
            }
        }
        self.locations = Some(locations);
        Ok(fleet)
    }

    /// The metadata of the sources of this name. `None` if the user may not ask.
    async fn writes(&self, kind: SourceKind, name: &str) -> Result<Option<Vec<Writes>>, api::Error> {
        let (api, namespace) = (&self.session.api, self.wanted.namespace.as_deref());
        let path = Path::of(Resource::Source(kind), namespace);
        let objects = match namespace {
            Some(_) => found(api.get_metadata(&path.join(name)).await).map(Vec::from_iter),
            None => {
                api.list_values(&path.with("fieldSelector", &format!("metadata.name={name}")), true).await
            }
        };
        Ok(allowed(objects)?.map(|objects| objects.iter().map(Writes::of).collect()))
    }

    async fn readers(&self) -> Result<BTreeMap<SourceId, Vec<Reader>>, api::Error> {
        let path = Path::collection("v1", "pods", self.wanted.namespace.as_deref());
        let of_pod = |json: &str| Ok(Some(Reader::all(json, |kind, name| self.wanted.has(kind, name))?));
        let mut readers = BTreeMap::<_, Vec<_>>::new();
        for reader in self.session.api.list(&path, false, of_pod).await?.into_iter().flatten() {
            readers.entry(reader.source.clone()).or_default().push(reader);
        }
        Ok(readers)
    }
}

async fn pods_as_of(api: &Api, namespace: &str, version: u64) -> Result<Option<BTreeSet<Name>>, api::Error> {
    let path = Path::collection("v1", "pods", Some(namespace));
    let births = inspect::births_as_of(api, &path, version).await?;
    Ok(births.map(|births| births.into_iter().map(|(_, uid)| uid).collect()))
}

/// No pod holds a source or key that never was, so a slip of the finger would look like a rotation that is done.
fn refuse_misspelt(
    wanted: &Wanted,
    sighted: &BTreeMap<SourceId, Sighted>,
    readers: &BTreeMap<SourceId, Vec<Reader>>,
    fleet: Option<&FleetReport>,
) -> Result<(), Error> {
    let stored = |id: &SourceId| fleet?.instances.iter().find_map(|it| it.ledger.sources.get(id));
    for (kind, name) in &wanted.sources {
        let named = || sighted.iter().filter(|(id, _)| (id.kind, &id.name) == (*kind, name));
        let is_real = |(id, sighted): (&SourceId, &Sighted)| {
            matches!(sighted, Sighted::Present(..)) || readers.contains_key(id) || stored(id).is_some()
        };
        if !named().any(is_real) {
            let place =
                wanted.namespace.as_ref().map_or("any namespace".into(), |it| format!("namespace {it}"));
            return Err(Error::Refused(format!(
                "found no {kind} {name} in {place}, and no pod that reads one; check the name and -n"
            )));
        }
        let Some(key) = &wanted.key else { continue };
        let mut keys = BTreeSet::new();
        for (id, sighted) in named() {
            keys.extend(if let Sighted::Present(writes, _) = sighted { writes.keys() } else { [].into() });
            keys.extend(
                stored(id).into_iter().flat_map(|record| record.history.data.iter().map(|(key, _)| key)),
            );
            keys.extend(
                readers.get(id).into_iter().flatten().flat_map(|it| &it.uses).flat_map(|it| &it.keys),
            );
        }
        if !keys.contains(key) {
            let known = if keys.is_empty() {
                "leave --key out".into()
            } else {
                format!("its keys are {}", list(&Vec::from_iter(keys)))
            };
            return Err(Error::Refused(format!("found no key {} in {kind} {name}; {known}", quote(key))));
        }
    }
    Ok(())
}
