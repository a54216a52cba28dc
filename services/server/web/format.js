// Numbers, durations and times, as people read them.

import { now } from "./api.js";
import { h } from "./dom.js";

const numbers = new Intl.NumberFormat("en");

/** @param {number} value */
export const number = (value) => numbers.format(value);

/** @param {number} value @param {string} one @param {string} many */
export const count = (value, one, many = `${one}s`) =>
  `${number(value)} ${value === 1 ? one : many}`;

/** @template Row @param {Row[]} rows @param {(row: Row) => number} value */
export const sum = (rows, value) => rows.reduce((total, row) => total + value(row), 0);

/**
 * A share, which rounding never turns into all or none.
 * @param {number} part @param {number} whole
 */
export function percent(part, whole) {
  if (whole === 0) return "–";
  if (part === 0 || part === whole) return `${(100 * part) / whole}%`;
  const share = (100 * part) / whole;
  if (share < 0.1) return "<0.1%";
  return share > 99.9 ? ">99.9%" : `${share.toFixed(1)}%`;
}

/** @param {number} seconds */
export function duration(seconds) {
  if (seconds < 9.95) return `${Number(seconds.toFixed(1))} s`;
  if (seconds < 90) return `${Math.round(seconds)} s`;
  if (seconds < 90 * 60) return `${Math.round(seconds / 60)} min`;
  if (seconds < 48 * 3600) return `${Math.round(seconds / 3600)} h`;
  return count(Math.round(seconds / 86400), "day");
}

/** @param {Time} time */
export const utc = (time) => `${time.slice(0, 10)} ${time.slice(11, 19)} UTC`;

/** How far off a time is, with the exact one as its tooltip. @param {Time | null} time */
export function relative(time) {
  if (!time) return "–";
  const seconds = Math.round((now() - Date.parse(time)) / 1000);
  const span = duration(Math.abs(seconds));
  const text = Math.abs(seconds) < 3 ? "just now" : seconds > 0 ? `${span} ago` : `in ${span}`;
  return h("time", { datetime: time, title: utc(time) }, text);
}
