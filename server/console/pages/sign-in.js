import { h } from "../dom.js";
import { session } from "../session.js";

/** @type {Page} */
export function signInPage(main) {
  const token = h("input", {
    type: "password",
    ariaLabel: "Token",
    placeholder: "Paste a token",
    autocomplete: "off",
    required: true,
    pattern: "\\s*[!-~]+\\s*",
    title: "A token has no spaces or accents",
  });
  /** @param {Event} event */
  const onsubmit = (event) => {
    event.preventDefault();
    session.use(token.value.trim());
  };
  const refusal = `That token was refused: ${session.refusal}.`;
  main.append(
    h(
      "form",
      { className: "card empty sign-in", onsubmit },
      h("h2", {}, "This server needs a token"),
      h("p", {}, "Make one where ANABRANCH_SECRET is set. It is kept for this tab alone."),
      h("pre", {}, "anabranch token --ttl 8h"),
      session.refusal && h("div", { className: "notice bad", role: "alert" }, refusal),
      h("div", "search", token, h("button", "primary", "Sign in")),
    ),
  );
  token.focus();
}
