// A small bar chart of the last hour, with one bar for each minute.

import { h } from "./dom.js";
import { count } from "./format.js";

const TIME = new Intl.DateTimeFormat([], { timeStyle: "short", hourCycle: "h23" });

/**
 * @param {string} title
 * @param {string} summary the figure that matters most
 * @param {Minute[]} minutes
 * @param {[label: string, colour: string, value: (minute: Minute) => number][]} series stacked from the bottom
 */
export function chart(title, summary, minutes, series) {
  const totals = minutes.map((minute) => series.reduce((sum, [, , of]) => sum + of(minute), 0));
  const peak = Math.max(...totals);
  const bars = minutes.map((minute, x) => {
    let top = 1;
    const parts = series.map(([, colour, of]) => {
      // A single failure must show beside a peak of thousands.
      const height = of(minute) && Math.max(of(minute) / peak, 0.02);
      top -= height;
      return height > 0 && h("rect", { class: colour, x: x + 0.12, y: top, width: 0.76, height });
    });
    const figures = series.map(([label, , of]) => `${count(of(minute))} ${label}`).join(", ");
    const tooltip = h("title", {}, `${TIME.format(Date.parse(minute.start))}: ${figures}`);
    return h("g", {}, tooltip, h("rect", { class: "column", x, width: 1, height: 1 }), parts);
  });
  const plot = {
    viewBox: `0 0 ${minutes.length} 1`,
    preserveAspectRatio: "none",
    role: "img",
    "aria-label": `${title} over the last hour: ${summary}, and at most ${count(peak)} in a minute`,
  };
  const legend = series.map(([label, colour]) => h("span", `key ${colour}`, label));
  return h(
    "figure",
    "card chart",
    h("figcaption", {}, h("h2", {}, title), h("span", "faint", summary)),
    h("div", "scale", h("span", {}, peak > 0 ? count(peak) : "0"), h("span", "legend", legend)),
    h("svg", plot, bars),
    h("div", "scale", h("span", {}, "1 h ago"), h("span", {}, "now")),
  );
}
