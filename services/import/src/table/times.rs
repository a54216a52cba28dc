//! Turns a table's times into instants. What a cell leaves open, the order of its date or its
//! zone, is settled by an option or by the table's other times, and is never guessed.

use std::cell::{OnceCell, RefCell};
use std::collections::{BTreeSet, HashSet};

use anyhow::{Result, anyhow};
use chrono::{FixedOffset, NaiveDateTime};
use chrono_tz::Tz;
use lasthop_events::Timestamp;

use super::abbreviations::{self, Abbreviations, Meaning};
use super::time::{self, Stated, Time, Written};
use super::{DateOrder, Fault, Scan, Zone};
use crate::Import;

pub(super) struct Times<'a> {
    rows: &'a dyn Scan,
    /// The positions of the columns that hold times.
    columns: Vec<usize>,
    import: &'a Import,
    /// The orders that fit all of the table's dates, found when a date first needs them.
    orders: OnceCell<Vec<DateOrder>>,
    /// The zones that fit all of the table's abbreviations, found likewise.
    zones: OnceCell<Vec<Tz>>,
    abbreviations: RefCell<Abbreviations>,
    /// Each abbreviation that was met, with its offset in seconds and a zone that has it.
    met: RefCell<BTreeSet<(String, i32, &'static str)>>,
}

impl<'a> Times<'a> {
    pub(super) fn new(rows: &'a dyn Scan, columns: Vec<usize>, import: &'a Import) -> Self {
        let (orders, zones, abbreviations, met) = Default::default();
        Self { rows, columns, import, orders, zones, abbreviations, met }
    }

    /// `None` is a zero that stands for "has not happened".
    pub(super) fn read(&self, column: &str, text: &str) -> Result<Option<Timestamp>, Fault> {
        let Some(written) = self.written(column, text)? else { return Ok(None) };
        let invalid = |problem| Fault::invalid(column, &format!("{text:.60?} {problem}"));
        let zone = match written.zone {
            Stated::Nothing => self.import.timezone.unwrap_or(Zone::UTC),
            Stated::Zone(zone) => zone,
            Stated::Name(name) => {
                let meanings = self.abbreviations.borrow_mut().meanings(name, written.local.date());
                // CET and EST also name zones, but after a clock they are abbreviations.
                match meanings {
                    Some(all) => {
                        Zone::Fixed(self.meant(column, text, name, written.local, &all)?)
                    }
                    None => Zone::named(name).ok_or_else(|| {
                        invalid(format!(
                            "is not a time: the tz database has no zone {name:.40} in that year; \
                             write an offset, as in 2026-09-01T10:00:00+08:00"
                        ))
                    })?,
                }
            }
        };
        let time = written.at(zone.offset(written.local).map_err(invalid)?);
        Ok(Some(time).filter(|time| *time != Timestamp(0)))
    }

    /// For a note, since other software means other things by AST or BST than the tz database.
    pub(super) fn abbreviations_read(&self) -> Option<String> {
        let met = self.met.borrow();
        let each = met.iter().filter_map(|(name, seconds, zone)| {
            Some(format!("{name} {} ({zone})", FixedOffset::east_opt(*seconds)?))
        });
        (!met.is_empty()).then(|| each.collect::<Vec<_>>().join(", "))
    }

