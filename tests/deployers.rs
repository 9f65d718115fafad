//! What deploy tools' objects say, in states that a scenario cannot hold still.
#![cfg(test)]

use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use lull::deployers::{Found, Lookup, Query, read};
use lull::model::{Activity, Address, DeployOwner, Scope, Stage, Time, WorkloadId, WorkloadKind};
use lull::protocol::Failure;
use serde_json::{Value, json};

/// How long a HelmChart is given to follow its source.
const CHART_BUILD: Duration = Duration::from_secs(10);

/// An object or a list of them for each plural.
struct Cluster(Value);

/// Whether every `key=value` and `key!=value` of a selector holds.
fn selects<'a>(selector: Option<&str>, value_of: impl Fn(&str) -> &'a Value) -> bool {
    selector.iter().flat_map(|selector| selector.split(',')).all(|term| match term.split_once("!=") {
        Some((key, value)) => value_of(key) != value,
        None => term.split_once('=').is_some_and(|(key, value)| value_of(key) == value),
    })
}

impl Lookup for Cluster {
    fn find(&self, query: Query) -> BoxFuture<'_, Result<Found, Failure>> {
        let mut objects = match &self.0[query.plural] {
            Value::Array(objects) => objects.clone(),
            Value::Null => Vec::new(),
            object => vec![object.clone()],
        };
        objects.retain(|object| {
            selects(query.labels.as_deref(), |key| &object["metadata"]["labels"][key])
                && selects(query.fields.as_deref(), |path| path.split('.').fold(object, |it, key| &it[key]))
        });
        if query.metadata_only {
            objects.iter_mut().for_each(|object| *object = json!({"metadata": object["metadata"]}));
        }
        Box::pin(async move { Ok(Found::Objects(objects)) })
    }
}

fn stage(owner: &DeployOwner, cluster: &Cluster, scope: &Scope, now: Time) -> Option<Stage> {
    match read(owner, cluster, scope, now).now_or_never()?.ok()?.activity {
        Activity::Busy(operation) => Some(operation.stage),
        _ => None,
    }
}

#[test]
fn a_chart_that_is_never_built_does_not_hide_the_kustomization_that_applies_its_release() {
    let labels =
        json!({"kustomize.toolkit.fluxcd.io/name": "app", "kustomize.toolkit.fluxcd.io/namespace": "flux"});
    let applying = json!({"type": "Reconciling", "status": "True", "reason": "Progressing", "message": "Detecting drift for revision c"});
    let cluster = Cluster(json!({
        "helmreleases": {"metadata": {"labels": labels}, "status": {"helmChart": "flux/web", "lastAttemptedRevision": "0.1.0"}},
        "helmcharts": {
            "spec": {"sourceRef": {"kind": "GitRepository", "namespace": "flux", "name": "charts"}},
            "status": {"artifact": {"revision": "0.1.0"}, "observedSourceArtifactRevision": "a"},
        },
        "gitrepositories": {"status": {"artifact": {"revision": "b", "lastUpdateTime": "1970-01-01T00:00:00Z"}}},
        "kustomizations": {"status": {"conditions": [applying]}},
    }));
    let owner = DeployOwner::HelmRelease { at: Address::new("flux", "web"), release: None };
    let stage_after = |time| stage(&owner, &cluster, &Scope::default(), Time::default() + time);
    assert_eq!(stage_after(Duration::ZERO), Some(Stage::Ended { quiet_at: Time::default() + CHART_BUILD }));
    assert_eq!(stage_after(CHART_BUILD), Some(Stage::Writing));
}

/// Whether a HelmRelease waits to be upgraded to a chart that came in second 100. Its status was last `written` then.
fn awaits_chart(kind: &str, revision: &str, status: &Value, written: i64) -> bool {
    let [came, written] = [100, written].map(|second| Time::from_seconds(second).to_string());
    let chart = json!({
        "spec": {"sourceRef": {"kind": "HelmRepository"}},
        "status": {"artifact": {"revision": revision, "lastUpdateTime": came}},
    });
    let release = json!({
        "metadata": {"namespace": "flux", "managedFields": [{"subresource": "status", "time": written}]},
        "spec": {"chartRef": {"kind": kind, "name": "web"}},
        "status": status,
    });
    let cluster = json!({"helmreleases": release, "ocirepositories": chart, "helmcharts": chart, "externalartifacts": chart});
    let owner = DeployOwner::HelmRelease { at: Address::new("flux", "web"), release: None };
    stage(&owner, &Cluster(cluster), &Scope::default(), NOW).is_some()
}

