import { gzipSync, inflateSync } from "node:zlib";
import {
  button,
  editor,
  expect,
  expectAccessible,
  expectNoSidewaysScroll,
  exported,
  figure,
  region,
  shareLink,
  test,
  write,
} from "./fixtures";
import { accessLog, MARKUP, perMinute } from "./samples";

async function replay(page, policy, name, contents) {
  await page.goto("#/replay");
  await write(page, policy);
  const file = { name, mimeType: "text/plain", buffer: Buffer.from(contents) };
  await page.locator("[type=file]").setInputFiles(file);
}

test("a dropped log is reported on, and follows the policy and retries", async ({ page }) => {
  await page.goto("#/replay");
  await write(page, perMinute(10));
  await expectAccessible(page);
  const dataTransfer = await page.evaluateHandle((text) => {
    const transfer = new DataTransfer();
    transfer.items.add(new File([text], "access.log"));
    return transfer;
  }, accessLog);
  await editor(page).dispatchEvent("drop", { dataTransfer });

  await expect(figure(page, "Report", "Requests")).toHaveText("35");
  await expect(figure(page, "Report", "Refused")).toHaveText("20");
  await expect(region(page, "Limit minute").locator("tbody tr").first()).toContainText("192.0.2.1");
  await expect(region(page, "Report").locator("canvas")).toBeVisible();
  await expectAccessible(page);

  await write(page, perMinute(25));
  await expect(figure(page, "Report", "Refused")).toHaveText("5");
  expect(JSON.parse(await exported(page, "report.json"))).toMatchObject({ admitted: 30 });
  await page.getByLabel("Refused callers retry").selectOption("curl");
  await expect(figure(page, "Report", "Gave up")).toHaveText("0");
  await expect(figure(page, "Report", "Amplification")).toHaveText("1.14×");

  const payload = (await shareLink(page)).split("#share=1.")[1];
  const shared = JSON.parse(inflateSync(Buffer.from(payload, "base64url")).toString());
  expect(shared).toEqual({ view: "replay", policy: perMinute(25) });
  await page.setViewportSize({ width: 360, height: 740 });
  await expect(() => expectNoSidewaysScroll(page)).toPass();
});

test("a gzipped log is read, and its unreadable lines are named", async ({ page }) => {
  await replay(page, perMinute(10), `${MARKUP}.gz`, gzipSync(`${accessLog}GET / HTTP/1.1\n`));
  await expect(figure(page, "Report", "Refused")).toHaveText("20");
  await expect(page.getByRole("alert")).toContainText(`${MARKUP}.gz, line 36`);

  await replay(page, perMinute(10), "cut.gz", gzipSync(accessLog).subarray(0, 60));
  await expect(page.getByRole("alert")).toContainText("cut.gz: its gzip data is damaged");
  await expect(region(page, "Report")).toHaveCount(0);
});

test("a key that the log lacks is named, and can be mapped to a column", async ({ page }) => {
  const policy = `keys: { tenant: { jwt: org, show: true } }\n${perMinute(1, "tenant")}`;
  const csv = `time,who\n${`2026-03-01T10:00:00Z,${MARKUP}\n`.repeat(3)}`;
  await replay(page, policy, "calls.csv", csv);
  await expect(region(page, "Limit minute")).toContainText("the log has no tenant");
  await page.getByText("Say which field is which").click();
  await page.getByLabel("--key").fill("tenant=who");
  await page.keyboard.press("Enter");
  await expect(figure(page, "Report", "Refused")).toHaveText("2");
  await expect(region(page, "Limit minute")).toContainText("onerror");
  await expect(page.locator("main table img")).toHaveCount(0);
});

test("a suggested policy replaces the text and is replayed", async ({ page }) => {
  await replay(page, perMinute(10), "access.log", accessLog);
  await expect(figure(page, "Report", "Refused")).toHaveText("20");
  await button(page, "Suggest a policy").click();
  await expect(editor(page)).toContainText("sliding_window");
  await expect(figure(page, "Report", "Refused")).toHaveText("0");
});
