// A chat that goes on after a reload. Its id is in the address, and that is all the state it has.

import { useChat } from "@ai-sdk/react";
import { generateId, getToolName, isToolUIPart } from "ai";
import { DurableChatTransport } from "anabranch/ai-sdk";
import { StrictMode, useState } from "react";
import { createRoot } from "react-dom/client";

const transport = new DurableChatTransport({ api: "/api/chat" });

function Conversation({ id }) {
  const chat = useChat({ id, transport, resume: true });
  const { stop } = transport.attach(chat);
  const isBusy = chat.status === "submitted" || chat.status === "streaming";
  return (
    <>
      {chat.messages.map((message) => (
        <article key={message.id} className={message.role}>
          <Parts message={message} />
        </article>
      ))}
      <form action={(form) => void chat.sendMessage({ text: form.get("question") })}>
        <input name="question" aria-label="Question" defaultValue={QUESTION} required />
        <button disabled={isBusy}>Ask</button>
        <button type="button" disabled={!isBusy} onClick={stop}>
          Stop
        </button>
      </form>
      <p role="status">{chat.error?.message ?? chat.status}</p>
    </>
  );
}

function Parts({ message }) {
  return message.parts.map((part, index) => {
    if (part.type === "text") return <p key={index}>{part.text}</p>;
    if (!isToolUIPart(part)) return null;
    return (
      <section key={index} title={getToolName(part)}>
        {part.output?.parts ? <Parts message={part.output} /> : JSON.stringify(part.output)}
      </section>
    );
  });
}

// Hiding the chat unmounts it, as going to another page of an application would.
function App() {
  const [isShown, setShown] = useState(true);
  return (
    <>
      <button onClick={() => setShown(!isShown)}>{isShown ? "Hide" : "Show"}</button>
      {isShown && <Conversation id={location.hash.slice(1)} />}
    </>
  );
}

const QUESTION =
  "Why does a river split into several channels on a flat plain, and why do they join again?";

if (!location.hash) history.replaceState(null, "", `#${generateId()}`);
createRoot(document.querySelector("main")).render(
  <StrictMode>
    <App />
  </StrictMode>,
);
