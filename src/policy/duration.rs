//! Durations in Go's notation, as flags and annotations give them.

use std::time::Duration;

use crate::model::{limits, quote};

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("{0} is not a duration; write a number and a unit (ms, s, m or h), such as 90s or 1h30m")]
    Syntax(String),
    #[error("{0} is negative; write 0s for no wait")]
    Negative(String),
    #[error("{0} is longer than a year, the most that lull accepts")]
    TooLong(String),
}

const UNITS: [(&str, u64); 8] = [
    ("ns", 1),
    ("us", 1_000),
    ("\u{b5}s", 1_000),
    ("\u{3bc}s", 1_000),
    ("ms", 1_000_000),
    ("s", 1_000_000_000),
    ("m", 60_000_000_000),
    ("h", 3_600_000_000_000),
];

/// Reads `90s`, `1h30m`, `1.5m` or a bare `0`.
pub fn parse(text: &str) -> Result<Duration, Error> {
    let syntax = || Error::Syntax(quote(text));
    let mut rest = text.strip_prefix(['+', '-']).unwrap_or(text);
    if rest == "0" {
        return Ok(Duration::ZERO);
    }
    let is_number = |c: char| c.is_ascii_digit() || c == '.';
    let mut nanos = 0.0;
    loop {
        let (number, tail) = rest.split_at(rest.find(|c| !is_number(c)).ok_or_else(syntax)?);
        let (unit, tail) = tail.split_at(tail.find(is_number).unwrap_or(tail.len()));
        let (_, scale) = UNITS.iter().find(|(name, _)| *name == unit).ok_or_else(syntax)?;
        nanos += number.parse::<f64>().map_err(|_| syntax())? * *scale as f64;
        rest = tail;
        if rest.is_empty() {
            break;
        }
    }
    if text.starts_with('-') && nanos > 0.0 {
        Err(Error::Negative(quote(text)))
    } else if nanos > limits::DURATION.as_nanos() as f64 {
        Err(Error::TooLong(quote(text)))
    } else {
        Ok(Duration::from_nanos(nanos.round() as u64))
    }
}
