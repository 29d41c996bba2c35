import { readdirSync } from "node:fs";
import {
  button,
  editor,
  expect,
  expectAccessible,
  expectNoSidewaysScroll,
  expectWholeWords,
  figure,
  open,
  presetSlugs,
  region,
  settled,
  test,
  write,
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
    await expect(region(page, "Sliders").getByRole("slider").nth(1)).toBeVisible();
    await expect(region(page, "Load").locator("canvas")).toHaveCount(2);
    const [trap, cure] = await page.locator(".side .figures").allInnerTexts();
    expect(trap).not.toEqual(cure);

    await page.setViewportSize({ width: 1280, height: 800 });
    await expect(() => expectWholeWords(page)).toPass();
    await expectNoSidewaysScroll(page);
    await page.setViewportSize({ width: 360, height: 740 });
    await expect(() => expectNoSidewaysScroll(page)).toPass();
  });
}

test("the page opens on your service, already playing", async ({ page }) => {
  await page.emulateMedia({ reducedMotion: "no-preference" });
  await page.goto("");
  await settled(page);
  await expect(page.getByRole("heading", { level: 1 })).toHaveText("Your service");
  await expect(page.getByRole("alert")).toHaveCount(0);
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
  await open(page, "retry-storm");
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

test("Little's law shows why its cure is better", async ({ page }) => {
  await open(page, "littles-law");
  const of = async (side, label) => Number.parseFloat(await figure(page, side, label).innerText());
  expect(await of("Side B", "Served")).toBeGreaterThan(1.5 * (await of("Side A", "Served")));
  expect(await of("Side B", "In flight")).toBeLessThan((await of("Side A", "In flight")) / 3);
  await expect(figure(page, "Side B", "Wasted")).toHaveText("0");
});

test("an example is read-only, but for its sliders and variants", async ({ page }) => {
  await open(page, "window-edge");
  await write(page, "limits: []");
  await expect(page.getByRole("alert")).toContainText("An example cannot be edited");
  await expect(editor(page)).toContainText("fixed_window");

  await page.getByLabel("Variant of side A").selectOption("sliding");
  await expect(region(page, "Side A")).toContainText("The cure");
  const [a, b] = await page.locator(".side .figures").allInnerTexts();
  expect(a).toEqual(b);
  await page.getByRole("slider", { name: "Size of the burst" }).fill("100");
  await expect(editor(page, "Scenario")).toContainText("size: 100");
  await expect(page.locator(".role")).toHaveCount(0);

  await open(page);
  await expect(editor(page)).toContainText("name: shop");
});

test("on a phone, a slider and its result are both in view", async ({ page }) => {
  await page.setViewportSize({ width: 390, height: 844 });
  await open(page, "retry-storm");
  for (const side of ["Side A", "Side B"]) {
    const result = figure(page, side, "Served");
    await result.evaluate((element) => element.scrollIntoView({ block: "center" }));
    await expect(result).toBeInViewport({ ratio: 1 });
    await expect(page.getByRole("slider", { name: "Limit" })).toBeInViewport({ ratio: 1 });
  }
});

test("the page says that it is loading", async ({ page }) => {
  await page.route("**/*.wasm", async (route) => {
    await expect(page.getByRole("status")).toContainText("Loading");
    await route.continue();
  });
  await open(page);
  await expect(page.getByText("Loading")).toHaveCount(0);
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
