/** What is being rehearsed: the workspace, or a read-only example. */

import { batch, computed, signal } from "@preact/signals";
import { check_scenario, type Preset, read_retries, write_retries } from "../../pkg/weir_web";
import { policyField, type SideName, STARTER, type Texts } from "../workspace/model";
import { presetNamed } from "../workspace/presets";
import { edit, field, generation, replace, workspace } from "../workspace/store";

interface Example {
  preset: Preset;
  /** The slug of the variant on each side. */
  variants: string[];
  /** The variants' texts, as the sliders have left them. */
  texts: Texts;
}

export const example = signal<Example | null>(null);

export const texts = computed<Texts>(() => example.value?.texts ?? workspace.value);
export const scenario = computed(() => texts.value.scenario);
export const scenarioCheck = computed(() => check_scenario(scenario.value));
/** For sides A and B. A name is empty where each group has its own way. */
export const retries = computed(() => read_retries(scenario.value));

const originSlug = field("origin");
/** The preset that is shown, or that the workspace was copied from. */
export const origin = computed(() => example.value?.preset ?? presetNamed(originSlug.value));
export const focus = computed(() => origin.value?.focus ?? "load");

/** Changes when the subject is another one, and not just an edit of the last. */
export const identity = computed(() => example.value?.preset.slug ?? generation.value);

function variantsOf(preset: Preset, slugs: string[]) {
  const named = (slug?: string) => preset.variants.find((variant) => variant.slug === slug);
  return [0, 1].map((side) => named(slugs[side]) ?? preset.variants[side]);
}

/** The texts that run these two variants, starting from `base` as the scenario. */
export function textsOf(preset: Preset, slugs: string[], base = preset.scenario): Texts {
  const [a, b] = variantsOf(preset, slugs);
  const written = a?.retry && b?.retry ? write_retries(base, a.retry, b.retry) : base;
  return { policyA: a?.policy ?? "", policyB: b?.policy ?? "", scenario: written ?? base };
}

export function openExample(preset: Preset, slugs: string[] = [], shared?: Texts) {
  const variants = variantsOf(preset, slugs).map((variant) => variant?.slug ?? "");
  example.value = { preset, variants, texts: shared ?? textsOf(preset, variants) };
}

export function chooseVariant(side: SideName, slug: string) {
  if (!example.value) return;
  const { preset, texts } = example.value;
  const variants = example.value.variants.with(side === "a" ? 0 : 1, slug);
  const { scenario, [policyField(side)]: policy } = textsOf(preset, variants, texts.scenario);
  example.value = { preset, variants, texts: { ...texts, scenario, [policyField(side)]: policy } };
}

/** In an example, only the sliders call this, and nothing is kept. */
export function editTexts(label: string, values: Partial<Texts>) {
  if (example.value) example.value = { ...example.value, texts: { ...texts.value, ...values } };
  else edit(label, values);
}

export function makeMine() {
  if (!example.value) return;
  const { preset, texts } = example.value;
  const copy = { ...texts, origin: preset.slug, sweep: STARTER.sweep };
  batch(() => {
    replace(`Copy “${preset.title}”`, copy, `“${preset.title}” is now in your workspace.`);
    example.value = null;
  });
  history.pushState(null, "", "#/service");
}
