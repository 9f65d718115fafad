//! The objects that fill the cluster.

use std::fmt;

use futures::{StreamExt, stream};
use lull_e2e::{api::Verb, process::progress, *};

const NAMESPACES_AT_SCALE_1: f64 = 100.0;
/// In each namespace.
const DEPLOYMENTS: usize = 20;
const SOURCES: usize = 100;
const HELM_RECORDS: usize = 10;
const HELM_RECORD_BYTES: usize = 100 * 1024;
/// Deployments that share one Secret, at scale 1.
const SHARING: f64 = 200.0;
/// Each source's bytes are spread over these. The first is the one that gets edited.
pub const KEYS: [&str; 4] = ["a", "b", "c", "d"];

/// A Deployment, and the Secret that only it reads.
pub struct App {
    pub deployment: Object,
    pub secret: Object,
}

/// How the Deployments have been installed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Style {
    /// By no tool, with one pod each.
    Bare,
    /// By Helm, with three.
    Helm,
}

impl Style {
    pub fn pods(self) -> u32 {
        if self == Self::Helm { 3 } else { 1 }
    }
}

pub struct Load {
    style: Style,
    namespaces: usize,
    source_bytes: usize,
    /// Neighbours are in different namespaces.
    pub apps: Vec<App>,
    pub unread: Vec<Object>,
    pub shared_secret: Object,
    pub sharing: Vec<Object>,
}

pub fn filler(bytes: usize) -> String {
    std::iter::repeat_with(fastrand::alphanumeric).take(bytes).collect()
}

/// Opted in for every contender.
fn opted_in(deployment: &Object, number: usize, style: Style) -> Manifest {
    let manifest =
        lull_e2e::deployment(&deployment.name).in_namespace(&deployment.namespace).replicas(style.pods());
    let manifest = manifest.auto().annotate("wave.pusher.com/update-on-config-change", "true");
    if style == Style::Bare {
        return manifest;
    }
    manifest
        .label("app.kubernetes.io/managed-by", "Helm")
        .annotate("meta.helm.sh/release-name", &format!("app-{}", number % HELM_RECORDS))
        .annotate("meta.helm.sh/release-namespace", &deployment.namespace)
}

pub fn install_config_status(api: &Api) {
    let kind = std::fs::read_to_string(repository().join("deploy/chart/files/configstatus.yaml"));
    api.create(parse_yaml(&kind.expect("the CRD")).remove(0));
}

/// Sends requests a few at a time.
pub fn send_all(api: &Api, requests: impl IntoIterator<Item = (Verb, String, Value)>) {
    block_on(stream::iter(requests).for_each_concurrent(8, |(verb, path, body)| async move {
        api.send(verb, &path, &body).await.unwrap_or_else(|error| panic!("{verb:?} {path}: {error}"));
    }));
}

fn create_all(api: &Api, manifests: impl IntoIterator<Item = Manifest>) {
    let request = |Manifest(body)| {
        let object = Object::of(&body);
        (Verb::Post, object.kind.path(&object.namespace), body)
    };
    send_all(api, manifests.into_iter().map(request));
}

impl Load {
    pub fn create(api: &Api, scale: f64, source_bytes: usize, style: Style) -> Self {
        let names: Vec<_> =
            (0..(NAMESPACES_AT_SCALE_1 * scale).ceil() as usize).map(|n| format!("team-{n}")).collect();
        let each = |numbers: std::ops::Range<usize>| {
            numbers.flat_map(|n| names.iter().map(move |namespace| (namespace, n)))
        };
        let object =
            |kind, (namespace, n): (&String, usize)| Object::new(kind, namespace, &format!("app-{n}"));
        let load = Self {
            style,
            namespaces: names.len(),
            source_bytes,
            apps: each(0..DEPLOYMENTS)
                .map(|at| App { deployment: object(DEPLOYMENT, at), secret: object(SECRET, at) })
                .collect(),
            unread: each(DEPLOYMENTS..SOURCES)
                .flat_map(|at| [object(SECRET, at), object(CONFIG_MAP, at)])
                .collect(),
            shared_secret: Object::new(SECRET, &names[0], "shared"),
            sharing: (0..(SHARING * scale).ceil() as usize)
                .map(|n| Object::new(DEPLOYMENT, &names[0], &format!("sharing-{n}")))
                .collect(),
        };
        progress(&format!("creating {load}"));
        create_all(api, names.iter().map(|name| manifest(NAMESPACE, name)));

        install_config_status(api);

        let value = filler(source_bytes / KEYS.len());
        let sources = each(0..SOURCES)
            .flat_map(|at| [object(SECRET, at), object(CONFIG_MAP, at)])
            .chain([load.shared_secret.clone()]);
        let data = KEYS.map(|key| (key, value.as_str()));
        let bodies = [SECRET, CONFIG_MAP].map(|kind| source(kind, "", &data));
        let named = |Object { kind, namespace, name }| {
            bodies[usize::from(kind == CONFIG_MAP)]
                .clone()
                .merge(json!({"metadata": {"name": name, "namespace": namespace}}))
        };
        create_all(api, sources.map(named));

        let record = secret("", &[("release", &filler(HELM_RECORD_BYTES))])
            .merge(json!({"type": "helm.sh/release.v1"}));
        let record = |(namespace, n): (&String, usize)| {
            let labels =
                json!({"owner": "helm", "name": format!("app-{n}"), "version": "1", "status": "deployed"});
            let metadata = json!({"name": format!("sh.helm.release.v1.app-{n}.v1"), "namespace": namespace, "labels": labels});
            record.clone().merge(json!({"metadata": metadata}))
        };
        create_all(api, each(0..HELM_RECORDS).map(record));

        let own = |(place, app): (usize, &App)| {
            opted_in(&app.deployment, place / names.len(), style)
                .env_from(&app.secret)
                .env_from(&Object { kind: CONFIG_MAP, ..app.secret.clone() })
        };
        let sharing = load
            .sharing
            .iter()
            .map(|deployment| opted_in(deployment, 0, style).env_from(&load.shared_secret));
        let deployer = if style == Style::Helm { api.as_manager("helm") } else { api.clone() };
        create_all(&deployer, load.apps.iter().enumerate().map(own).chain(sharing));
        load
    }

    pub fn deployments(&self) -> usize {
        self.apps.len() + self.sharing.len()
    }

    /// A new value of the usual size.
    pub fn value(&self) -> String {
        filler(self.source_bytes / KEYS.len())
    }
}

impl fmt::Display for Load {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { namespaces, source_bytes, .. } = self;
        let each = if self.style == Style::Helm { "of Helm's with three pods" } else { "with a pod" };
        write!(f, "{namespaces} namespaces, {} Deployments {each} each, ", self.deployments())?;
        write!(
            f,
            "{} sources of {source_bytes} bytes and {} Helm records",
            namespaces * SOURCES * 2,
            namespaces * HELM_RECORDS
        )
    }
}
