// A small client of the JSON API, for tests.

const isQuery = (call) =>
  /^(get_|find_|list_|(read|read_journal|await_outcome|follow|feed|search|session|shards)$)/.test(call);

/** Gives the response to a call. A body that is not a plain object is sent as it is. */
export function send(url, call, fields, headers = {}) {
  if (isQuery(call)) return fetch(`${url}/v1/${call}?${new URLSearchParams(fields)}`, { headers });
  return fetch(`${url}/v1/${call}`, {
    method: "POST",
    headers: { "content-type": "application/json", ...headers },
    body: fields.constructor === Object ? JSON.stringify(fields) : fields,
  });
}

/** Gives the reply to a call that must succeed. */
export async function ask(...request) {
  const response = await send(...request);
  if (!response.ok) throw new Error(`${request[1]}: ${await response.text()}`);
  return response.json();
}

export const jsonLines = (text) => text.trimEnd().split("\n").map(JSON.parse);

/** Reads a body until it holds `text`, and gives all that it read. */
export async function readUntil(reader, text) {
  let read = "";
  while (!read.includes(text)) {
    const { value, done } = await reader.read();
    if (done) throw new Error(`no ${JSON.stringify(text)} in: ${read}`);
    read += Buffer.from(value);
  }
  return read;
}
