// Finds a workflow by the start of its name.

import { get } from "../api.js";
import { h } from "../dom.js";
import { count } from "../format.js";
import { polled } from "../poll.js";
import { href } from "../route.js";
import { badge, emptyState, heading, pager, streamLink, table, when } from "../widgets.js";

/** @type {Page} */
export function workflowsPage(main, query, signal) {
  const results = h("div");
  let search = new AbortController();
  const show = () => {
    search.abort();
    search = new AbortController();
    const either = AbortSignal.any([signal, search.signal]);
    results.replaceChildren(polled(either, () => matches(query, either)));
  };
  const name = h("input", {
    type: "search",
    ariaLabel: "Find a workflow",
    placeholder: "Find a workflow by the start of its id",
    value: query.get("prefix") ?? "",
    required: true,
    spellcheck: false,
    oninput() {
      query = new URLSearchParams({ prefix: name.value.trim() });
      history.replaceState(null, "", href("workflows", Object.fromEntries(query)));
      show();
    },
  });
  /** @param {Event} event */
  const onsubmit = (event) => {
    event.preventDefault();
    location.hash = href("workflow", { stream: name.value.trim() });
  };
  const form = h("form", { className: "search", onsubmit }, name, h("button", {}, "Open"));
  main.append(heading("Workflows"), form, results);
  name.focus();
  show();
}

/** @param {URLSearchParams} query @param {AbortSignal} signal */
async function matches(query, signal) {
  const prefix = query.get("prefix");
  /** @type {Listing<StreamInfo>} */
  const listing = await get("list_streams", { prefix, after: query.get("after") }, signal);
  const nothing = prefix
    ? emptyState("No match", `No stream's name starts with “${prefix}”. Open it to wait for it.`)
    : emptyState(
        "No workflows yet",
        "A stream comes into being on its first append. It will show up here.",
        `echo '"Hello"' | anabranch append run-1`,
      );
  const found = table(listing.items, (info) => info.stream, [
    ["Stream", (info) => streamLink(info.stream), "wide"],
    ["State", (info) => badge(info.state)],
    ["Records", (info) => count(info.next - info.floor), "number"],
    ["Last write", (info) => when(info.updated), "number"],
  ]);
  return [h("div", "card", listing.items.length > 0 ? found : nothing), pager(query, listing)];
}
