//! Starts the watches that the scope asks for, and no others. With a namespace selector they come and go with the
//! namespaces. A few namespaces get watches of their own, so that nothing is read from any other; more share one
//! watch for each resource.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::mpsc;
use tokio::task::JoinSet;

use super::api::Api;
use super::decode::Decoder;
use super::location::{INSTANCE_LABEL, NAMESPACE_LABEL, StateLocation};
use super::resources::Path;
use super::shared_watch::{SharedWatch, Watches};
use crate::model::{Name, RELEASED_LABEL, Scope, Settings, SourceKind};
use crate::protocol::{Input, Object, Resource, WatchEvent, WatchId};

/// Up to this many selected namespaces get watches of their own. Each watch is a connection, with its buffers.
const MOST_UNSHARED: usize = 16;
/// Up to this many watches are reported one by one.
const MOST_REPORTED: usize = 1000;

/// Each watch with how long it has been behind or, of very many, each resource with its worst.
pub fn summary(watches: Vec<(WatchId, Option<Duration>)>) -> Vec<(WatchId, Option<Duration>)> {
    if watches.len() <= MOST_REPORTED {
        return watches;
    }
    let mut worst = BTreeMap::new();
    for (WatchId { resource, .. }, lag) in watches {
        let known = worst.entry(WatchId { resource, namespace: None }).or_default();
        *known = lag.max(*known);
    }
    worst.into_iter().collect()
}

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
    watches: Watches,
    resources: Vec<Resource>,
    sink: mpsc::Sender<Input>,
    /// The namespaces in scope, each with the watches that it has to itself. Dropping a set ends them.
    running: BTreeMap<Option<Name>, JoinSet<()>>,
    shared: BTreeMap<Resource, SharedWatch>,
    /// The resources that lull may list only namespace by namespace, and where a shared watch says so.
    confined: BTreeSet<Resource>,
    refusals: mpsc::Sender<Resource>,
}

/// Runs every watch until it is dropped.
pub async fn watch(api: Api, decoder: Decoder, location: StateLocation, sink: mpsc::Sender<Input>) {
    let (settings, for_paths) = (decoder.settings.clone(), decoder.settings.clone());
    let scope = &settings.scope;
    let watches = Watches { api, decoder, path: Arc::new(move |id| path(&for_paths.scope, &location, id)) };
    let (running, shared, confined) = Default::default();
    let (refusals, mut refused) = mpsc::channel(1);
    let mut supervisor =
        Supervisor { watches, resources: resources(&settings), sink, running, shared, confined, refusals };
    let (namespace_sink, mut namespace_events) = mpsc::channel(16);
    let namespaces = WatchId { resource: Resource::Namespaces, namespace: None };
    let selects = scope.namespace_selector.is_some();
    let mut own = JoinSet::new();
    if scope.is_global() && (selects || !settings.webhook_only) {
        supervisor.emit(namespaces.clone(), WatchEvent::Added).await;
        own.spawn(supervisor.watches.make(namespaces, namespace_sink.clone()).run());
    }
    match &scope.namespaces[..] {
        [] if selects => {}
        [] => supervisor.start(vec![None]).await,
        listed => supervisor.start(listed.iter().map(|name| Some(name.as_str().into())).collect()).await,
    }
    let mut listed = BTreeSet::new();
    loop {
        tokio::select! {
            Some(resource) = refused.recv() => supervisor.confine(resource).await,
            Some(input) = namespace_events.recv() => {
                if let (Input::Watch(_, event), true) = (&input, selects) {
                    supervisor.select(event, &mut listed).await;
                }
                let _ = supervisor.sink.send(input).await;
            }
        }
    }
}

impl Supervisor {
    async fn emit(&self, id: WatchId, event: WatchEvent) {
        let _ = self.sink.send(Input::Watch(id, event)).await;
    }

    async fn emit_for_each_resource(&self, namespace: &Option<Name>, event: WatchEvent) {
        for &resource in &self.resources {
            self.emit(WatchId { resource, namespace: namespace.clone() }, event.clone()).await;
        }
    }

    fn start_unshared(&mut self, resource: Resource, namespace: Option<Name>) {
        let watch = self.watches.make(WatchId { resource, namespace: namespace.clone() }, self.sink.clone());
        self.running.entry(namespace).or_default().spawn(watch.run());
    }

    /// A namespace keeps the watches that it starts with, so no change of the selection interrupts another.
    async fn start(&mut self, mut namespaces: Vec<Option<Name>>) {
        namespaces.retain(|namespace| !self.running.contains_key(namespace));
        if namespaces.is_empty() {
            return;
        }
        // All are announced before any lists, so that the first to finish is not taken for the last.
        for namespace in &namespaces {
            self.emit_for_each_resource(namespace, WatchEvent::Added).await;
            self.running.entry(namespace.clone()).or_default();
        }
        let scope = &self.watches.decoder.settings.scope;
        let shares = scope.namespaces.is_empty() && self.running.len() > MOST_UNSHARED;
        if shares && self.shared.is_empty() && self.confined.is_empty() {
            tracing::info!(
                "more than {MOST_UNSHARED} namespaces are selected, so lull watches all namespaces, and drops what comes from the others"
            );
        }
        for resource in self.resources.clone() {
            let names = namespaces.iter().flatten().cloned().collect();
            if let Some(shared) = self.shared.get(&resource) {
                shared.enter(names).await;
            } else if shares && !self.confined.contains(&resource) {
                let shared = SharedWatch::start(&self.watches, resource, names, &self.sink, &self.refusals);
                self.shared.insert(resource, shared);
            } else {
                namespaces.iter().for_each(|namespace| self.start_unshared(resource, namespace.clone()));
            }
        }
    }

    async fn stop(&mut self, namespace: Option<Name>) {
        let Some(mut watches) = self.running.remove(&namespace) else { return };
        watches.shutdown().await;
        for resource in self.resources.clone() {
            if let Some((shared, name)) = self.shared.get(&resource).zip(namespace.as_ref())
                && shared.leave(name).await == 0
            {
                self.shared.remove(&resource);
            }
        }
        tracing::info!(namespace = namespace.as_deref(), "a namespace has left the scope");
        self.emit_for_each_resource(&namespace, WatchEvent::Removed).await;
    }

    /// Gives each namespace of a shared watch one of its own.
    async fn confine(&mut self, resource: Resource) {
        tracing::warn!(
            %resource,
            "lull may not list these in all namespaces, so it opens a connection for each selected one; a ClusterRole would spare it that"
        );
        self.confined.insert(resource);
        let Some(shared) = self.shared.remove(&resource) else { return };
        for namespace in shared.end(self.watches.api.now()).await {
            self.start_unshared(resource, Some(namespace));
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

#[test]
fn of_very_many_watches_each_resource_is_reported_with_its_worst_lag() {
    let id = |resource, namespace: Option<usize>| WatchId {
        resource,
        namespace: namespace.map(|it| it.to_string().into()),
    };
    let (secrets, pods) = (Resource::Source(SourceKind::Secret), Resource::DetachedPods);
    let lag = |number: usize| (number < 3).then(|| Duration::from_secs(number as u64));
    let watches = |count| {
        Vec::from_iter(
            (0..count).flat_map(|it| [(id(secrets, Some(it)), lag(it)), (id(pods, Some(it)), None)]),
        )
    };
    assert_eq!(summary(watches(500)), watches(500));
    assert_eq!(summary(watches(501)), [(id(secrets, None), lag(2)), (id(pods, None), None)]);
}
