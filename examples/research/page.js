// Asks a question, and shows the agents' words as they come. See docs/guide.md.

import { applySuperseded, Client } from "anabranch";

const [question, ask, approve, stop, status, parts] = [
  "question",
  "ask",
  "approve",
  "stop",
  "status",
  "parts",
].map((id) => document.getElementById(id));
const showError = (error) => (status.textContent = error.message);
const client = new Client("http://127.0.0.1:7420", {
  retryTimeMs: Infinity,
  onRetry: () => ask.disabled && showStatus("Cannot reach the server. Trying again…"),
});

document.forms[0].onsubmit = (event) => {
  event.preventDefault();
  // A second click would ask, and pay, twice.
  ask.disabled = true;
  client
    .queue("questions")
    .enqueue(question.value)
    .then((job) => (location.hash = job.id))
    .catch((error) => {
      ask.disabled = false;
      showError(error);
    });
};

// The job's id is in the address, and that is all the state that the page has.
onhashchange = () => location.reload();
if (location.hash) show(client.job(location.hash.slice(1))).catch(showError);

async function show(job) {
  approve.onclick = () => job.signal("approval", true).catch(showError);
  stop.onclick = () => job.cancel().catch(showError);
  stop.disabled = false;
  showStatus("working");

  let tokens = [];
  for await (const item of job.stream.follow()) {
    if (item.kind === "data") {
      tokens.push(item);
      showToken(item);
    } else if (item.kind === "superseded") {
      // A step was cut off, and is starting over.
      tokens = applySuperseded(tokens, item);
      for (const paragraph of parts.children) paragraph.replaceChildren();
      tokens.forEach(showToken);
    } else if (item.kind === "event" && item.event === "progress") {
      showStatus(item.data);
    } else if (item.kind === "close" && item.depth === 0) {
      showStatus(item.outcome.state);
      stop.disabled = true;
    }
  }
}

function showToken({ data: { part, token } }) {
  const paragraph =
    [...parts.children].find(({ title }) => title === part) ??
    parts.appendChild(Object.assign(document.createElement("p"), { title: part }));
  paragraph.append(token);
}

function showStatus(text) {
  status.textContent = text;
  approve.disabled = text !== "waiting for approval";
}
