/** Runs one job at a time, in slices, so that a newer order can replace it. */

import init from "../../pkg/weir_web";
import initLogs from "../../pkg/weir_web_logs";
import { messageOf } from "../ui/format";
import type { Answer, Job, Order, Work } from "./protocol";
import { rehearse, sweep } from "./rehearse";
import { replay, suggest } from "./replay";

/** A quick job shows no progress bar, which would only flicker. */
const FIRST_PROGRESS_MS = 400;
const PROGRESS_EVERY_MS = 100;

/** Lets waiting orders in. Unlike a timer, a message is not held back. */
function breathe() {
  const { port1, port2 } = new MessageChannel();
  return new Promise((resolve) => {
    port1.onmessage = resolve;
    port2.postMessage(null);
  }).finally(() => port1.close());
}

function begin(job: Job): Work<unknown> {
  switch (job.kind) {
    case "rehearse":
      return rehearse(job);
    case "sweep":
      return sweep(job);
    case "replay":
      return replay(job);
    case "suggest":
      return suggest(job);
  }
}

let wanted = 0;
let running = Promise.resolve();
let ready: Promise<unknown>;

async function run(id: number, job: Job) {
  const answer = (message: Answer<unknown>) => postMessage(message);
  let due = performance.now() + FIRST_PROGRESS_MS;
  const report = (progress: number) => {
    if (performance.now() < due) return;
    due = performance.now() + PROGRESS_EVERY_MS;
    answer({ id, progress });
  };
  const work = begin(job);
  try {
    await ready;
    for (await breathe(); id === wanted; await breathe()) {
      const slice = await work.next();
      if (slice.done) return answer({ id, result: slice.value });
      report(slice.value);
    }
    await work.return(undefined);
  } catch (error) {
    answer({ id, error: messageOf(error) });
  }
}

addEventListener("message", ({ data: order }: MessageEvent<Order>) => {
  if ("module" in order) {
    ready = (typeof order.module === "string" ? initLogs : init)({ module_or_path: order.module });
    return;
  }
  const { id, job } = order;
  wanted = id;
  if (job) running = running.then(() => run(id, job));
});
