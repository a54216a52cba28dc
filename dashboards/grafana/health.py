"""The Pipeline health dashboard: whether Lasthop hears of everything, and keeps up."""

from grafana_foundation_sdk.models import dashboard as model
from panels import AMBER, BELIEVED, BLUE, CHOSEN, ENV, RED, bars, board, lines, number


def own(metric: str) -> str:
    """The series of the chosen environment."""
    return f"{metric}{{{ENV}}}"


def across_shards(value: str, by: str = "") -> str:
    """Sums a value over the shards, taking the highest of each shard's replicas."""
    labelled = f"{value} * on (job, instance) group_left (shard) lasthop_info"
    return f"sum by ({by}) (max without (instance, pod) ({labelled}))"


def rate(counter: str) -> str:
    return f"rate(lasthop_{counter}_total{{{ENV}}}[$__rate_interval])"


def build() -> model.Dashboard:
    newest_delivery = f"lasthop:shard:newest_delivery_timestamp_seconds{{{CHOSEN}}}"
    alerts = f'ALERTS{{{ENV}, about="auditor"}}'
    none = f'label_replace(0 * min({BELIEVED}), "alertname", "none", "", "")'
    panels = [
        number(
            "Shards not believed",
            "Shards with no replica that is caught up and fresh, including those that vanished.",
            f"sum(1 - {BELIEVED})",
            RED,
        ),
        number(
            "Since the last event",
            "How long ago any shard last received an event. No data if none ever has.",
            f"time() - max({own('lasthop_last_event_timestamp_seconds')} > 0)",
            BLUE,
            "s",
        ),
        number(
            "Skipped records",
            "Records that Kafka deleted before they were read, over the life of the stores.",
            across_shards(own("lasthop_skipped_records_total")),
            RED,
        ),
        number(
            "Passed on",
            "Events that a shard read from another's partition and passed on, over the life of "
            "the stores. A producer that partitions as Java's does would spare that work.",
            across_shards(own("lasthop_wrong_partition_records_total")),
            BLUE,
        ),
        number(
            "Unmatched jobs",
            "Jobs with events but no start or finish: a producer is silent, or the ids differ.",
            across_shards(own("lasthop_unmatched")),
            AMBER,
        ),
        number(
            "Ignored fields",
            "Fields that Lasthop does not know, over the life of the stores. Look for a misspelt "
            "name in lasthop_unknown_fields_total.",
            across_shards(
                f"(sum without (field) ({own('lasthop_unknown_fields_total')})"
                f" or 0 * sum without (version, mode, shard) ({own('lasthop_info')}))"
            ),
            AMBER,
        ),
        lines(
            "Alerts on Lasthop itself",
            "The health alerts that are pending or firing. The runbook has an entry for each.",
            {"{{alertname}}": f"count by (alertname) ({alerts}) or {none} unless on () {alerts}"},
        ).decimals(0),
        lines(
            "Caught up",
            "1 while a process is caught up and its counts are fresh. A gap is a failed scrape.",
            {"{{instance}}, shard {{shard}}": own("lasthop:replica:believed")},
            "bool_yes_no",
        ).max(1),
        lines(
            "Events in",
            "Accepted events a second, by type. A receipt counts on every shard.",
            {"{{type}}": across_shards(rate("events"), "type")},
            "cps",
            8,
        ),
        lines(
            "Rejected",
            "Rejected events a second, by cause. They are kept in the relation named rejected.",
            {"{{cause}}": across_shards(rate("rejected"), "cause")},
            "cps",
            8,
        ),
        lines(
            "Answers to POST /v1/events",
            "Requests a second by status, gateways included. After a 503 the sender must retry.",
            {"{{status}}": f"sum by (status) ({rate('ingest_requests')})"},
            "reqps",
            8,
        ),
        lines(
            "Waiting to be counted",
            "Records in Kafka that are not yet stored, and stored jobs that await their verdict.",
            {
                "{{instance}} records": own("lasthop_consumer_lag_records"),
                "{{instance}} jobs": own("lasthop_stale_jobs"),
            },
            width=8,
        ),
        lines(
            "Age of the counts",
            "How long ago each process computed its counts. Past 3 minutes they are not believed.",
            {"{{instance}}": f"time() - {own('lasthop_refreshed_timestamp_seconds')}"},
            "s",
            8,
        ),
        lines(
            "Appender busy",
            "The share of its time that each process spends committing to its log.",
            {"{{instance}}": rate("commit_seconds")},
            "percentunit",
            8,
        ),
        lines(
            "Store size",
            "The size of each store's files. Without a retention setting it only grows.",
            {"{{instance}}": own("lasthop_store_bytes")},
            "bytes",
        ),
        bars(
            "Since the last delivery",
            "How long ago each surface last delivered a result. One that never has is left out.",
            f"time() - max by (surface) ({newest_delivery} > 0)",
            "surface",
            BLUE,
            "s",
        ).span(12),
        lines(
            "Doubtful events",
            "Accepted events that look mistaken, by kind and field. No data if no warning stands. "
            "The command lasthop warnings names the latest job of each.",
            {"{{kind}} {{field}}": f"sum by (kind, field) ({own('lasthop:shard:warnings')})"},
            width=24,
        ).decimals(0),
    ]
    about = "Is Lasthop hearing of everything, and keeping up?"
    return board("lasthop-health", "Lasthop: Pipeline health", about, panels)
