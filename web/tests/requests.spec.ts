import {
  button,
  expect,
  expectAccessible,
  expectNoSidewaysScroll,
  expectWholeWords,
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

test("failures lock a caller out, in the policy's own words", async ({ page }) => {
  await tryPolicy(
    page,
    `refusal: openai
limits: [{ name: login, per: [ip], lockout: { after: 2, window: 1h, for: 2h } }]`,
  );
  await page.getByLabel("Service answers").fill("401");
  for (const left of ["1 of 2", "0 of 2", "0 of 2"]) {
    await button(page, "Send one").click();
    await expect(region(page, "Budgets")).toContainText(left);
  }
  const verdicts = region(page, "Verdicts");
  await expect(verdicts).toContainText("after too many failures");
  await expect(verdicts.locator(".reply")).toContainText(/retry-after: 7\d{3}.*rate_limit_error/s);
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
    "    cost: tokens\ncosts:\n  tokens: { response_json: [usage.total], estimate: 500, learn: false }";
  await tryPolicy(page, slow(3000, costs));
  await page.getByText("Headers, claims").click();
  await page.getByLabel("Reply headers").fill("Content-Type: application/json");
  await page.getByLabel("Reply body").fill(`{"text":"${MARKUP}","usage":{"total":900}}`);
  await button(page, "Send one").click();
  await expect(region(page, "Budgets")).toContainText("2,100 of 3,000");
  await expect(page.locator(".checks")).toContainText("Reserved 500, charged 900");
  await expect(page.locator(".reply")).toContainText(MARKUP);
});

test("a field that cannot be read is named, and nothing is sent", async ({ page }) => {
  await page.goto("#/try");
  await page.getByLabel("Caller's address").fill("192.0.2");
  await expect(page.getByRole("alert")).toContainText("IP address");
  await expect(button(page, "Send one")).toBeDisabled();
});

test("an attribute is matched when it is spelled as the policy spells it", async ({ page }) => {
  const attribute = 'metadata.filter_metadata["a.b"].plan';
  const keys = `keys: { plan: { attribute: '${attribute}' } }`;
  await tryPolicy(page, slow(3, `    match: { keys: { plan: free } }\n${keys}`));
  await expect(region(page, "Budgets")).toContainText("No limit applies");
  await page.getByText("Headers, claims").click();
  for (const spelling of [attribute, "metadata.filter_metadata['a.b']['plan']"]) {
    await page.getByLabel("Envoy attributes").fill(`${spelling}: paid`);
    await expect(region(page, "Budgets")).toContainText("No limit applies");
    await page.getByLabel("Envoy attributes").fill(`${spelling}:free`);
    await expect(region(page, "Budgets")).toContainText("3 of 3");
  }
});

test("a key and a model's cost are read from the request's body", async ({ page }) => {
  const limit = "{ name: a, per: [model], cost: t, fixed_window: { limit: 5000, window: 1h } }";
  const parts = "keys: { model: { json: model, show: true } }\ncosts: { t: { llm: true } }";
  await tryPolicy(page, `${parts}\nlimits: [${limit}]`);
  await page.getByLabel("Method").selectOption("POST");
  await page.getByLabel("Path").fill("/v1/chat/completions");
  await page.getByLabel("After (ms)").fill("400");
  await page.getByText("Headers, claims").click();
  await page.getByLabel("Request body").fill('{"model":"small","max_tokens":2000}');
  await page.getByLabel("Reply body").fill('{"usage":{"completion_tokens":2000}}');
  await button(page, "Send 10 at once").click();
  await expect(region(page, "Verdicts")).toContainText("2 admitted, 8 refused");
  await expect(region(page, "Budgets")).toContainText("1,000 of 5,000 left");
  await page.getByLabel("Request body").fill('{"model":"large"}');
  await expect(region(page, "Budgets")).toContainText("5,000 of 5,000 left");
  await page.getByLabel("Request body").fill('{"model":"small","Model":"large"}');
  await button(page, "Send one").click();
  await expect(region(page, "Verdicts")).toContainText("differs from an expected one");
});

test("a shadow is not marked as refusing, and each limit has its totals", async ({ page }) => {
  await tryPolicy(page, slow(3, "    shadow: true\n"));
  await button(page, "Send 10 at once").click();
  await expect(region(page, "Verdicts")).toContainText("10 admitted, 0 refused");
  await expect(page.locator(".checks .verdict")).toHaveText("Would refuse");
  await expect(region(page, "Budgets")).toContainText("3 admitted, 7 would be refused");
});

test("verdicts of an earlier text say so, and another policy starts afresh", async ({ page }) => {
  await tryPolicy(page, slow(3));
  await button(page, "Send one").click();
  await expect(region(page, "Verdicts")).not.toContainText("Out of date");
  await write(page, slow(4));
  await expect(region(page, "Verdicts")).toContainText("Out of date");
  await button(page, "Use B").click();
  await write(page, "limits: [");
  await button(page, "Use A").click();
  await expect(region(page, "Budgets")).toContainText("4 of 4");
  await button(page, "Use B").click();
  await expect(region(page, "Budgets")).not.toContainText("gate");
  await expect(button(page, "Send one")).toBeDisabled();
});

test("a large budget leaves its name whole", async ({ page }) => {
  await tryPolicy(page, slow(50_000_000).replace("gate", "monthly").replace("1/h", "1000000/h"));
  await expect(region(page, "Budgets")).toContainText("50,000,000 of 50,000,000");
  await button(page, "Send one").click();
  for (const width of [1280, 390]) {
    await page.setViewportSize({ width, height: 800 });
    await expect(() => expectWholeWords(page)).toPass();
  }
});
