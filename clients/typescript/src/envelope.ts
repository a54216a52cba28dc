// A job's envelope, and where it says that the result is owed, by the rules of docs/reference/rules.md.

import { asId, asThread, type Event, type Id, moment, snakeCase } from "./events.js";
import type { Place } from "./transcript/place.js";

/** The fields of the envelope that leave the usual address alone. */
export interface Terms {
  failureSurface?: string;
  failureThread?: Id;
  workSurface?: string;
  fallbackSurface?: string;
  notify?: "always" | "if_news" | "on_failure" | "never";
  failurePolicy?: "retry" | "manual";
  /** A time, or milliseconds from the job's start. */
  deliverBy?: Date | number;
  dryRun?: boolean;
  lossyReporting?: boolean;
  labels?: Record<string, string | number | boolean | undefined>;
}

export interface Envelope extends Terms {
  originSurface?: string;
  originThread?: Id;
  finalSurface?: string;
  finalThread?: Id;
  parentId?: Id;
}

const ADDRESS_FIELDS = ["origin_surface", "origin_thread", "final_surface", "final_thread"];
// No duration is as long as the time since 1970.
const LEAST_TIME_MS = 1e12;

/** An envelope as it is sent, which later changes to `options` leave alone. */
export function stated(options: Envelope): Event {
  const envelope: Event = {};
  for (const [option, value] of Object.entries(options)) {
    const name = snakeCase(option);
    if (value === undefined || value === null || value === "") continue;
    if (name === "deliver_by" && typeof value !== "string") {
      envelope[name] = moment(value > LEAST_TIME_MS ? new Date(value) : value);
    } else if (name === "labels") {
      const labels = Object.entries(value).filter(([, label]) => label !== undefined);
      envelope[name] = Object.fromEntries(labels.map(([key, label]) => [key, String(label)]));
    } else {
      envelope[name] = /_(thread|id)$/.test(name) ? asThread(value) : value;
    }
  }
  return envelope;
}

export function hasAddress(envelope: Event): boolean {
  return ADDRESS_FIELDS.some((name) => name in envelope);
}

export function owedPlace(envelope: Event): Place {
  const [origin, parentId] = [asId(envelope.origin_surface), asId(envelope.parent_id)];
  const surface = asId(envelope.final_surface) ?? (parentId ? "agent" : origin);
  const isOrigin = surface?.toLowerCase() === origin?.toLowerCase();
  const thread =
    asId(envelope.final_thread) ??
    (surface === "agent" ? parentId : undefined) ??
    (isOrigin ? asId(envelope.origin_thread) : undefined);
  return { surface, thread };
}

/** Where word of a failure is owed, if that is elsewhere. */
export function failurePlace(envelope: Event): Place | undefined {
  const [surface, thread] = [asId(envelope.failure_surface), asId(envelope.failure_thread)];
  return surface || thread
    ? { surface: surface ?? owedPlace(envelope).surface, thread }
    : undefined;
}
