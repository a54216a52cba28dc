//! Splits what a client sends into statements, and turns what PostgreSQL's tools write into DuckDB's
//! dialect. The sandbox checks the outcome, so nothing here is a guard.
//!
//! `sqlparser` has a tokenizer, but no feature leaves out its parser and syntax tree, which are
//! some 70,000 lines to compile. It also fails on a quote that never ends, and places its tokens by
//! line and column, whereas this must pass on the client's own bytes for DuckDB to judge.

use std::mem::take;
use std::sync::LazyLock;

use regex::Regex;

/// The start of a token. Where a comment or a dollar quote ends is beyond a pattern.
static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    let quoted = r#"[eE]'(?:[^'\\]|\\.|'')*'|'(?:[^']|'')*'|"(?:[^"]|"")*""#;
    let others = r"--[^\n\r]*|/\*|\$(?:[^\W\d]\w*)?\$|\$\d+|\w[\w$]*|::|\s+|.";
    Regex::new(&format!("(?s)^(?:{quoted}|{others})")).expect("it is a pattern")
});

/// Each says what a session does, which for one that only reads is nothing.
const COMMANDS: [&str; 8] =
    ["SET", "RESET", "DISCARD", "DEALLOCATE", "SAVEPOINT", "RELEASE", "UNLISTEN", "CLOSE"];

/// The catalogue's tables of what the store has none of, such as keys, policies and enums.
const EMPTY_CATALOGS: [&str; 11] = [
    "pg_constraint",
    "pg_enum",
    "pg_index",
    "pg_inherits",
    "pg_opclass",
    "pg_policy",
    "pg_proc",
    "pg_publication",
    "pg_rewrite",
    "pg_statistic_ext",
    "pg_trigger",
];

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Statement {
    Begin,
    End(&'static str),
    Ignored {
        tag: &'static str,
        sets_time_zone: bool,
    },
    /// `SHOW caught_up`.
    CaughtUp,
    Query(Vec<Piece>),
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Piece {
    Text(String),
    /// From 0. `is_list` if it stands in `ANY(…)`.
    Parameter {
        index: usize,
        is_list: bool,
    },
}

/// A token, and the spaces and comments that follow it as one space.
#[derive(Clone, Copy)]
struct Token<'a> {
    text: &'a str,
    gap: &'static str,
}

impl Token<'_> {
    fn is(&self, word: &str) -> bool {
        self.text.trim_matches('"').eq_ignore_ascii_case(word)
    }
}

pub(crate) fn statements(text: &str) -> Vec<Statement> {
    let tokens = tokens(text);
    tokens.split(|it| it.text == ";").filter(|it| !it.is_empty()).map(statement).collect()
}

fn tokens(mut rest: &str) -> Vec<Token<'_>> {
    let mut tokens: Vec<Token<'_>> = Vec::new();
    while let Some(start) = TOKEN.find(rest).map(|found| found.as_str()) {
        let length = match start {
            "/*" => comment_length(rest),
            // A quote that never ends.
            "'" | "\"" => rest.len(),
            tag if tag.len() > 1 && tag.starts_with('$') && tag.ends_with('$') => {
                rest[tag.len()..].find(tag).map_or(rest.len(), |at| at + 2 * tag.len())
            }
            _ => start.len(),
        };
        let text;
        (text, rest) = rest.split_at(length);
        if text.trim().is_empty() || text.starts_with("--") || text.starts_with("/*") {
            tokens.last_mut().into_iter().for_each(|last| last.gap = " ");
        } else {
            tokens.push(Token { text, gap: "" });
        }
    }
    tokens
}

/// Comments nest.
fn comment_length(text: &str) -> usize {
    let (mut at, mut depth) = (2, 1);
    while depth > 0 && at < text.len() {
        (at, depth) = match text.as_bytes()[at..] {
            [b'/', b'*', ..] => (at + 2, depth + 1),
            [b'*', b'/', ..] => (at + 2, depth - 1),
            _ => (at + 1, depth),
        };
    }
    at
}

