//! Streams a file of events: JSON Lines, JSON or an Avro container.

use std::io::{self, BufReader, Read};
use std::time::Duration;

use anyhow::{Context, Result};
use lasthop_events::split::Splitter;
use lasthop_events::{Arrival, Reading, Timestamp, avro, json};

use crate::Purpose;
use crate::open::{Format, Opened};
use crate::sink::Sink;

pub(crate) fn read(opened: Opened, purpose: Purpose, sink: &Sink<'_>) -> Result<()> {
    let modified = opened.modified_at();
    let Opened { name, format, bytes, read, file, .. } = opened;
    sink.begin(&name, read, file.as_ref().map(|file| file.len()));
    let (default_time, which) = match (purpose, modified) {
        // Just short of it, to tell these events from those that state that very time.
        (Purpose::AuditAt(time), _) => (Some(time - Duration::from_micros(1)), "the --as-of time"),
        (Purpose::Send, Some(time)) => (
            Some(time.min(Timestamp::now())),
            "the file's modification time; do not send them again once the file has changed",
        ),
        (Purpose::Send, None) => (None, ""),
        (Purpose::Audit, _) => (None, "the time now, and so cannot be overdue"),
    };
    let arrival = || {
        let arrival = purpose.arrival();
        Arrival { default_time: default_time.unwrap_or(arrival.default_time), ..arrival }
    };
    let mut untimed = 0_u64;
    let mut accept = |reading: Reading, arrival: Arrival| {
        untimed += u64::from(reading.event.occurred_at() == arrival.default_time);
        sink.accept(reading, arrival)
    };
    let live = purpose == Purpose::Send && file.is_none();

    if format == Format::Avro {
        let arrival = arrival();
        let records = avro::Container::new(BufReader::new(bytes), arrival)
            .with_context(|| format!("cannot read {name} as an Avro container"))?;
        for (number, record) in (1_u64..).zip(records) {
            match record {
                Ok(reading) => accept(reading, arrival)?,
                Err((rejection, payload)) => {
                    sink.reject(format!("{name} record {number}"), rejection, payload, arrival)?;
                }
            }
        }
    } else {
        let mut items = Splitter::new(Prompt { bytes, sink: live.then_some(sink) });
        while let Some(item) = items.next_item().map_err(|error| blame(error, &name))? {
            let arrival = arrival();
            match json::read(item.bytes, arrival) {
                Ok(reading) => accept(reading, arrival)?,
                Err(rejection) => {
                    let source = format!("{name}:{}", item.line);
                    sink.reject(source, rejection, item.bytes.to_vec(), arrival)?;
                }
            }
        }
    }
    if untimed > 0 && !live {
        sink.note(format!("{name}: events with no occurred_at ({untimed}) took {which}"));
    }
    Ok(())
}

impl Purpose {
    /// An audit at a time to come must not refuse events as being from the future.
    pub(crate) fn arrival(self) -> Arrival {
        match self {
            Self::AuditAt(time) => Arrival::at(time.max(Timestamp::now())),
            Self::Audit | Self::Send => Arrival::now(),
        }
    }
}

/// Hands over what has been gathered before each read, since a pipe may keep it waiting.
pub(crate) struct Prompt<'a, 'b> {
    pub(crate) bytes: Box<dyn Read>,
    pub(crate) sink: Option<&'a Sink<'b>>,
}

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct NotTaken(anyhow::Error);

impl Read for Prompt<'_, '_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if let Some(sink) = self.sink {
            sink.flush().map_err(|error| io::Error::other(NotTaken(error)))?;
        }
        self.bytes.read(buffer)
    }
}

/// Tells a failure to hand events over from a failure to read them.
pub(crate) fn blame(error: io::Error, name: &str) -> anyhow::Error {
    match error.downcast() {
        Ok(NotTaken(error)) => error,
        Err(error) => anyhow::Error::new(error).context(format!("cannot read {name} to its end")),
    }
}
