//! Whether the controller, or the user of a command, has the rights that it needs.

use std::collections::BTreeMap;
use std::fmt;

use futures::{StreamExt, TryStreamExt, stream};
use http::Method;
use serde_json::{Value, json};

use super::instance::Instance;
use super::rules::{self, Right, Rights, Rules};
use super::session::{self, PARALLEL};
use crate::cluster::api::{Api, Error, JSON, allowed, found};
use crate::cluster::location::LEASE_API;
use crate::cluster::resources;
use crate::cluster::resources::Path;
use crate::protocol::Resource;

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

/// Whether the cluster has each resource that the [`Rules`] name, in any version, by group and plural.
pub struct Served(BTreeMap<(String, String), bool>);

impl Served {
    pub async fn discover(api: &Api, rules: &Rules) -> Result<Self, Error> {
        let groups = api.get_value(&Path::groups()).await?;
        let mut served = BTreeMap::new();
        for (group, plural, _) in rules.resources() {
            let listed = groups["groups"].as_array().into_iter().flatten().filter(|it| it["name"] == group);
            let mut is_served = group.is_empty();
            for version in listed.flat_map(|it| it["versions"].as_array()).flatten() {
                let version = version["groupVersion"].as_str().unwrap_or_default();
                is_served = is_served || api.serves(version, plural).await?;
            }
            served.insert((group.into(), plural.into()), is_served);
        }
        Ok(Self(served))
    }

    pub fn has(&self, group: &str, resource: &str) -> bool {
        self.0.get(&(group.into(), rules::plural(resource).into())) == Some(&true)
    }

    /// A kind that an instance lists by its own flags is never taken to be lacking.
    pub fn lacks(&self, group: &str, resource: &str) -> bool {
        self.0.get(&(group.into(), rules::plural(resource).into())) == Some(&false)
    }
}

/// What `status`, `explain` and `wait` need in a namespace, beside the ledger that has been read already.
pub fn of_user(Instance { location, settings, .. }: &Instance, namespace: &str) -> Rights {
    let right = |api: &str, resource: &str, verb: &str| Right {
        namespace: Some(namespace.into()),
        group: api.split_once('/').map_or("", |(group, _)| group).into(),
        resource: resource.into(),
        name: None,
        verb: verb.into(),
    };
    let (namespace, name) = (Some(location.namespace.clone()), Some(location.instance.clone()));
    let mut rights = Rights::from([
        right("v1", "pods", "list"),
        right("apps/v1", "replicasets", "list"),
        right("apps/v1", "controllerrevisions", "list"),
        Right { namespace, name, ..right(LEASE_API, "leases", "get") },
    ]);
    for kind in settings.scope.workloads.iter().filter(|it| !resources::is_optional(Resource::Workload(**it)))
    {
        rights.extend(["get", "list"].map(|verb| right(kind.api, kind.plural, verb)));
    }
    rights
}

/// What the controller needs in order to read one Namespace.
pub fn on_namespace(instance: &Instance, namespace: &str) -> Result<Rights, session::Error> {
    let needed = Rules::load()?.needed(&instance.settings, &instance.location).into_values().flatten();
    let reaches = |right: &Right| right.namespace.as_deref().is_none_or(|it| it == namespace);
    Ok(needed.filter(|right| right.resource == "namespaces" && reaches(right)).collect())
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
    let reviews = stream::iter(&rights).map(|right| is_granted(api, account, right)).buffered(PARALLEL);
    let granted: Vec<_> = reviews.try_collect().await?;
    let mut verbs: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (right, _) in rights.iter().zip(granted).filter(|(_, granted)| !granted) {
        let name = right.name.as_ref().map(|name| format!("/{name}")).unwrap_or_default();
        let place = right.namespace.as_deref().unwrap_or("all namespaces");
        verbs.entry(format!("{}{name} in {place}", right.resource)).or_default().push(right.verb.as_str());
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
