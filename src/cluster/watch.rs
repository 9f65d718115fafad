//! One watch: it lists, follows the changes from that list's version on, and lists again after any failure. It keeps
//! track of the time up to which it can have missed nothing.

use std::convert::Infallible;
use std::io;
use std::ops::Range;
use std::time::Duration;

use backon::ExponentialBackoff;
use futures::{AsyncBufReadExt, StreamExt, TryStreamExt};
use http::{Request, StatusCode};
use http_body_util::BodyExt;
use kube::client::Body;
use serde::de::IgnoredAny;
use serde_json::Value;
use serde_json::value::RawValue;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep, timeout};

use super::api::{Api, DISCOVERY_INTERVAL, Error, Terms};
use super::connect;
use super::decode::{Decoder, Identity};
use super::outage::backoff;
use super::paging;
use super::resources::Path;
use crate::model::Time;
use crate::protocol::{Input, Object, Resource, WatchEvent, WatchId};

/// The server ends each stream after this long. lull reconnects after five more seconds of silence, and that has ten
/// to succeed, so a dead connection is noticed in about a minute.
const WATCH_SECONDS: u64 = 45;
const SILENCE: Duration = Duration::from_secs(WATCH_SECONDS + 5);
pub(super) const OPEN: Terms = Terms { deadline: Duration::from_secs(10), urgent: true };
const LIST_PAGE: Terms = Terms { deadline: Duration::from_secs(30), urgent: false };
/// A stream that has lasted this long was healthy.
const HEALTHY: Duration = Duration::from_secs(10);

/// One line of a stream.
#[derive(serde::Deserialize)]
pub(super) struct Event<'a> {
    pub r#type: &'a str,
    #[serde(borrow)]
    pub object: &'a RawValue,
}

/// How far one list and its streams got.
#[derive(Default)]
pub struct Progress {
    /// The last time at which nothing can have been missed.
    current_at: Time,
    /// The watch has worked, so its failure starts the backoff afresh.
    healthy: bool,
    /// The resourceVersion from which the next stream starts.
    version: String,
    /// The objects of the page that is under way, or of the one at which the list before this one failed.
    page: Range<usize>,
}

/// Where an event stands among those of a watch on all namespaces.
#[derive(Clone, Copy, Default)]
pub struct Place<'a> {
    /// That of the event's object. In a list it is given only to a sink that [selects](Sink::SELECTS).
    pub namespace: &'a str,
    /// The resourceVersion of a change, or at the end of a list that of the list.
    pub version: Option<u64>,
}

/// Where a watch's events go.
pub trait Sink: Sync {
    /// It has no use for some namespaces.
    const SELECTS: bool = false;

    /// Whether an object of this namespace is worth decoding.
    fn wants(&self, _namespace: &str) -> impl Future<Output = bool> + Send {
        std::future::ready(true)
    }

    fn take(&self, id: &WatchId, event: WatchEvent, place: Place<'_>) -> impl Future<Output = ()> + Send;
}

impl Sink for mpsc::Sender<Input> {
    async fn take(&self, id: &WatchId, event: WatchEvent, _: Place<'_>) {
        let _ = self.send(Input::Watch(id.clone(), event)).await;
    }
}

/// The pauses between lists that fail.
pub fn delays() -> ExponentialBackoff {
    backoff(Duration::from_millis(500), Duration::from_secs(30))
}

/// What to watch, and where its events go.
pub struct Watch<S> {
    pub api: Api,
    pub decoder: Decoder,
    pub id: WatchId,
    /// The collection, with its selectors.
    pub path: Path,
    pub sink: S,
}

impl<S: Sink> Watch<S> {
    /// Runs until it is dropped.
    pub async fn run(self) {
        let (mut delays_left, mut has_failed, mut page) = (delays(), false, 0..0);
        loop {
            let mut progress = Progress { page, ..Progress::default() };
            let Err(error) = tokio::select! {
                result = self.follow(&mut progress, has_failed) => result,
                () = self.api.restored() => Err(Error::Unreachable("the cluster's store has been restored".into())),
            };
            has_failed = true;
            self.fail(&error, &progress).await;
            if progress.healthy {
                delays_left = delays();
            }
            if !matches!(error, Error::Withheld(_)) {
                sleep(delays_left.next().max(error.retry_after()).unwrap_or_default()).await;
            }
            self.api.reachable().await;
            page = progress.page;
        }
    }

