// Which server holds each shard of a cluster.

import { access } from "../data/access.js";
import { watchCall } from "../data/poll.js";
import { h } from "../ui/dom.js";
import { count, duration } from "../ui/format.js";
import { table } from "../ui/tables.js";
import { badge, clipped, emptyState, factList, heading, loaded } from "../ui/widgets.js";

/** @type {Page} */
export function clusterPage(signal) {
  /** @type {Resource<{ shard?: number, shards: Shard[] }>} */
  const cluster = watchCall(signal, "shards", () => ({}));
  return () => [heading("Cluster"), loaded(cluster, view)];
}

/** @param {{ shard?: number, shards: Shard[] }} cluster */
function view({ shard: ours, shards }) {
  if (shards.length === 0) {
    const hint =
      "This server keeps its data in a folder. Servers that share PostgreSQL have shards.";
    return h("section", "card", emptyState("Not a cluster", hint));
  }
  const distinct = (/** @type {unknown[]} */ values) => count(new Set(values.filter(Boolean)).size);
  const facts = factList({
    Servers: distinct(shards.map((it) => it.server)),
    Databases: distinct(shards.map((it) => it.database)),
    Shards: count(shards.length),
    "With no server": count(shards.filter((it) => it.renewed_ms === undefined).length),
  });
  const home = () => badge("open", `holds ${access().namespace}`);
  const rows = table(shards, (it) => `${it.shard}`, [
    [
      "Shard",
      (it) => h("div", "named", h("strong", {}, `${it.shard}`), it.shard === ours && home()),
      "lead",
    ],
    [
      "Server",
      (it) =>
        it.renewed_ms === undefined
          ? badge("unavailable", "none")
          : clipped(it.server ?? "has no address"),
      "half",
    ],
    ["Database", (it) => clipped(it.database), "half"],
    ["Epoch", (it) => count(it.epoch), "number"],
    ["Lease renewed", ({ renewed_ms: ms }) => ms !== undefined && `${duration(ms)} ago`, "number"],
  ]);
  return [facts, h("section", "card", rows)];
}
