import type { ComponentChildren } from "preact";
import type { Focus, Outcome } from "../../pkg/weir_web";
import { Chart } from "../charts/Chart";
import type { Line } from "../charts/Key";
import { compact, milliseconds, number } from "../ui/format";
import { GroupTable } from "./GroupTable";
import { Pair } from "./Pair";
import { pauseAt, runLength, time } from "./playback";
import { outcomes } from "./state";
import { focus } from "./subject";

const GROUP_STYLES = [
  { tone: "first" },
  { tone: "retry", dash: [6, 3] },
  { tone: "held", dash: [2, 3] },
  { tone: "served", dash: [9, 3, 2, 3] },
];

interface Topic {
  title: string;
  note: string;
  lines?(outcome: Outcome): Line[];
  format?(value: number): string;
  table?(outcome: Outcome): ComponentChildren;
}

/** If not, a line for admissions would only hide the one for goodput. */
function admitsInVain({ summary }: Outcome): boolean {
  return summary.callers.served < 0.75 * summary.limiter.admitted;
}

const topics: Record<Focus, Topic> = {
  load: {
    title: "Load",
    note: "Requests a second. Offered load above demand is retries.",
    lines: ({ series }) => [
      { label: "Goodput", tone: "served", values: series.goodput, fill: true },
      ...(outcomes.value.some(admitsInVain)
        ? [{ label: "Admitted", tone: "first", values: series.admitted, dash: [2, 2] }]
        : []),
      { label: "Offered", tone: "retry", values: series.offered },
      { label: "Demand", tone: "ink", values: series.demand, dash: [4, 4] },
    ],
  },
  latency: {
    title: "Latency",
    note: "From a caller's first try to its good reply.",
    format: milliseconds,
    lines: ({ series }) => [
      { label: "Median", tone: "first", values: series.latency_p50, fill: true },
      { label: "99th percentile", tone: "held", values: series.latency_p99 },
    ],
  },
  in_flight: {
    title: "In flight and queued",
    note: "The mean that the service has taken on, with its peak, and the mean that Weir holds.",
    lines: ({ series }) => [
      { label: "In flight", tone: "first", values: series.mean_in_flight },
      { label: "Peak", tone: "first", values: series.in_flight, band: true },
      { label: "Queued in Weir", tone: "held", values: series.mean_queued },
      ...(series.jobs.length > 0
        ? [{ label: "Jobs waiting", tone: "held", values: series.jobs, dash: [4, 4] }]
        : []),
      ...(series.pool.some((pool) => pool !== undefined)
        ? [{ label: "Pool", tone: "ink", values: series.pool, dash: [4, 4] }]
        : []),
    ],
  },
  groups: {
    title: "Who is served",
    note: "Good replies a second, for the first four groups of callers.",
    lines: ({ series, summary }) =>
      GROUP_STYLES.slice(0, summary.groups.length).map((style, index) => ({
        label: summary.groups[index]?.name ?? "",
        values: series.groups[index]?.goodput ?? [],
        ...style,
      })),
  },
  cost: {
    title: "Requests against cost",
    note: "What each group had admitted, and the work that it caused.",
    table: ({ summary }) => <GroupTable groups={summary.groups} />,
  },
};

function TopicCard({ topic, height }: { topic: Topic; height: number }) {
  const { title, note, lines, format, table } = topic;
  const everyLine = outcomes.value.flatMap((outcome) => lines?.(outcome) ?? []);
  const max = Math.max(0, ...everyLine.flatMap(({ values }) => values.map((value) => value ?? 0)));
  return (
    <section class="card" aria-label={title}>
      <div class="card-head">
        <h2>{title}</h2>
        <p>{note}</p>
      </div>
      <Pair>
        {(outcome, side) =>
          lines ? (
            <Chart
              label={`${title} over time, side ${side.name}`}
              lines={lines(outcome)}
              step={outcome.series.step}
              faults={outcome.faults}
              duration={runLength.value}
              max={max}
              height={height}
              format={format ?? number}
              formatTick={format ?? compact}
              playhead={time}
              onSeek={pauseAt}
            />
          ) : (
            table?.(outcome)
          )
        }
      </Pair>
    </section>
  );
}

/** The chart that tells the preset's story. */
export function FocusChart() {
  return <TopicCard key={focus.value} topic={topics[focus.value]} height={170} />;
}

export function OtherCharts() {
  const hasGroups = outcomes.value.some(({ summary }) => summary.groups.length > 1);
  const others = Object.entries(topics).filter(
    ([name]) => name !== focus.value && (hasGroups || name !== "groups"),
  );
  return (
    <>
      {others.map(([name, topic]) => (
        <TopicCard key={name} topic={topic} height={140} />
      ))}
    </>
  );
}
