//! Finds the instances of lull in a cluster, and reads what each has stored.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use serde_json::Value;

use super::freezable::{Freezable, Frozen};
use super::published::Published;
use super::session::{Error, PARALLEL, Session};
use crate::cluster::api::{Api, allowed, found};
use crate::cluster::decode::{Decoder, Identity};
use crate::cluster::ledger::format::{Contents, Flaw};
use crate::cluster::location::{INSTANCE_LABEL, StateLocation};
use crate::cluster::resources::Path;
use crate::cluster::statuses::author;
use crate::cluster::{heartbeat, lease};
use crate::model::{Key, Ledger, Settings, Time};
use crate::policy::freeze::Freeze;
use crate::protocol::Resource;

/// Where lull is looked for by a user who may not search every namespace.
const LIKELY_NAMESPACES: [&str; 4] = ["lull", "lull-system", "reloader", "kube-system"];
/// The Lease is renewed every two seconds, and a failover takes fifteen.
const SILENCE: Duration = Duration::from_secs(20);

/// What the Lease says of the controller.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Liveness {
    Current,
    /// It runs, but one of its watches is down, or it cannot store the ledger.
    Behind,
    Stopped,
    /// The user may not read the Lease.
    Hidden,
}

pub struct Instance {
    pub location: StateLocation,
    pub settings: Arc<Settings>,
    pub ledger: Ledger,
    /// What its ledger names that this CLI does not know.
    pub skipped: Option<String>,
    pub bytes: usize,
    pub liveness: Liveness,
    /// Every change up to here is in the ledger.
    pub watched: Option<Time>,
    pub behind: lease::Behind,
    /// The namespaces that its selector picks, if it has one and the user may ask.
    pub selected: Option<BTreeSet<String>>,
    /// What stands in for the ledger, if the user may not read that.
    pub published: Option<Published>,
}

impl fmt::Display for Instance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.location.namespace, self.location.instance)
    }
}

impl Instance {
    pub fn covers(&self, namespace: &str) -> bool {
        let scope = &self.settings.scope;
        (scope.is_global() || scope.namespaces.iter().any(|listed| listed == namespace))
            && scope.ignored_namespaces.iter().all(|ignored| ignored != namespace)
            && self.selected.as_ref().is_none_or(|selected| selected.contains(namespace))
    }

    /// Any key will do: no digest made here is compared with the ledger's.
    pub fn decoder(&self) -> Decoder {
        Decoder { key: Key::new(&[0; Key::LENGTH]), settings: self.settings.clone() }
    }

    pub fn freeze(&self) -> Freeze {
        Freeze::parse(&self.ledger.instance, &format!("the Lease {self}"))
    }

    pub fn frozen(&self, now: Time) -> Option<Frozen> {
        Freezable::Instance(self.location.clone()).frozen(&self.freeze(), now)
    }

    /// Why nobody can tell whether it watches a namespace.
    pub fn unknown_scope(&self) -> Option<String> {
        (self.settings.scope.namespace_selector.is_some() && self.selected.is_none()).then(|| {
            format!("you may not list namespaces, and so cannot tell which lull ({self}) selects; ask for that right")
        })
    }

    /// Names the Lease that the user may not read.
    pub fn hidden_lease(&self) -> String {
        let StateLocation { namespace, instance } = &self.location;
        let name = if self.published.is_some() { &self.location.heartbeat_name() } else { instance };
        format!("RBAC says that you may not get the Lease {namespace}/{name}")
    }

    /// Why its ledger may be out of date.
    pub fn doubt(&self) -> Option<String> {
        let unseen = self.watched.map_or("changes".into(), |at| format!("changes since {at}"));
        match self.liveness {
            Liveness::Current => self.unknown_scope(),
            Liveness::Behind => {
                Some(format!("lull ({self}) is behind, so {unseen} may not show; see its log"))
            }
            Liveness::Stopped => Some(format!("lull ({self}) is not running, so {unseen} do not show")),
            Liveness::Hidden => Some(format!("{}, so lull may not be running", self.hidden_lease())),
        }
    }
}

fn liveness(lease: Option<&Value>, watched: Option<Time>, now: Time) -> Liveness {
    let renewed = lease.and_then(|lease| Time::parse(lease["spec"]["renewTime"].as_str()?));
    liveness_of(lease.and(watched), renewed, now)
}

pub fn liveness_of(watched: Option<Time>, renewed: Option<Time>, now: Time) -> Liveness {
    let recent = |at: Option<Time>| at.is_some_and(|at| now.since(at) < SILENCE);
    match (recent(watched), recent(renewed)) {
        (true, _) => Liveness::Current,
        (false, true) => Liveness::Behind,
        (false, false) => Liveness::Stopped,
    }
}

