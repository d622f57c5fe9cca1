// What a person can do to a job.

import { hasRight, mayOnQueue } from "../data/access.js";
import { parseJson } from "../data/api.js";
import { href } from "../route.js";
import { h } from "../ui/dom.js";
import { act, action, confirm } from "./act.js";

const FINAL_STATES = new Set(["succeeded", "dead", "cancelled"]);

/**
 * Retry and Discard, for a dead job.
 * @param {JobInfo} job
 * @param {(id: string) => string} [pageOf] the address to go on to, on a page that is about this job
 */
export function deadJobActions({ id, queue, state, successor }, pageOf) {
  if (state !== "dead" || successor || !mayOnQueue("admin", queue)) return undefined;
  const retry = async () => {
    const reply = await act("retry_dead", { queue, id }, (reply) => `Retried as job ${reply.id}.`);
    if (reply && pageOf) location.assign(pageOf(reply.id));
  };
  const discard = async () => {
    const effect =
      "Its payload, its errors and its log are deleted with it, and it can no longer be retried.";
    const detail = () => h("p", {}, effect);
    if (!(await confirm({ title: `Discard job ${id}?`, detail, verb: "Discard job" }))) return;
    const reply = await act("discard_dead", { queue, id }, () => `Discarded job ${id}.`);
    if (reply && pageOf) location.replace(href("queue", { queue, state: "dead" }));
  };
  return [action("Retry", retry), action("Discard…", discard, "danger")];
}

/** @param {JobInfo} job */
export function cancelJob(job) {
  if (FINAL_STATES.has(job.state) || !hasRight("cancel")) return undefined;
  const cancel = async () => {
    const detail = () => [
      h("p", {}, "It will not be run again, and the jobs that it spawned are cancelled too."),
      h("p", {}, "Other jobs that it enqueued, and workflows that it links, go on."),
    ];
    if (!(await confirm({ title: `Cancel job ${job.id}?`, detail, verb: "Cancel job" }))) return;
    await act("cancel_job", { id: job.id }, () => `Cancelled job ${job.id}.`);
  };
  return action("Cancel…", cancel, "danger");
}

/** @param {JobInfo} job */
export function signalJob(job) {
  const isAllowed = hasRight("signal") || hasRight("write");
  if (FINAL_STATES.has(job.state) || !isAllowed) return undefined;
  const awaited = job.waits?.find((wait) => wait.signal)?.signal;
  const send = async () => {
    const form = { name: awaited ?? "", value: "true" };
    /** @param {{ target: HTMLInputElement }} event */
    const onName = ({ target }) => (form.name = target.value);
    /** @param {{ target: HTMLTextAreaElement }} event */
    const onValue = ({ target }) => {
      form.value = target.value;
      target.setCustomValidity(jsonFault(target.value));
    };
    const typed = { required: true, spellcheck: "false" };
    const detail = () => [
      h("p", {}, "A signal that comes early is kept until the job waits for it."),
      h("label", "field", "Name", h("input", { ...typed, value: form.name, oninput: onName })),
      h(
        "label",
        "field",
        "Value, as JSON",
        h("textarea", { ...typed, rows: 4, value: form.value, oninput: onValue }),
      ),
    ];
    const title = `Send a signal to job ${job.id}`;
    if (!(await confirm({ title, detail, verb: "Send signal", isHarmless: true }))) return;
    const fields = { id: job.id, name: form.name, value: { data: parseJson(form.value) } };
    await act("signal", fields, () => `Sent ${form.name}.`);
  };
  return action("Signal…", send, awaited ? "primary" : undefined);
}

/** @param {string} text */
function jsonFault(text) {
  try {
    JSON.parse(text);
    return "";
  } catch {
    return 'This is not JSON. Put text in double quotes, as in "yes".';
  }
}