    fn written<'t>(&self, column: &str, text: &'t str) -> Result<Option<Written<'t>>, Fault> {
        match time::read(text) {
            Time::At(time) => return Ok(Some(time)),
            Time::Never => return Ok(None),
            Time::Other => {}
        }
        let readings = |orders: &[DateOrder]| {
            let mut times: Vec<_> = orders.iter().filter_map(|order| order.read(text)).collect();
            times.dedup();
            times
        };
        let mut times = match self.import.date_order {
            Some(order) => readings(&[order]),
            None => readings(&DateOrder::ALL),
        };
        if times.len() > 1 {
            let settled = readings(self.orders().map_err(Fault::Table)?);
            times = if settled.is_empty() { times } else { settled };
        }
        match times[..] {
            [time] => Ok(Some(time).filter(|time| !time.is_zero())),
            [] => Err(Fault::invalid(
                column,
                &format!("{text:.40?} is not a time; write it as in 2026-09-01T10:00:00Z"),
            )),
            [one, other, ..] => Err(Fault::Table(anyhow!(
                "{column} {text:?} is ambiguous: it could be {} or {}; say which with \
                 --date-order dmy, mdy or ymd",
                one.local,
                other.local
            ))),
        }
    }

    /// The offset that an abbreviation with these meanings stands for in this cell.
    fn meant(
        &self,
        column: &str,
        text: &str,
        name: &str,
        local: NaiveDateTime,
        meanings: &[Meaning],
    ) -> Result<FixedOffset, Fault> {
        let only = |fits: &dyn Fn(&Meaning) -> bool| {
            let mut fitting = meanings.iter().filter(|meaning| fits(meaning));
            fitting.next().filter(|_| fitting.next().is_none())
        };
        let in_zone = |zone| {
            let then = match zone {
                Zone::Named(tz) => abbreviations::offset_called(name, tz, local),
                Zone::Fixed(_) => None,
            };
            only(&|meaning| then.map_or_else(|| meaning.holds_in(zone), |o| o == meaning.offset))
        };
        let mut meaning = only(&|_| true).or_else(|| in_zone(self.import.timezone?));
        if meaning.is_none() {
            let proven = self.zones().map_err(Fault::Table)?;
            meaning = only(&|meaning| proven.iter().any(|tz| meaning.zones.contains(tz)));
        }
        if let Some(Meaning { offset, zones }) = meaning {
            let met = (name.to_ascii_uppercase(), offset.local_minus_utc(), zones[0].name());
            self.met.borrow_mut().insert(met);
            return Ok(*offset);
        }

        let candidates: Vec<_> = meanings.iter().map(Meaning::to_string).collect();
        let problem = format!("{text:.60?} is ambiguous: {name} is {}", candidates.join(" or "));
        Err(match self.import.timezone {
            None => Fault::Table(anyhow!(
                "{column} {problem}; say which with --timezone, as in --timezone {}",
                meanings[0].zones[0]
            )),
            // A table of several zones has no one answer, and its other rows can still be read.
            Some(zone) => Fault::invalid(
                column,
                &format!(
                    "{problem}, and --timezone {zone} does not say which; give one of those, or \
                     write the offset"
                ),
            ),
        })
    }

    fn orders(&self) -> Result<&[DateOrder]> {
        if let Some(orders) = self.orders.get() {
            return Ok(orders);
        }
        let mut orders = DateOrder::ALL.to_vec();
        self.each(|text| {
            // A date with dots is read day first whatever its neighbours are.
            let telling = !text.get(..3).unwrap_or(text).contains('.');
            if telling && DateOrder::ALL.iter().any(|order| order.read(text).is_some()) {
                orders.retain(|order| order.read(text).is_some());
            }
        })?;
        Ok(self.orders.get_or_init(|| orders))
    }

    fn zones(&self) -> Result<&[Tz]> {
        if let Some(zones) = self.zones.get() {
            return Ok(zones);
        }
        let mut uses = HashSet::new();
        self.each(|text| {
            // A cell that cannot be read is reported when its row's turn comes.
            if let Ok(Some(Written { local, zone: Stated::Name(name) })) = self.written("", text)
                && self.abbreviations.borrow_mut().meanings(name, local.date()).is_some()
            {
                uses.insert((name.to_ascii_uppercase(), local.date()));
            }
        })?;
        Ok(self.zones.get_or_init(|| abbreviations::zones_proven_by(&Vec::from_iter(uses))))
    }

    fn each(&self, mut look: impl FnMut(&str)) -> Result<()> {
        self.rows.scan(&mut |row| {
            let cells = self.columns.iter().filter_map(|column| row[*column].as_deref());
            cells.map(str::trim).for_each(&mut look);
            Ok(())
        })
    }
}
