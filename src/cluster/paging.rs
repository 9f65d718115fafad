//! The pages of a list. A watch sizes them by bytes: a page is held whole, and the allocator keeps that memory, so with
//! a fixed number of objects lull would grow with the size of its sources.

use kube::core::ListMeta;
use serde_json::value::RawValue;

use super::resources::Path;

const LEAST_BYTES: usize = 256 * 1024;
/// For each page, etcd walks all the keys that follow it. So pages grow with the list, or its time would be quadratic.
const BYTES_PER_LISTED: usize = 128;
/// Nothing is known yet of the objects, each of which may be a megabyte.
pub const FIRST: usize = 8;
/// Large objects may follow small ones, so none is expected to be smaller than this.
const LEAST_OBJECT: usize = 2560;
const MOST: usize = 2000;

/// Its objects stay text, so that one odd object cannot fail a list.
#[derive(Default, serde::Deserialize)]
#[serde(default)]
pub struct Page<'a> {
    pub metadata: ListMeta,
    #[serde(borrow)]
    items: Option<Vec<&'a RawValue>>,
}

impl Page<'_> {
    pub fn items(&self) -> impl Iterator<Item = &str> {
        self.items.iter().flatten().map(|item| item.get())
    }

    /// The request for the page after this one, if there is one.
    pub fn next(&self, list: &Path, limit: usize) -> Option<Path> {
        let cursor = self.metadata.continue_.as_deref().filter(|cursor| !cursor.is_empty())?;
        Some(list.with("limit", &limit.to_string()).with("continue", cursor))
    }
}

/// How many objects to ask for after `listed` in all, of which the last page held `objects` in `bytes`.
pub fn limit(listed: usize, objects: usize, bytes: usize) -> usize {
    let room = listed.saturating_mul(BYTES_PER_LISTED).max(LEAST_BYTES);
    bytes.checked_div(objects).map_or(FIRST, |mean| room / mean.max(LEAST_OBJECT)).clamp(1, MOST)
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
