/** Times the page and weighs its workers. */

const ROUNDS = 5;

export const show = ({ wall, cpu }) => `${wall.toFixed(0)} ms (${cpu.toFixed(0)} of CPU)`;

/** Milliseconds of CPU that the page's threads have used, workers included. */
export async function cpuTime(page) {
  const session = await page.context().browser().newBrowserCDPSession();
  const { processInfo } = await session.send("SystemInfo.getProcessInfo");
  await session.detach();
  const renderers = processInfo.filter(({ type }) => type === "renderer");
  return renderers.reduce((sum, { cpuTime }) => sum + cpuTime * 1000, 0);
}

/** Milliseconds from the edit that `act` makes to the first frame after every run has finished. */
export async function timed(page, act) {
  await page.evaluate(() => {
    let started = 0;
    for (const type of ["beforeinput", "input"]) {
      addEventListener(type, () => (started ||= performance.now()), { capture: true, once: true });
    }
    window.elapsed = new Promise((resolve) => {
      let hasRun = false;
      const observer = new MutationObserver(() => {
        const isBusy = document.querySelector("[aria-busy=true]") !== null;
        hasRun ||= isBusy;
        if (isBusy || !hasRun) return;
        observer.disconnect();
        requestAnimationFrame(() => setTimeout(() => resolve(performance.now() - started)));
      });
      observer.observe(document.body, { subtree: true, attributeFilter: ["aria-busy"] });
    });
  });
  const before = await cpuTime(page);
  await act();
  const wall = await page.evaluate(() => window.elapsed);
  return { wall, cpu: (await cpuTime(page)) - before };
}

/** Lets `megabytes` see the workers' Wasm memory. */
export function exposeMemory(context) {
  const hook = `for (const name of ["instantiate", "instantiateStreaming"]) {
    const real = WebAssembly[name];
    WebAssembly[name] = (...parts) =>
      real(...parts).then((made) => ((self.instance = made.instance ?? made), made));
  }`;
  return context.route("**/worker-*.js", async (route) => {
    const response = await route.fetch();
    await route.fulfill({ response, body: hook + (await response.text()) });
  });
}

export async function megabytes(page) {
  const sizes = page.workers().map((worker) => {
    return worker.evaluate(() => self.instance.exports.memory.buffer.byteLength);
  });
  return (Math.max(...(await Promise.all<number>(sizes))) / 1e6).toFixed(1);
}

/** From a keystroke at the end of an editor's text to its result: the median of several. */
export async function keystroke(page, name: string) {
  await page.getByRole("textbox", { name }).press("ControlOrMeta+End");
  const times = [];
  while (times.length < ROUNDS) times.push(await timed(page, () => page.keyboard.insertText("#")));
  const median = (clock) => times.map((time) => time[clock]).toSorted((a, b) => a - b)[ROUNDS >> 1];
  return { wall: median("wall"), cpu: median("cpu") };
}
