// Starts the machine's own Chromium, headless. The benchmarks use this too.

import { execSync } from "node:child_process";
import { chromium } from "playwright-core";

const FIND = "command -v chromium || command -v chromium-browser || command -v google-chrome";

export function launchChromium() {
  const executablePath = process.env.CHROMIUM || String(execSync(FIND)).trim();
  return chromium.launch({ executablePath });
}
