// Tells a model's tokens from whole messages, so that they can be joined into text.

/** Fields that say which text a token belongs to. Tokens that differ in one are not joined. */
const LABELS = ["type", "part", "role", "channel", "name", "node", "agent", "toolCallId"];
/** Once strings are known to be tokens, one that is this short is taken for a part of a word. */
const WORD_CHARACTERS = 24;
const STARTS_WITH_SPACE = /^\s/;
const ENDS_WITH_SPACE = /\s/;
const HAS_NO_SPACES = /[\p{Script=Han}\p{Script=Hiragana}\p{Script=Katakana}\p{Script=Thai}]/u;

/** The text of a value that says it is a token, in the forms of the common model APIs. @param {any} value */
function declaredToken(value) {
  if (typeof value !== "object" || value === null) return undefined;
  if (value.type === "messages") return graphToken(value.data);
  const delta = value.delta ?? value.choices?.[0]?.delta;
  const text =
    value.token ??
    value.textDelta ??
    value.inputTextDelta ??
    delta?.text ??
    delta?.content ??
    delta?.thinking ??
    delta?.partial_json ??
    delta;
  return typeof text === "string" ? text : undefined;
}

/** LangGraph's content is text, or blocks of it. @param {any} message @returns {string | undefined} */
function graphToken(message) {
  const content = message?.tool_call_chunks ? undefined : message?.content;
  if (typeof content === "string") return content;
  const isText = Array.isArray(content) && content.every((it) => typeof it?.text === "string");
  return isText ? content.map((it) => it.text).join("") : undefined;
}

/** The words of a data record's value, if it is no more than words. @param {any} value */
export function wordsOf(value) {
  if (typeof value === "string") return value;
  const declared = declaredToken(value);
  if (declared !== undefined) return declared;
  const text = value?.text ?? value?.content;
  if (typeof text !== "string") return undefined;
  // A value with more to say is shown as the JSON that it is.
  for (const field in value) {
    if (field !== "text" && field !== "content" && !LABELS.includes(field)) return undefined;
  }
  return text;
}

/**
 * Whether `value` carries on the text of `previous`. Both have words. A string may be a token or a
 * whole message, and is joined only if the two would read as one text.
 * @param {any} previous @param {any} value @param {boolean} isInText whether `previous` carried on another
 */
export function carriesOn(previous, value, isInText) {
  if (typeof previous !== typeof value) return false;
  if (typeof value === "object") {
    for (const label of LABELS) if (previous[label] !== value[label]) return false;
    if (declaredToken(value) !== undefined) return declaredToken(previous) !== undefined;
  }
  const [before, after] = [wordsOf(previous) ?? "", wordsOf(value) ?? ""];
  if (ENDS_WITH_SPACE.test(before.slice(-1)) || STARTS_WITH_SPACE.test(after)) return true;
  if (after.length > WORD_CHARACTERS) return false;
  return isInText || (after.length <= 4 && HAS_NO_SPACES.test(after));
}

/** What a token says of the text that it belongs to, such as its `part`. @param {any} value */
export function labelOf(value) {
  if (typeof value !== "object") return "";
  return LABELS.map((label) => value[label])
    .filter((label) => typeof label === "string")
    .join(" ");
}
