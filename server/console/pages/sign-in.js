// Asks for a token.

import { session } from "../data/session.js";
import { h } from "../ui/dom.js";

export function signIn() {
  /** @param {SubmitEvent & { target: HTMLFormElement }} event */
  const onsubmit = (event) => {
    event.preventDefault();
    session.use(String(new FormData(event.target).get("token")).trim());
  };
  const token = h("input", {
    type: "password",
    name: "token",
    "aria-label": "Token",
    placeholder: "Paste a token",
    autocomplete: "off",
    required: true,
    pattern: "\\s*[!-~]+\\s*",
    title: "A token has no spaces or accents",
    ondrawn: (/** @type {HTMLElement} */ input) =>
      document.activeElement?.matches("body, main") && input.focus(),
  });
  const refusal = `That token was refused: ${session.refusal}.`;
  return h(
    "form",
    { class: "card empty sign-in", onsubmit },
    h("h1", {}, "This server needs a token"),
    h("p", {}, "Make one where ANABRANCH_SECRET is set. It is kept for this tab alone."),
    h("pre", {}, "anabranch token --ttl 8h"),
    session.refusal && h("div", { class: "notice bad", role: "alert" }, refusal),
    h("div", "entry", token, h("button", "primary", "Sign in")),
  );
}
