// Keeps the bearer tokens: for this tab, or on this device if the reader asks. Never in a URL.

/** @typedef {"read" | "write"} Access */

/** One tab cannot reach another's storage, so a token is kept under a name that forgetting changes. */
const ERA = "lasthop-tokens-forgotten";

/** @param {Access} access */
const key = (access) => `lasthop-${access}-token${localStorage.getItem(ERA) ?? ""}`;

/** @param {Access} access */
export function token(access) {
  return sessionStorage.getItem(key(access)) ?? localStorage.getItem(key(access));
}

/** @param {Access} access @param {string} value @param {boolean} lasting */
export function keepToken(access, value, lasting = false) {
  forgetToken(access);
  (lasting ? localStorage : sessionStorage).setItem(key(access), value.trim());
}

/** In any era. @param {Access} access */
export function forgetToken(access) {
  for (const storage of [sessionStorage, localStorage]) {
    const own = Object.keys(storage).filter((name) => name.startsWith(`lasthop-${access}-token`));
    for (const name of own) storage.removeItem(name);
  }
}

/** Forgets both, in every tab. */
export function forgetTokens() {
  forgetToken("read");
  forgetToken("write");
  localStorage.setItem(ERA, `-${Math.random()}`);
}

/** @param {() => void} then is called when another tab has done that */
export function whenForgotten(then) {
  addEventListener("storage", (change) => {
    if (change.key !== ERA) return;
    for (const name of Object.keys(sessionStorage)) {
      if (name.startsWith("lasthop-")) sessionStorage.removeItem(name);
    }
    then();
  });
}
