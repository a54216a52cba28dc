//! Gathers events and rejects into bounded batches for the caller.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use anyhow::Result;
use lasthop_events::{Accepted, Arrival, Batch, Reading, Record, Rejected, Rejection};

use crate::{Purpose, Remarks};

const MAX_BATCH_RECORDS: usize = 50_000;
const MAX_BATCH_BYTES: usize = 16 * 1024 * 1024;

/// How far the input that is being read has got: in bytes for a file of events, in rows for a table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Progress<'a> {
    pub input: &'a str,
    pub done: u64,
    /// Unknown for a pipe.
    pub total: Option<u64>,
}

/// A count that a reader advances and the sink reads.
pub(crate) type Counter = Rc<Cell<u64>>;

type Take<'a> = &'a mut dyn FnMut(Batch, Progress<'_>) -> Result<()>;

/// Shared by reference, since a pipe's reader flushes it from beneath the loop that fills it.
pub(crate) struct Sink<'a>(RefCell<State<'a>>);

struct State<'a> {
    take: Take<'a>,
    batch: Batch,
    input: String,
    done: Counter,
    total: Option<u64>,
    remarks: Remarks,
}

impl<'a> Sink<'a> {
    pub(crate) fn new(take: Take<'a>) -> Self {
        Self(RefCell::new(State {
            take,
            batch: Batch::default(),
            input: String::new(),
            done: Counter::default(),
            total: None,
            remarks: Remarks::default(),
        }))
    }

    /// Names the input that progress is now about.
    pub(crate) fn begin(&self, input: &str, done: Counter, total: Option<u64>) {
        let mut state = self.0.borrow_mut();
        (state.input, state.done, state.total) = (input.to_owned(), done, total);
    }

    pub(crate) fn accept(&self, reading: Reading, arrival: Arrival) -> Result<()> {
        self.0.borrow_mut().batch.accept(reading, arrival.received_at, None);
        self.flush_if_full()
    }

    pub(crate) fn reject(
        &self,
        source: String,
        rejection: Rejection,
        payload: Vec<u8>,
        arrival: Arrival,
    ) -> Result<()> {
        let rejected = Rejected::new(rejection, Record::new(&payload, arrival), source);
        self.0.borrow_mut().batch.reject(rejected);
        self.flush_if_full()
    }

    /// Keeps nothing of the record, as it may hold a result's text.
    pub(crate) fn reject_unquoted(
        &self,
        source: String,
        rejection: Rejection,
        purpose: Purpose,
    ) -> Result<()> {
        self.reject(source, rejection, Vec::new(), purpose.arrival())
    }

    /// Takes a batch's events.
    pub(crate) fn accept_all(&self, batch: Batch) -> Result<()> {
        batch.into_events().into_iter().try_for_each(|Accepted { event, received_at, .. }| {
            self.accept(Reading { event, unknown_fields: Vec::new() }, Arrival::at(received_at))
        })
    }

    pub(crate) fn note(&self, note: String) {
        self.0.borrow_mut().remarks.notes.push(note);
    }

    pub(crate) fn find(&self, finding: String) {
        let mut state = self.0.borrow_mut();
        let earlier = state.remarks.finding.take().map(|text| text + "\n").unwrap_or_default();
        state.remarks.finding = Some(earlier + &finding);
    }

    fn flush_if_full(&self) -> Result<()> {
        let full = {
            let batch = &self.0.borrow().batch;
            batch.records() >= MAX_BATCH_RECORDS || batch.footprint() >= MAX_BATCH_BYTES
        };
        if full { self.flush() } else { Ok(()) }
    }

    pub(crate) fn flush(&self) -> Result<()> {
        let state = &mut *self.0.borrow_mut();
        if state.batch.records() == 0 {
            return Ok(());
        }
        let progress = Progress { input: &state.input, done: state.done.get(), total: state.total };
        (state.take)(std::mem::take(&mut state.batch), progress)
    }

    pub(crate) fn into_remarks(self) -> Remarks {
        self.0.into_inner().remarks
    }
}
