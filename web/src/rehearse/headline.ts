import type { Focus, Outcome, Summary } from "../../pkg/weir_web";
import type { Figure } from "../ui/Figures";
import { compact, duration, milliseconds, number, percent } from "../ui/format";
import { outcomes } from "./state";

/** Holds the place of the figures until there are some. */
export const pending: Figure[] = Array(3).fill({ label: "\u00a0", value: "–", note: "\u00a0" });

function served(label: string, { served, requests }: Summary["callers"]): Figure {
  const note = `${compact(served)} of ${compact(requests)}`;
  return { label, value: percent(served, requests), note };
}

/** Three figures for a side. The first is the one that the preset's story turns on. */
export function headline(outcome: Outcome, focus: Focus): Figure[] {
  const { callers, limiter, service, groups } = outcome.summary;
  const all = served("Served", callers);
  const amplification = {
    label: "Amplification",
    value: `${number(callers.amplification)}×`,
    note: "offered ÷ demand",
  };
  const wait = {
    label: "Callers wait",
    value: callers.latency ? milliseconds(callers.latency.p99) : "–",
    note: "99th percentile",
  };
  const inFlight = {
    label: "In flight",
    value: number(service.peak_in_flight),
    note: "at the peak",
  };
  if (limiter.peak_in_span) {
    const { admitted, seconds } = limiter.peak_in_span;
    const note = `in any ${duration(seconds)}`;
    return [{ label: "Most admitted", value: number(admitted), note }, inFlight, all];
  }
  const [smallest] = groups.toSorted((a, b) => a.callers.requests - b.callers.requests);
  switch (focus) {
    case "load": {
      const isRetried = outcomes.value.some(({ summary }) => summary.callers.amplification !== 1);
      const rate = `${number(limiter.admitted / outcome.duration)}/s`;
      const admitted = { label: "Admitted", value: rate, note: "on average" };
      return [isRetried ? amplification : admitted, all, wait];
    }
    case "latency":
      return [wait, all, amplification];
    case "in_flight":
      return [inFlight, all, amplification];
    case "cost":
      return [{ label: "Work accepted", value: compact(service.cost), note: "in cost" }, all, wait];
    case "groups":
      return [
        smallest ? served(`Served: ${smallest.name}`, smallest.callers) : amplification,
        served("Served: all", callers),
        wait,
      ];
  }
}
