// Tables, and the pages of a listing.

import { field, hrefWith } from "../route.js";
import { h } from "./dom.js";
import { clipped, emptyState, link, loaded } from "./widgets.js";

const PAGE_SIZE = 50;

/** For listings that go only forwards: the address that led to each later page. @type {Map<string, string>} */
const pagesBefore = new Map();

/**
 * A column's classes are `wide` if it takes the spare room, `number`, `buttons`, and `minor` if a
 * phone leaves it out.
 * @template T @typedef {[title: string, cell: (item: T) => Child, classes?: string] | false} Column
 */

/** @template T @param {T[]} items @param {(item: T) => string} keyOf @param {Column<T>[]} columns */
export function table(items, keyOf, columns) {
  const shown = columns.filter((column) => column !== false);
  const head = shown.map(([title, , classes]) => h("th", { class: classes, scope: "col" }, title));
  const cells = (/** @type {T} */ item) =>
    shown.map(([title, cell, classes]) =>
      h("td", { class: classes, "data-title": title }, cell(item)),
    );
  const rows = items.map((item) => h("tr", { key: keyOf(item) }, cells(item)));
  return h("div", "table", h("table", {}, h("thead", {}, h("tr", {}, head)), h("tbody", {}, rows)));
}

/**
 * A column that is left out unless some item has a name for it.
 * @template T @param {string} title @param {T[]} items @param {(item: T) => string | undefined} nameOf
 * @returns {Column<T>}
 */
export function nameColumn(title, items, nameOf) {
  const cell = (name = "") => name && clipped(name);
  return items.some(nameOf) && [title, (item) => cell(nameOf(item)), "name titled"];
}

/** The fields of a call for the page that the address names. */
export const pageFields = () => ({
  after: field("after"),
  before: field("before"),
  limit: PAGE_SIZE,
});

/** The address with some fields changed, at its first page. @param {Fields} fields */
const firstPage = (fields = {}) => hrefWith({ after: "", before: "", ...fields });

/**
 * One page of a listing, with links to the others.
 * @template T
 * @param {Resource<Listing<T>>} resource @param {(items: T[]) => Child} view @param {Child} nothing
 */
export function paged(resource, view, nothing) {
  const { next, previous } = resource.value ?? {};
  const isPaging = field("after") !== "" || field("before") !== "";
  const emptied = emptyState("Nothing on this page", link(firstPage(), "Go to the first page"));
  const body = loaded(resource, ({ items }) =>
    items.length > 0 ? view(items) : isPaging || next ? emptied : nothing,
  );
  const onward = next && firstPage({ after: next });
  // The links stay while a page loads, so that the one that was pressed keeps its focus.
  const pager =
    (isPaging || next) &&
    h(
      "nav",
      { class: "pager", "aria-label": "Pages" },
      pageLink("First", isPaging && firstPage()),
      pageLink(
        "← Previous",
        previous ? firstPage({ before: previous }) : pagesBefore.get(location.hash),
      ),
      pageLink("Next →", onward, () => onward && pagesBefore.set(onward, location.hash)),
    );
  return [body, pager];
}

/** @param {string} label @param {string | false | undefined} address @param {() => unknown} [onclick] */
function pageLink(label, address, onclick) {
  const properties = { onclick, href: address || undefined, "aria-disabled": !address };
  return h(
    "a",
    { ...properties, class: "button", role: "link", tabindex: address ? 0 : -1 },
    label,
  );
}

/**
 * Links that each narrow a listing to one value of a field.
 * @param {string} name @param {[value: string, label: Child][]} choices
 */
export function tabs(name, choices) {
  const links = choices.map(([value, label]) =>
    h("a", { href: firstPage({ [name]: value }), "aria-current": field(name) === value }, label),
  );
  return h("nav", { class: "tabs", "aria-label": name }, links);
}
