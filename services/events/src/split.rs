//! Cuts JSON input into its items: one object, an array, or JSON Lines.
//!
//! A broken item costs the rest of its line and no more, so that its neighbours survive.

use std::io::{self, Read};

use serde::de::IgnoredAny;

/// An item longer than this is handed over in pieces, each of which is then rejected.
const MAX_ITEM_BYTES: usize = 16 * 1024 * 1024;

/// The bytes of one item, which need not be valid JSON.
#[derive(Debug, PartialEq, Eq)]
pub struct Item<'a> {
    /// The line on which the item starts, from 1.
    pub line: u64,
    pub bytes: &'a [u8],
}

/// Holds one item and one read's worth of input at a time.
pub struct Splitter<R> {
    source: R,
    read_size: usize,
    buffer: Vec<u8>,
    start: usize,
    ended: bool,
    line: u64,
    /// The line on which the open array began.
    array_line: Option<u64>,
    /// How far ahead a failed parse has looked. Items that start within it must end on their own
    /// line, which keeps a run of unclosed objects from costing quadratic time.
    suspect: usize,
}

impl<R: Read> Splitter<R> {
    pub fn new(source: R) -> Self {
        Self {
            source,
            read_size: 4096,
            buffer: Vec::new(),
            start: 0,
            ended: false,
            line: 1,
            array_line: None,
            suspect: 0,
        }
    }

    pub fn next_item(&mut self) -> io::Result<Option<Item<'_>>> {
        loop {
            let rest = &self.buffer[self.start..];
            let skipped = match rest {
                [] | [0xEF] | [0xEF, 0xBB] if !self.ended => {
                    self.fill()?;
                    0
                }
                // An array that never closes may have lost items, so it must not pass as whole.
                [] => return Ok(self.array_line.take().map(|line| Item { line, bytes: b"[" })),
                [0xEF, 0xBB, 0xBF, ..] => 3,
                [b' ' | b'\t' | b'\r' | b'\n' | b',', ..] => 1,
                [b'[', ..] if self.array_line.is_none() => {
                    self.array_line = Some(self.line);
                    1
                }
                [b']', ..] if self.array_line.is_some() => {
                    self.array_line = None;
                    1
                }
                _ => match self.measure() {
                    Some(length) => {
                        let (start, line) = (self.start, self.line);
                        self.advance(length);
                        let bytes = self.buffer[start..start + length].trim_ascii_end();
                        return Ok(Some(Item { line, bytes }));
                    }
                    None => {
                        self.fill()?;
                        0
                    }
                },
            };
            self.advance(skipped);
        }
    }

    /// The length of the item at the front, or `None` if that takes more input.
    fn measure(&mut self) -> Option<usize> {
        let rest = &self.buffer[self.start..];
        let complete = self.ended || rest.len() > MAX_ITEM_BYTES;
        let line_end = || rest.iter().position(|byte| *byte == b'\n');
        if rest[0] == b'{' || self.array_line.is_some() {
            let own_line = if self.suspect > 0 { line_end() } else { None };
            let scope = &rest[..own_line.unwrap_or(rest.len())];
            let may_grow = !complete && own_line.is_none();
            let mut values = serde_json::Deserializer::from_slice(scope).into_iter::<IgnoredAny>();
            match values.next()? {
                // A number that ends where the input does may have more digits to come.
                Ok(_) if may_grow && rest[0] != b'{' && values.byte_offset() == rest.len() => {
                    return None;
                }
                Ok(_) => return Some(values.byte_offset()),
                Err(error) if error.is_eof() && may_grow => return None,
                Err(error) => {
                    let length = line_end().or(complete.then_some(rest.len()))?;
                    let lines = scope.split_inclusive(|byte| *byte == b'\n');
                    let looked = lines.take(error.line().saturating_sub(1)).map(<[u8]>::len).sum();
                    self.suspect = self.suspect.max(looked);
                    // The closing bracket of a one-line array went with the rest of the line.
                    self.array_line.take_if(|line| *line == self.line);
                    return Some(length);
                }
            }
        }
        line_end().or(complete.then_some(rest.len()))
    }

    fn advance(&mut self, length: usize) {
        let passed = &self.buffer[self.start..self.start + length];
        self.line += passed.iter().filter(|byte| **byte == b'\n').count() as u64;
        self.start += length;
        self.suspect = self.suspect.saturating_sub(length);
    }

    /// Reads once, so that a slow pipe's items are handed over as they come.
    fn fill(&mut self) -> io::Result<()> {
        self.buffer.drain(..self.start);
        self.start = 0;
        let held = self.buffer.len();
        self.buffer.resize(held + self.read_size.max(held), 0);
        let read = loop {
            match self.source.read(&mut self.buffer[held..]) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                other => break other,
            }
        };
        self.buffer.truncate(held + *read.as_ref().unwrap_or(&0));
        self.ended = read? == 0;
        if self.buffer.len() - held >= self.read_size {
            self.read_size = (self.read_size * 2).min(256 * 1024);
        }
        Ok(())
    }
}
