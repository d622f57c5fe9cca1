// Asks a question, and shows the agents' words as they come. See docs/guide.md.

import { Client } from "anabranch";

const client = new Client("http://127.0.0.1:7420", { retryTimeMs: Infinity });
const [question, stop, status, notes, answer] = [
  "question",
  "stop",
  "status",
  "notes",
  "answer",
].map((id) => document.getElementById(id));
const showError = (error) => (status.textContent = error.message);

document.forms[0].onsubmit = (event) => {
  event.preventDefault();
  client
    .queue("questions")
    .enqueue(question.value)
    .then((job) => (location.hash = job.id), showError);
};

// The job's id is in the address, and that is all the state that the page has.
onhashchange = () => location.reload();
if (location.hash) show(client.job(location.hash.slice(1)).stream).catch(showError);

async function show(stream) {
  stop.onclick = () => stream.cancel({ cascade: true }).catch(showError);
  stop.disabled = false;
  status.textContent = "working";

  const paragraphs = new Map([[String(stream.name), answer]]);
  for await (const item of stream.follow()) {
    if (item.kind === "data") {
      paragraphs.get(item.stream).append(item.data);
    } else if (item.kind === "open") {
      const paragraph = Object.assign(document.createElement("p"), { title: item.name });
      paragraphs.set(item.target, notes.appendChild(paragraph));
    } else if (item.kind === "superseded") {
      // The agent died, and another is starting over.
      notes.replaceChildren();
      answer.replaceChildren();
    } else if (item.kind === "close" && item.depth === 0) {
      status.textContent = item.outcome.state;
      stop.disabled = true;
      break;
    }
  }
}
