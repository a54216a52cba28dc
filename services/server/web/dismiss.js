// The dialog that dismisses jobs. It lives outside the view, so that a refresh leaves it alone.

import { ApiError, describe, now, postEvents, query } from "./api.js";
import { byId, h, toast } from "./dom.js";
import { count } from "./format.js";
import { forgetToken, keepToken, token } from "./tokens.js";

/** @typedef {{job_id: string, finished_at: Time | null}} Target */

const MOST_JOBS = 100_000;

const dialog = /** @type {HTMLDialogElement} */ (byId("dismiss"));
const form = /** @type {HTMLFormElement} */ (dialog.querySelector("form"));
const confirm = /** @type {HTMLButtonElement} */ (byId("dismiss-confirm"));
const tokenField = byId("dismiss-token");
let latest = 0;
let decisions = 0;

byId("dismiss-cancel").addEventListener("click", () => dialog.close());
addEventListener("popstate", () => dialog.close());

/**
 * Each is later than its job's finish and than this tab's decisions before, whatever the clocks
 * say. So a `reopened` undoes a dismissal even if it overtakes that on the way.
 * @param {string} type @param {Target[]} jobs @param {object} fields
 */
function events(type, jobs, fields) {
  latest = Math.max(latest, now());
  decisions++;
  return jobs.map(({ job_id, finished_at }) => {
    const time = Math.max(latest, Date.parse(finished_at ?? "") || 0) + decisions;
    return { type, job_id, occurred_at: new Date(time), ...fields };
  });
}

/** @param {string} what @returns {AbortSignal} ends when the dialog closes */
function open(what) {
  const opened = new AbortController();
  form.reset();
  form.onsubmit = null;
  tokenField.hidden = confirm.disabled = true;
  byId("dismiss-title").textContent = "Dismiss?";
  byId("dismiss-job").textContent = what;
  byId("dismiss-error").replaceChildren();
  dialog.addEventListener("close", () => opened.abort(), { once: true });
  dialog.showModal();
  return opened.signal;
}

/** @param {Target} job @param {() => void} then */
export function askToDismiss(job, then) {
  ask([job], open(job.job_id), then);
}

/** Those that are overdue now: any that follow are left. @param {Filters} filters @param {() => void} then */
export async function askToDismissAll(filters, then) {
  const signal = open("Counting…");
  try {
    const { rows, more } = await query("overdue", signal, { ...filters, limit: MOST_JOBS });
    const which = more ? "The first of the jobs" : "Every job";
    byId("dismiss-job").textContent = `${which} that the filter shows, on any page.`;
    ask(rows, signal, then);
  } catch (error) {
    if (!signal.aborted) byId("dismiss-error").textContent = describe(error);
  }
}

/** @param {Target[]} jobs @param {AbortSignal} signal @param {() => void} then */
function ask(jobs, signal, then) {
  /** @type {(() => Promise<void>) | null} Set while some dismissal may be stored, unconfirmed. */
  let takeBack = null;
  byId("dismiss-title").textContent = `Dismiss ${count(jobs.length, "job")}?`;
  confirm.disabled = jobs.length === 0;
  signal.addEventListener("abort", () => takeBack?.());
  form.onsubmit = async (submit) => {
    submit.preventDefault();
    const { summary, actor, token: typed } = Object.fromEntries(new FormData(form));
    const bearer = String(typed).trim() || token("write");
    const before = takeBack;
    takeBack = () => reopen(jobs, { actor }, bearer, "Cancelled.").then(then);
    confirm.disabled = true;
    try {
      await postEvents(events("dismissed", jobs, { summary, actor }), bearer, signal);
      if (signal.aborted) return;
      if (bearer) keepToken("write", bearer);
      takeBack = null;
      dialog.close();
      const undo = h("button", { type: "button" }, "Undo");
      undo.onclick = () => reopen(jobs, { actor }, token("write"), "Undone.").then(then);
      toast(`Dismissed ${count(jobs.length, "job")}. `, undo);
      then();
    } catch (error) {
      if (signal.aborted) return;
      if (error instanceof ApiError && error.needsToken) takeBack = before;
      showFailure(error);
      confirm.disabled = false;
    }
  };
}

/** @param {Target[]} jobs @param {object} fields @param {string | null} bearer @param {string} done */
async function reopen(jobs, fields, bearer, done) {
  try {
    await postEvents(events("reopened", jobs, fields), bearer);
    toast(done);
  } catch (error) {
    toast(`The dismissal may still stand: lasthop reopen takes it back. ${describe(error)}`);
  }
}

/** @param {unknown} error */
function showFailure(error) {
  let message = `The dismissal was not confirmed. ${describe(error)}`;
  if (error instanceof ApiError && error.needsToken) {
    forgetToken("write");
    tokenField.hidden = false;
    tokenField.querySelector("input")?.focus();
    if (!error.sentToken) message = "Dismissing needs the service's LASTHOP_WRITE_TOKEN.";
  }
  byId("dismiss-error").textContent = message;
}
