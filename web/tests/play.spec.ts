/** The page beside a policy file: under `weir play`, and on a static host. */

import { readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { button, editor, expect, expectText, settled, test, write } from "./fixtures";
import { folderWith, serving } from "./programs";
import { bucket } from "./samples";

test.use({ tolerates: /policy\.yaml|Failed to load resource/ });

function playing(content: string, use: (url: string, file: string) => Promise<void>) {
  const folder = folderWith({ "shop.yaml": content });
  const file = join(folder, "shop.yaml");
  return serving(folder, ["play", "shop.yaml", "--listen", "0"], (url) => use(url, file));
}

test("the page follows the file, keeps edits, and saves only when asked", async ({ page }) => {
  const onWindows = (text) => `\ufeff${text.replaceAll("\n", "\r\n")}`;
  await playing(bucket(42), async (url, file) => {
    await page.goto(url);
    await expectText(page, "Policy A", bucket(42));
    writeFileSync(file, onWindows(bucket(43)));
    await expectText(page, "Policy A", bucket(43));

    await write(page, bucket(44));
    await page.reload();
    await expectText(page, "Policy A", bucket(44));
    expect(readFileSync(file, "utf8")).toEqual(onWindows(bucket(43)));
    await button(page, "Save to shop.yaml").click();
    await expect(page.getByText("The same as shop.yaml")).toBeVisible();
    expect(readFileSync(file, "utf8")).toEqual(onWindows(bucket(44)));

    await write(page, bucket(45));
    writeFileSync(file, bucket(46));
    await expect(page.getByText("replaced your unsaved edits")).toBeVisible();
    await button(page, "Undo that").click();
    await expectText(page, "Policy A", bucket(45));
  });
  await expect(page.getByRole("alert")).toContainText("no longer serves shop.yaml");
});

test("only the page's own origin saves, and only over what it has read", async ({ request }) => {
  await playing(bucket(42), async (url, file) => {
    const address = `${url}/policy.yaml`;
    const headers = (await request.get(address)).headers();
    const save = async (given: object, method = "PUT") => {
      const sent = { "weir-version": headers["weir-version"], ...given };
      return (await request.fetch(address, { method, headers: sent, data: "new" })).status();
    };
    expect(await save({ origin: "http://example.com" })).toBe(403);
    expect(await save({ origin: "http://127.0.0.1:1" })).toBe(403);
    expect(await save({})).toBe(403);
    expect(await save({ origin: "http://example.com", host: "example.com" })).toBe(403);
    expect(await save({ origin: url }, "POST")).toBe(405);
    expect(await save({ origin: "http://example.com" }, "OPTIONS")).toBe(405);
    expect(await save({ origin: url, "weir-version": "older" })).toBe(409);
    expect(headers["x-frame-options"]).toBe("DENY");
    expect(readFileSync(file, "utf8")).toEqual(bucket(42));
    expect(await save({ origin: url })).toBe(200);
  });
});

test("a file that cannot be read is named, and the page still works", async ({ page }) => {
  await playing("", async (url, file) => {
    const notice = page.locator("main > [role=alert]");
    await page.goto(url);
    await expect(notice).toContainText("shop.yaml is empty");
    await expectText(page, "Policy A", "");

    await write(page, bucket(5));
    writeFileSync(file, Buffer.from("name: caf\xe9\n", "latin1"));
    await expect(notice).toContainText("shop.yaml is not UTF-8");
    await expect(button(page, "Save to shop.yaml")).toHaveCount(0);
    rmSync(file);
    await page.reload();
    await expect(notice).toContainText("cannot read shop.yaml");
    await settled(page);
    await button(page, "Save to shop.yaml").click();
    await expect(notice).toHaveCount(0);
    expect(readFileSync(file, "utf8")).toEqual(bucket(5));
  });
});

test("a static host may have a policy.yaml, or answer anything else", async ({ page }) => {
  for (const [answer, text] of [
    [(route) => route.fulfill({ status: 404 }), "name: shop"],
    [(route) => route.fulfill({ path: "dist/index.html" }), "name: shop"],
    [(route) => route.abort(), "name: shop"],
    [(route) => route.fulfill({ body: bucket(42) }), "rate: 42/s"],
  ] as const) {
    await page.route("**/policy.yaml", answer);
    await page.goto("");
    await settled(page);
    await expect(editor(page)).toContainText(text);
    await expect(page.getByRole("alert")).toHaveCount(0);
  }
});
