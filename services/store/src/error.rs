//! What can go wrong in the store.

use std::path::PathBuf;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("could not {doing}: {cause}")]
    Failed { doing: String, cause: Box<dyn std::error::Error + Send + Sync> },
    #[error(
        "another lasthop process has the store in {0} open: read through it with --url, stop it, \
         or give this one its own --data"
    )]
    InUse(PathBuf),
    #[error("there is no store in {0}: check --data, or make one with `lasthop serve`")]
    Missing(PathBuf),
    /// The store is sound, but is not for this release or this mode.
    #[error("{0}")]
    Incompatible(String),
    /// The caller's statement, parameter, path or setting is at fault.
    #[error("{0}")]
    Invalid(String),
    /// A query was stopped at one of its limits.
    #[error("{0}")]
    Limit(String),
    /// Stored data is not as it was written.
    #[error("{0}")]
    Damaged(String),
    /// There is no answer until a rebuild has ended.
    #[error("{0}")]
    Unavailable(String),
}

impl Error {
    /// For a write that is tried again, and finds that its first commit was stored after all.
    pub(crate) fn landed_anyway(doing: &str) -> Self {
        Self::Failed { doing: doing.to_owned(), cause: "a commit that failed has landed".into() }
    }

    /// Makes it `Damaged` if DuckDB found a block of its file that fails its checksum.
    pub(crate) fn blame_bad_block(self) -> Self {
        match &self {
            Self::Failed { cause, .. } if cause.to_string().contains("Corrupt database file") => {
                Self::Damaged("a block of the database fails its checksum".to_owned())
            }
            _ => self,
        }
    }
}

pub(crate) trait Doing<T> {
    /// Names the operation that failed, as in "could not ...".
    fn doing(self, what: &str) -> Result<T>;
}

impl<T, E: std::error::Error + Send + Sync + 'static> Doing<T> for Result<T, E> {
    fn doing(self, what: &str) -> Result<T> {
        self.map_err(|cause| Error::Failed { doing: what.to_owned(), cause: Box::new(cause) })
    }
}
