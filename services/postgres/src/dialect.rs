//! Turns what PostgreSQL's tools write into DuckDB's dialect, where DuckDB would refuse it or would
//! quietly give other rows. The sandbox checks the outcome, so nothing here is a guard.
//!
//! The functions that the rules call are in `queries/postgres/catalog.sql`. So are `LIKE` and `~`,
//! which need no rule. `docs/reference/relations.md` lists the differences that remain.

use std::ops::Range;
use std::sync::LazyLock;

use lasthop_store::literal;
use regex::{Captures, Regex};

use crate::literals::{array_items, plain_string, without_unicode_escapes};
use crate::rewriter::{PATTERN_OPERATORS, Piece, Rewriter};
use crate::tokens::{Token, starts_with};

/// A rule looks at one token, and gives `None` if it does not apply there.
type Rule = fn(&mut Rewriter<'_>, usize) -> Option<()>;

const RULES: [Rule; 11] = [
    catalog_names,
    unicode_escapes,
    array_literal,
    any_pattern,
    similar_to,
    json_path,
    nulls_first,
    sample_percent,
    cast,
    function,
    function_as_table,
];

/// A place in the template of `format`: the argument's position if given, a width, and a kind.
static SPECIFIER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"%%|%(?:(\d+)\$)?(-?\d*)([sIL])").expect("it is a pattern"));

pub(crate) fn translate(tokens: &[Token<'_>]) -> Vec<Piece> {
    let tokens = unqualified(tokens);
    let mut sql = Rewriter::new(&tokens);
    for at in 0..tokens.len() {
        RULES.iter().find_map(|rule| rule(&mut sql, at));
    }
    sql.finish(is_list)
}

/// The store has one schema, and the catalogue is on the search path. So a name needs no schema, and
/// `OPERATOR(pg_catalog.~)` is `~`.
fn unqualified<'a>(mut rest: &[Token<'a>]) -> Vec<Token<'a>> {
    let schemas: [&[&str]; 3] =
        [&["pg_catalog", "."], &["public", "."], &["lasthop", ".", "public"]];
    let mut tokens = Vec::new();
    while let Some(&first) = rest.first() {
        let mut length = 2;
        if !schemas.iter().any(|words| starts_with(rest, words)) {
            tokens.push(first);
            length = 1;
        }
        rest = &rest[length..];
        if let [.., keyword, Token { text: "(", .. }, operator, Token { text: ")", .. }] =
            tokens[..]
            && keyword.is_one_of(&["operator"])
        {
            tokens.truncate(tokens.len() - 4);
            tokens.push(Token { gap: " ", ..operator });
        }
    }
    tokens
}

fn catalog_names(sql: &mut Rewriter<'_>, at: usize) -> Option<()> {
    if sql.has(at, &["information_schema", "."]) {
        let table = sql.token(at + 2).text.trim_matches('"');
        sql.replace(at..at + 3, format!("information_schema_{table}"));
    } else if sql.has(at, &["pg_get_keywords", "(", ")"]) {
        sql.replace(at..at + 3, "pg_get_keywords ");
    } else {
        sql.has(at, &["collate", "default"]).then(|| sql.replace(at..at + 2, " "))?;
    }
    Some(())
}

fn unicode_escapes(sql: &mut Rewriter<'_>, at: usize) -> Option<()> {
    let token = sql.token(at);
    let has_escapes = token.is_string() && token.text.starts_with(['e', 'E']);
    has_escapes.then(|| sql.replace(at..at + 1, without_unicode_escapes(token.text)))
}

/// Whether only a list can stand at `at`.
fn is_list(sql: &Rewriter<'_>, at: usize) -> bool {
    let is_quantified = sql.behind(at, 2).is_one_of(&["any", "some", "all"])
        && sql.behind(at, 1).text == "("
        && sql.has(at + 1, &[")"]);
    let is_cast = sql.token(at + 1).is_one_of(&["::", "as"]) && sql.has(at + 3, &["[", "]"]);
    let beside = [sql.behind(at, 1), sql.token(at + 1)];
    is_quantified
        || is_cast
        || beside.iter().any(|it| it.is_one_of(&["@>", "<@", "&&"]))
        || sql.behind(at, 1).text == "#>>"
}

/// `'{a,b}'` becomes `['a', 'b']`.
fn array_literal(sql: &mut Rewriter<'_>, at: usize) -> Option<()> {
    let items = array_items(&plain_string(sql.token(at).text).filter(|_| is_list(sql, at))?)?;
    let item = |it: &Option<String>| it.as_deref().map_or("NULL".to_owned(), literal);
    let items: Vec<_> = items.iter().map(item).collect();
    sql.replace(at..at + 1, format!("([{}])", items.join(", ")));
    Some(())
}

