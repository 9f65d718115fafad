//! Reads what a report needs: first the ledgers, then the workloads, then their pods.

use std::collections::BTreeSet;

use futures::{StreamExt, TryStreamExt, stream};

use super::instance::{self, Instance, Liveness};
use super::namespaces;
use super::report::Report;
use super::selection::{Selection, Target};
use super::session::{Error, PARALLEL, Session};
use super::subject::Subject;
use crate::cluster::api::{Api, allowed, found};
use crate::cluster::decode::Identity;
use crate::cluster::location::StateLocation;
use crate::cluster::resources::Path;
use crate::cluster::{api, inspect, resources};
use crate::model::{Lag, Time, WorkloadId, WorkloadKind};
use crate::policy::flagger;
use crate::protocol::Resource;

/// How much is read about each workload.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Depth {
    /// Pods only where one could be stale or unknown, so that a quiet fleet costs a few requests.
    Needed,
    /// All pods, and the namespace's freeze, mode and window.
    Full,
}

/// The selected workloads at one moment.
pub struct FleetReport {
    /// The instances that have a say in the selection.
    pub instances: Vec<Instance>,
    pub reports: Vec<Report>,
    /// The listed workloads that lull leaves alone.
    pub unwatched: Vec<Report>,
    /// What could not be read.
    pub gaps: Vec<String>,
    pub now: Time,
}

/// A workload before it is decoded. Each instance may have renamed the annotations that count.
struct Raw {
    id: WorkloadId,
    json: String,
}

impl Raw {
    fn new(kind: WorkloadKind, json: &str) -> Result<Self, api::Error> {
        let Identity { namespace, name, .. } = Identity::of(json)?;
        Ok(Self { id: WorkloadId::new(namespace, kind, name), json: json.into() })
    }
}

impl FleetReport {
    /// Finds the ledgers, and takes a report. Also returns the ledgers that the next report has to read.
    pub async fn first(
        session: &Session,
        selection: &Selection,
        depth: Depth,
    ) -> Result<(Self, Vec<StateLocation>), Error> {
        let fleet = Self::take(&session.api, &instance::find(session).await?, selection, depth).await?;
        let locations = fleet.instances.iter().map(|instance| instance.location.clone()).collect();
        Ok((fleet, locations))
    }

    pub async fn take(
        api: &Api,
        locations: &[StateLocation],
        selection: &Selection,
        depth: Depth,
    ) -> Result<Self, Error> {
        let (instances, gaps) = instance::read_all(api, locations).await?;
        Self::of(api, instances, gaps, selection, depth).await
    }

    /// Goes on from instances that have just been read.
    pub async fn of(
        api: &Api,
        mut instances: Vec<Instance>,
        mut gaps: Vec<String>,
        selection: &Selection,
        depth: Depth,
    ) -> Result<Self, Error> {
        if let Some(namespace) = selection.namespace() {
            let locations: Vec<_> =
                instance::in_charge(&instances, namespace).iter().map(|it| it.location.clone()).collect();
            instances.retain(|instance| locations.contains(&instance.location));
        }
        if instances.is_empty() && !gaps.is_empty() {
            return Err(Error::Ledger(gaps.join("; ")));
        }
        let mut raws = Vec::new();
        match selection {
            Selection::Named { targets } => {
                for target in targets {
                    raws.extend(named(api, target).await?);
                }
            }
            Selection::Listed { namespace: Some(namespace), .. } if instances.is_empty() => {
                gaps.push(format!("no lull has namespace {namespace} in its scope"));
            }
            Selection::Listed { namespace, kind, labels } => {
                raws = listed(api, &instances, namespace.as_deref(), *kind, labels.as_deref(), &mut gaps)
                    .await?;
            }
        }
        raws.sort_by(|a, b| a.id.cmp(&b.id));
        raws.dedup_by(|a, b| a.id == b.id);
        let judged =
            stream::iter(&raws).map(|raw| reports_on(api, &instances, raw, depth)).buffered(PARALLEL);
        let is_wanted =
            |report: &Report| report.ignored.is_none() || matches!(selection, Selection::Named { .. });
        let (reports, unwatched): (Vec<_>, _) = judged.try_concat().await?.into_iter().partition(is_wanted);
        for instance in instances.iter_mut().filter(|instance| instance.liveness == Liveness::Current) {
            if raws.iter().any(|raw| instance.covers(&raw.id.namespace) && instance.behind.hides(&raw.id)) {
                (instance.liveness, instance.watched) = (Liveness::Behind, None);
            }
        }
        for instance in &mut instances {
            let name = Some(instance.to_string());
            for lag in reports.iter().filter(|it| it.instance == name).filter_map(|it| it.lag) {
                instance.watched = None;
                if lag == Lag::Behind && instance.liveness == Liveness::Current {
                    instance.liveness = Liveness::Behind;
                }
            }
        }
        Ok(Self { instances, reports, unwatched, gaps, now: api.now() })
    }

