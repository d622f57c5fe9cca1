// Changes that a person asks for: asking first, making the call, and saying how it went.

import { ApiError, post } from "./api.js";
import { h } from "./dom.js";
import { count, shortName } from "./format.js";
import { refreshNow } from "./poll.js";
import { currentRoute, href } from "./route.js";
import { button } from "./widgets.js";

const TOAST_MS = 6000;

/** @param {string} stream */
export function cancelWorkflow(stream) {
  const cancel = async () => {
    const cascade = h("input", { type: "checkbox", checked: true });
    const option = h("label", {}, cascade, "Also cancel the streams and jobs that it links");
    if (!(await confirm(`Cancel ${shortName(stream)}?`, option, "Cancel workflow"))) return;
    const fields = { stream, cascade: cascade.checked };
    await act("cancel", fields, ({ streams }) => `Cancelled ${count(streams, "stream")}.`);
  };
  return button("Cancel…", cancel, "danger");
}

/** @param {QueueInfo} queue */
export function pauseQueue({ name, settings: { paused } }) {
  const done = () => `${paused ? "Resumed" : "Paused"} ${name}.`;
  return button(paused ? "Resume" : "Pause", () =>
    act("configure_queue", { queue: name, paused: !paused }, done),
  );
}

/** @param {string} queue */
export function retryAll(queue) {
  return button("Retry all dead…", async () => {
    const effect = "Each is replaced by a new job with a fresh budget.";
    if (!(await confirm(`Retry every dead job of ${queue}?`, effect, "Retry all"))) return;
    await act(
      "retry_dead",
      { queue, all: true },
      (reply) => `Retried ${count(reply.count, "job")}.`,
    );
  });
}

/** What can be done to a job in its present state. @param {JobInfo} job */
export function jobActions({ id, queue, state, successor }) {
  if (successor) return false;
  /** A job that was retried or discarded has nothing more to show. @param {string} address */
  const leaveFor = (address) => currentRoute().name === "job" && location.replace(address);
  const retry = async () => {
    const reply = await act("retry_dead", { queue, id }, (reply) => `Retried as job ${reply.id}.`);
    if (reply) leaveFor(href("job", { id: reply.id }));
  };
  const discard = async () => {
    if (!(await confirm(`Discard job ${id}?`, "It can then no longer be retried.", "Discard job")))
      return;
    if (await act("discard_dead", { queue, id }, () => "Discarded."))
      leaveFor(href("queue", { queue }));
  };
  const cancel = async () => {
    const effect = "It will not be run again, and the jobs that it spawned are cancelled too.";
    if (!(await confirm(`Cancel job ${id}?`, effect, "Cancel job"))) return;
    await act("cancel_job", { id }, () => "Cancelled.");
  };
  if (state === "dead") return [button("Retry", retry), button("Discard…", discard, "danger")];
  return state !== "succeeded" && state !== "cancelled" && button("Cancel…", cancel, "danger");
}

/**
 * Gives the reply, if there was no failure.
 * @param {string} call @param {object} fields
 * @param {(reply: { streams: number, count: number, id: string }) => string} describe
 */
async function act(call, fields, describe) {
  try {
    const reply = await post(call, fields);
    toast(describe(reply), "good");
    return reply;
  } catch (error) {
    const { retryable, message } = ApiError.of(error);
    toast(`${retryable ? "This may not have been done" : "This was not done"}: ${message}.`, "bad");
  } finally {
    refreshNow();
  }
}

/** @param {string} question @param {Child} detail @param {string} verb @returns {Promise<boolean>} */
function confirm(question, detail, verb) {
  const dialog = h("dialog", {}, h("h2", {}, question), h("p", {}, detail));
  const choices = [
    button("Go back", () => dialog.close()),
    button(verb, () => dialog.close("yes"), "primary"),
  ];
  dialog.append(h("div", "actions", choices));
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      dialog.remove();
      resolve(dialog.returnValue === "yes");
    };
  });
}

/** @param {string} text @param {string} tone */
function toast(text, tone) {
  document.querySelector(".toast")?.remove();
  const note = h("div", { className: `toast notice ${tone}`, role: "status" }, text);
  document.body.append(note);
  setTimeout(() => note.remove(), TOAST_MS);
}