#[test]
fn a_chart_with_a_digest_is_new_only_if_that_differs() {
    for (revision, tried, expected) in [
        ("latest@sha256:a", "latest@sha256:a", false),
        ("latest@sha256:a", "sha256:a", false),
        ("1.2.3@sha256:a", "sha256:a", false),
        ("sha256:a", "sha256:a", false),
        ("latest@sha256:b", "latest@sha256:a", true),
        ("1.2.4@sha256:b", "sha256:a", true),
        ("sha256:b", "sha256:a", true),
    ] {
        for kind in ["OCIRepository", "ExternalArtifact"] {
            let status = json!({"lastAttemptedRevisionDigest": tried});
            assert_eq!(awaits_chart(kind, revision, &status, 150), expected, "{revision} after {tried}");
        }
    }
}

#[test]
fn a_chart_whose_tag_is_not_its_version_is_new_only_until_a_run_has_begun_after_it() {
    let at = |second| Time::from_seconds(second).to_string();
    let upgraded = |began, ended| {
        json!({
            "lastAttemptedRevision": "1.2.3",
            "history": [{"lastDeployed": at(began)}],
            "conditions": [{"type": "Released", "status": "True", "lastTransitionTime": at(ended)}],
        })
    };
    for (status, written, expected) in [
        (upgraded(10, 20), 90, true),
        (upgraded(100, 150), 150, false),
        // It came during the upgrade to the chart before.
        (upgraded(90, 150), 151, true),
        // A run has found nothing to do.
        (upgraded(10, 20), 100, false),
    ] {
        for kind in ["HelmChart", "ExternalArtifact"] {
            assert_eq!(awaits_chart(kind, "v1.2.3", &status, written), expected, "{status}, {written}");
        }
    }
    let failing = |reason: &str| {
        let ready =
            json!({"type": "Ready", "status": "False", "reason": reason, "lastTransitionTime": at(50)});
        let status = json!({"lastAttemptedRevisionDigest": "sha256:a", "conditions": [ready]});
        awaits_chart("OCIRepository", "2.0.0@sha256:b", &status, 150)
    };
    assert_eq!((failing("ChartMutateError"), failing("DependencyNotReady")), (false, true));
}

#[test]
fn a_helm_release_that_is_too_old_to_show_its_runs_is_judged_by_helm_s_record() {
    let old = json!({"apiVersion": "helm.toolkit.fluxcd.io/v2beta1"});
    let cluster =
        Cluster(json!({"helmreleases": old, "secrets": record("web", 2, "pending-upgrade", BEGAN)}));
    let owner = DeployOwner::HelmRelease {
        at: Address::new("flux", "web"),
        release: Some(Address::new("shop", "web")),
    };
    assert_eq!(stage(&owner, &cluster, &Scope::default(), NOW), Some(Stage::Opaque));
}

/// The second in which the operation on release `web` began.
const BEGAN: i64 = 100;
const NOW: Time = Time::from_seconds(200);

fn record(name: &str, version: u32, status: &str, second: i64) -> Value {
    let labels = json!({"owner": "helm", "name": name, "version": version.to_string(), "status": status});
    json!({"metadata": {"labels": labels, "creationTimestamp": Time::from_seconds(second).to_string()}})
}

/// A running Job or pod, made `after` seconds into the operation.
fn hook(events: &str, after: i64) -> Value {
    let created = Time::from_seconds(BEGAN + after).to_string();
    json!({
        "metadata": {"name": events.replace(',', "."), "creationTimestamp": created, "annotations": {"helm.sh/hook": events}},
        "spec": {"restartPolicy": "Never"},
    })
}

