/** One measure against a swept number. */

import { useRef } from "preact/hooks";
import { useWidth } from "../ui/useWidth";

interface Props {
  label: string;
  /** A colour of the stylesheet. */
  tone: string;
  /** In order of x. */
  points: [x: number, y: number | undefined][];
  format(y: number): string;
  tick?(y: number): string;
  formatX(x: number): string;
  /** These two are indexes into the points. */
  knee: number | undefined;
  shown: number;
  /** The x that the text has now. */
  now: number | undefined;
  onPoint(index: number | null): void;
}

const HEIGHT = 150;
const MARGIN = { left: 46, right: 8, top: 18, bottom: 22 };

/** The next round number up, whose half is round too. */
function ceiling(value: number): number {
  const power = 10 ** Math.floor(Math.log10(value || 1));
  return ([1, 1.2, 1.6, 2, 3, 4, 5, 6, 8].find((it) => it * power >= value) ?? 10) * power;
}

export function Curve(props: Props) {
  const { label, tone, points, format, tick = format, formatX, knee, shown, now, onPoint } = props;
  const host = useRef<HTMLElement>(null);
  const width = useWidth(host);
  const [first = 0, last = 1] = [points[0]?.[0], points.at(-1)?.[0]];
  const top = ceiling(Math.max(...points.map(([, y]) => y ?? 0)));
  const [right, bottom] = [width - MARGIN.right, HEIGHT - MARGIN.bottom];
  const across = (x: number) =>
    MARGIN.left + ((x - first) / (last - first)) * (right - MARGIN.left);
  const up = (y: number) => bottom - (y / top) * (bottom - MARGIN.top);
  const path = points.map(([x, y], index) => {
    if (y === undefined) return "";
    return `${points[index - 1]?.[1] === undefined ? "M" : "L"}${across(x)} ${up(y)}`;
  });
  const [shownX = 0, shownY] = points[shown] ?? [];
  const kneeX = knee === undefined ? undefined : points[knee]?.[0];
  const nearest = ({ clientX, currentTarget }: PointerEvent & { currentTarget: SVGElement }) => {
    const offset = clientX - currentTarget.getBoundingClientRect().left;
    const distances = points.map(([x]) => Math.abs(across(x) - offset));
    onPoint(distances.indexOf(Math.min(...distances)));
  };
  return (
    <figure class="curve" ref={host} style={{ "--tone": `var(--${tone})` }}>
      <figcaption>
        {label} <b>{shownY === undefined ? "–" : format(shownY)}</b> at {formatX(shownX)}
      </figcaption>
      <svg
        width={width}
        height={HEIGHT}
        role="img"
        aria-label={`${label} against the swept number. The table below has the figures.`}
        onPointerMove={nearest}
        onPointerLeave={() => onPoint(null)}
      >
        {[0, top / 2, top].map((y) => (
          <>
            <path class="grid" d={`M${MARGIN.left} ${up(y)}H${right}`} />
            <text x={MARGIN.left - 6} y={up(y) + 4} text-anchor="end">
              {tick(y)}
            </text>
          </>
        ))}
        <text x={MARGIN.left} y={HEIGHT - 4}>
          {formatX(first)}
        </text>
        <text x={right} y={HEIGHT - 4} text-anchor="end">
          {formatX(last)}
        </text>
        {now !== undefined && now >= first && now <= last && (
          <path class="now" d={`M${across(now)} ${bottom + 1}l4 6h-8z`}>
            <title>In the text now: {formatX(now)}</title>
          </path>
        )}
        {kneeX !== undefined && (
          <g class="knee">
            <path d={`M${across(kneeX)} ${MARGIN.top - 4}V${bottom}`} />
            <text x={across(kneeX)} y={10} text-anchor="middle">
              knee
            </text>
          </g>
        )}
        <path class="line" d={path.join("")} />
        {points.map(
          ([x, y], index) =>
            y !== undefined && <circle cx={across(x)} cy={up(y)} r={index === shown ? 4 : 2} />,
        )}
      </svg>
    </figure>
  );
}
