//! The one way to the API server. Every call has a deadline and none is retried here; no body is ever logged.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, PoisonError},
    time::{Duration, Instant},
};

use futures::future::BoxFuture;
use http::{Method, Request, Response, header};
use kube::{Client, Config, client::Body};
use serde::Deserialize;
use serde_json::{Value, value::RawValue};
use tokio::sync::Notify;

use super::{FIELD_MANAGER, clock::Clock, connect, outage::Outage, resources::Path};
use crate::{
    deployers::{Found, Lookup, Query},
    model::time::{Time, span},
    protocol::Failure,
    report::metrics::Metrics,
};

const READ_DEADLINE: Duration = Duration::from_secs(15);
/// Admission webhooks may take ten seconds each.
const WRITE_DEADLINE: Duration = Duration::from_secs(30);
/// How long it is taken as known whether the cluster has a kind.
pub const DISCOVERY_INTERVAL: Duration = Duration::from_secs(15);
const PAGE: &str = "250";
const METADATA_LIST: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1";

pub const JSON: &str = "application/json";
pub const MERGE_PATCH: &str = "application/merge-patch+json";

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error("{message} (HTTP {code})")]
    Status { code: u16, reason: String, message: String, retry_after: Option<Duration> },
    #[error("{0}")]
    Unreachable(String),
    /// It was not sent, since other requests have just failed.
    #[error("{0}")]
    Withheld(String),
    #[error("the answer cannot be used: {0}")]
    Undecodable(String),
}

impl Error {
    pub fn code(&self) -> Option<u16> {
        if let Self::Status { code, .. } = self { Some(*code) } else { None }
    }

    pub fn retry_after(&self) -> Option<Duration> {
        if let Self::Status { retry_after, .. } = self { *retry_after } else { None }
    }
}

impl From<super::decode::Error> for Error {
    fn from(error: super::decode::Error) -> Self {
        Self::Undecodable(error.to_string())
    }
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        super::decode::Error::from(error).into()
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        match error.code() {
            Some(404) => Self::Gone,
            Some(409) => Self::Conflict,
            Some(400 | 402..=407 | 411..=428) => Self::Refused(error.to_string()),
            _ => Self::Unavailable { detail: error.to_string(), retry_after: error.retry_after() },
        }
    }
}

/// Reads a 404 as `None`.
pub fn found<T>(result: Result<T, Error>) -> Result<Option<T>, Error> {
    match result {
        Err(error) if error.code() == Some(404) => Ok(None),
        other => other.map(Some),
    }
}

/// How a request is treated.
#[derive(Clone, Copy, Debug)]
pub struct Terms {
    pub deadline: Duration,
    /// It goes out during an outage too. Its caller has a backoff of its own.
    pub urgent: bool,
}

struct Shared {
    config: Config,
    /// The client, and how often it has been replaced.
    client: Mutex<(Client, u64)>,
    clock: Clock,
    outage: Outage,
    restored: Notify,
    /// Whether each API has a resource, and when that was found. Every namespace's watch asks the same.
    discovered: tokio::sync::Mutex<BTreeMap<(String, String), (bool, Instant)>>,
    metrics: Arc<Metrics>,
}

#[derive(Clone)]
pub struct Api {
    shared: Arc<Shared>,
    terms: Option<Terms>,
}

impl Api {
    pub fn new(config: Config, metrics: Arc<Metrics>) -> Result<Self, connect::Error> {
        let client = Client::try_from(config.clone())
            .map_err(|error| connect::Error::Client(connect::describe(&error)))?;
        let (client, clock, outage) = (Mutex::new((client, 0)), Clock::default(), Outage::default());
        Ok(Self {
            shared: Arc::new(Shared {
                config,
                client,
                clock,
                outage,
                restored: Notify::new(),
                discovered: Default::default(),
                metrics,
            }),
            terms: None,
        })
    }

    /// The same connection, on other terms.
    #[must_use]
    pub fn on(&self, terms: Terms) -> Self {
        Self { shared: self.shared.clone(), terms: Some(terms) }
    }

    /// The time on the API server's clock.
    pub fn now(&self) -> Time {
        self.shared.clock.now()
    }

    pub fn default_namespace(&self) -> &str {
        &self.shared.config.default_namespace
    }

    /// Waits until a request is worth trying.
    pub async fn reachable(&self) {
        self.shared.outage.wait().await;
    }

    /// Tells every watch that the store has gone back in time, which a watch from a later version would never show.
    pub fn report_restore(&self) {
        self.shared.restored.notify_waiters();
    }

