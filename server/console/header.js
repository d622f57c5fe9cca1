// The bar at the top: sections, namespace, token and look.

import { h } from "./dom.js";
import { currentRoute, href } from "./route.js";
import { session } from "./session.js";
import { button } from "./widgets.js";

const SECTIONS = { workflows: "Workflows", queues: "Queues", consumers: "Consumers" };
const LOOK_KEY = "anabranch-look";

const page = document.documentElement;
page.style.colorScheme = localStorage.getItem(LOOK_KEY) ?? "";

/** @param {string} section */
export function header(section) {
  const sections = Object.entries(SECTIONS).map(([name, title]) =>
    h("a", { href: href(name), ariaCurrent: name === section ? "page" : null }, title),
  );
  const namespace = h("input", {
    value: currentRoute().query.get("namespace") ?? "",
    placeholder: session.token ? "the token's" : "default",
    spellcheck: false,
    onchange: () => (location.hash = href(section, { namespace: namespace.value.trim() })),
  });
  const icon = h("img", { src: "console/icon.svg", alt: "" });
  return h(
    "header",
    {},
    h("a", { className: "brand", href: href("workflows") }, icon, "Anabranch"),
    h("nav", {}, sections),
    h("label", {}, "Namespace", namespace),
    !!session.token && button("Sign out", () => session.use(null), "quiet"),
    h("button", { className: "quiet look", ariaLabel: "Light or dark", onclick: switchLook }),
  );
}

/** Going back to the system's look also goes back to following it. */
function switchLook() {
  const other = matchMedia("(prefers-color-scheme: dark)").matches ? "light" : "dark";
  page.style.colorScheme = page.style.colorScheme === other ? "" : other;
  localStorage.setItem(LOOK_KEY, page.style.colorScheme);
}
