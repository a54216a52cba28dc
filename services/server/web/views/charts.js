// The three counts, drawn. Each state has a pattern as well as a colour, and every figure is also
// written out.

import { h } from "../dom.js";
import { duration, number, percent, sum } from "../format.js";
import { counted, href, table, tag, theirs } from "../parts.js";
import { STATE_WORDS, STATES, say } from "../words.js";

const DAY_MS = 86_400_000;
const MOST_DAYS = 31;

/** @param {Counts[]} rows @returns {Counts} */
export function total(rows) {
  return {
    finished: sum(rows, (row) => row.finished),
    never_delivered: sum(rows, (row) => row.never_delivered),
    delivered_not_seen: sum(rows, (row) => row.delivered_not_seen),
    seen: sum(rows, (row) => row.seen),
  };
}

/** @param {Counts} counts */
const spoken = (counts) =>
  STATES.map((state) => `${say(STATE_WORDS, state)}: ${number(counts[state])}`).join("; ");

/** @param {Counts} counts */
const segments = (counts) =>
  STATES.filter((state) => counts[state] > 0).map((state) =>
    h(`span.fill.${state}`, { style: `flex-grow: ${counts[state]}` }),
  );

/**
 * @template {Counts} Row @param {(row: Row) => Filters} jobsOf
 * @returns {import("../parts.js").Column<Row>[]}
 */
const countColumns = (jobsOf) =>
  STATES.map((state) => ({
    title: say(STATE_WORDS, state),
    kind: "figure",
    cell: (row) => counted(row[state], { ...jobsOf(row), state }),
  }));

/** The totals, which are also the charts' legend. @param {Counts} counts @param {Queries["summary"]} summary */
export function tiles(counts, summary) {
  const { never_delivered_overdue: overdue, never_delivered_not_due: notDue } = summary;
  const part = (
    /** @type {number} */ jobs,
    /** @type {string} */ words,
    /** @type {Filters} */ only,
  ) =>
    counted(
      jobs,
      { state: "never_delivered", in_window: "true", ...only },
      `${number(jobs)} ${words}`,
    );
  const split = [
    part(overdue, "overdue", { overdue: "true" }),
    " · ",
    part(notDue, "not yet due", { overdue: "false", dismissed: "false" }),
    " · ",
    part(summary.never_delivered_dismissed, "dismissed", { dismissed: "true" }),
  ];
  const tile = (/** @type {State} */ state) =>
    h(
      "div.card",
      {},
      h("dt", {}, h(`span.swatch.fill.${state}`), say(STATE_WORDS, state)),
      h(
        "dd",
        {},
        h("strong", {}, counted(counts[state], { state, in_window: "true" })),
        " ",
        percent(counts[state], counts.finished),
        state === "never_delivered" && h("div.split", {}, split),
      ),
    );
  return h("dl.tiles", {}, STATES.map(tile));
}

/** @param {Queries["report"][]} rows @param {Queries["latency"][]} latencies */
export function surfaceBars(rows, latencies) {
  const slow = new Map(latencies.map((row) => [row.surface, row.deliver_p95_seconds]));
  return table(rows, [
    { title: "Surface", kind: "lead", cell: (row) => h("strong", {}, theirs(row.surface)) },
    {
      title: "Share of results",
      kind: "wide",
      cell: (row) => h("div.bar", { role: "img", "aria-label": spoken(row) }, segments(row)),
    },
    ...countColumns((/** @type {Queries["report"]} */ { surface }) => ({
      surface,
      in_window: "true",
    })),
    {
      title: "Confirmed",
      kind: "figure",
      cell: (row) => percent(row.confirmed, row.delivered_not_seen + row.seen),
    },
    {
      title: "95% delivered in",
      kind: "figure",
      cell: ({ surface }) => {
        const seconds = slow.get(surface);
        return typeof seconds === "number" ? duration(Math.max(0, seconds)) : "–";
      },
    },
    {
      title: "Orphans",
      kind: "figure",
      cell: ({ surface, orphans }) =>
        orphans === 0
          ? counted(0, {})
          : h("a", { href: href({ view: "orphans", surface }) }, tag("bad", number(orphans))),
    },
  ]);
}

/** The window's days in UTC, oldest first. @param {Queries["summary"]} summary */
export function daysOfWindow({ now, window_seconds }) {
  const length = Math.min(Math.ceil(window_seconds / 86400) + 1, MOST_DAYS);
  return Array.from({ length }, (_, index) =>
    new Date(Date.parse(now) - (length - 1 - index) * DAY_MS).toISOString().slice(0, 10),
  );
}

/**
 * A column for each day, empty days included: silence should show.
 * @param {Queries["daily"][]} rows @param {string[]} dates @param {string | null} surface
 */
export function trend(rows, dates, surface) {
  const byDay = Map.groupBy(rows, (row) => row.day);
  const days = dates.map((day) => ({ day, ...total(byDay.get(day) ?? []) }));
  const tallest = Math.max(1, ...days.map((day) => day.finished));
  const label = new Intl.DateTimeFormat("en", { month: "short", day: "numeric", timeZone: "UTC" });
  const compact = new Intl.NumberFormat("en", { notation: "compact" });
  const columns = days.map((counts) =>
    h(
      "div.day",
      { title: `${counts.day}\n${spoken(counts)}` },
      h("span.amount", {}, compact.format(counts.finished)),
      h("div.column", { style: `--share: ${counts.finished / tallest}` }, segments(counts)),
      h("span.date", {}, label.format(Date.parse(counts.day))),
      // Beside a busy day's total, its few lost results are too thin to read off the column.
      h(
        "span.amount.lost.bad",
        {},
        counts.never_delivered > 0 && [
          h("span.swatch.fill.never_delivered"),
          compact.format(counts.never_delivered),
        ],
      ),
    ),
  );
  const about = "Results by the day on which they finished. The table below has the figures.";
  const figures = table(days, [
    { title: "Day", kind: "lead", cell: (row) => row.day },
    ...countColumns((/** @type {Counts & {day: string}} */ { day }) => ({
      surface,
      since: day,
      before: new Date(Date.parse(day) + DAY_MS).toISOString().slice(0, 10),
    })),
  ]);
  return [
    h(
      days.length > 10 ? "div.trend.dense" : "div.trend",
      { role: "img", "aria-label": about },
      columns,
    ),
    h("details", {}, h("summary", {}, "Show as a table"), figures),
  ];
}
