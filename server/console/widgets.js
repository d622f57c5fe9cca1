// The pieces that pages are made of.

import { h } from "./dom.js";
import { relative, shortName } from "./format.js";
import { href, hrefWith } from "./route.js";

/** @import { ApiError } from "./api.js" */

/** What a failure is called, and what to do about it. @type {Record<string, [string, string]>} */
const FAILURES = {
  unavailable: ["Cannot reach the server", "This page goes on trying."],
  denied: ["Not allowed", "A narrow token can still open what it covers, by name."],
  not_found: ["Not found", "It may have been removed, or be in another namespace."],
  deleted: ["This stream was deleted", "Reload to see any new stream of its name."],
  trimmed: ["Records were trimmed before they could be shown", "Reload to see what is retained."],
};

/** The colour of each state. @type {Record<string, string>} */
const TONES = {
  ...{ open: "busy", running: "busy", ready: "busy", completed: "good", succeeded: "good" },
  ...{ failed: "bad", dead: "bad", unavailable: "warn", skipped: "warn", paused: "warn" },
};

/** @param {string} state */
export const tone = (state) => TONES[state] ?? "plain";

/** @param {string} state @param {string} [text] */
export const badge = (state, text = state) => h("span", `badge ${tone(state)}`, text);

/** @param {string} address @param {Child[]} children */
export const link = (address, ...children) => h("a", { href: address }, children);

/** @param {string} stream */
export const streamLink = (stream) => link(href("workflow", { stream }), shortName(stream));

/** @param {string} id */
export const jobLink = (id) => link(href("job", { id }), h("code", {}, id));

/** @param {string} queue */
export const queueLink = (queue) => link(href("queue", { queue }), queue);

/** @param {string} time */
export const when = (time) => h("time", { title: new Date(time).toLocaleString() }, relative(time));

/** @param {string} label @param {() => unknown} onclick @param {string} [className] */
export function button(label, onclick, className = "") {
  return h("button", { type: "button", className, onclick }, label);
}

/** @param {string} title @param {Child} [beside] @param {Child} [actions] */
export function heading(title, beside, actions) {
  return h("div", "heading", h("h1", { title }, title), beside, h("div", "actions", actions));
}

/** @param {string} title @param {Child[]} body */
export function card(title, ...body) {
  return h("section", "card", h("div", "card-head", h("h2", {}, title)), body);
}

/** Leaves out those with no value. @param {Record<string, Child>} facts */
export function factList(facts) {
  const known = Object.entries(facts).filter(([, value]) => value);
  return h(
    "dl",
    "facts",
    known.map(([name, value]) => h("div", {}, h("dt", {}, name), h("dd", {}, value))),
  );
}

/**
 * @template T
 * @param {T[]} items @param {(item: T) => string} idOf
 * @param {[title: string, cell: (item: T) => Child, className?: string][]} columns
 */
export function table(items, idOf, columns) {
  const head = columns.map(([title, , className = ""]) => h("th", className, title));
  const cells = (/** @type {T} */ item) =>
    columns.map(([, cell, kind = ""]) => h("td", kind, cell(item)));
  const rows = items.map((item) => h("tr", { id: `row-${idOf(item)}` }, cells(item)));
  return h("div", "table", h("table", {}, h("thead", {}, h("tr", {}, head)), h("tbody", {}, rows)));
}

/** @param {URLSearchParams} query @param {Listing<unknown>} listing */
export function pager(query, { next }) {
  const first = query.has("after") && link(hrefWith({ after: null }), "← First page");
  const onward = next && link(hrefWith({ after: next }), "Next page →");
  return (first || onward) && h("nav", "pager", first, onward);
}

/** @param {string} title @param {Child} hint @param {string} [command] */
export function emptyState(title, hint, command) {
  return h("div", "empty", h("h2", {}, title), h("p", {}, hint), command && h("pre", {}, command));
}

/** @param {ApiError} error */
export function failure(error) {
  const [title, hint] = FAILURES[error.kind] ?? ["The server refused this", ""];
  const cause = `${error.message.charAt(0).toUpperCase()}${error.message.slice(1)}. ${hint}`;
  return h(
    "div",
    { className: "notice bad", role: "alert" },
    h("strong", {}, title),
    h("span", {}, cause),
  );
}
