// The dialog that dismisses a job. It lives outside the view, so that a refresh leaves it alone.

import { ApiError, describe, now, postEvent } from "./api.js";
import { byId, toast } from "./dom.js";
import { forgetToken, keepToken } from "./tokens.js";

const dialog = /** @type {HTMLDialogElement} */ (byId("dismiss"));
const form = /** @type {HTMLFormElement} */ (dialog.querySelector("form"));
const tokenField = byId("dismiss-token");

byId("dismiss-cancel").addEventListener("click", () => dialog.close());
addEventListener("popstate", () => dialog.close());

/**
 * A dismissal counts only if it is not earlier than the finish. With no time of its own it takes
 * the service's, which will do unless the worker's clock was ahead of that.
 * @param {Time | undefined} finishedAt
 */
function timeToState(finishedAt) {
  return finishedAt && Date.parse(finishedAt) > now() - 2000 ? finishedAt : undefined;
}

/** @param {string} jobId @param {Time | undefined} finishedAt @param {() => void} then */
export function askToDismiss(jobId, finishedAt, then) {
  form.reset();
  tokenField.hidden = true;
  byId("dismiss-job").textContent = jobId;
  byId("dismiss-error").replaceChildren();
  let sending = false;
  form.onsubmit = async (submit) => {
    submit.preventDefault();
    if (sending) return;
    sending = true;
    const { summary, actor, token } = Object.fromEntries(new FormData(form));
    if (token) keepToken("write", String(token));
    try {
      const occurred_at = timeToState(finishedAt);
      await postEvent({ type: "dismissed", job_id: jobId, occurred_at, summary, actor });
      form.reset();
      dialog.close();
      toast("Dismissed.");
      then();
    } catch (error) {
      showFailure(error);
    }
    sending = false;
  };
  dialog.showModal();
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
