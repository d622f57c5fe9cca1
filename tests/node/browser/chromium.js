// Headless Chromium, with a fresh page for each test.

import { afterAll, beforeAll, expect, onTestFinished } from "vitest";
import { launchChromium } from "./launch.js";

/** Gives a function that opens a page. An uncaught error or a policy violation fails its test. */
export function useBrowser() {
  let browser;
  beforeAll(async () => {
    browser = await launchChromium();
  }, 60_000);
  afterAll(() => browser.close());

  return async (url, options) => {
    // A context of its own lets a test open further tabs beside the page.
    const context = await browser.newContext(options);
    const page = await context.newPage();
    const faults = [];
    page.setDefaultTimeout(20_000);
    page.on("pageerror", (error) => faults.push(error.stack));
    page.on(
      "console",
      (line) => /Content Security|Trusted/.test(line.text()) && faults.push(line.text()),
    );
    onTestFinished(async () => {
      await context.close();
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
