//! The spellings of time that tables have beyond those of events.

use chrono::format::{Parsed, StrftimeItems, parse_and_remainder};
use chrono::{DateTime, Datelike, FixedOffset, NaiveDate, NaiveDateTime, NaiveTime};
use lasthop_events::Timestamp;

use super::Zone;

const DATES: &[&str] = &[
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%Y.%m.%d",
    "%d %B %Y",
    "%d-%B-%Y",
    "%d/%B/%Y",
    "%d-%B-%y",
    "%B %d, %Y",
    "%B %d %Y",
    "%A, %d %B %Y",
    "%A, %B %d, %Y",
    "%A %B %d %Y",
    "%Y%m%d",
];
const CLOCKS: &[&str] = &["%I:%M:%S%.f %p", "%I:%M %p", "%H:%M:%S%.f", "%H:%M", "%H%M%S%.f"];
const MICROS_A_DAY: f64 = 86_400e6;
/// PostgreSQL's own style, which puts the year after the clock as `date` does.
const YEAR_LAST: &[&str] = &["%a %b %d %H:%M:%S%.f", "%a %d %b %H:%M:%S%.f"];
/// How the least date of MySQL, Go and .NET starts, in each of PostgreSQL's styles.
const ZEROS: &[&str] = &[
    "0000-00-00",
    "0001-01-01",
    "01/01/0001",
    "01.01.0001",
    "01-01-0001",
    "Mon Jan 01 00:00:00 0001",
    "Mon 01 Jan 00:00:00 0001",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Time<'a> {
    At(Written<'a>),
    /// A zero that a program wrote for "has not happened".
    Never,
    /// Unreadable, unless a [`DateOrder`](super::DateOrder) reads it.
    Other,
}

/// What a clock showed, and what the text says of that clock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Written<'a> {
    pub local: NaiveDateTime,
    pub zone: Stated<'a>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stated<'a> {
    Nothing,
    Zone(Zone),
    /// Yet to be looked up, as what it means depends on the date.
    Name(&'a str),
}

impl Written<'_> {
    fn new(time: Timestamp, zone: Stated<'static>) -> Option<Self> {
        Some(Self { local: DateTime::from_timestamp_micros(time.0)?.naive_utc(), zone })
    }

    pub(super) fn at(self, offset: FixedOffset) -> Timestamp {
        let local = self.local.and_utc().timestamp_micros();
        Timestamp(local - i64::from(offset.local_minus_utc()) * 1_000_000)
    }

    /// The epoch stays a zero whichever zone the table's other times are in.
    pub(super) fn is_zero(self) -> bool {
        self.local == DateTime::UNIX_EPOCH.naive_utc()
            && matches!(self.zone, Stated::Nothing | Stated::Zone(Zone::UTC))
    }
}

pub(super) fn read(text: &str) -> Time<'_> {
    let utc = Stated::Zone(Zone::UTC);
    let time = match text.parse::<f64>() {
        Ok(0.0 | -1.0) => return Time::Never,
        // A spreadsheet's days since 1899, then SQLite's Julian days, which count from Greenwich.
        Ok(days @ 30_000.0..80_000.0) => Written::new(from_days(days - 25_569.0), Stated::Nothing),
        Ok(days @ 2_440_000.0..2_500_000.0) => Written::new(from_days(days - 2_440_587.5), utc),
        Ok(19e6..21e6 | 19e12..21e12) => dated(text, "%Y%m%d"),
        // As an epoch this would be before 1973, and drop out of every window unnoticed.
        Ok(..1e8) => None,
        _ if ZEROS.iter().any(|zero| text.starts_with(zero)) => return Time::Never,
        _ => (text.parse().ok().filter(|time| *time >= Timestamp(0)))
            .and_then(|time| Written::new(time, if is_bare(text) { Stated::Nothing } else { utc })),
    };
    let time = time
        .or_else(|| YEAR_LAST.iter().find_map(|format| year_last(text, format)))
        .or_else(|| DATES.iter().find_map(|format| dated(text, format)));
    match time {
        Some(time) if time.is_zero() => Time::Never,
        Some(time) => Time::At(time),
        None => Time::Other,
    }
}

/// Whether a time that an event could have is a date and a clock with nothing after them.
fn is_bare(text: &str) -> bool {
    let of_clock = |c: char| c.is_ascii_digit() || c.is_whitespace() || "T:.".contains(c);
    text.splitn(3, '-').nth(2).is_some_and(|rest| rest.chars().all(of_clock))
}

/// To the millisecond, which is all that a count of days can hold.
fn from_days(days: f64) -> Timestamp {
    Timestamp((days * MICROS_A_DAY / 1e3).round() as i64 * 1_000)
}

/// A date in this format, then perhaps a clock time, then perhaps a zone.
pub(super) fn dated<'a>(text: &'a str, format: &str) -> Option<Written<'a>> {
    let (date, rest) = NaiveDate::parse_and_remainder(text, format).ok()?;
    let run_on = rest.starts_with(|c: char| c.is_ascii_digit()) && format != "%Y%m%d";
    if date.year() < 1970 || run_on {
        return None;
    }
    let rest = rest.trim_start_matches([' ', ',', 'T', ':']).trim_start_matches("at ");
    let pointed = rest.replace(',', ".");
    let (clock, zone) = match rest.is_empty() {
        true => (NaiveTime::MIN, ""),
        false => CLOCKS.iter().find_map(|format| {
            let (clock, zone) = NaiveTime::parse_and_remainder(&pointed, format).ok()?;
            // America/Denver does not start with AM.
            let mid_word = format.ends_with("%p") && zone.starts_with(char::is_alphabetic);
            (!mid_word).then_some((clock, zone))
        })?,
    };
    Some(Written { local: date.and_time(clock), zone: stated(&rest[rest.len() - zone.len()..])? })
}

