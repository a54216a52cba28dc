// What the page says about its own evidence. No data, doubtful data and no answer each have their
// own look, and none of them is the look of "nothing wrong".

import { describe, now } from "./api.js";
import { h } from "./dom.js";
import { count, duration, utc } from "./format.js";
import { copyable, jobLink, theirs } from "./parts.js";
import { BadParameter, href } from "./url.js";
import { labelWords } from "./words.js";

const MOST_WARNINGS = 3;
/** Long enough that a daily job alone is no silence. */
const SILENCE_SECONDS = 26 * 3600;

/** Why the numbers may be incomplete. @param {Status} status @returns {Child[]} */
export function doubts(status) {
  const { caught_up, behind, lag_records, rejected, skipped_records, damage, warnings } = status;
  const silence = (now() - Date.parse(status.last_event_at ?? "")) / 1000;
  const lag = lag_records ? ` by ${count(lag_records, "record")}` : "";
  const reasons = [
    !caught_up && [
      h("strong", {}, `Lasthop is behind${lag}.`),
      " Orphans may be missing from this page, or delivered already. Do not resend yet.",
      behind && [" The cause: ", theirs(behind), "."],
    ],
    damage && [
      h("strong", {}, "The store is damaged."),
      " Its verdicts could not be derived again. The cause: ",
      theirs(damage),
      ".",
    ],
    rejected > 0 && [
      h("strong", {}, `${count(rejected, "input was", "inputs were")} rejected.`),
      " Jobs may be missing or misjudged. ",
      h("a", { href: href({ view: "rejects", label: [] }) }, "See why"),
      ", then replay or discard them.",
    ],
    silence > SILENCE_SECONDS && [
      h("strong", {}, `No event has come for ${duration(silence)}.`),
      " Results that were lost since then cannot show here. Check that the producers still report.",
    ],
    filterDoubt(status),
    settingsDoubt(status),
    ...status.witnesses.map(witnessDoubt),
    skipped_records > 0 && [
      h(
        "strong",
        {},
        `Kafka deleted ${count(skipped_records, "record")} before Lasthop read them.`,
      ),
      " Jobs from that time may be missing or misjudged.",
    ],
    ...warnings
      .slice(0, MOST_WARNINGS)
      .map(({ events, job_id, message }) => [
        h("strong", {}, `${count(events, "event looks", "events look")} mistaken`),
        [
          ", as in ",
          job_id ? ["job ", jobLink(job_id)] : "a receipt",
          ": ",
          theirs(message),
          ". See ",
        ],
        h("code", {}, "lasthop warnings"),
      ]),
    warnings.length > MOST_WARNINGS &&
      `And ${count(warnings.length - MOST_WARNINGS, "more warning")}.`,
  ];
  return reasons.filter(Boolean);
}

/** Shards with other settings judge their jobs otherwise. @param {Status} status */
function settingsDoubt({ shards }) {
  const urls = (shards?.nodes ?? []).filter((it) => it.has_other_settings).map((it) => it.url);
  return (
    urls.length > 0 && [
      h("strong", {}, "The shards have different settings."),
      [" The deadlines or schedules of ", theirs(urls.join(", ")), " are not this node's."],
    ]
  );
}

/** What a witness does not see. @param {Status["witnesses"][number]} witness */
function witnessDoubt({ name, state, read_until, problems }) {
  if (state === "reading") return false;
  const words = { stopped: "has stopped", failing: "is failing", behind: "is behind" };
  const title = h("strong", {}, "The witness ", theirs(name), ` ${words[state]}.`);
  if (state === "failing") {
    return [
      title,
      " Ignored requests may be missing. The cause: ",
      theirs(problems.join("; ")),
      ".",
    ];
  }
  return [title, ` Requests that were ignored since ${utc(read_until)} may be missing.`];
}

/** The label filter in words. @param {string[]} labels */
export const filterWords = (labels) => theirs(labels.map(labelWords).join(" and "));

/** Why the lack of trouble under a label filter proves nothing. @param {Status} status */
function filterDoubt({ filter }) {
  if (!filter) return false;
  const labels = filterWords(filter.labels);
  if (!filter.last_job_at) {
    return [
      h("strong", {}, "No job has ", labels, "."),
      " Check its spelling: this is not an all clear.",
    ];
  }
  const silence = (now() - Date.parse(filter.last_job_at)) / 1000;
  return (
    silence > SILENCE_SECONDS && [
      h("strong", {}, "No job with ", labels, ` has run for ${duration(silence)}.`),
      " Check that its producers still report, and still set the label.",
    ]
  );
}

