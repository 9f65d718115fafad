//! Flux. `Reconciling` is set on every run, with or without work, so the reason and the message decide; and an object
//! that has a new revision queued shows nothing at all, so its source is read too.

use std::collections::VecDeque;
use std::time::Duration;

use serde_json::Value;

use super::helm;
use super::reader::{Kind, Labelled, Reader, condition, is_name, items, last_write, text, time};
use crate::model::{Activity, Address, DeployOwner, Operation, Stage, Time};
use crate::protocol::Failure;

const KUSTOMIZATION: Kind = ("kustomize.toolkit.fluxcd.io/v1", "kustomizations");
const HELM_RELEASE: Kind = ("helm.toolkit.fluxcd.io/v2", "helmreleases");
const SOURCE_API: &str = "source.toolkit.fluxcd.io/v1";
const HEALTH_STAGE: &str = "Running health checks";
/// The status of these does not show a run, so they count as out of sight.
const SILENT_APIS: [&str; 3] = [
    "helm.toolkit.fluxcd.io/v2beta1",
    "kustomize.toolkit.fluxcd.io/v1beta1",
    "kustomize.toolkit.fluxcd.io/v1beta2",
];
/// The most objects read along `dependsOn`.
const MOST_DEPENDENCIES: usize = 16;
/// How long a HelmChart is given to follow its source.
const CHART_BUILD: Duration = Duration::from_secs(10);

fn address<'a>(label: impl Fn(&str) -> Option<&'a str>, group: &str) -> Option<Address> {
    let part = |part| label(&format!("{group}.toolkit.fluxcd.io/{part}")).filter(|value| is_name(value));
    Some(Address::new(part("namespace")?, part("name")?))
}

pub(super) fn kustomization_link(object: &impl Labelled) -> Option<DeployOwner> {
    address(|key| object.label(key), "kustomize").map(DeployOwner::Kustomization)
}

pub(super) fn release_link(object: &impl Labelled, release: Option<Address>) -> Option<DeployOwner> {
    address(|key| object.label(key), "helm").map(|at| DeployOwner::HelmRelease { at, release })
}

/// A Kustomization or a HelmRelease.
struct Object(Value);

impl Object {
    async fn get(reader: &Reader<'_>, kind: Kind, at: &Address) -> Result<Option<Self>, Failure> {
        let found = reader.get(kind, &at.namespace, &at.name).await?;
        Ok(found.filter(|it| !SILENT_APIS.contains(&text(it, "/apiVersion"))).map(Self))
    }

    fn text(&self, pointer: &str) -> &str {
        text(&self.0, pointer)
    }

    /// The message and start of the run under way. After a failure the reason is `ProgressingWithRetry`, which is idle.
    fn run(&self) -> Option<(&str, Option<Time>)> {
        let run = condition(&self.0, "Reconciling", "True").filter(|it| it["reason"] == "Progressing")?;
        Some((text(run, "/message"), time(run, "/lastTransitionTime")))
    }

    /// Why it is not ready, if it has said so.
    fn failure(&self) -> Option<&str> {
        condition(&self.0, "Ready", "False").map(|ready| text(ready, "/reason"))
    }

    fn is_suspended(&self) -> bool {
        self.0["spec"]["suspend"] == true
    }

    fn generation(&self) -> Option<i64> {
        self.0["metadata"]["generation"].as_i64()
    }

    /// Whether a run has ended on its present spec.
    fn has_finished_spec(&self) -> bool {
        self.0["status"]["observedGeneration"].as_i64() >= self.generation()
    }

    /// Whether a run has at least begun on its present spec.
    fn has_seen_spec(&self) -> bool {
        let mut conditions = items(&self.0, "/status/conditions").iter();
        self.has_finished_spec()
            || conditions.any(|condition| condition["observedGeneration"].as_i64() >= self.generation())
    }

