/** Playwright drives only its own build of Firefox, so this goes through WebDriver BiDi. */

import { launch } from "puppeteer-core";
import { expect, test } from "./fixtures";
import { tool } from "./programs";

test("the main path works in Firefox", async ({ site }) => {
  const browser = await launch({ browser: "firefox", executablePath: tool("bin/firefox") });
  try {
    const page = await browser.newPage();
    const errors: unknown[] = [];
    page.on("pageerror", (error) => errors.push(error));
    const text = (selector: string) => page.$eval(selector, (it) => it.textContent).catch(() => "");
    const shows = (selector: string, wanted: string) =>
      expect.poll(() => text(selector)).toContain(wanted);
    const click = (label: string) =>
      page
        .locator(`::-p-xpath(//*[self::button or self::a][normalize-space()="${label}"])`)
        .click();
    await page.setViewport({ width: 1440, height: 900 });
    await page.goto(site);
    await shows(".side", "Concurrency and token bucket");

    await page.locator("::-p-xpath(//label[contains(., 'Pool')]//input)").fill("30");
    await shows("[aria-label=Scenario]", "pool: 30");
    await click("Sweep");
    await shows(".finding", "The knee is at 31");
    await click("Use 31");
    await shows("[aria-label='Policy A']", "limit: 31");

    await page.focus("[aria-label='Policy B']");
    await page.keyboard.type("name: typed\n");
    await click("Share");
    const link = await (await page.waitForSelector("#share input")).evaluate((it) => it.value);
    await page.reload();
    await shows("[aria-label='Policy B']", "name: typed");
    await page.click("[aria-label=Undo]");
    await expect.poll(() => text("[aria-label='Policy B']")).not.toContain("name: typed");
    await page.evaluate((hash) => (location.hash = hash), new URL(link).hash);
    await shows("[aria-label='Policy B']", "name: typed");

    await click("Try requests");
    await click("Send 10 at once");
    await shows("[aria-label=Verdicts]", "5 admitted, 5 refused");
    expect(errors).toEqual([]);
  } finally {
    await browser.close();
  }
});
