//! Where `status`, `explain` and `wait` learn what lull knows: from its ledger or, for a tenant who may not read that,
//! from the ConfigStatus objects in the tenant's own namespace.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use tokio::time::{Instant, sleep};

use super::fleet_report::{Depth, FleetReport};
use super::instance::{self, Instance, Liveness};
use super::published::Published;
use super::selection::Selection;
use super::session::{Error, Session};
use crate::cluster::api::allowed;
use crate::cluster::heartbeat::{self, Reading};
use crate::cluster::location::StateLocation;
use crate::cluster::resources::Path;
use crate::cluster::statuses::author;
use crate::model::{ConfigStatus, Ledger, NamespaceId, Settings, Time, WorkloadId, WorkloadKind};
use crate::protocol::Resource;

const POLL: Duration = Duration::from_secs(1);

/// The instances that have written in the tenant's namespaces, with the number that each has for each of those.
type Authors = BTreeMap<StateLocation, BTreeMap<String, NamespaceId>>;

pub enum Viewpoint {
    Ledgers(Vec<StateLocation>),
    Statuses(Authors),
}

impl Viewpoint {
    /// Takes a first report. A tenant knows of lull only from a status, and waits for the first for up to `patience`.
    pub async fn first(
        session: &Session,
        selection: &Selection,
        depth: Depth,
        patience: Duration,
    ) -> Result<(FleetReport, Self), Error> {
        let forbidden = match FleetReport::first(session, selection, depth).await {
            Err(Error::Forbidden(why)) => why,
            Err(error) => return Err(error),
            Ok((fleet, locations)) => {
                // The role `view` on the whole cluster shows ledgers but no Lease. And the ledgers that a tenant can
                // read may be of other instances than the one in charge.
                if is_blind(&fleet)
                    && let Ok(found) = Self::of_tenant(session, selection, depth, Duration::ZERO).await
                    && !is_blind(&found.0)
                {
                    return Ok(found);
                }
                return Ok((fleet, Self::Ledgers(locations)));
            }
        };
        Self::of_tenant(session, selection, depth, patience).await.map_err(|error| match error {
            Error::Ledger(why) => Error::Forbidden(format!("{why}. Also {forbidden}")),
            other => other,
        })
    }

    /// [`Error::Ledger`] says why there is no status to go by.
    async fn of_tenant(
        session: &Session,
        selection: &Selection,
        depth: Depth,
        patience: Duration,
    ) -> Result<(FleetReport, Self), Error> {
        if !session.api.has(Resource::Statuses).await.map_err(Error::during("discover the API"))? {
            return Err(Error::Ledger(
                "this cluster lacks the kind ConfigStatus, by which a tenant follows lull".into(),
            ));
        }
        if namespaces(selection).is_empty() {
            return Err(Error::Ledger("-A needs lull's ledger; name one namespace with -n".into()));
        }
        let (mut viewpoint, began) = (Self::Statuses(Authors::new()), Instant::now());
        loop {
            match viewpoint.take(session, selection, depth).await {
                Err(Error::Ledger(_)) if began.elapsed() < patience => sleep(POLL).await,
                Err(Error::Forbidden(why)) => return Err(Error::Ledger(why)),
                other => return Ok((other?, viewpoint)),
            }
        }
    }

    pub async fn take(
        &mut self,
        session: &Session,
        selection: &Selection,
        depth: Depth,
    ) -> Result<FleetReport, Error> {
        match self {
            Self::Ledgers(locations) => FleetReport::take(&session.api, locations, selection, depth).await,
            Self::Statuses(authors) => {
                let instances = read_instances(session, selection, authors).await?;
                FleetReport::of(&session.api, instances, Vec::new(), selection, depth).await
            }
        }
    }
}

fn is_blind(fleet: &FleetReport) -> bool {
    fleet.instances.is_empty()
        || fleet.instances.iter().any(|it| it.liveness == Liveness::Hidden || it.unknown_scope().is_some())
}

fn namespaces(selection: &Selection) -> BTreeSet<&str> {
    match selection {
        Selection::Named { targets } => targets.iter().map(|target| target.namespace.as_str()).collect(),
        Selection::Listed { namespace, .. } => namespace.as_deref().into_iter().collect(),
    }
}

