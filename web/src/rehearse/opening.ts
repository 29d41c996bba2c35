/** Where the playhead should stand when a run is first shown, as a fraction of the run. */

import type { Series } from "../../pkg/weir_web";

const COLUMNS = ["offered", "admitted", "refused", "failed", "in_flight", "queued"] as const;

/** The sum of each step's values, with each column scaled to its peak in `runs`; at most 1. */
function score(runs: Series[], value: (values: number[]) => number): number[] {
  const scaled = COLUMNS.map((column) => {
    const peak = Math.max(...runs.flatMap((series) => series[column])) || 1;
    return (step: number) => value(runs.map((series) => series[column][step] ?? 0)) / peak;
  });
  const sums = runs[0]?.offered.map((_, step) => scaled.reduce((sum, at) => sum + at(step), 0));
  const peak = Math.max(...(sums ?? [])) || 1;
  return sums?.map((sum) => sum / peak) ?? [];
}

/** Just before the trouble starts. */
export function leadIn(runs: Series[]): number {
  const steps = score(runs, (values) => Math.max(...values));
  const quiet = Math.min(...steps.slice(steps.length / 20));
  const start = steps.findIndex((level) => level > quiet + 0.12);
  return Math.max(start / steps.length - 0.06, 0) || 0;
}

/** Where the sides differ most, for those who see a still. */
export function climax(runs: Series[]): number {
  const steps = score(runs, (values) => Math.max(...values) - 0.9 * Math.min(...values));
  const peak = steps.findIndex((level) => level > 0.9);
  const after = steps.slice(peak);
  const lasts = [...after, 0].findIndex((level) => level < 0.7);
  return Math.min(Math.max(peak + lasts / 2, 0) / steps.length, 1) || 0;
}
