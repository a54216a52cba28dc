//! `lasthop snapshot`.

use std::fs::File;
use std::io;
use std::path::PathBuf;

use anyhow::Result;
use lasthop_store::{SnapshotFormat, publish_snapshot};

use crate::arguments::source::{Source, SourceArgs};

/// Write a consistent copy of the store for analysts, with its clock frozen
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  lasthop snapshot today.duckdb && duckdb -readonly today.duckdb < queries/orphans.sql
  lasthop snapshot exports/today")]
pub struct Args {
    /// A .duckdb file, or else a directory of Parquet. An earlier snapshot there is replaced
    path: PathBuf,
    #[command(flatten)]
    source: SourceArgs,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let format = SnapshotFormat::of(&self.path);
        self.source.read(|source| match source {
            Source::Store(reader) => Ok(reader.snapshot(format)?.publish(&self.path)?),
            Source::Service(client) => {
                let mut download = client.snapshot(format)?;
                Ok(publish_snapshot(&self.path, |to| match format {
                    SnapshotFormat::Duckdb => {
                        io::copy(&mut download, &mut File::create(to)?).map(drop)
                    }
                    SnapshotFormat::Parquet => tar::Archive::new(download).unpack(to),
                })?)
            }
        })?;
        eprintln!("Wrote {}.", self.path.display());
        Ok(())
    }
}
