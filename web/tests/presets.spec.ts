import { readdirSync } from "node:fs";
import {
  button,
  expect,
  expectAccessible,
  expectNoSidewaysScroll,
  open,
  presetSlugs,
  region,
  settled,
  test,
} from "./fixtures";

const slugs = readdirSync("../presets", { withFileTypes: true })
  .filter((entry) => entry.isDirectory())
  .map((entry) => entry.name);

const picture = (page) =>
  page
    .locator("canvas.flow")
    .first()
    .evaluate((c) => c.toDataURL());

for (const slug of slugs) {
  test(`${slug} opens from its link with a trap and a cure that differ`, async ({ page }) => {
    await open(page, slug);
    await expect(page.locator(".presets [aria-current]")).toHaveAttribute("href", `#/${slug}`);
    await expect(region(page, "Side A")).toContainText("The trap");
    await expect(region(page, "Side B")).toContainText("The cure");
    await expect(page.getByRole("alert")).toHaveCount(0);
    await expect(page.locator(".slider input:disabled")).toHaveCount(0);
    await expect(region(page, "Load").locator("canvas")).toHaveCount(2);
    const [trap, cure] = await page.locator(".side .figures").allInnerTexts();
    expect(trap).not.toEqual(cure);

    await expectNoSidewaysScroll(page);
    await page.setViewportSize({ width: 360, height: 740 });
    await expect(() => expectNoSidewaysScroll(page)).toPass();
  });
}

test("the page opens on a preset that is already playing", async ({ page }) => {
  await page.emulateMedia({ reducedMotion: "no-preference" });
  await open(page);
  expect((await presetSlugs(page)).toSorted()).toEqual(slugs.toSorted());
  const before = await picture(page);
  await expect.poll(() => picture(page)).not.toEqual(before);

  await button(page, "Pause").click();
  const time = page.getByRole("slider", { name: "Time" });
  await time.fill("400");
  const scrubbed = await picture(page);
  await time.press("Home");
  await expect(page.locator(".clock b")).toHaveText(/^0\.0+ s$/);
  await time.fill("400");
  expect(await picture(page)).toEqual(scrubbed);
});

test("with reduced motion it opens on a still, and plays when asked", async ({ page }) => {
  await open(page);
  const time = page.getByRole("slider", { name: "Time" });
  const still = await time.inputValue();
  expect(Number(still)).toBeGreaterThan(0);
  await button(page, "Play").press("Enter");
  await expect(time).not.toHaveValue(still);
});

test("a preset opens at the same moment from a link and from another preset", async ({ page }) => {
  const time = page.getByRole("slider", { name: "Time" });
  await open(page, "littles-law");
  const direct = await time.inputValue();
  await open(page, "flash-crowd");
  await expect(time).not.toHaveValue(direct);
  await open(page, "littles-law");
  await expect(time).toHaveValue(direct);
});

test("a request is picked by pointer or keyboard and shows its exact reply", async ({ page }) => {
  await open(page);
  const inspector = region(page, "One request");
  const canvas = page.locator("canvas.flow").first();
  const { width } = await canvas.boundingBox();
  await canvas.click({ position: { x: width * 0.3, y: 80 } });
  await expect(inspector.locator(".journey")).toHaveCount(2);
  await button(page, "Close").click();

  await button(page, "Inspect a request").press("Enter");
  const first = inspector.locator("details").first();
  await expect(first.locator("summary")).toContainText(/Refused\s*by service/);
  await expect(first.locator(".reply")).toContainText(/HTTP 429[\s\S]*retry-after: \d/);
  await expect(first.locator(".reply")).toContainText("violated-policies");
  const story = await inspector.innerText();
  await button(page, "Next request").press("Enter");
  await expect(inspector).not.toHaveText(story, { useInnerText: true });
});

test("both themes are accessible", async ({ page }) => {
  await open(page, "capacity-moved");
  await button(page, "Inspect a request").click();
  await expectAccessible(page);
  const light = await picture(page);
  await button(page, "Use the dark theme").click();
  await expect.poll(() => picture(page)).not.toEqual(light);
  await expectAccessible(page);
});

test("an unknown preset is named, and the back button returns", async ({ page }) => {
  await open(page, "flash-crowd");
  await page.goto("#/no-such-thing");
  await expect(page.getByRole("alert")).toContainText("no preset named “no-such-thing”");
  await page.goBack();
  await settled(page);
  await expect(page.getByRole("alert")).toHaveCount(0);
});
