// Shows the view that the URL names, and keeps it fresh.

import { ApiError, now, query, readStatus } from "./api.js";
import { byId, h, patch } from "./dom.js";
import { count, utc } from "./format.js";
import { noEvents, notices, tokenNeeded, unreachable } from "./states.js";
import { token } from "./tokens.js";
import { findings } from "./views/findings.js";
import { job } from "./views/job.js";
import { orphans } from "./views/orphans.js";
import { overdue } from "./views/overdue.js";
import { overview } from "./views/overview.js";
import { receipts } from "./views/receipts.js";
import { routes } from "./views/routes.js";
import { schedules } from "./views/schedules.js";
import { waiting } from "./views/waiting.js";

const VIEWS = new Map(
  Object.entries({
    overview,
    orphans,
    overdue,
    waiting,
    routes,
    findings,
    schedules,
    job,
    unmatched_receipts: receipts,
  }),
);
const LEAST_REST_MS = 5000;
const MOST_REST_MS = 60_000;

const main = byId("view");
let loading = new AbortController();
let timer = 0;
let paused = false;
let shownSubject = "";

/** @param {URLSearchParams} params */
function viewName(params) {
  if (params.get("job")) return "job";
  const name = params.get("view") ?? "";
  return VIEWS.has(name) && name !== "job" ? name : "overview";
}

/** A run can be missed before any event comes. @param {Status} status @param {AbortSignal} signal */
async function isEmpty(status, signal) {
  return status.events === 0 && !(await query("schedules", signal, { limit: 1 })).rows[0]?.missed;
}

/**
 * @param {URLSearchParams} params @param {AbortSignal} signal
 * @returns {Promise<Screenful & {subject: string, status?: Status}>}
 */
async function load(params, signal) {
  try {
    // Read first: being caught up then vouches for everything that is read after it.
    const status = await readStatus(signal);
    const name = (await isEmpty(status, signal)) ? "empty" : viewName(params);
    const view = VIEWS.get(name) ?? (() => noEvents(Boolean(token("read"))));
    const { title, body } = await view({ params, status, signal });
    const subject = `${name} ${params.get("job")} ${params.get("offset")}`;
    return { title, body: [notices(status), body], subject, status };
  } catch (error) {
    return error instanceof ApiError && error.needsToken
      ? { ...tokenNeeded(error), subject: "token" }
      : { ...unreachable(error), subject: "outage" };
  }
}

/** Reads the data again. `moved` says that the reader asked for this, and focus may follow. */
export async function refresh(moved = false) {
  loading.abort();
  clearTimeout(timer);
  loading = new AbortController();
  const { signal } = loading;
  const params = new URLSearchParams(location.search);
  const began = performance.now();
  if (moved) main.ariaBusy = "true";

  const { title, body, subject, status } = await load(params, signal);
  if (signal.aborted) return;
  show(body, subject, main.ariaBusy === "true");
  main.ariaBusy = null;
  document.title = `${title} · Lasthop`;
  showFrame(viewName(params), status);

  // On a large store, rest in proportion: an open page must not keep the service busy.
  const rest = Math.min(Math.max(LEAST_REST_MS, 5 * (performance.now() - began)), MOST_REST_MS);
  if (subject !== "token") timer = setTimeout(refreshIfWatched, rest);
}

/** @param {Child} body @param {string} subject @param {boolean} moved */
function show(body, subject, moved) {
  const wanted = h("main", {}, body);
  if (subject === shownSubject) {
    patch(main, wanted);
    // After Back, the fields must say what the URL says.
    if (moved) for (const form of main.querySelectorAll("form")) form.reset();
  } else {
    main.replaceChildren(...wanted.childNodes);
    if (moved) {
      main.focus({ preventScroll: true });
      scrollTo(0, 0);
    }
  }
  if (subject === "token") main.querySelector("input")?.focus();
  shownSubject = subject;
}

/** @param {string} name @param {Status | undefined} status */
function showFrame(name, status) {
  for (const link of document.querySelectorAll("[data-view]")) {
    link.ariaCurrent = link.getAttribute("data-view") === name ? "page" : null;
  }
  byId("forget").hidden = !token("read") && !token("write");
  const time = utc(new Date(now()).toISOString());
  byId("freshness").textContent = status
    ? `Lasthop ${status.version} · ${count(status.events, "event")} · as of ${time}`
    : "";
}

export function refreshIfWatched() {
  if (!paused && !document.hidden) refresh();
}

export function togglePause() {
  paused = !paused;
  byId("pause").textContent = paused ? "Resume refreshing" : "Pause refreshing";
  document.body.classList.toggle("paused", paused);
  refreshIfWatched();
}