    pub async fn restored(&self) {
        self.shared.restored.notified().await;
    }

    /// Sends a request, and returns a successful answer as soon as its headers have come.
    pub async fn send(&self, request: Request<Body>, terms: Terms) -> Result<Response<Body>, Error> {
        let Shared { client, clock, outage, metrics, .. } = &*self.shared;
        if !terms.urgent {
            outage.admit().map_err(Error::Withheld)?;
        }
        let (client, edition) = client.lock().unwrap_or_else(PoisonError::into_inner).clone();
        let (method, path, sent) =
            (request.method().clone(), request.uri().path().to_owned(), Instant::now());
        let outcome = tokio::time::timeout(terms.deadline, client.send(request)).await;
        let code = outcome
            .as_ref()
            .ok()
            .and_then(|result| result.as_ref().ok())
            .map(|response| response.status().as_u16());
        metrics.count_request(method.as_str(), code);
        tracing::trace!(%method, %path, code, "request");
        let response = match outcome {
            Ok(Ok(response)) => response,
            Ok(Err(error)) => return Err(self.unreachable(&connect::describe(&error))),
            Err(_) => return Err(self.timed_out(edition, terms.deadline)),
        };
        if let Some(date) = response.headers().get(header::DATE).and_then(|date| date.to_str().ok()) {
            clock.observe(date, sent);
        }
        if response.status().is_success() {
            outage.answered();
            return Ok(response);
        }
        if code == Some(401) {
            // A new client reads the token's file again, which kube would put off for up to a minute.
            self.replace_client(edition);
        }
        let error = refusal(response, terms.deadline).await;
        match code {
            Some(401 | 502..=504) => outage.failed(&error.to_string()),
            // One broken webhook or one full queue is no outage, and no sign of health either.
            Some(429 | 500) => {}
            _ => outage.answered(),
        }
        Err(error)
    }

    fn unreachable(&self, cause: &str) -> Error {
        let url = &self.shared.config.cluster_url;
        let port = url.port().map(|port| format!(":{port}")).unwrap_or_default();
        let text =
            format!("cannot reach the API server at {}{port}: {cause}", url.host().unwrap_or_default());
        self.shared.outage.failed(&text);
        Error::Unreachable(text)
    }

    /// The pool's other connections have probably died with this one, and each would cost a deadline to find out.
    fn timed_out(&self, edition: u64, deadline: Duration) -> Error {
        self.replace_client(edition);
        self.unreachable(&format!("no answer within {}", span(deadline)))
    }

    /// Replaces the client of this edition, unless another request has done so already.
    fn replace_client(&self, edition: u64) {
        let mut current = self.shared.client.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(client) =
            (current.1 == edition).then(|| Client::try_from(self.shared.config.clone()).ok()).flatten()
        {
            *current = (client, edition + 1);
        }
    }

    async fn call(
        &self,
        method: Method,
        path: &Path,
        header: (header::HeaderName, &str),
        body: Vec<u8>,
    ) -> Result<String, Error> {
        let deadline = if method == Method::GET { READ_DEADLINE } else { WRITE_DEADLINE };
        let terms = self.terms.unwrap_or(Terms { deadline, urgent: false });
        // The server gives up when lull does, so an abandoned write cannot land much later.
        let path = path.clone().with("timeout", &span(terms.deadline));
        let request =
            Request::builder().method(method).uri(path.as_str()).header(header.0, header.1).body(body.into());
        let response =
            self.send(request.map_err(|error| Error::Undecodable(error.to_string()))?, terms).await?;
        match tokio::time::timeout(terms.deadline, response.into_body().collect_bytes()).await {
            Ok(Ok(bytes)) => {
                String::from_utf8(bytes.into()).map_err(|_| Error::Undecodable("it is not UTF-8".into()))
            }
            Ok(Err(error)) => Err(self.unreachable(&connect::describe(&error))),
            Err(_) => Err(self.unreachable("its answer stopped halfway")),
        }
    }

    pub async fn get(&self, path: &Path) -> Result<String, Error> {
        self.call(Method::GET, path, (header::ACCEPT, JSON), Vec::new()).await
    }

    pub async fn get_value(&self, path: &Path) -> Result<Value, Error> {
        Ok(serde_json::from_str(&self.get(path).await?)?)
    }

