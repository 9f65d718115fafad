//! Lists, read page by page and item by item. lull holds one item at a time, whatever the size of a page.

use std::ops::Range;
use std::time::Duration;

use bytes::{Buf, Bytes};
use http::{Method, header};
use http_body_util::BodyExt;
use kube::client::Body;
use kube::core::ListMeta;
use serde_json::Value;
use tokio::time::{Instant, timeout};

use super::api::{Api, Error, JSON};
use super::connect;
use super::resources::Path;
use super::splitter::Splitter;

const METADATA_LIST: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1";
/// Objects in a page of any list but a watch's.
pub const USUAL: usize = 250;
/// A watch sizes its pages by bytes, since the API server holds each whole, and has to send it within a deadline.
const LEAST_BYTES: usize = 256 * 1024;
/// For each page, etcd walks all the keys that follow it. So pages grow with the list, or its time would be quadratic.
const BYTES_PER_LISTED: usize = 128;
/// Nothing is known yet of the objects, each of which may be a megabyte.
pub const FIRST: usize = 8;
/// Large objects may follow small ones, so none is expected to be smaller than this.
const LEAST_OBJECT: usize = 2560;
const MOST: usize = 2000;

/// One page, as it arrives. Its objects stay text, so that one odd object cannot fail a list.
pub struct Page {
    api: Api,
    body: Body,
    /// How much longer lull waits for the server. The time that it spends on the items does not count.
    patience: Duration,
    unread: Bytes,
    splitter: Splitter,
}

impl Page {
    /// The next item's JSON, or `None` at the end.
    pub async fn next(&mut self) -> Result<Option<&str>, Error> {
        loop {
            self.unread.advance(self.splitter.feed(&self.unread));
            if self.splitter.item().is_some() {
                let text = self.splitter.item().map(str::from_utf8).transpose();
                return text.map_err(|_| Error::Undecodable("it is not UTF-8".into()));
            }
            let asked = Instant::now();
            let frame = timeout(self.patience, self.body.frame()).await;
            self.patience = self.patience.saturating_sub(asked.elapsed());
            let Some(frame) = frame.map_err(|_| self.api.unreachable("its answer stopped halfway"))? else {
                return Ok(None);
            };
            let frame = frame.map_err(|error| self.api.unreachable(&connect::describe(&error)))?;
            self.unread = frame.into_data().unwrap_or_default();
        }
    }

    /// Call it after the last item. Only then is it known that the page was whole.
    pub fn finish(self) -> Result<ListMeta, Error> {
        Ok(self.splitter.finish()?)
    }
}

/// The request for the page after the one with this metadata, if there is one.
pub fn next(list: &Path, metadata: &ListMeta, limit: usize) -> Option<Path> {
    let cursor = metadata.continue_.as_deref().filter(|cursor| !cursor.is_empty())?;
    Some(list.with("limit", &limit.to_string()).with("continue", cursor))
}

impl Api {
    pub(super) async fn page(&self, request: &Path, metadata_only: bool) -> Result<Page, Error> {
        let accept = (header::ACCEPT, if metadata_only { METADATA_LIST } else { JSON });
        let (body, patience) = self.open(Method::GET, request, accept, String::new()).await?;
        Ok(Page { api: self.clone(), body, patience, unread: Bytes::new(), splitter: Splitter::default() })
    }

    /// Lists page by page, and keeps only what `keep` makes of each item's JSON.
    pub async fn list<T>(
        &self,
        path: &Path,
        metadata_only: bool,
        keep: impl FnMut(&str) -> Result<Option<T>, Error>,
    ) -> Result<Vec<T>, Error> {
        self.list_as_of(path, None, metadata_only, keep).await
    }

    /// With a resourceVersion, the list is of the objects as they were then.
    pub async fn list_as_of<T>(
        &self,
        path: &Path,
        version: Option<u64>,
        metadata_only: bool,
        mut keep: impl FnMut(&str) -> Result<Option<T>, Error>,
    ) -> Result<Vec<T>, Error> {
        let exact = |version: u64| {
            path.with("resourceVersion", &version.to_string()).with("resourceVersionMatch", "Exact")
        };
        let first = version.map_or(path.clone(), exact);
        let (mut kept, mut request) = (Vec::new(), Some(first.with("limit", &USUAL.to_string())));
        while let Some(asked) = request {
            let mut page = self.page(&asked, metadata_only).await?;
            while let Some(item) = page.next().await? {
                kept.extend(keep(item)?);
            }
            request = next(path, &page.finish()?, USUAL);
        }
        Ok(kept)
    }

    pub async fn list_values(&self, path: &Path, metadata_only: bool) -> Result<Vec<Value>, Error> {
        self.list(path, metadata_only, |item| Ok(Some(serde_json::from_str(item)?))).await
    }
}

/// How many objects to ask for after `listed` in all, of which the last page held `objects` in `bytes`.
pub fn limit(listed: usize, objects: usize, bytes: usize) -> usize {
    let room = listed.saturating_mul(BYTES_PER_LISTED).max(LEAST_BYTES);
    bytes.checked_div(objects).map_or(FIRST, |mean| room / mean.max(LEAST_OBJECT)).clamp(1, MOST)
}

/// A limit for the page after `listed` objects, if the page of the objects `failed` failed in an earlier list. That page
/// may have been too large to send in time, and would be so in every list.
pub fn around(failed: &Range<usize>, listed: usize, limit: usize) -> usize {
    let overlaps = listed < failed.end && failed.start < listed + limit;
    if overlaps { limit.min(failed.len().div_ceil(8)) } else { limit }
}

#[test]
fn a_list_gets_past_a_run_of_large_objects_that_no_full_page_can_hold() {
    let size = |number| if (50_100..53_000).contains(&number) { 900_000 } else { 1000 };
    let list = |failed: &Range<usize>| {
        let (mut page, mut pages) = (0..FIRST, 0);
        while page.start < 60_000 {
            let bytes = page.clone().map(size).sum();
            if bytes > 100_000_000 {
                return Err(page);
            }
            let next = around(failed, page.end, limit(page.end, page.len(), bytes));
            (page, pages) = (page.end..page.end + next, pages + 1);
        }
        Ok(pages)
    };
    let mut attempts =
        std::iter::successors(Some(list(&(0..0))), |last| last.as_ref().err().map(list)).take(5);
    assert!(attempts.next().is_some_and(|first| first.is_err()));
    assert!(attempts.find_map(Result::ok).is_some_and(|pages| pages < 1000));
}

#[test]
fn a_page_shrinks_with_its_objects_and_grows_with_the_list() {
    let mut listed = 0;
    let limits =
        [(0, 0), (8, 8192), (32, 1 << 20), (1, 100), (6359, 8192), (99_000, 100)].map(|(count, size)| {
            listed += count;
            limit(listed, count, count * size)
        });
    assert_eq!(limits, [8, 32, 1, 102, 100, 2000]);
}
