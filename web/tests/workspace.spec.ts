import { join } from "node:path";
import { deflateSync } from "node:zlib";
import {
  button,
  editor,
  expect,
  expectText,
  exported,
  linkTo,
  makeMine,
  open,
  openOwn,
  region,
  settled,
  shareLink,
  test,
  write,
} from "./fixtures";
import { folderWith, simulate } from "./programs";
import { accessLog, bucket, MARKUP, steady } from "./samples";

const whole = async (page) => JSON.parse(await exported(page, "weir-workspace.json"));

test("all three views show one workspace, which outlasts its tab", async ({ page, context }) => {
  await open(page);
  await write(page, bucket(7));
  await page.getByRole("link", { name: "Try requests" }).click();
  await expectText(page, "Policy A", bucket(7));
  await page.getByLabel("Path").fill("/kept");

  const other = await context.newPage();
  await other.goto("#/replay");
  await expectText(other, "Policy A", bucket(7));
  await write(other, bucket(8));
  await expectText(page, "Policy A", bucket(8));
  await Promise.all([page.close(), other.close()]);

  const later = await context.newPage();
  await later.goto("#/try");
  await expect(later.getByLabel("Path")).toHaveValue("/kept");
  await editor(later).press("ControlOrMeta+z");
  await expectText(later, "Policy A", bucket(7));
  await button(later, "Redo").click();
  await expectText(later, "Policy A", bucket(8));
});

test("what replaces the text is kept, and can be undone after a reload", async ({ page }) => {
  await openOwn(page, { policyA: bucket(7) }, "replay");
  await write(page, bucket(8));
  await page.reload();
  await expectText(page, "Policy A", bucket(8));

  const file = { name: "a.log", mimeType: "text/plain", buffer: Buffer.from(accessLog) };
  await page.locator("[type=file]").setInputFiles(file);
  await button(page, "Suggest a policy").click();
  await expect(editor(page)).toContainText("sliding_window");
  await open(page, "window-edge");
  await page.getByLabel("Variant of side A").selectOption("token");
  await page.goto("#/replay");
  await page.reload();
  await expect(editor(page)).toContainText("sliding_window");

  await makeMine(page, "window-edge");
  await page.reload();
  await button(page, "History").click();
  await page.locator("#history").getByText("The suggestion").click();
  await expectText(page, "Policy A", bucket(8));
});

test("a link and a file each carry the whole workspace", async ({ page, browser }) => {
  const policyB = `# ünïcode 🌊 ${MARKUP}\n${bucket(25)}`;
  await openOwn(page, { policyB, scenario: steady() }, "try");
  await button(page, "Use B").click();
  await button(page, "Send one").click();
  await page.getByText("Headers, claims").click();
  await page.getByLabel("Request headers").fill("x-api-key: abc");
  await page.getByLabel("Reply body").fill('{"a":1}');
  await page.getByRole("slider", { name: "Stream" }).fill("9");
  const [link, sent] = [await shareLink(page), await whole(page)];

  const other = await browser.newPage();
  await other.goto(link);
  await expect(other.getByLabel("Request headers")).toHaveValue("x-api-key: abc");
  await expect(other.getByLabel("Reply body")).toBeVisible();
  await expect(other.getByRole("list", { name: "Tried before" })).toContainText("GET /orders");
  await expectText(other, "Policy B", policyB);
  expect(await whole(other)).toEqual(sent);

  await button(other, "Export").click();
  await button(other, "Start a new workspace").click();
  await expect(other.getByLabel("Request headers")).toHaveValue("");
  const folder = folderWith({ "w.json": `\ufeff${JSON.stringify(sent)}`, "x.json": "{}" });
  for (const name of ["w.json", "x.json"]) {
    await button(other, "Export").click();
    const chooser = other.waitForEvent("filechooser");
    await button(other, "Open a workspace file…").click();
    await (await chooser).setFiles(join(folder, name));
    await expect(other.getByLabel("Request headers")).toHaveValue("x-api-key: abc");
  }
  await expect(other.getByRole("alert")).toContainText("x.json is not a workspace");
  expect(await whole(other)).toEqual(sent);
  await other.close();
});

test("a link to an example holds none of your work, and replaces none", async ({ page }) => {
  await openOwn(page, { policyA: bucket(7) });
  await open(page, "retry-storm");
  await page.getByLabel("Variant of side A").selectOption("bounded");
  await page.getByRole("slider", { name: "Surge" }).fill("100");
  const link = await shareLink(page);
  expect(JSON.stringify(await whole(page))).not.toContain("7/s");
  await open(page);
  await page.goto(link);
  await expect(page.getByLabel("Variant of side A")).toHaveValue("bounded");
  await expect(page.getByRole("slider", { name: "Surge" })).toHaveValue("100");
  await open(page);
  await expectText(page, "Policy A", bucket(7));
});

test("links of format 1 open whole", async ({ page }) => {
  for (const view of ["try", "replay"]) {
    await page.goto(linkTo(1, { view, policy: `# ${view}\n${bucket(7)}` }));
    await page.waitForURL(`**/#/${view}`);
    await expectText(page, "Policy A", `# ${view}\n${bucket(7)}`);
  }
  const withBlock = steady().replace("    arr", "    retry: { attempts: 2 }\n    arr");
  for (const [scenario, ...retries] of [
    [steady(), "curl", "openai"],
    [steady(), "curl", ""],
    [withBlock, "curl", ""],
    [withBlock, "", "grpc"],
  ]) {
    const sides = retries.map((retry, at) => ({ variant: "own", policy: bucket(20 + at), retry }));
    await page.goto(linkTo(1, { view: "rehearse", preset: "retry-storm", scenario, sides }));
    await page.waitForURL("**/#/service");
    await settled(page);
    for (const [at, { policy, retry }] of sides.entries()) {
      const shown = JSON.parse(await exported(page, `results-${"ab"[at]}.json`));
      const expected = await simulate(policy, scenario, ...(retry ? ["--retry", retry] : []));
      expect(expected.summary).toMatchObject(shown.summary);
    }
  }
});

test("a bad link says what is wrong, and changes nothing", async ({ page }) => {
  await openOwn(page, { policyA: bucket(3) });
  const good = linkTo(1, { view: "try", policy: bucket(7) });
  const flipped = good.slice(0, 40) + (good[40] === "A" ? "B" : "A") + good.slice(41);
  const links = [
    [good.slice(0, -12), "damaged"],
    [flipped, "damaged"],
    ["#share=1.%%%", "damaged"],
    ["#share=", "damaged"],
    [linkTo(1, null), "damaged"],
    [linkTo(1, { view: "rehearse", preset: "a", scenario: "", sides: [{}, {}] }), "damaged"],
    [linkTo(2, { view: "try" }), "damaged"],
    [linkTo(2, { view: "try", workspace: { tried: [{ path: 1 }] } }), "damaged"],
    [good.replace("=1.", "=3."), "format 3"],
    [`#share=2.${deflateSync(" ".repeat(20_000_000)).toString("base64url")}`, "at most 1 MiB"],
  ];
  for (const [link, message] of links) {
    await page.goto(link);
    await expect(page.getByRole("alert")).toContainText(message);
    await page.getByRole("alert").getByRole("button", { name: "Dismiss" }).click();
  }
  await expectText(page, "Policy A", bucket(3));
  await expect(region(page, "Side A")).toContainText("Token bucket");
});
