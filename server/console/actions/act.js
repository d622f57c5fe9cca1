// How any change is made: one at a time, asking first if need be, and saying how it went.

import { ApiError, post } from "../data/api.js";
import { refreshNow } from "../data/poll.js";
import { h, redraw } from "../ui/dom.js";
import { button } from "../ui/widgets.js";

const TOAST_MS = 6000;
/** After a change, other rows and buttons move under the pointer. No click counts until they have. */
const SETTLE_MS = 500;

let isBusy = false;
/** @type {{ text: string, colour: string } | undefined} */
let toast;
/** @type {(Question & { answer: (isYes: boolean) => void }) | undefined} */
let question;

/**
 * @typedef {object} Question
 * @property {string} title
 * @property {() => Child} detail
 * @property {string} verb
 * @property {boolean} [isHarmless]
 */

/**
 * A button that changes something. The second click of a double-click does nothing, since by then
 * it could be on another job's button, or on the one that undoes the first.
 * @param {string} label @param {() => unknown} run @param {string} [classes]
 */
export function action(label, run, classes) {
  const onclick = (/** @type {MouseEvent} */ event) => event.detail <= 1 && !isBusy && run();
  const properties = { type: "button", class: classes, "aria-disabled": isBusy };
  return h("button", { ...properties, onclick, onkeydown: ignoreHeldEnter }, label);
}

/**
 * A held key repeats, and would press a button again or answer the dialog that it has just opened.
 * @param {KeyboardEvent} event
 */
function ignoreHeldEnter(event) {
  if (event.repeat && event.key === "Enter") event.preventDefault();
}

/**
 * A dialog opens or closes at the first click of a double-click. The second would then answer it, or
 * land on whatever link lay under it.
 */
function ignoreRestOfDoubleClick() {
  const ignore = (/** @type {MouseEvent} */ event) => {
    if (event.detail <= 1) return removeEventListener("click", ignore, true);
    event.preventDefault();
    event.stopPropagation();
  };
  addEventListener("click", ignore, true);
}

/**
 * Makes a call, and gives its reply if there was no failure.
 * @param {string} call @param {object} fields @param {(reply: any) => string} describe
 */
export async function act(call, fields, describe) {
  isBusy = true;
  try {
    const reply = await post(call, fields);
    say(describe(reply), "good");
    return reply;
  } catch (error) {
    const { retryable, message } = ApiError.of(error);
    say(`${retryable ? "This may not have been done" : "This was not done"}: ${message}.`, "bad");
  } finally {
    refreshNow();
    setTimeout(() => {
      isBusy = false;
      redraw();
    }, SETTLE_MS);
  }
}

/** @param {Question} asked @returns {Promise<boolean>} */
export function confirm(asked) {
  ignoreRestOfDoubleClick();
  redraw();
  return new Promise((answer) => (question = { ...asked, answer }));
}

/** A question is about the page that asked it. */
export function withdrawQuestion() {
  question?.answer(false);
  question = undefined;
}

/** A failure stays until it is dismissed. @param {string} text @param {string} colour */
function say(text, colour) {
  const said = (toast = { text, colour });
  redraw();
  if (colour === "bad") return;
  setTimeout(() => {
    if (toast === said) toast = undefined;
    redraw();
  }, TOAST_MS);
}

export function overlays() {
  const dismiss = button("Dismiss", () => (toast = undefined), "quiet");
  const note =
    toast && h("div", `toast notice ${toast.colour}`, h("span", {}, toast.text), dismiss);
  return [question && dialog(question), h("div", { role: "status" }, note)];
}

/** @param {NonNullable<typeof question>} asked */
function dialog(asked) {
  /** @param {Event} event @param {boolean} isYes */
  const close = (event, isYes) => {
    event.preventDefault();
    // Closing it before it is removed gives the focus back to the button that opened it.
    /** @type {HTMLElement} */ (event.target).closest("dialog")?.close();
    ignoreRestOfDoubleClick();
    question = undefined;
    asked.answer(isYes);
  };
  const buttons = [
    button("Go back", (event) => close(event, false)),
    h("button", { class: asked.isHarmless ? "primary" : "primary danger" }, asked.verb),
  ];
  return h(
    "dialog",
    {
      key: asked,
      "aria-labelledby": "question",
      onkeydown: ignoreHeldEnter,
      oncancel: (/** @type {Event} */ event) => close(event, false),
      ondrawn: (/** @type {HTMLDialogElement} */ element) => element.open || element.showModal(),
    },
    h(
      "form",
      { onsubmit: (/** @type {Event} */ event) => close(event, true) },
      h("h2", { id: "question" }, asked.title),
      asked.detail(),
      h("div", "actions", buttons),
    ),
  );
}
