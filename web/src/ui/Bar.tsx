import { number } from "./format";

interface Props {
  value: number;
  max: number;
  tone: string;
}

/** A figure in a table, with its size drawn beneath it. */
export function Bar({ value, max, tone }: Props) {
  const width = `${max > 0 ? (100 * value) / max : 0}%`;
  return (
    <span class="bar">
      {number(value)}
      <i style={{ width, background: `var(--${tone})` }} />
    </span>
  );
}
