import type { ComponentProps } from "preact";

interface Props extends Omit<ComponentProps<"input">, "type" | "role"> {
  label: string;
  unit: string;
}

/** A number that is not negative, with its unit beside it. */
export function UnitField({ label, unit, ...input }: Props) {
  return (
    <label class="field">
      {label}
      <span class="with-unit">
        <input type="number" min={0} step="any" {...input} />
        {unit}
      </span>
    </label>
  );
}
