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

/**
 * Makes the children of `shown` like those of `wanted`, keeping the nodes that it can, so that a
 * refresh takes away neither focus, nor selected text, nor what is half typed.
 * @param {Node} shown @param {Node} wanted
 */
export function patch(shown, wanted) {
  const [olds, news] = [[...shown.childNodes], [...wanted.childNodes]];
  for (const extra of olds.slice(news.length)) extra.remove();
  for (const [index, next] of news.entries()) {
    const old = olds[index];
    if (!old) shown.appendChild(next);
    else if (old.nodeName !== next.nodeName) old.replaceWith(next);
    else if (old instanceof HTMLElement && next instanceof HTMLElement) patchElement(old, next);
    else if (old.nodeValue !== next.nodeValue) old.nodeValue = next.nodeValue;
  }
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

/** Confirms an action, on screen and to screen readers. @param {string} message */
export function toast(message) {
  byId("toast").textContent = message;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => byId("toast").replaceChildren(), 5000);
}
