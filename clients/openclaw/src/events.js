// Events as lines of JSON.

import { randomUUID } from "node:crypto";
import { hostname } from "node:os";

export const WORKER = `${hostname()}:${process.pid}`;

/**
 * @param {string} type
 * @param {string} jobId
 * @param {import("./types").Fields} fields
 */
export function encode(type, jobId, fields) {
  return `${JSON.stringify({ type, job_id: jobId, occurred_at: Date.now(), ...fields })}\n`;
}

/**
 * A job that nobody delivers, so that dropped events show as an orphan, not an all clear.
 * @param {string} cause
 */
export function loss(cause) {
  return encode("job_finished", `lasthop-events-lost-${randomUUID()}`, {
    job_name: "lasthop-events-lost",
    origin_surface: "lasthop",
    outcome: "failed",
    worker: WORKER,
    summary: `Events were dropped because ${cause}.`,
  });
}