    /// What a reference points to. Its namespace defaults to this object's.
    fn resolve(&self, reference: &Value) -> Address {
        let namespace = reference["namespace"].as_str().filter(|namespace| !namespace.is_empty());
        Address::new(namespace.unwrap_or(self.text("/metadata/namespace")), text(reference, "/name"))
    }

    fn busy(&self, revision: &str, started: Time, stage: Stage, detail: impl Into<String>) -> Activity {
        let key = format!("{}/{revision}", self.generation().unwrap_or_default());
        Activity::Busy(Operation { key, started, stage, detail: detail.into() })
    }
}

/// What a Flux source offers.
struct Artifact {
    revision: String,
    at: Time,
    source: Object,
}

async fn artifact(reader: &Reader<'_>, kind: &str, at: &Address) -> Result<Option<Artifact>, Failure> {
    let plural = match kind {
        "GitRepository" => "gitrepositories",
        "OCIRepository" => "ocirepositories",
        "Bucket" => "buckets",
        "HelmChart" => "helmcharts",
        "ExternalArtifact" => "externalartifacts",
        _ => return Ok(None),
    };
    let Some(source) = Object::get(reader, (SOURCE_API, plural), at).await? else { return Ok(None) };
    let revision = source.text("/status/artifact/revision").to_owned();
    let at = time(&source.0, "/status/artifact/lastUpdateTime").unwrap_or(reader.now);
    Ok((!revision.is_empty()).then_some(Artifact { revision, at, source }))
}

/// The artifact of the source that a field of `object`'s spec refers to.
async fn artifact_of(reader: &Reader<'_>, object: &Object, field: &str) -> Result<Option<Artifact>, Failure> {
    let reference = &object.0["spec"][field];
    artifact(reader, text(reference, "/kind"), &object.resolve(reference)).await
}

pub(super) async fn read_kustomization(reader: &Reader<'_>, at: &Address) -> Result<Activity, Failure> {
    let Some(object) = Object::get(reader, KUSTOMIZATION, at).await? else { return Ok(Activity::Hidden) };
    if object.is_suspended() {
        return Ok(Activity::Idle);
    }
    if let Some((message, since)) = object.run() {
        if message.starts_with(HEALTH_STAGE) {
            // All its writes are done, and nothing is rolled back if the checks fail.
            return Ok(Activity::Idle);
        }
        let revision = message.split_once("for revision ").and_then(|(_, rest)| rest.split(' ').next());
        let revision = revision.unwrap_or_default();
        let routine = revision == object.text("/status/lastAppliedRevision") && object.has_finished_spec();
        let stage = if routine { Stage::Routine } else { Stage::Writing };
        let detail = format!("is applying revision {revision}");
        return Ok(object.busy(revision, since.unwrap_or(reader.now), stage, detail));
    }
    let offered = artifact_of(reader, &object, "sourceRef").await?;
    let new = offered.filter(|offered| offered.revision != object.text("/status/lastAttemptedRevision"));
    queued(reader, KUSTOMIZATION, &object, new.as_ref()).await
}

/// An object that is not running: whether it is about to, for a new artifact or a new spec.
async fn queued(
    reader: &Reader<'_>,
    kind: Kind,
    object: &Object,
    new: Option<&Artifact>,
) -> Result<Activity, Failure> {
    let edited = last_write(&object.0).unwrap_or(reader.now);
    let (revision, started) = new.map_or(("", edited), |new| (&new.revision, new.at));
    let failed_at = condition(&object.0, "Ready", "False").and_then(|it| time(it, "/lastTransitionTime"));
    let (stage, detail) = match object.failure() {
        _ if !object.has_seen_spec() => {
            return Ok(object.busy(revision, edited, Stage::Writing, "has a new spec to apply"));
        }
        Some("DependencyNotReady") if new.is_some() || !object.has_finished_spec() => {
            match dependencies(reader, kind, object, new.map(|new| &*new.revision)).await? {
                Some(stage) => (stage, "has a change to apply once its dependencies are ready"),
                None => return Ok(Activity::Idle),
            }
        }
        // It has failed; only an artifact that came after the failure is a reason to expect a write.
        Some(_) if new.map(|new| new.at) <= failed_at => return Ok(Activity::Idle),
        _ if new.is_some() => (Stage::Writing, "has a new revision to apply"),
        _ => return Ok(Activity::Idle),
    };
    Ok(object.busy(revision, started, stage, detail))
}

