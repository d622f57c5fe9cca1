// The bar at the top: sections, search, namespace, token and look.

import { access, coversAllNames, hasRight } from "../data/access.js";
import { health } from "../data/health.js";
import { session } from "../data/session.js";
import { field, href } from "../route.js";
import { h } from "../ui/dom.js";
import { button, clipped } from "../ui/widgets.js";
import { searchBox } from "./search.js";

const LOOK_KEY = "anabranch-look";
const OUTAGES = {
  silent:
    "The server does not answer. What is shown may be out of date, and this page goes on trying.",
  unwell: "The server cannot take writes at the moment.",
};

const { style } = document.documentElement;
style.colorScheme = localStorage.getItem(LOOK_KEY) ?? "";

/** The sections that the token can use, with their titles. */
export function sections() {
  const { all_workflows, workflows, workflow_prefixes, all_queues, queues, cluster } = access();
  const hasRuns = all_workflows || all_queues || workflows.length + workflow_prefixes.length > 0;
  const mayRead = hasRight("read");
  const offered = {
    runs: mayRead && hasRuns && "Runs",
    queues: (queues.length > 0 || (mayRead && all_queues)) && "Queues",
    schedules: mayRead && all_queues && "Schedules",
    feed: mayRead && "Feed",
    consumers: (mayRead || hasRight("consume")) && coversAllNames() && "Consumers",
    cluster:
      cluster && hasRight("admin") && coversAllNames() && access().all_namespaces && "Cluster",
  };
  return Object.entries(offered).filter(([, title]) => title);
}

/** @param {string} section @param {boolean} isAdmitted whether the token's rights are known */
export function header(section, isAdmitted) {
  const links = (isAdmitted ? sections() : []).map(([name, title]) =>
    h("a", { href: href(name), "aria-current": name === section ? "page" : undefined }, title),
  );
  const icon = h("img", { src: "console/icon.svg", alt: "" });
  const look = { class: "quiet look", "aria-label": "Light or dark", title: "Light or dark" };
  return [
    h(
      "header",
      {},
      button("Skip to the page", () => document.querySelector("main")?.focus(), "skip"),
      h("a", { class: "brand", href: href("") }, icon, h("span", {}, "Anabranch")),
      h("nav", { "aria-label": "Sections" }, links),
      isAdmitted && hasRight("read") && searchBox(),
      h(
        "div",
        "actions",
        session.refusal === undefined && namespace(section, isAdmitted),
        !!session.token && button("Sign out", () => session.use(null), "quiet"),
        h("button", { ...look, type: "button", onclick: switchLook }),
      ),
    ),
    health.state !== "serving" &&
      h("div", { class: "outage warn", role: "alert" }, OUTAGES[health.state]),
  ];
}

/** @param {string} section @param {boolean} isAdmitted */
function namespace(section, isAdmitted) {
  const title = h("span", {}, "Namespace");
  if (isAdmitted && !access().all_namespaces) {
    return h("div", "namespace", title, clipped(access().namespace, "", "strong"));
  }
  /** @param {{ target: HTMLInputElement }} event */
  const onchange = ({ target }) =>
    location.assign(href(section, { namespace: target.value.trim() }));
  const value = field("namespace");
  const input = h("input", { value, placeholder: "default", spellcheck: "false", onchange });
  return h("label", "namespace", title, input);
}

/** Going back to the system's look also goes back to following it. */
function switchLook() {
  const other = matchMedia("(prefers-color-scheme: dark)").matches ? "light" : "dark";
  style.colorScheme = style.colorScheme === other ? "" : other;
  localStorage.setItem(LOOK_KEY, style.colorScheme);
}
