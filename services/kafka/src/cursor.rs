//! How far one partition has been read, and how its reading resumes after a fault.

use std::ops::Range;
use std::time::Instant;

use lasthop_events::{LastRecord, Timestamp};

/// Stands for the refused offset when the log is known to have been cut back.
const CUT_BACK: i64 = -1;

pub(crate) struct Cursor {
    /// The next offset to read.
    pub next: i64,
    /// Where the partition ended when the brokers were last asked.
    pub known_end: i64,
    pub last: Option<LastRecord>,
    /// The offset of the last conditional record, against which the next one is checked.
    pub last_conditional: Option<i64>,
    /// Until the first record is read: when the partition was found to have lost its oldest ones.
    pub found_trimmed_at: Option<Timestamp>,
    /// Set while `last` is being fetched again. Nothing else shows a log that was cut back, and
    /// has grown again, while nobody was reading it.
    checking: bool,
    /// While this is set, whatever arrives for the partition is ignored.
    pub halt: Option<Halt>,
}

#[derive(Clone, Copy)]
pub(crate) struct Halt {
    /// Only metadata that was asked for after this can tell what became of the log.
    pub since: Instant,
    /// The offset that the broker said it does not have; negative if the log was cut back.
    pub refused: Option<i64>,
}

/// The log's offsets no longer name the records that were read at them.
#[derive(Debug, PartialEq)]
pub(crate) struct Diverged;

impl Cursor {
    /// A cursor that is to start with the metadata that was asked for at `due`, or never.
    pub(crate) fn new(next: i64, last: Option<LastRecord>, due: Option<Instant>) -> Self {
        let halt = due.map(|since| Halt { since, refused: None });
        Self {
            next,
            known_end: next,
            last,
            last_conditional: None,
            found_trimmed_at: None,
            checking: false,
            halt,
        }
    }

    pub(crate) fn halt(&mut self, refused: Option<i64>) {
        self.halt = Some(Halt { since: Instant::now(), refused });
    }

    pub(crate) fn is_stalled(&self) -> bool {
        self.halt.is_some() || self.checking
    }

    /// Where fetching starts.
    pub(crate) fn start(&self) -> i64 {
        self.last.filter(|_| self.checking).map_or(self.next, |last| last.offset)
    }

    /// Whether the record is yet to be stored. It halts the cursor if it cannot be in the log that
    /// was read.
    #[inline]
    pub(crate) fn is_new(&mut self, record: LastRecord) -> bool {
        if record.offset >= self.next && !self.checking {
            return true;
        }
        match self.last {
            Some(last) if last == record => self.checking = false,
            // Between the last record and `next` there were only markers and aborted records.
            Some(last) if record.offset >= last.offset => self.halt(Some(CUT_BACK)),
            _ => {}
        }
        false
    }

    /// Whether the log's end, with no record before it, moves the cursor.
    pub(crate) fn is_new_end(&mut self, end: i64) -> bool {
        if self.checking && end > self.start() {
            self.halt(Some(CUT_BACK));
        }
        end > self.next && !self.checking
    }

    /// Moves on to what the partition still holds, and says how many offsets were missed.
    /// Compaction may have taken any record, so it leaves none to check.
    pub(crate) fn resume(&mut self, held: &Range<i64>, compacted: bool) -> Result<u64, Diverged> {
        match self.halt.take().and_then(|halt| halt.refused) {
            _ if self.next > held.end => return Err(Diverged),
            // Up to there the fetcher had found only markers and aborted records.
            Some(refused) if (0..held.start).contains(&refused) => {
                self.next = self.next.max(refused);
            }
            // Retention did not take that offset, so the log was cut from its other end.
            Some(_) if self.next > held.start => return Err(Diverged),
            _ => {}
        }
        let missed = u64::try_from(held.start - self.next).unwrap_or(0);
        self.next = self.next.max(held.start);
        self.checking = !compacted && self.last.is_some_and(|last| last.offset >= held.start);
        Ok(missed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LAST: LastRecord = LastRecord { offset: 7, checksum: 1 };

    fn resume(next: i64, refused: Option<i64>, held: Range<i64>) -> Result<(i64, u64), Diverged> {
        let mut cursor = Cursor::new(next, None, None);
        cursor.halt(refused);
        cursor.resume(&held, false).map(|missed| (cursor.next, missed))
    }

    /// It has read up to 10, and the last two of those offsets were markers.
    fn resumed(held: Range<i64>, compacted: bool) -> Cursor {
        let mut cursor = Cursor::new(10, Some(LAST), Some(Instant::now()));
        cursor.resume(&held, compacted).unwrap();
        cursor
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
        assert_eq!(resume(10, None, 0..9), Err(Diverged));
        assert_eq!(resume(10, Some(7), 0..30), Err(Diverged));
        assert_eq!(resume(10, Some(-1001), 0..13), Err(Diverged));
    }

    #[test]
    fn reading_goes_on_once_the_last_record_is_found_unchanged() {
        let mut cursor = resumed(0..30, false);
        assert_eq!((cursor.start(), cursor.is_stalled()), (7, true));
        assert!(!cursor.is_new(LAST) && !cursor.is_stalled());
        assert!(cursor.is_new(LastRecord { offset: 10, checksum: 2 }));
        for unchecked in [resumed(8..30, false), resumed(0..30, true)] {
            assert_eq!((unchecked.start(), unchecked.is_stalled()), (10, false));
        }
    }

    #[test]
    fn another_record_or_none_where_the_last_was_is_another_log() {
        let at = |offset| LastRecord { offset, checksum: 2 };
        let mut cursors: [Cursor; 4] = std::array::from_fn(|_| resumed(0..30, false));
        assert!(!cursors[0].is_new(at(7)));
        assert!(!cursors[1].is_new(at(12)));
        assert!(!cursors[2].is_new_end(30));
        assert!(!cursors[3].is_new(LAST) && !cursors[3].is_new(at(8)));
        for mut cursor in cursors {
            assert_eq!(cursor.resume(&(0..30), false), Err(Diverged));
        }
    }
}
