// The types that all of the console's files share.

/** Loads what it needs until the signal is aborted, and gives the function that draws it. */
type Page = (signal: AbortSignal) => () => Child;

/** Something that is being loaded. It has neither field until the first answer has come. */
interface Resource<T> {
  readonly value?: T;
  readonly error?: import("./data/api.js").ApiError;
}

/** The fields of an address or of a call. Empty ones are left out. */
type Fields = Record<string, string | number | boolean | null | undefined>;

/** An attribute's value, a handler or a DOM node. Which it is follows from a tag or a name. */
// eslint-disable-next-line @typescript-eslint/no-explicit-any
type DomValue = any;

type Properties = Record<string, DomValue>;

/** The description of an element or of a text, which is good for one redraw. */
interface View {
  tag: string;
  properties: Properties;
  key: unknown;
  children: View[];
  node?: DomValue;
}

type Child = View | string | false | undefined | Child[];
