import type { CallerView, Focus, Outcome } from "../../pkg/weir_web";
import type { Figure } from "../ui/Figures";
import { compact, duration, milliseconds, number, percent, servedShare } from "../ui/format";
import { outcomes } from "./state";

/** Holds the place of the figures until there are some. */
export const pending: Figure[] = Array(4).fill({ label: "\u00a0", value: "–", note: "\u00a0" });

function served(label: string, callers: CallerView): Figure {
  const finished = `${compact(callers.served)} of ${compact(callers.served + callers.gave_up)}`;
  const isMany = callers.unfinished > 0.01 * callers.requests;
  const note = isMany ? `${finished}; ${compact(callers.unfinished)}\u00a0unfinished` : finished;
  return { label, value: servedShare(callers), note };
}

/** Four figures for a side. The first is the one that the story turns on. */
export function headline(outcome: Outcome, focus: Focus): Figure[] {
  const { callers, limiter, service, groups } = outcome.summary;
  const all = served("Served", callers);
  const wait = {
    label: "Callers wait",
    value: callers.latency ? milliseconds(callers.latency.p99) : "–",
    note: "99th percentile",
  };
  const busy = service.utilisation === undefined ? "" : `, ${percent(service.utilisation, 1)} busy`;
  const inFlight = {
    label: "In flight",
    value: number(
      service.mean_in_flight < 10 ? service.mean_in_flight : Math.round(service.mean_in_flight),
    ),
    note: `mean${busy}; peak ${compact(service.peak_in_flight)}`,
  };
  const isRetried = outcomes.value.some(({ summary }) => summary.callers.amplification !== 1);
  const rate = limiter.admitted / outcome.duration;
  const load = isRetried
    ? {
        label: "Amplification",
        value: `${number(callers.amplification)}×`,
        note: "offered ÷ demand",
      }
    : {
        label: "Admitted",
        value: `${(rate < 1e4 ? number : compact)(rate)}/s`,
        note: "on average",
      };
  if (limiter.peak_in_span) {
    const { admitted, seconds } = limiter.peak_in_span;
    const note = `in any ${duration(seconds)}`;
    return [{ label: "Most admitted", value: number(admitted), note }, all, wait, inFlight];
  }
  const [smallest] = groups.toSorted((a, b) => a.callers.requests - b.callers.requests);
  switch (focus) {
    case "load":
      return [load, all, wait, inFlight];
    case "latency":
      return [wait, all, load, inFlight];
    case "in_flight": {
      const wasted = { label: "Wasted", value: compact(service.wasted), note: "replies to nobody" };
      return [inFlight, all, wasted, wait];
    }
    case "cost": {
      const work = { label: "Work taken", value: compact(service.cost), note: "in cost" };
      return [work, all, wait, inFlight];
    }
    case "groups":
      return [
        smallest ? served(`Served: ${smallest.name}`, smallest.callers) : load,
        served("Served: all", callers),
        wait,
        inFlight,
      ];
  }
}