    /// Why the reports may not be the whole truth.
    pub fn warnings(&self) -> Vec<String> {
        let skipped = self
            .instances
            .iter()
            .filter_map(|it| Some(format!("the ledger of {it} {}", it.skipped.as_ref()?)));
        self.instances
            .iter()
            .filter_map(Instance::doubt)
            .chain(skipped)
            .chain(self.gaps.iter().cloned())
            .collect()
    }
}

async fn named(api: &Api, Target { namespace, kind, name }: &Target) -> Result<Vec<Raw>, Error> {
    let (mut raws, mut refusal) = (Vec::new(), None);
    for candidate in WorkloadKind::all().filter(|candidate| kind.is_none_or(|kind| kind == *candidate)) {
        let id = WorkloadId::new(namespace.as_str(), candidate, name.as_str());
        let read = found(api.get(&Path::workload(&id)).await);
        match read.map_err(Error::during(format!("get {}", id.short()))) {
            Ok(json) => raws.extend(json.map(|json| Raw { id, json })),
            Err(error) if error.may_pass() || kind.is_some() => return Err(error),
            Err(_) if resources::is_optional(Resource::Workload(candidate)) => {}
            Err(error) => refusal = refusal.or(Some(error)),
        }
    }
    if raws.is_empty() {
        let noun = kind.map_or("workload", |kind| kind.name);
        let absent = format!("there is no {noun} {name} in namespace {namespace}; check the name and -n");
        return Err(refusal.unwrap_or(Error::Refused(absent)));
    }
    Ok(raws)
}

async fn listed(
    api: &Api,
    instances: &[Instance],
    namespace: Option<&str>,
    only: Option<WorkloadKind>,
    labels: Option<&str>,
    gaps: &mut Vec<String>,
) -> Result<Vec<Raw>, Error> {
    let scopes = || instances.iter().map(|instance| &instance.settings.scope);
    let mut kinds = Vec::new();
    let watched: BTreeSet<_> = scopes().flat_map(|scope| scope.workloads.iter().copied()).collect();
    for kind in watched.into_iter().filter(|kind| only.is_none_or(|only| only == *kind)) {
        let served = api.has(Resource::Workload(kind)).await.map_err(Error::during("discover the API"))?;
        kinds.extend(served.then_some(kind));
    }
    let namespaces: BTreeSet<_> = if namespace.is_some() || scopes().any(|scope| scope.is_global()) {
        [namespace].into()
    } else {
        scopes().flat_map(|scope| &scope.namespaces).map(|listed| Some(listed.as_str())).collect()
    };
    let list = async |(namespace, kind): (Option<&str>, WorkloadKind)| {
        let resource = Resource::Workload(kind);
        let path = Path::of(resource, namespace).with_some("labelSelector", labels);
        let result = api.list(&path, false, |json| Raw::new(kind, json).map(Some)).await;
        // The role `view` leaves out many a custom resource. That must not stop the tenants who have none of it.
        let lacks_it = |it: &Instance| it.published.as_ref().is_some_and(|published| !published.has(kind));
        let is_unused = resources::is_optional(resource) && instances.iter().all(lacks_it);
        let result = if is_unused { allowed(result).map(Option::unwrap_or_default) } else { result };
        result.map_err(Error::during(format!("list {resource}")))
    };
    let lists = namespaces.iter().flat_map(|namespace| kinds.iter().map(|kind| (*namespace, *kind)));
    let results: Vec<_> = stream::iter(lists).map(list).buffered(PARALLEL).collect().await;
    // A user who may see only some kinds or namespaces is shown those.
    let some_allowed = results.iter().any(Result::is_ok);
    let mut raws = Vec::new();
    for result in results {
        match result {
            Err(error) if some_allowed && !error.may_pass() => gaps.push(error.to_string()),
            other => raws.extend(other?),
        }
    }
    Ok(raws)
}

