//! Opens the history, and reads its records.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::RwLock;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::error::{Doing, Error, Result};
use crate::history::index::Index;
use crate::history::reading::Records;
use crate::history::record::{HEADER_BYTES, Key, Record};
use crate::saved;

pub(crate) const HISTORY_FILE: &str = "lasthop.history";
pub(crate) const INDEX_FILE: &str = "lasthop.history.index";
/// A history that is being compacted.
pub(crate) const NEW_HISTORY_FILE: &str = "lasthop.history.new";
/// Most records are shorter, and so take one read.
const FIRST_READ_BYTES: usize = 1024;
const CHECKED_END_BYTES: u64 = 4096;

/// How far a history reaches, with a checksum of its end to tell it from another's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Extent {
    pub(crate) length: u64,
    checksum: u64,
}

pub(crate) struct History {
    pub(super) file: File,
    pub(super) index: RwLock<Index>,
    /// How much of the file DuckDB has committed. The index can be a write or two ahead.
    committed: AtomicU64,
    dir: PathBuf,
}

impl History {
    /// An empty history in a file of this name, in place of any other.
    pub(crate) fn create(dir: &Path, name: &str) -> Result<Self> {
        let create = || {
            let mut options = File::options();
            let file = options.read(true).write(true).create(true).truncate(true);
            let file = file.open(dir.join(name))?;
            File::open(dir)?.sync_all().map(|()| file)
        };
        let file = create().doing("make the history")?;
        Ok(Self { file, index: Index::new().into(), committed: 0.into(), dir: dir.to_owned() })
    }

    /// The history up to `committed`; `None` if the file does not have that. To be written, it is
    /// cut back to there.
    pub(crate) fn open(dir: &Path, committed: Extent, writable: bool) -> Result<Option<Self>> {
        let opened = File::options().read(true).write(writable).open(dir.join(HISTORY_FILE));
        let file = match opened {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            other => other.doing("open the history")?,
        };
        let has = |extent: Extent| extent_of(&file, extent.length).is_ok_and(|it| it == extent);
        if !has(committed) {
            return Ok(None);
        }
        let usable =
            |(indexed, _): &(Extent, Index)| indexed.length <= committed.length && has(*indexed);
        let saved = saved::read(&dir.join(INDEX_FILE)).filter(usable);
        let (indexed, index) = saved.unwrap_or_else(|| (Extent::default(), Index::new()));
        let history = Self {
            file,
            index: index.into(),
            committed: committed.length.into(),
            dir: dir.to_owned(),
        };
        let whole = history.scan(indexed.length..committed.length, |offset, record| {
            let latest = (!record.removes_job()).then_some(offset);
            Ok(history.index.write().replace(record.key, record.previous, latest))
        })?;
        if whole && writable {
            history.file.set_len(committed.length).doing("cut the history back")?;
        }
        Ok(whole.then_some(history))
    }

    pub(crate) fn sync(&self) -> Result<()> {
        self.file.sync_data().doing("sync the history")
    }

    /// Lets readers see this much.
    pub(crate) fn commit(&self, extent: Extent) {
        self.committed.fetch_max(extent.length, Ordering::Release);
    }

    pub(crate) fn committed_length(&self) -> u64 {
        self.committed.load(Ordering::Acquire)
    }

    pub(crate) fn save_index(&self, committed: Extent) {
        saved::write(&self.dir.join(INDEX_FILE), &(committed, &*self.index.read()));
    }

    /// Hands `each` the records between two offsets, in order, for as long as it returns true.
    /// False if that, or a damaged record, stopped it.
    pub(crate) fn scan(
        &self,
        Range { start: mut offset, end }: Range<u64>,
        mut each: impl FnMut(u64, &Record<'_>) -> Result<bool>,
    ) -> Result<bool> {
        let (mut reader, mut bytes) = (BufReader::with_capacity(1 << 20, &self.file), Vec::new());
        reader.seek(SeekFrom::Start(offset)).doing("read the history")?;
        while offset + HEADER_BYTES as u64 <= end {
            bytes.resize(HEADER_BYTES, 0);
            reader.read_exact(&mut bytes).doing("read the history")?;
            let fits = |length: &usize| offset + *length as u64 <= end;
            let Some(length) = Record::length_of(&bytes).filter(fits) else { break };
            bytes.resize(length, 0);
            reader.read_exact(&mut bytes[HEADER_BYTES..]).doing("read the history")?;
            match Record::read(&bytes) {
                Some(record) if each(offset, &record)? => offset += length as u64,
                _ => break,
            }
        }
        Ok(offset == end)
    }

    pub(crate) fn damaged(&self) -> Error {
        let cause = format!(
            "{} is damaged: stop the service and delete that file, which the next start makes \
             again from the log",
            self.dir.join(HISTORY_FILE).display()
        );
        Error::Failed { doing: "read a job's history".to_owned(), cause: cause.into() }
    }
}

impl Records for History {
    fn candidates(&self, key: Key) -> Vec<u64> {
        self.index.read().candidates(key).collect()
    }

    fn read<'b>(&self, offset: u64, buffer: &'b mut Vec<u8>) -> Result<Record<'b>> {
        buffer.resize(FIRST_READ_BYTES, 0);
        let read = self.file.read_at(buffer, offset).doing("read the history")?;
        let length = Record::length_of(&buffer[..read]).ok_or_else(|| self.damaged())?;
        if length > read {
            if offset + length as u64 > self.file.metadata().doing("read the history")?.len() {
                return Err(self.damaged());
            }
            buffer.resize(length, 0);
            self.file.read_exact_at(buffer, offset).doing("read the history")?;
        }
        Record::read(buffer).ok_or_else(|| self.damaged())
    }
}

pub(super) fn extent_of(file: &File, length: u64) -> io::Result<Extent> {
    let mut end = vec![0; length.min(CHECKED_END_BYTES) as usize];
    file.read_exact_at(&mut end, length.saturating_sub(CHECKED_END_BYTES))?;
    Ok(Extent { length, checksum: if end.is_empty() { 0 } else { xxh3_64(&end) } })
}
