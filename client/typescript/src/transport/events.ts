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
    let start = 0;
    for (let end; (end = chunk.indexOf("\n", start)) >= 0; start = end + 1) {
      const line = this.#partialLine + chunk.slice(start, end);
      const fields = this.#fields;
      this.#partialLine = "";
      if (line === "") {
        if (fields.data || fields.id) events.push(fields);
        this.#fields = { event: "", id: "", data: "" };
      } else if (line.startsWith("id: ")) fields.id = line.slice("id: ".length);
      else if (line.startsWith("data: ")) fields.data = line.slice("data: ".length);
      else if (line.startsWith("event: ")) fields.event = line.slice("event: ".length);
    }
    this.#partialLine += chunk.slice(start);
    return events;
  }
}
