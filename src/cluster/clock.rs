//! The API server's clock, estimated from the `Date` of its answers. Objects' timestamps come from that clock, so
//! lull's own must not decide how they compare with now.

use std::sync::atomic::{AtomicI64, Ordering};
use std::time::{Duration, Instant};

use crate::model::Time;

pub struct Clock {
    origin: Instant,
    /// The estimated time at `origin`, in milliseconds.
    at_origin: AtomicI64,
}

impl Default for Clock {
    fn default() -> Self {
        Self { origin: Instant::now(), at_origin: AtomicI64::new(Time::from(jiff::Timestamp::now()).0) }
    }
}

impl Clock {
    pub fn now(&self) -> Time {
        Time(self.at_origin.load(Ordering::Relaxed)) + self.origin.elapsed()
    }

    /// Takes in the `Date` of an answer to a request sent at `sent`. The header is cut to the second and was made
    /// between then and now; the estimate moves only as far as it must to agree with that.
    pub fn observe(&self, date: &str, sent: Instant) {
        let Ok(date) = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(date) else { return };
        let (earliest, now) = (Time::from(date), self.now());
        let latest = earliest + Duration::from_secs(1) + sent.elapsed();
        self.at_origin.fetch_add(now.clamp(earliest, latest).0.saturating_sub(now.0), Ordering::Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_server_s_date_overrules_the_local_clock_in_both_directions() {
        for (date, expected) in [
            ("Tue, 01 Jan 2002 00:00:00 GMT", "2002-01-01T00:00"),
            ("Fri, 01 Jan 2100 00:00:00 GMT", "2100-01-01T00:00"),
        ] {
            let clock = Clock::default();
            clock.observe(date, Instant::now());
            assert!(clock.now().to_string().starts_with(expected), "{}", clock.now());
        }
    }
}
