//! `lull.dev/window`: the weekly spans of wall-clock time in which a restart may begin.

use std::time::Duration;

use jiff::ToSpan;
use jiff::civil::{Date, DateTime};
use jiff::tz::{AmbiguousOffset, TimeZone};

use crate::model::{Time, limits, quote};

const DAYS: [&str; 7] = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];
const DAY_MINUTES: i64 = 24 * 60;
const MOST_SPANS: usize = 32;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error(
        "{0} has no time range; write days, a range and a zone, such as \"Mon-Fri 22:00-06:00 Europe/Berlin\""
    )]
    NoRange(String),
    #[error("{0} is not a time range; write HH:MM-HH:MM with two different times, such as 22:00-06:00")]
    Range(String),
    #[error("{0} is not a day; write Mon, Tue, Wed, Thu, Fri, Sat or Sun, or a range such as Mon-Fri")]
    Day(String),
    #[error("{0} is not a time zone; write an IANA name such as Europe/Berlin, or UTC")]
    Zone(String),
    #[error("it has more than {MOST_SPANS} spans; combine some")]
    TooMany,
    #[error("it is longer than {} bytes; shorten it", limits::WINDOW_BYTES)]
    TooLong,
}

#[derive(Clone, Debug, PartialEq)]
struct Span {
    /// By the day on which the span opens, Monday first.
    days: [bool; 7],
    /// Minutes from that day's midnight. The end may lie in the next day.
    start: i64,
    end: i64,
    zone: TimeZone,
}

/// One or more spans.
#[derive(Clone, Debug, PartialEq)]
pub struct Window {
    text: String,
    spans: Vec<Span>,
}

impl Window {
    /// Reads spans of the form `[days] HH:MM-HH:MM [zone]`, separated by semicolons or line breaks. A span without
    /// a zone takes the first one named, or UTC.
    pub fn parse(text: &str) -> Result<Self, Error> {
        let parts: Vec<_> = text.split([';', '\n']).map(str::trim).filter(|part| !part.is_empty()).collect();
        if parts.len() > MOST_SPANS {
            return Err(Error::TooMany);
        }
        if text.len() > limits::WINDOW_BYTES {
            return Err(Error::TooLong);
        }
        let parsed = parts.iter().map(|part| parse_span(part)).collect::<Result<Vec<_>, _>>()?;
        if parsed.is_empty() {
            return Err(Error::NoRange(quote(text)));
        }
        let shared =
            parsed.iter().find(|(_, zoned)| *zoned).map_or(TimeZone::UTC, |(span, _)| span.zone.clone());
        let spans = parsed
            .into_iter()
            .map(|(span, zoned)| if zoned { span } else { Span { zone: shared.clone(), ..span } });
        Ok(Self { text: parts.join("; "), spans: spans.collect() })
    }

    /// The first moment from `now` on at which the window is open.
    pub fn next_open(&self, now: Time) -> Time {
        let openings = self.spans.iter().filter_map(|span| span.next_open(now));
        openings.min().unwrap_or(now + Duration::from_secs(24 * 3600))
    }
}

impl std::fmt::Display for Window {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.text)
    }
}

impl Span {
    fn next_open(&self, now: Time) -> Option<Time> {
        let today = now.timestamp().to_zoned(self.zone.clone()).date();
        // A span that a clock change swallows whole comes again a week later.
        (-1..=14).find_map(|offset: i32| {
            let day = today.checked_add(offset.days()).ok()?;
            let weekday = usize::try_from(day.weekday().to_monday_zero_offset()).ok()?;
            let (start, end) = (self.instant(day, self.start)?, self.instant(day, self.end)?);
            (self.days[weekday] && start < end && now < end).then_some(start.max(now))
        })
    }

    fn instant(&self, day: Date, minutes: i64) -> Option<Time> {
        let civil = DateTime::from(day).checked_add(minutes.minutes()).ok()?;
        let time = self.zone.to_ambiguous_timestamp(civil);
        let instant = match time.offset() {
            // The clock jumps over this time, and so passes it at the jump.
            AmbiguousOffset::Gap { .. } => self.zone.following(time.earlier().ok()?).next()?.timestamp(),
            _ => time.earlier().ok()?,
        };
        Some(instant.into())
    }
}

/// Also returns whether the span named its zone.
fn parse_span(text: &str) -> Result<(Span, bool), Error> {
    let text = text.replace('\u{2013}', "-").replace(" - ", "-");
    let words: Vec<_> = text.split_whitespace().collect();
    let at = words.iter().position(|word| word.starts_with(|c: char| c.is_ascii_digit()));
    let at = at.ok_or_else(|| Error::NoRange(quote(&text)))?;
    let (start, end) = parse_range(words[at]).ok_or_else(|| Error::Range(quote(words[at])))?;
    let days = if at == 0 { [true; 7] } else { parse_days(&words[..at].join(","))? };
    let named = words[at + 1..].join(" ");
    let zone = match named.as_str() {
        "" => TimeZone::UTC,
        name => TimeZone::get(name)
            .ok()
            .filter(|zone| !zone.is_unknown())
            .ok_or_else(|| Error::Zone(quote(name)))?,
    };
    Ok((Span { days, start, end, zone }, !named.is_empty()))
}

fn parse_range(text: &str) -> Option<(i64, i64)> {
    let minutes = |time: &str| {
        let (hour, minute) =
            time.split_once(':').filter(|(hour, minute)| hour.len() <= 2 && minute.len() == 2)?;
        let (hour, minute) = (i64::from(hour.parse::<u8>().ok()?), i64::from(minute.parse::<u8>().ok()?));
        Some(hour * 60 + minute).filter(|total| minute < 60 && *total <= DAY_MINUTES)
    };
    let (start, end) = text.split_once('-')?;
    let (start, end) = (minutes(start)?, minutes(end)?);
    (start != end && start < DAY_MINUTES)
        .then_some((start, if end < start { end + DAY_MINUTES } else { end }))
}

fn parse_days(text: &str) -> Result<[bool; 7], Error> {
    let day = |name: &str| {
        let lower = name.to_ascii_lowercase();
        DAYS.iter()
            .position(|day| lower.len() >= 3 && day.starts_with(&lower))
            .ok_or_else(|| Error::Day(quote(name)))
    };
    let mut days = [false; 7];
    for item in text.split(',').filter(|item| !item.is_empty()) {
        let (first, last) = item.split_once('-').unwrap_or((item, item));
        let (first, last) = (day(first)?, day(last)?);
        (0..=(last + 7 - first) % 7).for_each(|step| days[(first + step) % 7] = true);
    }
    if days.contains(&true) { Ok(days) } else { Err(Error::Day(quote(text))) }
}
