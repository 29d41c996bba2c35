export interface Line {
  label: string;
  /** A colour of the stylesheet. Lines of one chart also differ in `dash` or `fill`. */
  tone: string;
  values: (number | undefined)[];
  dash?: number[];
  fill?: boolean;
  /** Drawn as a faint area with no line, to show how far another line strays. */
  band?: boolean;
}

interface Props {
  lines: Line[];
  /** Called as it renders, so only the key follows the playhead. */
  index(): number | null;
  format(value: number): string;
}

/** Names each line, and reads out its value under the pointer or the playhead. */
export function Key({ lines, index, format }: Props) {
  const step = index();
  const reading = ({ values }: Line) => {
    if (step === null) return "";
    const value = values[step];
    return value === undefined ? "–" : format(value);
  };
  return (
    <figcaption class="key">
      {lines.map((line) => (
        <span>
          <svg viewBox="0 0 18 10" aria-hidden="true" style={{ color: `var(--${line.tone})` }}>
            {(line.fill || line.band) && <rect y="2" width="18" height="8" />}
            {!line.band && (
              <path d={`M0 ${line.fill ? 2 : 5}h18`} stroke-dasharray={line.dash?.join(" ")} />
            )}
          </svg>
          {line.label} <b>{reading(line)}</b>
        </span>
      ))}
    </figcaption>
  );
}
