import {
  button,
  editor,
  expect,
  expectAccessible,
  expectText,
  open,
  openOwn,
  region,
  test,
  write,
} from "./fixtures";
import { bucket, MARKUP, steady } from "./samples";

const POLICY = `name: shop
headers: none
keys:
  tenant: { header: x-tenant, show: true }
limits:
  - name: api
    per: [tenant, ip]
    token_bucket:
      burst: 1
      rate: 10/s
    shadow: false
    queue:
      wait: 2s
`;

const SCENARIO = `duration: 20s
callers:
  - name: a
    retry: openai
    arrivals:
      steady: 1/s
    timeout: 2s
`;

/** Slowly enough for a list to open before each Enter, which keeps the line's indentation. */
async function typeByKey(page, text: string) {
  let indent = 0;
  for (const line of text.split("\n")) {
    for (; indent > line.search(/\S|$/); indent -= 2) await page.keyboard.press("Backspace");
    await page.keyboard.type(line.slice(indent));
    indent = line.search(/\S|$/);
    if (line === "") return;
    await page.waitForTimeout(250);
    await page.keyboard.press("Enter");
  }
}

test("a policy and a scenario typed key by key are what was typed", async ({ page }) => {
  await openOwn(page, { scenario: steady() });
  for (const [name, text] of Object.entries({ "Policy A": POLICY, Scenario: SCENARIO })) {
    await editor(page, name).press("ControlOrMeta+a");
    await page.keyboard.press("Backspace");
    await typeByKey(page, text);
    await expectText(page, name, text);
  }
  await expect(page.locator(".problems button")).toHaveCount(0);
});

test("Tab takes a completion, and Enter takes one that was chosen", async ({ page }) => {
  await page.goto("#/try");
  for (const keys of [["Tab"], ["ArrowDown", "Enter"]]) {
    await write(page, "");
    await page.keyboard.type("limi");
    await expect(page.locator(".cm-completionLabel")).toHaveText(["limits"]);
    // A list ignores keys for a moment after it opens.
    await page.waitForTimeout(200);
    for (const key of keys) await page.keyboard.press(key);
    await expectText(page, "Policy A", "limits: ");
  }
});

test("a broken policy shows each error in place", async ({ page }) => {
  await open(page);
  await write(
    page,
    "# café 🌊\nlimits:\n  - name: a\n    token_bucket: { rate: soon, brust: 1 }\n",
  );
  await expect(page.locator(".cm-lintRange-error")).toHaveText(["soon", "brust"]);
  await expect(page.locator(".problems").first()).toContainText(/Line 4:.*did you mean burst/);
  await expect(region(page, "Side A")).toContainText("Policy A has errors");
  await expectAccessible(page);
  await button(page, "Export").click();
  await expect(page.getByRole("button", { name: "envoy-a.yaml" })).toBeDisabled();
});

test("fields and clients explain themselves, and the manual is at hand", async ({ page }) => {
  await openOwn(page, { policyA: bucket(5), scenario: SCENARIO });
  await expect(region(page, "Settings")).toContainText("Ctrl-Space");
  await editor(page).getByText("burst:").hover();
  await expect(page.locator(".cm-help")).toContainText(/\w+ \w+/);
  const line = editor(page, "Scenario").locator(".cm-line", { hasText: "openai" });
  await line.hover({ position: { x: 105, y: 9 } });
  await expect(page.locator(".cm-help")).toContainText("above 2 minutes");

  await page.goto(await page.getByRole("link", { name: "Reference" }).getAttribute("href"));
  await expect(page.getByRole("heading", { level: 1 })).toHaveText("Scenarios");
  await page.getByRole("main").getByRole("link", { name: "policy" }).first().click();
  await expect(page.locator(":target")).toHaveText("Values");
});

test("completion offers the fields and values that fit at the cursor", async ({ page }) => {
  await open(page);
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
  await openOwn(page, { policyA: bucket(25), scenario });
  await button(page, "Inspect a request").click();
  await expect(region(page, "One request")).toContainText(MARKUP);
  await write(page, broken);
  await expect(page.locator(".problems").first()).toContainText(MARKUP);
  await expect(page.locator("main img:not(.cm-widgetBuffer)")).toHaveCount(0);
});
