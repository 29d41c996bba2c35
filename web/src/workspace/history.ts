/** A workspace with its undo history, as plain data. */

import type { Workspace } from "./model";

export interface Step {
  /** What was done, such as "Open a link". */
  label: string;
  /** Whether it replaced text outright, as opposed to editing it. */
  replaces: boolean;
  /** The values that cross this step: the old ones for undo, the new ones for redo. */
  values: Partial<Workspace>;
}

export interface History {
  now: Workspace;
  /** In both, the last step is the nearest. */
  past: Step[];
  future: Step[];
}

const MAX_STEPS = 200;

function valuesOf(workspace: Workspace, fields: Partial<Workspace>): Partial<Workspace> {
  const entries = Object.entries(workspace).filter(([name]) => name in fields);
  return Object.fromEntries(entries);
}

/** With `continues`, the change becomes part of the last step, as a run of keystrokes does. */
export function record(history: History, step: Step, continues: boolean): History {
  const { now, past } = history;
  const before = valuesOf(now, step.values);
  const last = continues ? past.at(-1) : undefined;
  const recorded = { ...step, values: { ...before, ...last?.values } };
  const steps = [...(last ? past.slice(0, -1) : past), recorded];
  return {
    now: { ...now, ...step.values },
    past: steps.length > MAX_STEPS ? shorten(steps) : steps,
    future: [],
  };
}

/**
 * One step fewer. The oldest edit is merged into the step before it, so that typing never pushes
 * out the work that a link or an example replaced.
 */
export function shorten(past: Step[]): Step[] {
  const at = past.findIndex((step) => !step.replaces);
  const [before, edit] = [past[at - 1], past[at]];
  if (!before || !edit) return past.slice(1);
  return past.toSpliced(at - 1, 2, { ...before, values: { ...edit.values, ...before.values } });
}

export function undo({ now, past, future }: History): History {
  const step = past.at(-1);
  if (!step) return { now, past, future };
  return {
    now: { ...now, ...step.values },
    past: past.slice(0, -1),
    future: [...future, { ...step, values: valuesOf(now, step.values) }],
  };
}

export function redo({ now, past, future }: History): History {
  const mirrored = undo({ now, past: future, future: past });
  return { now: mirrored.now, past: mirrored.future, future: mirrored.past };
}
