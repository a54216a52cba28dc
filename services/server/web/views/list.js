// What the list views share: one named query's rows, filtered and paged by the URL.

import { query } from "../api.js";
import { h } from "../dom.js";
import { number } from "../format.js";
import { href, menu, table, tag } from "../parts.js";
import { doubts } from "../states.js";
import { ACTION_WORDS, say } from "../words.js";

const PAGE_ROWS = 50;

/**
 * A parameter of both the URL and the query. Without choices, it is typed in.
 * @typedef {{label: string, name: string, choices?: [value: string, text: string][]}} Filter
 */

/**
 * @template {keyof Queries} Name
 * @param {Visit} visit
 * @param {Name} name of both the view and the query
 * @param {object} layout
 * @param {string} layout.title
 * @param {string} layout.about
 * @param {string} layout.things what the rows are, to say that there are none
 * @param {Tone} [layout.emptyTone] for a list whose being empty is not good news
 * @param {import("../parts.js").Column<Queries[Name]>[]} layout.columns
 * @param {Filter[]} layout.filters
 * @returns {Promise<Screenful>}
 */
export async function list(visit, name, { title, about, things, emptyTone, columns, filters }) {
  const { params, status, signal } = visit;
  const offset = Math.max(0, Number.parseInt(params.get("offset") ?? "", 10) || 0);
  const chosen = Object.fromEntries(filters.map(({ name }) => [name, params.get(name)]));
  const page = await query(name, signal, { ...chosen, limit: PAGE_ROWS, offset });

  let content;
  if (page.rows.length > 0) {
    content = [table(page.rows, columns), pager(params, offset, page)];
  } else if (offset > 0 || Object.values(chosen).some(Boolean)) {
    const all = h("a", { href: href({ view: name }) }, "Show all");
    content = h("p.none.plain", {}, `No ${things} match. `, all);
  } else if (doubts(status).length > 0) {
    content = h("p.none.warn", {}, `No ${things} found, but the data is incomplete.`);
  } else {
    content = h(`p.none.${emptyTone ?? "good"}`, {}, `No ${things}.`);
  }
  const body = [
    h("div.heading", {}, h("h1", {}, title), h("p.muted", {}, about)),
    h("section.card", {}, filters.length > 0 && form(name, params, filters), content),
  ];
  return { title, body };
}

/** @param {string} view @param {URLSearchParams} params @param {Filter[]} filters */
function form(view, params, filters) {
  const fields = filters.map(({ label, name, choices }) => {
    if (choices) return menu(label, name, params, choices);
    const value = params.get(name) ?? "";
    const input = h("input", { name, value, type: "search", placeholder: "Exact name" });
    return h("label", {}, label, input);
  });
  return h(
    "form.filters",
    { "data-navigates": true },
    h("input", { type: "hidden", name: "view", value: view }),
    fields,
    h("button", { type: "submit" }, "Filter"),
  );
}

/** @param {URLSearchParams} params @param {number} offset @param {Rows<unknown>} page */
function pager(params, offset, { rows, more }) {
  if (!more && offset === 0) return null;
  const link = (/** @type {string} */ text, /** @type {number} */ to) =>
    h("a.button", { href: href({ ...Object.fromEntries(params), offset: to }) }, text);
  return h(
    "nav.pager",
    { "aria-label": "Pages" },
    h("span.muted", {}, `Rows ${number(offset + 1)} to ${number(offset + rows.length)}`),
    offset > 0 && link("Previous", Math.max(0, offset - PAGE_ROWS)),
    more && link("Next", offset + PAGE_ROWS),
  );
}

/** Choices that read as they are spelt. @param {string[]} values @returns {[string, string][]} */
export const verbatim = (values) => values.map((value) => [value, value]);

/**
 * Advice to send again is withheld while the delivery may be waiting unread in Kafka.
 * @param {Status} status
 * @returns {import("../parts.js").Column<{next_action: string}>}
 */
export const nextColumn = ({ caught_up }) => ({
  title: "Next",
  cell: ({ next_action }) =>
    caught_up
      ? tag(next_action === "reconcile" ? "warn" : "plain", say(ACTION_WORDS, next_action))
      : tag("warn", "Do not act yet"),
});
