//! What deploy tools' objects say, in states that a scenario cannot hold still.
#![cfg(test)]

use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use lull::deployers::{Found, Lookup, Query, read};
use lull::model::{Activity, Address, DeployOwner, Scope, Stage, Time};
use lull::protocol::Failure;
use serde_json::{Value, json};

/// How long a HelmChart is given to follow its source.
const CHART_BUILD: Duration = Duration::from_secs(10);

/// One object for each plural.
struct Cluster(Value);

impl Lookup for Cluster {
    fn find(&self, query: Query) -> BoxFuture<'_, Result<Found, Failure>> {
        Box::pin(async move { Ok(Found::Objects(self.0.get(query.plural).cloned().into_iter().collect())) })
    }
}

#[test]
fn a_chart_that_is_never_built_does_not_hide_the_kustomization_that_applies_its_release() {
    let labels =
        json!({"kustomize.toolkit.fluxcd.io/name": "app", "kustomize.toolkit.fluxcd.io/namespace": "flux"});
    let applying = json!({"type": "Reconciling", "status": "True", "reason": "Progressing", "message": "Detecting drift for revision c"});
    let cluster = Cluster(json!({
        "helmreleases": {"metadata": {"labels": labels}, "status": {"helmChart": "flux/web"}},
        "helmcharts": {
            "spec": {"sourceRef": {"kind": "GitRepository", "namespace": "flux", "name": "charts"}},
            "status": {"artifact": {"revision": "0.1.0"}, "observedSourceArtifactRevision": "a"},
        },
        "gitrepositories": {"status": {"artifact": {"revision": "b", "lastUpdateTime": "1970-01-01T00:00:00Z"}}},
        "kustomizations": {"status": {"conditions": [applying]}},
    }));
    let owner = DeployOwner::HelmRelease { at: Address::new("flux", "web"), release: None };
    let stage_after = |time| {
        let reading = read(&owner, &cluster, &Scope::default(), false, Time::default() + time).now_or_never();
        match reading?.ok()?.activity {
            Activity::Busy(operation) => Some(operation.stage),
            _ => None,
        }
    };
    assert_eq!(stage_after(Duration::ZERO), Some(Stage::Ended { quiet_at: Time::default() + CHART_BUILD }));
    assert_eq!(stage_after(CHART_BUILD), Some(Stage::Writing));
}