/// `x LIKE ANY (list)` becomes `true = ANY (match_each(x, '~~', (list)))`.
fn any_pattern(sql: &mut Rewriter<'_>, at: usize) -> Option<()> {
    let (token, quantifier) = (sql.token(at), sql.token(at + 1));
    if !quantifier.is_one_of(&["any", "some", "all"]) || !sql.has(at + 2, &["("]) {
        return None;
    }
    let operator = match token.text.to_lowercase().as_str() {
        "like" => "~~",
        "ilike" => "~~*",
        _ => token.is_one_of(&PATTERN_OPERATORS).then_some(token.text)?,
    };
    let is_negated = token.is_word() && sql.behind(at, 1).is_one_of(&["not"]);
    let (first, not) = if is_negated { (at - 1, "!") } else { (at, "") };
    let is_query = sql.token(at + 3).is_one_of(&["select", "with", "values", "from"]);
    let array = if is_query { "ARRAY" } else { "" };
    let whole = sql.operand_start(first)..sql.past(at + 2);
    let quantifier = if quantifier.is("all") { "ALL" } else { "ANY" };
    sql.wrap(whole, &format!("(true = {quantifier} (match_each("), ")))");
    sql.replace(first..at + 2, format!(", '{not}{operator}', {array}"));
    Some(())
}

/// DuckDB's `SIMILAR TO` takes a regular expression.
fn similar_to(sql: &mut Rewriter<'_>, at: usize) -> Option<()> {
    sql.has(at, &["similar", "to"]).then_some(())?;
    let mut end = sql.operand_end(at + 2);
    if sql.token(end).is_one_of(&["escape"]) {
        sql.replace(end..end + 1, ",");
        end = sql.operand_end(end + 1);
    }
    sql.wrap(at + 2..end, "similar_to_escape(", ")");
    Some(())
}

/// `labels #>> (ARRAY['team'])`, with which Metabase reads a key.
fn json_path(sql: &mut Rewriter<'_>, at: usize) -> Option<()> {
    (sql.token(at).text == "#>>").then_some(())?;
    sql.replace(at..at + 1, "->>");
    sql.wrap(at + 1..sql.value_end(at + 1), "json_pointer(", ")");
    Some(())
}

/// PostgreSQL sorts NULL as the greatest value. Otherwise `ORDER BY delivered_at DESC LIMIT 10`
/// would leave out the very jobs that were never delivered.
fn nulls_first(sql: &mut Rewriter<'_>, at: usize) -> Option<()> {
    let applies = sql.token(at).is_one_of(&["desc"])
        && sql.is_in(at, &["order"])
        && sql.behind(at, 1).text != "."
        && !sql.has(at + 1, &["nulls"]);
    applies.then(|| sql.replace(at..at + 1, "DESC NULLS FIRST"))
}

/// DuckDB would take the number in `TABLESAMPLE SYSTEM (10)` for a count of rows.
fn sample_percent(sql: &mut Rewriter<'_>, at: usize) -> Option<()> {
    let is_sample = sql.token(at).is_one_of(&["system", "bernoulli"])
        && sql.behind(at, 1).is_one_of(&["tablesample"]);
    let size = is_sample.then(|| sql.arguments(at))??.pop()?;
    let has_unit = sql.behind(size.end, 1).is_one_of(&["%", "percent", "rows"]);
    (!has_unit).then(|| sql.wrap(size, "", " PERCENT"))
}

/// `at` is a type's name, after `::` or in a `CAST`.
fn cast(sql: &mut Rewriter<'_>, at: usize) -> Option<()> {
    let keyword = at.checked_sub(1)?;
    let operand = match sql.token(keyword).text {
        "::" => dotted_name_start(sql, keyword)..keyword,
        _ => sql.cast_start(keyword)? + 2..keyword,
    };
    if sql.token(at + 1).is_one_of(&["(", "["]) {
        return None;
    }
    let first = sql.token(operand.start);
    let is_name = first.is_word() && dotted_name_start(sql, keyword) == operand.start;
    let is_value = first.is_string() || first.parameter().is_some();
    match sql.token(at).text.trim_matches('"').to_lowercase().as_str() {
        // DuckDB would keep three decimals of the one, and seven digits of the other.
        "numeric" | "decimal" => sql.replace(at..at + 1, "DECIMAL(38, 9)"),
        "float" => sql.replace(at..at + 1, "DOUBLE"),
        "text" | "varchar" if is_name && is_column(sql, &operand) => {
            sql.wrap(operand, "as_text(", ")");
        }
        kind @ ("regclass" | "regproc") if is_value || sql.has(operand.start, &["format", "("]) => {
            sql.wrap(operand, &format!("to_{kind}("), ")");
            sql.replace(at..at + 1, if kind == "regclass" { "INTEGER" } else { "VARCHAR" });
        }
        _ => return None,
    }
    Some(())
}

