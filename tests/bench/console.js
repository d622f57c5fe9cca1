// Opens one run in the console, and prints how long it takes to show, to scroll and to search.

/* global document, location, requestAnimationFrame */

import { launchChromium } from "../node/browser/launch.js";

const [url, stream, lastWords] = process.argv.slice(2);
const FRAMES = 200;

const browser = await launchChromium();
try {
  const page = await browser.newPage({ viewport: { width: 1400, height: 900 } });
  // Nothing of the console is cached, but the browser's own start is not counted.
  await page.goto(`${url}/healthz`);

  /** The seconds on the page's clock at the first frame in which an element has some text. */
  const timeOf = async (selector, text) => {
    const hasIt = ([selector, text]) =>
      [...document.querySelectorAll(selector)].some((it) => it.textContent.includes(text)) &&
      performance.now() / 1000;
    return (await page.waitForFunction(hasIt, [selector, text], { timeout: 120_000 })).jsonValue();
  };
  const timeAfter = async (fields, selector, text) => {
    const start = await page.evaluate(
      (hash) => {
        location.hash = hash;
        return performance.now() / 1000;
      },
      `#/workflow?${new URLSearchParams({ stream, ...fields })}`,
    );
    return (await timeOf(selector, text)) - start;
  };

  await page.goto(`${url}/#/workflow?stream=${stream}`, { waitUntil: "commit" });
  const shown = await timeOf(".payload", lastWords);
  const read = await timeOf(".status", "Live");
  const frames = await page.evaluate(scroll, FRAMES);
  const frame = frames.sort((one, other) => one - other)[Math.floor(0.95 * frames.length)];
  const search = await timeAfter({ find: lastWords }, ".found", "1 found");
  const child = await timeAfter({ child: `/${stream}-3` }, ".source", `${stream}-3`);
  console.log(JSON.stringify({ shown, read, frame, search, child }));
} finally {
  await browser.close();
}

/** Scrolls the timeline down and the output up in every frame, and now and then jumps far. */
async function scroll(count) {
  const [timeline, output] = document.querySelectorAll(".list");
  const nextFrame = () => new Promise(requestAnimationFrame);
  const [frames, seen] = [[], new Set()];
  for (let last = await nextFrame(); frames.length < count;) {
    timeline.scrollTop += 60;
    const jumps = frames.length % 50 === 0;
    output.scrollTop -= jumps ? output.scrollHeight / 6 : 60;
    const now = await nextFrame();
    frames.push(now - last);
    last = now;
    // The console draws after this function in each frame, so a jump is judged in the next.
    if (jumps) continue;
    const { top, bottom } = output.querySelector(".rows").getBoundingClientRect();
    const box = output.getBoundingClientRect();
    if (top > box.top + 1 || bottom < box.bottom - 1)
      throw new Error("a part of the list is blank");
    seen.add(output.scrollTop);
  }
  if (seen.size < count / 2) throw new Error("the list did not scroll");
  return frames;
}