    /// Tells the sink and the log of a failure.
    pub async fn fail(&self, error: &Error, progress: &Progress) {
        self.emit(WatchEvent::Behind(progress.current_at)).await;
        let watch = &self.id;
        match error.code() {
            _ if matches!(error, Error::Withheld(_)) => {}
            Some(410) => tracing::info!(%watch, "the watch has expired, so lull lists again"),
            Some(403) => {
                tracing::error!(%watch, %error, "forbidden; grant lull list and watch there, or narrow its scope")
            }
            _ => tracing::warn!(%watch, %error, "the watch has failed; lull will list again"),
        }
    }

    async fn emit(&self, event: WatchEvent) {
        self.sink.take(&self.id, event, Place::default()).await;
    }

    /// Lists, then reads one stream after another until something fails.
    async fn follow(&self, progress: &mut Progress, has_failed: bool) -> Result<Infallible, Error> {
        self.await_kind(progress).await?;
        self.list(progress).await?;
        if has_failed {
            tracing::info!(watch = %self.id, "the watch is current again");
        }
        let path = self.path.with("watch", "true").with("allowWatchBookmarks", "true");
        let path = path.with("timeoutSeconds", &WATCH_SECONDS.to_string());
        loop {
            let request = Request::get(path.with("resourceVersion", &progress.version).as_str());
            let body = self.api.send(request.body(Body::empty()), OPEN).await?.into_body();
            let opened = Instant::now();
            let result = self.read(body, progress).await;
            let lasted = opened.elapsed();
            progress.healthy |= lasted >= HEALTHY;
            result?;
            // Only the server ends a stream on time. After any other end, the connection may have been dead since its
            // last event.
            if (WATCH_SECONDS - 1..WATCH_SECONDS + 4).contains(&lasted.as_secs()) {
                progress.current_at = self.api.now();
            }
            // A proxy that closes every stream at once must not cause a flood of requests.
            sleep(Duration::from_secs(1).saturating_sub(lasted)).await;
        }
    }

    /// Waits until the cluster has an optional kind. Until then the watch is current, and empty.
    async fn await_kind(&self, progress: &mut Progress) -> Result<(), Error> {
        let mut absent = false;
        while !self.api.has(self.id.resource).await? {
            (progress.current_at, progress.healthy) = (self.api.now(), true);
            if !std::mem::replace(&mut absent, true) {
                tracing::debug!(watch = %self.id, "the cluster does not have this kind; lull will notice if it comes");
                self.list_absent_kind().await;
            }
            sleep(DISCOVERY_INTERVAL).await;
        }
        if absent {
            tracing::info!(watch = %self.id, "the cluster now has this kind");
        }
        Ok(())
    }

    /// Lists, and follows nothing. A kind that the cluster lacks has no objects.
    pub async fn list_once(&self, progress: &mut Progress) -> Result<(), Error> {
        if self.api.has(self.id.resource).await? {
            return self.list(progress).await;
        }
        self.list_absent_kind().await;
        Ok(())
    }

    async fn list_absent_kind(&self) {
        // An empty list of statuses would have lull create them.
        if self.id.resource != Resource::Statuses {
            self.emit(WatchEvent::Listing).await;
            self.emit(WatchEvent::Synced).await;
        }
    }

