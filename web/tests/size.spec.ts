import { expect, test } from "@playwright/test";
import { siteSize } from "./size";

test("the whole site is at most 800 kB gzipped", () => {
  expect(siteSize()).toBeLessThanOrEqual(800_000);
});
