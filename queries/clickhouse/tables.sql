-- Follows the topic of `lasthop serve --publish` in ClickHouse, and gives its rows as the view `jobs`.
-- Put your own brokers and topic in the first table, and then run this file once.
-- schemas/job.schema.json describes the columns.

CREATE TABLE job_records (
    job_id String,
    job_name Nullable(String),
    kind LowCardinality(String),
    summary Nullable(String),
    parent_id Nullable(String),
    surface LowCardinality(String),
    thread Nullable(String),
    origin_surface LowCardinality(Nullable(String)),
    work_surface LowCardinality(Nullable(String)),
    dry_run Bool,
    owed Bool,
    outcome LowCardinality(Nullable(String)),
    started_at Nullable(DateTime64(6, 'UTC')),
    finished_at Nullable(DateTime64(6, 'UTC')),
    delivered_at Nullable(DateTime64(6, 'UTC')),
    seen_at Nullable(DateTime64(6, 'UTC')),
    due_at Nullable(DateTime64(6, 'UTC')),
    dismissed_at Nullable(DateTime64(6, 'UTC')),
    state LowCardinality(String),
    reason LowCardinality(Nullable(String)),
    next_action LowCardinality(String),
    overdue Bool,
    orphan Bool,
    findings Array(LowCardinality(String)),
    result_ref Nullable(String),
    labels Map(String, String),
    depends_on Array(String),
    confirmed_by LowCardinality(Nullable(String))
)
ENGINE = Kafka
SETTINGS
    kafka_broker_list = 'kafka:9092',
    kafka_topic_list = 'lasthop.verdicts',
    kafka_group_name = 'clickhouse',
    kafka_format = 'JSONEachRow',
    date_time_input_format = 'best_effort',
    input_format_skip_unknown_fields = 1;

-- A job's records are all in one partition, so the one with the highest offset is its latest.
CREATE TABLE job_versions
ENGINE = ReplacingMergeTree(kafka_offset)
ORDER BY job_id
EMPTY AS SELECT *, toUInt64(0) AS kafka_offset FROM job_records
SETTINGS stream_like_engine_allow_direct_select = 1;

CREATE MATERIALIZED VIEW job_feed TO job_versions AS
SELECT *, _offset AS kafka_offset FROM job_records;

-- ClickHouse skips tombstones, so Lasthop empties a job's row, with the state `removed`, before it
-- writes one.
CREATE VIEW jobs AS
SELECT * EXCEPT (kafka_offset) FROM job_versions FINAL WHERE state <> 'removed';
