//! The spellings of time that tables have beyond those of events. A time with no zone is UTC.

use std::str::FromStr;

use chrono::format::{Parsed, StrftimeItems, parse_and_remainder};
use chrono::{Datelike, NaiveDate, NaiveTime};
use lasthop_events::Timestamp;

/// The order of the numbers in a date such as 03/04/2026.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DateOrder {
    DayFirst,
    MonthFirst,
    YearFirst,
}

impl DateOrder {
    pub(super) const ALL: [Self; 3] = [Self::DayFirst, Self::MonthFirst, Self::YearFirst];

    fn formats(self) -> &'static [&'static str] {
        match self {
            Self::DayFirst => {
                &["%d/%m/%Y", "%d-%m-%Y", "%d.%m.%Y", "%d/%m/%y", "%d-%m-%y", "%d.%m.%y"]
            }
            // Nobody who puts the month first writes dots.
            Self::MonthFirst => &["%m/%d/%Y", "%m-%d-%Y", "%m/%d/%y", "%m-%d-%y"],
            Self::YearFirst => &["%y/%m/%d", "%y-%m-%d"],
        }
    }

    pub(super) fn read(self, text: &str) -> Option<Timestamp> {
        self.formats().iter().find_map(|format| dated(text, format))
    }
}

impl FromStr for DateOrder {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.to_lowercase().as_str() {
            "dmy" => Ok(Self::DayFirst),
            "mdy" => Ok(Self::MonthFirst),
            "ymd" => Ok(Self::YearFirst),
            _ => Err("use dmy, mdy or ymd"),
        }
    }
}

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

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Time {
    At(Timestamp),
    /// A zero that a program wrote for "has not happened".
    Never,
    /// Unreadable, unless a [`DateOrder`] reads it.
    Other,
}

pub(super) fn read(text: &str) -> Time {
    let time = match text.parse::<f64>() {
        Ok(0.0 | -1.0) => return Time::Never,
        // A spreadsheet's days since 1899, then SQLite's Julian days.
        Ok(days @ 30_000.0..80_000.0) => Some(from_days(days - 25_569.0)),
        Ok(days @ 2_440_000.0..2_500_000.0) => Some(from_days(days - 2_440_587.5)),
        Ok(19e6..21e6 | 19e12..21e12) => dated(text, "%Y%m%d"),
        // As an epoch this would be before 1973, and drop out of every window unnoticed.
        Ok(..1e8) => None,
        _ if text.starts_with("0000-00-00") || text.starts_with("0001-01-01") => {
            return Time::Never;
        }
        _ => text.parse().ok().filter(|time| *time >= Timestamp(0)),
    };
    match time.or_else(|| DATES.iter().find_map(|format| dated(text, format))) {
        Some(Timestamp(0)) => Time::Never,
        Some(time) => Time::At(time),
        None => Time::Other,
    }
}

/// To the millisecond, which is all that a count of days can hold.
fn from_days(days: f64) -> Timestamp {
    Timestamp((days * MICROS_A_DAY / 1e3).round() as i64 * 1_000)
}

/// A date in this format, then perhaps a clock time, then perhaps a zone.
fn dated(text: &str, format: &str) -> Option<Timestamp> {
    let (date, rest) = NaiveDate::parse_and_remainder(text, format).ok()?;
    let run_on = rest.starts_with(|c: char| c.is_ascii_digit()) && format != "%Y%m%d";
    if date.year() < 1970 || run_on {
        return None;
    }
    let rest = rest.trim_start_matches([' ', ',', 'T', ':']).trim_start_matches("at ");
    let rest = rest.replace(',', ".");
    let (clock, zone) = match rest.is_empty() {
        true => (NaiveTime::MIN, ""),
        false => {
            CLOCKS.iter().find_map(|clock| NaiveTime::parse_and_remainder(&rest, clock).ok())?
        }
    };
    let local = date.and_time(clock).and_utc().timestamp_micros();
    Some(Timestamp(local - i64::from(offset_seconds(zone)?) * 1_000_000))
}

/// A name such as CST is refused unless an offset comes first, since several zones share it.
fn offset_seconds(zone: &str) -> Option<i32> {
    let zone = zone.trim().trim_start_matches("UTC").trim_start_matches("GMT");
    if zone.is_empty() {
        return Some(0);
    }
    let mut parsed = Parsed::new();
    let (offset, _name) = zone.split_once(' ').unwrap_or((zone, ""));
    let rest = parse_and_remainder(&mut parsed, offset, StrftimeItems::new("%#z")).ok()?;
    parsed.offset().filter(|_| rest.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(text: &str) -> Timestamp {
        text.parse().unwrap()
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
            "20260901T143000Z",
            "20260901143000",
            "1788273000",
            "1788273000000.0",
            "46266.604166667",
            "2461285.104166667",
        ] {
            assert_eq!(read(text), Time::At(at("2026-09-01T14:30:00Z")), "{text}");
        }
    }

    #[test]
    fn a_zero_is_not_a_time() {
        for text in ["0", "0000-00-00 00:00:00", "0001-01-01T00:00:00Z", "1970-01-01 00:00:00"] {
            assert_eq!(read(text), Time::Never, "{text}");
        }
    }

    #[test]
    fn nothing_doubtful_is_guessed() {
        for text in ["1", "true", "03/04/2026", "01-09-26 10:00:00", "2026-09-01 10:00 CST", "inf"]
        {
            assert_eq!(read(text), Time::Other, "{text}");
        }
    }

    #[test]
    fn an_order_reads_only_dates_that_fit_it() {
        let readings = |text| DateOrder::ALL.map(|order| order.read(text));
        let (april, march) = (at("2026-04-03T00:00:00Z"), at("2026-03-04T00:00:00Z"));
        assert_eq!(readings("03/04/2026"), [Some(april), Some(march), None]);
        assert_eq!(readings("03.04.2026"), [Some(april), None, None]);
        assert_eq!(readings("4/13/26 9:05"), [None, Some(at("2026-04-13T09:05:00Z")), None]);
    }
}
