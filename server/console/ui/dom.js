// Draws the page. A view describes its elements with `h`, and each redraw changes only what differs,
// so focus, selections and scroll positions survive it. A string always becomes a text node or an
// attribute's value, so nothing that a user wrote is markup.

const SVG_TAGS = new Set(["svg", "g", "path", "rect", "title"]);
const SVG = "http://www.w3.org/2000/svg";
const TEXT = "#text";

/** @type {() => Child} */
let rootView = () => undefined;
/** @type {View[]} */
let drawn = [];
let isRedrawDue = false;

/**
 * Describes an element. These properties are special, and all others are attributes:
 * - `key` tells it from its siblings in a list whose order can change.
 * - `on...` are handlers. The page is redrawn after each.
 * - `vars` are CSS custom properties, which the page's policy allows where it forbids `style`.
 * - `ondrawn` is called with the element after each redraw.
 * @param {string} tag
 * @param {Properties | string} [properties] or only its classes
 * @param {Child[]} children
 * @returns {View}
 */
export function h(tag, properties = {}, ...children) {
  if (typeof properties === "string") properties = { class: properties };
  return { tag, properties, key: properties.key, children: flatten(children, "#", []) };
}

/** Makes `view` the content of the page's body. @param {() => Child} view */
export function mount(view) {
  rootView = view;
  document.body.replaceChildren();
  draw();
}

/** Draws the page again before the next frame. */
export function redraw() {
  if (!isRedrawDue) requestAnimationFrame(draw);
  isRedrawDue = true;
}

function draw() {
  isRedrawDue = false;
  const focused = document.activeElement;
  const around = focused?.parentElement?.closest("[tabindex]");
  /** @type {View[]} */
  const hooked = [];
  const views = flatten([rootView()], "#", []);
  patchChildren(document.body, drawn, views, hooked);
  drawn = views;
  // Without this, a keyboard's user whose button has just gone would be back at the top of the page.
  if (!focused?.isConnected && around instanceof HTMLElement) around.focus({ preventScroll: true });
  for (const { properties, node } of hooked) properties.ondrawn?.(node);
}

/**
 * A child with no key is known by its place, in which absent children count too.
 * @param {Child[]} children @param {string} place @param {View[]} views
 */
function flatten(children, place, views) {
  children.forEach((child, index) => {
    if (!child) return;
    if (Array.isArray(child)) return flatten(child, `${place}${index}.`, views);
    const view = typeof child === "string" ? h(TEXT, { text: child }) : child;
    view.key ??= place + index;
    views.push(view);
  });
  return views;
}

/** @param {Node} parent @param {View[]} before @param {View[]} after @param {View[]} hooked */
function patchChildren(parent, before, after, hooked) {
  if (before.length + after.length === 0) return;
  const unmatched = new Map(before.map((view) => [view.key, view]));
  const kept = new Set();
  for (const view of after) {
    const old = unmatched.get(view.key);
    unmatched.delete(view.key);
    patch(old?.tag === view.tag ? old : undefined, view, hooked);
    kept.add(view.node);
  }
  for (const { node } of before) if (!kept.has(node)) node.remove();
  // A node that is moved loses its focus, so only those that are out of place are inserted.
  let next = parent.firstChild;
  for (const { node } of after) {
    if (node === next) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}

/** @param {View | undefined} old @param {View} view @param {View[]} hooked */
function patch(old, view, hooked) {
  const { tag, properties } = view;
  if (tag === TEXT) {
    view.node = old?.node ?? new Text();
    if (old?.properties.text !== properties.text) view.node.data = properties.text;
    return;
  }
  const element =
    old?.node ??
    (SVG_TAGS.has(tag) ? document.createElementNS(SVG, tag) : document.createElement(tag));
  view.node = element;
  patchChildren(element, old?.children ?? [], view.children, hooked);
  const before = old?.properties ?? {};
  for (const name in before) if (!(name in properties)) setProperty(element, name, undefined);
  for (const name in properties) {
    if (properties[name] !== before[name]) setProperty(element, name, properties[name]);
  }
  if (properties.ondrawn) hooked.push(view);
}

/** @param {any} element @param {string} name @param {any} value */
function setProperty(element, name, value) {
  if (name === "key" || name === "ondrawn") return;
  if (name === "vars") {
    for (const each in value) element.style.setProperty(`--${each}`, value[each]);
  } else if (name.startsWith("on")) {
    element[name] = (/** @type {Event} */ event) => {
      value?.(event);
      redraw();
    };
  } else if (name === "value" || name === "checked") {
    // Setting what a field already holds would move its caret.
    if (element[name] !== value) element[name] = value;
  } else if (value === undefined || (value === false && !name.startsWith("aria-"))) {
    element.removeAttribute(name);
  } else {
    element.setAttribute(name, value);
  }
}