fn ended(mut hook: Value) -> Value {
    hook["status"] = json!({"conditions": [{"type": "Complete", "status": "True"}]});
    hook
}

fn labelled(mut hook: Value, key: &str, release: &str) -> Value {
    hook["metadata"]["labels"][key] = release.into();
    hook
}

fn helm() -> DeployOwner {
    DeployOwner::Helm(Address::new("shop", "web"))
}

fn helm_stage(operation: &str, jobs: &[Value], others: &[Value]) -> Stage {
    let records = [&[record("web", 2, &format!("pending-{operation}"), BEGAN)], others].concat();
    stage(&helm(), &Cluster(json!({"secrets": records, "jobs": jobs})), &Scope::default(), NOW).unwrap()
}

#[test]
fn a_helm_hook_tells_the_stage_of_its_own_operation_only() {
    for (operation, jobs, expected) in [
        ("upgrade", vec![], Stage::Opaque),
        ("upgrade", vec![hook("pre-upgrade", 0)], Stage::Writing),
        ("upgrade", vec![ended(hook("pre-upgrade", 1))], Stage::Opaque),
        ("upgrade", vec![hook("post-install, Post-Upgrade", 0)], Stage::Written),
        ("upgrade", vec![ended(hook("post-upgrade", 1))], Stage::Written),
        ("upgrade", vec![hook("post-upgrade", -1)], Stage::Opaque),
        ("upgrade", vec![hook("pre-install,post-upgrade", 1)], Stage::Written),
        ("upgrade", vec![hook("post-install,pre-upgrade", 1)], Stage::Writing),
        ("install", vec![hook("post-install,pre-upgrade", 1)], Stage::Written),
        ("rollback", vec![hook("post-upgrade", 1)], Stage::Opaque),
        ("rollback", vec![hook("post-upgrade,post-rollback", 0)], Stage::Written),
        // The upgrade's hook failed, and the rollback began, within one second.
        ("rollback", vec![ended(hook("post-upgrade,post-rollback", 0))], Stage::Opaque),
    ] {
        assert_eq!(helm_stage(operation, &jobs, &[]), expected, "{operation}: {jobs:?}");
    }
}

#[test]
fn a_helm_hook_for_both_phases_never_shows_that_the_writes_are_done() {
    let both = || hook("pre-upgrade,post-upgrade", 1);
    assert_eq!(helm_stage("upgrade", &[both()], &[]), Stage::Writing);
    assert_eq!(helm_stage("upgrade", &[ended(both())], &[]), Stage::Opaque);
    assert_eq!(helm_stage("upgrade", &[both(), ended(hook("post-upgrade", 1))], &[]), Stage::Written);
}

#[test]
fn a_helm_hook_that_may_be_another_release_s_frees_nothing() {
    let pending = [record("db", 5, "pending-upgrade", BEGAN - 9)];
    let just_ended = [record("db", 5, "deployed", BEGAN + 3)];
    let rolled_back = [record("db", 9, "pending-upgrade", 1), record("db", 10, "deployed", 2)];
    let post = || hook("post-upgrade", 1);
    for (job, others, expected) in [
        (post(), &pending[..], Stage::Opaque),
        (ended(post()), &just_ended, Stage::Opaque),
        (post(), &rolled_back, Stage::Written),
        (labelled(post(), "app.kubernetes.io/instance", "web"), &pending, Stage::Written),
        (labelled(post(), "release", "web"), &pending, Stage::Written),
        (labelled(post(), "app.kubernetes.io/instance", "db"), &[], Stage::Opaque),
        (hook("pre-upgrade", 1), &pending, Stage::Writing),
        (labelled(hook("pre-upgrade", 1), "release", "stable"), &pending, Stage::Writing),
        (labelled(hook("pre-upgrade", 1), "release", "db"), &pending, Stage::Opaque),
    ] {
        assert_eq!(helm_stage("upgrade", std::slice::from_ref(&job), others), expected, "{job} {others:?}");
    }
}

