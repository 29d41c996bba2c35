import { join } from "node:path";
import {
  button,
  editor,
  expect,
  expectAccessible,
  expectNoSidewaysScroll,
  expectText,
  exported,
  figure,
  makeMine,
  open,
  openOwn,
  region,
  settled,
  test,
  write,
} from "./fixtures";
import { envoyPath, folderWith, run, simulate, weirPath } from "./programs";
import { accessLog, bucket, endless, steady } from "./samples";

const field = (page, name: string) => region(page, "Describe your service").getByLabel(name);
const legend = (page, chart: string, line: string) =>
  region(page, chart).locator(".key span", { hasText: line }).locator("b");

test("the form writes the scenario, and follows it", async ({ page }) => {
  const mine = `# mine\n${steady()}`;
  await openOwn(page, { scenario: mine });
  await expect(field(page, "Rate")).toHaveValue("100");
  await field(page, "Rate").fill("250");
  await field(page, "Callers").fill("30");
  await field(page, "Client").selectOption("urllib3");
  await field(page, "Pool").fill("8");
  await field(page, "Service time").fill("20");
  const written = mine
    .replace("100/s }", "250/s }\n    count: 30\n    retry: urllib3")
    .replace("1ms", "20ms\n  pool: 8");
  await expectText(page, "Scenario", written);

  await field(page, "Pool").fill("0.5");
  await expect(page.getByRole("alert")).toContainText("Pool is unchanged");
  await field(page, "Pool").fill("");
  await expectText(page, "Scenario", written.replace("\n  pool: 8", ""));
});

test("a log gives the scenario that the command fits to it", async ({ page }) => {
  const cwd = folderWith({ "access.log": accessLog, "notes.txt": "not a log" });
  const { stdout } = await run(weirPath(), ["suggest", "--scenario", "access.log"], { cwd });
  const fit = async (name) => {
    const chooser = page.waitForEvent("filechooser");
    await button(page, "Fit to a log").click();
    await (await chooser).setFiles(join(cwd, name));
  };
  await openOwn(page, { scenario: steady() });
  await fit("notes.txt");
  await expect(region(page, "Describe your service").getByRole("alert")).toBeVisible();
  await fit("access.log");
  await expect(page.getByText("now fitted to access.log")).toBeVisible();
  await settled(page);
  expect(await exported(page, "scenario.yaml")).toEqual(stdout);
  await button(page, "Undo that").click();
  await expectText(page, "Scenario", steady());
});

test("in flight is the mean, with the peak as a band", async ({ page }) => {
  const scenario = `duration: 5m
callers: [{ name: a, arrivals: { poisson: 400/s } }]
upstream: { pool: 50, service: 100ms }`;
  await openOwn(page, { scenario, policyA: "limits: []" });
  await expect(figure(page, "Side A", "In flight")).toHaveText("40");
  await expect(region(page, "Side A")).toContainText(/mean, 8[01]% busy; peak \d\d/);
  const [mean, peak] = ["In flight", "Peak"].map((it) => legend(page, "In flight and queued", it));
  expect(Number(await mean.first().innerText())).toBeLessThan(47);
  expect(Number(await peak.first().innerText())).toBeGreaterThan(47);
});

test("the text decides how callers retry, and a menu edits the text", async ({ page }) => {
  await makeMine(page, "retry-storm");
  const scenario = await exported(page, "scenario.yaml");
  const stormy = await figure(page, "Side A", "Amplification").innerText();
  const menu = (side) => page.getByLabel(`Callers retry on side ${side}`);
  await expect(region(page, "Side A")).toContainText("The trap");

  await menu("A").selectOption("obedient");
  await menu("B").selectOption("storm");
  await expect(editor(page, "Scenario")).toContainText("side_b: { retry: storm }");
  await expect(figure(page, "Side B", "Amplification")).toHaveText(stormy);
  await expect(region(page, "Side B")).toContainText(/three retries\s*The trap/);
  await expect(region(page, "Side A")).toContainText(/stated time\s*The cure/);

  await write(page, scenario.replaceAll("retry: storm", "retry: openai"), "Scenario");
  await expect(menu("A")).toHaveValue("openai");
  await expect(region(page, "Side A")).toContainText("Token bucket, retrying as openai");
  await expect(figure(page, "Side A", "Amplification")).not.toHaveText(stormy);

  await write(page, steady(), "Scenario");
  await expect(figure(page, "Side B", "Served")).toHaveText("100%");
  await expect(page.locator(".role")).toHaveCount(0);
  await expect(page.getByRole("alert")).toHaveCount(0);
});

test("a slider changes only the number that it shows", async ({ page }) => {
  await makeMine(page, "retry-storm");
  const service = (rate) => bucket(rate).replace("gate", "service");
  await write(page, service(25), "Policy A");
  await write(page, bucket(700), "Policy B");
  await page.getByRole("slider", { name: "A Limit" }).press("ArrowRight");
  await expectText(page, "Policy A", service(26));
  await expectText(page, "Policy B", bucket(700));
  await page.getByRole("slider", { name: "B Limit" }).press("ArrowLeft");
  await expectText(page, "Policy A", service(26));
  await expectText(page, "Policy B", bucket(690));
});

