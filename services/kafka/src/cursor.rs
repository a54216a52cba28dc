//! How far one partition has been read, and how its reading resumes after a fault.

use std::ops::Range;
use std::time::Instant;

pub(crate) struct Cursor {
    /// The next offset to read.
    pub next: i64,
    /// While this is set, whatever arrives for the partition is ignored.
    pub halt: Option<Halt>,
}

#[derive(Clone, Copy)]
pub(crate) struct Halt {
    /// Only a survey begun after this can tell what became of the log.
    pub since: Instant,
    /// The offset that the broker said it does not have.
    pub refused: Option<i64>,
}

/// The log's offsets no longer name the records that were read at them.
#[derive(Debug, PartialEq)]
pub(crate) struct Diverged;

impl Cursor {
    /// A cursor that is to start with the survey begun at `due`, or never.
    pub(crate) fn new(next: i64, due: Option<Instant>) -> Self {
        Self { next, halt: due.map(|since| Halt { since, refused: None }) }
    }

    pub(crate) fn halt(&mut self, refused: Option<i64>) {
        self.halt = Some(Halt { since: Instant::now(), refused });
    }

    /// Moves on to what the partition still holds, and says how many offsets were missed.
    pub(crate) fn resume(&mut self, held: &Range<i64>) -> Result<u64, Diverged> {
        match self.halt.take().and_then(|halt| halt.refused) {
            // Up to there the fetcher had found only markers and aborted records.
            Some(refused) if refused < held.start => self.next = self.next.max(refused),
            // Retention did not take that offset, so the log was cut from its other end.
            Some(_) if self.next > held.start => return Err(Diverged),
            _ => {}
        }
        let missed = u64::try_from(held.start - self.next).unwrap_or(0);
        self.next = self.next.max(held.start);
        Ok(missed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn resume(next: i64, refused: Option<i64>, held: Range<i64>) -> Result<(i64, u64), Diverged> {
        let mut cursor = Cursor::new(next, None);
        cursor.halt(refused);
        cursor.resume(&held).map(|missed| (cursor.next, missed))
    }

    #[test]
    fn only_what_retention_took_unread_is_a_gap() {
        assert_eq!(resume(10, None, 5..30), Ok((10, 0)));
        assert_eq!(resume(10, Some(10), 25..30), Ok((25, 15)));
        assert_eq!(resume(10, Some(12), 25..30), Ok((25, 13)));
        assert_eq!(resume(25, Some(10), 25..30), Ok((25, 0)));
    }

    #[test]
    fn a_log_cut_short_is_noticed_even_if_it_has_grown_again() {
        assert_eq!(resume(10, Some(10), 0..7), Err(Diverged));
        assert_eq!(resume(10, Some(7), 0..30), Err(Diverged));
    }
}
