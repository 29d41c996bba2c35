import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { defineConfig } from "@playwright/test";

function chromium(): string {
  const names = ["chromium", "chromium-browser", "google-chrome"];
  const folders = (process.env.PATH ?? "").split(delimiter);
  const onPath = names.flatMap((name) => folders.map((folder) => join(folder, name)));
  const found = process.env.WEIR_CHROMIUM ?? onPath.find(existsSync);
  if (!found) throw new Error("Chromium is not on PATH. Install it, or set WEIR_CHROMIUM.");
  return found;
}

export default defineConfig({
  workers: 2,
  fullyParallel: true,
  forbidOnly: true,
  reporter: "list",
  timeout: 120_000,
  expect: { timeout: 30_000 },
  use: {
    viewport: { width: 1440, height: 900 },
    launchOptions: {
      executablePath: chromium(),
      args: ["--disable-gpu", "--disable-quic"],
    },
  },
  projects: [
    { name: "test", testDir: "tests", use: { contextOptions: { reducedMotion: "reduce" } } },
    { name: "measure", testDir: "tools", testMatch: "measure.ts" },
    { name: "screenshots", testDir: "tools", testMatch: "screenshots.ts" },
  ],
});
