/** Prints the figures in docs/playground.md. Run it on a quiet machine. */

import { once } from "node:events";
import { createWriteStream } from "node:fs";
import { figure, open, presetSlugs, test, write } from "../tests/fixtures";
import { siteSize } from "../tests/size";

const ROUNDS = 5;
const median = (values: number[]) => values.toSorted((a, b) => a - b)[values.length >> 1];
const show = ({ wall, cpu }) => `${wall.toFixed(0)} ms (${cpu.toFixed(0)} of CPU)`;

test.setTimeout(600_000);

/** Milliseconds of CPU that the page's threads have used, workers included. */
async function cpuTime(page) {
  const session = await page.context().browser().newBrowserCDPSession();
  const { processInfo } = await session.send("SystemInfo.getProcessInfo");
  await session.detach();
  const renderers = processInfo.filter(({ type }) => type === "renderer");
  return renderers.reduce((sum, { cpuTime }) => sum + cpuTime * 1000, 0);
}

/** Milliseconds from the edit that `act` makes to the first frame after every run has finished. */
async function timed(page, act) {
  await page.evaluate(() => {
    let started = 0;
    for (const type of ["beforeinput", "input"]) {
      addEventListener(type, () => (started ||= performance.now()), { capture: true, once: true });
    }
    window.elapsed = new Promise((resolve) => {
      let hasRun = false;
      const observer = new MutationObserver(() => {
        const isBusy = document.querySelector("[aria-busy=true]") !== null;
        hasRun ||= isBusy;
        if (isBusy || !hasRun) return;
        observer.disconnect();
        requestAnimationFrame(() => setTimeout(() => resolve(performance.now() - started)));
      });
      observer.observe(document.body, { subtree: true, attributeFilter: ["aria-busy"] });
    });
  });
  const before = await cpuTime(page);
  await act();
  const wall = await page.evaluate(() => window.elapsed);
  return { wall, cpu: (await cpuTime(page)) - before };
}

/** Lets `memoryOf` see the workers' Wasm memory. */
function exposeMemory(context) {
  const hook = `WebAssembly.Instance = new Proxy(WebAssembly.Instance, {
    construct: (Instance, parts) => (self.instance = new Instance(...parts)) });`;
  return context.route("**/worker-*.js", async (route) => {
    const response = await route.fetch();
    await route.fulfill({ response, body: hook + (await response.text()) });
  });
}

async function megabytes(page) {
  const sizes = page.workers().map((worker) => {
    return worker.evaluate(() => self.instance.exports.memory.buffer.byteLength);
  });
  return (Math.max(...(await Promise.all<number>(sizes))) / 1e6).toFixed(1);
}

test("size", () => console.log(`site: ${(siteSize() / 1000).toFixed(0)} kB gzipped`));

test("edit to result", async ({ page }) => {
  await open(page);
  for (const slug of await presetSlugs(page)) {
    await open(page, slug);
    await page.getByRole("textbox", { name: "Scenario" }).press("ControlOrMeta+End");
    const times = [];
    for (let round = 0; round < ROUNDS; round++) {
      times.push(await timed(page, () => page.keyboard.insertText("#")));
    }
    const [wall, cpu] = ["wall", "cpu"].map((clock) => median(times.map((time) => time[clock])));
    console.log(`${slug}: ${show({ wall, cpu })}`);
  }
});

const loads = {
  "one budget": { per: "", rate: "30000/s" },
  "10,000 budgets": { per: "per: [ip],", rate: "3/s" },
};

for (const [name, { per, rate }] of Object.entries(loads)) {
  test(`attempts a second, ${name}`, async ({ page, context }) => {
    await exposeMemory(context);
    await page.emulateMedia({ reducedMotion: "reduce" });
    await open(page, "littles-law");
    // With the picture still and its policy broken, side B does not compete for a core.
    await write(page, "", "Policy B");
    await write(page, `limits: [{ name: a, ${per} token_bucket: { rate: ${rate} } }]`, "Policy A");
    for (const seconds of [4, 40]) {
      const scenario = `{ duration: ${seconds}s, upstream: { service: 10ms }, callers: [{ name: a,
        count: 10000, arrivals: { poisson: 60000/s }, retry: { attempts: 3, backoff: 100ms } }] }`;
      await page.locator(".side[aria-busy=true]").waitFor({ state: "detached" });
      const elapsed = await timed(page, () => write(page, scenario, "Scenario"));
      const summary = await page.getByText("Callers sent").first().innerText();
      const attempts = Number(/[\d,]+/.exec(summary)[0].replaceAll(",", ""));
      const [wall, cpu] = [elapsed.wall, elapsed.cpu].map((ms) =>
        (attempts / ms / 1000).toFixed(2),
      );
      const speed = `${wall} M/s (${cpu} for each second of CPU)`;
      console.log(`${name}, ${attempts} attempts: ${speed}, ${await megabytes(page)} MB`);
    }
  });
}

test("a 100 MB log", async ({ page, context }) => {
  const path = test.info().outputPath("large.log");
  const file = createWriteStream(path);
  for (let line = 0, size = 0; size < 100e6; line++) {
    const time = new Date(line * 100).toISOString().slice(11, 19);
    const caller = (line * 7919) % (line % 3 ? 20_000 : 10);
    const text = `10.0.${caller >> 8}.${caller & 255} - - [01/Mar/2026:${time} +0000] "GET /items/${line} HTTP/1.1" 200 5120 "https://shop.example/" "Mozilla/5.0 (X11; Linux x86_64)"\n`;
    size += text.length;
    if (!file.write(text)) await once(file, "drain");
  }
  await once(file.end(), "close");

  await exposeMemory(context);
  await page.goto("#/replay");
  const policy = (limit) =>
    `limits: [{ name: a, per: [ip], fixed_window: { limit: ${limit}, window: 1m } }]`;
  await write(page, policy(10));
  await page.evaluate(() => {
    window.longest = 0;
    let before = performance.now();
    requestAnimationFrame(function frame(now) {
      window.longest = Math.max(window.longest, now - before);
      before = now;
      requestAnimationFrame(frame);
    });
  });
  const first = await timed(page, () => page.locator("[type=file]").setInputFiles(path));
  const again = await timed(page, () => write(page, policy(20)));
  const lines = await figure(page, "Report", "Requests").innerText();
  const longest = await page.evaluate(() => window.longest);
  console.log(
    `${lines} lines: ${show(first)}, ${show(again)} after an edit, ` +
      `longest frame ${longest.toFixed(0)} ms, ${await megabytes(page)} MB`,
  );
});
