// The adapter's tests run once for each version of the AI SDK. AI_SDK names the folder that has it.

import { defineConfig } from "vitest/config";
import { repository } from "../programs.js";
import shared from "../vitest.config.js";
import { versionFolder } from "./install.js";

const ofVersion = {
  name: "the AI SDK's version",
  enforce: "pre",
  resolveId(name) {
    if (!/^(ai|ai\/test|@ai-sdk\/react|zod)$/.test(name)) return null;
    return this.resolve(name, `${versionFolder}/package.json`);
  },
};

export default defineConfig({
  root: repository("tests/node"),
  plugins: [ofVersion],
  resolve: {
    alias: {
      "anabranch/ai-sdk": repository("client/typescript/src/ai-sdk/index.ts"),
      ...shared.resolve.alias,
    },
  },
  test: {
    ...shared.test,
    globalSetup: "ai-sdk/install.js",
    include: ["ai-sdk/*.test.js"],
    exclude: [],
    // These tests mostly wait, for a lease to run out or for the stand-in model to speak.
    maxWorkers: 2,
  },
});
