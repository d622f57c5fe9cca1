// The pieces that pages are made of.

import { field, href, setFields } from "../route.js";
import { h } from "./dom.js";
import { count, fullDate, jobOf, payloadBlock, relative, shortName } from "./format.js";

/** @import { ApiError } from "../data/api.js" */

const BLOCK_CHARACTERS = 100_000;

/** What a failure is called, and what to do about it. @type {Record<string, [string, string]>} */
const FAILURES = {
  unavailable: ["Cannot reach the server", "This page goes on trying."],
  denied: ["Not allowed", "Search finds what this token covers."],
  not_found: ["Not found", "It may have been removed, or be in another namespace."],
  deleted: ["This stream was deleted", "Reload to see any new stream of its name."],
  trimmed: ["Records were trimmed before they could be shown", "Reload to see what is retained."],
  bad_position: ["This view cannot go on", "Reload to see what is retained."],
};

/** The colour of each state. @type {Record<string, string>} */
const TONES = {
  ...{ open: "busy", running: "busy", ready: "busy", completed: "good", succeeded: "good" },
  ...{ failed: "bad", dead: "bad", unavailable: "warn", skipped: "warn", paused: "warn" },
  ...{ waiting: "warn", retrying: "warn", "timed out": "warn" },
};

/** @param {string} state */
export const tone = (state) => TONES[state] ?? "plain";

/** @param {string} state @param {string} [text] */
export const badge = (state, text = state) => clipped(text, `badge ${tone(state)}`);

/** Text that is cut to fit its place, and is whole in its tooltip. */
export function clipped(/** @type {string} */ text, classes = "", tag = "span") {
  return h(tag, { class: `cut ${classes}`, title: text }, text);
}

/** @param {string} address @param {Child[]} children */
export const link = (address, ...children) => h("a", { href: address }, children);

/** @param {string} address @param {string} name */
const nameLink = (address, name) => h("a", { href: address, title: name }, name);

/** @param {string} stream */
export const runHref = (stream) => href("workflow", { stream: shortName(stream) });

/** @param {string} stream */
export const streamLink = (stream) => nameLink(runHref(stream), shortName(stream));

/** @param {string} id */
export const jobLink = (id) => link(href("job", { id }), h("code", {}, id));

/** @param {string} queue */
export const queueLink = (queue) => nameLink(href("queue", { queue }), queue);

/** @param {string} time */
export function when(time) {
  return h("time", { datetime: time, title: fullDate(Date.parse(time)) }, relative(time));
}

/** @param {string} label @param {(event: MouseEvent) => unknown} onclick @param {string} [classes] */
export function button(label, onclick, classes) {
  return h("button", { type: "button", class: classes, onclick }, label);
}

/** @param {string} label @param {boolean} isOn @param {() => unknown} onclick */
export function toggle(label, isOn, onclick) {
  return h("button", { type: "button", "aria-pressed": isOn, onclick }, label);
}

/** Buttons that set one field of the address. @param {string} name @param {[value: string, label: string][]} values */
export function choices(name, values) {
  const buttons = values.map(([value, label]) =>
    toggle(label, field(name) === value, () => setFields({ [name]: value })),
  );
  return h("div", { class: "switch", role: "group" }, buttons);
}

/** @param {string} label @param {string} value @param {(value: string) => void} onChange */
export function searchField(label, value, onChange) {
  /** @param {{ target: HTMLInputElement }} event */
  const oninput = ({ target }) => onChange(target.value);
  const properties = { type: "search", placeholder: label, "aria-label": label };
  return h("input", { ...properties, value, oninput, spellcheck: "false", autocomplete: "off" });
}

/** @param {string} title @param {Child} [beside] @param {Child} [actions] @param {Child} [above] */
export function heading(title, beside, actions, above) {
  return h(
    "div",
    "heading",
    above && h("div", "crumbs", above),
    clipped(title, "", "h1"),
    beside,
    h("div", "actions", actions),
  );
}

/** @param {string} title @param {Child} body @param {Child} [actions] */
export function card(title, body, actions) {
  const head = h("div", "card-head", h("h2", {}, title), h("div", "actions", actions));
  return h("section", "card", head, body);
}

/** Leaves out those with no value. @param {Record<string, Child>} facts */
export function factList(facts) {
  const items = Object.entries(facts).map(
    ([name, value]) => value && h("div", {}, h("dt", {}, name), h("dd", {}, value)),
  );
  return h("dl", "facts", items);
}

/** A whole payload. Of a very long one it shows the start, and offers the rest as a file. */
export function block(/** @type {Payload} */ payload) {
  const text = payloadBlock(payload);
  const more = text.length - BLOCK_CHARACTERS;
  const save = () => {
    const address = URL.createObjectURL(new Blob([text], { type: "text/plain" }));
    Object.assign(document.createElement("a"), { href: address, download: "payload.txt" }).click();
    URL.revokeObjectURL(address);
  };
  return [
    h("pre", { class: "block", tabindex: 0 }, text.slice(0, BLOCK_CHARACTERS)),
    more > 0 &&
      h("p", "more faint", `${count(more, "more character")}. `, button("Download all", save)),
  ];
}

/** Highlights the first match. @param {string} text @param {RegExp} pattern @returns {Child} */
export function marked(text, pattern) {
  const match = pattern.exec(text);
  if (!match) return text;
  const after = text.slice(match.index + match[0].length);
  return [text.slice(0, match.index), h("mark", {}, match[0]), after];
}

/** @param {string} title @param {Child} hint @param {string} [command] */
export function emptyState(title, hint, command) {
  return h("div", "empty", h("h2", {}, title), h("p", {}, hint), command && h("pre", {}, command));
}

export function loading() {
  const properties = { class: "loading", role: "status", "aria-label": "Loading" };
  return h("div", properties, h("i"), h("i"), h("i"));
}

/** @param {string} colour @param {Child[]} children */
export const notice = (colour, ...children) => h("div", `notice ${colour}`, children);

/** @param {ApiError} error */
export function failure(error) {
  const [title, hint] = FAILURES[error.kind] ?? ["The server refused this", ""];
  const cause = `${error.message.charAt(0).toUpperCase()}${error.message.slice(1)}. ${hint}`;
  const properties = { class: "notice bad", role: "alert" };
  return h("div", properties, h("strong", {}, title), h("span", {}, cause));
}

/**
 * Shows a resource: that it is loading, why it failed, or else what `view` makes of it.
 * @template T @param {Resource<T>} resource @param {(value: T) => Child} view
 * @returns {Child}
 */
export function loaded({ value, error }, view) {
  // Through an outage the last value stays, and the bar at the top says that it may be old.
  if (value !== undefined) return view(value);
  return error ? failure(error) : loading();
}

/** A job's stream leads to the job. @param {string} stream */
export function sourceLink(stream) {
  const id = jobOf(stream);
  return id ? nameLink(href("job", { id }), shortName(stream)) : streamLink(stream);
}
