// The server's time. Records carry that, so ages must not be counted on a browser's clock that is off.

/** The `Date` header has whole seconds and comes late, so a smaller difference means nothing. */
const TOLERANCE_MS = 3000;
const SAMPLES = 8;

/** How far ahead of this browser the server's latest answers were. @type {number[]} */
const leads = [];
let lead = 0;

export const now = () => Date.now() + lead;

/** @param {string | null} header */
export function noteServerDate(header) {
  if (!header) return;
  if (leads.push(Date.parse(header) - Date.now()) > SAMPLES) leads.shift();
  // An answer can only seem older than it is, so the greatest lead is the truest.
  const best = Math.max(...leads);
  if (Math.abs(best) < TOLERANCE_MS) lead = 0;
  else if (Math.abs(best - lead) > TOLERANCE_MS) lead = best;
}