test("text that is broken or cancelled shows no numbers", async ({ page }) => {
  await openOwn(page, { policyA: bucket(25), policyB: bucket(50), scenario: steady() });
  await write(page, "limits: [", "Policy A");
  await open(page, "flash-crowd");
  await page.goto("#/service");
  await expect(figure(page, "Side B", "Served")).toHaveText("50%");
  await expect(region(page, "Side A").locator(".figures b")).toHaveText(Array(4).fill("–"));
  await expect(region(page, "Summary").locator("table")).toHaveCount(1);

  await write(page, endless, "Scenario");
  await region(page, "Side B").getByRole("button", { name: "Cancel" }).click();
  await expect(region(page, "Side B")).toContainText("The run was cancelled");
  await expect(page.locator(".side .figures b")).toHaveText(Array(8).fill("–"));
  await expect(page.locator(".results table, .chart")).toHaveCount(0);
});

test("a request that the run cut short is neither served nor failed", async ({ page }) => {
  await openOwn(page, { scenario: steady().replace("1ms", "2s") });
  await expect(figure(page, "Side B", "Served")).toHaveText("100%");
  await expect(region(page, "Side B")).toContainText("800 of 800; 200 unfinished");
  await field(page, "Service time").fill("4");
  await expect(figure(page, "Side B", "Served")).toHaveText("60–100%");
});

test("the picture, the legends, the needles and the clock show one moment", async ({ page }) => {
  await page.addInitScript(() => {
    const { fillText } = CanvasRenderingContext2D.prototype;
    CanvasRenderingContext2D.prototype.fillText = function (text, ...place) {
      if (text === "Callers offer") this.canvas.dataset.said = "";
      this.canvas.dataset.said += `${text}|`;
      fillText.call(this, text, ...place);
    };
  });
  const ramp = (duration) =>
    steady("a", duration).replace("steady: 100/s", "ramp: { from: 0/s, to: 90/s, poisson: true }");
  await openOwn(page, { scenario: ramp("10s"), policyA: bucket(25) });
  await page.getByRole("slider", { name: "Time" }).fill("401");
  for (const [seconds, moment] of [
    [20, 8.02],
    [900, 8.02],
    [5, 5],
  ]) {
    await write(page, ramp(`${seconds}s`), "Scenario");
    await settled(page);
    const { series } = await simulate(bucket(25), ramp(`${seconds}s`));
    const offered = series.offered[Math.floor((moment - 1e-6) / series.step)];
    const shown = await legend(page, "Load", "Offered").first().innerText();
    expect(Number(shown)).toBeCloseTo(offered, 1);
    const picture = page.locator("canvas.flow").first();
    await expect(picture).toHaveAttribute("data-said", RegExp(`^Callers offer\\|${shown}/s`));
    await expect(page.locator(".clock b")).toHaveText(
      seconds === 900 ? "0:00:08" : `${moment.toFixed(2)} s`,
    );
    for (const style of await page
      .locator(".needle")
      .evaluateAll((all) => all.map((it) => it.style.translate))) {
      expect(Number.parseFloat(style)).toBeCloseTo((100 * moment) / seconds, 2);
    }
  }
});

test("a sweep marks the knee, and agrees with the command", async ({ page }) => {
  await open(page);
  const card = region(page, "Find the limit");
  await button(page, "Sweep").click();
  await expect(card).toContainText("The knee is at 50. Beyond it, goodput gains nothing.");
  await expect(card.locator(".curve .knee")).toHaveCount(3);
  await expectAccessible(page);

  await card.getByLabel("Number to sweep").selectOption("upstream.service");
  await expect(card.locator(".curve")).toHaveCount(0);
  await card.getByLabel("From").fill("40");
  await button(page, "Sweep").click();
  await card.getByRole("button", { name: /^Use \d+ms$/ }).click();
  const { made_from, ...swept } = JSON.parse(await exported(page, "sweep.json"));
  const knee = swept.points[swept.knee.point].value;
  await expect(editor(page, "Scenario")).toContainText(`service: ${knee}ms`);
  const expected = await simulate(
    made_from.policy,
    made_from.scenario,
    "--sweep",
    "service=40..200",
  );
  expect(swept).toEqual(expected);
  await page.setViewportSize({ width: 360, height: 740 });
  await expect(() => expectNoSidewaysScroll(page)).toPass();

  await write(page, bucket(9));
  await expect(card.locator(".curve")).toHaveCount(0);
  await card.getByRole("spinbutton", { name: "To" }).fill("1");
  await button(page, "Sweep").click();
  await expect(card.getByRole("alert")).toContainText("must go up");
});

test("the exported Envoy configuration runs as it says", async ({ page }) => {
  await open(page);
  const configuration = await exported(page, "envoy-a.yaml");
  const cwd = folderWith({ "envoy-a.yaml": configuration });
  const [, fetch, start] = /^# +(weir .*)\n# +(envoy .*)/m.exec(configuration);
  const script = `${fetch} && ${start.replace("THIS-FILE", "envoy-a.yaml")} --mode validate`;
  const PATH = [join(weirPath(), ".."), join(envoyPath(), ".."), process.env.PATH].join(":");
  const { stdout } = await run("sh", ["-c", script], { cwd, env: { PATH } });
  expect(stdout).toContain("OK");
});
