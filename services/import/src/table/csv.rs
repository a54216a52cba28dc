//! Finds a CSV file's separator and header, and has DuckDB read its cells as text.

use std::fs::File;
use std::io::{BufRead, BufReader, BufWriter, Read, Write};
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use lasthop_events::Cause;
use lasthop_store::literal;

use super::duck::{MAX_COLUMNS, identifiers};
use super::{Duck, LINE, columns};
use crate::Import;
use crate::open::Opened;
use crate::sink::Sink;

const DELIMITERS: [char; 4] = [',', ';', '\t', '|'];
/// How far down the header may be, and how many rows show the separator.
const HEAD_ROWS: u64 = 50;
const MAX_LINE_BYTES: u64 = 2_000_000;
/// Cells past the header's last that are read, so that their row can be rejected by itself.
const SPARE_COLUMNS: usize = 16;
/// Added as the last line: DuckDB drops all that follows an unclosed quote, without a word.
const END: &str = "lasthop-end-of-file";
const MAX_RAGGED_ROWS: usize = 1_000;

/// Returns a query for the rows under the header.
pub(super) fn stage(
    duck: &Duck,
    opened: Opened,
    relation: &str,
    import: &Import,
    sink: &Sink<'_>,
) -> Result<String> {
    let path = duck.scratch.join(relation);
    let widest = copy_lines(opened.bytes, &path)?;
    let header = Header::find(duck, &path, widest, import)?;
    let (named, width) = (header.names.len(), header.names.len() + SPARE_COLUMNS);
    let cells = |from: usize, to: usize| (from..to).map(|i| format!("c{i}")).collect::<Vec<_>>();
    let (all, spare) = (cells(0, width).join(", "), cells(named, width).join(", "));
    let staged = format!("staging.raw_{relation}");
    let load = format!(
        "CREATE TABLE staging.cells AS FROM {};
         CREATE TABLE {staged} AS
           SELECT *, (sum(lines) OVER (ORDER BY row) - lines + 1)::BIGINT AS line
           FROM (SELECT *, rowid AS row, len(string_split(concat({all}), chr(10))) AS lines
                 FROM staging.cells)
           ORDER BY row;
         DROP TABLE staging.cells",
        reader(&path, header.delimiter, width, true)
    );
    duck.execute(&load).map_err(|error| anyhow!("{error}; fix the quotes or separators there"))?;
    let last = format!("SELECT c0, line::VARCHAR FROM {staged} ORDER BY row DESC LIMIT 1");
    match duck.texts(&last)?.first().map(Vec::as_slice) {
        Some([Some(end), _]) if end == END => {}
        Some([_, Some(line)]) => bail!("a quote at or after line {line} is never closed; close it"),
        _ => bail!("a quote on line 1 is never closed; close it"),
    }

    let body = format!("row > {} AND c0 IS DISTINCT FROM '{END}'", header.row);
    let fits = format!("trim(concat({spare})) = ''");
    let ragged = duck.texts(&format!(
        "SELECT line::VARCHAR FROM {staged} WHERE {body} AND NOT {fits} LIMIT {MAX_RAGGED_ROWS}"
    ))?;
    ensure!(
        ragged.len() < MAX_RAGGED_ROWS,
        "many rows have more cells than the header; set --header-line or --delimiter"
    );
    for line in ragged.into_iter().flatten().flatten() {
        let rejection = Cause::Malformed.because(format!(
            "more cells than the header's {named}; quote a value that has {:?} in it",
            header.delimiter
        ));
        let source = format!("{}:{line}", opened.name);
        sink.reject_unquoted(source, rejection, import.purpose)?;
    }

    let names = identifiers(header.names.iter().map(String::as_str));
    let columns: String = (0..)
        .zip(names)
        .map(|(index, name)| format!("nullif(trim(c{index}), '') AS {name}, "))
        .collect();
    // Files that were joined end to end repeat their header.
    let joined = format!("replace(concat({all}), ' ', '')");
    let repeat = literal(&header.names.concat().replace(' ', ""));
    Ok(format!(
        "SELECT {columns} line AS {LINE} FROM {staged}
         WHERE {body} AND {fits} AND {joined} NOT IN ('', {repeat})"
    ))
}

