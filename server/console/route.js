// An address is `#/PAGE?QUERY`, so the server has one page to serve and every view can be shared.

let parsed = { hash: "", page: "", query: new URLSearchParams() };

function current() {
  const { hash } = location;
  if (hash === parsed.hash) return parsed;
  const [, page = "", query = ""] = /^#\/(\w*)\??(.*)/.exec(hash) ?? [];
  parsed = { hash, page, query: new URLSearchParams(query) };
  return parsed;
}

export const pageName = () => current().page;

/** A field of the present address, or "" if it has none. @param {string} name */
export const field = (name) => current().query.get(name) ?? "";

/** Stays in the present namespace, and leaves out empty fields. @param {Fields} fields */
export function toQuery(fields) {
  const all = Object.entries({ namespace: field("namespace"), ...fields });
  const given = all.filter(([, value]) => (value ?? "") !== "");
  const query = new URLSearchParams(given.map(([name, value]) => [name, String(value)]));
  return given.length > 0 ? `?${query}` : "";
}

/** @param {string} page @param {Fields} [fields] */
export function href(page, fields = {}) {
  return `#/${page}${toQuery(fields)}`;
}

/** The present address with some fields changed. @param {Fields} fields */
export function hrefWith(fields) {
  const { page, query } = current();
  return href(page, { ...Object.fromEntries(query), ...fields });
}

/** Changes fields of the address, and leaves no step for the Back button. @param {Fields} fields */
export function setFields(fields) {
  location.replace(hrefWith(fields));
}
