/** Writes every view, in both themes and at phone width, to screenshots/. WEIR_LOG names a log. */

import { button, editor, makeMine, open, presetSlugs, test, write } from "../tests/fixtures";
import { accessLog } from "../tests/samples";

const looks = {
  light: { colorScheme: "light", viewport: { width: 1440, height: 900 } },
  dark: { colorScheme: "dark", viewport: { width: 1440, height: 900 } },
  phone: { colorScheme: "light", viewport: { width: 390, height: 844 } },
} as const;

for (const [look, options] of Object.entries(looks)) {
  test.describe(look, () => {
    test.use({ ...options, contextOptions: { reducedMotion: "reduce" } });

    test("presets", async ({ page }) => {
      await open(page);
      for (const slug of await presetSlugs(page)) {
        await open(page, slug);
        await page.screenshot({ path: `screenshots/${slug}-${look}.png`, fullPage: true });
      }
    });

    test("your service", async ({ page }) => {
      await open(page);
      await button(page, "Sweep").click();
      await page.locator(".curve circle").first().waitFor();
      await page.evaluate(() => scrollTo(0, 0));
      await page.screenshot({ path: `screenshots/service-${look}.png`, fullPage: true });
    });

    test("inspector and errors", async ({ page }) => {
      await makeMine(page, "limit-per-replica");
      await write(page, "limits:\n  - name: a\n    token_bucket: { rate: soon, brust: 1 }\n    ");
      await button(page, "Inspect a request").click();
      await editor(page).press("Control+Space");
      await page.locator(".cm-completionLabel").first().waitFor();
      await page.screenshot({ path: `screenshots/errors-${look}.png` });
      await page.evaluate(() => scrollTo(0, 0));
      await page.screenshot({ path: `screenshots/inspector-${look}.png`, fullPage: true });
    });

    test("menus and the manual", async ({ page }) => {
      await makeMine(page, "retry-storm");
      await button(page, "Export").click();
      await page.screenshot({ path: `screenshots/export-${look}.png` });
      await page.goto("manual/scenarios.html");
      await page.screenshot({ path: `screenshots/manual-${look}.png` });
    });

    test("replay", async ({ page }) => {
      await page.goto("#/replay");
      await page.getByText("Drop an access log").waitFor();
      await page.screenshot({ path: `screenshots/drop-${look}.png` });
      const sample = { name: "access.log", mimeType: "text/plain", buffer: Buffer.from(accessLog) };
      await page.locator("[type=file]").setInputFiles(process.env.WEIR_LOG ?? sample);
      await page.locator(".plot canvas").waitFor();
      await page.screenshot({ path: `screenshots/replay-${look}.png`, fullPage: true });
    });

    test("requests", async ({ page }) => {
      await page.emulateMedia({ reducedMotion: "no-preference" });
      await page.goto("#/try");
      await button(page, "Start the stream").click();
      await page.waitForTimeout(6000);
      await page.screenshot({ path: `screenshots/try-${look}.png`, fullPage: true });
    });
  });
}

test.describe("readme", () => {
  test.use({
    viewport: { width: 1440, height: 1200 },
    deviceScaleFactor: 1.5,
    contextOptions: { reducedMotion: "reduce" },
  });

  test("the picture in docs/", async ({ page }) => {
    await open(page);
    await page.screenshot({ path: "screenshots/playground.png" });
  });
});
