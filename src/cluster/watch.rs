//! One supervised watch. kube's watcher does the paging and resuming; this adds what it lacks: deadlines, a backoff
//! that grows, a new list after any failure, and knowing up to when the watch was current.

use std::{
    borrow::Cow,
    pin::pin,
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use futures::StreamExt;
use kube::{
    Client,
    api::ObjectMeta,
    client::Body,
    core::DynamicResourceScope,
    runtime::watcher::{self, Event},
};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use tokio::{
    sync::mpsc,
    time::{Instant, sleep, timeout},
};

use super::{
    api::{Api, DISCOVERY_INTERVAL, Error, Terms},
    connect,
    decode::Decoder,
    outage::backoff,
    paging::{self, Pager},
    resources::{self, Path},
};
use crate::{
    model::time::Time,
    protocol::{Input, WatchEvent, WatchId},
};

/// The server ends each watch after this long. kube reconnects after five more seconds of silence, and that has ten
/// to succeed, so a dead connection is noticed in about a minute.
const WATCH_SECONDS: u32 = 45;
const OPEN: Terms = Terms { deadline: Duration::from_secs(10), urgent: true };
const LIST_PAGE: Terms = Terms { deadline: Duration::from_secs(30), urgent: false };
/// The longest that a list may go without delivering an object.
const LIST_STALL: Duration = Duration::from_secs(60);
/// A watch that has lasted this long was healthy, and its failure starts the backoff afresh.
const HEALTHY: Duration = Duration::from_secs(10);

/// An object as text. It always decodes, so one odd object cannot fail a list, and kube never logs a body.
#[derive(Clone)]
struct Raw {
    meta: ObjectMeta,
    json: Box<RawValue>,
}

impl<'de> Deserialize<'de> for Raw {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize, Default)]
        #[serde(default, rename_all = "camelCase")]
        struct Identity {
            name: Option<String>,
            namespace: Option<String>,
            resource_version: Option<String>,
        }
        #[derive(Deserialize, Default)]
        struct Any {
            metadata: Identity,
        }
        let json = Box::<RawValue>::deserialize(deserializer)?;
        let Identity { name, namespace, resource_version } =
            serde_json::from_str::<Any>(json.get()).unwrap_or_default().metadata;
        Ok(Self { meta: ObjectMeta { name, namespace, resource_version, ..ObjectMeta::default() }, json })
    }
}

impl std::fmt::Debug for Raw {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Raw").field("name", &self.meta.name).finish_non_exhaustive()
    }
}

/// kube asks a type only for its path and its metadata.
impl kube::Resource for Raw {
    type DynamicType = Path;
    type Scope = DynamicResourceScope;

    fn kind(_: &Path) -> Cow<'_, str> {
        "".into()
    }
    fn group(_: &Path) -> Cow<'_, str> {
        "".into()
    }
    fn version(_: &Path) -> Cow<'_, str> {
        "".into()
    }
    fn plural(_: &Path) -> Cow<'_, str> {
        "".into()
    }
    fn url_path(path: &Path, _: Option<&str>) -> String {
        path.as_str().into()
    }
    fn meta(&self) -> &ObjectMeta {
        &self.meta
    }
    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.meta
    }
}

/// What the watcher's requests show and the watcher itself does not.
#[derive(Default)]
struct Trace {
    /// When the stream that is open now was opened.
    opened: Option<Instant>,
    /// The last time at which nothing can have been missed.
    current_at: Time,
    healthy: bool,
    refusal: Option<Error>,
    pager: Pager,
}

#[derive(Clone, Default)]
struct Tap(Arc<Mutex<Trace>>);

