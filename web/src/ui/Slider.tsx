import { useId } from "preact/hooks";
import { number } from "./format";

interface Props {
  label: string;
  unit: string;
  min: number;
  max: number;
  step: number;
  /** Absent if there is nothing to slide. */
  value: number | undefined;
  onInput(value: number): void;
}

export function Slider({ label, unit, min, max, step, value, onInput }: Props) {
  const id = useId();
  const reading =
    value === undefined ? "not in the text" : number(value) + unit.replace(/^(?=\w)/, " ");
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
        value={value ?? min}
        disabled={value === undefined}
        onInput={({ currentTarget }) => onInput(currentTarget.valueAsNumber)}
      />
    </div>
  );
}
