//! The one way to the API server. Every call has a deadline and none is retried here; no body is ever logged.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use http::{Method, Request, Response, StatusCode, header};
use kube::client::Body;
use kube::{Client, Config};
use serde_json::Value;
use tokio::sync::Notify;
use tokio::time::timeout;

use super::clock::Clock;
use super::outage::Outage;
use super::resources::{Path, api_version, is_optional, plural};
use super::{FIELD_MANAGER, connect, decode};
use crate::model::{Time, span};
use crate::protocol::{Failure, Resource};

const READ_DEADLINE: Duration = Duration::from_secs(15);
/// Admission webhooks may take ten seconds each.
const WRITE_DEADLINE: Duration = Duration::from_secs(30);
/// How long it is taken as known whether the cluster has a kind.
pub const DISCOVERY_INTERVAL: Duration = Duration::from_secs(15);
const LONGEST_MESSAGE: usize = 600;
const LONGEST_RETRY_AFTER: u64 = 300;
const METADATA: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1";

type Header = (header::HeaderName, &'static str);

pub const JSON: &str = "application/json";
pub const JSON_PATCH: &str = "application/json-patch+json";
pub const MERGE_PATCH: &str = "application/merge-patch+json";

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error("{message} (HTTP {code})")]
    Status { code: u16, message: String, retry_after: Option<Duration> },
    #[error("{0}")]
    Unreachable(String),
    /// It was not sent, since other requests have just failed.
    #[error("{0}")]
    Withheld(String),
    #[error("the answer cannot be used: {0}")]
    Undecodable(String),
}

impl Error {
    /// From a `Status` object, and the seconds in the `Retry-After` header that came with it.
    pub fn from_status(code: StatusCode, status: &Value, asked: Option<u64>) -> Self {
        let message = status["message"].as_str().or(code.canonical_reason()).unwrap_or("refused");
        let seconds = asked.max(status["details"]["retryAfterSeconds"].as_u64());
        Self::Status {
            code: code.as_u16(),
            message: message.chars().take(LONGEST_MESSAGE).collect(),
            retry_after: seconds.map(|seconds| Duration::from_secs(seconds.min(LONGEST_RETRY_AFTER))),
        }
    }

    pub fn code(&self) -> Option<u16> {
        if let Self::Status { code, .. } = self { Some(*code) } else { None }
    }

    pub fn retry_after(&self) -> Option<Duration> {
        if let Self::Status { retry_after, .. } = self { *retry_after } else { None }
    }
}

impl From<decode::Error> for Error {
    fn from(error: decode::Error) -> Self {
        Self::Undecodable(error.to_string())
    }
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        decode::Error::from(error).into()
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
    result.map(Some).or_else(|error| if error.code() == Some(404) { Ok(None) } else { Err(error) })
}

/// Reads a 403 as `None`.
pub fn allowed<T>(result: Result<T, Error>) -> Result<Option<T>, Error> {
    result.map(Some).or_else(|error| if error.code() == Some(403) { Ok(None) } else { Err(error) })
}

/// Is told each request's method, and the status of its answer if one came.
pub trait Observer: Fn(&str, Option<u16>) + Send + Sync + 'static {}
impl<F: Fn(&str, Option<u16>) + Send + Sync + 'static> Observer for F {}

/// How a request is treated.
#[derive(Clone, Copy, Debug)]
pub struct Terms {
    pub deadline: Duration,
    /// It goes out during an outage too. Its caller has a backoff of its own.
    pub urgent: bool,
}

/// For a deploy tool's resource, by its usual API and its plural: the API in which this cluster serves it.
type Versions = BTreeMap<(&'static str, &'static str), String>;

struct Shared {
    config: Config,
    /// The client, and how often it has been replaced.
    client: Mutex<(Client, u64)>,
    clock: Clock,
    outage: Outage,
    restored: Notify,
    /// Whether each API has a resource, and when that was found. Every namespace's watch asks the same.
    discovered: tokio::sync::Mutex<BTreeMap<String, (bool, Instant)>>,
    versions: Mutex<Versions>,
    observer: Box<dyn Observer>,
}

#[derive(Clone)]
pub struct Api {
    shared: Arc<Shared>,
    terms: Option<Terms>,
}

