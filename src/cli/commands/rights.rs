//! The permissions that the controller and the commands need, and whether someone has them.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use futures::{StreamExt, TryStreamExt, stream};
use http::Method;
use serde_json::{Value, json};

use super::instance::Instance;
use super::session::{self, PARALLEL};
use crate::cluster::api::{Api, Error, JSON, allowed, found};
use crate::cluster::location::LEASE_API;
use crate::cluster::resources;
use crate::cluster::resources::Path;
use crate::model::{Scope, SourceKind, WorkloadKind};
use crate::protocol::Resource;

/// A deploy tool, an API and a resource.
pub type ToolApi = (&'static str, &'static str, &'static str);

/// The objects of deploy tools that the controller reads.
pub const TOOL_APIS: [ToolApi; 4] = [
    ("Flux", "kustomize.toolkit.fluxcd.io/v1", "kustomizations"),
    ("Flux", "helm.toolkit.fluxcd.io/v2", "helmreleases"),
    ("Flux", "source.toolkit.fluxcd.io/v1", "gitrepositories"),
    ("Argo CD", "argoproj.io/v1alpha1", "applications"),
];

/// One verb on one resource.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Right {
    /// `None` is all namespaces.
    namespace: Option<String>,
    group: &'static str,
    /// With its subresource after a slash.
    resource: String,
    name: Option<String>,
    verb: &'static str,
}

/// A ServiceAccount.
#[derive(Clone, Debug)]
pub struct Account {
    pub namespace: String,
    pub name: String,
}

