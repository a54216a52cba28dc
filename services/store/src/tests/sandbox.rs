//! Every known way round a naive sandbox, and the forms of results.

use std::time::Duration;

use serde_json::json;

use super::Scratch;
use crate::{Error, Limits};

#[test]
fn no_statement_changes_the_store_or_touches_a_file() {
    let mut scratch = Scratch::of_scenarios();
    let before = scratch.sql("FROM jobs ORDER BY id");
    let dir = scratch.dir.path().canonicalize().unwrap();
    // DuckDB itself would allow both of these places.
    let staging = dir.join("lasthop.staging");
    std::fs::create_dir(&staging).unwrap();
    std::fs::write(staging.join("secret.csv"), "a\n1\n").unwrap();
    let statements = [
        "DELETE FROM job_rows",
        "COMMIT; DELETE FROM job_rows",
        "SELECT 1; DELETE FROM job_rows",
        "SELECT 1\0; DELETE FROM job_rows",
        "SELECT 1; SELECT 2",
        "WITH x AS (DELETE FROM job_rows RETURNING *) SELECT 1",
        "WITH x AS (UPDATE clock SET as_of = NULL RETURNING *) FROM x",
        "WITH x AS (COPY job_rows TO 'DIR/lasthop.staging/out.csv') SELECT 1",
        "COPY jobs TO 'DIR/lasthop.staging/out.csv'",
        "EXPLAIN ANALYZE DELETE FROM job_rows",
        "CREATE TEMP TABLE t AS SELECT 1",
        "ATTACH 'DIR/lasthop.staging/out.duckdb'",
        "EXPORT DATABASE 'DIR/lasthop.staging'",
        "SET enable_external_access = true",
        "SET memory_limit = '1MiB'",
        "PRAGMA enable_profiling",
        "INSTALL httpfs",
        "CHECKPOINT",
        "CALL checkpoint()",
        "FROM checkpoint()",
        "FROM system.main.\"Force_Checkpoint\"()",
        "FROM enable_logging()",
        "FROM query('FROM checkpoint()')",
        "FROM query_table('DIR/lasthop.staging/secret.csv')",
        "FROM json_execute_serialized_sql(json_serialize_sql('FROM checkpoint()'))",
        "FROM histogram('DIR/lasthop.staging/secret.csv', a)",
        "SELECT json_serialize_plan('FROM ''DIR/lasthop.duckdb''')",
        "FROM read_blob('DIR/lasthop.duckdb')",
        "FROM read_text('DIR/lasthop.staging/secret.csv')",
        "FROM glob('DIR/lasthop.staging/*')",
        "FROM 'DIR/lasthop.duckdb'",
        "FROM 'DIR/lasthop.staging/secret.csv'",
        "FROM \"DIR/lasthop.staging/secret\".csv",
        "DESCRIBE 'DIR/lasthop.staging/secret.csv'",
        "SUMMARIZE FROM read_csv('DIR/lasthop.staging/secret.csv')",
        "SELECT (SELECT count(*) FROM read_blob('DIR/lasthop.duckdb'))",
        "FROM range((SELECT count(*) FROM read_blob('DIR/lasthop.duckdb')))",
        "FROM jobs, LATERAL (FROM read_blob('DIR/lasthop.duckdb'))",
        "SELECT sleep_ms(100000)",
        "",
    ];
    let reader = scratch.store.reader();
    for statement in statements.map(|text| text.replace("DIR", &dir.to_string_lossy())) {
        let outcome = reader.sql(&statement, Limits::default());
        let message = outcome.err().map(|error| error.to_string()).unwrap_or_default();
        assert!(message.contains("only one SELECT"), "{statement:?} gave {message:?}");
    }
    assert_eq!(std::fs::read_dir(staging).unwrap().count(), 1);
    assert_eq!(scratch.sql("FROM jobs ORDER BY id"), before);
}

#[test]
fn ordinary_statements_run() {
    let mut scratch = Scratch::of_scenarios();
    for statement in [
        "SELECT count(*) FROM jobs;",
        "-- a comment\nWITH o AS (FROM main.jobs WHERE overdue) FROM o -- another",
        "DESCRIBE jobs",
        "SHOW TABLES",
        "SUMMARIZE deliveries",
        "FROM information_schema.tables",
        "SELECT lpad(id, 20, '.'), repeat('#', 3), bar(1, 0, 2), printf('%5.1f', 2.0) FROM jobs, range(2)",
        "SELECT repeat('#', length(id) * 100), range(5000), format('{:>' || 9 || '}', id) FROM jobs",
        "SELECT date_trunc('day', finished_at), labels['team'], unnest(findings) FROM jobs",
        "PIVOT jobs ON state IN ('seen', 'running') USING count(*) GROUP BY surface",
    ] {
        assert!(!scratch.sql(statement).is_empty(), "{statement}");
    }
}

