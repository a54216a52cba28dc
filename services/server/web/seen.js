// Tells Lasthop that a result was seen. Load it with a plain script tag, and give each result's
// element a signed token in `data-lasthop-receipt`. The token is posted once that element has
// been on screen for a second in a focused tab, and the element then gets a `lasthop:seen` event.

(() => {
  const ATTRIBUTE = "data-lasthop-receipt";
  const LOOK_EVERY_MS = 250;
  /** So many looks in a row span a second: scrolling past is not reading. */
  const LOOKS_NEEDED = 5;
  /** Half of an element must show, or this many pixels of a large one. */
  const ENOUGH_PIXELS = 100;
  const MOST_REMEMBERED = 500;
  const LONGEST_WAIT_MS = 300_000;
  const MOST_FAILURES = 50;

  const script = /** @type {HTMLScriptElement} */ (document.currentScript);
  const endpoint = new URL("v1/seen", script.src).href;
  const storageKey = `lasthop-seen ${endpoint}`;

  /** @typedef {"pending" | "stored" | "refused"} Progress */
  /** The tokens that were looked at, oldest first. @type {Map<string, Progress>} */
  const tokens = new Map();
  /** How many looks in a row have found each token on screen. @type {Map<string, number>} */
  let streaks = new Map();
  /** @type {WeakMap<Element, string>} */
  const announced = new WeakMap();
  let sending = false;

  /** Shares progress with other tabs and later visits, so that closing a tab loses nothing. */
  function remember() {
    try {
      for (const [token, progress] of JSON.parse(localStorage.getItem(storageKey) ?? "[]")) {
        if (!tokens.has(token) || progress === "stored") tokens.set(token, progress);
      }
      // A refusal is not kept: the next visit may find the service set up properly.
      const kept = [...tokens].filter(([, progress]) => progress !== "refused");
      kept.sort(([, a], [, b]) => Number(a === "pending") - Number(b === "pending"));
      localStorage.setItem(storageKey, JSON.stringify(kept.slice(-MOST_REMEMBERED)));
    } catch {
      // Storage is blocked or full, so retries last only as long as this page does.
    }
  }

  /** @param {string} token @returns {Promise<Progress>} */
  async function post(token) {
    try {
      const response = await fetch(endpoint, {
        method: "POST",
        body: token,
        credentials: "omit",
        keepalive: true,
        signal: AbortSignal.timeout(30_000),
      });
      if (response.ok) return "stored";
      if (response.status >= 500 || [408, 429].includes(response.status)) return "pending";
      console.warn(`Lasthop refused a seen token: ${await response.text()}`);
      return "refused";
    } catch {
      return "pending";
    }
  }

  const pending = () => [...tokens.keys()].find((token) => tokens.get(token) === "pending");

  /** Posts what is pending, one at a time, waiting longer after each failure. */
  async function send() {
    if (sending) return;
    sending = true;
    let failures = 0;
    for (let token = pending(); token && failures < MOST_FAILURES; token = pending()) {
      const progress = await post(token);
      tokens.set(token, progress);
      remember();
      if (progress !== "pending") continue;
      const wait = Math.min(1000 * 2 ** failures++, LONGEST_WAIT_MS);
      await new Promise((resolve) => setTimeout(resolve, wait));
    }
    sending = false;
  }

  /** @param {IntersectionObserverEntry} entry */
  function isOnScreen({ target, intersectionRect: shown, boundingClientRect: whole }) {
    const enough = (/** @type {"width" | "height"} */ side) =>
      shown[side] > 0 && shown[side] >= Math.min(whole[side] / 2, ENOUGH_PIXELS);
    if (!enough("width") || !enough("height")) return false;
    if (!target.checkVisibility({ opacityProperty: true, visibilityProperty: true })) return false;
    // Whatever covers it, such as a dialog, is what this finds instead.
    const top = document.elementFromPoint(shown.x + shown.width / 2, shown.y + shown.height / 2);
    return target.contains(top);
  }

  const observer = new IntersectionObserver((entries) => {
    const before = streaks;
    streaks = new Map();
    for (const { target } of entries.filter(isOnScreen)) {
      const token = target.getAttribute(ATTRIBUTE);
      if (!token || tokens.has(token)) continue;
      const streak = (before.get(token) ?? 0) + 1;
      streaks.set(token, streak);
      if (streak < LOOKS_NEEDED) continue;
      tokens.set(token, "pending");
      remember();
      send();
    }
  });

  /** Observing afresh makes the observer report on every element, also on those added since. */
  function look() {
    observer.disconnect();
    const attended = document.visibilityState === "visible" && document.hasFocus();
    if (!attended) streaks.clear();
    for (const element of document.querySelectorAll(`[${ATTRIBUTE}]`)) {
      const token = element.getAttribute(ATTRIBUTE) ?? "";
      if (attended && !tokens.has(token)) observer.observe(element);
      if (tokens.get(token) === "stored" && announced.get(element) !== token) {
        announced.set(element, token);
        element.dispatchEvent(new Event("lasthop:seen", { bubbles: true }));
      }
    }
  }

  remember();
  send();
  setInterval(look, LOOK_EVERY_MS);
})();
