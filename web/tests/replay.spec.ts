import { appendFile, writeFile } from "node:fs/promises";
import { gzipSync, inflateSync } from "node:zlib";
import type { Page } from "@playwright/test";
import {
  button,
  editor,
  expect,
  expectAccessible,
  expectNoSidewaysScroll,
  exported,
  figure,
  openOwn,
  region,
  shareLink,
  test,
  write,
} from "./fixtures";
import { accessLog, MARKUP, perMinute } from "./samples";

function chooseLog(page: Page, name: string, contents: string | Buffer) {
  const file = { name, mimeType: "text/plain", buffer: Buffer.from(contents) };
  return page.locator("[type=file]").setInputFiles(file);
}

async function replay(page: Page, policyA: string, name: string, contents: string | Buffer) {
  await openOwn(page, { policyA }, "replay");
  await chooseLog(page, name, contents);
}

const refused = (page: Page) => figure(page, "Report", "Refused");
const callers = (page: Page, table = "Refused callers") =>
  page.getByRole("table", { name: table }).locator("tbody th");
const lines = (count: number, line: (index: number) => string) =>
  Array.from({ length: count }, (_, index) => `${line(index)}\n`).join("");

test("a dropped log is reported on, and follows the policy and retries", async ({ page }) => {
  await openOwn(page, { policyA: perMinute(10) }, "replay");
  await expectAccessible(page);
  const dataTransfer = await page.evaluateHandle((text) => {
    const transfer = new DataTransfer();
    transfer.items.add(new File([text], "access.log"));
    return transfer;
  }, accessLog);
  await editor(page).dispatchEvent("drop", { dataTransfer });

  await expect(figure(page, "Report", "Requests")).toHaveText("35");
  await expect(refused(page)).toHaveText("20");
  await expect(callers(page)).toHaveText(["ip:192.0.2.1"]);
  await expect(region(page, "Report").locator("canvas")).toBeVisible();
  await expectAccessible(page);

  await write(page, perMinute(25));
  await expect(refused(page)).toHaveText("5");
  expect(JSON.parse(await exported(page, "report.json"))).toMatchObject({ admitted: 30 });
  await page.getByLabel("Refused callers retry").selectOption("curl");
  await expect(figure(page, "Report", "Gave up")).toHaveText("0");
  await expect(figure(page, "Report", "Amplification")).toHaveText("1.14×");

  const payload = (await shareLink(page)).split("#share=2.")[1];
  const shared = inflateSync(Buffer.from(payload, "base64url")).toString();
  expect(JSON.parse(shared).workspace).toMatchObject({
    policyA: perMinute(25),
    replayRetry: "curl",
  });
  expect(shared).not.toContain("access.log");
  await page.setViewportSize({ width: 360, height: 740 });
  await expect(() => expectNoSidewaysScroll(page)).toPass();
});

test("Caddy's and Traefik's logs of the same requests give the same report", async ({ page }) => {
  // Three requests overlap, though their ends are far apart.
  const seconds = [2, 10, 20];
  const caddy = lines(3, (index) => {
    const request = { client_ip: `192.0.2.${index}`, method: "GET", uri: "/" };
    const duration = seconds[index];
    return JSON.stringify({ ts: 1772359200.5 + index / 2 + duration, request, duration, size: 2 });
  });
  const traefik = lines(3, (index) => {
    const StartUTC = new Date(1772359200500 + index * 500).toISOString();
    const Duration = seconds[index] * 1e9;
    return JSON.stringify({
      ClientHost: `192.0.2.${index}`,
      DownstreamStatus: 200,
      Duration,
      StartUTC,
    });
  });
  await openOwn(page, { policyA: "limits: [{ name: pool, concurrency: { limit: 2 } }]" }, "replay");
  for (const [name, log] of Object.entries({ Caddy: caddy, Traefik: traefik })) {
    await chooseLog(page, "access.log", log);
    await expect(region(page, "Report")).toContainText(`Read as ${name}`);
    await expect(callers(page)).toHaveText(["ip:192.0.2.2"]);
  }
});

test("gzip is read whatever its name, joined or not, and damage is named", async ({ page }) => {
  const joined = Buffer.concat([accessLog, "GET / HTTP/1.1\n"].map((text) => gzipSync(text)));
  await replay(page, perMinute(10), MARKUP, joined);
  await expect(refused(page)).toHaveText("20");
  await expect(page.getByRole("alert")).toContainText(`${MARKUP}, line 36`);

  await chooseLog(page, "cut.gz", gzipSync(accessLog).subarray(0, 60));
  await expect(page.getByRole("alert")).toContainText("cut.gz: its gzip data is damaged");
  await expect(region(page, "Report")).toHaveCount(0);
});

test("every refused caller can be searched, sorted and exported", async ({ page }) => {
  const policy = "limits: [{ name: all, fixed_window: { limit: 6, window: 1h } }]";
  const log = lines(246, (index) => `2026-03-01T10:00:00.${100 + index}Z,192.0.2.${index}`);
  await replay(page, policy, "calls.csv", `time,ip\n${log}`);
  await expect(figure(page, "Limit all", "Callers refused")).toHaveText("240");
  await expect(callers(page)).toHaveCount(100);
  await page.getByRole("button", { name: "Show more" }).click();
  await expect(callers(page)).toHaveCount(200);

  await button(page, "Caller").click();
  await expect(callers(page).first()).toHaveText("ip:192.0.2.6");
  await button(page, "Caller").click();
  await expect(callers(page).first()).toHaveText("ip:192.0.2.245");
  await page.getByRole("searchbox").fill("2.24");
  await expect(callers(page)).toHaveCount(7);
  await expectAccessible(page);

  expect((await exported(page, "refused.csv")).trim().split("\n")).toHaveLength(241);
  expect(JSON.parse(await exported(page, "report.json")).limits[0].most_refused).toHaveLength(240);
});

