// Shows the page that the address names.

import { overlays, withdrawQuestion } from "./actions/act.js";
import { access, watchAccess } from "./data/access.js";
import { watchHealth } from "./data/health.js";
import { session } from "./data/session.js";
import { clusterPage } from "./pages/cluster.js";
import { consumersPage } from "./pages/consumers.js";
import { feedPage } from "./pages/feed.js";
import { jobPage } from "./pages/job.js";
import { queuePage } from "./pages/queue.js";
import { queuesPage } from "./pages/queues.js";
import { runPage } from "./pages/run.js";
import { runsPage } from "./pages/runs.js";
import { schedulesPage } from "./pages/schedules.js";
import { signIn } from "./pages/sign-in.js";
import { streamsPage } from "./pages/streams.js";
import { field, href, pageName } from "./route.js";
import { header, sections } from "./shell/header.js";
import { h, mount, redraw } from "./ui/dom.js";
import { jobOf } from "./ui/format.js";
import { emptyState, loaded } from "./ui/widgets.js";

/** Each page, and the section of the header that it belongs to. @type {Map<string, [Page, string]>} */
const PAGES = new Map([
  ["runs", [runsPage, "runs"]],
  ["workflow", [runPage, "runs"]],
  ["workflows", [streamsPage, "runs"]],
  ["queues", [queuesPage, "queues"]],
  ["queue", [queuePage, "queues"]],
  ["job", [jobPage, "queues"]],
  ["schedules", [schedulesPage, "schedules"]],
  ["feed", [feedPage, "feed"]],
  ["consumers", [consumersPage, "consumers"]],
  ["cluster", [clusterPage, "cluster"]],
]);
/** A change in one of these fields opens a page anew. Any other leaves it as it is, and redraws it. */
const SUBJECT_FIELDS = ["namespace", "stream", "queue", "id", "max_depth", "max_open"];
/** The pages that fill the window, and scroll within themselves. */
const FULL_PAGES = new Set(["workflow", "feed"]);

/** @type {{ key?: string, over: AbortController, grant: Resource<Grant> }} */
let visit = { over: new AbortController(), grant: {} };
/** @type {{ key?: string, over: AbortController, view?: () => Child }} */
let page = { over: new AbortController() };

function view() {
  const isSignedOut = session.refusal !== undefined;
  const visitKey = JSON.stringify([field("namespace"), session.token, isSignedOut]);
  if (visit.key !== visitKey) {
    visit.over.abort();
    const over = new AbortController();
    visit = { key: visitKey, over, grant: isSignedOut ? {} : watchAccess(over.signal) };
  }
  const isAdmitted = visit.grant.value !== undefined;
  const [open, section = ""] = PAGES.get(pageName()) ?? [];
  const pageKey = JSON.stringify([visitKey, isAdmitted, pageName(), SUBJECT_FIELDS.map(field)]);
  if (page.key !== pageKey) {
    page.over.abort();
    withdrawQuestion();
    const over = new AbortController();
    page = { key: pageKey, over, view: isAdmitted ? (open ?? homePage)(over.signal) : undefined };
    const subject = field("stream") || field("queue") || field("id") || section;
    document.title = subject ? `${subject} · Anabranch` : "Anabranch";
  }
  const content = isSignedOut ? signIn() : loaded(visit.grant, () => page.view?.());
  const classes = FULL_PAGES.has(pageName()) ? "page full" : "page";
  return [
    header(section, isAdmitted),
    h("main", { tabindex: -1 }, h("div", { key: pageKey, class: classes }, content)),
    overlays(),
  ];
}

/** Goes on to the first thing that the token covers. @type {Page} */
function homePage() {
  const { workflows, queues } = access();
  const [first] = sections()[0] ?? [];
  const job = workflows.length === 1 && queues.length === 0 && jobOf(workflows[0]);
  if (job && first) location.replace(href("job", { id: job }));
  else if (first === "queues" && queues.length === 1)
    location.replace(href("queue", { queue: queues[0] }));
  else if (first) location.replace(href(first));
  return () => !first && emptyState("Nothing to show", "This token has no right to read anything.");
}

addEventListener("hashchange", redraw);
session.onChange = redraw;
watchHealth(new AbortController().signal);
mount(view);
