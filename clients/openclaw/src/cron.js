// A cron run is a job, with the id that `lasthop audit --from openclaw-cron` gives it, so that
// importing the history too counts no run twice.

// An error that is known to come before anything is sent. OpenClaw says `not-delivered` after any.
const NO_TARGET =
  /^(channel is (required|unavailable)|delivering to .* requires target|(delivery )?target is required|cron delivery (channel|target) is missing)/i;

export class Cron {
  /** @type {Map<string, string | undefined>} The channel of each schedule that is running. */
  #channels = new Map();

  /** @param {import("./jobs.js").Jobs} jobs */
  constructor(jobs) {
    this.jobs = jobs;
  }

  /** @param {import("./types").Run} run */
  started({ sessionKey, channel }) {
    const schedule = sessionKey?.match(/:cron:([^:]+)/)?.[1];
    if (schedule && this.#channels.has(schedule)) this.#channels.set(schedule, channel);
  }

  /** @param {import("./types").CronChange} change */
  changed(change) {
    const { action, jobId, job, runAtMs = Date.now(), durationMs = 0 } = change;
    const id = `${jobId}:${runAtMs}`;
    const about = { job_name: jobId, labels: { name: job?.name?.slice(0, 200) ?? jobId } };
    if (action === "started") {
      this.#channels.set(jobId, undefined);
      this.jobs.start(id, { ...about, occurred_at: runAtMs });
    } else if (action === "finished") {
      const { send, ...terms } = judge(change);
      const when = { occurred_at: runAtMs + durationMs };
      const origin = { origin_surface: this.#channels.get(jobId) };
      this.#channels.delete(jobId);
      this.jobs.finish(id, { ...about, ...origin, ...terms, ...when });
      if (send) this.jobs.emit(send, id, when);
    }
  }
}

/**
 * @param {import("./types").CronChange} run
 * @returns {{ outcome: string, notify?: string, send?: string }}
 */
function judge({ status, error, deliveryStatus, deliveryError, deliverySuppressionReason, job }) {
  const hasNoTarget = NO_TARGET.test(error ?? deliveryError ?? "");
  const outcome = status === "ok" || hasNoTarget ? "complete" : "failed";
  const alert = job?.state?.lastFailureNotificationDeliveryStatus ?? "not-requested";
  if (deliveryStatus === "delivered") return { outcome, send: "delivered" };
  const isSilent = outcome === "complete" && deliverySuppressionReason && !deliveryError;
  if (status === "skipped" || isSilent) return { outcome: "no_op", notify: "if_news" };
  if (outcome === "failed" && alert !== "not-requested") {
    return { outcome, send: alert === "delivered" ? "delivered" : "delivery_attempted" };
  }
  if (deliveryStatus === "not-requested") return { outcome, notify: "never" };
  return { outcome, send: hasNoTarget ? "delivery_failed" : "delivery_attempted" };
}
