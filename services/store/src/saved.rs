//! Files that a clean stop leaves behind, only to spare the next start some work.

use std::fs;
use std::path::Path;

use serde::Serialize;
use serde::de::DeserializeOwned;
use xxhash_rust::xxh3::xxh3_64;

use crate::error::{Doing, Result};

/// Nothing is lost if this fails, or is cut short.
pub(crate) fn write(path: &Path, value: &impl Serialize) {
    let written =
        postcard::to_stdvec(value).map_err(std::io::Error::other).and_then(|mut bytes| {
            bytes.extend(xxh3_64(&bytes).to_le_bytes());
            fs::write(path, bytes)
        });
    if let Err(error) = written {
        tracing::warn!(%error, "could not write {}, so the next start is slower", path.display());
    }
}

/// `None` if the file is missing or not whole.
pub(crate) fn read<T: DeserializeOwned>(path: &Path) -> Option<T> {
    let bytes = fs::read(path).ok()?;
    let (value, checksum) = bytes.split_last_chunk()?;
    (xxh3_64(value).to_le_bytes() == *checksum).then(|| postcard::from_bytes(value).ok())?
}

/// Removes the file, if there is one.
pub(crate) fn remove(path: &Path) -> Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(()),
        other => other.doing(&format!("remove {}", path.display())),
    }
}
