import { readUIMessageStream, type UIMessage, type UIMessageChunk } from "ai";

/** Gives the message that the AI SDK makes of these chunks, the first of which is a `start`. */
export async function assemble<Message extends UIMessage>(
  chunks: UIMessageChunk[],
): Promise<Message> {
  const stream = new ReadableStream<UIMessageChunk>({
    start(out) {
      chunks.forEach((chunk) => out.enqueue(chunk));
      out.close();
    },
  });
  let last: Message | undefined;
  for await (const message of readUIMessageStream<Message>({ stream, terminateOnError: true })) {
    last = message;
  }
  return last as Message;
}
