/** A comparison: one scenario, met by two sides. */

import { computed, effect, signal } from "@preact/signals";
import { check_policy, Flow } from "../../pkg/weir_web";
import type { Rehearse, Rehearsed } from "../engine/protocol";
import { Runner } from "../engine/Runner";
import { policyField, type SideName } from "../workspace/model";
import { example, focus, identity, origin, scenario, scenarioCheck, texts } from "./subject";
import { type Title, titleOf } from "./title";

/** A request is the same one on both sides if it has the same place in the same group. */
export const picked = signal<{
  group: number;
  number: number;
  side: SideName;
  /** The attempt that was picked on that side, from 0. */
  attempt: number;
} | null>(null);

export class Side {
  readonly name: string;
  readonly policy = computed(() => texts.value[policyField(this.id)]);
  readonly problems = computed(() => check_policy(this.policy.value));
  readonly isRunnable = computed(
    () => this.problems.value.length + scenarioCheck.value.problems.length === 0,
  );
  readonly runner = new Runner<Rehearse, Rehearsed>();
  /** Whether the result is from before the latest edit. */
  readonly isStale = computed(() => {
    const job = this.runner.stamp.value;
    return job !== null && (job.policy !== this.policy.value || job.scenario !== scenario.value);
  });
  #flow: Flow | undefined;
  readonly flow = computed(() => {
    const [result, before] = [this.runner.result.value, this.#flow];
    const isAboutGroups = ["groups", "cost"].includes(focus.peek());
    this.#flow = result ? new Flow(result.packed, isAboutGroups) : undefined;
    // Effects that still hold it run first.
    queueMicrotask(() => before?.free());
    return this.#flow;
  });
  readonly outcome = computed(() => this.flow.value?.outcome_without_journeys());
  /** The example's variant that this side was set to. */
  readonly variant = computed(() => {
    const slug = example.value?.variants[this.id === "a" ? 0 : 1];
    return example.value?.preset.variants.find((variant) => variant.slug === slug);
  });
  readonly title = computed<Title>(() => {
    const [job, outcome] = [this.runner.stamp.value, this.outcome.value];
    if (job && outcome) return titleOf(job, outcome, origin.value);
    return { label: this.variant.value?.label ?? `Policy ${this.name}` };
  });
  readonly pickedIndex = computed(() => {
    const request = picked.value;
    return request ? this.flow.value?.find(request.group, request.number) : undefined;
  });
  readonly pickedJourney = computed(() => this.journey(this.pickedIndex.value));

  constructor(readonly id: SideName) {
    this.name = id.toUpperCase();
  }

  journey(index: number | undefined) {
    return index === undefined || index < 0 ? undefined : this.flow.value?.journey(index);
  }

  readonly run = () => {
    if (!this.isRunnable.value) return this.runner.stop("idle");
    const job = { policy: this.policy.value, scenario: scenario.value, side: this.id };
    this.runner.start({ kind: "rehearse", ...job });
  };

  /** Runs again at each edit, until the function that it returns is called. */
  follow(): () => void {
    let followed: unknown;
    const dispose = effect(() => {
      const current = `${identity.value} ${this.variant.value?.slug}`;
      if (current !== followed) this.runner.stop("idle");
      followed = current;
      this.run();
    });
    return () => {
      dispose();
      this.runner.stop("idle");
    };
  }
}

export const sides = [new Side("a"), new Side("b")] as const;

export const outcomes = computed(() => sides.flatMap((side) => side.outcome.value ?? []));
export const isRunning = computed(() =>
  sides.some(({ runner }) => runner.state.value === "running"),
);