/// The stage of an object that waits for its dependencies, or `None` if one of them will not get there.
async fn dependencies(
    reader: &Reader<'_>,
    kind: Kind,
    object: &Object,
    revision: Option<&str>,
) -> Result<Option<Stage>, Failure> {
    let links = |object: &Object| {
        items(&object.0, "/spec/dependsOn").iter().map(|link| object.resolve(link)).collect::<Vec<_>>()
    };
    let mut next: VecDeque<_> = links(object).into();
    let mut stage = Stage::Writing;
    for _ in 0..MOST_DEPENDENCIES {
        let Some(at) = next.pop_front() else { return Ok(Some(stage)) };
        let Some(dependency) = Object::get(reader, kind, &at).await? else { return Ok(None) };
        let same_source =
            kind == KUSTOMIZATION && dependency.0["spec"]["sourceRef"] == object.0["spec"]["sourceRef"];
        let behind = same_source
            && revision.is_some_and(|revision| revision != dependency.text("/status/lastAppliedRevision"));
        match dependency.failure() {
            failure if dependency.is_suspended() && (failure.is_some() || behind) => return Ok(None),
            Some("DependencyNotReady") => next.extend(links(&dependency)),
            Some(_) => return Ok(None),
            // It may be waiting for the health of the very workload that is stale.
            None if dependency.run().is_some() => stage = Stage::Opaque,
            None => {}
        }
    }
    // A cycle, or more than is worth following.
    Ok(next.is_empty().then_some(stage))
}

pub(super) async fn read_release(
    reader: &Reader<'_>,
    at: &Address,
    release: Option<&Address>,
) -> Result<Activity, Failure> {
    let Some(object) = Object::get(reader, HELM_RELEASE, at).await? else {
        return match release {
            Some(release) => helm::read(reader, release, &at.namespace).await,
            None => Ok(Activity::Hidden),
        };
    };
    if object.is_suspended() {
        return Ok(Activity::Idle);
    }
    let storage = [object.text("/spec/storageNamespace"), object.text("/status/storageNamespace")];
    let storage = storage.into_iter().find(|namespace| !namespace.is_empty()).unwrap_or(&at.namespace);
    let action = object
        .run()
        .and_then(|(message, since)| Some((message.strip_prefix("Running '")?.split('\'').next()?, since)));
    // Between a failed upgrade and its remediation no action is named, and only Helm's record tells.
    let remediating = condition(&object.0, "Reconciling", "True").is_some() && object.run().is_none();
    if let Some(release) = release.filter(|_| action.is_some() || remediating)
        && let Activity::Busy(operation) = helm::read(reader, release, storage).await?
        && (action.is_none() || !matches!(operation.stage, Stage::Ended { .. }))
    {
        return Ok(Activity::Busy(operation));
    }
    if let Some((action, since)) = action {
        let detail = format!("is running its {action} action");
        // Tests run once the release is deployed, and should see the new config.
        let stage = if action == "test" { Stage::Written } else { Stage::Opaque };
        return Ok(object.busy(action, since.unwrap_or(reader.now), stage, detail));
    }
    let is_applying = !object.has_finished_spec() && object.failure().is_none();
    if let Some((_, since)) = object.run().filter(|_| is_applying) {
        return Ok(object.busy("", since.unwrap_or(reader.now), Stage::Writing, "has a new spec to apply"));
    }
    match new_chart(reader, &object).await? {
        Activity::Idle => parent(reader, &object).await,
        busy => Ok(busy),
    }
}

