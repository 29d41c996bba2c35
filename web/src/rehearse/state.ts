/** A comparison: one scenario, met by two sides. */

import { batch, computed, effect, signal } from "@preact/signals";
import {
  presets as builtIn,
  check_policy,
  check_scenario,
  Flow,
  type Preset,
  type Variant,
} from "../../pkg/weir_web";
import type { SharedSide } from "../app/link";
import { ownPolicy } from "../app/ownPolicy";
import type { Rehearse, Rehearsed } from "../engine/protocol";
import { Runner } from "../engine/Runner";
import { cue } from "./playback";

export const OWN_VARIANT = "own";

export const presets = builtIn();
const [first] = presets;
if (!first) throw new Error("this build has no presets");

export const preset = signal(first);
export const scenario = signal("");
export const scenarioCheck = computed(() => check_scenario(scenario.value));

/** A request is the same one on both sides if it has the same place in the same group. */
export const picked = signal<{ group: number; number: number } | null>(null);

function choiceOf({ slug, policy, retry }: Variant): SharedSide {
  return { variant: slug, policy, retry: retry ?? "" };
}

export class Side {
  readonly choice = signal<SharedSide>({ variant: "", policy: "", retry: "" });
  readonly runner = new Runner<Rehearse, Rehearsed>();
  readonly #policy = computed(() => this.choice.value.policy);
  readonly problems = computed(() => check_policy(this.#policy.value));
  #flow: Flow | undefined;
  readonly flow = computed(() => {
    const [result, before] = [this.runner.result.value, this.#flow];
    const isAboutGroups = ["groups", "cost"].includes(preset.peek().focus);
    this.#flow = result ? new Flow(result.packed, isAboutGroups) : undefined;
    // Effects that still hold it run first.
    queueMicrotask(() => before?.free());
    return this.#flow;
  });
  readonly outcome = computed(() => this.flow.value?.outcome_without_journeys());
  readonly variant = computed(() =>
    preset.value.variants.find(({ slug }) => slug === this.choice.value.variant),
  );
  readonly label = computed(() => this.variant.value?.label ?? "Your policy");
  readonly pickedIndex = computed(() => {
    const request = picked.value;
    return request ? this.flow.value?.find(request.group, request.number) : undefined;
  });
  readonly pickedJourney = computed(() => this.journey(this.pickedIndex.value));

  constructor(readonly name: "A" | "B") {}

  journey(index: number | undefined) {
    return index === undefined || index < 0 ? undefined : this.flow.value?.journey(index);
  }

  change(part: Partial<SharedSide>) {
    this.choice.value = { ...this.choice.value, ...part };
  }

  choose(slug: string) {
    const variant = preset.value.variants.find((candidate) => candidate.slug === slug);
    this.change(variant ? choiceOf(variant) : { variant: OWN_VARIANT, policy: ownPolicy.value });
  }

  /** Called in an effect, it runs again whenever the texts change. */
  readonly run = () => {
    const { policy, retry } = this.choice.value;
    if (this.problems.value.length + scenarioCheck.value.problems.length > 0) {
      this.runner.stop("idle");
    } else {
      const job = { policy, scenario: scenario.value, retry: retry || undefined };
      this.runner.start({ kind: "rehearse", ...job });
    }
  };
}

export const sides = [new Side("A"), new Side("B")] as const;

export const outcomes = computed(() => sides.flatMap((side) => side.outcome.value ?? []));

const needsCue = signal(false);

effect(() => {
  const isRunning = sides.some(({ runner }) => runner.state.value === "running");
  if (!needsCue.value || isRunning || outcomes.value.length === 0) return;
  needsCue.value = false;
  cue(outcomes.value.map(({ series }) => series));
});

export function openComparison(slug: string, text: string, choices: SharedSide[]) {
  batch(() => {
    preset.value = presets.find((candidate) => candidate.slug === slug) ?? preset.value;
    scenario.value = text;
    picked.value = null;
    sides.forEach((side, index) => {
      side.change(choices[index] ?? {});
      side.runner.result.value = null;
    });
    needsCue.value = true;
  });
}

export function openPreset({ slug, scenario, variants }: Preset) {
  openComparison(slug, scenario, variants.map(choiceOf));
}

openPreset(first);