impl Api {
    pub fn new(config: Config, observer: impl Observer) -> Result<Self, connect::Error> {
        let client = Mutex::new((connect::client(&config)?, 0));
        let (clock, outage, restored, discovered, versions) = Default::default();
        let shared = Shared {
            config,
            client,
            clock,
            outage,
            restored,
            discovered,
            versions,
            observer: Box::new(observer),
        };
        Ok(Self { shared: Arc::new(shared), terms: None })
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

    /// When the API server had last answered before an outage that has ended since the last call.
    pub fn take_outage(&self) -> Option<Time> {
        self.shared.outage.take_ended().map(|ago| self.now() - ago)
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
    pub async fn send(
        &self,
        request: http::Result<Request<Body>>,
        terms: Terms,
    ) -> Result<Response<Body>, Error> {
        let request = request.map_err(|error| Error::Undecodable(error.to_string()))?;
        let Shared { client, clock, outage, observer, .. } = &*self.shared;
        if !terms.urgent {
            outage.admit().map_err(Error::Withheld)?;
        }
        let (client, edition) = client.lock().unwrap_or_else(PoisonError::into_inner).clone();
        let (method, uri, sent) = (request.method().clone(), request.uri().clone(), Instant::now());
        let outcome = timeout(terms.deadline, client.send(request)).await;
        let code = if let Ok(Ok(response)) = &outcome { Some(response.status().as_u16()) } else { None };
        observer(method.as_str(), code);
        tracing::trace!(%method, path = uri.path(), code, "request");
        let answered = outcome.map_err(|_| {
            // The pool's other connections have probably died with this one, and each would cost a deadline to find out.
            self.replace_client(edition);
            self.unreachable(&format!("no answer within {}", span(terms.deadline)))
        });
        let response = answered?.map_err(|error| self.unreachable(&connect::describe(&error)))?;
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

    /// The client itself, for a request that a pod answers. Its caller sets the deadline, and has it [counted](Self::count).
    pub(super) fn client(&self) -> Client {
        self.shared.client.lock().unwrap_or_else(PoisonError::into_inner).0.clone()
    }

    pub(super) fn count(&self, method: &str, code: Option<u16>) {
        (self.shared.observer)(method, code);
    }

    pub(super) fn unreachable(&self, cause: &str) -> Error {
        let url = &self.shared.config.cluster_url;
        let port = url.port().map(|port| format!(":{port}")).unwrap_or_default();
        let text =
            format!("cannot reach the API server at {}{port}: {cause}", url.host().unwrap_or_default());
        self.shared.outage.failed(&text);
        Error::Unreachable(text)
    }

    /// Replaces the client of this edition, unless another request has done so already.
    fn replace_client(&self, edition: u64) {
        let mut current = self.shared.client.lock().unwrap_or_else(PoisonError::into_inner);
        if current.1 == edition
            && let Ok(client) = connect::client(&self.shared.config)
        {
            *current = (client, edition + 1);
        }
    }

    /// Sends a request. Returns its answer's body, and how long that may take to come.
    pub(super) async fn open(
        &self,
        method: Method,
        path: &Path,
        header: Header,
        body: String,
    ) -> Result<(Body, Duration), Error> {
        let deadline = if method == Method::GET { READ_DEADLINE } else { WRITE_DEADLINE };
        let terms = self.terms.unwrap_or(Terms { deadline, urgent: false });
        // The server gives up when lull does, so an abandoned write cannot land much later.
        let path = path.with("timeout", &span(terms.deadline));
        let request = Request::builder().method(method).uri(path.as_str()).header(header.0, header.1);
        Ok((self.send(request.body(body.into_bytes().into()), terms).await?.into_body(), terms.deadline))
    }

    /// Sends a request, and reads its answer whole.
    pub async fn call(
        &self,
        method: Method,
        path: &Path,
        header: Header,
        body: String,
    ) -> Result<String, Error> {
        let (body, deadline) = self.open(method, path, header, body).await?;
        let bytes = timeout(deadline, body.collect_bytes()).await;
        let bytes = bytes.map_err(|_| self.unreachable("its answer stopped halfway"))?;
        let bytes = bytes.map_err(|error| self.unreachable(&connect::describe(&error)))?;
        String::from_utf8(bytes.into()).map_err(|_| Error::Undecodable("it is not UTF-8".into()))
    }

    pub async fn get(&self, path: &Path) -> Result<String, Error> {
        self.call(Method::GET, path, (header::ACCEPT, JSON), String::new()).await
    }

    pub async fn get_value(&self, path: &Path) -> Result<Value, Error> {
        Ok(serde_json::from_str(&self.get(path).await?)?)
    }

    /// An object with nothing but its `metadata`.
    pub async fn get_metadata(&self, path: &Path) -> Result<Value, Error> {
        Ok(serde_json::from_str(
            &self.call(Method::GET, path, (header::ACCEPT, METADATA), String::new()).await?,
        )?)
    }

    /// Writes as the field manager `lull`.
    pub async fn write(
        &self,
        method: Method,
        path: &Path,
        content_type: &'static str,
        body: &Value,
    ) -> Result<String, Error> {
        let path = path.with_some("fieldManager", (method != Method::DELETE).then_some(FIELD_MANAGER));
        self.call(method, &path, (header::CONTENT_TYPE, content_type), body.to_string()).await
    }

    pub(super) fn versions(&self) -> MutexGuard<'_, Versions> {
        self.shared.versions.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Whether the cluster has a resource that lull watches.
    pub async fn has(&self, resource: Resource) -> Result<bool, Error> {
        Ok(!is_optional(resource) || self.serves(api_version(resource), &plural(resource)).await?)
    }

    /// Whether the API server serves a resource. Anyone may ask, whereas a list of an absent kind is forbidden.
    pub async fn serves(&self, api: &str, plural: &str) -> Result<bool, Error> {
        let (mut discovered, key) = (self.shared.discovered.lock().await, format!("{api}/{plural}"));
        if let Some((served, _)) = discovered.get(&key).filter(|(_, at)| at.elapsed() < DISCOVERY_INTERVAL) {
            return Ok(*served);
        }
        let document = found(self.get_value(&Path::api(api)).await)?.unwrap_or_default();
        let mut resources = document["resources"].as_array().into_iter().flatten();
        let served = resources.any(|resource| resource["name"] == plural);
        discovered.insert(key, (served, Instant::now()));
        Ok(served)
    }
}

async fn refusal(response: Response<Body>, deadline: Duration) -> Error {
    let (head, body) = response.into_parts();
    let asked = head.headers.get(header::RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
    let bytes = timeout(deadline, body.collect_bytes()).await.ok().and_then(Result::ok).unwrap_or_default();
    Error::from_status(head.status, &serde_json::from_slice(&bytes).unwrap_or_default(), asked)
}
