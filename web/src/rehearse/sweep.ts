/** Runs one side again and again with one number changed, sharing the runs out among workers. */

import { batch, computed, signal } from "@preact/signals";
import {
  quantities,
  SweepPlan,
  type SweepPoint,
  sweep_knee,
  write_field,
} from "../../pkg/weir_web";
import type { Sweep } from "../engine/protocol";
import { Runner } from "../engine/Runner";
import { messageOf } from "../ui/format";
import { policyField, STARTER, type SweepChoice } from "../workspace/model";
import { choose, field } from "../workspace/store";
import { mainQuantity } from "./mainQuantity";
import { sides } from "./state";
import { editTexts, example, origin, scenario, texts } from "./subject";

const WORKERS = Math.min(Math.max(navigator.hardwareConcurrency, 2), 5);

const runners = Array.from({ length: WORKERS }, () => new Runner<Sweep, SweepPoint[]>());

const ownChoice = field("sweep");
const exampleChoice = signal({ slug: "", choice: STARTER.sweep });

const choice = computed(() => {
  if (!example.value) return ownChoice.value;
  const { slug, choice } = exampleChoice.value;
  return slug === example.value.preset.slug ? choice : STARTER.sweep;
});

export function chooseSweep(change: Partial<SweepChoice>) {
  const next = { ...choice.value, ...change };
  if (example.value) exampleChoice.value = { slug: example.value.preset.slug, choice: next };
  else choose({ sweep: next });
}

/** An example's cure is the side worth tuning. */
export const side = computed(() => {
  const usual = example.value ? sides[1] : sides[0];
  return sides.find(({ id }) => id === choice.value.side) ?? usual;
});

export const candidates = computed(() => ({
  policy: quantities(side.value.policy.value),
  scenario: quantities(scenario.value),
}));

/** The number to sweep: the chosen one if the text still has it. */
export const target = computed(() => {
  const { policy, scenario } = candidates.value;
  const all = [...policy, ...scenario];
  const suggested = origin.value?.sliders.map(({ path }) => path).toReversed() ?? [];
  const paths = [choice.value.path, ...suggested, mainQuantity(side.value.policy.value)?.path];
  const quantity = paths.map((path) => all.find((it) => it.path === path)).find(Boolean) ?? all[0];
  if (!quantity) return undefined;
  const name = policy.includes(quantity) ? policyField(side.value.id) : ("scenario" as const);
  return { ...quantity, name } as const;
});

function withPlan<T>(path: string, use: (plan: SweepPlan) => T): T {
  const plan = new SweepPlan(side.value.policy.value, scenario.value, path);
  try {
    return use(plan);
  } finally {
    plan.free();
  }
}

/** Its two ends, as they stand in the form. */
export const range = computed(() => {
  const { path, from, to } = choice.value;
  const number = target.value;
  if (!number || !side.value.isRunnable.value) return { from: "", to: "" };
  if (path === number.path && from + to !== "") return { from, to };
  const slider = origin.value?.sliders.find(
    (it) => it.path === number.path && it.min <= number.value && number.value <= it.max,
  );
  const ends = slider
    ? [slider.min, slider.max]
    : withPlan(number.path, (it) => it.default_range());
  return { from: String(ends[0]), to: String(ends[1]) };
});

/** All that a sweep's result depends on. The swept number's own value is no part of that. */
const inputs = computed(() => {
  const number = target.value;
  if (!number) return "";
  const blank = write_field(texts.value[number.name], number.path, `0${number.unit}`);
  const { scenario, [policyField(side.value.id)]: policy } = {
    ...texts.value,
    [number.name]: blank,
  };
  return JSON.stringify([policy, scenario, side.value.id, number.path, range.value]);
});

const started = signal<{ inputs: string; error?: string } | null>(null);
const isCurrent = computed(() => started.value?.inputs === inputs.value);

export function stopSweep() {
  batch(() => {
    for (const runner of runners) runner.stop("idle");
    started.value = null;
  });
}

/** Called in an effect, so that a sweep of text that has since changed is not run to its end. */
export function dropOutdatedSweep() {
  if (started.value && !isCurrent.value) stopSweep();
}

export function startSweep() {
  const path = target.value?.path;
  if (path === undefined) return;
  const { from, to } = range.value;
  batch(() => {
    stopSweep();
    chooseSweep({ path, from, to });
    started.value = { inputs: inputs.value };
    try {
      if (from === "" || to === "") throw new Error("a sweep needs both ends of its range");
      const all = Array.from(withPlan(path, (plan) => plan.values(Number(from), Number(to))));
      const { policy, id } = side.value;
      const job = { policy: policy.value, scenario: scenario.value, side: id, path };
      for (const [index, runner] of runners.entries()) {
        const values = all.filter((_, at) => at % WORKERS === index);
        runner.start({ kind: "sweep", ...job, values });
      }
    } catch (error) {
      started.value = { inputs: inputs.value, error: messageOf(error) };
    }
  });
}

export const sweepError = computed(() => {
  const failed = runners.map(({ status }) => status.value).find((it) => it.state === "failed");
  return isCurrent.value ? (started.value?.error ?? failed?.error) : undefined;
});

/** From 0 to 1 while it runs. */
export const sweepProgress = computed(() => {
  const statuses = runners.map(({ status }) => status.value);
  if (!statuses.some(({ state }) => state === "running")) return undefined;
  return (
    statuses.reduce((sum, it) => sum + (it.state === "running" ? it.progress : 1), 0) / WORKERS
  );
});

/** In the shape of `weir simulate --sweep --json`, with the text that made it. */
export const swept = computed(() => {
  const [job, number] = [runners[0]?.stamp.value, target.value];
  const isDone = runners.every(({ state }) => state.value === "done");
  if (!isCurrent.value || !isDone || !job || !number) return null;
  const points = runners.flatMap(({ result }) => result.value ?? []);
  points.sort((a, b) => a.value - b.value);
  const made_from = { policy: job.policy, scenario: job.scenario, side: job.side };
  return { made_from, path: job.path, unit: number.unit, points, knee: sweep_knee(points) };
});

export function adoptValue(value: number) {
  if (!target.value) return;
  const { name, path, unit } = target.value;
  const edited = write_field(texts.value[name], path, `${value}${unit}`);
  if (edited !== undefined) editTexts("Use a value from the sweep", { [name]: edited });
}
