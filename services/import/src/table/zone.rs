//! A time zone, by its name in the tz database or as an offset.

use std::collections::HashMap;
use std::fmt;
use std::str::FromStr;
use std::sync::LazyLock;

use chrono::format::{Parsed, StrftimeItems, parse};
use chrono::{FixedOffset, MappedLocalTime, NaiveDateTime, Offset, TimeZone};
use chrono_tz::{TZ_VARIANTS, Tz};
use lasthop_events::Timestamp;

static BY_NAME: LazyLock<HashMap<String, Tz>> =
    LazyLock::new(|| TZ_VARIANTS.iter().map(|tz| (tz.name().to_ascii_lowercase(), *tz)).collect());

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Zone {
    Named(Tz),
    Fixed(FixedOffset),
}

impl Zone {
    pub(crate) const UTC: Self = Self::Fixed(FixedOffset::east_opt(0).unwrap());

    pub(super) fn named(name: &str) -> Option<Self> {
        BY_NAME.get(&name.to_ascii_lowercase()).copied().map(Self::Named)
    }

    /// Reads `Z`, `UTC`, `-03`, `+05:45` or `GMT+0200`.
    pub(super) fn fixed(text: &str) -> Option<Self> {
        let offset = match text.strip_prefix("UTC").or(text.strip_prefix("GMT")) {
            Some("") => return Some(Self::UTC),
            rest => rest.unwrap_or(text),
        };
        let mut parsed = Parsed::new();
        parse(&mut parsed, offset, StrftimeItems::new("%#z")).ok()?;
        parsed.to_fixed_offset().ok().map(Self::Fixed)
    }

    pub(crate) fn is_utc(self) -> bool {
        [Self::UTC, Self::Named(Tz::UTC), Self::Named(Tz::Etc__UTC)].contains(&self)
    }

    /// When its clocks first showed this time, if they did.
    pub(crate) fn earliest(self, local: NaiveDateTime) -> Option<Timestamp> {
        let micros = match self {
            Self::Fixed(offset) => {
                offset.from_local_datetime(&local).earliest()?.timestamp_micros()
            }
            Self::Named(tz) => tz.from_local_datetime(&local).earliest()?.timestamp_micros(),
        };
        Some(Timestamp(micros))
    }

    /// The zone's offset when its clocks showed this time, or why there is not just one.
    pub(super) fn offset(self, local: NaiveDateTime) -> Result<FixedOffset, String> {
        let tz = match self {
            Self::Fixed(offset) => return Ok(offset),
            Self::Named(tz) => tz,
        };
        match tz.offset_from_local_datetime(&local).map(|offset| offset.fix()) {
            MappedLocalTime::Single(offset) => Ok(offset),
            MappedLocalTime::Ambiguous(first, second) => Err(format!(
                "happens twice in {tz}, as the clocks go back; write it with its offset, {first} \
                 or {second}"
            )),
            MappedLocalTime::None => Err(format!(
                "never happens in {tz}, as the clocks skip it; check the zone, or write the time \
                 with its offset"
            )),
        }
    }
}

impl FromStr for Zone {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim();
        Self::named(text)
            .or_else(|| Self::fixed(&text.to_ascii_uppercase()))
            .ok_or("use a name such as America/Los_Angeles, or an offset such as -08:00")
    }
}

impl fmt::Display for Zone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Named(tz) => tz.fmt(f),
            Self::Fixed(offset) => offset.fmt(f),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_timezone_is_a_name_in_any_case_or_an_offset() {
        for (text, zone) in [
            ("america/LOS_angeles", "America/Los_Angeles"),
            ("utc", "UTC"),
            ("-08", "-08:00"),
            ("+0545", "+05:45"),
            ("utc+05:30", "+05:30"),
        ] {
            assert_eq!(text.parse::<Zone>().unwrap().to_string(), zone);
        }
        for text in ["", "PST", "Berlin", "2", "+25:00", "+02:00 or so"] {
            assert!(text.parse::<Zone>().is_err(), "{text}");
        }
    }
}