/// Copies the text with one kind of line ending, which DuckDB needs, and with a space on each
/// empty line, which it would otherwise not count. Returns a bound on the header's width.
fn copy_lines(text: impl Read, path: &Path) -> Result<usize> {
    let mut text = BufReader::new(text);
    let mut copy = BufWriter::new(File::create(path)?);
    let (mut bytes, mut widest) = (Vec::new(), 1);
    for number in 1.. {
        bytes.clear();
        match text.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut bytes)? as u64 {
            0 => break,
            MAX_LINE_BYTES => bail!("line {number} is over 2 MB long"),
            _ => {}
        }
        let line = str::from_utf8(&bytes).ok().filter(|line| !line.contains('\0'));
        let line = line.with_context(|| {
            format!(
                "line {number} is not UTF-8 text; name the file's encoding, as in \
                 --encoding windows-1252"
            )
        })?;
        for line in line.trim_end_matches(['\r', '\n']).split('\r') {
            writeln!(copy, "{}", if line.is_empty() { " " } else { line })?;
            if number <= HEAD_ROWS {
                widest = widest.max(line.split(|c: char| !c.is_alphanumeric()).count());
            }
        }
    }
    writeln!(copy, "{END}")?;
    copy.flush()?;
    Ok(widest.min(MAX_COLUMNS))
}

fn reader(path: &Path, delimiter: char, width: usize, strict: bool) -> String {
    let columns: Vec<_> = (0..width).map(|index| format!("c{index}: 'VARCHAR'")).collect();
    format!(
        r#"read_csv({}, delim = {}, columns = {{{}}}, strict_mode = {strict}, quote = '"',
             escape = '"', header = false, auto_detect = false, null_padding = true,
             parallel = false, hive_partitioning = false)"#,
        literal(&path.to_string_lossy()),
        literal(&delimiter.to_string()),
        columns.join(", ")
    )
}

struct Header {
    delimiter: char,
    row: usize,
    names: Vec<String>,
}

impl Header {
    /// DuckDB's own sniffer takes a title that a spreadsheet has padded with separators for the
    /// header. Here it is the first row with two of Lasthop's column names; failing that, the
    /// first that is over half as full as the fullest.
    fn find(duck: &Duck, path: &Path, width: usize, import: &Import) -> Result<Self> {
        let mut candidates = Vec::new();
        for delimiter in import.delimiter.map_or(DELIMITERS.to_vec(), |given| vec![given]) {
            let head = format!("FROM {} LIMIT {HEAD_ROWS}", reader(path, delimiter, width, false));
            let mut rows: Vec<Vec<String>> = Vec::new();
            for row in duck.texts(&head)? {
                let cells = row.into_iter().map(|cell| cell.unwrap_or_default().trim().to_owned());
                rows.push(cells.collect());
            }
            rows.pop_if(|row| row[0] == END);
            let filled = |row: &Vec<String>| row.iter().filter(|cell| !cell.is_empty()).count();
            let known = |row: &Vec<String>| row.iter().filter_map(|c| columns::known(c)).count();
            let fullest = rows.iter().map(filled).max().unwrap_or(0);
            let row = match import.header_line {
                Some(line) => Some(line.saturating_sub(1) as usize).filter(|row| *row < rows.len()),
                None => (rows.iter().position(|row| known(row) >= 2))
                    .or_else(|| rows.iter().position(|row| filled(row) * 2 > fullest)),
            };
            if let Some(row) = row {
                let split = rows.iter().filter(|row| filled(row) >= 2).count();
                let score = (known(&rows[row]), split, filled(&rows[row]));
                let mut names = rows.swap_remove(row);
                while names.pop_if(|name| name.is_empty()).is_some() {}
                candidates.push((score, Self { delimiter, row, names }));
            }
        }
        let best = candidates.into_iter().rev().max_by_key(|(score, _)| *score);
        let header = best.map(|(_, header)| header).filter(|header| !header.names.is_empty());
        header.with_context(|| {
            format!("it has no header in its first {HEAD_ROWS} lines; add a row of column names")
        })
    }
}
