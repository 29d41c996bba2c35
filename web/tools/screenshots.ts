/** Writes every view, in both themes and at phone width, to screenshots/. */

import { button, open, presetSlugs, settled, test } from "../tests/fixtures";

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
        await page.locator(`.presets [href="#/${slug}"]`).click();
        await page.locator(`.presets [href="#/${slug}"][aria-current]`).waitFor();
        await settled(page);
        await page.screenshot({ path: `screenshots/${slug}-${look}.png`, fullPage: true });
      }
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
