/** Runs one job at a time, in slices, so that a newer order can replace it. */

import { initSync, Rehearsal, type Step } from "../../pkg/weir_web";
import { messageOf } from "../ui/format";
import type { Answer, Job, Order, Rehearse, Rehearsed } from "./protocol";

const EVENTS_IN_A_SLICE = 100_000;
const PROGRESS_EVERY_MS = 100;

/** Yields its progress after each slice. */
type Work<T> = AsyncGenerator<number, T>;

async function* rehearse({ policy, scenario, retry }: Rehearse): Work<Rehearsed> {
  const started = performance.now();
  const rehearsal = new Rehearsal(policy, scenario, retry);
  let step: Step | undefined;
  try {
    for (step = rehearsal.advance(EVENTS_IN_A_SLICE); !step.done; ) {
      yield step.fraction;
      step = rehearsal.advance(EVENTS_IN_A_SLICE);
    }
  } finally {
    if (!step?.done) rehearsal.free();
  }
  const outcome = rehearsal.finish();
  return { outcome, overrun: step.overrun, milliseconds: performance.now() - started };
}

/** Lets waiting orders in. Unlike a timer, a message is not held back. */
function breathe() {
  const { port1, port2 } = new MessageChannel();
  return new Promise((resolve) => {
    port1.onmessage = resolve;
    port2.postMessage(null);
  }).finally(() => port1.close());
}

let wanted = 0;

async function run(id: number, job: Job) {
  const answer = (message: Answer<unknown>) => postMessage(message);
  const work: Work<unknown> = rehearse(job);
  let reported = performance.now();
  try {
    for (await breathe(); id === wanted; await breathe()) {
      const slice = await work.next();
      if (slice.done) return answer({ id, result: slice.value });
      if (performance.now() - reported > PROGRESS_EVERY_MS) {
        reported = performance.now();
        answer({ id, progress: slice.value });
      }
    }
    await work.return(undefined);
  } catch (error) {
    answer({ id, error: messageOf(error) });
  }
}

addEventListener("message", ({ data: order }: MessageEvent<Order>) => {
  if ("module" in order) {
    initSync(order);
  } else {
    wanted = order.id;
    if (order.job) void run(order.id, order.job);
  }
});
