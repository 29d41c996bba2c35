import { readFile } from "node:fs/promises";
import { deflateSync } from "node:zlib";
import AxeBuilder from "@axe-core/playwright";
import { test as base, expect, type Page } from "@playwright/test";
import { preview } from "vite";

export { expect };

export const test = base.extend<{ tolerates: RegExp }, { site: string }>({
  /** The built site as plain files, on a free port and not at the root. */
  site: [
    // biome-ignore lint/correctness/noEmptyPattern: Playwright reads a fixture's needs from this pattern.
    async ({}, use) => {
      const server = await preview({
        configFile: false,
        appType: "mpa",
        base: "/weir/",
        preview: { host: "127.0.0.1", port: 0 },
      });
      await use(server.resolvedUrls.local[0]);
      await server.close();
    },
    { scope: "worker" },
  ],

  baseURL: ({ site }, use) => use(site),

  /** Tests of faults set this, for the replies and console errors that they expect. */
  tolerates: [/^$/, { option: true }],

  /** Every test fails on a console error, a failed request or a request that is not for a file. */
  context: async ({ context, tolerates }, use) => {
    const faults: string[] = [];
    context.on("console", (message) => {
      if (["error", "warning"].includes(message.type())) faults.push(message.text());
    });
    context.on("weberror", (error) => faults.push(String(error.error().stack)));
    context.on("dialog", (dialog) => faults.push(`dialog: ${dialog.message()}`));
    context.on(
      "response",
      (response) => response.status() < 400 || faults.push(`failed: ${response.url()}`),
    );
    context.on("request", (request) => {
      const isFile = /^http:\/\/127\.0\.0\.1:\d+\/[^?]*$/.test(request.url());
      if (!isFile || request.method() !== "GET") faults.push(`sent: ${request.url()}`);
    });
    await use(context);
    expect(faults.filter((fault) => !tolerates.test(fault))).toEqual([]);
  },
});

export const region = (page: Page, name: string) => page.getByRole("region", { name, exact: true });
export const button = (page: Page, name: string) => page.getByRole("button", { name, exact: true });
export const editor = (page: Page, name = "Policy") => page.getByRole("textbox", { name }).first();

/** Waits until both sides show a result and neither is running. */
export async function settled(page: Page) {
  await expect(page.locator(".side[aria-busy=false]")).toHaveCount(2);
  await expect(region(page, "Summary").locator("table")).toHaveCount(2);
}

export async function open(page: Page, subject = "service") {
  await page.goto(`#/${subject}`);
  await expect(page.locator(`.presets [href="#/${subject}"][aria-current]`)).toBeVisible();
  await settled(page);
}

export function linkTo(format: number, value: unknown) {
  return `#share=${format}.${deflateSync(JSON.stringify(value)).toString("base64url")}`;
}

/** Opens a workspace that has these parts, and the starting values for the rest. */
export async function openOwn(page: Page, workspace: object, view = "service") {
  await page.goto(linkTo(2, { view, workspace }));
  await page.waitForURL(`**/#/${view}`);
  if (view === "service") await settled(page);
}

export async function makeMine(page: Page, preset: string) {
  await open(page, preset);
  await button(page, "Make this mine").click();
  await expect(page.getByRole("heading", { level: 1 })).toHaveText("Your service");
  await settled(page);
}

export async function presetSlugs(page: Page) {
  const links = page.locator(".presets a:not(:first-child)");
  return links.evaluateAll((all) => all.map((link) => link.getAttribute("href").slice(2)));
}

/** Waits until an editor holds exactly this text. */
export async function expectText(page: Page, name: string, text: string) {
  const lines = editor(page, name).locator(".cm-line");
  // A change of view may still replace the editor.
  await expect(async () => {
    await editor(page, name).scrollIntoViewIfNeeded();
    expect((await lines.allTextContents()).join("\n")).toEqual(text);
  }).toPass({ timeout: 30_000 });
}

export async function write(page: Page, text: string, file?: string) {
  await editor(page, file).focus();
  await page.keyboard.press("ControlOrMeta+a");
  await page.keyboard.insertText(text);
}

export function figure(page: Page, within: string, label: string) {
  return region(page, within).locator(`dt:text-is("${label}") + dd b`);
}

export async function exported(page: Page, file: string) {
  await button(page, "Export").click();
  const download = page.waitForEvent("download");
  await page.locator("#export").getByText(file, { exact: true }).click();
  await page.keyboard.press("Escape");
  return readFile(await (await download).path(), "utf8");
}

export async function shareLink(page: Page) {
  await button(page, "Share").click();
  const link = await page.getByLabel("Share link").inputValue();
  await page.keyboard.press("Escape");
  return link;
}

export async function expectAccessible(page: Page) {
  const { violations } = await new AxeBuilder({ page })
    .options({ resultTypes: ["violations"] })
    .setLegacyMode()
    .analyze();
  const found = violations.map(({ id, nodes }) => `${id}: ${nodes.map((node) => node.html)}`);
  expect(found).toEqual([]);
}

export async function expectNoSidewaysScroll(page: Page) {
  const overflow = await page.evaluate(() =>
    [document.documentElement, ...document.querySelectorAll(".card")]
      .filter((element) => element.scrollWidth > element.clientWidth + 1)
      .map((element) => element.ariaLabel ?? element.tagName),
  );
  expect(overflow).toEqual([]);
}

/** No name, title or figure is cut short, or broken inside a word. */
export async function expectWholeWords(page: Page) {
  const broken = await page.evaluate(() =>
    [...document.querySelectorAll("h2, h3, th, dt, dd b, .budget b")].flatMap((element) => {
      const isCut = element.scrollWidth > element.clientWidth + 1 && element.clientWidth > 0;
      const words = [...element.childNodes].flatMap((node) =>
        node instanceof Text ? [...node.data.matchAll(/\w+/g)].map((word) => ({ node, word })) : [],
      );
      const isSplit = words.some(({ node, word }) => {
        const range = new Range();
        range.setStart(node, word.index);
        range.setEnd(node, word.index + word[0].length);
        return range.getClientRects().length > 1;
      });
      return isCut || isSplit ? [element.textContent] : [];
    }),
  );
  expect(broken).toEqual([]);
}
