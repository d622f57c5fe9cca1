import { defineConfig } from "vitest/config";

// A debug build on a busy machine needs longer than the defaults allow.
export default defineConfig({ test: { testTimeout: 30_000, hookTimeout: 30_000 } });