    /// Lists page by page, and keeps only what `keep` makes of each item's JSON.
    pub async fn list<T>(
        &self,
        path: &Path,
        metadata_only: bool,
        mut keep: impl FnMut(&str) -> Result<Option<T>, Error>,
    ) -> Result<Vec<T>, Error> {
        #[derive(Deserialize, Default)]
        #[serde(default)]
        struct Page<'a> {
            metadata: Cursor,
            #[serde(borrow)]
            items: Option<Vec<&'a RawValue>>,
        }
        #[derive(Deserialize, Default)]
        struct Cursor {
            r#continue: Option<String>,
        }
        let (mut kept, mut cursor) = (Vec::new(), None::<String>);
        loop {
            let path = path.clone().with("limit", PAGE).with_some("continue", cursor.as_deref());
            let text = self
                .call(
                    Method::GET,
                    &path,
                    (header::ACCEPT, if metadata_only { METADATA_LIST } else { JSON }),
                    Vec::new(),
                )
                .await?;
            let page: Page<'_> = serde_json::from_str(&text)?;
            for item in page.items.into_iter().flatten() {
                kept.extend(keep(item.get())?);
            }
            cursor = page.metadata.r#continue.filter(|cursor| !cursor.is_empty());
            if cursor.is_none() {
                return Ok(kept);
            }
        }
    }

    pub async fn list_values(&self, path: &Path, metadata_only: bool) -> Result<Vec<Value>, Error> {
        self.list(path, metadata_only, |item| Ok(Some(serde_json::from_str(item)?))).await
    }

    /// Writes as the field manager `lull`.
    pub async fn write(
        &self,
        method: Method,
        path: &Path,
        content_type: &str,
        body: &Value,
    ) -> Result<String, Error> {
        let path = if method == Method::DELETE {
            path.clone()
        } else {
            path.clone().with("fieldManager", FIELD_MANAGER)
        };
        self.call(method, &path, (header::CONTENT_TYPE, content_type), body.to_string().into()).await
    }

    /// Whether the API server serves a resource. Anyone may ask, whereas a list of an absent kind is forbidden.
    pub async fn serves(&self, api: &str, plural: &str) -> Result<bool, Error> {
        let (mut discovered, key) =
            (self.shared.discovered.lock().await, (api.to_owned(), plural.to_owned()));
        if let Some((served, _)) = discovered.get(&key).filter(|(_, at)| at.elapsed() < DISCOVERY_INTERVAL) {
            return Ok(*served);
        }
        let document = found(self.get_value(&Path::api(api)).await)?.unwrap_or_default();
        let served = document["resources"]
            .as_array()
            .is_some_and(|resources| resources.iter().any(|resource| resource["name"] == plural));
        discovered.insert(key, (served, Instant::now()));
        Ok(served)
    }
}

async fn refusal(response: Response<Body>, deadline: Duration) -> Error {
    const LONGEST_MESSAGE: usize = 600;
    const LONGEST_RETRY_AFTER: u64 = 300;
    let status = response.status();
    let header = response
        .headers()
        .get(header::RETRY_AFTER)
        .and_then(|value| value.to_str().ok()?.parse::<u64>().ok());
    let bytes =
        tokio::time::timeout(deadline, response.into_body().collect_bytes()).await.ok().and_then(Result::ok);
    let body: Value = bytes.and_then(|bytes| serde_json::from_slice(&bytes).ok()).unwrap_or_default();
    let message = body["message"].as_str().or(status.canonical_reason()).unwrap_or("refused");
    let seconds = header.max(body["details"]["retryAfterSeconds"].as_u64());
    Error::Status {
        code: status.as_u16(),
        reason: body["reason"].as_str().unwrap_or_default().into(),
        message: message.chars().take(LONGEST_MESSAGE).collect(),
        retry_after: seconds.map(|seconds| Duration::from_secs(seconds.min(LONGEST_RETRY_AFTER))),
    }
}

impl Lookup for Api {
    fn find(&self, query: Query) -> BoxFuture<'_, Result<Found, Failure>> {
        Box::pin(async move {
            let path = Path::collection(query.api, query.plural, query.namespace.as_deref());
            let result = match &query.name {
                Some(name) => self.get_value(&path.join(name)).await.map(|object| vec![object]),
                None => {
                    let path = path
                        .with_some("labelSelector", query.labels.as_deref())
                        .with_some("fieldSelector", query.fields.as_deref());
                    self.list_values(&path, query.metadata_only).await
                }
            };
            match result {
                Ok(objects) => Ok(Found::Objects(objects)),
                Err(error) if error.code() == Some(403) => Ok(Found::Forbidden(error.to_string())),
                Err(error) if matches!(error.code(), Some(400 | 404)) => Ok(Found::Nothing),
                Err(error) => Err(error.into()),
            }
        })
    }
}
