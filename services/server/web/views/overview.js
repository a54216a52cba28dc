// The first view: is anything wrong, where, and since when.

import { query } from "../api.js";
import { h } from "../dom.js";
import { count, number, relative, sum } from "../format.js";
import { card, counted, jobLink, menu, theirs } from "../parts.js";
import { expectOnly, href, withLabels } from "../url.js";
import { REASON_WORDS, say } from "../words.js";
import { daysOfWindow, groupBars, latencyColumn, tiles, total, trend } from "./charts.js";
import { headline } from "./headline.js";

const MOST_GROUPS = 50;
const MOST_TRENDS = 6;
const OLDEST_SHOWN = 4;

/** @param {Visit} visit @returns {Promise<Screenful>} */
export async function overview(visit) {
  const { params, status, signal } = visit;
  expectOnly(params, ["view", "label", "by", "surface"]);
  const [label, by] = [params.getAll("label"), params.get("by")];
  const { summary, caughtUp } = await readSummary(label, signal);
  const report = await query("report", signal, { label });
  const findings = await query("finding_counts", signal, { label });
  const oldest =
    summary.orphans > 0 && (await query("orphans", signal, { label, limit: OLDEST_SHOWN }));
  const surfaces = report.rows
    .toSorted((a, b) => b.orphans - a.orphans || b.finished - a.finished)
    .slice(0, MOST_GROUPS);
  const days = daysOfWindow(summary);
  const { bars, trends, note } = by
    ? await byLabel(by, days, visit)
    : await bySurface(surfaces, days, visit);

  const picker = menu(
    "Surface",
    "surface",
    params,
    surfaces.map(({ surface }) => [surface, surface]),
  );
  const { title, body } = headline(
    summary,
    { ...status, caught_up: status.caught_up && caughtUp },
    sum(findings.rows, (row) => row.jobs),
    sum(report.rows, (row) => row.confirmed),
    await readUnlabelled(label, signal),
  );
  const hidden =
    !by &&
    report.rows.length > MOST_GROUPS &&
    `Only ${MOST_GROUPS} surfaces are shown: lasthop report lists all.`;
  return {
    title,
    body: [
      body,
      tiles(total(report.rows), summary),
      card(
        `By ${by || "surface"}`,
        h("span.muted", {}, "An orphan is never delivered, overdue and not dismissed"),
        surfaces.length > 0 && bars,
        footnote([...leftOut(summary, report), hidden, note]),
      ),
      h(
        "div.pair",
        {},
        card("By day (UTC)", h("form.inline", { "data-amends": true }, picker), trends),
        oldest && oldestOrphans(oldest.rows, summary.orphans),
      ),
    ],
  };
}

/** @param {string[]} label @param {AbortSignal} signal */
async function readSummary(label, signal) {
  const {
    rows: [summary],
    caughtUp,
  } = await query("summary", signal, { label });
  if (!summary) throw new Error("the summary query gave no row");
  return { summary, caughtUp };
}

/** For each key of the filter, how many losses lack it. @param {string[]} labels @param {AbortSignal} signal */
async function readUnlabelled(labels, signal) {
  /** @type {[string, number][]} */
  const lacking = [];
  for (const [key = ""] of labels.filter((it) => it.includes("=")).map((it) => it.split("="))) {
    const { summary } = await readSummary([`!${key}`], signal);
    lacking.push([key, summary.orphans + summary.abandoned + summary.missed]);
  }
  return lacking;
}

/** @param {Queries["report"][]} surfaces @param {string[]} days @param {Visit} visit */
async function bySurface(surfaces, days, { params, signal }) {
  const [label, surface] = [params.getAll("label"), params.get("surface")];
  const daily = await query("daily", signal, { label, surface, since: days[0] });
  const latency = await query("latency", signal, { label });
  const groups = surfaces.map((row) => ({
    ...row,
    name: theirs(row.surface),
    only: { surface: row.surface },
  }));
  const bars = groupBars("Surface", groups, latencyColumn(latency.rows));
  return {
    bars,
    trends: noTrend(daily, surface) || trend(daily.rows, days, { surface }),
    note: null,
  };
}

/** @param {string} by @param {string[]} days @param {Visit} visit */
async function byLabel(by, days, { params, signal }) {
  const [label, surface] = [params.getAll("label"), params.get("surface")];
  const report = await query("report_by_label", signal, { label, by, limit: MOST_GROUPS });
  const daily = await query("daily_by_label", signal, { label, by, surface, since: days[0] });
  const groups = report.rows.map((row) => {
    const only = { label: withLabels([row.value === null ? `!${by}` : `${by}=${row.value}`]) };
    const words = row.value === null ? h("em", {}, "No ", theirs(by)) : theirs(row.value);
    return { ...row, only, name: h("a", { href: href(only) }, words) };
  });
  const charts = groups.slice(0, MOST_TRENDS).map(({ value, name, only }) => {
    const rows = daily.rows.filter((row) => row.value === value);
    return h(
      "div.group",
      {},
      h("h3", {}, name.cloneNode(true)),
      trend(rows, days, { ...only, surface }),
    );
  });
  const rest =
    groups.length > MOST_TRENDS &&
    `Only the first ${MOST_TRENDS} are drawn. Choose a label to see another.`;
  return {
    bars: groupBars(by, groups),
    trends: noTrend(daily, surface) || [charts, footnote([rest])],
    note: report.more && `Only ${MOST_GROUPS} values are shown: lasthop report --by lists all.`,
  };
}

/** Why these rows cannot be drawn, if so. @param {Rows<unknown>} daily @param {string | null} surface */
function noTrend({ more, unseen }, surface) {
  if (more)
    return footnote(["There are too many rows to add up here: choose a surface or a label."]);
  const words = ["No job has the surface “", theirs(surface ?? ""), "”: check its spelling."];
  return unseen.includes("surface") && h("p.none.warn", {}, words);
}

/**
 * What the counts do not cover.
 * @param {Queries["summary"]} summary @param {Rows<unknown>} report
 */
function leftOut({ running, outside_window, no_origin }, { rows, more }) {
  return [
    running > 0 &&
      counted(
        running,
        { state: "running", dismissed: "false" },
        `${count(running, "job is", "jobs are")} still running.`,
      ),
    outside_window > 0 &&
      counted(
        outside_window,
        { owed: "true", in_window: "false" },
        `${count(outside_window, "older result is", "older results are")} outside the window.`,
      ),
    no_origin > 0 &&
      counted(
        no_origin,
        { owed: "true", in_window: "true", has_address: "false" },
        `${count(no_origin, "job names", "jobs name")} no origin, so routing went unchecked.`,
      ),
    more && `The totals cover only the first ${number(rows.length)} surfaces.`,
  ];
}

/** @param {Child[]} sentences */
function footnote(sentences) {
  const said = sentences.filter(Boolean).map((sentence) => [sentence, " "]);
  return said.length > 0 && h("p.footnote", {}, said);
}

/** @param {Queries["orphans"][]} rows @param {number} all */
function oldestOrphans(rows, all) {
  const items = rows.map(({ job_id, job_name, reason, surface, finished_at }) =>
    h(
      "li",
      { "data-key": job_id },
      h("div.clamp", {}, jobLink(job_id), job_name && [" ", theirs(job_name)]),
      h("span.muted", {}, relative(finished_at)),
      h("div.muted", {}, theirs(surface), ` · ${say(REASON_WORDS, reason)}`),
    ),
  );
  const link = h("a", { href: href({ view: "orphans" }) }, `See all ${number(all)}`);
  return card("Oldest orphans", link, h("ul.oldest", {}, items));
}
