//! Instants, and the spellings in which producers give them.

use std::fmt;
use std::ops::{Add, RangeInclusive, Sub};
use std::str::FromStr;
use std::time::Duration;

use chrono::{DateTime, NaiveDateTime, SecondsFormat, Utc};

/// Microseconds since the Unix epoch, in UTC.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Timestamp(pub i64);

/// The years 1 to 9999: what RFC 3339 can spell, and far from any overflow in date arithmetic.
const SPELLABLE: RangeInclusive<i64> = -62_135_596_800_000_000..=253_402_300_799_999_999;

impl Timestamp {
    pub fn now() -> Self {
        Self(Utc::now().timestamp_micros())
    }

    pub fn seconds(self) -> f64 {
        self.0 as f64 / 1e6
    }

    /// Reads a time that a person typed, who may give only the day: that is its start, in UTC.
    pub fn parse_day_or_time(text: &str) -> Result<Self, &'static str> {
        text.parse().or_else(|problem| format!("{} 00:00:00", text.trim()).parse().or(Err(problem)))
    }

    pub(crate) fn checked(micros: i64) -> Option<Self> {
        SPELLABLE.contains(&micros).then_some(Self(micros))
    }

    /// Reads an epoch number whose size tells its unit: 1e11 seconds would be the year 5138,
    /// while 1e11 milliseconds is 1973.
    fn from_epoch(text: &str) -> Option<Self> {
        let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
        let digits = |part: &str| part.bytes().all(|byte| byte.is_ascii_digit());
        if !digits(whole) || !digits(fraction) {
            return None;
        }
        let whole: i128 = whole.parse::<u64>().ok()?.into();
        let nanos_per_unit = match whole {
            ..100_000_000_000 => 1_000_000_000,
            100_000_000_000..100_000_000_000_000 => 1_000_000,
            100_000_000_000_000..100_000_000_000_000_000 => 1_000,
            _ => 1,
        };
        let billionths: i128 = format!("{fraction:0<9.9}").parse().ok()?;
        let nanos = whole * nanos_per_unit + billionths * nanos_per_unit / 1_000_000_000;
        Self::checked(i64::try_from(nanos / 1_000).ok()?)
    }
}

impl FromStr for Timestamp {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim();
        let in_utc =
            |format| NaiveDateTime::parse_from_str(text, format).map(|time| time.and_utc().into());
        let dated = || {
            let time = DateTime::parse_from_rfc3339(text)
                // The offsets that strftime and PostgreSQL write: +0200 and +02.
                .or_else(|_| DateTime::parse_from_str(&text.replacen('T', " ", 1), "%F %T%.f%#z"))
                .or_else(|_| in_utc("%F %T%.f"))
                .or_else(|_| in_utc("%FT%T%.f"));
            Self::checked(time.ok()?.timestamp_micros())
        };
        // Only after a year of four digits, since chrono would take 26-09-01 for the year 26.
        let time = if text.find('-') == Some(4) { dated() } else { Self::from_epoch(text) };
        time.ok_or(
            "not a time: use RFC 3339 (2026-09-01T10:00:00Z), 2026-09-01 10:00:00 in UTC, \
             or an epoch number",
        )
    }
}

impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match DateTime::from_timestamp_micros(self.0) {
            Some(time) => f.write_str(&time.to_rfc3339_opts(SecondsFormat::AutoSi, true)),
            None if self.0 < 0 => f.write_str("-infinity"),
            None => f.write_str("infinity"),
        }
    }
}

impl serde::Serialize for Timestamp {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> serde::Deserialize<'de> for Timestamp {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}

fn micros(duration: Duration) -> i64 {
    i64::try_from(duration.as_micros()).unwrap_or(i64::MAX)
}

impl Add<Duration> for Timestamp {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(micros(duration)))
    }
}

impl Sub<Duration> for Timestamp {
    type Output = Self;

    fn sub(self, duration: Duration) -> Self {
        Self(self.0.saturating_sub(micros(duration)))
    }
}
