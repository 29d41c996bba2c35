/** Random edits, switches, cancels and reloads. WEIR_SEEDS runs more of them. */

import { fingerprint, milliseconds, servedShare } from "../src/ui/format";
import { button, expect, expectText, figure, openOwn, region, test, write } from "./fixtures";
import { simulate } from "./programs";
import { bucket, endless, steady } from "./samples";

const STEPS = 24;
const BROKEN = "limits: [";
const EDITORS = { policyA: "Policy A", policyB: "Policy B", scenario: "Scenario" };

function generator(seed: number) {
  let state = seed;
  return (count: number) => {
    state = (Math.imul(state, 1664525) + 1013904223) >>> 0;
    return Math.floor((state / 2 ** 32) * count);
  };
}

/** Each side shows what the command finds for the text, or else no number at all. */
async function expectResults(page, texts) {
  await expect(page.locator(".side[aria-busy=false]")).toHaveCount(2);
  for (const [name, text] of Object.entries(EDITORS)) await expectText(page, text, texts[name]);
  for (const [side, policy] of Object.entries({ a: texts.policyA, b: texts.policyB })) {
    const name = `Side ${side.toUpperCase()}`;
    if (policy === BROKEN || texts.scenario === BROKEN || texts.scenario === endless) {
      await expect(region(page, name).locator(".figures b")).toHaveText(Array(4).fill("–"));
      continue;
    }
    const { callers } = (await simulate(policy, texts.scenario, "--side", side)).summary;
    const shown = (label) => figure(page, name, label).innerText();
    expect(await shown("Served")).toEqual(servedShare(callers));
    expect(await shown("Callers wait")).toEqual(milliseconds(callers.latency.p99));
    const stamp = `from policy ${fingerprint(policy)}, scenario ${fingerprint(texts.scenario)}`;
    expect(await region(page, name).locator(".stamp").innerText()).toEqual(stamp);
  }
}

for (let seed = 1; seed <= Number(process.env.WEIR_SEEDS ?? 1); seed++) {
  test(`results belong to their text, and no work is lost: seed ${seed}`, async ({ page }) => {
    const below = generator(Math.imul(seed, 0x9e3779b9));
    const scenario = () =>
      steady()
        .replace("1ms", `${1 + below(90)}ms`)
        .replace(
          "upstream",
          `side_b: { retry: ${["none", "openai", "curl"][below(3)]} }\nupstream`,
        );
    let texts = { policyA: bucket(25), policyB: bucket(50), scenario: scenario() };
    /** Every version that there has been, but for those that were undone. */
    const versions = [texts];
    const keep = (change) => {
      const next = { ...texts, ...change };
      if (JSON.stringify(next) !== JSON.stringify(texts)) versions.push(next);
      texts = next;
    };
    const edit = async (name, text) => {
      await write(page, text, EDITORS[name]);
      keep({ [name]: text });
    };
    const policy = () => (below(4) ? bucket(5 + below(90)) : BROKEN);
    const actions = [
      () => edit("policyA", policy()),
      () => edit("policyB", policy()),
      () => edit("scenario", below(5) ? scenario() : BROKEN),
      () => page.reload(),
      async () => {
        await page.goto(`#/${["window-edge", "flash-crowd", "replay"][below(3)]}`);
        await page.goto("#/service");
      },
      async () => {
        await page.goto("#/try");
        await page.getByLabel("Path").waitFor();
        await edit("policyA", policy());
        await page.goto("#/service");
      },
      async () => {
        const linked = { policyA: policy(), policyB: bucket(5 + below(90)), scenario: scenario() };
        await openOwn(page, linked, "try");
        await page.goto("#/service");
        keep(linked);
      },
      async () => {
        await edit("scenario", endless);
        for (const name of ["A", "B"].filter((side) => texts[`policy${side}`] !== BROKEN)) {
          await region(page, `Side ${name}`).getByRole("button", { name: "Cancel" }).click();
        }
        await expectResults(page, texts);
        await button(page, "Undo").click();
        versions.pop();
        texts = versions.at(-1);
      },
    ];

    // Quick edits of one text are undone as one, so the page's clock is put on between steps.
    await page.clock.setFixedTime(0);
    await openOwn(page, texts);
    for (let step = 1; step <= STEPS; step++) {
      await page.clock.setFixedTime(step * 60_000);
      await actions[step <= actions.length ? step - 1 : below(actions.length)]();
      await expectResults(page, texts);
    }

    await page.goto("#/try");
    for (const version of versions.toReversed()) {
      const stored = await page.evaluate(() => JSON.parse(localStorage["weir-workspace.1"]).now);
      expect(stored).toMatchObject(version);
      await button(page, "Undo").click();
    }
  });
}