#[test]
fn without_the_right_to_list_jobs_only_a_pod_can_show_a_helm_hook() {
    let scope = Scope { workloads: vec![WorkloadKind::DEPLOYMENT], ..Scope::default() };
    let stage_with = |events, phase: &str| {
        let mut pod = hook(events, 1);
        pod["metadata"]["ownerReferences"] = json!([{"kind": "Job"}]);
        pod["status"]["phase"] = phase.into();
        let cluster = Cluster(json!({"secrets": record("web", 2, "pending-upgrade", BEGAN), "pods": pod}));
        stage(&helm(), &cluster, &scope, NOW).unwrap()
    };
    assert_eq!(stage_with("", "Running"), Stage::Writing);
    assert_eq!(stage_with("", "Succeeded"), Stage::Opaque);
    assert_eq!(stage_with("post-upgrade", "Running"), Stage::Written);
    assert_eq!(stage_with("post-upgrade", "Succeeded"), Stage::Written);
}

#[test]
fn a_helm_release_has_written_once_it_runs_a_post_hook_or_its_tests() {
    let release = Some(Address::new("shop", "web"));
    let owner = DeployOwner::HelmRelease { at: Address::new("flux", "web"), release };
    let stage_of = |action: &str, status, jobs: &[Value]| {
        let message = format!("Running '{action}' action with timeout of 5m0s");
        let run =
            json!({"type": "Reconciling", "status": "True", "reason": "Progressing", "message": message});
        let cluster = json!({
            "helmreleases": {"status": {"conditions": [run]}},
            "secrets": record("web", 2, status, BEGAN),
            "jobs": jobs,
        });
        stage(&owner, &Cluster(cluster), &Scope::default(), NOW).unwrap()
    };
    assert_eq!(stage_of("upgrade", "pending-upgrade", &[]), Stage::Opaque);
    assert_eq!(stage_of("rollback", "pending-rollback", &[]), Stage::Opaque);
    assert_eq!(stage_of("upgrade", "pending-upgrade", &[hook("pre-upgrade", 1)]), Stage::Writing);
    assert_eq!(stage_of("upgrade", "pending-upgrade", &[hook("post-upgrade", 1)]), Stage::Written);
    assert_eq!(stage_of("test", "deployed", &[]), Stage::Written);
}

#[test]
fn an_argo_cd_sync_waits_while_a_workload_is_unhealthy_whatever_its_message_names() {
    let web = |phase: &str| json!({"kind": "Deployment", "namespace": "shop", "name": "web", "status": "Synced", "hookPhase": phase});
    let hook = |kind: &str, phase: &str| json!({"kind": "Pod", "hookType": kind, "hookPhase": phase});
    let refused =
        json!({"kind": "Pod", "hookType": "PostSync", "status": "SyncFailed", "hookPhase": "Failed"});
    let waiting = Stage::Waiting { applied: vec![WorkloadId::new("shop", WorkloadKind::DEPLOYMENT, "web")] };
    let (for_health, for_hook) =
        ("waiting for healthy state of apps/Deployment/web", "waiting for completion of hook /Pod/check");
    for (message, resources, expected) in [
        (for_health, vec![web("Running")], waiting.clone()),
        (for_hook, vec![hook("Sync", "Running"), web("Running")], waiting.clone()),
        (for_hook, vec![hook("Sync", "Running"), web("Failed")], waiting),
        (for_hook, vec![web("Succeeded"), hook("Sync", "Running")], Stage::Writing),
        // Just after a wave, the message names the first task of the next.
        (for_health, vec![hook("PreSync", "Running")], Stage::Writing),
        (for_hook, vec![web("Succeeded"), hook("PostSync", "Running")], Stage::Written),
        (for_hook, vec![web("Succeeded"), hook("PostSync", "Succeeded")], Stage::Written),
        ("one or more objects failed to apply (dry run)", vec![refused], Stage::Writing),
    ] {
        let state = json!({"phase": "Running", "message": message, "syncResult": {"resources": resources}});
        let cluster =
            Cluster(json!({"applications": {"operation": {}, "status": {"operationState": state}}}));
        let owner = DeployOwner::Application { namespace: Some("argocd".into()), name: "shop".into() };
        assert_eq!(stage(&owner, &cluster, &Scope::default(), NOW), Some(expected), "{state}");
    }
}