impl Tap {
    fn with<T>(&self, change: impl FnOnce(&mut Trace) -> T) -> T {
        change(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// Notes that the open stream has ended. Returns how long it lasted.
    fn ended(&self, cleanly: bool, now: Time) -> Option<Duration> {
        self.with(|trace| {
            let lasted = trace.opened.take()?.elapsed();
            // Only the server ends a stream on time. kube does not tell any other end from a broken connection, which
            // may have been dead since its last event.
            let on_time = u64::from(WATCH_SECONDS) - 1..u64::from(WATCH_SECONDS) + 4;
            if cleanly && on_time.contains(&lasted.as_secs()) {
                trace.current_at = now;
            }
            trace.healthy |= lasted >= HEALTHY;
            Some(lasted)
        })
    }

    async fn send(self, api: Api, mut request: http::Request<Body>) -> Result<http::Response<Body>, Error> {
        let is_watch = request.uri().query().is_some_and(|query| query.contains("watch=true"));
        // kube reopens a closed watch at once, however often it is closed.
        if let Some(lasted) = self.ended(true, api.now()).filter(|_| is_watch) {
            sleep(Duration::from_secs(1).saturating_sub(lasted)).await;
        }
        if !is_watch {
            *request.uri_mut() = self.with(|trace| trace.pager.resize(request.uri()));
        }
        let result = api.send(request, if is_watch { OPEN } else { LIST_PAGE }).await;
        self.with(|trace| {
            trace.opened = (is_watch && result.is_ok()).then(Instant::now);
            trace.refusal = result.as_ref().err().cloned();
        });
        result
    }
}

/// What to watch, and where its events go.
pub struct Watch {
    pub api: Api,
    pub decoder: Decoder,
    pub id: WatchId,
    pub labels: Option<String>,
    pub fields: Option<String>,
    pub sink: mpsc::Sender<Input>,
}

impl Watch {
    /// Runs until the sink is closed.
    pub async fn run(self) {
        let delays = || backoff(Duration::from_millis(500), Duration::from_secs(30));
        let (mut delays_left, mut failing) = (delays(), false);
        while !self.sink.is_closed() {
            let tap = Tap::default();
            let Err(error) = tokio::select! {
                result = self.follow(&tap, &mut failing) => result,
                () = self.api.restored() => Err(Error::Unreachable("the cluster's store has been restored".into())),
            };
            let (current_at, healthy) = tap.with(|trace| (trace.current_at, trace.healthy));
            self.emit(WatchEvent::Behind(current_at)).await;
            if healthy {
                delays_left = delays();
            }
            match &error {
                Error::Withheld(_) => {}
                Error::Status { code: 410, .. } => {
                    tracing::info!(watch = %self.id, "the watch has expired, so lull lists again")
                }
                Error::Status { code: 403, .. } => {
                    tracing::error!(watch = %self.id, %error, "forbidden; grant lull list and watch there, or narrow its scope");
                }
                _ => tracing::warn!(watch = %self.id, %error, "the watch has failed; lull will list again"),
            }
            failing = true;
            if !matches!(error, Error::Withheld(_)) {
                sleep(delays_left.next().max(error.retry_after()).unwrap_or_default()).await;
            }
            self.api.reachable().await;
        }
    }

    async fn emit(&self, event: WatchEvent) {
        let _ = self.sink.send(Input::Watch(self.id.clone(), event)).await;
    }

    /// Lists, then follows the watch until something fails.
    async fn follow(&self, tap: &Tap, failing: &mut bool) -> Result<std::convert::Infallible, Error> {
        let resource = self.id.resource;
        self.await_kind(tap).await?;
        let (api, requests) = (self.api.clone(), tap.clone());
        let client =
            Client::new(tower::service_fn(move |request| requests.clone().send(api.clone(), request)), "");
        let config = watcher::Config {
            label_selector: self.labels.clone(),
            field_selector: self.fields.clone(),
            timeout: Some(WATCH_SECONDS),
            page_size: Some(paging::MOST),
            ..watcher::Config::default()
        };
        let objects = kube::Api::<Raw>::all_with(client, &Path::of(resource, self.id.namespace.as_deref()));
        let mut events = pin!(watcher::watcher(objects, config));
        let mut listing = true;
        loop {
            let stalled = |_| Error::Unreachable("the list has stalled".into());
            let next = if listing {
                timeout(LIST_STALL, events.next()).await.map_err(stalled)?
            } else {
                events.next().await
            };
            let event = match next {
                Some(Ok(event)) => event,
                Some(Err(error)) => return Err(self.explain(error, tap)),
                None => return Err(Error::Unreachable("the watch has ended".into())),
            };
            let now = self.api.now();
            // A list shows the moment at which it began.
            if matches!(event, Event::Init | Event::Apply(_) | Event::Delete(_)) {
                tap.with(|trace| (trace.current_at, trace.healthy) = (now, trace.healthy || !listing));
            }
            let event = match event {
                Event::Init => Some(WatchEvent::Listing),
                Event::InitApply(raw) => {
                    tap.with(|trace| trace.pager.saw(raw.json.get().len()));
                    self.decode(&raw, now).map(WatchEvent::Listed)
                }
                Event::InitDone => {
                    listing = false;
                    if std::mem::take(failing) {
                        tracing::info!(watch = %self.id, "the watch is current again");
                    }
                    Some(WatchEvent::Synced)
                }
                Event::Apply(raw) => self.decode(&raw, now).map(WatchEvent::Applied),
                Event::Delete(Raw { meta, .. }) => Some(WatchEvent::Deleted {
                    namespace: meta.namespace.unwrap_or_default().into(),
                    name: meta.name.unwrap_or_default().into(),
                    version: meta.resource_version.and_then(|version| version.parse().ok()),
                }),
            };
            if let Some(event) = event {
                self.emit(event).await;
            }
        }
    }

    /// Waits until the cluster has an optional kind. Until then the watch is current, and empty.
    async fn await_kind(&self, tap: &Tap) -> Result<(), Error> {
        let resource = self.id.resource;
        let mut absent = false;
        while resources::is_optional(resource)
            && !self.api.serves(resources::api_version(resource), &resource.to_string()).await?
        {
            tap.with(|trace| (trace.current_at, trace.healthy) = (self.api.now(), true));
            if !std::mem::replace(&mut absent, true) {
                tracing::debug!(watch = %self.id, "the cluster does not have this kind; lull will notice if it comes");
                self.emit(WatchEvent::Listing).await;
                self.emit(WatchEvent::Synced).await;
            }
            sleep(DISCOVERY_INTERVAL).await;
        }
        if absent {
            tracing::info!(watch = %self.id, "the cluster now has this kind");
        }
        Ok(())
    }

    fn decode(&self, raw: &Raw, now: Time) -> Option<crate::protocol::Object> {
        self.decoder.object(self.id.resource, raw.json.get(), now).unwrap_or_else(|error| {
            let (namespace, name) = (raw.meta.namespace.as_deref(), raw.meta.name.as_deref());
            tracing::warn!(watch = %self.id, namespace, name, %error, "one object cannot be read, and is left out");
            None
        })
    }

    fn explain(&self, error: watcher::Error, tap: &Tap) -> Error {
        tap.ended(false, self.api.now());
        if let Some(refusal) = tap.with(|trace| trace.refusal.take()) {
            return refusal;
        }
        match error {
            watcher::Error::WatchError(status) => {
                let retry_after = status
                    .details
                    .map(|details| Duration::from_secs(details.retry_after_seconds.min(300).into()));
                Error::Status {
                    code: status.code,
                    reason: status.reason,
                    message: status.message,
                    retry_after,
                }
            }
            // Their messages could quote the body.
            watcher::Error::InitialListFailed(kube::Error::SerdeError(error))
            | watcher::Error::WatchFailed(kube::Error::SerdeError(error)) => error.into(),
            watcher::Error::WatchFailed(kube::Error::Api(_)) => {
                Error::Undecodable("a watch event is not one".into())
            }
            other => Error::Unreachable(connect::describe(&other)),
        }
    }
}
