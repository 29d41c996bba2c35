import {
  button,
  editor,
  expect,
  expectAccessible,
  expectNoSidewaysScroll,
  region,
  test,
  write,
} from "./fixtures";
import { MARKUP } from "./samples";

/** Refills too slowly for the clock to matter. */
const slow = (burst, extra = "") => `limits:
  - name: gate
    per: [ip]
    token_bucket: { rate: 1/h, burst: ${burst} }
${extra}`;

async function tryPolicy(page, policy) {
  await page.goto("#/try");
  await write(page, policy);
  await page.getByLabel("After (ms)").fill("0");
}

test("requests drain a budget until one is refused with the exact reply", async ({ page }) => {
  await tryPolicy(page, slow(3));
  const [budgets, verdicts] = [region(page, "Budgets"), region(page, "Verdicts")];
  await expect(budgets).toContainText("3 of 3");
  await button(page, "Send one").click();
  await expect(budgets).toContainText("2 of 3");
  await expect(verdicts.locator(".reply")).toContainText(/HTTP 200[\s\S]*ratelimit: "gate";r=2/);

  await button(page, "Send 10 at once").click();
  await expect(verdicts).toContainText("3 admitted, 8 refused");
  await expect(verdicts.locator(".reply")).toContainText(/HTTP 429[\s\S]*retry-after: 3\d{3}/);
  await expectAccessible(page);

  await page.getByLabel("Caller's address").fill("192.0.2.99");
  await expect(budgets).toContainText("3 of 3");
  await page.setViewportSize({ width: 360, height: 740 });
  await expectNoSidewaysScroll(page);
});

test("an edit keeps usage, a broken edit keeps the policy, and reset forgets", async ({ page }) => {
  await tryPolicy(page, slow(3));
  const budgets = region(page, "Budgets");
  await button(page, "Send one").click();
  await write(page, slow(9));
  await expect(budgets).toContainText("8 of 9");
  await write(page, "limits: [");
  await expect(page.getByRole("alert")).toContainText("The last good one is still in force");
  await button(page, "Send one").click();
  await expect(budgets).toContainText("7 of 9");
  await write(page, slow(9));
  await button(page, "Reset").click();
  await expect(budgets).toContainText("9 of 9");
});

test("a stream keeps sending until it is stopped", async ({ page }) => {
  await tryPolicy(page, slow(3));
  await page.getByRole("slider", { name: "Stream" }).fill("50");
  await button(page, "Start the stream").click();
  await expect(region(page, "Verdicts")).toContainText(/3 admitted, \d\d+ refused/);
  await button(page, "Stop the stream").click();
  await expect(button(page, "Start the stream")).toBeVisible();
});

test("a cost is settled from the service's reply", async ({ page }) => {
  const costs =
    "    cost: tokens\ncosts:\n  tokens: { response_json: [usage.total], learn: false }";
  await tryPolicy(page, slow(100, costs));
  await page.getByText("Headers, claims").click();
  await page.getByLabel("Reply headers").fill("Content-Type: application/json");
  await page.getByLabel("Reply body").fill(`{"text":"${MARKUP}","usage":{"total":64}}`);
  await button(page, "Send one").click();
  await expect(region(page, "Budgets")).toContainText("36 of 100");
  await expect(page.locator(".reply")).toContainText(MARKUP);
});

test("a field that cannot be read is named, and nothing is sent", async ({ page }) => {
  await page.goto("#/try");
  await page.getByLabel("Caller's address").fill("192.0.2");
  await expect(page.getByRole("alert")).toContainText("IP address");
  await expect(button(page, "Send one")).toBeDisabled();
});

test("the page opens the policy that its server offers", async ({ page }) => {
  const body = `\ufeff${slow(42, "    sahdow: true\n")}`.replaceAll("\n", "\r\n");
  await page.route("**/policy.yaml", (route) => route.fulfill({ body }));
  await page.goto("");
  await expect(editor(page)).toContainText("burst: 42");
  await expect(page.locator(".cm-lintRange-error")).toHaveText("sahdow");
});
