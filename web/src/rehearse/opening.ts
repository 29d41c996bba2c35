/** Where the playhead should stand when a run is first shown, as a fraction of the run. */

import type { Series } from "../../pkg/weir_web";

/** How much is going on in each step, from 0 to 1. */
function drama({ offered, refused, failed, in_flight }: Series): number[] {
  const scaled = [offered, refused, failed, in_flight].map((column) => {
    const peak = Math.max(...column) || 1;
    return column.map((value) => value / peak);
  });
  const sums = offered.map((_, step) => scaled.reduce((sum, of) => sum + (of[step] ?? 0), 0));
  const peak = Math.max(...sums) || 1;
  return sums.map((sum) => sum / peak);
}

/** Just before the trouble starts. */
export function leadIn(series: Series): number {
  const steps = drama(series);
  const quiet = Math.min(...steps.slice(steps.length / 20));
  const start = steps.findIndex((level) => level > quiet + 0.12);
  return Math.max(start / steps.length - 0.06, 0);
}

/** In the thick of it, for those who see a still. */
export function climax(series: Series): number {
  const steps = drama(series);
  const peak = steps.findIndex((level) => level > 0.9);
  const lasts = steps.slice(peak).findIndex((level) => level < 0.7);
  return (peak + Math.max((lasts < 0 ? steps.length - peak : lasts) / 2, 1)) / steps.length;
}
