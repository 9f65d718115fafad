//! Sizes the pages of a list by bytes. A page is held whole, several times over, and the allocator keeps that memory,
//! so with a fixed number of objects lull would grow with the size of its sources.

use http::Uri;

const PAGE_BYTES: usize = 256 * 1024;
/// Nothing is known yet of the objects, each of which may be a megabyte.
const FIRST: usize = 8;
/// Large objects may follow small ones.
pub const MOST: u32 = 100;

/// What has come since the last request.
#[derive(Default)]
pub struct Pager {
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
        let Self { objects, bytes } = std::mem::take(self);
        let limit = (PAGE_BYTES * objects).checked_div(bytes).unwrap_or(FIRST).clamp(1, MOST as usize);
        let resized = request.to_string().replacen(&format!("limit={MOST}"), &format!("limit={limit}"), 1);
        resized.parse().unwrap_or_else(|_| request.clone())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_page_is_as_long_as_the_last_page_s_objects_allow() {
        let (mut pager, request) =
            (Pager::default(), Uri::from_static("/api/v1/secrets?&limit=100&continue=x"));
        for (size, limit) in [(None, 8), (Some(8 * 1024), 32), (Some(1 << 20), 1), (Some(100), 100)] {
            size.into_iter().cycle().take(5).for_each(|bytes| pager.saw(bytes));
            assert_eq!(pager.resize(&request).query(), Some(&*format!("&limit={limit}&continue=x")));
        }
    }
}
