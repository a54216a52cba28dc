// Talks to the service. Paths are relative, so the page also works under a proxy's prefix.

import { token } from "./tokens.js";

const TRIES_WHEN_BUSY = 4;
const TIMEOUT_MS = 60_000;

export class ApiError extends Error {
  /** @param {number} status @param {string} message @param {boolean} sentToken */
  constructor(status, message, sentToken) {
    super(message);
    this.status = status;
    this.sentToken = sentToken;
    /** A 403 to a request without a token is about its origin or host, which no token cures. */
    this.needsToken = status === 401 || (status === 403 && sentToken);
  }
}

let clockOffset = 0;

/** The time by the service's clock, a little behind at most: the browser's may be far off. */
export const now = () => Date.now() + clockOffset;

/**
 * @param {string} path
 * @param {import("./tokens.js").Access} access
 * @param {RequestInit} init
 */
async function request(path, access, init) {
  const bearer = token(access);
  const headers = new Headers(init.headers);
  if (bearer) headers.set("Authorization", `Bearer ${bearer}`);
  const deadline = AbortSignal.timeout(TIMEOUT_MS);
  const signal = init.signal ? AbortSignal.any([init.signal, deadline]) : deadline;
  for (let tries = 1; ; tries++) {
    const response = await fetch(path, { ...init, headers, signal, cache: "no-store" });
    const date = Date.parse(response.headers.get("Date") ?? "");
    if (date) clockOffset = date - Date.now();
    if (response.ok) return response;
    if (response.status !== 503 || tries === TRIES_WHEN_BUSY) {
      throw new ApiError(response.status, await complaint(response), Boolean(bearer));
    }
    const seconds = Math.min(Number(response.headers.get("Retry-After")) || 1, 5);
    await new Promise((resolve) => setTimeout(resolve, seconds * 1000));
  }
}

/** @param {Response} response @returns {Promise<string>} */
async function complaint(response) {
  // A proxy's error page is not JSON.
  const body = await response.json().catch(() => null);
  return body?.error ?? body?.rejected?.[0]?.error ?? `the answer was HTTP ${response.status}`;
}

/**
 * A query string of the parameters that have a value.
 * @param {Record<string, string | number | null | undefined>} parameters
 */
export function queryString(parameters) {
  const given = Object.entries(parameters).filter(([, value]) => value);
  return String(new URLSearchParams(given.map(([name, value]) => [name, String(value)])));
}

/** @param {AbortSignal} signal @returns {Promise<Status>} */
export async function readStatus(signal) {
  return (await request("v1/status", "read", { signal })).json();
}

/**
 * The service runs only a few queries at once, so views ask for theirs one after another.
 * @template {keyof Queries} Name
 * @param {Name} name
 * @param {AbortSignal} signal
 * @param {Record<string, string | number | null | undefined>} parameters
 * @returns {Promise<Rows<Queries[Name]>>}
 */
export async function query(name, signal, parameters = {}) {
  const path = `v1/queries/${name}?${queryString(parameters)}`;
  const response = await request(path, "read", { signal });
  const more = response.headers.get("Link")?.includes('rel="next"') ?? false;
  const caughtUp = response.headers.get("Lasthop-Caught-Up") !== "false";
  const unseen = response.headers.get("Lasthop-Unseen")?.split(", ") ?? [];
  return { rows: await response.json(), more, caughtUp, unseen };
}

/** @param {string} id @param {AbortSignal} signal @returns {Promise<Job | null>} */
export async function readJob(id, signal) {
  try {
    return await (await request(`v1/jobs?${queryString({ id })}`, "read", { signal })).json();
  } catch (error) {
    if (error instanceof ApiError && error.status === 404) return null;
    throw error;
  }
}

/** @param {Record<string, unknown>} event */
export async function postEvent(event) {
  const headers = { "Content-Type": "application/json" };
  await request("v1/events", "write", { method: "POST", headers, body: JSON.stringify(event) });
}

/** What went wrong with a request, in words. @param {unknown} error */
export function describe(error) {
  if (error instanceof ApiError) return `Lasthop said: ${error.message}`;
  return `No usable answer came from ${location.host} (${error}).`;
}
