//! Loads files into a private DuckDB, where the user's queries run.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use duckdb::{Config, Connection};
use lasthop_store::literal;

use super::{Database, LINE, Row, Scan, Table, Zone, csv, message, records};
use crate::Import;
use crate::open::{Format, Opened};
use crate::sink::Sink;

pub(super) const MAX_COLUMNS: usize = 1_000;
const PAGE_ROWS: u64 = 20_000;

pub(crate) struct Duck {
    pub(super) connection: Connection,
    pub(super) scratch: PathBuf,
    /// Whether its zone is other than UTC.
    local: bool,
}

impl Duck {
    pub(crate) fn open(scratch: &Path, zone: Option<Zone>) -> Result<Self> {
        let scratch = tempfile::tempdir_in(scratch)?.keep();
        let config = Config::default()
            .enable_autoload_extension(false)?
            .max_memory("512MB")?
            .with("temp_directory", scratch.join("spill").to_string_lossy())?;
        let connection = Connection::open_in_memory_with_flags(config)?;
        let zone = zone.filter(|zone| !zone.is_utc());
        // A query's casts to and from TIMESTAMPTZ must agree with how its result is read.
        let name = match zone {
            None => "UTC".to_owned(),
            Some(Zone::Named(tz)) => tz.to_string(),
            // After UTC, DuckDB drops an offset's minutes.
            Some(Zone::Fixed(offset)) => format!("GMT{offset}"),
        };
        let setup = format!("SET TimeZone = {}; CREATE SCHEMA staging", literal(&name));
        connection.execute_batch(&setup).map_err(message::of_duckdb)?;
        Ok(Self { connection, scratch, local: zone.is_some() })
    }

    /// Makes a file the relation of this name.
    pub(crate) fn load(
        &self,
        opened: Opened,
        relation: &str,
        import: &Import,
        sink: &Sink<'_>,
    ) -> Result<()> {
        let query = match opened.format {
            Format::Csv => csv::stage(self, opened, relation, import, sink)?,
            Format::Json => return records::load(self, opened, relation, import.purpose, sink),
            Format::Parquet => {
                let name = opened.name.clone();
                // DuckDB would read brackets or a star in the file's own name as a pattern.
                let link = self.scratch.join(relation);
                std::os::unix::fs::symlink(opened.into_path(&self.scratch)?, &link)?;
                let link = literal(&link.to_string_lossy());
                let int96 = format!("SELECT name FROM parquet_schema({link}) WHERE type = 'INT96'");
                if self.local && self.texts(&int96).is_ok_and(|columns| !columns.is_empty()) {
                    sink.note(format!(
                        "{name}: INT96 times state no zone, so --timezone was applied to them; \
                         if Spark wrote them they are UTC, so leave the option out"
                    ));
                }
                format!("FROM read_parquet({link}, hive_partitioning = false)")
            }
            Format::Avro | Format::Sqlite | Format::MailLog => {
                bail!("an Avro file is read only as events; give it as FILE, with no --from")
            }
        };
        self.execute(&format!("CREATE VIEW {relation} AS {query}"))
    }

    pub(super) fn execute(&self, sql: &str) -> Result<()> {
        self.connection.execute_batch(sql).map_err(message::of_duckdb)
    }

    pub(super) fn texts(&self, sql: &str) -> Result<Vec<Vec<Option<String>>>> {
        let rows = self.connection.prepare(sql).and_then(|mut statement| {
            let rows = statement.query_map([], |row| {
                (0..row.as_ref().column_count()).map(|index| row.get(index)).collect()
            })?;
            rows.collect()
        });
        rows.map_err(message::of_duckdb)
    }
}

impl Database for Duck {
    fn relations(&self) -> Result<Vec<String>> {
        let sql =
            "SELECT view_name FROM duckdb_views() WHERE NOT internal AND schema_name = 'main'";
        Ok(self.texts(sql)?.into_iter().flatten().flatten().collect())
    }

    fn select(&self, label: &str, sql: &str) -> Result<Table<'_>> {
        let (query, name) = (format!("staging.query_{label}"), format!("staging.result_{label}"));
        let view = format!("CREATE VIEW {query} AS {sql}");
        self.connection.execute_batch(&view).map_err(message::of_duckdb_query)?;
        let (mut columns, mut casts) = (Vec::new(), Vec::new());
        let described = format!("SELECT column_name, column_type FROM (DESCRIBE {query})");
        for (index, row) in (1..).zip(self.texts(&described)?) {
            let [Some(column), Some(kind)] = &row[..] else { continue };
            if column == "_record" {
                continue;
            }
            let nested =
                kind.ends_with(']') || kind.starts_with("STRUCT") || kind.starts_with("MAP");
            let zoned = kind == "TIMESTAMP WITH TIME ZONE" || kind.starts_with("TIMESTAMPTZ");
            let value = if nested {
                format!("to_json(#{index})")
            } else if zoned && self.local {
                // In another zone, the year 1 that stands for no time would not look like it.
                format!("(timezone('UTC', #{index}::TIMESTAMPTZ)::VARCHAR || '+00')")
            } else {
                format!("#{index}")
            };
            casts.push(format!("{value}::VARCHAR AS c{index}"));
            columns.push(column.clone());
        }
        let casts = casts.join(", ");
        self.execute(&format!("CREATE TABLE {name} AS SELECT {casts} FROM {query}"))?;
        let count = format!("SELECT count(*) FROM {name}");
        let rows = self.connection.query_row(&count, [], |row| row.get(0))?;
        Ok(Table { columns, rows, source: Box::new(Selected { duck: self, name, rows }) })
    }
}

struct Selected<'a> {
    duck: &'a Duck,
    name: String,
    rows: u64,
}

impl Scan for Selected<'_> {
    fn scan(&self, each: &mut dyn FnMut(&Row) -> Result<()>) -> Result<()> {
        let mut scanned = 0;
        for start in (0..self.rows).step_by(PAGE_ROWS as usize) {
            let end = start + PAGE_ROWS;
            let page = format!("FROM {} WHERE rowid >= {start} AND rowid < {end}", self.name);
            for row in self.duck.texts(&page)? {
                scanned += 1;
                each(&row)?;
            }
        }
        ensure!(scanned == self.rows, "DuckDB gave {scanned} of {} rows", self.rows);
        Ok(())
    }
}

/// Quoted column names. A repeat gains an underscore, which leaves it meaning the same column,
/// where DuckDB's own numbering would get it ignored.
pub(super) fn identifiers<'a>(names: impl Iterator<Item = &'a str>) -> Vec<String> {
    let mut taken = HashSet::from([String::new(), LINE.to_owned(), "_record".to_owned()]);
    let quote = |name: &str| {
        let mut name = name.trim().to_owned();
        while !taken.insert(name.to_lowercase()) {
            name.push('_');
        }
        format!("\"{}\"", name.replace('"', "\"\""))
    };
    names.map(quote).collect()
}
