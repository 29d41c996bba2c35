import { readFileSync } from "node:fs";
import { gzipSync } from "node:zlib";
import type { Page } from "@playwright/test";
import { settled } from "./fixtures";

/** The gzipped bytes of every file that the page asks for until its first result. */
export async function firstResultSize(page: Page): Promise<number> {
  const files = new Set(["index.html"]);
  await page.context().route("**/assets/*", (route) => {
    const file = `assets/${route.request().url().split("/").at(-1)}`;
    // It is never answered, which shows that the result does not need it.
    if (file.includes("CodeEditor")) return;
    files.add(file);
    return route.continue();
  });
  await page.goto("");
  await settled(page);
  const sizes = [...files].map(
    (file) => gzipSync(readFileSync(`dist/${file}`), { level: 9 }).length,
  );
  return sizes.reduce((sum, size) => sum + size);
}
