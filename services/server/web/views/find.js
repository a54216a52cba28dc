// Jobs in any state: what the search box and the counts open.

import { relative } from "../format.js";
import { jobCell, place, tag } from "../parts.js";
import { REASON_WORDS, STATE_WORDS, say } from "../words.js";
import { list } from "./list.js";

const LINKED = [
  ["thread", "message_id", "label", "job_name", "parent_id", "landed_on", "reason"],
  ["since", "before", "owed", "overdue", "dismissed", "in_window", "has_address", "landed"],
].flat();

/** @param {Queries["find"]} job */
export const standing = ({ state, overdue, dismissed_at }) => [
  say(STATE_WORDS, state),
  overdue && [" ", tag("bad", "Overdue")],
  dismissed_at && [" ", tag("plain", "Dismissed")],
];

/** @param {Visit} visit */
export const find = (visit) =>
  list(visit, "find", {
    title: "Jobs",
    about: "Search by an exact id, thread, message id, job name or label. Newest first.",
    things: "jobs",
    emptyTone: "plain",
    filters: [
      { label: "Search", name: "text" },
      { label: "State", name: "state", choices: Object.entries(STATE_WORDS) },
      { label: "Surface", name: "surface" },
    ],
    linked: LINKED,
    columns: [
      { title: "Job", kind: "lead", cell: jobCell },
      { title: "Owed to", cell: (row) => place(row.surface, row.thread) },
      { title: "State", cell: standing },
      { title: "Why", cell: ({ reason }) => reason && REASON_WORDS[reason] },
      { title: "When", kind: "figure", cell: (row) => relative(row.dated_at) },
    ],
  });
