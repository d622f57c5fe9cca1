// Headless Chromium, with a fresh page for each test.

import { execSync } from "node:child_process";
import { chromium } from "playwright-core";
import { afterAll, beforeAll, expect, onTestFinished } from "vitest";

const FIND = "command -v chromium || command -v chromium-browser || command -v google-chrome";

/** Gives a function that opens a page. An uncaught error or a policy violation fails its test. */
export function useBrowser() {
  let browser;
  beforeAll(async () => {
    const executablePath = process.env.CHROMIUM || String(execSync(FIND)).trim();
    browser = await chromium.launch({ executablePath });
  }, 60_000);
  afterAll(() => browser.close());

  return async (url, options) => {
    const page = await browser.newPage(options);
    const faults = [];
    page.setDefaultTimeout(20_000);
    page.on("pageerror", (error) => faults.push(error.stack));
    page.on(
      "console",
      (line) => /Content Security|Trusted/.test(line.text()) && faults.push(line.text()),
    );
    onTestFinished(async () => {
      await page.close();
      expect(faults).toEqual([]);
    });
    await page.goto(url);
    return page;
  };
}

/** Polls the text of all that a selector matches, with its white space evened out. */
export function textsOf(page, selector) {
  const texts = () => page.locator(selector).allInnerTexts();
  return expect.poll(async () => (await texts()).map((text) => text.replace(/\s+/g, " ").trim()));
}

export const press = (page, name) => page.getByRole("button", { name, exact: true }).click();
