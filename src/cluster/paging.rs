//! Sizes the pages of a list by bytes. A page is held whole, several times over, and the allocator keeps that memory,
//! so with a fixed number of objects lull would grow with the size of its sources.

use http::Uri;

const LEAST_BYTES: usize = 256 * 1024;
/// For each page, etcd walks all the keys that follow it. So pages grow with the list, or its time would be quadratic.
const BYTES_PER_LISTED: usize = 128;
/// Nothing is known yet of the objects, each of which may be a megabyte.
const FIRST: usize = 8;
/// Large objects may follow small ones, so none is expected to be smaller than this.
const LEAST_OBJECT: usize = 2560;
pub const MOST: u32 = 2000;

#[derive(Default)]
pub struct Pager {
    listed: usize,
    /// What has come since the last request.
    objects: usize,
    bytes: usize,
}

impl Pager {
    pub fn saw(&mut self, bytes: usize) {
        self.objects += 1;
        self.bytes = self.bytes.saturating_add(bytes);
    }

    /// The request for the next page, with a limit that suits the objects of the last one in place of [`MOST`].
    pub fn resize(&mut self, request: &Uri) -> Uri {
        let (listed, mean) = (self.listed + self.objects, self.bytes.checked_div(self.objects));
        *self = Self { listed, objects: 0, bytes: 0 };
        let room = listed.saturating_mul(BYTES_PER_LISTED).max(LEAST_BYTES);
        let limit = mean.map_or(FIRST, |mean| room / mean.max(LEAST_OBJECT)).clamp(1, MOST as usize);
        let resized = request.to_string().replacen(&format!("limit={MOST}"), &format!("limit={limit}"), 1);
        resized.parse().unwrap_or_else(|_| request.clone())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_page_shrinks_with_its_objects_and_grows_with_the_list() {
        let mut pager = Pager::default();
        let request = Uri::from_static("/api/v1/secrets?&limit=2000&continue=x");
        let pages = [
            (0, 0, 8),
            (8, 8192, 32),
            (32, 1 << 20, 1),
            (1, 100, 102),
            (6359, 8192, 100),
            (99_000, 100, 2000),
        ];
        for (objects, bytes, limit) in pages {
            (0..objects).for_each(|_| pager.saw(bytes));
            assert_eq!(pager.resize(&request).query(), Some(&*format!("&limit={limit}&continue=x")));
        }
    }
}
