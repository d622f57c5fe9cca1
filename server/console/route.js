// An address is `#/PAGE?QUERY`, so the server has one page to serve and every view can be shared.

/** @typedef {Record<string, string | number | boolean | null | undefined>} Fields */

export function currentRoute() {
  const [, name = "", query = ""] = /^#\/(\w*)\??(.*)/.exec(location.hash) ?? [];
  return { name, query: new URLSearchParams(query) };
}

/** Stays in the present namespace, and leaves out empty fields. @param {Fields} fields */
export function toQuery(fields) {
  const all = Object.entries({ namespace: currentRoute().query.get("namespace"), ...fields });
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
  const { name, query } = currentRoute();
  return href(name, { ...Object.fromEntries(query), ...fields });
}
