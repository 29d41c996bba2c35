import {
  button,
  editor,
  expect,
  exported,
  open,
  region,
  settled,
  shareLink,
  test,
  write,
} from "./fixtures";
import { bucket, steady } from "./samples";

async function edit(page) {
  await open(page, "window-edge");
  await write(page, steady(), "Scenario");
  await write(page, bucket(25), "Policy A");
}

async function expectEdits(page) {
  await expect(editor(page, "Policy A")).toContainText("rate: 25/s");
  expect(await exported(page, "scenario.yaml")).toEqual(steady());
  await expect(region(page, "Side A")).toContainText("250 of 1k");
}

test("edits outlast another preset, another variant and a reload", async ({ page }) => {
  await edit(page);
  await open(page, "flash-crowd");
  await expect(region(page, "Side A")).toContainText("The trap");
  await open(page, "window-edge");
  await expectEdits(page);

  const variants = page.getByLabel("Policy of side A");
  const edited = await variants.inputValue();
  await variants.selectOption({ index: 2 });
  await expect(editor(page, "Policy A")).not.toContainText("rate: 25/s");
  await variants.selectOption(edited);

  const asked = page.waitForEvent("dialog");
  await page.reload();
  expect((await asked).type()).toEqual("beforeunload");
  await expectEdits(page);
});

test("edits that a reset or a link replaces can be brought back", async ({ page }) => {
  await open(page, "window-edge");
  const link = await shareLink(page);
  await edit(page);
  for (const replace of [() => button(page, "Reset").click(), () => page.goto(link)]) {
    await replace();
    await expect(region(page, "Side A")).toContainText("The trap");
    await button(page, "Bring back").click();
    await expectEdits(page);
  }
  await button(page, "Reset").click();
  await button(page, "Discard").click();
  await button(page, "Reset").click();
  await settled(page);
  await expect(page.getByRole("alert")).toHaveCount(0);
});

test("a side takes a copy of your policy, and sets aside the edits of the last", async ({
  page,
}) => {
  await page.goto("#/try");
  await write(page, bucket(7));
  await open(page, "window-edge");
  const variants = page.getByLabel("Policy of side A");
  await variants.selectOption("Your policy");
  await expect(editor(page, "Policy A")).toContainText("rate: 7/s");
  await write(page, bucket(8), "Policy A");
  await variants.selectOption({ index: 0 });
  await variants.selectOption("Your policy");
  await expect(editor(page, "Policy A")).toContainText("rate: 7/s");
  await button(page, "Bring back").click();
  await expect(editor(page, "Policy A")).toContainText("rate: 8/s");
});
