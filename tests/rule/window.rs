//! Maintenance windows: how they are written, and when they open.

use jiff::tz::TimeZone;
use lull::model::{Time, quote};
use lull::policy::window::*;

const DAYS: [&str; 7] = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];
const DAY_MINUTES: i64 = 24 * 60;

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
            let inside = (0..3).any(|nth| (start..start + length).contains(&(minutes - nth * DAY_MINUTES)));
            (!zone.to_ambiguous_timestamp(wall).is_ambiguous()).then_some(inside)
        };
        let base = Time::from_seconds(random.i64(1_700_000_000..1_900_000_000));
        let near = zone.following(base.timestamp()).next().map_or(base, |change| change.timestamp().into());
        let now = Time(near.0 + random.i64(-180..180) * 60_000);
        let opens = Window::parse(&text).unwrap().next_open(now);
        assert!(opens >= now && inside(opens) != Some(false), "{text} at {now} opens at {opens}");
        for earlier in [now, Time(opens.0 - 1), Time(random.i64(now.0..=opens.0))] {
            assert!(!(now..opens).contains(&earlier) || inside(earlier) != Some(true), "{text} at {earlier}");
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
    assert_eq!(error(&"01:00-02:00;".repeat(33)), Error::TooMany);
}
