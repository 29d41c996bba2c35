import { deflateSync } from "node:zlib";
import { editor, expect, exported, open, settled, shareLink, test, write } from "./fixtures";
import { bucket, MARKUP, steady } from "./samples";

const linkTo = (text) => `#share=1.${deflateSync(text).toString("base64url")}`;

test("a link carries the whole comparison to another page", async ({ page, context }) => {
  const policy = `# ünïcode 🌊 ${MARKUP}\n${bucket(25)}`;
  await open(page, "flash-crowd");
  await write(page, steady(), "Scenario");
  await write(page, policy, "Policy B");
  await page.getByLabel("Callers retry on side A").selectOption("none");
  await page.getByLabel("Callers retry on side B").selectOption("openai");
  await settled(page);

  const other = await context.newPage();
  await other.goto(await shareLink(page));
  await settled(other);
  await expect(other.getByRole("heading", { level: 1 })).toHaveText("Flash crowd");
  expect(await exported(other, "policy-b.yaml")).toEqual(policy);
  expect(await exported(other, "results-b.json")).toEqual(await exported(page, "results-b.json"));
});

test("a link in format 1 keeps opening", async ({ page }) => {
  await page.goto(linkTo(JSON.stringify({ view: "try", policy: bucket(7) })));
  await expect(page.getByRole("heading", { level: 1 })).toHaveText("Try requests");
  await expect(editor(page)).toContainText("rate: 7/s");
});

test("a bad link says what is wrong, and the page still works", async ({ page }) => {
  const good = linkTo(JSON.stringify({ view: "try", policy: bucket(7) }));
  const flipped = good.slice(0, 40) + (good[40] === "A" ? "B" : "A") + good.slice(41);
  const links = [
    [good.slice(0, -12), "damaged"],
    [flipped, "damaged"],
    ["#share=1.%%%", "damaged"],
    ["#share=", "damaged"],
    [linkTo("null"), "damaged"],
    [linkTo('{"view":"rehearse","preset":"a","scenario":"","sides":[{},{}]}'), "damaged"],
    [good.replace("=1.", "=2."), "format 2"],
    [linkTo(" ".repeat(20_000_000)), "at most 1 MiB"],
  ];
  for (const [link, message] of links) {
    await page.goto(link);
    await expect(page.getByRole("alert")).toContainText(message);
    await page.getByRole("button", { name: "Dismiss" }).click();
  }
  await settled(page);
});
