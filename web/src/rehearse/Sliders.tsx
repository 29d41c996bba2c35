/** Each slider stands for one number in one text, and changes nothing else. */

import { computed } from "@preact/signals";
import { useRef } from "preact/hooks";
import { type Quantity, read_quantity, write_field } from "../../pkg/weir_web";
import { Slider } from "../ui/Slider";
import { Tag } from "../ui/Tag";
import { policyField, type SideName, type Texts } from "../workspace/model";
import { mainQuantity } from "./mainQuantity";
import { sides } from "./state";
import { editTexts, example, origin, scenario, texts } from "./subject";

interface Range {
  min: number;
  max: number;
  step: number;
}

interface Setting {
  label: string;
  quantity: Quantity;
  /** The range that a preset suggests. */
  range?: Range;
  /** The policies that it changes; none for a number of the scenario. */
  of: SideName[];
}

const settings = computed<Setting[]>(() => {
  const suggested = origin.value?.sliders ?? [];
  const found = (file: string, text: string, of: SideName[]) =>
    suggested.flatMap((range) => {
      const quantity = range.file === file && read_quantity(text, range.path);
      return quantity ? [{ label: range.label, quantity, range, of }] : [];
    });
  const [a = [], b = []] = sides.map(({ id, policy }): Setting[] => {
    const preset = found("policy", policy.value, [id]);
    const quantity = !example.value && preset.length === 0 && mainQuantity(policy.value);
    if (!quantity) return preset;
    return [{ label: `Limit: ${quantity.path.split(".")[1]}`, quantity, of: [id] }];
  });
  // An example that compares callers has one policy, which is shown twice.
  const isOnePolicy = example.value && sides[0].policy.value === sides[1].policy.value;
  const ofPolicies = isOnePolicy
    ? a.map((it): Setting => ({ ...it, of: ["a", "b"] }))
    : [...a, ...b];
  return [...found("scenario", scenario.value, []), ...ofPolicies];
});

function fits({ min, max, step }: Range, value: number): boolean {
  const steps = (value - min) / step;
  return value >= min && value <= max && Math.abs(steps - Math.round(steps)) < 1e-6;
}

/** Up to three times the value, in steps that land on it, so that a nudge is a small change. */
function rangeAround(value: number): Range {
  let step = 10 ** Math.floor(Math.log10(Math.max(value, 1) / 10));
  if (Number.isInteger(value)) step = Math.max(step, 1);
  while (step > 1e-6 && !fits({ min: 0, max: value, step }, value)) step /= 10;
  step = Number(step.toPrecision(1));
  return { min: Math.min(step, value), max: Math.max(3 * value, 10 * step), step };
}

function SettingSlider({ setting: { label, quantity, range, of } }: { setting: Setting }) {
  const { path, value, unit } = quantity;
  // The range holds still under the thumb, and follows a number that was typed.
  const held = useRef<{ value: number; range: Range } | null>(null);
  if (held.current?.value !== value) {
    held.current = { value, range: range && fits(range, value) ? range : rangeAround(value) };
  }
  const { min, max, step } = held.current.range;
  const slide = (slid: number) => {
    held.current = { value: slid, range: { min, max, step } };
    const names: (keyof Texts)[] = of.length ? of.map(policyField) : ["scenario"];
    const edited = names.map((name) => {
      return [name, write_field(texts.value[name], path, `${slid}${unit}`) ?? texts.value[name]];
    });
    editTexts(`Slide ${label} ${of.join("").toUpperCase()}`.trim(), Object.fromEntries(edited));
  };
  const tagged = (
    <>
      {of.map((side) => (
        <Tag side={side} />
      ))}{" "}
      <span>{label}</span>
    </>
  );
  return <Slider {...{ min, max, step, value, unit }} label={tagged} onInput={slide} />;
}

export function Sliders() {
  return (
    <section class="card sliders" aria-label="Sliders">
      {settings.value.map((setting) => (
        <SettingSlider key={`${setting.of} ${setting.quantity.path}`} setting={setting} />
      ))}
    </section>
  );
}
