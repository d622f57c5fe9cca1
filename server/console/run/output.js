// What a run wrote, as a list that can be narrowed, reordered and searched. The reader's choices are
// in the page's address.

import { forkBefore } from "../actions/runs.js";
import { field, setFields } from "../route.js";
import { h } from "../ui/dom.js";
import { count, cut, duration, fullDate } from "../ui/format.js";
import { VirtualList } from "../ui/virtual-list.js";
import {
  button,
  choices,
  clipped,
  emptyState,
  marked,
  searchField,
  toggle,
} from "../ui/widgets.js";
import { describe, payloadSpan } from "./describe.js";
import { contentOf, Finder } from "./finder.js";
import { inspector } from "./inspector.js";
import { Rows } from "./rows.js";
import { labelOf } from "./tokens.js";

/** @import { Row } from "./rows.js" */
/** @import { Run } from "./run.js" */
/** @import { Tree } from "./tree.js" */

const ROW_HEIGHT = 26;
/** A longer text is cut in the list, and is whole in the inspector. */
const TEXT_CHARACTERS = 4000;
/** A match is shown with this much of the text before it, and three times as much after. */
const CONTEXT_CHARACTERS = 70;

export class Output {
  #run;
  /** @type {VirtualList<Row>} */
  #list = new VirtualList({
    label: "Output",
    rowHeight: ROW_HEIGHT,
    followsEnd: true,
    draw: (row) => this.#line(row),
    onPick: (row) => this.#inspect(row),
    onKey: (key, row) => this.#inspected && this.#inspect(key === "Escape" ? undefined : row),
  });
  /** The rows of the whole view and of its ending, and the choices that they were made for. */
  #made = { choice: "", lane: "", rows: /** @type {Map<Tree, Rows>} */ (new Map()) };
  /** @type {Rows | undefined} */
  #shown;
  /** @type {Finder | undefined} */
  #finder;
  /** @type {Row | undefined} */
  #inspected;

  /** @param {Run} run */
  constructor(run) {
    this.#run = run;
  }

  view() {
    const rows = this.#rows();
    const inspected = this.#inspected;
    const inContext = this.#finder && button("Show in context", () => setFields({ find: "" }));
    return h(
      "div",
      "output",
      h(
        "section",
        "card",
        this.#controls(),
        rows.length === 0 && this.#nothing(),
        this.#list.view(rows),
        this.#list.hasMoreBelow &&
          !this.#finder &&
          button("↓ Latest", () => this.#toLatest(), "floating"),
      ),
      inspected &&
        inspector(inspected, () => this.#inspect(undefined), [
          inContext,
          forkBefore(this.#run, inspected.first),
        ]),
    );
  }

  #rows() {
    const { tree, ending } = this.#run;
    const [child, words] = [field("child"), field("find")];
    const lane = child ? tree.lanes.get(child) : undefined;
    if (child && !lane) return [];
    const hasChosenAnother = child !== this.#made.lane;
    const fields = ["order", "show", "superseded", "child"].map(field);
    const choice = [...fields, this.#run.fork?.before].join("\n");
    if (choice !== this.#made.choice) this.#made = { choice, lane: child, rows: new Map() };
    // The whole view's rows are made as it is read, so that none are left to make once it is shown.
    let shown = this.#rowsOf(tree, lane);
    let rows = shown.update();
    if (ending && !lane && !words && !field("order")) {
      shown = this.#rowsOf(ending);
      rows = shown.update();
    }
    const isNewList = shown !== this.#shown || words !== (this.#finder?.words ?? "");
    this.#shown = shown;
    if (isNewList) this.#finder = words ? new Finder(words) : undefined;
    if (this.#finder) rows = this.#finder.search(shown.inOrder);
    if (hasChosenAnother) this.#toLatest();
    if (isNewList) this.#keepPlace(rows);
    return rows;
  }

  /** @param {Tree} tree @param {import("./lane.js").Lane} [lane] */
  #rowsOf(tree, lane) {
    let rows = this.#made.rows.get(tree);
    if (rows && !rows.isOutdated) return rows;
    rows = new Rows(tree, {
      lane,
      isNested: field("order") === "stream",
      joinsTokens: field("show") !== "records",
      hidesSuperseded: field("superseded") === "hidden",
      forkedAt: this.#run.fork?.before,
    });
    this.#made.rows.set(tree, rows);
    return rows;
  }

  /** Finds the reader's place again in a list that was made anew. @param {Row[]} rows */
  #keepPlace(rows) {
    const list = this.#list;
    if (this.#finder) return list.scrollTo(0);
    const inspected = this.#inspected;
    const place = inspected ?? (list.isAtEnd ? undefined : list.top.row);
    const index = place ? rows.findLastIndex((row) => row.holds(place.first)) : -1;
    if (index < 0) return this.#toLatest();
    if (!inspected) return list.scrollTo(index, list.top.offset);
    this.#inspected = list.cursor = rows[index];
    list.scrollTo(index, -3 * ROW_HEIGHT);
  }

  #toLatest() {
    this.#inspect(undefined);
    this.#list.scrollToEnd();
  }

  /** @param {Row | undefined} row */
  #inspect(row) {
    this.#inspected = row;
    // The row that is being read must not scroll away as others come.
    this.#list.isAtEnd = !row && !this.#list.hasMoreBelow;
  }

  #controls() {
    const { tree, progress } = this.#run;
    const [finder, lane] = [this.#finder, field("child") && tree.lanes.get(field("child"))];
    const isCounting = !finder?.isDone || !progress.hasCaughtUp;
    const found = finder && `${count(finder.matches.length)}${isCounting ? "…" : ""} found`;
    const hides = field("superseded") === "hidden";
    return h(
      "div",
      "card-head wraps",
      searchField("Search this run", field("find"), (find) => setFields({ find })),
      h("span", { class: "faint found", role: "status" }, found),
      field("child") &&
        button(
          `Only ${lane ? lane.name : field("child")} ✕`,
          () => setFields({ child: "" }),
          "chip cut",
        ),
      h(
        "div",
        "actions",
        tree.supersessions > 0 &&
          toggle("Hide superseded", hides, () => setFields({ superseded: hides ? "" : "hidden" })),
        choices("show", [
          ["", "Text"],
          ["records", "Records"],
        ]),
        choices("order", [
          ["", "In order"],
          ["stream", "By stream"],
        ]),
      ),
    );
  }

  #nothing() {
    const finder = this.#finder;
    if (!this.#run.progress.hasCaughtUp || finder?.isDone === false) {
      return h("div", "empty faint", "Looking through the run…");
    }
    if (finder) return emptyState("No match", `No row has “${finder.words}”.`);
    const lane = this.#run.tree.lanes.get(field("child"));
    if (!lane) return emptyState("No such part", "This run has nothing of that name.");
    return lane.isLinked
      ? emptyState("Nothing here", "It has written nothing that the view holds.")
      : emptyState("Not linked", "This job has no link, so its output is only on its own page.");
  }

  /** @param {Row} row @returns {[Properties, Child]} */
  #line(row) {
    const { tree, ending, fork } = this.#run;
    const entry = row.first;
    const { lane, time } = entry;
    const source = ending && lane.isWithin(ending.root) ? ending : tree;
    const waited = source.waited.get(entry) ?? 0;
    const isInherited = lane === source.root && (entry.offset ?? Infinity) < (fork?.before ?? 0);
    const properties = {
      class: `line${source.isSuperseded(entry) ? " void" : ""}`,
      "aria-selected": row === this.#inspected,
      vars: { hue: lane.hue },
    };
    const name =
      lane === lane.owner || lane.owner === source.root
        ? lane.name
        : `${lane.owner.name} › ${lane.name}`;
    const rails = lane.owner.trail.filter((it) => it === it.owner).slice(-6);
    return [
      properties,
      [
        h("time", { title: fullDate(time) }, `+${duration(time - tree.root.start)}`),
        h(
          "span",
          "rails",
          rails.map(({ hue }) => h("i", { vars: { hue } })),
        ),
        clipped(name, "source"),
        isInherited && h("span", "inherited", "inherited"),
        row.text === undefined ? describe(entry, (it) => this.#payload(row, it)) : this.#text(row),
        waited > 0 && h("span", "faint", `after ${duration(waited)}`),
      ],
    ];
  }

  /** @param {Row} row @param {Payload} payload */
  #payload(row, payload) {
    const match = this.#match(row);
    return match ? h("span", "payload", match) : payloadSpan(payload);
  }

  /** @param {Row} row */
  #text(row) {
    const label = !row.isContinued && labelOf(row.first.value);
    const text = this.#match(row) ?? cut(row.text ?? "", TEXT_CHARACTERS);
    return [label && clipped(label, "tag"), h("span", "payload prose", text)];
  }

  /** The part of a row's payload around what was searched for. @param {Row} row */
  #match(row) {
    if (!this.#finder) return undefined;
    const content = contentOf(row);
    const at = content.search(this.#finder.pattern);
    if (at < 0) return undefined;
    const from = Math.max(0, at - CONTEXT_CHARACTERS);
    const length = this.#finder.words.length + 4 * CONTEXT_CHARACTERS;
    return marked(
      `${from > 0 ? "…" : ""}${cut(content.slice(from), length)}`,
      this.#finder.pattern,
    );
  }
}