/** The receivers that notifications do not reach. @param {Status} status @returns {Child[]} */
export function failingReceivers({ receivers }) {
  return receivers
    .filter(({ failing }) => failing)
    .map(({ name, failing_since, error, pending }) => [
      h("strong", {}, "Notifications to ", theirs(name), " are failing."),
      " Losses may go unnoticed there.",
      failing_since &&
        ` It began at ${utc(failing_since)}, and ${count(pending, "is", "are")} pending.`,
      error && [" The cause: ", theirs(error), "."],
    ]);
}

/**
 * Stands above every view. It is there when empty too, so that a refresh keeps what follows.
 * @param {Status} status
 */
export function notices(status) {
  const each = [...doubts(status), ...failingReceivers(status)].map((it) => h("p.notice", {}, it));
  return h("div.notices", {}, each);
}

const MARKS = { bad: "!", warn: "?", good: "✓", plain: "–" };

/** @param {Tone} tone @param {string} title @param {Child[]} body */
export function banner(tone, title, ...body) {
  const mark = h("span.mark", { "aria-hidden": "true" }, MARKS[tone]);
  return h(`section.banner.${tone}`, {}, mark, h("div", {}, h("h1", {}, title), body));
}

/** @param {boolean} usesTokens @returns {Screenful} */
export function noEvents(usesTokens) {
  const event = { type: "job_finished", job_id: "hello", origin_surface: "panel" };
  const command = [
    `curl ${new URL("v1/events", location.href)}`,
    usesTokens && '-H "Authorization: Bearer $LASTHOP_WRITE_TOKEN"',
    `-d '${JSON.stringify(event)}'`,
  ];
  const title = "No events yet";
  const body = h(
    "section.blank",
    {},
    h("h1", {}, title),
    h("p", {}, "Nothing has been checked, so this is not an all-clear. Report a finished job:"),
    copyable(command.filter(Boolean).join(" \\\n  ")),
    h(
      "p.muted",
      {},
      "It shows here as never delivered. Unless a ",
      h("code", {}, "delivered"),
      " event follows in time (five minutes by default), it becomes your first orphan.",
    ),
  );
  return { title, body };
}

/** @param {Error} error @param {string | null} view @returns {Screenful} */
export function badFilter(error, view) {
  const title = "That filter cannot be used";
  const to = error.message.startsWith("label:") ? { view, label: [] } : { view };
  const cause = theirs(error instanceof BadParameter ? error.message : describe(error));
  const all = h("a", { href: href(to) }, "Show all");
  return { title, body: banner("plain", title, h("p", {}, cause, ". ", all)) };
}

/** @returns {Screenful} */
export function noAnswerYet() {
  const title = "Waiting for Lasthop";
  const about = "It is slow to answer, so the old figures are taken down.";
  return { title, body: banner("warn", title, h("p", {}, about)) };
}

/** @param {unknown} error @returns {Screenful} */
export function unreachable(error) {
  const title = "Cannot reach the data";
  const body = h(
    "section.outage",
    { role: "alert" },
    h("h1", {}, title),
    h("p", {}, "There may be orphans that this page cannot show. Check that Lasthop is running."),
    h("p.cause", {}, describe(error)),
    h("button", { type: "button", "data-retry": true }, "Try again"),
  );
  return { title, body };
}

/** @param {import("./api.js").ApiError} error @returns {Screenful} */
export function tokenNeeded(error) {
  const title = "Enter the read token";
  const field = { name: "token", type: "password", pattern: "[ -~]+", autocomplete: "off" };
  const body = h(
    "form.card.stack.narrow",
    { "data-token": true },
    h("h1", {}, title),
    h(
      "p.muted",
      {},
      "Any token that can read will do, such as ",
      h("code", {}, "LASTHOP_READ_TOKEN"),
      ".",
    ),
    h("label", {}, "Read token", h("input", { ...field, required: true })),
    h(
      "label.check",
      {},
      h("input", { type: "checkbox", name: "lasting" }),
      "Remember on this device",
    ),
    h(
      "p.error",
      { role: "alert" },
      error.sentToken && `That token was refused. ${describe(error)}`,
    ),
    h("button.primary", { type: "submit" }, "Continue"),
  );
  return { title, body };
}
