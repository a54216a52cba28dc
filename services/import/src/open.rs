//! Opens an input, unpacks it and tells its format.

use std::fs::{File, Metadata};
use std::io::{self, Cursor, Read};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use anyhow::{Context, Result, bail};
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;
use lasthop_events::{Timestamp, avro};

use crate::Import;
use crate::sink::Counter;

const SQLITE_MAGIC: &[u8] = b"SQLite format 3\0";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Format {
    Json,
    Csv,
    Avro,
    Parquet,
    Sqlite,
    MailLog,
}

pub(crate) struct Opened {
    /// For messages.
    pub name: String,
    pub format: Format,
    /// Unpacked, and in UTF-8 if it is text.
    pub bytes: Box<dyn Read>,
    /// How many of the file's own bytes have been read.
    pub read: Counter,
    /// Set unless the input is a pipe or a terminal.
    pub file: Option<Metadata>,
    /// Set if a library can read the input where it lies.
    in_place: Option<PathBuf>,
}

impl Opened {
    /// `text` is the format of text that shows neither by its name nor by its start what it is.
    pub(crate) fn new(path: &Path, text: Format, import: &Import) -> Result<Self> {
        let stdin = path == Path::new("-");
        let name = if stdin { "stdin".to_owned() } else { path.display().to_string() };
        let open = || {
            let file = match stdin {
                true => File::from(io::stdin().as_fd().try_clone_to_owned()?),
                false => File::open(path)?,
            };
            let metadata = Some(file.metadata()?).filter(Metadata::is_file);
            let read = Counter::default();
            let (mut head, mut bytes) = peek(Counted { source: file, read: read.clone() })?;
            let packed = head.starts_with(b"\x1f\x8b");
            if packed {
                (head, bytes) = peek(MultiGzDecoder::new(bytes))?;
            }
            let format = match &head[..] {
                SQLITE_MAGIC => Format::Sqlite,
                [b'P', b'A', b'R', b'1', ..] => Format::Parquet,
                _ if head.starts_with(avro::MAGIC) => Format::Avro,
                [b'P', b'K', 3, 4, ..] => {
                    bail!("it is a workbook or a zip archive; save the sheet as CSV, or unzip it")
                }
                _ => {
                    let mut decoder = DecodeReaderBytesBuilder::new();
                    decoder.encoding(import.encoding).bom_override(true);
                    (head, bytes) = peek(decoder.utf8_passthru(true).strip_bom(true).build(bytes))?;
                    text_format(&name, &head).unwrap_or(text)
                }
            };
            let in_place = (metadata.is_some() && !packed && !stdin).then(|| path.to_owned());
            Ok(Self { name: name.clone(), format, bytes, read, file: metadata, in_place })
        };
        open().with_context(|| format!("cannot read {name}"))
    }

    pub(crate) fn modified_at(&self) -> Option<Timestamp> {
        Some(Timestamp(0) + self.file.as_ref()?.modified().ok()?.duration_since(UNIX_EPOCH).ok()?)
    }

    /// A path for a library that needs to seek. Closes the input, as closing it any later would
    /// drop the locks that SQLite takes on it.
    pub(crate) fn into_path(mut self, scratch: &Path) -> Result<PathBuf> {
        if let Some(path) = self.in_place {
            return Ok(std::path::absolute(path)?);
        }
        let (mut copy, path) = tempfile::NamedTempFile::new_in(scratch)?.keep()?;
        io::copy(&mut self.bytes, &mut copy).context("cannot copy it to a scratch file")?;
        Ok(path)
    }
}

fn text_format(name: &str, head: &[u8]) -> Option<Format> {
    let name = name.to_lowercase();
    match name.trim_end_matches(".gz").rsplit('.').next() {
        Some("csv" | "tsv") => Some(Format::Csv),
        Some("json" | "jsonl" | "ndjson") => Some(Format::Json),
        _ => matches!(head.trim_ascii_start(), [b'{' | b'[', ..]).then_some(Format::Json),
    }
}

/// The first bytes, and a reader that still has them. Any event is longer, so this never holds
/// one back.
fn peek(mut source: impl Read + 'static) -> io::Result<(Vec<u8>, Box<dyn Read>)> {
    let mut head = Vec::new();
    source.by_ref().take(SQLITE_MAGIC.len() as u64).read_to_end(&mut head)?;
    Ok((head.clone(), Box::new(Cursor::new(head).chain(source))))
}

struct Counted {
    source: File,
    read: Counter,
}

impl Read for Counted {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.source.read(buffer)?;
        self.read.set(self.read.get() + count as u64);
        Ok(count)
    }
}