/// A day and a clock time in this format, then the year, with perhaps a zone on either side.
fn year_last<'a>(text: &'a str, format: &str) -> Option<Written<'a>> {
    let mut parsed = Parsed::new();
    let rest = parse_and_remainder(&mut parsed, text, StrftimeItems::new(format)).ok()?.trim();
    let (year, zone) = match rest.starts_with(|c: char| c.is_ascii_digit()) {
        true => rest.split_once(' ').unwrap_or((rest, "")),
        false => rest.rsplit_once(' ').map(|(zone, year)| (year, zone))?,
    };
    parsed.set_year(year.parse().ok().filter(|year| (1970..=9999).contains(year))?).ok()?;
    Some(Written { local: parsed.to_naive_datetime_with_offset(0).ok()?, zone: stated(zone)? })
}

/// An offset says all there is to say, so a name after it is not looked at.
fn stated(text: &str) -> Option<Stated<'_>> {
    let text = text.trim();
    if text.is_empty() {
        return Some(Stated::Nothing);
    }
    let (first, rest) = text.split_once([' ', '[']).unwrap_or((text, ""));
    // In `UTC +02:00` and `GMT Standard Time`, the first word is not the offset.
    if matches!(first, "UTC" | "GMT") && !rest.is_empty() {
        return Zone::fixed(rest).map(Stated::Zone);
    }
    let name = text.trim_matches(['(', ')', '[', ']']);
    let is_name = name.starts_with(|c: char| c.is_ascii_alphabetic()) && !name.contains(' ');
    Zone::fixed(first).map(Stated::Zone).or(is_name.then_some(Stated::Name(name)))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// With no zone, in UTC.
    fn instant(text: &str) -> Option<Timestamp> {
        let Time::At(written) = read(text) else { return None };
        match written.zone {
            Stated::Nothing => Some(written.at(Zone::UTC.offset(written.local).ok()?)),
            Stated::Zone(zone) => Some(written.at(zone.offset(written.local).ok()?)),
            Stated::Name(_) => None,
        }
    }

    #[test]
    fn spellings_of_one_instant_agree() {
        for text in [
            "2026-09-01T14:30:00Z",
            "2026-09-01T14:30:00",
            "2026-09-01T14:30Z",
            "2026-09-01 14:30",
            "2026-09-01 14:30:00,000",
            "2026-09-01 16:30:00+02",
            "2026-09-01 14:30:00 UTC",
            "2026-09-01 16:30:00 +0200 CEST",
            "2026/9/1 2:30 PM",
            "1 Sep 2026 14:30",
            "01-Sep-26 14:30:00",
            "September 1, 2026 at 2:30:00 pm",
            "Tue, 01 Sep 2026 14:30:00 GMT",
            "Tue Sep 01 2026 16:30:00 GMT+0200 (Central European Summer Time)",
            "Tue Sep 01 14:30:00 2026",
            "Tue 01 Sep 20:15:00 2026 +0545",
            "Tue Sep  1 14:30:00 UTC 2026",
            "2026-09-01T16:30+02:00[Europe/Berlin]",
            "2026-09-01 16:30:00 UTC +02:00",
            "20260901T143000Z",
            "20260901143000",
            "1788273000",
            "1788273000000.0",
            "46266.604166667",
            "2461285.104166667",
        ] {
            assert_eq!(instant(text), Some(Timestamp(1_788_273_000_000_000)), "{text}");
        }
    }

    #[test]
    fn a_zero_is_not_a_time() {
        for text in [
            "0",
            "0000-00-00 00:00:00",
            "0001-01-01T00:00:00Z",
            "1970-01-01 00:00:00",
            "01/01/0001 00:00:00",
            "Thu Jan 01 00:00:00 1970",
        ] {
            assert_eq!(read(text), Time::Never, "{text}");
        }
    }

    #[test]
    fn nothing_doubtful_is_guessed() {
        for text in
            ["1", "true", "03/04/2026", "01-09-26 10:00:00", "Mon Sep 01 14:30:00 2026", "inf"]
        {
            assert_eq!(read(text), Time::Other, "{text}");
        }
    }

    #[test]
    fn only_a_local_time_is_left_without_a_zone() {
        let bare = |text| matches!(read(text), Time::At(Written { zone: Stated::Nothing, .. }));
        for text in
            ["2026-09-01T14:30:00.5", "2026-9-1 4:30:00", "2026-09-01", "20260901", "46266.6"]
        {
            assert!(bare(text), "{text}");
        }
        for text in [
            "2026-09-01t14:30:00z",
            "2026-09-01 14:30:00-00",
            "2026-09-01 14:30:00\u{2212}07:00",
            "1788273000",
            "2461285.1",
        ] {
            assert!(instant(text).is_some() && !bare(text), "{text}");
        }
    }
}