/// One report from each instance that watches the workload, or else one that says why none does.
async fn reports_on(api: &Api, all: &[Instance], raw: &Raw, depth: Depth) -> Result<Vec<Report>, Error> {
    let (id, mut reports) = (&raw.id, Vec::new());
    for instance in instance::in_charge(all, &id.namespace) {
        let made = report(api, instance, raw, depth).await;
        reports.push(made.map_err(Error::during(format!("inspect {id}")))?);
    }
    if reports.iter().any(|report| report.ignored.is_none()) {
        reports.retain(|report| report.ignored.is_none());
    } else {
        reports.push(Report::ignored(id, format!("no lull has namespace {} in its scope", id.namespace)));
        reports.truncate(1);
    }
    Ok(reports)
}

async fn report(api: &Api, instance: &Instance, raw: &Raw, depth: Depth) -> Result<Report, api::Error> {
    // The pods show nothing that is later than the request for them.
    let (decoder, asked_at) = (instance.decoder(), api.now());
    let mut workload = decoder.workload(raw.id.kind, &raw.json, api.now())?;
    let mut surveyed = None;
    if workload.template.from_pods {
        let (pods, template) = inspect::survey(api, &decoder, &workload).await?;
        let restart = instance.ledger.workloads.get(&raw.id).and_then(|record| record.restart.as_ref());
        workload.count_pods(&pods, restart.map_or(0, |it| it.pods_wanted(&pods)));
        (workload.template, surveyed) = (template, Some(pods));
    }
    let mut lender = None;
    if let Some(name) = &workload.spec.template_from {
        let id = raw.id.sibling(WorkloadKind::DEPLOYMENT, name.clone());
        let json = found(api.get(&Path::workload(&id)).await)?;
        lender = json.map(|json| decoder.workload(id.kind, &json, api.now())).transpose()?;
    }
    let mut subject = Subject::new(instance, workload, lender);
    if let Some(id) = flagger::target_of(&subject.workload)
        && let Some(json) = found(api.get(&Path::workload(&id)).await)?
    {
        let target = decoder.workload(id.kind, &json, api.now())?;
        subject.interest = flagger::interest(&subject.workload, &target, &instance.settings);
    }
    subject.pods = surveyed;
    let published = instance.published.as_ref();
    let is_unsettled = published.is_some_and(|it| it.is_unsettled(&subject.workload, api.now()));
    if subject.pods.is_none() && subject.needs_pods(depth == Depth::Full || is_unsettled, api.now()) {
        subject.pods = Some(inspect::pods(api, &subject.workload).await?);
    }
    if depth == Depth::Full
        && let Some((_, policy)) = allowed(namespaces::get(api, instance, &raw.id.namespace).await)?.flatten()
    {
        subject.namespace = policy;
    }
    let report = subject.report(asked_at);
    Ok(match published {
        Some(published) => published.complete(report, &subject.workload, api.now()),
        None => report,
    })
}