impl fmt::Display for Account {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

#[derive(Default)]
pub struct Rights(BTreeSet<Right>);

impl Rights {
    fn add(
        &mut self,
        namespace: Option<&str>,
        api: &'static str,
        resource: &str,
        name: Option<&str>,
        verbs: &[&'static str],
    ) {
        let group = api.split_once('/').map_or("", |(group, _)| group);
        self.0.extend(verbs.iter().map(|verb| Right {
            namespace: namespace.map(Into::into),
            group,
            resource: resource.into(),
            name: name.map(Into::into),
            verb,
        }));
    }

    fn on(&mut self, namespace: Option<&str>, resource: Resource, verbs: &[&'static str]) {
        self.add(namespace, resources::api_version(resource), &resource.to_string(), None, verbs);
    }

    /// What it takes to read the deploy tools' objects. An Application's namespace may have to be searched for.
    fn owners(&mut self, namespace: Option<&str>, tools: &[ToolApi]) {
        for &(_, api, resource) in tools {
            let searches = resource == "applications" && namespace.is_none();
            self.add(namespace, api, resource, None, if searches { &["get", "list"] } else { &["get"] });
        }
    }

    /// What it takes to tell a workload's pods and their revisions.
    fn inspect(&mut self, namespace: Option<&str>) {
        self.add(namespace, "v1", "pods", None, &["list"]);
        for resource in ["replicasets", "controllerrevisions"] {
            self.add(namespace, "apps/v1", resource, None, &["list"]);
        }
    }
}

/// What the controller needs, beside [`on_namespaces`]. `watched` are the resources of its scope that the cluster has, and `tools` the entries
/// of [`TOOL_APIS`] that it has.
pub fn of_controller(instance: &Instance, watched: &[Resource], tools: &[ToolApi]) -> Rights {
    let Instance { location, settings, .. } = instance;
    let (scope, mut rights) = (&settings.scope, Rights::default());
    for namespace in reach(scope) {
        for &resource in watched {
            let Resource::Workload(kind) = resource else {
                rights.on(namespace, resource, &["list", "watch"]);
                continue;
            };
            rights.on(namespace, resource, &["get", "list", "watch"]);
            match kind.own_remedy {
                _ if settings.dry_run => {}
                Some("recreate") => rights.on(namespace, resource, &["create", "delete", "patch"]),
                Some("trigger") => rights.on(namespace, Resource::Workload(WorkloadKind::JOB), &["create"]),
                _ if resources::is_optional(resource) => rights.on(namespace, resource, &["patch", "update"]),
                _ => rights.on(namespace, resource, &["patch"]),
            }
        }
        if settings.webhook_only {
            continue;
        }
        rights.inspect(namespace);
        rights.add(namespace, "v1", "events", None, &["create"]);
        if !settings.dry_run {
            rights.add(namespace, "v1", "pods", None, &["patch", "delete"]);
            rights.add(namespace, "v1", "pods/eviction", None, &["create"]);
        }
        rights.owners(namespace, tools);
    }
    for namespace in scope.owner_namespaces.iter().filter(|_| !scope.is_global() && !settings.webhook_only) {
        rights.owners(Some(namespace), tools);
        rights.add(Some(namespace), "v1", "pods", None, &["list"]);
        for &kind in scope.sources.iter().filter(|kind| **kind != SourceKind::SecretProviderClass) {
            rights.on(Some(namespace), Resource::Source(kind), &["list"]);
        }
    }
    let state = Some(location.namespace.as_str());
    rights.add(state, "v1", "configmaps", None, &["list", "create"]);
    rights.add(state, "v1", "configmaps", Some(&location.shard_name(0)), &["get", "update"]);
    rights.add(state, "v1", "secrets", Some(&location.key_name()), &["get"]);
    rights.add(state, LEASE_API, "leases", Some(&location.instance), &["get", "update"]);
    rights
}

/// What `status`, `explain` and `wait` need in a namespace, beside the ledger that has been read already.
pub fn of_user(instance: &Instance, namespace: &str) -> Rights {
    let (location, mut rights) = (&instance.location, Rights::default());
    let kinds = instance.settings.scope.workloads.iter().map(|kind| Resource::Workload(*kind));
    for resource in kinds.filter(|resource| !resources::is_optional(*resource)) {
        rights.on(Some(namespace), resource, &["get", "list"]);
    }
    rights.inspect(Some(namespace));
    rights.add(Some(&location.namespace), LEASE_API, "leases", Some(&location.instance), &["get"]);
    rights
}

/// What the controller needs in order to read one Namespace, or all in its scope.
pub fn on_namespaces(Instance { settings, .. }: &Instance, only: Option<&str>) -> Rights {
    let mut rights = Rights::default();
    for namespace in reach(&settings.scope).filter(|it| it.is_none() || only.is_none() || *it == only) {
        let verbs: &[_] = if namespace.is_some() { &["get"] } else { &["list", "watch"] };
        rights.add(namespace, "v1", "namespaces", namespace, verbs);
    }
    rights
}

/// What the controller can do without: the right to show a restart's cause in `kubectl rollout history`.
pub fn on_revisions(Instance { settings, .. }: &Instance) -> Rights {
    let mut rights = Rights::default();
    for namespace in reach(&settings.scope).filter(|_| !settings.dry_run && !settings.webhook_only) {
        for resource in ["replicasets", "controllerrevisions"] {
            rights.add(namespace, "apps/v1", resource, None, &["patch"]);
        }
    }
    rights
}

/// The namespaces in which the controller needs its rights. `None` is all.
fn reach(scope: &Scope) -> impl Iterator<Item = Option<&str>> {
    scope.namespaces.iter().map(|namespace| Some(namespace.as_str())).chain(scope.is_global().then_some(None))
}

/// The chart names the Deployment and its account like the instance.
pub async fn account_of(
    api: &Api,
    Instance { location, .. }: &Instance,
) -> Result<Option<Account>, session::Error> {
    let get = async |group, plural| {
        let path = Path::collection(group, plural, Some(&location.namespace)).join(&location.instance);
        let object = allowed(found(api.get_value(&path).await));
        object.map(Option::flatten).map_err(session::Error::during("find lull's account"))
    };
    let account = |pod: &Value| pod["serviceAccountName"].as_str().unwrap_or("default").into();
    let name = match get("apps/v1", "deployments").await? {
        Some(own) => Some(account(&own["spec"]["template"]["spec"])),
        None => get("v1", "serviceaccounts").await?.map(|_| location.instance.clone()),
    };
    Ok(name.map(|name| Account { namespace: location.namespace.clone(), name }))
}

/// The rights that an account lacks, or without one the user, as a phrase for each resource.
pub async fn missing(api: &Api, account: Option<&Account>, rights: Rights) -> Result<Vec<String>, Error> {
    let reviews = stream::iter(&rights.0).map(|right| is_granted(api, account, right)).buffered(PARALLEL);
    let granted: Vec<_> = reviews.try_collect().await?;
    let mut verbs: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (right, _) in rights.0.iter().zip(granted).filter(|(_, granted)| !granted) {
        let name = right.name.as_ref().map(|name| format!("/{name}")).unwrap_or_default();
        let place = right.namespace.as_deref().unwrap_or("all namespaces");
        verbs.entry(format!("{}{name} in {place}", right.resource)).or_default().push(right.verb);
    }
    Ok(verbs.into_iter().map(|(what, verbs)| format!("{} {what}", verbs.join("/"))).collect())
}

async fn is_granted(api: &Api, account: Option<&Account>, right: &Right) -> Result<bool, Error> {
    let Right { namespace, group, resource, name, verb } = right;
    let (resource, subresource) = resource.split_once('/').unwrap_or((resource, ""));
    let mut spec = json!({ "resourceAttributes": {
        "namespace": namespace, "group": group, "resource": resource, "subresource": subresource, "name": name, "verb": verb,
    } });
    if let Some(Account { namespace, name }) = account {
        spec["user"] = format!("system:serviceaccount:{namespace}:{name}").into();
        let in_namespace = format!("system:serviceaccounts:{namespace}");
        spec["groups"] = json!(["system:authenticated", "system:serviceaccounts", in_namespace]);
    }
    let plural = if account.is_some() { "subjectaccessreviews" } else { "selfsubjectaccessreviews" };
    let path = Path::collection("authorization.k8s.io/v1", plural, None);
    let answer: Value =
        serde_json::from_str(&api.write(Method::POST, &path, JSON, &json!({ "spec": spec })).await?)?;
    Ok(answer["status"]["allowed"] == true)
}
