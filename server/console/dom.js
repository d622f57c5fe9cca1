// Builds elements. A string always becomes a text node, so nothing that a user wrote is markup.

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]> | string} [properties] or only its classes
 * @param {Child[]} children
 */
export function h(tag, properties = {}, ...children) {
  const element = document.createElement(tag);
  Object.assign(element, typeof properties === "string" ? { className: properties } : properties);
  element.append(...flatten(children));
  return element;
}

/** @param {Child[]} children @returns {Node[]} */
function flatten(children) {
  return children.flatMap((child) => {
    if (Array.isArray(child)) return flatten(child);
    return child ? [typeof child === "string" ? new Text(child) : child] : [];
  });
}

/**
 * Gives `parent` these children, and keeps the nodes that have not changed, so that a refresh
 * disturbs no selection, focus or click. A row with a handler needs an `id` that says whose it is.
 * @param {Node} parent @param {Child[]} children
 */
export function update(parent, ...children) {
  const [before, after] = [[...parent.childNodes], flatten(children)];
  after.forEach((node, index) => {
    const old = before[index];
    if (!old) parent.appendChild(node);
    else if (node.nodeName === "BUTTON" ? !old.isEqualNode(node) : !sameShell(old, node))
      old.replaceWith(node);
    else update(old, [...node.childNodes]);
  });
  for (const old of before.slice(after.length)) old.remove();
}

/** @param {Node} one @param {Node} other */
function sameShell(one, other) {
  return one.cloneNode().isEqualNode(other.cloneNode());
}

/** Sets custom properties, which the page's policy allows where it forbids a `style` attribute.
 * @template {HTMLElement} T @param {T} element @param {Record<string, string | number>} variables */
export function styled(element, variables) {
  for (const [name, value] of Object.entries(variables)) {
    element.style.setProperty(`--${name}`, String(value));
  }
  return element;
}
