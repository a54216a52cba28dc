//! Prints rows as a table, JSON or CSV.

use std::io::{self, BufWriter, Write};

use anyhow::{Context, Result};
use comfy_table::{Cell, CellAlignment, Table, presets};
use lasthop_store::Rows;
use serde_json::Value;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Table,
    Json,
    Csv,
}

#[derive(Clone, Copy, clap::Args)]
pub struct FormatArgs {
    /// How to print rows
    #[arg(long, env = "LASTHOP_FORMAT", value_enum, ignore_case = true, default_value = "table")]
    pub format: Format,
}

impl FormatArgs {
    pub fn print(self, rows: &Rows) -> Result<()> {
        write(|out| match self.format {
            Format::Table => writeln!(out, "{}", table(rows)),
            Format::Json => rows.write_json(&mut *out).and_then(|()| writeln!(out)),
            Format::Csv => rows.write_csv(out),
        })
    }
}

/// Writes to standard output. A reader that has had enough, such as `head`, is no error.
pub fn write(text: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    match text(&mut out).and_then(|()| out.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write to standard output"),
    }
}

pub fn table(rows: &Rows) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING);
    let mut header: Vec<Cell> =
        rows.columns.iter().map(|name| Cell::new(printable(name, false))).collect();
    for row in rows.values() {
        let cell = |(value, name): (&Value, &mut Cell)| {
            let side = if value.is_number() { CellAlignment::Right } else { CellAlignment::Left };
            if value.is_number() {
                *name = name.clone().set_alignment(side);
            }
            Cell::new(plain(value)).set_alignment(side)
        };
        table.add_row(row.iter().zip(&mut header).map(cell).collect::<Vec<_>>());
    }
    table.set_header(header);
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    table.trim_fmt()
}

/// A value as a person reads it in a terminal.
pub fn plain(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => printable(text, false),
        Value::Array(items) => items.iter().map(plain).collect::<Vec<_>>().join(", "),
        other => printable(&other.to_string(), false),
    }
}

/// Spells out control characters, with which an id could rewrite the terminal or forge a row.
pub fn printable(text: &str, keep_lines: bool) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        let reorders = matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if (character.is_control() || reorders) && !(keep_lines && character == '\n') {
            shown.extend(character.escape_default());
        } else {
            shown.push(character);
        }
    }
    shown
}
