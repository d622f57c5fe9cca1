import { get } from "../api.js";
import { h } from "../dom.js";
import { count } from "../format.js";
import { polled } from "../poll.js";
import { badge, emptyState, heading, pager, streamLink, table, when } from "../widgets.js";

/** @type {Page} */
export function consumersPage(main, query, signal) {
  const load = async () => {
    /** @type {Listing<ConsumerInfo>} */
    const listing = await get("list_consumers", { after: query.get("after") }, signal);
    const nothing = emptyState(
      "No consumers yet",
      "A named consumer keeps its place in a merged view, here on the server.",
      "anabranch follow run-1 --consumer audit",
    );
    const found = table(listing.items, ({ stream, name }) => JSON.stringify([stream, name]), [
      ["Consumer", (it) => h("strong", {}, it.name)],
      ["Follows", (it) => streamLink(it.stream), "wide"],
      ["Lag", standing, "number"],
      ["Saves", (it) => count(it.version), "number"],
      ["Last save", (it) => when(it.saved), "number"],
    ]);
    return [h("div", "card", listing.items.length > 0 ? found : nothing), pager(query, listing)];
  };
  main.append(heading("Consumers"), polled(signal, load));
}

/** @param {ConsumerInfo} consumer */
function standing({ lag, trimmed }) {
  if (trimmed) return badge("failed", "trimmed");
  return lag ? count(lag, "record") : badge("completed", "caught up");
}
