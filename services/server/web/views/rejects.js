// Input that was refused, and is kept.

import { h } from "../dom.js";
import { relative } from "../format.js";
import { jobLink, theirs } from "../parts.js";
import { list } from "./list.js";

/** @param {Visit} visit */
export const rejects = (visit) =>
  list(visit, "rejects", {
    title: "Rejects",
    about: "Refused input, newest first. Fix its producer, then use lasthop replay or discard.",
    things: "rejects",
    unlabelled: true,
    filters: [{ label: "Job", name: "job_id" }],
    linked: ["cause"],
    columns: [
      {
        title: "Why",
        kind: "lead",
        cell: (row) => [theirs(row.error), h("div.id.muted.clamp", {}, theirs(row.payload))],
      },
      { title: "Id", kind: "figure", cell: (row) => String(row.id) },
      { title: "Jobs", cell: (row) => row.job_ids?.map((id) => [jobLink(id), " "]) },
      { title: "From", cell: (row) => theirs(row.source) },
      { title: "When", kind: "figure", cell: (row) => relative(row.received_at) },
    ],
  });
