//! What the tz database says that an abbreviation such as PDT stands for.

use std::collections::HashMap;
use std::fmt;
use std::rc::Rc;

use chrono::{Datelike, FixedOffset, NaiveDate, NaiveDateTime, NaiveTime, Offset, TimeZone};
use chrono_tz::{OffsetName, TZ_VARIANTS, Tz};

use super::Zone;

/// Named in messages before the zones that merely come first in the alphabet.
const FAMILIAR: [Tz; 8] = [
    Tz::America__Chicago,
    Tz::America__Denver,
    Tz::America__Los_Angeles,
    Tz::America__New_York,
    Tz::Asia__Kolkata,
    Tz::Asia__Shanghai,
    Tz::Europe__Berlin,
    Tz::Europe__Dublin,
];
/// chrono-tz knows of no change of the clocks after this year.
const LAST_YEAR: i32 = 2099;

/// One of the offsets that an abbreviation stands for.
#[derive(Debug)]
pub(super) struct Meaning {
    pub offset: FixedOffset,
    /// At least one.
    pub zones: Vec<Tz>,
}

impl Meaning {
    pub(super) fn holds_in(&self, zone: Zone) -> bool {
        match zone {
            Zone::Named(tz) => self.zones.contains(&tz),
            Zone::Fixed(offset) => offset == self.offset,
        }
    }
}

impl fmt::Display for Meaning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.offset, self.zones[0])
    }
}

type Year = HashMap<String, Rc<[Meaning]>>;

/// Goes through the zones once for each year that it is asked about.
#[derive(Default)]
pub(super) struct Abbreviations(HashMap<i32, Year>);

impl Abbreviations {
    /// The meanings of the whole year count. People write PST in July too, and on that day only
    /// Manila's clocks bear the name.
    pub(super) fn meanings(&mut self, name: &str, date: NaiveDate) -> Option<Rc<[Meaning]>> {
        let year = self.0.entry(date.year().min(LAST_YEAR)).or_insert_with_key(|y| survey(*y));
        year.get(&name.to_ascii_uppercase()).cloned()
    }
}

fn survey(year: i32) -> Year {
    let days = (1..=365).step_by(7).filter_map(|day| NaiveDate::from_yo_opt(year, day));
    let mut found = HashMap::<String, Vec<Meaning>>::new();
    let others = TZ_VARIANTS.iter().filter(|tz| !FAMILIAR.contains(tz));
    for &tz in FAMILIAR.iter().chain(others) {
        let mut offsets: Vec<_> = days.clone().map(|day| tz.offset_from_utc_date(&day)).collect();
        offsets.dedup();
        for offset in offsets {
            let Some(name) = offset.abbreviation().map(str::to_ascii_uppercase) else { continue };
            let (offset, meanings) = (offset.fix(), found.entry(name).or_default());
            match meanings.iter_mut().find(|meaning| meaning.offset == offset) {
                Some(meaning) => meaning.zones.push(tz),
                None => meanings.push(Meaning { offset, zones: vec![tz] }),
            }
        }
    }
    found.into_iter().map(|(name, meanings)| (name, meanings.into())).collect()
}

/// The zone's offset, if its clocks bore this name when they showed this time.
pub(super) fn offset_called(name: &str, tz: Tz, local: NaiveDateTime) -> Option<FixedOffset> {
    let offsets = tz.offset_from_local_datetime(&local);
    let mut called = [offsets.earliest(), offsets.latest()]
        .into_iter()
        .flatten()
        .filter(|offset| offset.abbreviation().is_some_and(|own| own.eq_ignore_ascii_case(name)))
        .map(|offset| offset.fix());
    let first = called.next()?;
    // Moscow has put its clocks back and kept their name.
    called.all(|second| second == first).then_some(first)
}

/// The zones whose clocks bore each of these names on its day. One name alone proves nothing:
/// PST all year round is as likely to be a careless Los Angeles as Manila.
pub(super) fn zones_proven_by(uses: &[(String, NaiveDate)]) -> Vec<Tz> {
    if uses.iter().all(|(name, _)| *name == uses[0].0) {
        return Vec::new();
    }
    let ends = [NaiveTime::MIN, NaiveTime::MIN - chrono::TimeDelta::seconds(1)];
    let fits = |tz: &Tz| {
        uses.iter().all(|(name, day)| {
            ends.iter().any(|end| offset_called(name, *tz, day.and_time(*end)).is_some())
        })
    };
    TZ_VARIANTS.into_iter().filter(fits).collect()
}
