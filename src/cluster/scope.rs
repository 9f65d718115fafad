//! Starts the watches that the scope asks for, and no others. With a namespace selector they come and go with the
//! namespaces, so that nothing is ever read from one that is not selected.

use std::collections::{BTreeMap, BTreeSet};

use tokio::sync::mpsc;
use tokio::task::JoinSet;

use super::api::Api;
use super::decode::Decoder;
use super::location::{INSTANCE_LABEL, NAMESPACE_LABEL, StateLocation};
use super::resources::Path;
use super::watch::Watch;
use crate::model::{Name, RELEASED_LABEL, Scope, Settings, SourceKind};
use crate::protocol::{Input, Object, Resource, WatchEvent, WatchId};

/// The namespaced resources that lull watches.
pub fn resources(settings: &Settings) -> Vec<Resource> {
    let Scope { sources, workloads, .. } = &settings.scope;
    let mounts = sources.contains(&SourceKind::SecretProviderClass).then_some(Resource::Mounts);
    let restarted = workloads.iter().copied().map(Resource::Workload).chain([Resource::DetachedPods]);
    let restarted = restarted.filter(|_| !settings.webhook_only);
    let statuses = settings.publishes().then_some(Resource::Statuses);
    sources.iter().copied().map(Resource::Source).chain(mounts).chain(restarted).chain(statuses).collect()
}

/// A watch's collection, with its label and field selectors.
fn path(scope: &Scope, location: &StateLocation, id: &WatchId) -> Path {
    let own = format!("{INSTANCE_LABEL}={},{NAMESPACE_LABEL}={}", location.instance, location.namespace);
    let labels = match id.resource {
        Resource::Source(SourceKind::SecretProviderClass) => None,
        Resource::Source(_) | Resource::Mounts => scope.source_selector.as_deref(),
        Resource::Namespaces => scope.namespace_selector.as_deref(),
        Resource::DetachedPods => Some(RELEASED_LABEL),
        Resource::Statuses => Some(own.as_str()),
        _ => None,
    };
    let field = if id.resource == Resource::Namespaces { "metadata.name" } else { "metadata.namespace" };
    let ignored = scope.ignored_namespaces.iter().filter(|_| id.namespace.is_none());
    let mut fields: Vec<_> = ignored.map(|namespace| format!("{field}!={namespace}")).collect();
    if id.resource == Resource::Source(SourceKind::Secret) {
        fields.push("type!=helm.sh/release.v1".into());
    }
    let path = Path::of(id.resource, id.namespace.as_deref()).with_some("labelSelector", labels);
    if fields.is_empty() { path } else { path.with("fieldSelector", &fields.join(",")) }
}

struct Supervisor {
    api: Api,
    decoder: Decoder,
    location: StateLocation,
    sink: mpsc::Sender<Input>,
    /// Dropping a set ends its watches.
    running: BTreeMap<Option<Name>, JoinSet<()>>,
}

/// Runs every watch until it is dropped.
pub async fn watch(api: Api, decoder: Decoder, location: StateLocation, sink: mpsc::Sender<Input>) {
    let settings = decoder.settings.clone();
    let scope = &settings.scope;
    let mut supervisor = Supervisor { api, decoder, location, sink, running: BTreeMap::new() };
    let (namespace_sink, mut namespace_events) = mpsc::channel(16);
    let namespaces = WatchId { resource: Resource::Namespaces, namespace: None };
    let selects = scope.namespace_selector.is_some();
    let mut own = JoinSet::new();
    if scope.is_global() && (selects || !settings.webhook_only) {
        supervisor.emit(&namespaces, WatchEvent::Added).await;
        own.spawn(supervisor.watch(namespaces, namespace_sink.clone()).run());
    }
    match &scope.namespaces[..] {
        [] if selects => {}
        [] => supervisor.start(vec![None]).await,
        listed => supervisor.start(listed.iter().map(|name| Some(name.as_str().into())).collect()).await,
    }
    let mut listed = BTreeSet::new();
    while let Some(input) = namespace_events.recv().await {
        if let (Input::Watch(_, event), true) = (&input, selects) {
            supervisor.select(event, &mut listed).await;
        }
        let _ = supervisor.sink.send(input).await;
    }
}

impl Supervisor {
    async fn emit(&self, id: &WatchId, event: WatchEvent) {
        let _ = self.sink.send(Input::Watch(id.clone(), event)).await;
    }

    fn watch_ids(&self, namespace: &Option<Name>) -> Vec<WatchId> {
        let id = |resource| WatchId { resource, namespace: namespace.clone() };
        resources(&self.decoder.settings).into_iter().map(id).collect()
    }

    fn watch(&self, id: WatchId, sink: mpsc::Sender<Input>) -> Watch {
        let path = path(&self.decoder.settings.scope, &self.location, &id);
        Watch { api: self.api.clone(), decoder: self.decoder.clone(), id, path, sink }
    }

    async fn start(&mut self, mut namespaces: Vec<Option<Name>>) {
        namespaces.retain(|namespace| !self.running.contains_key(namespace));
        let watch_ids: Vec<_> = namespaces.iter().flat_map(|namespace| self.watch_ids(namespace)).collect();
        // All are announced before any lists, so that the first to finish is not taken for the last.
        for id in &watch_ids {
            self.emit(id, WatchEvent::Added).await;
        }
        for id in watch_ids {
            let watch = self.watch(id.clone(), self.sink.clone());
            self.running.entry(id.namespace).or_default().spawn(watch.run());
        }
    }

    async fn stop(&mut self, namespace: Option<Name>) {
        let Some(mut watches) = self.running.remove(&namespace) else { return };
        watches.shutdown().await;
        tracing::info!(namespace = namespace.as_deref(), "a namespace has left the scope");
        for id in self.watch_ids(&namespace) {
            self.emit(&id, WatchEvent::Removed).await;
        }
    }

    /// Follows the selected namespaces. `listed` holds those of the list under way.
    async fn select(&mut self, event: &WatchEvent, listed: &mut BTreeSet<Option<Name>>) {
        match event {
            WatchEvent::Listing => listed.clear(),
            WatchEvent::Listed(Object::Namespace(name, _)) => drop(listed.insert(Some(name.clone()))),
            WatchEvent::Applied(Object::Namespace(name, _)) => self.start(vec![Some(name.clone())]).await,
            WatchEvent::Deleted { name, .. } => self.stop(Some(name.clone())).await,
            WatchEvent::Synced => {
                let running: BTreeSet<_> = self.running.keys().cloned().collect();
                for namespace in &running - listed {
                    self.stop(namespace).await;
                }
                self.start(std::mem::take(listed).into_iter().collect()).await;
            }
            _ => {}
        }
    }
}
