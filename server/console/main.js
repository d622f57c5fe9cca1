// Shows the page that the address names.

import { h } from "./dom.js";
import { header } from "./header.js";
import { consumersPage } from "./pages/consumers.js";
import { jobPage } from "./pages/job.js";
import { queuePage } from "./pages/queue.js";
import { queuesPage } from "./pages/queues.js";
import { signInPage } from "./pages/sign-in.js";
import { workflowPage } from "./pages/workflow.js";
import { workflowsPage } from "./pages/workflows.js";
import { currentRoute } from "./route.js";
import { session } from "./session.js";

/** Each page, and the section of the header that it belongs to. @type {Map<string, [Page, string]>} */
const PAGES = new Map([
  ["workflows", [workflowsPage, "workflows"]],
  ["workflow", [workflowPage, "workflows"]],
  ["queues", [queuesPage, "queues"]],
  ["queue", [queuePage, "queues"]],
  ["job", [jobPage, "queues"]],
  ["consumers", [consumersPage, "consumers"]],
]);

let shown = new AbortController();

function show() {
  shown.abort();
  shown = new AbortController();
  const { name, query } = currentRoute();
  const [page, section] = PAGES.get(name) ?? [workflowsPage, "workflows"];
  const main = h("main");
  document.body.replaceChildren(header(section), main, ...document.querySelectorAll(".toast"));
  (session.refusal === undefined ? page : signInPage)(main, query, shown.signal);
  const subject = query.get("stream") ?? query.get("queue") ?? query.get("id") ?? section;
  document.title = `${subject} · Anabranch`;
}

addEventListener("hashchange", show);
session.onChange = show;
show();
