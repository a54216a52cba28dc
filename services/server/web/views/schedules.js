// The jobs that are expected to run, and whether they did.

import { h } from "../dom.js";
import { count, relative, utc } from "../format.js";
import { tag, theirs } from "../parts.js";
import { list } from "./list.js";

/** @param {Queries["schedules"]} schedule @param {boolean} caughtUp */
function verdict({ missed }, caughtUp) {
  if (!caughtUp) return tag("warn", "Not known yet");
  return missed ? tag("bad", "Never started") : tag("plain", "Not overdue");
}

/** How many times the list of a schedule's misses shows. */
const SHOWN = 5;

/** @param {Queries["schedules"]} schedule @param {boolean} caughtUp */
function misses({ missed_runs, missed_times }, caughtUp) {
  if (!caughtUp) return "–";
  if (missed_runs === 0) return h("span.muted", {}, "None");
  const latest = missed_times.slice(-SHOWN).reverse();
  return [
    tag("warn", count(missed_runs, "run")),
    latest.map((time) => h("div.muted", {}, h("time", { datetime: time }, utc(time)))),
    missed_runs > SHOWN && h("div.muted", {}, "and earlier"),
  ];
}

/** @param {Visit} visit */
export const schedules = (visit) =>
  list(visit, "schedules", {
    title: "Schedules",
    about: "The jobs that the settings expect to run. Missed runs come first.",
    things: "schedules in the settings",
    emptyTone: "plain",
    filters: [],
    columns: [
      { title: "Job name", kind: "lead", cell: (row) => theirs(row.job_name) },
      { title: "Next run", cell: verdict },
      { title: "Missed in the window", cell: misses },
      {
        title: "Schedule",
        cell: ({ schedule, timezone }) => theirs(timezone ? `${schedule} (${timezone})` : schedule),
      },
      {
        title: "Last run",
        kind: "figure",
        cell: (row) => relative(row.last_run_at),
      },
      { title: "Due to start by", kind: "figure", cell: (row) => relative(row.due_at) },
    ],
  });