test("the headline says when limits could not be replayed", async ({ page }) => {
  const pool = "  - { name: pool, concurrency: { limit: 1 } }\n";
  const headline = region(page, "Report").getByRole("heading");
  await replay(page, `limits:\n${pool}`, "access.log", accessLog);
  await expect(headline).toContainText("No limit could be replayed");
  await expect(region(page, "Report")).not.toContainText("Admitted");
  await write(page, perMinute(10) + pool);
  await expect(headline).toContainText("Only 1 of 2 limits");
  await expect(refused(page)).toHaveText("20");
});

test("the workspace's two policies are compared", async ({ page }) => {
  await openOwn(page, { policyA: perMinute(10), policyB: perMinute(4) }, "replay");
  await chooseLog(page, "access.log", accessLog);
  await page.getByLabel("Compare with policy B").check();
  await expect(figure(page, "Comparison", "Newly refused")).toHaveText("7");
  await expect(callers(page, "outcome changes")).toHaveText(["ip:192.0.2.1", "ip:192.0.2.2"]);
  await button(page, "Use B").click();
  await expect(region(page, "Comparison")).toContainText("With policy A instead");
  await expect(figure(page, "Comparison", "Newly admitted")).toHaveText("7");
});

test("a mapping is shown, and belongs to its log", async ({ page }) => {
  const policy = `keys: { tenant: { jwt: org, show: true } }\n${perMinute(1, "tenant")}`;
  await replay(
    page,
    policy,
    "calls.csv",
    `time,who\n${lines(3, () => `2026-03-01T10:00:00Z,${MARKUP}`)}`,
  );
  await expect(region(page, "Limit minute")).toContainText("the log has no tenant");
  await page.getByText("Say which field is which").click();
  await page.getByLabel("--key").fill("tenant=who");
  await page.keyboard.press("Enter");
  await expect(refused(page)).toHaveText("2");
  await expect(callers(page)).toHaveText([`tenant:${MARKUP}`]);
  await expect(region(page, "Log")).toContainText("This log is read with --key tenant=who");

  await chooseLog(
    page,
    "calls.csv",
    `time,who,org\n${lines(4, (index) => `2026-03-01T10:00:00Z,a,${index}`)}`,
  );
  await expect(refused(page)).toHaveText("0");
  await expect(page.getByLabel("--key")).toHaveValue("");
  await button(page, "Use it for this log").click();
  await expect(refused(page)).toHaveText("3");
});

test("a log of several days shows dates, and names are as people write them", async ({ page }) => {
  const policy = `keys: { user: { header: user, show: true } }\n${perMinute(1, "user")}`;
  const log = lines(6, (index) => `2026-03-0${1 + (index >> 1)} 10:00:0${index},José Núñez`);
  await replay(page, policy, "calls.csv", `time,user\n${log}`);
  await expect(callers(page)).toHaveText(["user:José Núñez"]);
  await expect(region(page, "Limit minute")).toContainText(
    "2026-03-01 10:00:012026-03-03 10:00:05",
  );
});

test("a secret key's digest differs from one visit to the next", async ({ page }) => {
  const policy = `keys: { key: { header: remote_addr } }\n${perMinute(10, "key")}`;
  await replay(page, policy, "access.log", accessLog);
  const first = await callers(page).textContent();
  await page.reload();
  await chooseLog(page, "access.log", accessLog);
  expect(first).toMatch(/^key:#/);
  expect(await callers(page).textContent()).not.toEqual(first);
});

test("a log that grows still replays, and says so if it must be read again", async ({
  page,
}, info) => {
  const path = info.outputPath("live.log");
  await writeFile(path, accessLog);
  await openOwn(page, { policyA: perMinute(10) }, "replay");
  await page.locator("[type=file]").setInputFiles(path);
  await expect(refused(page)).toHaveText("20");
  await appendFile(path, accessLog);
  await write(page, perMinute(25));
  await expect(refused(page)).toHaveText("5");
  await write(page, perMinute(25, "path"));
  await expect(page.getByRole("alert")).toContainText("live.log has changed or moved");
});

test("a suggested policy replaces the text and is replayed", async ({ page }) => {
  await replay(page, perMinute(10), "access.log", accessLog);
  await expect(refused(page)).toHaveText("20");
  await button(page, "Suggest a policy").click();
  await expect(editor(page)).toContainText("sliding_window");
  await expect(refused(page)).toHaveText("0");
});

test("a cancelled suggestion stops, and does not hold up the next", async ({ page }, info) => {
  // Some 7 GB once unpacked, so that the next would not start in time if this one ran on.
  const member = gzipSync(accessLog.repeat(4000));
  await writeFile(info.outputPath("huge.gz"), Array(600).fill(member));
  await openOwn(page, { policyA: "limits: [" }, "replay");
  await page.locator("[type=file]").setInputFiles(info.outputPath("huge.gz"));
  await button(page, "Suggest a policy").click();
  await button(page, "Cancel").click();
  await expect(page.getByText("The run was cancelled.")).toBeVisible();
  await chooseLog(page, "access.log", accessLog);
  await button(page, "Suggest a policy").click();
  await expect(editor(page)).toContainText("from 35 requests");
});
