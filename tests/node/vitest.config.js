import { fileURLToPath } from "node:url";
import { defaultExclude, defineConfig } from "vitest/config";

const sdk = fileURLToPath(new URL("../../client/typescript/src/index.ts", import.meta.url));

export default defineConfig({
  resolve: { alias: { anabranch: sdk } },
  test: {
    globalSetup: "workers/compile-sdk.js",
    // Those tests have a configuration of their own.
    exclude: [...defaultExclude, "ai-sdk/**"],
    // A debug build on a busy machine needs longer than the defaults allow.
    testTimeout: 30_000,
    hookTimeout: 30_000,
    expect: { poll: { timeout: 20_000 } },
  },
});
