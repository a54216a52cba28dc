// Where results were owed, against where they landed.

import { h } from "../dom.js";
import { number } from "../format.js";
import { href, tag, theirs } from "../parts.js";
import { list } from "./list.js";

/** @param {Visit} visit */
export const routes = (visit) =>
  list(visit, "routes", {
    title: "Routes",
    about:
      "Where results were owed, and where they landed. " +
      "A dead surface receives copies although no job comes from it or is owed to it.",
    things: "results within the window",
    emptyTone: "plain",
    filters: [],
    columns: [
      { title: "Owed to", kind: "lead", cell: (row) => h("strong", {}, theirs(row.owed_surface)) },
      { title: "Landed on", cell: landing },
      { title: "Jobs", kind: "figure", cell: (row) => number(row.jobs) },
      { title: "Misrouted", kind: "figure", cell: misrouted },
    ],
  });

/** @param {Queries["routes"]} route */
function landing({ owed_surface, landed_surface, misrouted, dead }) {
  if (landed_surface === null) return h("em.muted", {}, "nowhere");
  const strayed = landed_surface === owed_surface && misrouted > 0;
  return [
    theirs(landed_surface),
    dead && [" ", tag("bad", "Dead surface")],
    strayed && [" ", tag("warn", "Some in the wrong thread")],
  ];
}

/** @param {Queries["routes"]} route */
function misrouted({ owed_surface, misrouted }) {
  if (misrouted === 0) return h("span.muted", {}, "0");
  const to = href({ view: "orphans", surface: owed_surface, reason: "misrouted" });
  return h("a", { href: to }, tag("bad", number(misrouted)));
}
