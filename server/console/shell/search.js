// The search box, which finds a workflow, a job or a queue from any page.

import { mayListStreams } from "../data/access.js";
import { ApiError, get } from "../data/api.js";
import { href } from "../route.js";
import { h, redraw } from "../ui/dom.js";
import { shortName } from "../ui/format.js";
import { badge, clipped, runHref } from "../ui/widgets.js";

const RESULTS_OF_EACH_KIND = 8;

/** @typedef {{ kind: string, name?: string, address: string, note?: string, state?: string, isExact: boolean }} Match */
/** @typedef {{ matches: Match[], more?: boolean, error?: ApiError }} Results */

let text = "";
let isOpen = false;
let chosen = 0;
/** For the text that is in the box, once they have come. @type {Results | undefined} */
let results;
let asking = new AbortController();
let answered = Promise.resolve();

export function searchBox() {
  const matches = results?.matches ?? [];
  const isListed = isOpen && text.trim() !== "";
  const input = h("input", {
    id: "search",
    type: "search",
    role: "combobox",
    placeholder: "Find a workflow, job id, unique key or queue",
    "aria-label": "Search",
    "aria-keyshortcuts": "/",
    "aria-expanded": isListed,
    "aria-controls": "matches",
    "aria-activedescendant": isListed && matches[chosen] ? `match-${chosen}` : undefined,
    autocomplete: "off",
    spellcheck: "false",
    value: text,
    oninput: (/** @type {{ target: HTMLInputElement }} */ { target }) => ask(target.value),
    onfocus: () => ask(text),
    onblur: () => (isOpen = false),
    onkeydown: press,
  });
  // A press on the list must not take the focus from the box, which would close the list.
  const onmousedown = (/** @type {Event} */ event) => event.preventDefault();
  const list = {
    id: "matches",
    class: "matches",
    role: "listbox",
    "aria-label": "Matches",
    onmousedown,
  };
  return h(
    "div",
    { class: "search", role: "search" },
    input,
    h("kbd", { "aria-hidden": true }, "/"),
    isListed && h("div", list, matches.map(option), footnote()),
  );
}

/** @param {Match} match @param {number} index */
function option(match, index) {
  const properties = { id: `match-${index}`, role: "option", "aria-selected": index === chosen };
  return h(
    "div",
    { ...properties, onclick: () => go(match) },
    h("span", "kind", match.kind),
    match.name && clipped(match.name, "", "strong"),
    match.note && clipped(match.note, "faint"),
    match.state && badge(match.state),
  );
}

function footnote() {
  const say = (/** @type {string} */ words) => h("p", { role: "status" }, words);
  if (!results) return say("Searching…");
  if (results.error) return say(`The search failed: ${results.error.message}.`);
  if (results.more) return say("There are more. Type on to narrow them.");
  const rules = "A name is found by its start, and an id or a unique key as a whole.";
  return results.matches.length === 0 && say(`Nothing matches. ${rules}`);
}

/** @param {string} typed */
function ask(typed) {
  [text, isOpen, chosen, results] = [typed, true, 0, undefined];
  asking.abort();
  const { signal } = (asking = new AbortController());
  if (text.trim() === "") return;
  answered = find(text.trim(), signal)
    .catch((error) => ({ matches: [], error: ApiError.of(error) }))
    .then((found) => {
      if (!signal.aborted) results = found;
      redraw();
    });
}

/** @param {string} words @param {AbortSignal} signal @returns {Promise<Results>} */
async function find(words, signal) {
  /** @type {{ workflows: RunInfo[], jobs: JobInfo[], queues: QueueInfo[], more: boolean }} */
  const found = await get("search", { text: words, limit: RESULTS_OF_EACH_KIND }, signal);
  /** @type {Match[]} */
  const matches = [
    ...found.workflows.map(({ stream, state }) => {
      const name = shortName(stream);
      return { kind: "run", name, state, address: runHref(stream), isExact: name === words };
    }),
    ...found.jobs.map(({ id, state, queue, unique }) => {
      return {
        kind: "job",
        name: unique ?? id,
        note: `on ${queue}`,
        state,
        address: href("job", { id }),
        isExact: true,
      };
    }),
    ...found.queues.map(({ name }) => {
      const address = href("queue", { queue: name });
      return { kind: "queue", name, address, isExact: name === words };
    }),
  ];
  matches.sort((one, other) => Number(other.isExact) - Number(one.isExact));
  // A search gives a few workflows, and one stream of each. Their list has them all.
  if (found.workflows.some((it) => it.stream.startsWith(words)) && mayListStreams(words)) {
    const address = href("workflows", { prefix: words });
    const note = `Every stream that starts with ${words}`;
    matches.push({ kind: "list", note, address, isExact: false });
  }
  return { matches, more: found.more };
}

/** @param {KeyboardEvent} event */
async function press(event) {
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  const length = results?.matches.length ?? 0;
  if (step && length > 0) {
    event.preventDefault();
    chosen = (chosen + step + length) % length;
  } else if (event.key === "Escape") {
    isOpen = false;
  } else if (event.key === "Enter" && !event.isComposing) {
    // Someone who types quickly presses Enter before the matches have come.
    await answered;
    const match = results?.matches[chosen];
    if (match) go(match);
  }
}

/** @param {Match} match */
function go({ address }) {
  [text, isOpen, results] = ["", false, undefined];
  location.assign(address);
  document.querySelector("main")?.focus();
  redraw();
}

addEventListener("keydown", (event) => {
  const isTyping = event.target instanceof Element && event.target.matches("input, textarea");
  const isShortcut =
    event.ctrlKey || event.metaKey ? event.key === "k" : event.key === "/" && !isTyping;
  if (!isShortcut) return;
  event.preventDefault();
  document.getElementById("search")?.focus();
});
