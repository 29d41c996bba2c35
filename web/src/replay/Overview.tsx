import type { ComponentChildren } from "preact";
import type { ReplayedLimit, Report } from "../../pkg/weir_web_logs";
import { Chart } from "../charts/Chart";
import type { Line } from "../charts/Key";
import { Figures } from "../ui/Figures";
import { compact, duration, moment, number, percent, plural } from "../ui/format";
import { Notice } from "../ui/Notice";
import { Prose } from "../ui/Prose";

const DAY = 86_400;

/** Whether totals under these limits mean anything. */
export function isReplayed(limits: ReplayedLimit[]) {
  return limits.length === 0 || limits.some((limit) => limit.lacks.length === 0);
}

export const isOneDay = ({ start, end }: Report) => start.slice(0, 10) === end.slice(0, 10);

function Timeline({ report }: { report: Report }) {
  const { timeline, attempts, requests } = report;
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
    if (length > 20 * DAY) return text.slice(0, 10);
    return moment(text).slice(isOneDay(report) ? 11 : 5, length > 1200 ? 16 : 19);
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

interface Props {
  report: Report;
  /** Names the text that made the report. */
  stamp: ComponentChildren;
}

function Unreadable({ report: { skipped, damaged, unreadable } }: { report: Report }) {
  return (
    <Notice>
      {skipped > 0 && `${plural(skipped, "request")} could not be read. `}
      {damaged > 0 && `${plural(damaged, "request")} had a value that could not be read.`}
      {unreadable.map(({ file, line, reason }) => (
        <>
          <br />
          {file}, line {line}: {reason}
        </>
      ))}
    </Notice>
  );
}

export function Overview({ report, stamp }: Props) {
  const { requests, admitted, refused, attempts, skipped, caveat, notes, sources } = report;
  const isRetried = attempts > requests;
  const figures = [
    { label: "Requests", value: number(requests), note: `${number(skipped)} skipped` },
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
  const writer = (report.producers.length > 0 ? report.producers : report.formats).join(" and ");
  return (
    <section class="card" aria-label="Report">
      <div class="card-head">
        <h2>{caveat ? <Prose text={caveat} /> : "What would have happened"}</h2>
        <p>
          {moment(report.start)} to {moment(report.end)}
        </p>
        {stamp}
      </div>
      <Figures figures={isReplayed(report.limits) ? figures : figures.slice(0, 1)} />
      {isReplayed(report.limits) && <Timeline report={report} />}
      {report.unreadable.length > 0 && <Unreadable report={report} />}
      <p class="quiet aside">
        <Prose text={`Read as ${writer}: ${sources.join(", ")}. ${notes.join(" ")}`} />
      </p>
    </section>
  );
}
