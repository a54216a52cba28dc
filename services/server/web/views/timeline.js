// A job's events in time order.

import { h } from "../dom.js";
import { count, duration, number, utc } from "../format.js";
import { jobLink, place, tag, theirs } from "../parts.js";
import { EVENT_WORDS, say } from "../words.js";

const ENDS_SHOWN = 100;
const NOT_DETAILS = new Set(["type", "job_id", "occurred_at", "received_at", "surface", "thread"]);

/** @param {Job} job */
export function timeline({ events, events_total }) {
  const start = Date.parse(events[0]?.occurred_at ?? "");
  // The API leaves out the middle of a long story too, so the two ends are never joined.
  const long = events_total > 2 * ENDS_SHOWN;
  const entries = (/** @type {JobEvent[]} */ some) => runs(some).map((run) => entry(run, start));
  if (!long) return h("ol.timeline", {}, entries(events));
  const skipped = `${count(events_total - 2 * ENDS_SHOWN, "event")} left out: SQL has them.`;
  return h(
    "ol.timeline",
    {},
    entries(events.slice(0, ENDS_SHOWN)),
    h("li.muted", {}, skipped),
    entries(events.slice(-ENDS_SHOWN)),
  );
}

/** Folds each stretch of heartbeats into its last one. @param {JobEvent[]} events */
function runs(events) {
  /** @type {{event: JobEvent, times: number}[]} */
  const folded = [];
  for (const event of events) {
    const last = folded.at(-1);
    if (event.type === "heartbeat" && last?.event.type === "heartbeat") {
      last.event = event;
      last.times++;
    } else {
      folded.push({ event, times: 1 });
    }
  }
  return folded;
}

/** @param {{event: JobEvent, times: number}} run @param {number} start */
function entry({ event, times }, start) {
  const { type, occurred_at, surface, thread } = event;
  const what = times > 1 ? `Last of ${number(times)} heartbeats` : say(EVENT_WORDS, type);
  const where = Boolean(surface || thread) && [
    " on ",
    place(surface ? String(surface) : null, thread ? String(thread) : null),
  ];
  const after = (Date.parse(occurred_at) - start) / 1000;
  const details = Object.entries(event)
    .filter(([name]) => !NOT_DETAILS.has(name))
    .map(([name, value]) => h("div", {}, h("dt", {}, name), h("dd", {}, detail(name, value))));
  return h(
    "li",
    { "data-type": type },
    h("p", {}, h("strong", {}, what), where, !event.job_id && [" ", tag("plain", "Receipt")]),
    h(
      "time.muted",
      { datetime: occurred_at },
      utc(occurred_at),
      after > 0 && ` · +${duration(after)}`,
    ),
    details.length > 0 && h("dl.details", {}, details),
  );
}

/** @param {string} name @param {unknown} value @returns {Child} */
function detail(name, value) {
  if (name === "parent_id" || name === "depends_on") {
    return [value].flat().map((id) => [jobLink(String(id)), " "]);
  }
  return theirs(typeof value === "object" ? JSON.stringify(value) : String(value));
}
