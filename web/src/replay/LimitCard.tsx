import type { ReplayedCaller, ReplayedLimit } from "../../pkg/weir_web_logs";
import { Bar } from "../ui/Bar";
import { Figures } from "../ui/Figures";
import { moment, number, percent, spread } from "../ui/format";
import { Notice } from "../ui/Notice";
import { Prose } from "../ui/Prose";
import { CallerTable, type Column } from "./CallerTable";

interface Props {
  limit: ReplayedLimit;
  /** Whether the log is all of one day, so that a time needs no date. */
  isOneDay: boolean;
}

const requestsColumn: Column<ReplayedCaller> = {
  heading: "Requests",
  value: (it) => it.requests,
  cell: (it) => number(it.requests),
};

/** The first row has the greatest value. */
function barColumn(
  heading: string,
  field: "refused" | "cost",
  tone: string,
  rows: ReplayedCaller[],
): Column<ReplayedCaller> {
  return {
    heading,
    isWide: true,
    value: (it) => it[field],
    cell: (it) => <Bar value={it[field]} max={rows[0]?.[field] ?? 0} tone={tone} />,
  };
}

function Findings({ limit, isOneDay }: Props) {
  const { peak, requests, refused, refused_callers, callers, held, shadow } = limit;
  const { most_refused, heaviest } = limit;
  const time = (at: string) => moment(at).slice(isOneDay ? 11 : 0);
  const figures = [
    {
      label: shadow ? "Would refuse" : "Refused",
      value: number(refused),
      note: `${percent(refused, requests)} of ${number(requests)}${held ? `; ${number(held)} queued` : ""}`,
    },
    { label: "Callers refused", value: number(refused_callers), note: `of ${number(callers)}` },
    {
      label: "Peak use",
      value: peak ? number(peak.used) : "–",
      note: peak ? `of ${number(peak.limit)}, at ${time(peak.at)}` : "",
    },
  ];
  const timeColumn = (
    heading: string,
    field: "first_refused" | "last_refused",
  ): Column<ReplayedCaller> => ({
    heading,
    value: (it) => moment(it[field] ?? ""),
    cell: (it) => time(it[field] ?? ""),
  });
  const each: Column<ReplayedCaller> = {
    heading: "Each",
    value: (it) => it.cost_per_request,
    cell: (it) => spread(it.cost_per_request, it.cost_deviation),
  };
  // Where every request costs 1, the heaviest are the most refused again.
  const tellsMore = refused === 0 || heaviest.some((it) => it.cost_per_request !== 1);
  return (
    <>
      <Figures figures={figures} />
      {refused > 0 ? (
        <CallerTable
          title="Refused callers"
          rows={most_refused}
          columns={[
            barColumn("Refused", "refused", "refused", most_refused),
            requestsColumn,
            timeColumn("First", "first_refused"),
            timeColumn("Last", "last_refused"),
          ]}
        />
      ) : (
        <p class="quiet aside">This limit refuses nobody.</p>
      )}
      {tellsMore && heaviest.length > 0 && (
        <CallerTable
          title="Heaviest callers"
          rows={heaviest}
          columns={[barColumn("Cost", "cost", "first", heaviest), requestsColumn, each]}
        />
      )}
    </>
  );
}

export function LimitCard({ limit, isOneDay }: Props) {
  const { name, terms, shadow, lacks, requests } = limit;
  return (
    <section class="card" aria-label={`Limit ${name}`}>
      <div class="card-head">
        <h2>{name}</h2>
        <p>
          {terms}
          {shadow && ", in shadow"}
        </p>
      </div>
      {lacks.map((lack) => (
        <Notice>
          Not replayed: <Prose text={lack} />.
        </Notice>
      ))}
      {requests > 0 && <Findings limit={limit} isOneDay={isOneDay} />}
      {requests === 0 && lacks.length === 0 && <p class="quiet aside">No request matched it.</p>}
    </section>
  );
}
