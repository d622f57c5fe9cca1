// The token. It is kept for this tab alone, and travels only in a header.

const KEY = "anabranch-token";

export const session = {
  /** Why the server wants another token, while it does. @type {string | undefined} */
  refusal: undefined,
  onChange() {},

  get token() {
    return sessionStorage.getItem(KEY);
  },

  /** @param {string | null} token */
  use(token) {
    if (token) sessionStorage.setItem(KEY, token);
    else sessionStorage.removeItem(KEY);
    this.refusal = undefined;
    this.onChange();
  },

  /** @param {string} reason */
  refuse(reason) {
    if (this.refusal !== undefined) return;
    this.refusal = this.token ? reason : "";
    sessionStorage.removeItem(KEY);
    this.onChange();
  },
};