/// Where `a.b.c`, or a single token, starts if it ends just before `end`.
fn dotted_name_start(sql: &Rewriter<'_>, end: usize) -> usize {
    let mut start = end.saturating_sub(1);
    while sql.behind(start, 1).text == "." && sql.behind(start, 2).is_word() {
        start -= 2;
    }
    start
}

/// Whether a name that is cast is a whole operand, and not the last word of a longer one.
fn is_column(sql: &Rewriter<'_>, name: &Range<usize>) -> bool {
    let last_words = ["end", "precision", "varying", "zone"];
    !sql.behind(name.start, 1).is_one_of(&["::", ".", "over", "collate"])
        && !sql.behind(name.start, 1).is_string()
        && !sql.token(name.start).is_one_of(&last_words)
}

fn function(sql: &mut Rewriter<'_>, at: usize) -> Option<()> {
    let name = Some(sql.token(at)).filter(Token::is_word)?.text.to_lowercase();
    let (arguments, call) = (sql.arguments(at)?, at..sql.past(at + 1));
    match (name.as_str(), &arguments[..]) {
        ("json_build_object", _) => sql.replace(at..at + 1, "json_object"),
        // An empty array has no length, so `IS NULL` is how one is found.
        ("array_length", [_, _]) => sql.wrap(call, "nullif(", ", 0)"),
        // In a select list, it gives rows and not a list.
        ("generate_series", _) if sql.is_in(at, &["select"]) => sql.wrap(call, "unnest(", ")"),
        ("to_char" | "to_date" | "to_timestamp", [_, template]) => {
            let (function, cast) = match name.as_str() {
                "to_char" => ("strftime", ""),
                "to_date" => ("strptime", "::DATE"),
                _ => ("strptime", "::TIMESTAMPTZ"),
            };
            sql.replace(at..at + 1, function);
            sql.wrap(template.clone(), "strftime_format(", ")");
            sql.wrap(call, "", cast);
        }
        ("format", [template, values @ ..]) if template.len() == 1 => {
            return format_as_printf(sql, at, values);
        }
        _ => return None,
    }
    Some(())
}

/// DuckDB's `format` fills in `{}`, and would give `'%s'` back as it is.
fn format_as_printf(sql: &mut Rewriter<'_>, at: usize, values: &[Range<usize>]) -> Option<()> {
    let template = plain_string(sql.token(at + 2).text).filter(|it| !it.contains("{}"))?;
    let (mut functions, mut position) = (vec![None; values.len()], 0_usize);
    let template = SPECIFIER.replace_all(&template, |found: &Captures<'_>| {
        let Some(kind) = found.get(3) else { return found[0].to_owned() };
        let given = found.get(1).and_then(|it| it.as_str().parse().ok());
        position = given.unwrap_or(position.saturating_add(1));
        if let Some(function) = functions.get_mut(position.wrapping_sub(1)) {
            *function = Some(match kind.as_str() {
                "I" => "quote_ident",
                "L" => "quote_nullable",
                _ => "concat",
            });
        }
        format!("%{position}${}s", &found[2])
    });
    functions.iter().any(Option::is_some).then_some(())?;
    sql.replace(at..at + 1, "printf");
    sql.replace(at + 2..at + 3, literal(&template));
    for (value, function) in values.iter().zip(functions) {
        sql.wrap(value.clone(), &format!("{}(as_text(", function.unwrap_or("concat")), "))");
    }
    Some(())
}

/// Grafana has `FROM string_to_array(…) s`, a table of one value that is also called `s`.
fn function_as_table(sql: &mut Rewriter<'_>, at: usize) -> Option<()> {
    let is_table = sql.has(at, &["string_to_array", "("]) && sql.is_in(at, &["from", "join"]);
    let end = is_table.then(|| sql.past(at + 1))?;
    let alias = sql.token(end + usize::from(sql.has(end, &["as"])));
    alias.is_word().then(|| sql.wrap(at..end, "(SELECT ", &format!(" AS {}) ", alias.text)))
}
