export interface ServerEvent {
  /** Empty for an item. */
  event: string;
  id: string;
  /** Empty for an event that only moves the position. */
  data: string;
}

/** Reads server-sent events as this server writes them. One that is cut short is never given. */
export class EventParser {
  #partialLine = "";
  #fields: ServerEvent = { event: "", id: "", data: "" };

  push(chunk: string): ServerEvent[] {
    const events: ServerEvent[] = [];
    const lines = chunk.split("\n");
    lines[0] = this.#partialLine + lines[0];
    this.#partialLine = lines.pop() ?? "";
    for (const line of lines) {
      const name = line.slice(0, line.indexOf(": "));
      if (name === "event" || name === "id" || name === "data") {
        this.#fields[name] = line.slice(name.length + 2);
      } else if (line === "") {
        if (this.#fields.data || this.#fields.id) events.push(this.#fields);
        this.#fields = { event: "", id: "", data: "" };
      }
    }
    return events;
  }
}
