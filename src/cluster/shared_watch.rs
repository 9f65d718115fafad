//! One resource's watch on all namespaces, on behalf of the selected ones. [`Members`] says what each of them is shown.

use std::collections::BTreeSet;
use std::sync::Arc;

use tokio::sync::{Mutex, Notify, mpsc};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout_at};

use super::api::{Api, Error};
use super::decode::Decoder;
use super::members::{Members, Shown};
use super::resources::Path;
use super::watch::{Place, Progress, Sink, Watch, delays};
use crate::model::{Name, Time};
use crate::protocol::{Input, Resource, WatchEvent, WatchId};

/// How many namespaces are tried, to tell rights in single namespaces from no rights at all.
const PROBED: usize = 8;

/// Makes watches.
#[derive(Clone)]
pub struct Watches {
    pub api: Api,
    pub decoder: Decoder,
    pub path: Arc<dyn Fn(&WatchId) -> Path + Send + Sync>,
}

impl Watches {
    pub fn make<S>(&self, id: WatchId, sink: S) -> Watch<S> {
        Watch { api: self.api.clone(), decoder: self.decoder.clone(), path: (self.path)(&id), id, sink }
    }

    /// Asks for the least that a list can give.
    async fn probe(&self, resource: Resource, namespace: Option<Name>) -> Result<(), Error> {
        let path = Path::of(resource, namespace.as_deref()).with("limit", "1");
        self.api.page(&path, true).await.map(drop)
    }
}

struct Hub {
    resource: Resource,
    members: Mutex<Members>,
    /// A member may need a list of its own.
    newcomers: Notify,
    sink: mpsc::Sender<Input>,
}

impl Hub {
    /// The lock is held until all is sent, so that the controller sees events in the order of the steps.
    async fn step(&self, step: impl FnOnce(&mut Members) -> Shown) {
        let mut members = self.members.lock().await;
        for (namespace, event) in step(&mut members) {
            let id = WatchId { resource: self.resource, namespace: Some(namespace) };
            let _ = self.sink.send(Input::Watch(id, event)).await;
        }
    }

    /// Lists the newcomers one at a time, so that any number of them needs one connection.
    async fn list_newcomers(&self, watches: &Watches) {
        let (mut failed, mut retry_at, mut delays_left) = (BTreeSet::new(), Instant::now(), delays());
        loop {
            if failed.is_empty() {
                delays_left = delays();
                self.newcomers.notified().await;
            } else if timeout_at(retry_at, self.newcomers.notified()).await.is_err() {
                failed.clear();
            }
            let unlisted = self.members.lock().await.unlisted();
            for namespace in unlisted {
                if failed.contains(&namespace) || !self.members.lock().await.begin_join(&namespace) {
                    continue;
                }
                let id = WatchId { resource: self.resource, namespace: Some(namespace.clone()) };
                let (list, mut progress) = (watches.make(id, Own(self)), Progress::default());
                if let Err(error) = list.list_once(&mut progress).await {
                    list.fail(&error, &progress).await;
                    let pause = if failed.is_empty() { delays_left.next() } else { None };
                    retry_at =
                        retry_at.max(Instant::now() + pause.max(error.retry_after()).unwrap_or_default());
                    failed.insert(namespace);
                }
            }
        }
    }

    /// Whether lull may list the resource only in single namespaces. An API server that is starting refuses both.
    async fn is_confined(&self, watches: &Watches) -> bool {
        for pause in delays() {
            let has_kind = watches.api.has(self.resource).await.unwrap_or(false);
            match if has_kind { Some(watches.probe(self.resource, None).await) } else { None } {
                Some(Ok(())) => break,
                Some(Err(error)) if error.code() == Some(403) => {
                    let some = Vec::from_iter(self.members.lock().await.names().take(PROBED).cloned());
                    for namespace in some {
                        if watches.probe(self.resource, Some(namespace)).await.is_ok() {
                            // The rights may have come between the two requests.
                            let again = watches.probe(self.resource, None).await;
                            if again.is_err_and(|error| error.code() == Some(403)) {
                                return true;
                            }
                            break;
                        }
                    }
                }
                _ => {}
            }
            sleep(pause).await;
        }
        false
    }
}

/// The sink of the watch on all namespaces.
struct All(Arc<Hub>);

impl Sink for All {
    const SELECTS: bool = true;

    async fn wants(&self, namespace: &str) -> bool {
        self.0.members.lock().await.wants(namespace)
    }

    async fn take(&self, _: &WatchId, event: WatchEvent, place: Place<'_>) {
        let is_whole = matches!(event, WatchEvent::Synced);
        self.0.step(|members| members.on_shared(event, place)).await;
        if is_whole {
            self.0.newcomers.notify_one();
        }
    }
}

/// The sink of one newcomer's list.
struct Own<'a>(&'a Hub);

impl Sink for Own<'_> {
    async fn take(&self, id: &WatchId, event: WatchEvent, place: Place<'_>) {
        if let Some(namespace) = &id.namespace {
            self.0.step(|members| members.on_own(namespace, event, place.version)).await;
        }
    }
}

/// Dropping it ends the watch.
pub struct SharedWatch {
    hub: Arc<Hub>,
    tasks: JoinSet<()>,
}

impl SharedWatch {
    /// `refusals` is told if lull's rights allow no watch on all namespaces.
    pub fn start(
        watches: &Watches,
        resource: Resource,
        namespaces: Vec<Name>,
        sink: &mpsc::Sender<Input>,
        refusals: &mpsc::Sender<Resource>,
    ) -> Self {
        let members = Mutex::new(Members::new(namespaces));
        let hub = Arc::new(Hub { resource, members, newcomers: Notify::new(), sink: sink.clone() });
        let mut tasks = JoinSet::new();
        tasks.spawn(watches.make(WatchId { resource, namespace: None }, All(hub.clone())).run());
        let (own, watches, refusals) = (hub.clone(), watches.clone(), refusals.clone());
        tasks.spawn(async move {
            let check_rights = async {
                if own.is_confined(&watches).await {
                    let _ = refusals.send(resource).await;
                }
            };
            tokio::join!(own.list_newcomers(&watches), check_rights);
        });
        Self { hub, tasks }
    }

    pub async fn enter(&self, namespaces: Vec<Name>) {
        self.hub.step(|members| members.enter(namespaces)).await;
        self.hub.newcomers.notify_one();
    }

    /// Nothing of the namespace is shown after this. Returns how many members are left.
    pub async fn leave(&self, namespace: &str) -> usize {
        let mut members = self.hub.members.lock().await;
        members.leave(namespace);
        members.names().len()
    }

    /// Ends the watch, and returns its members, each of which is then behind.
    pub async fn end(mut self, now: Time) -> Vec<Name> {
        self.tasks.shutdown().await;
        self.hub.step(|members| members.on_shared(WatchEvent::Behind(now), Place::default())).await;
        self.hub.members.lock().await.names().cloned().collect()
    }
}
