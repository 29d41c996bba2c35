import {
  button,
  editor,
  expect,
  expectAccessible,
  exported,
  figure,
  open,
  region,
  settled,
  test,
  write,
} from "./fixtures";
import { bucket, MARKUP, steady } from "./samples";

async function compare(page, a, b, scenario = steady()) {
  await open(page, "littles-law");
  await write(page, scenario, "Scenario");
  await write(page, b, "Policy B");
  await write(page, a, "Policy A");
  await settled(page);
}

test("any two policies are compared on the same arrivals, and exported", async ({ page }) => {
  await compare(page, bucket(25), bucket(50));
  await expect(figure(page, "Side A", "Served")).toHaveText("25%");
  await expect(figure(page, "Side B", "Served")).toHaveText("50%");
  await expect(region(page, "Side A")).toContainText("Edited");

  expect(await exported(page, "policy-b.yaml")).toEqual(bucket(50));
  expect(await exported(page, "scenario.yaml")).toEqual(steady());
  expect(await exported(page, "envoy-a.yaml")).toMatch(/wasm\.v3\.Wasm[\s\S]*25\/s/);
  const results = JSON.parse(await exported(page, "results-a.json"));
  expect(results.summary.callers).toMatchObject({ requests: 1000, served: 250 });

  await page.getByLabel("Callers retry on side A").selectOption("curl");
  await expect(figure(page, "Side A", "Amplification")).not.toHaveText("1×");
  await expect(figure(page, "Side B", "Amplification")).toHaveText("1×");

  await button(page, "Reset").click();
  await expect(region(page, "Side A")).toContainText("The trap");
});

test("either side can be any variant of the preset", async ({ page }) => {
  await open(page, "window-edge");
  const cure = await page.getByLabel("Policy of side B").inputValue();
  await page.getByLabel("Policy of side A").selectOption(cure);
  await expect(editor(page)).toContainText("sliding_window");
  await settled(page);
  const [a, b] = await page.locator(".side .figures").allInnerTexts();
  expect(a).toEqual(b);
});

test("a slider edits the text, and the text moves the slider", async ({ page }) => {
  await open(page, "retry-storm");
  const limit = page.getByRole("slider", { name: "Limit" });
  await limit.fill("3000");
  await expect(editor(page)).toContainText("rate: 3000/s");
  await expect(figure(page, "Side A", "Admitted")).toHaveText(/^2,3\d\d\/s$/);
  await write(page, bucket(2500));
  await expect(limit).toHaveValue("2500");
});

test("a broken policy shows each error in place and keeps the last result", async ({ page }) => {
  await compare(page, bucket(25), bucket(50));
  await write(
    page,
    "# café 🌊\nlimits:\n  - name: a\n    token_bucket: { rate: soon, brust: 1 }\n",
  );
  await expect(page.locator(".cm-lintRange-error")).toHaveText(["soon", "brust"]);
  await expect(page.locator(".problems").first()).toContainText(/Line 4:.*did you mean burst/);
  await expect(region(page, "Side A")).toContainText("Policy A has errors");
  await expect(figure(page, "Side A", "Served")).toHaveText("25%");
  await expectAccessible(page);

  await button(page, "Export").click();
  await expect(page.getByRole("button", { name: "envoy-a.yaml" })).toBeDisabled();
  await page.keyboard.press("Escape");

  await write(page, bucket(10));
  await expect(figure(page, "Side A", "Served")).toHaveText("10%");
  await write(page, "duration: forever", "Scenario");
  await expect(page.getByRole("alert").first()).toContainText("The scenario has errors");
});

test("completion offers the fields and values that fit at the cursor", async ({ page }) => {
  await open(page, "littles-law");
  const offered = page.locator(".cm-completionLabel");
  const complete = async (text, file?) => {
    await write(page, text, file);
    await page.keyboard.press("Control+Space");
  };
  await complete("limits:\n  - name: a\n    token_bucket:\n      ");
  await expect(offered).toHaveText(["burst", "rate"]);
  await complete("limits:\n  - name: a\n    match: { path: /a }\n    fixed_window: { limit: 1, w");
  await expect(offered).toHaveText(["window"]);
  await complete("keys:\n  tenant: { coo");
  await expect(offered).toHaveText(["cookie"]);
  await complete("headers: ");
  await expect(offered).toHaveText(["draft-10", "none", "x-ratelimit"]);
  await complete("callers:\n  - arrivals: { pois", "Scenario");
  await offered.getByText("poisson").click();
  await expect(editor(page, "Scenario")).toContainText("{ poisson: ");
});

test("markup in names stays text", async ({ page }) => {
  const broken = `limits:\n  - name: "${MARKUP}"\n    "${MARKUP}": 1\n`;
  const scenario = steady().replace(
    "    arrivals",
    `    request: { path: "/${MARKUP}" }\n    arrivals`,
  );
  await compare(page, bucket(25), bucket(50), scenario);
  await button(page, "Inspect a request").click();
  await expect(region(page, "One request")).toContainText(MARKUP);
  await write(page, broken);
  await expect(page.locator(".problems").first()).toContainText(MARKUP);
  await expect(page.locator("main img:not(.cm-widgetBuffer)")).toHaveCount(0);
});

test("a huge scenario shows its progress and can be cancelled", async ({ page }) => {
  await open(page, "littles-law");
  await write(page, steady("crowd", "30d").replace("100/s", "100000/s"), "Scenario");
  for (const name of ["Side A", "Side B"]) {
    await region(page, name).getByRole("button", { name: "Cancel" }).click();
    await expect(region(page, name)).toContainText("The run was cancelled");
  }
  await write(page, steady(), "Scenario");
  await expect(region(page, "Side B")).toContainText("of 1k");
});
