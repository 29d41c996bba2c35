import { expect, test } from "./fixtures";
import { firstResultSize } from "./size";

test("the first result needs at most 800 kB gzipped", async ({ page }) => {
  expect(await firstResultSize(page)).toBeLessThanOrEqual(800_000);
});
