// Builds and updates elements. Strings only ever become text nodes, so users' text stays text.

/**
 * @param {string} spec a tag and its classes, as in `p.muted`
 * @param {Record<string, string | boolean | null | undefined>} attributes
 * @param {Child[]} children
 */
export function h(spec, attributes = {}, ...children) {
  const [tag = "div", ...classes] = spec.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  for (const [name, value] of Object.entries(attributes)) {
    if (value === true) setAttribute(element, name, "");
    else if (typeof value === "string") setAttribute(element, name, value);
  }
  append(element, children);
  return element;
}

/** @param {Element} parent @param {Child} child */
function append(parent, child) {
  if (Array.isArray(child)) for (const each of child) append(parent, each);
  else if (child) parent.append(child);
}

/** @param {HTMLElement} element @param {string} name @param {string} value */
function setAttribute(element, name, value) {
  // The content security policy refuses a style attribute, but allows the style object.
  if (name === "style") element.style.cssText = value;
  else element.setAttribute(name, value);
}

/** @param {Node | undefined} node */
const keyOf = (node) => (node instanceof HTMLElement ? node.dataset.key : undefined);

/**
 * Makes the children of `shown` like those of `wanted`, keeping the nodes that it can, so that a
 * refresh takes away neither focus, nor selected text, nor what is half typed. An element with a
 * `data-key` is never reused for another.
 * @param {Node} shown @param {Node} wanted
 */
export function patch(shown, wanted) {
  const news = [...wanted.childNodes];
  const keys = new Set([undefined, ...news.map(keyOf)]);
  for (const old of [...shown.childNodes]) if (!keys.has(keyOf(old))) old.remove();
  for (const [index, next] of news.entries()) {
    const rest = [...shown.childNodes].slice(index);
    const old = rest.find((node) => keyOf(node) === keyOf(next));
    if (!old || old !== rest[0]) shown.insertBefore(old ?? next, rest[0] ?? null);
    if (!old) continue;
    if (old.nodeName !== next.nodeName) old.replaceWith(next);
    else if (old instanceof HTMLElement && next instanceof HTMLElement) patchElement(old, next);
    else if (old.nodeValue !== next.nodeValue) old.nodeValue = next.nodeValue;
  }
  for (const extra of [...shown.childNodes].slice(news.length)) extra.remove();
}

/** @param {HTMLElement} old @param {HTMLElement} next */
function patchElement(old, next) {
  for (const name of old.getAttributeNames()) {
    // Whether a <details> is open is the reader's choice.
    if (!next.hasAttribute(name) && name !== "open") old.removeAttribute(name);
  }
  for (const { name, value } of next.attributes) {
    if (old.getAttribute(name) !== value) setAttribute(old, name, value);
  }
  patch(old, next);
}

/** An element of index.html. @param {string} id */
export function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

let toastTimer = 0;

/**
 * Confirms an action, on screen and to screen readers. With a button, it stays for two minutes.
 * @param {string} message @param {HTMLElement[]} buttons
 */
export function toast(message, ...buttons) {
  byId("toast").replaceChildren(message, ...buttons);
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => byId("toast").replaceChildren(), buttons[0] ? 120_000 : 8000);
}
