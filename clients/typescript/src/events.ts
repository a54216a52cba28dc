// Events, and the times, ids and hashes in them.

import { createHash, randomUUID } from "node:crypto";
import { hostname } from "node:os";

/** With the field names of docs/reference/events.md. A field that is `undefined` is absent. */
export type Event = Record<string, unknown>;
export type Id = string | number | bigint;
export type Outcome = "complete" | "no_op" | "incomplete" | "failed";

const MAX_SUMMARY = 1000;

export const WORKER = `${hostname()}:${process.pid}`;

let millisecond = 0;
let readings = 0;

/** Microseconds since 1970. Readings within one millisecond keep their order. */
export function now(): number {
  const read = Date.now();
  readings = read === millisecond ? Math.min(readings + 1, 999) : 0;
  millisecond = read;
  return read * 1000 + readings;
}

/** A number is milliseconds from now. */
export function moment(when: Date | number | undefined): number | undefined {
  if (when === undefined || when === null) return undefined;
  return when instanceof Date ? when.getTime() * 1000 : now() + Math.round(when * 1000);
}

export function asId(value: unknown): string | undefined {
  return value === undefined || value === null ? undefined : String(value) || undefined;
}

/** A template such as `CHANNEL/${thread_ts}` ends in "undefined" for a message in no thread. */
export function asThread(value: unknown): string | undefined {
  return asId(value)?.replace(/(.)\/(undefined|null)$/, "$1");
}

export function summarise(text: unknown): string | undefined {
  return asId(text)?.slice(0, MAX_SUMMARY).toWellFormed();
}

export function sha256(data: string | Uint8Array): string {
  return createHash("sha256").update(data).digest("hex");
}

/** Equal text, bytes or JSON gives an equal hash in any process. */
export function contentHash(result: unknown): string {
  if (typeof result === "string" || result instanceof Uint8Array) return sha256(result);
  try {
    return sha256(JSON.stringify(result, withSortedKeys));
  } catch {
    return uniqueId();
  }
}

function withSortedKeys(_: string, value: unknown): unknown {
  if (typeof value !== "object" || !value || Array.isArray(value)) return value;
  return Object.fromEntries(Object.entries(value).sort(([one], [other]) => (one < other ? -1 : 1)));
}

export function encode(event: Event): string {
  const spelt = (_: string, value: unknown): unknown => {
    if (typeof value === "string") return value.toWellFormed();
    return typeof value === "bigint" ? String(value) : (value ?? undefined);
  };
  return `${JSON.stringify(event, spelt)}\n`;
}

/** A job that nobody delivers, so that dropped events show as an orphan, not an all clear. */
export function loss(cause: string): Event {
  return {
    type: "job_finished",
    job_id: `lasthop-events-lost-${uniqueId()}`,
    occurred_at: now(),
    job_name: "lasthop-events-lost",
    origin_surface: "lasthop",
    outcome: "failed",
    worker: WORKER,
    summary: `Events were dropped because ${cause}.`,
  };
}

export function uniqueId(): string {
  return randomUUID().replaceAll("-", "");
}

export function snakeCase(name: string): string {
  return name.replace(/[A-Z]/g, (capital) => `_${capital.toLowerCase()}`);
}

export function camelCase(name: string): string {
  return name.replace(/_([a-z])/g, (_, letter: string) => letter.toUpperCase());
}

export function renamed(fields: object, rename: (name: string) => string): Event {
  return Object.fromEntries(Object.entries(fields).map(([name, it]) => [rename(name), it]));
}
