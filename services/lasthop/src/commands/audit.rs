//! `lasthop audit`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use lasthop_events::split::Splitter;
use lasthop_events::{Batch, Receipt, Timestamp, json};
use lasthop_store::{Store, StoreOptions};

use crate::config::ConfigArgs;
use crate::output::FormatArgs;
use crate::report;
use crate::source::Source;

#[derive(clap::Args)]
pub struct Args {
    file: PathBuf,
    #[arg(long, value_parser = Timestamp::parse_day_or_time)]
    as_of: Option<Timestamp>,
    #[arg(long)]
    sql: Option<String>,
    #[command(flatten)]
    config: ConfigArgs,
    #[command(flatten)]
    format: FormatArgs,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let scratch = tempfile::tempdir()?;
        let options = StoreOptions { settings: self.config.settings()?, ..StoreOptions::default() };
        let mut store = Store::open(scratch.path(), &options)?;
        store.freeze_clock(self.as_of.unwrap_or_else(Timestamp::now))?;
        let (mut batch, receipt) = (Batch::default(), Receipt::now());
        let mut items = Splitter::new(std::fs::File::open(&self.file)?);
        while let Some(item) = items.next_item()? {
            batch.accept(json::read(item.bytes, receipt)?, receipt.received_at, None);
        }
        store.commit(batch)?;
        let source = Source::Store(store.reader()?);
        match &self.sql {
            Some(sql) => self.format.print(&source.sql(sql)?)?,
            None => report::print(&source, self.format)?,
        }
        Ok(ExitCode::SUCCESS)
    }
}