fn starts_with(tokens: &[Token<'_>], words: &[&str]) -> bool {
    tokens.len() >= words.len() && tokens.iter().zip(words).all(|(token, word)| token.is(word))
}

fn statement(tokens: &[Token<'_>]) -> Statement {
    let has = |word| tokens.iter().any(|token| token.is(word));
    let (first, ignored) = (tokens[0], |tag| Statement::Ignored {
        tag,
        sets_time_zone: has("zone") || has("timezone"),
    });
    let query = |text: String| Statement::Query(vec![Piece::Text(text)]);
    match first.text.to_uppercase().as_str() {
        "BEGIN" | "START" => Statement::Begin,
        "ROLLBACK" if has("to") => Statement::Begin,
        "ROLLBACK" | "ABORT" => Statement::End("ROLLBACK"),
        "COMMIT" | "END" => Statement::End("COMMIT"),
        "SHOW" if has("caught_up") => Statement::CaughtUp,
        "SHOW" if tokens.len() > 1 && !has("tables") => {
            let name = match tokens[1].text {
                _ if has("isolation") => "transaction_isolation",
                _ if has("zone") => "timezone",
                name => name.trim_matches('"'),
            };
            query(format!("SELECT current_setting({0}) AS {0}", lasthop_store::literal(name)))
        }
        word => match COMMANDS.into_iter().find(|it| *it == word) {
            Some(tag) => ignored(tag),
            None if EMPTY_CATALOGS.into_iter().any(has) => {
                query("SELECT NULL AS nothing LIMIT 0".to_owned())
            }
            None => Statement::Query(translate(tokens)),
        },
    }
}

/// What is to stand for some of the first tokens, and how many those are.
type Replacement<'a> = Option<(Vec<&'a str>, usize)>;

/// The store has one schema, and the catalogue is on the search path.
fn without_schema<'a>(tokens: &[Token<'a>]) -> Replacement<'a> {
    let schemas: [&[&str]; 3] =
        [&["pg_catalog", "."], &["public", "."], &["lasthop", ".", "public"]];
    schemas.iter().any(|words| starts_with(tokens, words)).then_some((Vec::new(), 2))
}

fn in_duckdb<'a>(tokens: &[Token<'a>]) -> Replacement<'a> {
    let at = |place: usize, words| tokens.get(place..).is_some_and(|it| starts_with(it, words));
    let is_value = |place: usize| tokens[place].text.starts_with(['\'', '$']);
    let relation = |place: usize| vec!["to_regclass(", tokens[place].text, ")"];
    if at(0, &["information_schema", "."]) {
        Some((vec!["information_schema_", tokens.get(2)?.text.trim_matches('"')], 3))
    } else if at(1, &["::", "regclass"]) && is_value(0) {
        Some((relation(0), 3))
    } else if at(0, &["cast", "("]) && at(3, &["as", "regclass", ")"]) && is_value(2) {
        Some((relation(2), 6))
    } else if at(0, &["operator", "("]) {
        let end = tokens.iter().take(6).position(|it| it.text == ")")?;
        Some((tokens[2..end].iter().map(|it| it.text).collect(), end + 1))
    } else if at(0, &["json_build_object", "("]) {
        Some((vec!["json_object"], 1))
    } else {
        at(0, &["collate", "default"]).then_some((vec![" "], 2))
    }
}

fn rewritten<'a>(
    mut rest: &[Token<'a>],
    rule: fn(&[Token<'a>]) -> Replacement<'a>,
) -> Vec<Token<'a>> {
    let mut tokens = Vec::new();
    while let Some(first) = rest.first() {
        let (texts, length) = rule(rest).unwrap_or_else(|| (vec![first.text], 1));
        let last = texts.len().wrapping_sub(1);
        let gap = |at| if at == last { rest[length - 1].gap } else { "" };
        tokens.extend(texts.into_iter().enumerate().map(|(at, text)| Token { text, gap: gap(at) }));
        rest = &rest[length..];
    }
    tokens
}

fn translate(tokens: &[Token<'_>]) -> Vec<Piece> {
    let tokens = rewritten(&rewritten(tokens, without_schema), in_duckdb);
    let (mut pieces, mut text) = (Vec::new(), String::new());
    for (at, token) in tokens.iter().enumerate() {
        let number = token.text.strip_prefix('$').and_then(|digits| digits.parse::<u16>().ok());
        if let Some(index) = number.and_then(|it| usize::from(it).checked_sub(1)) {
            let before = &tokens[at.saturating_sub(2)..];
            let is_list = ["any", "all"].iter().any(|word| starts_with(before, &[word, "("]));
            pieces.extend([Piece::Text(take(&mut text)), Piece::Parameter { index, is_list }]);
        } else {
            text += token.text;
        }
        text += token.gap;
    }
    pieces.push(Piece::Text(text));
    pieces
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_in_a_quote_or_a_comment_is_a_parameter_a_schema_or_an_end() {
        let inner = "$1; public.";
        for quoted in [
            format!("'it''s {inner}'"),
            format!(r"E'\' {inner}'"),
            format!("\"{inner}\""),
            format!("$a$ $$ {inner}$a$"),
            format!("'{inner}"),
        ] {
            let text = format!("SELECT /* /* */ {inner} */ -- {inner}\n{quoted}");
            let whole = Statement::Query(vec![Piece::Text(format!("SELECT {quoted}"))]);
            assert_eq!(statements(&text), [whole]);
        }
    }
}
