//! `lull.dev/window`: the weekly spans of wall-clock time in which a restart may begin.

use std::time::Duration;

use jiff::{
    ToSpan,
    civil::{Date, DateTime},
    tz::{AmbiguousOffset, TimeZone},
};

use crate::model::{notice::quote, time::Time};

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
}

#[derive(Clone, Debug)]
struct Span {
    /// By the day on which the span opens, Monday first.
    days: [bool; 7],
    /// Minutes from that day's midnight. The end may lie in the next day.
    start: i64,
    end: i64,
    zone: TimeZone,
}

/// One or more spans.
#[derive(Clone, Debug)]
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

#[cfg(test)]
mod tests {
    use super::*;

    fn opens(window: &str, now: &str) -> String {
        Window::parse(window).unwrap().next_open(Time::parse(now).unwrap()).to_string()
    }

    #[test]
    fn a_span_belongs_to_the_day_on_which_it_opens() {
        let window = "Mon-Fri 22:00-06:00 Europe/Berlin; Sun 12:00-24:00";
        // 9 January 2026 is a Friday.
        assert_eq!(opens(window, "2026-01-09T12:00:00Z"), "2026-01-09T21:00:00Z");
        assert_eq!(opens(window, "2026-01-10T04:59:59Z"), "2026-01-10T04:59:59Z");
        assert_eq!(opens(window, "2026-01-10T05:00:00Z"), "2026-01-11T11:00:00Z");
        assert_eq!(opens(window, "2026-01-12T01:00:00Z"), "2026-01-12T21:00:00Z");
    }

    #[test]
    fn an_hour_that_the_clock_skips_opens_nothing_outside_the_window() {
        // On 29 March 2026, Berlin goes from 02:00 to 03:00 at 01:00 UTC.
        assert_eq!(opens("02:00-02:30 Europe/Berlin", "2026-03-29T00:00:00Z"), "2026-03-30T00:00:00Z");
        assert_eq!(opens("01:00-02:30 Europe/Berlin", "2026-03-29T01:00:00Z"), "2026-03-29T23:00:00Z");
        assert_eq!(opens("02:30-04:00 Europe/Berlin", "2026-03-29T00:00:00Z"), "2026-03-29T01:00:00Z");
    }

    #[test]
    fn a_time_that_comes_twice_counts_the_first_time() {
        // On 25 October 2026, Berlin goes from 03:00 back to 02:00 at 01:00 UTC.
        assert_eq!(opens("02:00-02:30 Europe/Berlin", "2026-10-24T23:00:00Z"), "2026-10-25T00:00:00Z");
        assert_eq!(opens("02:00-02:30 Europe/Berlin", "2026-10-25T01:10:00Z"), "2026-10-26T01:00:00Z");
    }

    #[test]
    fn a_window_is_open_exactly_when_the_wall_clock_is_in_it() {
        let mut random = fastrand::Rng::with_seed(8);
        for _ in 0..3000 {
            let name =
                random.choice(["UTC", "Europe/Berlin", "America/Santiago", "Australia/Lord_Howe"]).unwrap();
            let zone = TimeZone::get(name).unwrap();
            let (day, start, length) = (random.usize(..7), random.i64(0..48) * 30, random.i64(1..48) * 30);
            let clock = |minutes: i64| format!("{:02}:{:02}", minutes / 60 % 24, minutes % 60);
            let text = format!(
                "{}-{} {}-{} {name}",
                DAYS[day],
                DAYS[(day + 2) % 7],
                clock(start),
                clock(start + length)
            );
            // `None` is a time that comes twice.
            let inside = |time: Time| {
                let wall = zone.to_datetime(time.timestamp());
                let days = (i64::from(wall.weekday().to_monday_zero_offset()) - day as i64).rem_euclid(7);
                let minutes = days * DAY_MINUTES + i64::from(wall.hour()) * 60 + i64::from(wall.minute());
                let inside =
                    (0..3).any(|nth| (start..start + length).contains(&(minutes - nth * DAY_MINUTES)));
                (!zone.to_ambiguous_timestamp(wall).is_ambiguous()).then_some(inside)
            };
            let base = Time::from_seconds(random.i64(1_700_000_000..1_900_000_000));
            let near =
                zone.following(base.timestamp()).next().map_or(base, |change| change.timestamp().into());
            let now = Time(near.0 + random.i64(-180..180) * 60_000);
            let opens = Window::parse(&text).unwrap().next_open(now);
            assert!(opens >= now && inside(opens) != Some(false), "{text} at {now} opens at {opens}");
            for earlier in [now, Time(opens.0 - 1), Time(random.i64(now.0..=opens.0))] {
                assert!(
                    !(now..opens).contains(&earlier) || inside(earlier) != Some(true),
                    "{text} at {earlier}"
                );
            }
        }
    }

    #[test]
    fn each_mistake_is_named() {
        let error = |text: &str| Window::parse(text).unwrap_err();
        assert_eq!(error(" ; "), Error::NoRange(quote(" ; ")));
        assert_eq!(error("Mon"), Error::NoRange(quote("Mon")));
        for range in ["22:00", "10:00-10:00", "24:00-01:00", "1:60-2:00", "22-06", "00:00-24:01"] {
            assert_eq!(error(range), Error::Range(quote(range)));
        }
        assert_eq!(error("Mo 01:00-02:00"), Error::Day(quote("Mo")));
        assert_eq!(error("01:00-02:00 Berlin"), Error::Zone(quote("Berlin")));
        assert_eq!(error(&"01:00-02:00;".repeat(MOST_SPANS + 1)), Error::TooMany);
    }
}