/// A new chart does not change a HelmRelease's generation.
async fn new_chart(reader: &Reader<'_>, object: &Object) -> Result<Activity, Failure> {
    let chart = match object.text("/status/helmChart").split_once('/') {
        Some((namespace, name)) => artifact(reader, "HelmChart", &Address::new(namespace, name)).await?,
        None => artifact_of(reader, object, "chartRef").await?,
    };
    let is_new = |chart: &&Artifact| is_untried(object, chart);
    let activity = queued(reader, HELM_RELEASE, object, chart.as_ref().filter(is_new)).await?;
    let Some(chart) = chart.filter(|_| activity == Activity::Idle) else { return Ok(activity) };
    let upstream = artifact_of(reader, &chart.source, "sourceRef").await?;
    // A chart that cannot be built stays behind for good, and must not hide what else is about to happen.
    let unbuilt = upstream
        .filter(|upstream| reader.now < upstream.at + CHART_BUILD)
        .filter(|upstream| upstream.revision != chart.source.text("/status/observedSourceArtifactRevision"));
    Ok(unbuilt.map_or(Activity::Idle, |upstream| {
        let stage = Stage::Ended { quiet_at: upstream.at + CHART_BUILD };
        object.busy(&upstream.revision, upstream.at, stage, "may get a new chart from its source")
    }))
}

/// Whether helm-controller has yet to run on this artifact.
fn is_untried(release: &Object, chart: &Artifact) -> bool {
    let (differs, may_differ_for_good) = if chart.revision.contains(':') {
        // It records the digest alone under a tag that is a version, and the whole revision under any other.
        let tried = release.text("/status/lastAttemptedRevisionDigest");
        let differs = !tried.is_empty() && tried.rsplit('@').next() != chart.revision.rsplit('@').next();
        // It refuses a tag that is another version than the chart's, and then records nothing.
        (differs, release.failure().is_some())
    } else {
        // It records the version in Chart.yaml. A chart that Flux has not packaged itself is named by its tag instead.
        let is_packaged = matches!(chart.source.text("/spec/sourceRef/kind"), "GitRepository" | "Bucket");
        (chart.revision != release.text("/status/lastAttemptedRevision"), !is_packaged)
    };
    differs && !(may_differ_for_good && last_run_began(release) >= Some(chart.at))
}

/// When a HelmRelease's latest run began, if that has ended and got as far as its chart.
fn last_run_began(release: &Object) -> Option<Time> {
    if release.run().is_some() || release.failure() == Some("DependencyNotReady") {
        return None;
    }
    let writes = items(&release.0, "/metadata/managedFields").iter();
    let ended = writes.filter(|it| it["subresource"] == "status").filter_map(|it| time(it, "/time")).max()?;
    let mut outcomes = items(&release.0, "/status/conditions")
        .iter()
        .filter(|it| matches!(text(it, "/type"), "Released" | "TestSuccess" | "Remediated"));
    // A run with no action takes no time to speak of. An upgrade takes minutes, in which a new chart may have come.
    if outcomes.any(|it| time(it, "/lastTransitionTime").map(Time::next_second) >= Some(ended)) {
        time(&release.0, "/status/history/0/lastDeployed")
    } else {
        Some(ended)
    }
}

/// The Kustomization that applies a HelmRelease may be about to change it.
async fn parent(reader: &Reader<'_>, object: &Object) -> Result<Activity, Failure> {
    let label = |key: &str| object.0["metadata"]["labels"][key].as_str();
    let Some(at) = address(label, "kustomize") else { return Ok(Activity::Idle) };
    Ok(match read_kustomization(reader, &at).await? {
        Activity::Busy(operation) if operation.stage != Stage::Routine => Activity::Busy(Operation {
            detail: format!("belongs to Kustomization {at}, which {}", operation.detail),
            ..operation
        }),
        _ => Activity::Idle,
    })
}
