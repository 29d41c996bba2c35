import { Rehearsal, type Step, SweepPlan, type SweepPoint } from "../../pkg/weir_web";
import type { Rehearse, Rehearsed, Sweep, Work } from "./protocol";

const EVENTS_IN_A_SLICE = 50_000;

/** Frees the rehearsal if it is abandoned; otherwise, finishing it does. */
async function* play(rehearsal: Rehearsal, progress: (fraction: number) => number): Work<Step> {
  let step: Step | undefined;
  try {
    do {
      step = rehearsal.advance(EVENTS_IN_A_SLICE);
      if (!step.done) yield progress(step.fraction);
    } while (!step.done);
  } finally {
    if (!step?.done) rehearsal.free();
  }
  return step;
}

export async function* rehearse({ policy, scenario, side }: Rehearse): Work<Rehearsed> {
  const rehearsal = new Rehearsal(policy, scenario, side);
  const { overrun } = yield* play(rehearsal, (fraction) => fraction);
  return { packed: rehearsal.finish(), overrun };
}

export async function* sweep({ policy, scenario, side, path, values }: Sweep): Work<SweepPoint[]> {
  const plan = new SweepPlan(policy, scenario, path);
  const points: SweepPoint[] = [];
  const progress = (fraction: number) => (points.length + fraction) / values.length;
  try {
    for (const value of values) {
      const rehearsal = plan.rehearse(value, side);
      const { overrun } = yield* play(rehearsal, progress);
      const figures = rehearsal.figures();
      points.push({ value, figures: overrun ? undefined : figures });
      yield progress(0);
    }
    return points;
  } finally {
    plan.free();
  }
}