    async fn list(&self, progress: &mut Progress) -> Result<(), Error> {
        // All pages of a list show the moment at which it began.
        progress.current_at = self.api.now();
        self.emit(WatchEvent::Listing).await;
        let (mut listed, mut next) = (0, Some(self.path.with("limit", &paging::FIRST.to_string())));
        let failed = progress.page.clone();
        while let Some(request) = next {
            let (mut page, mut objects, mut bytes) =
                (self.api.on(LIST_PAGE).page(&request, false).await?, 0, 0);
            while let Some(json) = page.next().await? {
                (objects, bytes) = (objects + 1, bytes + json.len());
                // An object that cannot even be placed may be anyone's, so the list would not be whole without it.
                let namespace = if S::SELECTS { Identity::of(json)?.namespace } else { String::new() };
                self.deliver(json, WatchEvent::Listed, Place { namespace: &namespace, version: None })
                    .await?;
            }
            listed += objects;
            let metadata = page.finish()?;
            let limit = paging::around(&failed, listed, paging::limit(listed, objects, bytes));
            next = paging::next(&self.path, &metadata, limit);
            progress.page = if next.is_some() { listed..listed + limit } else { 0..0 };
            progress.version = resumable(metadata.resource_version.unwrap_or_default())?;
        }
        let end = Place { version: progress.version.parse().ok(), ..Place::default() };
        self.sink.take(&self.id, WatchEvent::Synced, end).await;
        Ok(())
    }

    /// Reads a stream until it is closed, is cut short or falls silent. The next stream can resume after any of these.
    async fn read(&self, body: Body, progress: &mut Progress) -> Result<(), Error> {
        let mut lines = body.into_data_stream().map_err(io::Error::other).into_async_read().lines();
        while let Ok(Some(line)) = timeout(SILENCE, lines.next()).await {
            match line.as_deref().map(serde_json::from_str::<Event<'_>>) {
                Ok(Err(error)) if error.is_eof() => {}
                Ok(event) => self.take(event?, progress).await?,
                Err(error) if is_cut_short(error) => break,
                Err(error) => return Err(Error::Unreachable(connect::describe(error))),
            }
        }
        Ok(())
    }

    async fn take(&self, event: Event<'_>, progress: &mut Progress) -> Result<(), Error> {
        let json = event.object.get();
        if event.r#type == "ERROR" {
            let status: Value = serde_json::from_str(json)?;
            let code = status["code"].to_string().parse().unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
            return Err(Error::from_status(code, &status, None));
        }
        let (Identity { namespace, name, resource_version, .. }, now) = (Identity::of(json)?, self.api.now());
        progress.version = resumable(resource_version)?;
        let place = Place { namespace: &namespace, version: progress.version.parse().ok() };
        match event.r#type {
            "BOOKMARK" => return Ok(()),
            "ADDED" | "MODIFIED" => self.deliver(json, WatchEvent::Applied, place).await?,
            "DELETED" => {
                let (namespace, name) = (place.namespace.into(), name.into());
                self.sink
                    .take(&self.id, WatchEvent::Deleted { namespace, name, version: place.version }, place)
                    .await;
            }
            _ => return Err(Error::Undecodable("a watch event is of an unknown type".into())),
        }
        (progress.current_at, progress.healthy) = (now, true);
        Ok(())
    }

    async fn deliver(
        &self,
        json: &str,
        event: fn(Object) -> WatchEvent,
        place: Place<'_>,
    ) -> Result<(), Error> {
        if !self.sink.wants(place.namespace).await {
            return Ok(());
        }
        match self.decoder.object(self.id.resource, json, self.api.now()) {
            Ok(Some(object)) => self.sink.take(&self.id, event(object), place).await,
            Ok(None) => {}
            Err(error) => {
                // Text that is no JSON at all is a damaged answer, and not one odd object.
                serde_json::from_str::<IgnoredAny>(json)?;
                let Identity { namespace, name, .. } = Identity::of(json).unwrap_or_default();
                tracing::warn!(watch = %self.id, namespace, name, %error, "one object cannot be read, and is left out");
            }
        }
        Ok(())
    }
}

/// A stream without a version would start from the present, and hide what was deleted before it.
fn resumable(version: String) -> Result<String, Error> {
    if version.is_empty() { Err(Error::Undecodable("it has no resourceVersion".into())) } else { Ok(version) }
}

/// Whether the other end closed the connection within the body, as load balancers do.
fn is_cut_short(error: &io::Error) -> bool {
    let mut causes = connect::causes(error).filter_map(|cause| cause.downcast_ref::<io::Error>());
    causes.any(|cause| cause.kind() == io::ErrorKind::UnexpectedEof)
}
