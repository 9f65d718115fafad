//! The three kinds of time in a cluster, with arithmetic that cannot overflow. They are compared only through the
//! margins stated here.

use std::time::Duration;
use std::{fmt, ops};

use serde::{Deserialize, Serialize};

/// A time on the API server's clock, in milliseconds since the Unix epoch. Times read from objects are whole seconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Time(pub i64);

impl Time {
    pub const fn from_seconds(seconds: i64) -> Self {
        Self(seconds.saturating_mul(1000))
    }

    /// Reads RFC 3339.
    pub fn parse(text: &str) -> Option<Self> {
        text.parse::<jiff::Timestamp>().ok().map(Self::from)
    }

    /// The start of this second: what the API server would record.
    pub fn floor(self) -> Self {
        Self::from_seconds(self.0.div_euclid(1000))
    }

    /// The first instant whose recorded form is later than this one's.
    pub fn next_second(self) -> Self {
        self.floor() + Duration::from_secs(1)
    }

    /// Zero if `earlier` is not earlier.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_millis(self.0.saturating_sub(earlier.0).try_into().unwrap_or(0))
    }

    pub fn timestamp(self) -> jiff::Timestamp {
        jiff::Timestamp::from_millisecond(self.0).unwrap_or(jiff::Timestamp::MAX)
    }
}

/// The time in a field manager's entry. The API server takes it before admission, so the write takes effect later.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ManagerTime(pub Time);

impl ManagerTime {
    /// The API server gives up on a write after this long.
    const WRITE_LIMIT: Duration = Duration::from_secs(34);

    pub fn earliest_commit(self) -> Time {
        self.0
    }

    /// From when a container that starts is taken to have this write, if nothing but this time is known of it. One
    /// that starts in the same second may precede an edit. It cannot precede the creation of a source that it waits for.
    pub fn settled(self, is_creation: bool) -> Time {
        if is_creation { self.0 } else { self.0.next_second() }
    }

    /// The last second in which the write can have taken effect.
    pub fn latest_commit(self) -> Time {
        self.0 + Self::WRITE_LIMIT
    }
}

/// A time on a node's clock, such as a container's start.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct NodeTime(pub Time);

impl NodeTime {
    /// How far a node's clock may be behind the API server's.
    const SKEW: Duration = Duration::from_secs(600);

    /// The latest that this can be on the API server's clock.
    pub fn latest(self) -> Time {
        self.0 + Self::SKEW
    }

    /// As if the two clocks agreed. Nothing that could call a stale pod fresh may rest on this alone.
    pub fn at_face_value(self) -> Time {
        self.0
    }
}

impl From<jiff::Timestamp> for Time {
    fn from(timestamp: jiff::Timestamp) -> Self {
        Self(timestamp.as_millisecond())
    }
}

fn millis(duration: Duration) -> i64 {
    duration.as_millis().try_into().unwrap_or(i64::MAX)
}

impl ops::Add<Duration> for Time {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(millis(duration)))
    }
}

impl ops::Sub<Duration> for Time {
    type Output = Self;

    fn sub(self, duration: Duration) -> Self {
        Self(self.0.saturating_sub(millis(duration)))
    }
}

/// RFC 3339, to the second.
impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.floor().timestamp())
    }
}

/// A duration in Go's notation, to the second above one second: `1h30m`, `45s`, `250ms`.
pub fn span(duration: Duration) -> String {
    let seconds = duration.as_secs();
    if seconds == 0 && duration.subsec_millis() > 0 {
        return format!("{}ms", duration.subsec_millis());
    }
    let parts = [(seconds / 3600, 'h'), (seconds / 60 % 60, 'm'), (seconds % 60, 's')];
    let text: String = parts.iter().filter(|(n, _)| *n > 0).map(|(n, unit)| format!("{n}{unit}")).collect();
    if text.is_empty() { "0s".into() } else { text }
}