#[test]
fn a_limit_that_is_hit_is_named() {
    let scratch = Scratch::of_scenarios();
    let reader = scratch.store.reader();
    let limits = Limits { rows: 10, bytes: 2_000, ..Limits::default() };
    let hit = |statement: &str, limits: Limits| match reader.sql(statement, limits) {
        Err(Error::Limit(message)) => message,
        other => panic!("{statement} gave {other:?}"),
    };
    assert_eq!(reader.sql("FROM range(10)", limits).unwrap().len(), 10);
    assert!(hit("FROM range(1000000000000)", limits).contains("10 rows"));
    assert!(hit("SELECT repeat('x', 999) FROM range(5)", limits).contains("MiB"));
    assert!(hit("SELECT range(100)", limits).contains("one row"));
    assert!(hit("SELECT repeat('x', 4000000000)", limits).contains("more than 512 MiB"));
    let brief = Limits { time: Duration::from_millis(50), ..limits };
    assert!(
        hit("SELECT sum(range) FROM range(1000000000000000)", brief).contains("time limit of 50ms")
    );
    assert!(hit("SELECT list(range) FROM range(1000000000)", limits).contains("memory"));
    assert!(hit(&format!("SELECT {}1", "1 + ".repeat(200)), limits).contains("nested too deeply"));
    let late_error = "FROM range(6000000) WHERE if(range = 5000000, error('late'), false)";
    assert!(
        matches!(reader.sql(late_error, limits), Err(Error::Invalid(text)) if text.contains("late"))
    );
}

#[test]
fn statements_are_refused_once_aborted_ones_have_leaked_their_limit() {
    let scratch = Scratch::new("");
    let reader = scratch.store.reader();
    let slow = "SELECT levenshtein(repeat('a', 1000000), repeat('b', 1000000))";
    let brief = Limits { time: Duration::from_millis(200), ..Limits::default() };
    // On a busy machine it may be stopped before the call has begun, which leaks nothing.
    assert!((0..10).any(|_| {
        assert!(matches!(reader.sql(slow, brief), Err(Error::Limit(_))));
        lasthop_allocator::leaked_bytes() > 0
    }));
    let refused = reader.sql("SELECT 1", Limits { growth_bytes: 4 << 20, ..Limits::default() });
    assert!(refused.unwrap_err().to_string().contains("SQL is off"));
    assert_eq!(reader.sql("SELECT 1", Limits::default()).unwrap().len(), 1);
}

#[test]
fn values_keep_their_meaning_in_json() {
    let row = Scratch::new("").sql(
        "SELECT 1.5 AS a, sum(2) AS b, 170141183460469231731687303715884105727 AS c, 'nan'::DOUBLE AS d,
            DATE '2026-09-01' AS e, TIMESTAMPTZ '2026-09-01 12:00:00+02' AS f, [1, NULL] AS g,
            {'k': MAP {'x': true}} AS h, encode('é') AS i, '\\xFF'::BLOB AS j, NULL AS k,
            'seen'::ENUM ('seen') AS l",
    );
    let expected = json!({
        "a": 1.5, "b": 2, "c": "170141183460469231731687303715884105727", "d": "NaN",
        "e": "2026-09-01", "f": "2026-09-01T10:00:00Z", "g": [1, null], "h": {"k": {"x": true}},
        "i": "é", "j": "\\xff", "k": null, "l": "seen",
    });
    assert_eq!(row, [expected]);
}

#[test]
fn csv_holds_no_formula() {
    let statement =
        "SELECT '=1+1' AS \"@a\", ' +x' AS b, -3 AS c, '-3' AS d, 'a,\"b\"' AS e, chr(9) AS f";
    let mut csv = Vec::new();
    let scratch = Scratch::new("");
    scratch.store.reader().sql(statement, Limits::NONE).unwrap().write_csv(&mut csv).unwrap();
    assert_eq!(
        String::from_utf8(csv).unwrap(),
        "'@a,b,c,d,e,f\n'=1+1,' +x,-3,'-3,\"a,\"\"b\"\"\",'\t\n"
    );
}
