import type { ComponentChildren } from "preact";
import { useId } from "preact/hooks";
import { exact } from "./format";

interface Props {
  label: ComponentChildren;
  unit: string;
  min: number;
  max: number;
  step: number;
  value: number;
  onInput(value: number): void;
}

export function Slider({ label, unit, min, max, step, value, onInput }: Props) {
  const id = useId();
  const reading = exact(value) + unit.replace(/^(?=\w)/, " ");
  return (
    <div class="slider">
      <label for={id}>{label}</label>
      <b aria-hidden="true">{reading}</b>
      <input
        id={id}
        type="range"
        aria-valuetext={reading}
        min={min}
        max={max}
        step={step}
        value={value}
        onInput={({ currentTarget }) => onInput(currentTarget.valueAsNumber)}
      />
    </div>
  );
}
