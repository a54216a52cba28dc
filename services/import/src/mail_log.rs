//! Streams Postfix's log as receipts.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader, Read};
use std::mem::take;
use std::time::Duration;

use anyhow::Result;
use chrono::{DateTime, Datelike, NaiveDateTime};
use lasthop_events::{Cause, MAX_EVENT_BYTES, Rejection, Timestamp};
use lasthop_providers::{MailLog, Receipts};

use crate::event_file::{Prompt, blame};
use crate::open::Opened;
use crate::sink::Sink;
use crate::{Import, Purpose, Zone};

/// A line in the wrong time zone may seem this much younger than its file.
const ZONES_APART: Duration = Duration::from_secs(86_400);

/// Reads one log, which may have been rotated into several files.
pub(crate) struct Reader<'a> {
    log: MailLog,
    surface: &'a str,
    import: &'a Import,
}

impl<'a> Reader<'a> {
    pub(crate) fn new(surface: &'a str, import: &'a Import) -> Self {
        Self { log: MailLog::default(), surface, import }
    }

    pub(crate) fn read(&mut self, opened: Opened, sink: &Sink<'_>) -> Result<()> {
        let (Import { purpose, timezone, .. }, modified_at) = (self.import, opened.modified_at());
        let Opened { name, bytes, read, file, .. } = opened;
        sink.begin(&name, read, file.as_ref().map(|file| file.len()));
        let live = *purpose == Purpose::Send && file.is_none();
        let mut lines = BufReader::new(Prompt { bytes, sink: live.then_some(sink) });
        let mut receipts = Receipts::new("postfix", self.surface, purpose.arrival());
        let (mut line, mut unknown, mut zoneless) = (Vec::new(), BTreeSet::new(), false);
        let mut number = 0_u64;
        while next_line(&mut lines, &mut line).map_err(|error| blame(error, &name))? {
            (number, receipts.arrival) = (number + 1, purpose.arrival());
            let written_by = match (purpose, modified_at) {
                (Purpose::AuditAt(as_of), Some(modified_at)) => modified_at.max(*as_of),
                _ => modified_at.unwrap_or(receipts.arrival.received_at),
            };
            let time = |stamp: &str| match DateTime::parse_from_str(stamp, "%+") {
                Ok(time) => Ok(Timestamp(time.timestamp_micros())),
                Err(_) => {
                    zoneless = true;
                    local_time(stamp, timezone.unwrap_or(Zone::UTC), written_by)
                }
            };
            let text = String::from_utf8_lossy(&line);
            if let Err(rejection) = self.log.read_line(text.trim(), time, &mut receipts) {
                // The line may quote a mail's headers.
                sink.reject(format!("{name}:{number}"), rejection, Vec::new(), receipts.arrival)?;
            }
            sink.accept_all(take(&mut receipts.batch))?;
            unknown.extend(take(&mut receipts.unknown_statuses));
        }
        match (take(&mut self.log.lines), take(&mut self.log.nameless)) {
            (0, _) => sink.note(format!("{name} has no line of Postfix's about a mail")),
            (_, 0) => {}
            (_, nameless) => sink.note(format!(
                "{name}: receipts of mail whose Message-ID is not in the log ({nameless}) match no \
                 job; give the file before it too, first"
            )),
        }
        if zoneless && timezone.is_none() {
            sink.note(format!(
                "{name}: its times state no zone, and were read as UTC; see --timezone"
            ));
        }
        if !unknown.is_empty() {
            sink.note(format!("{name}: statuses that are not known were ignored: {unknown:?}"));
        }
        Ok(())
    }
}

/// Reads the start of the next line, and skips any more. False at the end.
fn next_line(lines: &mut impl BufRead, line: &mut Vec<u8>) -> std::io::Result<bool> {
    line.clear();
    if lines.take(MAX_EVENT_BYTES as u64).read_until(b'\n', line)? == MAX_EVENT_BYTES
        && !line.ends_with(b"\n")
    {
        lines.skip_until(b'\n')?;
    }
    Ok(!line.is_empty())
}

/// A stamp with no year is in the last one that does not put it after `written_by`.
fn local_time(stamp: &str, zone: Zone, written_by: Timestamp) -> Result<Timestamp, Rejection> {
    let read =
        |text: &str, format| zone.earliest(NaiveDateTime::parse_from_str(text, format).ok()?);
    let latest = written_by + ZONES_APART;
    let this_year = DateTime::from_timestamp_micros(latest.0).unwrap_or_default().year() + 1;
    let years = (this_year - 8..=this_year).rev();
    let mut dated =
        years.filter_map(|year| read(&format!("{year} {stamp}"), "%Y %b %e %H:%M:%S%.f"));
    read(&stamp.replace('T', " "), "%Y-%m-%d %H:%M:%S%.f")
        .or_else(|| dated.find(|time| *time <= latest))
        .ok_or_else(|| Cause::InvalidField.because(format!("{stamp:?} is not a time in {zone}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stamp_gets_the_year_that_fits_and_its_zone() {
        let (berlin, written_by) = ("Europe/Berlin".parse().unwrap(), "2027-01-01T00:10:00Z");
        for (stamp, time) in [
            ("Dec 31 23:59:59", "2026-12-31T22:59:59Z"),
            ("Jan  1 00:30:00", "2026-12-31T23:30:00Z"),
            ("Feb 29 12:00:00", "2024-02-29T11:00:00Z"),
            ("Oct 25 02:30:00", "2026-10-25T00:30:00Z"),
            ("2020-07-01T12:00:00", "2020-07-01T10:00:00Z"),
        ] {
            assert_eq!(
                local_time(stamp, berlin, written_by.parse().unwrap()),
                Ok(time.parse().unwrap())
            );
        }
    }
}
