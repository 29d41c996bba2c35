/** Prints the figures in docs/playground.md. Run it on a quiet machine. */

import {
  button,
  figure,
  makeMine,
  open,
  presetSlugs,
  settled,
  test,
  write,
} from "../tests/fixtures";
import { firstResultSize } from "../tests/size";
import { cpuTime, exposeMemory, keystroke, megabytes, show, timed } from "./clocks";
import { groups, limits, writeLog } from "./inputs";

test.setTimeout(600_000);

async function openStill(page) {
  await page.emulateMedia({ reducedMotion: "reduce" });
  await open(page);
}

test("size", async ({ page }) => {
  console.log(`first result: ${((await firstResultSize(page)) / 1000).toFixed(0)} kB gzipped`);
});

test("a sweep of each preset", async ({ page }) => {
  await openStill(page);
  for (const slug of await presetSlugs(page)) {
    await open(page, slug);
    const before = await cpuTime(page);
    const wall = await button(page, "Sweep").evaluate(async (sweep: HTMLElement) => {
      const started = performance.now();
      sweep.click();
      while (!document.querySelector(".curve circle")) await new Promise(requestAnimationFrame);
      return performance.now() - started;
    });
    console.log(`${slug}, swept: ${show({ wall, cpu: (await cpuTime(page)) - before })}`);
  }
});

test("edit to result", async ({ page }) => {
  await open(page);
  for (const slug of await presetSlugs(page)) {
    await makeMine(page, slug);
    console.log(`${slug}: ${show(await keystroke(page, "Scenario"))}`);
  }
});

const loads = {
  "one budget": { per: "", rate: "30000/s" },
  "10,000 budgets": { per: "per: [ip],", rate: "3/s" },
};

for (const [name, { per, rate }] of Object.entries(loads)) {
  test(`attempts a second, ${name}`, async ({ page, context }) => {
    await exposeMemory(context);
    await openStill(page);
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

for (const size of [10, 100]) {
  test(`a ${size} MB log`, async ({ page, context }) => {
    const path = await writeLog(size);
    await exposeMemory(context);
    await page.goto("#/replay");
    await write(page, limits(1));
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
    const again = await keystroke(page, "Policy");
    const lines = await figure(page, "Report", "Requests").innerText();
    const longest = await page.evaluate(() => window.longest);
    console.log(
      `${size} MB, ${lines} lines: ${show(first)}, ${show(again)} after an edit, ` +
        `longest frame ${longest.toFixed(0)} ms, ${await megabytes(page)} MB`,
    );
  });
}

for (const count of [100, 1000]) {
  test(`${count} limits, rehearsed`, async ({ page }) => {
    await openStill(page);
    await write(page, groups(1), "Scenario");
    await write(page, limits(count), "Policy A");
    await settled(page);
    console.log(`${count} limits, rehearsed: ${show(await keystroke(page, "Policy A"))}`);
  });

  test(`${count} limits, replayed`, async ({ page }) => {
    const path = await writeLog(0.1);
    await page.goto("#/replay");
    await write(page, limits(count));
    await timed(page, () => page.locator("[type=file]").setInputFiles(path));
    console.log(`${count} limits, replayed: ${show(await keystroke(page, "Policy"))}`);
  });

  test(`${count} limits, tried`, async ({ page }) => {
    await page.goto("#/try");
    await write(page, limits(count));
    await button(page, "Start the stream").click();
    // The charts of the budgets hold twenty seconds.
    await page.waitForTimeout(20_000);
    const [started, before] = [performance.now(), await cpuTime(page)];
    await page.waitForTimeout(5000);
    const share = ((await cpuTime(page)) - before) / (performance.now() - started);
    console.log(`${count} limits, tried: ${(100 * share).toFixed(0)}% of a core`);
  });
}

for (const count of [10, 100]) {
  test(`${count} groups`, async ({ page }) => {
    await openStill(page);
    await write(page, groups(count), "Scenario");
    await settled(page);
    console.log(`${count} groups and faults: ${show(await keystroke(page, "Scenario"))}`);
  });
}
