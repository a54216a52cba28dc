//! What the protocol needs of the service behind it.

use async_trait::async_trait;
use lasthop_events::Partitions;
use lasthop_store::{Error, IsCancelled, Limits, Reader};
use pgwire::error::PgWireError;
use pgwire::messages::data::DataRow;
use postgres_types::Type;

use crate::error;

#[async_trait]
pub trait Database: Send + Sync {
    fn limits(&self) -> Limits;

    /// Waits briefly until the rows include all that was acknowledged. False means they may not.
    async fn catch_up(&self) -> bool;

    /// The partitions whose jobs the store lacks, because they are other shards'.
    fn lacking(&self) -> Partitions;

    /// Runs a query on a thread that may block. Dropping the future cancels the query.
    async fn run(&self, query: Query) -> Result<ResultSet, Refusal>;
}

/// One statement, ready to be run on the store and to encode its rows.
pub type Query = Box<dyn FnOnce(&Reader, IsCancelled<'_>) -> Result<ResultSet, Error> + Send>;

pub(crate) type Columns = Vec<(String, Type)>;

/// A query's columns, and its rows as they are sent.
pub struct ResultSet {
    pub(crate) columns: Columns,
    pub(crate) rows: Vec<DataRow>,
}

/// Why a query has no result.
pub enum Refusal {
    /// As many queries are running as may.
    Busy,
    Failed(Error),
}

impl From<Refusal> for PgWireError {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::Busy => error(
                "53000",
                "the limit on concurrent queries has been reached: try again shortly",
            ),
            Refusal::Failed(Error::Invalid(message)) => error("42000", message),
            Refusal::Failed(Error::Limit(message)) => error("54000", message),
            Refusal::Failed(failure) => {
                tracing::error!(error = %failure, "a query failed");
                error("XX000", failure)
            }
        }
    }
}
