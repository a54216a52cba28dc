//! Changes that are not batches, which any thread may make while the store is being written.

mod check;
mod notified;
pub(crate) mod operator;
pub(crate) mod publishing;
pub(crate) mod rejects;
mod retention;
mod shards;

use std::sync::Arc;

use lasthop_events::Operation;

use crate::admin::operator::Operator;
use crate::error::Result;
use crate::log::operations;
use crate::projection::current::Projection;
use crate::read::reader::Reader;
use crate::settings::Settings;

/// Every method blocks until its change is durable.
#[derive(Clone)]
pub struct Admin {
    pub reader: Reader,
    pub(crate) projection: Arc<Projection>,
}

impl Admin {
    /// Puts other settings in force.
    pub fn configure(&self, settings: Settings) -> Result<()> {
        self.projection.configure(settings, self.reader.db.clock.now())
    }

    /// Forgets every warning, and says how many stood.
    pub fn clear_warnings(&self, by: &mut Operator) -> Result<u32> {
        let (stood, row) = self.reader.log.change(|db, state| {
            let warnings = state.warnings.standing(self.reader.db.clock.now()).count() as u32;
            state.warnings.clear();
            let row = Operation { warnings, ..self.operation("clear_warnings", by) };
            let row = (warnings > 0).then_some(row);
            operations::append(db, row.as_slice()).map(|()| (warnings, row))
        })?;
        by.recorded.extend(row);
        Ok(stood)
    }

    /// Records who asked for a rebuild.
    pub fn record_rebuild(&self, by: &mut Operator) -> Result<()> {
        let rows = [self.operation("rebuild", by)];
        self.reader.log.change(|db, _| operations::append(db, &rows))?;
        by.recorded.extend(rows);
        Ok(())
    }

    /// Has every verdict derived again from the log. It does not wait for that.
    pub fn ask_for_rebuild(&self) {
        self.reader.published.ask_for_rebuild("an operator asked for that");
    }
}
