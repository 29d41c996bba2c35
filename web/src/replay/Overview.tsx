import type { Report } from "../../pkg/weir_web";
import { Chart } from "../charts/Chart";
import type { Line } from "../charts/Key";
import { Figures } from "../ui/Figures";
import { compact, duration, moment, number, percent, plural } from "../ui/format";
import { Notice } from "../ui/Notice";
import { Prose } from "../ui/Prose";

const DAY = 86_400;

function Timeline({ report: { timeline, attempts, requests } }: { report: Report }) {
  const step = timeline.step_ms / 1000;
  const length = step * timeline.requests.length;
  const lines: Line[] = [
    { label: "Admitted", tone: "served", values: timeline.admitted, fill: true },
    { label: "Refused", tone: "refused", values: timeline.refused },
    { label: "In the log", tone: "ink", values: timeline.requests, dash: [4, 4] },
  ];
  if (attempts > requests) {
    lines.push({ label: "With retries", tone: "retry", values: timeline.attempts, dash: [2, 2] });
  }
  const formatTime = (seconds: number) => {
    const text = new Date(timeline.start_ms + seconds * 1000).toISOString();
    return length > 5 * DAY ? text.slice(0, 10) : text.slice(11, length > 1200 ? 16 : 19);
  };
  return (
    <div class="pane">
      <Chart
        label="Requests over time"
        lines={lines}
        step={step}
        duration={length}
        max={Math.max(...timeline.attempts)}
        height={190}
        format={number}
        formatTick={compact}
        formatTime={formatTime}
      />
      <small>Each point counts {duration(step)}. Times are UTC.</small>
    </div>
  );
}

export function Overview({ report }: { report: Report }) {
  const { requests, admitted, refused, attempts, skipped, unreadable, notes, sources } = report;
  const isRetried = attempts > requests;
  const figures = [
    { label: "Requests", value: number(requests), note: `${plural(skipped, "line")} skipped` },
    { label: "Admitted", value: number(admitted), note: percent(admitted, requests) },
    {
      label: isRetried ? "Gave up" : "Refused",
      value: number(refused),
      note: percent(refused, requests),
    },
  ];
  if (isRetried) {
    const value = `${number(attempts / requests)}×`;
    figures.push({ label: "Amplification", value, note: plural(attempts, "attempt") });
  }
  return (
    <section class="card" aria-label="Report">
      <div class="card-head">
        <h2>What would have happened</h2>
        <p>
          {moment(report.start)} to {moment(report.end)}
        </p>
      </div>
      <Figures figures={figures} />
      <Timeline report={report} />
      {unreadable.length > 0 && (
        <Notice>
          {plural(skipped, "line")} could not be read.
          {unreadable.map(({ file, line, reason }) => (
            <>
              <br />
              {file}, line {line}: {reason}
            </>
          ))}
        </Notice>
      )}
      <p class="quiet aside">
        <Prose text={`Read ${sources.join(", ")}. ${notes.join(" ")}`} />
      </p>
    </section>
  );
}
