import { button, expect, open, openOwn, region, test } from "./fixtures";
import { steady } from "./samples";

const opened = (page) => region(page, "One request").locator("details[open]").first();

test("a request shows its exact reply, and Escape returns the focus", async ({ page }) => {
  await open(page, "retry-storm");
  const inspector = region(page, "One request");
  await button(page, "Inspect a request").press("Enter");
  await expect(inspector).toBeFocused();
  await expect(opened(page).locator("summary")).toContainText(/Refused\s*by service/);
  await expect(opened(page).locator(".reply")).toContainText(/HTTP 429[\s\S]*retry-after: \d/);
  const story = await inspector.innerText();
  await button(page, "Next request").press("Enter");
  await expect(inspector).not.toHaveText(story, { useInnerText: true });
  await page.keyboard.press("Escape");
  await expect(inspector).toHaveCount(0);
  await expect(button(page, "Inspect a request")).toBeFocused();
});

test("the attempt that was clicked is the one that opens", async ({ page }) => {
  const scenario = `duration: 26s
callers:
  - { name: a, arrivals: { burst: { size: 1 } }, retry: { attempts: 4, backoff: 5s, multiplier: 1 } }`;
  await openOwn(page, { scenario, policyA: "limits: [{ name: shut, concurrency: { limit: 0 } }]" });
  // Just before 10 s, the third attempt has all but reached the gate.
  await page.getByRole("slider", { name: "Time" }).fill("191");
  const canvas = page.locator("canvas.flow").first();
  const { width } = await canvas.boundingBox();
  await canvas.click({ position: { x: width * 0.46, y: 110 } });
  await expect(opened(page).locator("summary")).toContainText("Attempt 3, 10.000 s");
});

test("a time-out is explained, and a shadow refuses nobody", async ({ page }) => {
  await openOwn(page, {
    scenario: steady()
      .replace("1ms", "1s")
      .replace("    arrivals", "    timeout: 50ms\n    arrivals"),
    policyA: "limits: [{ name: trial, shadow: true, fixed_window: { limit: 0, window: 1s } }]",
  });
  await button(page, "Inspect a request").click();
  await expect(opened(page)).toContainText("timed out while the service was working on it");
  await expect(opened(page).locator(".checks .verdict")).toHaveText("Would refuse");
  await expect(region(page, "Limits")).toContainText(/trial.*in shadow0would refuse 1,000/);
});

test("a fleet's refusal is not blamed on a budget that had room", async ({ page }) => {
  await open(page, "limit-per-replica");
  await page.getByLabel("Variant of side A").selectOption("share");
  await expect(region(page, "Side A")).toContainText("The cure");
  await page.getByRole("slider", { name: "Time" }).fill("80");
  await button(page, "Inspect a request").click();
  let withRoom = 0;
  for (let request = 0; request < 12; request++) {
    const text = await opened(page).innerText();
    const left = Number(/([\d.]+) of [\d,]+\s*in the fleet/.exec(text)[1]);
    if (/Refused/.test(text) && left >= 1) {
      withRoom += 1;
      expect(text).toContain("This proxy had used up its part");
    }
    await button(page, "Next request").click();
  }
  expect(withRoom).toBeGreaterThan(0);
});
