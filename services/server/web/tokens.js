// Keeps the bearer tokens: for this tab, or on this device if the reader asks. Never in a URL.

/** @typedef {"read" | "write"} Access */

/** @param {Access} access */
const key = (access) => `lasthop-${access}-token`;

/** @param {Access} access */
export function token(access) {
  return sessionStorage.getItem(key(access)) ?? localStorage.getItem(key(access));
}

/** @param {Access} access @param {string} value @param {boolean} lasting */
export function keepToken(access, value, lasting = false) {
  forgetToken(access);
  (lasting ? localStorage : sessionStorage).setItem(key(access), value.trim());
}

/** @param {Access} access */
export function forgetToken(access) {
  sessionStorage.removeItem(key(access));
  localStorage.removeItem(key(access));
}
