//! The pods of a workload that lull goes through one by one. They are listed once, and then kept up to date by a watch
//! that is read whenever they are asked for. An answer may be a moment old, but it shows lull's own writes.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use futures::stream::BoxStream;
use futures::{AsyncBufReadExt, StreamExt, TryStreamExt};
use http::Request;
use http_body_util::BodyExt;
use kube::client::Body;
use tokio::sync::Mutex;
use tokio::time::{Instant, timeout};

use super::api::{Api, Error};
use super::decode::{self, Identity, OwnedPod};
use super::paging;
use super::resources::Path;
use super::watch::{self, Event};
use crate::model::{Name, Pod, Visited, WorkloadId, WorkloadKind};
use crate::protocol::{Action, Done, Failure};

/// The server ends each stream after this long, so no dead connection is trusted for longer.
const STREAM: Duration = Duration::from_secs(30);
/// A watch that has been silent for this long has caught up.
const QUIET: Duration = Duration::from_millis(20);
/// How long it is read at most. If lull's own write has not come by then, the pods are listed again.
const PATIENCE: Duration = Duration::from_secs(1);
const UNUSED: Duration = Duration::from_secs(60);

struct Feed {
    path: Path,
    kind: WorkloadKind,
    /// By UID.
    pods: BTreeMap<Name, OwnedPod>,
    version: String,
    stream: Option<(Instant, BoxStream<'static, io::Result<String>>)>,
    /// lull's last write, until the pods show it.
    awaited: Option<Action>,
}

impl Feed {
    async fn list(api: &Api, path: &Path, kind: WorkloadKind) -> Result<Self, Error> {
        let (mut pods, mut version) = (BTreeMap::new(), String::new());
        let mut request = Some(path.with("limit", &paging::USUAL.to_string()));
        while let Some(asked) = request {
            let mut page = api.page(&asked, false).await?;
            while let Some(json) = page.next().await? {
                pods.extend(decode::pod(kind, json)?.map(|found| (found.pod.uid.clone(), found)));
            }
            let metadata = page.finish()?;
            request = paging::next(path, &metadata, paging::USUAL);
            version = metadata.resource_version.unwrap_or_default();
        }
        Ok(Self { path: path.clone(), kind, pods, version, stream: None, awaited: None })
    }

    /// Takes in what has happened since. `None` means that only a new list can be trusted.
    async fn catch_up(&mut self, api: &Api) -> Option<()> {
        let end = Instant::now() + PATIENCE;
        self.stream.take_if(|(opened, _)| opened.elapsed() >= STREAM);
        while Instant::now() < end {
            if self.stream.is_none() {
                self.stream = Some((Instant::now(), self.open(api).await?));
            }
            match timeout(QUIET, self.stream.as_mut()?.1.next()).await {
                Ok(Some(line)) => self.take(&line.ok()?)?,
                Ok(None) => {
                    self.stream.take().filter(|(opened, _)| opened.elapsed() >= PATIENCE).map(drop)?
                }
                Err(_) if self.shows_write() => break,
                Err(_) => {}
            }
        }
        self.shows_write().then(|| self.awaited = None)
    }

    async fn open(&mut self, api: &Api) -> Option<BoxStream<'static, io::Result<String>>> {
        let path = self.path.with("watch", "true").with("allowWatchBookmarks", "true");
        let path = path.with("timeoutSeconds", &STREAM.as_secs().to_string());
        let request = Request::get(path.with("resourceVersion", &self.version).as_str());
        let body = api.send(request.body(Body::empty()), watch::OPEN).await.ok()?.into_body();
        Some(body.into_data_stream().map_err(io::Error::other).into_async_read().lines().boxed())
    }

    fn take(&mut self, line: &str) -> Option<()> {
        let Event { r#type, object } = serde_json::from_str(line).ok()?;
        let Identity { uid, resource_version, .. } = Identity::of(object.get()).ok()?;
        self.version = Some(resource_version).filter(|version| !version.is_empty() && r#type != "ERROR")?;
        self.pods.remove(uid.as_str());
        if matches!(r#type, "ADDED" | "MODIFIED") {
            self.pods.extend(decode::pod(self.kind, object.get()).ok()?.map(|found| (uid.into(), found)));
        }
        Some(())
    }

    fn shows_write(&self) -> bool {
        let shows =
            |uid: &Name, test: &dyn Fn(&Pod) -> bool| self.pods.get(uid).is_none_or(|it| test(&it.pod));
        match &self.awaited {
            Some(Action::Pod(step)) => shows(&step.pod().uid, &|pod| {
                pod.terminating || pod.marked || pod.detached != step.pod().detached
            }),
            Some(Action::Reload(visits)) => visits.iter().all(|visit| {
                let has_ended = |pod: &Pod| {
                    pod.note
                        .as_ref()
                        .is_some_and(|note| note.at >= visit.note.at && note.visited != Visited::Touched)
                };
                shows(&visit.uid, &has_ended)
            }),
            _ => true,
        }
    }
}

/// One workload's feed. It begins with the first read.
#[derive(Default)]
pub struct PodFeed(Mutex<Option<Feed>>);

impl PodFeed {
    pub async fn read(&self, api: &Api, path: &Path, kind: WorkloadKind) -> Result<Vec<OwnedPod>, Error> {
        let mut slot = self.0.lock().await;
        let kept = match slot.take().filter(|feed| feed.path.as_str() == path.as_str()) {
            Some(mut feed) => feed.catch_up(api).await.map(|()| feed),
            None => None,
        };
        let feed = if let Some(feed) = kept { feed } else { Feed::list(api, path, kind).await? };
        Ok(slot.insert(feed).pods.values().cloned().collect())
    }

    /// Call it after each write, before the controller hears of that.
    pub async fn note(&self, action: &Action, result: &Result<Done, Failure>) {
        let mut slot = self.0.lock().await;
        match (action, result, slot.as_mut()) {
            (Action::Pod(_) | Action::Reload(_), Ok(_), Some(feed)) if feed.awaited.is_none() => {
                feed.awaited = Some(action.clone())
            }
            (_, Err(Failure::Blocked(_)), _) => {}
            (Action::Pod(_) | Action::Reload(_), ..) => *slot = None,
            _ => {}
        }
    }
}

/// The feeds that are in use, each with when it last was. Each holds a connection, so their number is bounded.
#[derive(Default)]
pub struct PodFeeds(BTreeMap<WorkloadId, (Instant, Arc<PodFeed>)>);

impl PodFeeds {
    const MOST: usize = 128;

    pub fn get(&self, workload: &WorkloadId) -> Option<Arc<PodFeed>> {
        self.0.get(workload).map(|(_, feed)| feed.clone())
    }

    pub fn claim(&mut self, workload: &WorkloadId) -> Option<Arc<PodFeed>> {
        let feed = self.get(workload).or_else(|| (self.0.len() < Self::MOST).then(Arc::default))?;
        self.0.insert(workload.clone(), (Instant::now(), feed.clone()));
        Some(feed)
    }

    pub fn drop_unused(&mut self) {
        self.0.retain(|_, (used, _)| used.elapsed() < UNUSED);
    }
}
