import { Rehearsal, type Step } from "../../pkg/weir_web";
import type { Rehearse, Rehearsed, Work } from "./protocol";

const EVENTS_IN_A_SLICE = 50_000;

export async function* rehearse({ policy, scenario, retry }: Rehearse): Work<Rehearsed> {
  const rehearsal = new Rehearsal(policy, scenario, retry);
  let step: Step | undefined;
  try {
    do {
      step = rehearsal.advance(EVENTS_IN_A_SLICE);
      if (!step.done) yield step.fraction;
    } while (!step.done);
  } finally {
    // Finishing frees it too.
    if (!step?.done) rehearsal.free();
  }
  return { packed: rehearsal.finish(), overrun: step.overrun };
}
