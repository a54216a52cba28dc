// The first view: is anything wrong, where, and since when.

import { query } from "../api.js";
import { h } from "../dom.js";
import { count, number, relative, sum } from "../format.js";
import { card, counted, href, jobLink, menu, theirs } from "../parts.js";
import { REASON_WORDS, say } from "../words.js";
import { daysOfWindow, surfaceBars, tiles, total, trend } from "./charts.js";
import { headline } from "./headline.js";

const MOST_SURFACES = 50;
const OLDEST_SHOWN = 4;

/** @param {Visit} visit @returns {Promise<Screenful>} */
export async function overview({ params, status, signal }) {
  const totals = await query("summary", signal);
  const [summary] = totals.rows;
  if (!summary) throw new Error("the summary query gave no row");
  const report = await query("report", signal);
  const days = daysOfWindow(summary);
  const daily = await query("daily", signal, { surface: params.get("surface"), since: days[0] });
  const latency = await query("latency", signal);
  const findings = await query("finding_counts", signal);
  const oldest = summary.orphans > 0 && (await query("orphans", signal, { limit: OLDEST_SHOWN }));

  const worstFirst = report.rows.toSorted(
    (a, b) => b.orphans - a.orphans || b.finished - a.finished,
  );
  const surfaces = worstFirst.slice(0, MOST_SURFACES);
  const picker = menu(
    "Surface",
    "surface",
    params,
    surfaces.map(({ surface }) => [surface, surface]),
  );
  const { title, body } = headline(
    summary,
    { ...status, caught_up: status.caught_up && totals.caughtUp },
    sum(findings.rows, (row) => row.jobs),
    sum(report.rows, (row) => row.confirmed),
  );
  return {
    title,
    body: [
      body,
      tiles(total(report.rows), summary),
      card(
        "By surface",
        h("span.muted", {}, "An orphan is never delivered, overdue and not dismissed"),
        surfaces.length > 0 && surfaceBars(surfaces, latency.rows),
        footnote(leftOut(summary, report, status.unjudged_handoffs ?? 0)),
      ),
      h(
        "div.pair",
        {},
        card(
          "By day (UTC)",
          h("form.inline", { "data-navigates": true }, picker),
          daily.more
            ? footnote(["There are too many surfaces to add up here: choose one."])
            : trend(daily.rows, days, params.get("surface")),
        ),
        oldest && oldestOrphans(oldest.rows, summary.orphans),
      ),
    ],
  };
}

/**
 * What the counts do not cover.
 * @param {Queries["summary"]} summary @param {Rows<unknown>} report @param {number} unjudged
 */
function leftOut({ running, outside_window, no_origin }, { rows, more }, unjudged) {
  return [
    unjudged > 0 &&
      `${count(unjudged, "handoff")} went unchecked, since this shard sees only one end.`,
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
    rows.length > MOST_SURFACES &&
      `Only ${MOST_SURFACES} surfaces are shown: lasthop report lists all.`,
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
