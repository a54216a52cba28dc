// Who is blocked on what.

import { h } from "../dom.js";
import { relative } from "../format.js";
import { jobCell, place, tag, theirs } from "../parts.js";
import { say, WAITING_WORDS } from "../words.js";
import { list } from "./list.js";

/** @param {Visit} visit */
export const waiting = (visit) =>
  list(visit, "waiting", {
    title: "Waiting",
    about: "Open questions, unfinished child jobs, and what has not reached whoever waits for it.",
    things: "open questions or child jobs",
    filters: [{ label: "Questions open on surface", name: "work_surface" }],
    columns: [
      { title: "Job", kind: "lead", cell: jobCell },
      {
        title: "Who waits",
        cell: (row) => place(row.waiter_surface, row.waiter_thread, row.parent_id),
      },
      {
        title: "For",
        cell: ({ waiting_for, work_surface }) => [
          say(WAITING_WORDS, waiting_for),
          work_surface && h("div.muted", {}, "from ", theirs(work_surface)),
        ],
      },
      { title: "Since", kind: "figure", cell: (row) => relative(row.since) },
      {
        title: "Due",
        kind: "figure",
        cell: ({ due_at, overdue }) => [overdue && [tag("bad", "Overdue"), " "], relative(due_at)],
      },
    ],
  });