/// Every place that has a ledger.
pub async fn find(session: &Session) -> Result<Vec<StateLocation>, Error> {
    let Session { api, place } = session;
    let selector =
        place.instance.as_ref().map_or(INSTANCE_LABEL.into(), |name| format!("{INSTANCE_LABEL}={name}"));
    let location = |object: Value| {
        let instance = object["metadata"]["labels"][INSTANCE_LABEL].as_str()?.into();
        Some(StateLocation { namespace: object["metadata"]["namespace"].as_str()?.into(), instance })
    };
    let list = async |namespace: Option<&str>| {
        let path = Path::collection("v1", "configmaps", namespace).with("labelSelector", &selector);
        api.list(&path, true, |json| Ok(location(serde_json::from_str(json)?))).await
    };
    let failed = || Error::during("look for lull's ledger");
    let given = place.state_namespace.as_deref();
    let searched = given.map_or("any namespace".into(), |namespace| format!("namespace {namespace}"));
    let places = match allowed(list(given).await).map_err(failed())? {
        Some(places) => places,
        None => {
            let mut places = Vec::new();
            let likely = [session.namespace(), api.default_namespace()].into_iter().chain(LIKELY_NAMESPACES);
            for namespace in likely.filter(|_| given.is_none()).collect::<BTreeSet<_>>() {
                places.extend(allowed(list(Some(namespace)).await).map_err(failed())?.unwrap_or_default());
            }
            if places.is_empty() {
                let (reach, fix) = match given {
                    Some(_) => (&*searched, "ask for that right"),
                    None => ("all namespaces", "if you may in lull's, name that with --state-namespace"),
                };
                return Err(Error::Forbidden(format!(
                    "found no ledger, since RBAC forbids you to list ConfigMaps in {reach}; {fix}"
                )));
            }
            places
        }
    };
    if places.is_empty() {
        return Err(Error::Ledger(format!(
            "found no ledger (ConfigMaps labelled {selector}) in {searched}; check that lull is running, and name \
             its namespace with --state-namespace"
        )));
    }
    Ok(BTreeSet::from_iter(places).into_iter().collect())
}

/// Reading a ledger registers the kinds that its lull was given, and so does reading a heartbeat, which a tenant finds by
/// the statuses in a namespace. What goes wrong here shows when the command reads them.
pub async fn learn_kinds(session: &Session, namespace: &str) {
    let api = &session.api;
    if let Ok(locations) = find(session).await {
        return drop(read_all(api, &locations).await);
    }
    let statuses = api.list_values(&Path::of(Resource::Statuses, Some(namespace)), true).await;
    for location in statuses.iter().flatten().filter_map(author).collect::<BTreeSet<_>>() {
        let _ = heartbeat::read(api, &location).await;
    }
}

/// The instances whose ledger can be used, and a sentence on each of the others.
pub async fn read_all(api: &Api, locations: &[StateLocation]) -> Result<(Vec<Instance>, Vec<String>), Error> {
    let results: Vec<_> =
        stream::iter(locations).map(|location| read(api, location)).buffered(PARALLEL).try_collect().await?;
    let (mut instances, mut flaws) = (Vec::new(), Vec::new());
    for (StateLocation { namespace, instance }, result) in locations.iter().zip(results) {
        match result {
            Ok(read) => instances.push(read),
            Err(flaw) => {
                let fix = if matches!(flaw, Flaw::Newer(_)) { "upgrade this CLI" } else { "see lull's log" };
                flaws.push(format!("the ledger of {namespace}/{instance} {flaw}; {fix}"));
            }
        }
    }
    Ok((instances, flaws))
}

async fn read(api: &Api, location: &StateLocation) -> Result<Result<Instance, Flaw>, Error> {
    // Read first, so that its watermark cannot be ahead of the shards.
    let lease =
        allowed(found(api.get_value(&location.lease()).await)).map_err(Error::during("read lull's Lease"))?;
    let now = api.now();
    let shards = location.read_shards(api).await.map_err(Error::during("read lull's ledger"))?;
    let Contents { mut ledger, settings, skipped, .. } = match Contents::read(&shards) {
        Ok(contents) => contents,
        Err(flaw) => return Ok(Err(flaw)),
    };
    let on_lease = lease.as_ref().and_then(Option::as_ref).and_then(lease::watermark);
    ledger.instance = lease.as_ref().and_then(Option::as_ref).map(lease::freeze).unwrap_or_default();
    let (scope, mut selected) = (&settings.scope, None);
    if let Some(selector) = scope.namespace_selector.as_ref().filter(|_| scope.is_global()) {
        let path = Path::collection("v1", "namespaces", None).with("labelSelector", selector);
        let listed = api.list(&path, true, |json| Ok(Some(Identity::of(json)?.name))).await;
        selected = allowed(listed).map_err(Error::during("list namespaces"))?.map(BTreeSet::from_iter);
    }
    let watched = on_lease.or(ledger.watched).map(|mark| mark.at);
    Ok(Ok(Instance {
        location: location.clone(),
        settings: Arc::new(settings),
        bytes: shards.iter().map(|shard| shard.json.len()).sum(),
        behind: lease.iter().flatten().next().map(lease::Behind::on).unwrap_or_default(),
        liveness: lease.map_or(Liveness::Hidden, |lease| liveness(lease.as_ref(), watched, now)),
        ledger,
        skipped: skipped.summary(),
        watched,
        selected,
        published: None,
    }))
}

/// The instances that speak for a namespace.
pub fn in_charge<'a>(instances: &'a [Instance], namespace: &str) -> Vec<&'a Instance> {
    without_leftovers(instances.iter().filter(|instance| instance.covers(namespace)).collect())
}

/// An uninstalled lull leaves its ledger behind, so one that has stopped counts only while no other runs.
pub fn without_leftovers(mut instances: Vec<&Instance>) -> Vec<&Instance> {
    if instances.iter().any(|instance| instance.liveness != Liveness::Stopped) {
        instances.retain(|instance| instance.liveness != Liveness::Stopped);
    }
    instances
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_renewed_lease_with_an_old_watermark_is_behind_and_a_silent_one_has_stopped() {
        let (now, old) = (Time::from_seconds(1000), Time::from_seconds(900));
        let lease = |at: Time| serde_json::json!({ "spec": { "renewTime": at.to_string() } });
        assert_eq!(liveness(Some(&lease(now)), Some(now), now), Liveness::Current);
        assert_eq!(liveness(Some(&lease(now)), Some(old), now), Liveness::Behind);
        assert_eq!(liveness(Some(&lease(old)), Some(old), now), Liveness::Stopped);
        assert_eq!(liveness(None, Some(now), now), Liveness::Stopped);
    }
}
