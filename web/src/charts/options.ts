import uPlot from "uplot";
import type { FaultSpan } from "../../pkg/weir_web";
import { colour, translucent } from "../app/theme";
import { duration } from "../ui/format";
import type { Line } from "./Key";

export interface Axes {
  height: number;
  /** In seconds. */
  duration: number;
  /** The greatest value to show. Charts that are compared get the same. */
  max: number;
  format(value: number): string;
  formatTime?(seconds: number): string;
  formatTick?(value: number): string;
}

type Live = { current: Axes & { lines: Line[]; faults?: FaultSpan[] } };

const MINUTE = 60;
const HOUR = 3600;
const TIME_STEPS = [
  ...[0.001, 0.01, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 30],
  ...[1, 2, 5, 10, 15, 30].map((minutes) => minutes * MINUTE),
  ...[1, 2, 6, 12, 24, 48, 168, 720, 8760, 87_600].map((hours) => hours * HOUR),
];

/** The plot reads `live` at each redraw, so new data does not need a new plot. */
export function options(
  live: Live,
  width: number,
  onCursor: (index: number | null) => void,
): uPlot.Options {
  const family = getComputedStyle(document.body).fontFamily;
  const muted = colour("muted");
  const axis = { stroke: muted, font: `11px ${family}`, ticks: { show: false }, gap: 5 };
  return {
    width,
    height: live.current.height,
    padding: [8, 24, 0, 0],
    legend: { show: false },
    cursor: { y: false, drag: { x: false, y: false }, points: { size: 6 }, sync: { key: "time" } },
    scales: {
      x: { time: false, range: () => [0, live.current.duration] },
      y: { range: () => [0, (live.current.max || 1) * 1.08] },
    },
    axes: [
      {
        ...axis,
        size: 26,
        gap: 8,
        space: 72,
        incrs: TIME_STEPS,
        grid: { show: false },
        values: (_, ticks) => ticks.map(live.current.formatTime ?? duration),
      },
      {
        ...axis,
        size: 48,
        space: 28,
        grid: { stroke: colour("line"), width: 1 },
        values: (_, ticks) => ticks.map(live.current.formatTick ?? live.current.format),
      },
    ],
    series: [
      {},
      ...live.current.lines.map(({ tone, dash, fill, band }) => ({
        stroke: colour(tone),
        fill: fill || band ? translucent(colour(tone), 0.16) : undefined,
        dash: dash?.map((length) => length * uPlot.pxRatio),
        width: band ? 0 : 1.75,
        points: { show: false, size: 5, fill: colour(tone), filter: lonePoints },
      })),
    ],
    hooks: {
      setCursor: [(plot) => onCursor(plot.cursor.idx ?? null)],
      drawClear: [(plot) => shadeFaults(plot, live.current.faults ?? [], muted)],
    },
  };
}

/** A value between two gaps has no line to show it. */
function lonePoints(plot: uPlot, series: number): number[] {
  const values = Array.from(plot.data[series] ?? []);
  const has = (index: number) => typeof values[index] === "number";
  return values.flatMap((_, at) => (has(at) && !has(at - 1) && !has(at + 1) ? [at] : []));
}

function shadeFaults(plot: uPlot, faults: FaultSpan[], tone: string) {
  const { ctx, bbox } = plot;
  const x = (time: number) => Math.min(plot.valToPos(time, "x", true), bbox.left + bbox.width);
  ctx.save();
  ctx.fillStyle = translucent(tone, 0.09);
  for (const { from, until } of faults) {
    ctx.fillRect(x(from), bbox.top, x(until) - x(from), bbox.height);
  }
  ctx.restore();
}
