// For all the JavaScript and TypeScript of the repository. Paths are from its root.

import js from "@eslint/js";
import globals from "globals";
import typescript from "typescript-eslint";

const inBrowser = ["server/console/**", "examples/**", "tests/node/browser/**"];

export default [
  { ignores: ["client/typescript/dist"] },
  js.configs.recommended,
  ...typescript.configs.strict.map((config) => ({ ...config, files: ["**/*.ts"] })),
  // Entries are told apart from plain values by their class, even one with no fields.
  { files: ["**/entries.ts"], rules: { "@typescript-eslint/no-extraneous-class": "off" } },
  { files: ["tests/**"], languageOptions: { globals: globals.node } },
  { files: inBrowser, languageOptions: { globals: globals.browser } },
];
