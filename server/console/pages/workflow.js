// One workflow's merged view, live.

import { cancelWorkflow } from "../actions.js";
import { h, update } from "../dom.js";
import { count, duration, shortName } from "../format.js";
import { hrefWith } from "../route.js";
import { follow } from "../view/follow.js";
import { probe } from "../view/probes.js";
import { Records } from "../view/records.js";
import { Timeline } from "../view/timeline.js";
import { Tree } from "../view/tree.js";
import { badge, emptyState, failure, heading, link } from "../widgets.js";

/** However fast items come, the page is drawn no more often than this. */
const DRAW_MS = 80;
/** The bars of open streams grow at this pace. */
const TICK_MS = 500;
/** A follow that states no limits has the widest that the server allows by default. */
const DEFAULT_LIMITS = { max_depth: null, max_open: null };

/** @type {Page} */
export function workflowPage(main, query, signal) {
  const stream = query.get("stream") ?? "";
  const tree = new Tree(stream);
  const records = new Records(tree, signal, () => select(undefined));
  const timeline = new Timeline(tree, signal, select);
  const top = h("div", "stack");
  const view = h("div", { className: "view", hidden: true }, timeline.element, records.element);
  main.classList.add("full");
  main.append(top, view);

  let status = "Connecting";
  /** @type {import("../api.js").ApiError | undefined} */
  let error;
  let drawing = 0;

  function draw() {
    drawing = 0;
    view.hidden = tree.isEmpty;
    const waiting = tree.isEmpty && status === "Live";
    update(
      top,
      summary(tree, status),
      error && failure(error),
      notices(tree, query),
      waiting &&
        h(
          "div",
          "card",
          emptyState("Nothing here yet", "Its records will show up as they are written."),
        ),
    );
    timeline.draw(records.focus);
    records.draw();
  }
  function drawSoon() {
    drawing ||= setTimeout(() => requestAnimationFrame(draw), DRAW_MS);
  }
  /** @param {import("../view/branch.js").Branch | undefined} branch */
  function select(branch) {
    records.focusOn(branch === records.focus || branch === tree.root ? undefined : branch);
    draw();
  }

  const limits = { max_depth: query.get("max_depth"), max_open: query.get("max_open") };
  follow({ stream, ...limits }, signal, {
    onItems(items, characters) {
      tree.add(items, characters);
      drawSoon();
    },
    onStatus(next, cause) {
      [status, error] = [next, cause];
      drawSoon();
    },
  });
  probe(tree, () => timeline.visible, signal, drawSoon);
  const ticks = setInterval(() => tree.isActive && drawSoon(), TICK_MS);
  signal.addEventListener("abort", () => clearInterval(ticks));
  draw();
}

/** @param {Tree} tree @param {string} status */
function summary(tree, status) {
  const { root, branches, rows, dropped } = tree;
  const sizes = [
    count(branches.size, "stream"),
    count(rows.length + dropped, "item"),
    duration(tree.end - root.start),
  ];
  const isRunning = status !== "Finished" && status !== "Stopped";
  return heading(
    shortName(root.stream),
    !tree.isEmpty && [badge(root.state), h("span", "faint", sizes.join(" · "))],
    [
      h("span", { className: `status ${status.toLowerCase()}`, role: "status" }, status),
      !tree.isEmpty && isRunning && cancelWorkflow(root.stream),
    ],
  );
}

/** @param {Tree} tree @param {URLSearchParams} query */
function notices({ pastLimits, dropped }, query) {
  const isLimited = query.has("max_depth") || query.has("max_open");
  const widen = isLimited && link(hrefWith(DEFAULT_LIMITS), "Follow with wider limits");
  const skipped = `The follow's limits left out ${count(pastLimits, "link")}.`;
  const forgotten = `The oldest ${count(dropped, "item")} are not listed, to spare this tab's memory.`;
  return [
    pastLimits > 0 && h("div", "notice warn", skipped, widen),
    dropped > 0 && h("div", "notice plain", forgotten),
  ];
}