/// A heartbeat vouches only for what is read after it. So if the statuses show a further instance, all is read again.
async fn read_instances(
    session: &Session,
    selection: &Selection,
    authors: &mut Authors,
) -> Result<Vec<Instance>, Error> {
    let api = &session.api;
    let (readings, mut statuses) = loop {
        let mut readings = Vec::new();
        for location in authors.keys() {
            readings
                .push(heartbeat::read(api, location).await.map_err(Error::during("read lull's heartbeat"))?);
        }
        let mut statuses: BTreeMap<_, BTreeMap<_, _>> = BTreeMap::new();
        for namespace in namespaces(selection) {
            for (author, status) in list(session, namespace).await? {
                authors.entry(author.clone()).or_default().insert(namespace.into(), status.spec.namespace_id);
                statuses.entry(author).or_default().insert(status.spec.uid.clone(), status);
            }
        }
        if readings.len() == authors.len() {
            break (readings, statuses);
        }
    };
    let mut instances = Vec::new();
    for ((location, ids), reading) in authors.iter().zip(readings) {
        let published =
            Published { heartbeat: None, statuses: statuses.remove(location).unwrap_or_default() };
        instances.extend(instance(location, ids, reading, published, api.now()));
    }
    // An uninstalled release leaves its statuses, and takes the right to read its heartbeat with it.
    if instances.iter().any(|it| it.liveness == Liveness::Current) {
        let hidden = instances.iter_mut().filter(|it| it.liveness == Liveness::Hidden);
        hidden.for_each(|it| it.liveness = Liveness::Stopped);
    }
    match namespaces(selection).into_iter().find(|name| instances.iter().all(|it| !it.covers(name))) {
        None => Ok(instances),
        Some(namespace) => Err(Error::Ledger(format!(
            "lull keeps no ConfigStatus in namespace {namespace}: no workload there has opted in, or lull does not watch it"
        ))),
    }
}

/// The statuses in a namespace, of the instances that the flags allow.
async fn list(session: &Session, namespace: &str) -> Result<Vec<(StateLocation, ConfigStatus)>, Error> {
    let Session { api, place } = session;
    let listed = allowed(api.list_values(&Path::of(Resource::Statuses, Some(namespace)), false).await);
    let objects = listed.map_err(Error::during("list configstatuses"))?.ok_or_else(|| {
        Error::Forbidden(format!(
            "RBAC forbids you to list configstatuses.lull.dev in namespace {namespace}; ask for the role view there"
        ))
    })?;
    let read = |object: Value| {
        let author = author(&object).filter(|it| {
            place.instance.as_ref().is_none_or(|name| *name == it.instance)
                && place.state_namespace.as_ref().is_none_or(|name| *name == it.namespace)
        })?;
        let name = object["metadata"]["name"].as_str()?.to_owned();
        let status: ConfigStatus = serde_json::from_value(object).ok()?;
        let kind = WorkloadKind::from_name(&status.spec.kind);
        let id = kind.map(|kind| WorkloadId::new(namespace, kind, status.spec.name.clone()));
        Some((id.is_some_and(|id| *ConfigStatus::usual_name(&id) == name), author, status))
    };
    let mut found: Vec<_> = objects.into_iter().filter_map(read).collect();
    // Of an instance's two for one workload, the one with the usual name is the later.
    found.sort_by_key(|(is_usual, ..)| *is_usual);
    Ok(found.into_iter().map(|(_, author, status)| (author, status)).collect())
}

/// An instance with no ledger. `None` if the namespaces have all left its scope.
fn instance(
    location: &StateLocation,
    ids: &BTreeMap<String, NamespaceId>,
    reading: Reading,
    mut published: Published,
    now: Time,
) -> Option<Instance> {
    let (mut settings, liveness) = match reading {
        Reading::Beat { heartbeat, settings, renewed } => {
            let liveness = instance::liveness_of(Some(heartbeat.through), Some(renewed), now);
            published.heartbeat = Some(heartbeat);
            (*settings, liveness)
        }
        Reading::Absent => (Settings::default(), Liveness::Stopped),
        Reading::Forbidden => (Settings::default(), Liveness::Hidden),
    };
    let covered =
        ids.iter().filter(|(_, id)| published.heartbeat.as_ref().is_none_or(|beat| beat.covers(**id)));
    settings.scope.namespaces = covered.map(|(namespace, _)| namespace.clone()).collect();
    (!settings.scope.is_global()).then(|| Instance {
        location: location.clone(),
        settings: Arc::new(settings),
        ledger: Ledger::default(),
        skipped: None,
        bytes: 0,
        liveness,
        watched: published.heartbeat.as_ref().map(|beat| beat.through),
        behind: Default::default(),
        selected: None,
        published: Some(published),
    })
}
