// Every overdue job, whatever its state.

import { relative } from "../format.js";
import { jobCell, theirs } from "../parts.js";
import { STATE_WORDS, say } from "../words.js";
import { list, nextColumn, ORDER } from "./list.js";

const CAN_BE_OVERDUE = ["abandoned", "delivered_not_seen", "never_delivered"];

/** @param {Visit} visit */
export const overdue = (visit) =>
  list(visit, "overdue", {
    title: "Overdue",
    about: "Jobs past their time to finish, to be delivered or to be seen.",
    things: "overdue jobs",
    filters: [
      {
        label: "State",
        name: "state",
        choices: CAN_BE_OVERDUE.map((it) => [it, say(STATE_WORDS, it)]),
      },
      { label: "Surface", name: "surface" },
      { label: "Job name", name: "job_name" },
      ORDER,
    ],
    dismissing: {},
    columns: [
      { title: "Job", kind: "lead", cell: jobCell },
      { title: "Surface", cell: (row) => theirs(row.surface) },
      { title: "State", cell: (row) => say(STATE_WORDS, row.state) },
      nextColumn,
      { title: "Due", kind: "figure", cell: (row) => relative(row.due_at) },
    ],
  });
